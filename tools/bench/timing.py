"""Times engines side by side. Each stays loaded in its own process, and they take short turns.

The speed of a shared machine shifts from one second to the next, so only turns that lie close
together can be compared. Run as a script, this file is ONNX Runtime's counterpart of worker.cc.
"""

import contextlib
import os
import pathlib
import statistics
import subprocess
import sys
import time

import numpy as np
import onnxruntime

BURST_MS = 60
PAUSE_S = 0.06  # An engine's threads spin for a while after its turn.


def oarlock(model: pathlib.Path, x: pathlib.Path, *flags: str) -> list[str]:
    return [os.environ["OARLOCK_WORKER"], str(model), str(x), *flags]


def onnx_runtime(model: pathlib.Path, x: pathlib.Path, threads: int) -> list[str]:
    return [sys.executable, "-B", __file__, str(model), str(x), str(threads)]


def _burst(worker: subprocess.Popen[str]) -> float:
    assert worker.stdin and worker.stdout
    time.sleep(PAUSE_S)
    print(BURST_MS, file=worker.stdin, flush=True)
    answer = worker.stdout.readline()
    if not answer:
        sys.exit(f"{worker.args!r} failed")
    return float(answer)


def interleave(commands: list[list[str]], rounds: int) -> list[list[float]]:
    """For each command, its time in ms in each round."""
    with contextlib.ExitStack() as stack:
        pipe = subprocess.PIPE
        workers = [
            stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True))
            for command in commands
        ]
        table = [[_burst(worker) for worker in workers] for _ in range(rounds + 1)]
    return [list(times) for times in zip(*table[1:], strict=True)]  # The first round warms up.


def ratio(above: list[float], below: list[float]) -> str:
    """The median of the rounds' ratios, and their quartiles."""
    low, median, high = statistics.quantiles(a / b for a, b in zip(above, below, strict=True))
    return f"{median:.2f} ({low:.2f} to {high:.2f})"


def _serve(model: str, x: str, threads: str) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(threads)
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = {"x": np.load(x)}
    for line in sys.stdin:
        session.run(None, feed)
        times: list[float] = []
        while sum(times) < float(line) or len(times) < 3:
            start = time.perf_counter()
            session.run(None, feed)
            times.append((time.perf_counter() - start) * 1e3)
        print(statistics.median_high(times), flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
