"""Runs a model through Oarlock's command line."""

import json
import os
import pathlib
import subprocess
import tempfile
from typing import Any

import numpy as np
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
