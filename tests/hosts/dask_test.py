"""Tests tools/examples/score_folder.py on a local Dask cluster."""

import sys

import numpy as np


def test_good_files_are_scored_and_a_bad_one_is_named(host):
    model = host.model("g (float[n] x) => (float[n] y) { y = Mul(x, x) }")
    host.write("inputs/bad.npy", "nonsense")
    for n in range(1, 7):
        np.save(host.folder / f"inputs/{n}.npy", np.arange(n, dtype=np.float32))
    script = host.root / "tools/examples/score_folder.py"
    printed = host(sys.executable, script, model, "inputs", "results", code=1)
    assert "6 of 7 files scored" in printed
    assert "bad.npy: " in printed
    results = {path.stem: np.load(path).tolist() for path in (host.folder / "results").iterdir()}
    assert results == {str(n): [i * i for i in range(n)] for n in range(1, 7)}
