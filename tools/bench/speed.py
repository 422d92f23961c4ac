"""Times Oarlock and ONNX Runtime in interleaved rounds."""

import argparse
import statistics

import engines
import models
import onnxruntime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to oarlock.")
    parser.add_argument("models", nargs="*", choices=models.NAMES, help="default: all")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    arguments, flags = parser.parse_known_args()
    flags.append(f"--threads={arguments.threads}")

    print(f"| Model | Oarlock, ms | ONNX Runtime {onnxruntime.__version__}, ms | Ratio (range) |")
    print("|---|---|---|---|")
    for name in arguments.models or models.NAMES:
        files = models.build(name)
        ours, theirs = [], []
        for _ in range(arguments.rounds):
            ours.append(
                engines.oarlock_json("bench", files.model, files.input, *flags)["median_ms"]
            )
            theirs.append(engines.onnxruntime_ms(files.model, files.input, arguments.threads))
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        print(
            f"| {name} | {statistics.median(ours):.1f} | {statistics.median(theirs):.1f} "
            f"| {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) |",
            flush=True,
        )


if __name__ == "__main__":
    main()
