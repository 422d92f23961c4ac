"""Times Oarlock and ONNX Runtime on two cores, while another process keeps one of them busy."""

import argparse
import os
import pathlib
import statistics
import subprocess
import sys
import time

import models
import numpy as np
import timing
import torch
from torch import nn

TURN_MS = 300


def mlp() -> tuple[pathlib.Path, timing.Feed]:
    """Exports an MLP of twelve short layers, in which the threads synchronise often."""
    torch.manual_seed(0)
    network = nn.Sequential(*(m for _ in range(12) for m in (nn.Linear(512, 512), nn.ReLU())))
    x = torch.randn(64, 512)
    path = models.files_for("mlp").model
    torch.onnx.export(network, (x,), path, input_names=["x"], opset_version=17, dynamo=False)
    return path, {"x": x.numpy()}


def workload(name: str) -> tuple[pathlib.Path, timing.Feed]:
    if name == "mlp":
        return mlp()
    files = models.build(name)
    return files.model, {"x": np.load(files.input)}


def turn(engine: timing.Engine, feed: timing.Feed) -> float:
    """Returns the mean time of a run in one turn. A median would hide the few runs that stall."""
    time.sleep(timing.PAUSE_S)
    times: list[float] = []
    while sum(times) < TURN_MS:
        times.append(engine.run(feed))
    return statistics.mean(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to oarlock.")
    parser.add_argument("models", nargs="*", default=["mlp", "mobilenet_v2", "encoder"])
    parser.add_argument("--rounds", type=int, default=11)
    arguments, flags = parser.parse_known_args()
    cores = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, cores)

    print("| Model | Oarlock, ms | ONNX Runtime, ms | Lead (quartiles) |\n|---|---|---|---|")
    for name in arguments.models:
        model, feed = workload(name)
        commands = (
            timing.oarlock(model, "--threads=2", *flags),
            timing.peer("onnxruntime", model, 2),
        )
        with timing.started(*commands) as engines:
            busy_process = subprocess.Popen([sys.executable, "-c", "while True: pass"])
            try:
                os.sched_setaffinity(busy_process.pid, cores[:1])
                rounds = [[turn(e, feed) for e in engines] for _ in range(arguments.rounds + 1)]
            finally:
                busy_process.kill()
                busy_process.wait()
        ours, theirs = (list(times) for times in zip(*rounds[1:], strict=True))
        times = f"{statistics.median(ours):.1f} | {statistics.median(theirs):.1f}"
        print(f"| {name} | {times} | {timing.ratio(theirs, ours)} |", flush=True)


if __name__ == "__main__":
    main()
