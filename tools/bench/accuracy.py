"""Checks models against PyTorch with oneDNN on and off, and counts their steps and reorders."""

import argparse
import sys

import cli
import models
import numpy as np
import timing

TOLERANCE = 1e-4  # This is relative to the largest output.


def check(name: str, flags: list[str]) -> bool:
    files = models.build(name)
    expected = np.load(files.expected)
    passed = True
    for onednn in ("true", "false"):
        settings = [f"--use_onednn={onednn}", *flags]
        result = cli.oarlock_results(files.model, {"x": np.load(files.input)}, *settings)[0]
        error = timing.error(result, expected)
        good = error <= TOLERANCE
        steps = cli.oarlock_steps(files.model, files.input, *settings)
        reorders = sum(step["op"] == "reorder" for step in steps)
        line = f"{name:18} use_onednn={onednn:5} error {error:.1e}"
        line += f"  steps {len(steps) - reorders:3}  reorders {reorders:2}"
        if name == models.PRETRAINED:
            ours, theirs = (np.argsort(-logits[0])[:5].tolist() for logits in (result, expected))
            good = good and ours == theirs
            line += f"  top five {ours}"
        print(line, " ok" if good else " FAILED", flush=True)
        passed = passed and good
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to oarlock.")
    parser.add_argument("models", nargs="*", choices=models.NAMES, help="default: all")
    arguments, flags = parser.parse_known_args()
    results = [check(name, flags) for name in arguments.models or models.NAMES]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
