"""Runs a model on each .npy file of a folder, on Dask, and saves its first output."""

import argparse
import pathlib
import sys

import numpy as np
import oarlock
from dask.distributed import Client, as_completed


def score_file(source: pathlib.Path, session: oarlock.Session, results: pathlib.Path) -> None:
    """Scores one file. The result is renamed into place, so a failure leaves no partial result."""
    (result, *_) = session.run(None, {session.get_inputs()[0].name: np.load(source)})
    partial = results / f"{source.name}.partial"
    with partial.open("wb") as file:
        np.save(file, result)
    partial.replace(results / source.name)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=pathlib.Path)
    parser.add_argument("inputs", type=pathlib.Path, help="a folder that the workers can read")
    parser.add_argument("results", type=pathlib.Path, help="another, which they can write")
    parser.add_argument("--scheduler", help="its address; without one, a local cluster starts")
    arguments = parser.parse_args()
    files = sorted(arguments.inputs.resolve().glob("*.npy"))
    results = arguments.results.resolve()
    if not files or results == arguments.inputs.resolve():
        parser.error("the inputs must be a folder of .npy files, and the results another")
    results.mkdir(parents=True, exist_ok=True)
    session = oarlock.Session(arguments.model, threads=1)  # Dask already runs a task per core.

    failures = 0
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with Client(arguments.scheduler) if arguments.scheduler else Client(**local) as client:
        # Scattering the session makes each worker load the model only once.
        shared = client.scatter(session, broadcast=True, hash=False)
        tasks = {client.submit(score_file, file, shared, results): file for file in files}
        for task in as_completed(tasks):
            if error := task.exception():
                failures += 1
                print(f"{tasks[task].name}: {error}", file=sys.stderr)
    print(f"{len(files) - failures} of {len(files)} files scored")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
