"""Runs a model in Oarlock or in ONNX Runtime, each in a process of its own."""

import json
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray


def _output(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def oarlock(command: str, model: pathlib.Path, x: pathlib.Path, *flags: str) -> str:
    return _output(os.environ["OARLOCK_CLI"], command, model, f"x={x}", *flags)


def oarlock_json(command: str, model: pathlib.Path, x: pathlib.Path, *flags: str) -> Any:
    return json.loads(oarlock(command, model, x, "--json", *flags))


def oarlock_results(
    model: pathlib.Path, feed: dict[str, NDArray[Any]], *flags: str
) -> list[NDArray[Any]]:
    with tempfile.TemporaryDirectory() as folder:
        arguments = []
        for i, (name, value) in enumerate(feed.items()):
            np.save(f"{folder}/x{i}.npy", value)
            arguments.append(f"{name}={folder}/x{i}.npy")
        _output(
            os.environ["OARLOCK_CLI"], "run", model, *arguments, f"--output_dir={folder}", *flags
        )
        paths = pathlib.Path(folder).glob("[0-9]*.npy")
        return [np.load(path) for path in sorted(paths, key=lambda p: int(p.name.split("_")[0]))]


def onnxruntime_ms(model: pathlib.Path, x: pathlib.Path, threads: int) -> float:
    return float(_output(sys.executable, "-B", __file__, model, x, threads))


def _time_onnxruntime(model: str, x: str, threads: str) -> float:
    """The median in ms, measured as `oarlock bench` measures it."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(threads)
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = {"x": np.load(x)}
    session.run(None, feed)
    for seconds in (0.2, 1.0):
        times: list[float] = []
        while sum(times) < seconds or len(times) < 5:
            start = time.perf_counter()
            session.run(None, feed)
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


if __name__ == "__main__":
    print(_time_onnxruntime(*sys.argv[1:]))
