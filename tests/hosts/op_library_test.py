"""Builds op libraries against oarlock.h alone, and loads them in each host."""

import os
import pickle
import shutil
import sys
import tarfile

import numpy as np
import oarlock
import onnx.parser
import pytest
from conftest import ROOT, Host

EXAMPLE = ROOT / "tools/examples/op_library"
X = np.float32([[-1, 0.25], [2, 0]])
Y = np.abs(X) + (1 - np.cos(4 * X)) / 4


class Folder(Host):
    def build(self, name, source):
        flags = "-std=c99 -Wall -Werror -O2 -shared -fPIC -fvisibility=hidden -Ioarlock/include"
        self("cc", *flags.split(), self.write(f"{name}.c", source), "-lm", "-o", f"lib{name}.so")
        return self.folder / f"lib{name}.so"

    def variant(self, name, old, new):
        source = (EXAMPLE / "snake.c").read_text()
        assert old in source
        return self.build(name, source.replace(old, new))

    def oarlock(self, *arguments, code=0):
        return self("oarlock/bin/oarlock", *arguments, code=code)

    def pytest(self, source, *arguments, code=0):
        test = self.write("written_test.py", source)
        return self(sys.executable, "-B", "-m", "pytest", "-rs", "-v", test, *arguments, code=code)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = Folder(tmp_path_factory.mktemp("library"))
    with tarfile.open(os.environ["OARLOCK_ARCHIVE"]) as file:
        file.extractall(made.folder, filter="data")
    shutil.copytree(EXAMPLE, made.folder, dirs_exist_ok=True)
    made.build("snake", (EXAMPLE / "snake.c").read_text())
    onnx.save(
        onnx.parser.parse_model((EXAMPLE / "model.onnxtxt").read_text()), made.folder / "model.onnx"
    )
    np.save(made.folder / "x.npy", X)
    return made


def test_the_guides_commands_and_code_run(folder):
    first = f"{folder.folder}/oarlock/bin:{os.path.dirname(sys.executable)}"
    env = os.environ | {"PATH": f"{first}:{os.environ['PATH']}"}
    folder("bash", "-e", folder.example("docs/hosts/op-libraries.md", "sh", "guide.sh"), env=env)
    folder(sys.executable, folder.example("docs/hosts/op-libraries.md", "python", "guide.py"))
    test = folder.example("docs/testing.md", "python", "guide_test.py").read_text()
    assert "failed" not in folder.pytest(test)


def test_the_command_runs_and_lists_the_op(folder):
    flag = "--op_library=libsnake.so"
    assert "verify: ok" in folder.oarlock(
        "run", "model.onnxtxt", "x=x.npy", flag, "--output_dir=out", "--verify"
    )
    np.testing.assert_allclose(np.load(folder.folder / "out/0_y.npy"), Y, rtol=1e-6)
    assert "acme.Snake_grad" in folder.oarlock("ops", f"{flag},./libsnake.so")
    assert "acme" not in folder.oarlock("ops")
    assert "already registered" in folder.oarlock(
        "ops", flag, f"--op_library={folder.variant('again', '4096', '8192')}", code=2
    )
    assert "acme.Snake" in folder.oarlock("run", "model.onnxtxt", code=3)


def test_a_session_runs_the_op_and_pickles(folder):
    session = oarlock.Session(
        folder.folder / "model.onnx", op_libraries=[folder.folder / "libsnake.so"]
    )
    for each in session, pickle.loads(pickle.dumps(session)):
        np.testing.assert_allclose(each.run(None, {"x": X.T.copy().T})[0], Y, rtol=1e-6)
    with pytest.raises(oarlock.Unsupported, match="acme.Snake"):
        oarlock.Session(folder.folder / "model.onnx")
    with pytest.raises(oarlock.InvalidArgument, match="must be a list"):
        oarlock.Session(folder.folder / "model.onnx", op_libraries="libsnake.so")


def test_a_kernel_that_declines_says_why(folder):
    model = (EXAMPLE / "model.onnxtxt").read_text().replace("2.0", "0.0").encode()
    with pytest.raises(oarlock.Unsupported, match="alpha is 0"):
        oarlock.Session(model, op_libraries=[folder.folder / "libsnake.so"]).run(None, {"x": X})


def test_an_output_lies_like_input_0_as_the_kernel_gets_it(folder):
    library = folder.variant("reordered", "p->input_layouts[i] = OARLOCK_LIKE_INPUT_0", "(void)i")
    session = oarlock.Session(folder.folder / "model.onnx", op_libraries=[library])
    np.testing.assert_allclose(session.run(None, {"x": np.asfortranarray(X)})[0], Y, rtol=1e-6)


def test_a_built_in_op_still_runs_if_a_kernel_for_halves_declines(folder):
    library = folder.build(
        "halves",
        """#include <oarlock.h>
static const char* decline(oarlock_preparation* p) { return "not today"; }
static const char* run(const oarlock_invocation* call) { return "it must not run"; }
static const oarlock_kernel relu = {
  sizeof relu, "relu", {kDLFloat, 16, 1}, run, .prepare = decline};
static const oarlock_op* const ops[] = {NULL};
static const oarlock_kernel* const kernels[] = {&relu, NULL};
const oarlock_op_library* oarlock_op_library_entry(void) {
  static const oarlock_op_library library = {OARLOCK_API_VERSION, ops, kernels};
  return &library;
}""",
    )
    model = b"""<ir_version: 8, opset_import: ["": 17]>
        g (float16[2] x) => (float16[2] y) { y = Relu(x) }"""
    (y,) = oarlock.Session(model, op_libraries=[library]).run(None, {"x": np.float16([-1, 2])})
    assert y.tolist() == [0, 2]


