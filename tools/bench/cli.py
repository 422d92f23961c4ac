"""Runs a model through Oarlock's command line."""

import json
import os
import pathlib
import subprocess
import tempfile
from typing import Any

import numpy as np
from numpy.typing import NDArray


def _oarlock(*arguments: object) -> str:
    words = [os.environ["OARLOCK_CLI"], *map(str, arguments)]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def oarlock_steps(model: pathlib.Path, x: pathlib.Path, *flags: str) -> Any:
    return json.loads(_oarlock("explain", model, f"x={x}", "--json", *flags))["steps"]


def oarlock_results(
    model: pathlib.Path, feed: dict[str, NDArray[Any]], *flags: str
) -> list[NDArray[Any]]:
    with tempfile.TemporaryDirectory() as folder:
        arguments = []
        for i, (name, value) in enumerate(feed.items()):
            np.save(f"{folder}/x{i}.npy", value)
            arguments.append(f"{name}={folder}/x{i}.npy")
        _oarlock("run", model, *arguments, f"--output_dir={folder}", *flags)
        paths = pathlib.Path(folder).glob("[0-9]*.npy")
        return [np.load(path) for path in sorted(paths, key=lambda p: int(p.name.split("_")[0]))]
