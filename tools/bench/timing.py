"""Runs engines side by side. Each stays loaded in its own process, and they take short turns.

The speed of a shared machine shifts from one second to the next, so only turns that lie close
together can be compared. The worker process is worker.cc for Oarlock, and peers.py for the others.
It prints a line when it is ready, and then answers each line of JSON with a time in ms:

    {"load": true}                  loads the model
    {"run": {NAME: FILE.npy}}       runs once on these inputs
    {"burst": MS}                   repeats that run for so long, and gives the median
    {"save": FILE, "output": N}     saves an output of the last run (a peer has only the first)
    {"profile": FILE}               writes a line for each step (Oarlock only)

against.py drives workers that were built at older commits, so this protocol must not change.
"""

import contextlib
import json
import os
import pathlib
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

BURST_MS = 60
PAUSE_S = 0.06  # The pause lets the previous engine's threads stop spinning.

Array = NDArray[Any]
Feed = Mapping[str, Array]


def oarlock(model: pathlib.Path, *flags: str) -> list[str]:
    """Returns the command that starts Oarlock's worker."""
    return [os.environ["OARLOCK_WORKER"], str(model), *flags]


def peer(name: str, model: pathlib.Path, threads: int, precision: str = "f32") -> list[str]:
    """Returns the command that starts another engine's worker."""
    script = pathlib.Path(__file__).with_name("peers.py")
    return [sys.executable, "-B", str(script), name, str(model), str(threads), precision]


def keep_freed_memory() -> None:
    """Stops glibc from returning freed memory to the system in workers that start later.

    Otherwise every result is mapped anew, and page faults take much of the time.
    """
    os.environ["MALLOC_MMAP_THRESHOLD_"] = os.environ["MALLOC_TRIM_THRESHOLD_"] = str(2**30)


def memory_mb(process: int, field: str) -> float:
    status = pathlib.Path(f"/proc/{process}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024


class Engine:
    """Talks to one worker, which has its model loaded."""

    def __init__(self, worker: subprocess.Popen[str], folder: str) -> None:
        self._worker = worker
        self._folder = folder
        self._answer()
        self.idle_mb = self.memory_mb("VmRSS")
        self.load_ms = self._ask(load=True)

    def _answer(self) -> float:
        assert self._worker.stdout
        answer = self._worker.stdout.readline()
        if not answer:
            sys.exit(f"{self._worker.args!r} failed")
        return float(answer)

    def _ask(self, **request: object) -> float:
        print(json.dumps(request), file=self._worker.stdin, flush=True)
        return self._answer()

    def run(self, feed: Feed) -> float:
        """Runs the model once, and returns the time in ms."""
        paths = {name: f"{self._folder}/{i}.npy" for i, name in enumerate(feed)}
        for name, path in paths.items():
            np.save(path, feed[name])
        return self._ask(run=paths)

    def result(self, output: int = 0) -> Array:
        """Returns an output of the last run."""
        self._ask(save=f"{self._folder}/result.npy", output=output)
        return np.asarray(np.load(f"{self._folder}/result.npy"))

    def profile(self) -> list[tuple[str, str, str, str, float]]:
        """Returns the op, backend, kernel, first input and time in ms of each Oarlock step."""
        path = pathlib.Path(self._folder) / "profile"
        self._ask(profile=str(path))
        return [tuple(json.loads(line)) for line in path.read_text().splitlines()]

    def burst(self) -> float:
        """Runs a short turn on the last inputs, and returns the median time in ms."""
        time.sleep(PAUSE_S)
        return self._ask(burst=BURST_MS)

    def memory_mb(self, field: str) -> float:
        return memory_mb(self._worker.pid, field)


@contextlib.contextmanager
def started(*commands: list[str]) -> Iterator[list[Engine]]:
    """Starts a worker for each command, and ends them all when the block exits."""
    with contextlib.ExitStack() as stack:
        pipe = subprocess.PIPE
        yield [
            Engine(
                stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)),
                stack.enter_context(tempfile.TemporaryDirectory()),
            )
            for command in commands
        ]


def interleave(engines: list[Engine], feed: Feed, rounds: int) -> list[list[float]]:
    """Has the engines take turns, and returns each engine's time in ms in each round."""
    for engine in engines:
        engine.run(feed)
    return turns(engines, rounds)


def turns(engines: list[Engine], rounds: int) -> list[list[float]]:
    """Works like `interleave`, on the inputs of each engine's last run."""
    table = [[engine.burst() for engine in engines] for _ in range(rounds + 1)]
    return [list(times) for times in zip(*table[1:], strict=True)]  # The first round warms up.


def ratio(above: list[float], below: list[float]) -> str:
    """Formats the median and the quartiles of the rounds' ratios."""
    low, median, high = statistics.quantiles(a / b for a, b in zip(above, below, strict=True))
    return f"{median:.2f} ({low:.2f} to {high:.2f})"


def lead(ours: list[float], peers: list[list[float]]) -> tuple[float, float, float]:
    """Returns the quartiles of a peer's time over ours, for the peer with the lowest median."""
    ratios = (statistics.quantiles(a / b for a, b in zip(p, ours, strict=True)) for p in peers)
    low, median, high = min(ratios, key=lambda quartiles: quartiles[1])
    return low, median, high


def error(result: Array, expected: Array, floor: float = 0) -> float:
    """Returns the largest difference, relative to the largest expected value or to `floor`."""
    if result.shape != expected.shape:
        return float("inf")
    return float(np.abs(result - expected).max() / max(np.abs(expected).max(), floor))
