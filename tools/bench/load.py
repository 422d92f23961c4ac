"""Times loading a model and getting its first result in a fresh process, against OpenVINO."""

import argparse
import statistics

import models
import numpy as np
import timing


def first_result(command: list[str], feed: timing.Feed) -> float:
    with timing.started(command) as (engine,):
        return engine.load_ms + engine.run(feed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to oarlock.")
    parser.add_argument("models", nargs="*", default=models.SEEDED, help="default: the ten")
    parser.add_argument("--rounds", type=int, default=7)
    arguments, flags = parser.parse_known_args()
    print("| Model | Oarlock, ms | OpenVINO, ms | Lead (quartiles) |\n|---|---|---|---|")
    for name in arguments.models:
        files = models.build(name)
        feed = {"x": np.load(files.input)}
        commands = (
            timing.oarlock(files.model, "--threads=2", *flags),
            timing.peer("openvino", files.model, 2),
        )
        rounds = [[first_result(c, feed) for c in commands] for _ in range(arguments.rounds)]
        ours, theirs = (list(times) for times in zip(*rounds, strict=True))
        times = f"{statistics.median(ours):.0f} | {statistics.median(theirs):.0f}"
        print(f"| {name} | {times} | {timing.ratio(theirs, ours)} |", flush=True)


if __name__ == "__main__":
    main()