def test_the_plugin_runs_a_node_whose_output_the_model_does_not_declare(folder):
    model = """<ir_version: 8, opset_import: ["": 17, "acme": 1]>
        g (float[1, 2] x) => (float[1, 2] y)
        { a = Abs(x)  h = acme.Snake<alpha = 2.0>(a)  y = Abs(h) }"""
    guide = folder.example("docs/hosts/op-libraries.md", "python", "guide.py").read_text()
    script = guide.replace("model.onnxtxt", folder.write("inner.onnxtxt", model).name)
    folder(sys.executable, folder.write("inner.py", script))


def test_a_gradient_op_of_any_name_is_watched(folder):
    source = (EXAMPLE / "snake.c").read_text().replace("Snake_grad", "SnakeBackward")
    fault = "sinf(2 * angle + 0 * *(volatile const float*)&j.upstream[end])"
    library = folder.build("backward", source.replace("sinf(2 * angle)", fault))
    test = (EXAMPLE / "snake_test.py").read_text().replace("libsnake.so", library.name)
    assert "read outside input 1" in folder.pytest(test, "-k", "native and all", code=1)


def test_a_bad_library_gives_a_clear_error(folder):
    def refusal(path, code=2):
        return folder.oarlock("ops", f"--op_library={path}", code=code)

    assert "op library 'libm.so.6': No such file" in refusal("libm.so.6")
    assert "it is not a file" in refusal("oarlock")
    assert "it cannot be loaded" in refusal("model.onnx")
    assert "does not define oarlock_op_library_entry" in refusal(
        folder.build("empty", "int nothing;")
    )
    newer = folder.variant("newer", "{OARLOCK_API_VERSION,", "{OARLOCK_API_VERSION + 1,")
    assert "built for version 4 of Oarlock's C interface" in refusal(newer, code=3)
    assert "must be registered first" in refusal(
        folder.variant("order", "{&gradient, &snake,", "{&snake, &gradient,")
    )
    assert "already registered" in refusal(f"libsnake.so,{folder.variant('copy', '4096', '8192')}")


def test_python_tests_have_one_for_each_backend_and_layout(folder):
    output = folder.pytest((EXAMPLE / "snake_test.py").read_text())
    for layout in "row_major", "channels_last", "blocked16", "reversed", "all":
        assert f"TestSnake::test[native-{layout}] PASSED" in output


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("  p->output_layouts[0] = OARLOCK_LIKE_INPUT_0;", "", "channels_last  FAILED"),
        ("sinf(2 * angle)", "sinf(angle)", "the gradient of input 0"),
        (
            "j.alpha * j.x[i];",
            "j.alpha * j.x[i]; (void)*(volatile const float*)&j.x[end];",
            "read outside input 0",
        ),
    ],
)
def test_python_tests_catch_a_planted_bug(folder, old, new, message):
    library = folder.variant("planted", old, new)
    test = (EXAMPLE / "snake_test.py").read_text().replace("libsnake.so", library.name)
    assert message in folder.pytest(test, "-k", "native and all", code=1)


def test_python_tests_cover_built_in_ops_and_pass_on_errors(folder):
    output = folder.pytest(
        """
import numpy as np
from oarlock.testing import OpTest

class TestOff(OpTest):
    op, shapes, options = "sqrt", [(2, 8, 3)], {"use_onednn": False}
    ranges = {0: (1, 9)}
    def reference(self, x): return np.sqrt(x)

class TestGather(OpTest):
    op, cases, dtypes, ranges = "gather", [[(5, 3), (4,)]], {1: np.int64}, {1: (0, 4)}
    def reference(self, x, indices): return x[indices.astype(int)]

class TestOneDType(OpTest):
    op, shapes, dtypes = "add", [(2, 3)], {0: np.float32, 1: np.float32}
    def reference(self, x, y): return x + y

class TestRaises(OpTest):
    op, shapes = "abs", [(3,)]
    def reference(self, x): raise KeyError("mine")
""",
        code=1,
    )
    assert "TestOff::test[native-all] PASSED" in output
    assert "TestOff::test[onednn-all] SKIPPED" in output
    assert "TestGather::test[native-all] PASSED" in output
    assert "TestOneDType::test[native-all] PASSED" in output
    assert "KeyError: 'mine'" in output


def test_python_reads_flags_from_the_environment(folder, monkeypatch):
    model = b'<ir_version: 8, opset_import: ["": 17]> g (float[4] x) => (float[4] y) { y = Abs(x) }'
    monkeypatch.setenv("FLAGS_use_onednn", "0")
    assert oarlock.Session(model).explain()[0]["backend"] == "native"
    assert oarlock.Session(model, use_mkldnn=True).explain()[0]["backend"] == "onednn"
    monkeypatch.setenv("FLAGS_threads", "many")
    with pytest.raises(oarlock.InvalidArgument, match="FLAGS_threads is 'many'"):
        oarlock.Session(model)
    assert oarlock.Session(model, threads=1).explain()
