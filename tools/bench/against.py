"""Times this build against another, such as that of an earlier commit, in interleaved rounds."""

import argparse
import pathlib
import statistics
import tempfile

import models
import numpy as np
import timing
import torch
import torchvision
import training


def workload(name: str, folder: pathlib.Path) -> tuple[pathlib.Path, timing.Feed]:
    """Returns the file and the inputs of a model, or of a training step of ResNet-18."""
    if name != "training":
        files = models.build(name)
        return files.model, {"x": np.load(files.input)}
    timing.keep_freed_memory()
    torch.manual_seed(0)
    x, labels = torch.randn(16, 3, 224, 224).numpy(), torch.randint(1000, [16]).numpy()
    feed, _ = training.translate(torchvision.models.resnet18(), x, labels, folder / "step.json")
    return folder / "step.json", feed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to both builds.")
    parser.add_argument("worker", help="the other build's bazel-bin/tools/bench/worker")
    parser.add_argument("models", nargs="*", help="names, or training; default: the ten models")
    parser.add_argument("--rounds", type=int, default=31)
    arguments, flags = parser.parse_known_args()

    print("| Model | This build, ms | The other, ms | Lead (quartiles) |")
    print("|---|---|---|---|")
    ratios = []
    for name in arguments.models or models.SEEDED:
        with tempfile.TemporaryDirectory() as folder:
            model, feed = workload(name, pathlib.Path(folder))
            command = timing.oarlock(model, "--threads=2", *flags)
            with timing.started(command, [arguments.worker, *command[1:]]) as engines:
                ours, theirs = timing.interleave(engines, feed, arguments.rounds)
        ratios.append(statistics.median(b / a for a, b in zip(ours, theirs, strict=True)))
        times = f"{statistics.median(ours):.1f} | {statistics.median(theirs):.1f}"
        print(f"| {name} | {times} | {timing.ratio(theirs, ours)} |", flush=True)
    print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.3f} |")


if __name__ == "__main__":
    main()
