"""Provides the `host` fixture, in which the tests use Oarlock as a host project would."""

import pathlib
import re
import subprocess

import onnx.parser
import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]


class Host:
    """Runs commands in a temporary folder outside the checkout."""

    root = ROOT
    # Scripts include this text. wakeups() returns the process's other threads, and how often they
    # have gone to sleep.
    WAKEUPS = """import os, re
def wakeups():
    threads = sorted(set(os.listdir("/proc/self/task")) - {str(os.getpid())})
    status = "".join(open(f"/proc/self/task/{thread}/status").read() for thread in threads)
    return threads, sum(map(int, re.findall(r"^voluntary_ctxt_switches:(.*)", status, re.M)))
"""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *command, code=0, timeout=120, **options):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=timeout,
            **options,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def example(self, page, language, name):
        """Writes the code blocks of one language from a page of the docs to a file."""
        blocks = re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.S | re.M)
        assert blocks
        return self.write(name, "".join(blocks))

    def check_install(self, python):
        """Runs a model on the package that this Python has."""
        self.model("g (float[2] x) => (float[2] y) { y = Relu(x) }")
        script = "import oarlock; print(*oarlock.Session('model.onnx').run(None, {'x': [-1, 2]}))"
        assert self(python, "-c", script, env={}) == "[0. 2.]\n"

    def model(self, graph, opset=17):
        path = self.folder / "model.onnx"
        onnx.save(
            onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]>\n{graph}'), path
        )
        return path


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)
