"""Provides the `cli` fixture, through which the tests run the `oarlock` command."""

import json
import os
import pathlib
import subprocess

import numpy as np
import pytest

CLI = pathlib.Path(os.environ["OARLOCK_CLI"]).resolve()


class Cli:
    """Runs the command line in a temporary folder, and checks its exit code."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, code=0, env=None, before=None):
        done = subprocess.run(
            [CLI, *map(str, arguments)],
            cwd=self.folder,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
            preexec_fn=before,
        )
        assert code is None or done.returncode == code, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def results(self, model, feed, *flags):
        """Runs a model on a dict of arrays, and returns its outputs as arrays."""
        for name, value in feed.items():
            np.save(self.folder / f"{name}.npy", value)
        self("run", model, *(f"{name}={name}.npy" for name in feed), "--output_dir=results", *flags)
        return [np.load(path) for path in sorted((self.folder / "results").iterdir())]

    def model(self, graph, opset=17):
        (self.folder / "model.onnxtxt").write_text(
            f'<ir_version: 8, opset_import: ["": {opset}]>\n{graph}'
        )
        return "model.onnxtxt"


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)
