"""Times Oarlock and ONNX Runtime in interleaved rounds."""

import argparse
import statistics

import models
import numpy as np
import onnxruntime
import timing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to oarlock.")
    parser.add_argument("models", nargs="*", choices=models.NAMES, help="default: all")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=31)
    arguments, flags = parser.parse_known_args()
    flags.append(f"--threads={arguments.threads}")

    peer = f"ONNX Runtime {onnxruntime.__version__}"
    print(f"| Model | Oarlock, ms | {peer}, ms | Ratio (quartiles) |")
    print("|---|---|---|---|")
    for name in arguments.models or models.NAMES:
        files = models.build(name)
        commands = [
            timing.oarlock(files.model, *flags),
            timing.peer("onnxruntime", files.model, arguments.threads),
        ]
        with timing.started(*commands) as engines:
            ours, theirs = timing.interleave(engines, {"x": np.load(files.input)}, arguments.rounds)
        times = " | ".join(f"{statistics.median(engine):.1f}" for engine in (ours, theirs))
        print(f"| {name} | {times} | {timing.ratio(ours, theirs)} |", flush=True)


if __name__ == "__main__":
    main()
