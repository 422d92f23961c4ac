"""Tests the Python package, as installed from its wheel."""

import concurrent.futures
import os
import pathlib
import re
import runpy
import shutil
import signal
import sys
import threading

import ml_dtypes
import numpy as np
import oarlock
import pytest

PRODUCT = """g (float[n, 3] a, float[3, ?] b, float shift) => (float[n, ?] y, int64[2] size)
    <float shift = {1}> { p = MatMul(a, b) y = Add(p, shift) size = Shape(y) }"""
SQUARE = "g (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }"
A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture
def session(host):
    return oarlock.Session(host.model(PRODUCT), threads=2)


def test_the_example_runs_and_has_its_types(host):
    example = host.example("docs/hosts/python.md", "python", "example.py")
    host(sys.executable, example)
    example.write_text(example.read_text() + 'oarlock.Session("m", threads="two")\n')
    (error,) = host(
        sys.executable, "-m", "mypy", "--strict", "--no-error-summary", example, code=1
    ).splitlines()
    assert '"threads"' in error


def test_the_wheel_brings_the_command_to_a_clean_environment(host):
    host(sys.executable, "-m", "venv", "clean")
    host("clean/bin/pip", "install", *pathlib.Path(os.environ["OARLOCK_WHEELS"]).glob("*.whl"))
    assert "verify: ok" in host("clean/bin/oarlock", "run", "--verify", env={})
    host("clean/bin/oarlock", "run", "none.onnx", code=2)
    maps = host(
        "clean/bin/python", "-c", "import oarlock; print(open('/proc/self/maps').read())", env={}
    )
    assert all(str(host.folder) in line for line in maps.splitlines() if "dnnl" in line)
    assert "gomp" not in maps
    host.check_install("clean/bin/python")


def test_python_3_12_builds_a_wheel_for_the_stable_abi(host):
    host(host.root / "tools/env", "--with", "python", "python", "-m", "venv", "clean")
    host("clean/bin/pip", "wheel", "--no-deps", host.root, timeout=3600)
    (wheel,) = host.folder.glob("*-cp312-abi3-manylinux_2_28_x86_64.whl")
    report = " ".join(host(sys.executable, "-m", "auditwheel", "show", wheel).split())
    needed = re.search(
        r'consistent with the following platform tag: "manylinux_2_(\d+)_x86_64"', report
    )
    assert needed and int(needed[1]) <= 28, report
    host("clean/bin/pip", "install", wheel)
    host.check_install("clean/bin/python")


def test_an_editable_install_works(host):
    checkout = host.folder / "checkout"
    ignored = shutil.ignore_patterns(".git", "bazel-*")
    shutil.copytree(host.root, checkout, symlinks=True, ignore=ignored)
    host(sys.executable, "-m", "venv", "clean")
    host("clean/bin/pip", "install", "-e", checkout, timeout=3600)
    script = "import oarlock; print(oarlock.__file__, oarlock.onnxruntime_plugin_path())"
    for path in host("clean/bin/python", "-c", script).split():
        assert path.startswith(str(checkout)) and os.path.exists(path)
    assert "verify: ok" in host("clean/bin/oarlock", "run", "--verify")


@pytest.mark.parametrize(
    "order", ["oarlock, numpy, onnx, onnxruntime", "numpy, onnx, onnxruntime, oarlock"]
)
@pytest.mark.parametrize("scope", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_it_loads_beside_others(host, order, scope):
    host.model(SQUARE)
    script = f"""import os, sys
sys.setdlopenflags(os.RTLD_NOW | os.{scope})
import {order}
onnx.checker.check_model("model.onnx", full_check=True)
for make in oarlock.Session, onnxruntime.InferenceSession:
    print(make("model.onnx").run(None, {{"x": numpy.float32([[3]])}})[0].item())
try:
    oarlock.Session(b"nonsense")
except ValueError:
    print("refused")"""
    assert host(sys.executable, "-c", script).split()[-3:] == ["9.0", "9.0", "refused"]


def test_inputs_and_outputs_are_described(session):
    assert [(v.name, v.shape) for v in session.get_inputs()] == [("a", ["n", 3]), ("b", [3, None])]
    assert session.get_overridable_initializers() == [oarlock.NodeArg("shift", "tensor(float)", [])]
    assert [v.type for v in session.get_outputs()] == ["tensor(float)", "tensor(int64)"]


def test_outputs_come_by_name_in_memory_of_their_own(session):
    size, y = session.run(["size", "y"], {"b": B, "a": A.tolist(), "shift": np.float32(5)})
    assert size.tolist() == [2, 4]
    size[:] = 0
    assert session.run(["size"], {"a": A, "b": B, "shift": 0})[0].tolist() == [2, 4]
    np.testing.assert_array_equal(y, A @ B + 5)


def unaligned(a):
    return np.frombuffer(b"." + a.tobytes(), a.dtype, offset=1).reshape(a.shape)


def field(a):
    records = np.zeros(a.shape, "f4,i1")
    records["f0"] = a
    return records["f0"]


@pytest.mark.parametrize(
    "view",
    [
        np.asfortranarray,
        np.flip,
        lambda a: a.repeat(2, 1)[:, ::2],
        lambda a: np.broadcast_to(a[:1], a.shape),
        lambda a: a[:0],
        lambda a: a.astype(">f4"),
        unaligned,
        field,
    ],
)
def test_any_array_will_do(session, view):
    np.testing.assert_array_equal(session.run(None, {"a": view(A), "b": B})[0], view(A) @ B + 1)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int32", "uint64", "float16", "float64"]
)
def test_each_dtype_crosses(host, dtype):
    name = {"float64": "double"}.get(dtype, dtype)
    session = oarlock.Session(
        host.model(f"g ({name}[2, 3] x) => ({name}[3, 2] y) {{ y = Transpose(x) }}")
    )
    np.testing.assert_array_equal(
        session.run(None, {"x": A.astype(dtype)})[0], A.astype(dtype).T, strict=True
    )


@pytest.mark.parametrize(
    "names, feed, message",
    [
        (None, {"a": A}, "'b'"),
        (None, {"a": A, "b": B, "c": B}, "no input 'c'"),
        (None, {"a": A.astype("f8"), "b": B}, "must be float32, not float64"),
        (None, {"a": [["x"]], "b": B}, "must be float32"),
        (None, {"a": B, "b": B}, "'a'"),
        (["z"], {"a": A, "b": B}, "no output 'z'"),
        ("y", {"a": A, "b": B}, "must be a list"),
    ],
)
def test_a_wrong_call_names_its_cause(session, names, feed, message):
    with pytest.raises(oarlock.InvalidArgument, match=message):
        session.run(names, feed)


def test_a_model_that_cannot_be_loaded_names_its_cause(host):
    with pytest.raises(oarlock.InvalidArgument, match="none.onnx"):
        oarlock.Session(host.folder / "none.onnx")
    with pytest.raises(oarlock.Unsupported, match="ImageDecoder"):
        oarlock.Session(host.model("g (uint8[9] x) => (uint8[?, ?, 3] y) { y = ImageDecoder(x) }"))


def test_slices_that_are_read_in_place_follow_an_open_batch(host):
    model = host.model("""g (float[N, 3, 4] x) => (float[?, 2, 4] y, float[?, 3, 4] z)
        <int64[2] last = {-1, 1}, int64[2] end = {99, 3}, int64[1] one = {1}, int64[1] all = {99}> {
        r = Relu(x)
        s = Slice(r, last, end)
        y = Neg(s)
        z = Slice(r, one, all) }""")
    session = oarlock.Session(model)
    for batch in 2, 5, 1, 3, 0, 5:
        x = np.random.default_rng(batch).normal(size=(batch, 3, 4)).astype(np.float32)
        y, z = session.run(None, {"x": x})
        np.testing.assert_array_equal(y, -x.clip(0)[-1:, 1:])
        np.testing.assert_array_equal(z, x.clip(0)[1:])


def test_options_match_the_flags(host):
    def backends(**options):
        steps = oarlock.Session(host.model(SQUARE), **options).explain({"x": A.T @ A})
        return {step["backend"] for step in steps}

    assert "onednn" in backends(kernels_off=["tuned"])
    assert backends(use_onednn=False) == backends(onednn_ops_off=["matmul", "relu"]) == {"native"}
    for name in "use_onednn", "use_mkldnn":
        for word in "TRUE", "yes", "Y", "t", 1:
            assert "onednn" in backends(kernels_off="tuned", threads="0x2", **{name: word})
        for word in "FALSE", "no", "N", "f", 0:
            assert backends(kernels_off="tuned", threads="+2", **{name: word}) == {"native"}
    for wrong, message in [
        ({"thread": 2}, "no option 'thread'"),
        ({"threads": "x"}, "threads cannot be"),
        ({"threads": 2**32 + 1}, "threads cannot be"),
        ({"use_onednn": "maybe"}, "use_onednn cannot be"),
        ({"use_onednn": True, "use_mkldnn": False}, "disagree"),
    ]:
        with pytest.raises(oarlock.InvalidArgument, match=message):
            backends(**wrong)
    manual = (host.root / "docs/flags.md").read_text().splitlines()
    assert oarlock.Options.__optional_keys__ - {"use_mkldnn"} == {
        row.split("`")[1][2:] for row in manual if row.startswith("| `--")
    }


def test_the_typed_options_are_the_librarys(host):
    """Type checkers need the names spelt out in oarlock.Options, so that copy must not drift."""
    with pytest.raises(oarlock.InvalidArgument, match="use any of ") as refusal:
        oarlock.Session(host.model(SQUARE), no_such_option=1)
    accepted = str(refusal.value).partition("use any of ")[2].split(", ")
    assert oarlock.Options.__optional_keys__ == set(accepted)


def test_other_threads_run_meanwhile(host):
    session = oarlock.Session(host.model(SQUARE), threads=1)
    feed = {"x": np.ones((1500, 1500), np.float32)}
    events = []
    worker = threading.Thread(target=lambda: events.append(session.run(None, feed)[0][0, 0]))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # This thread can now go on only if the worker releases the GIL.
    try:
        worker.start()
        events.append("meanwhile")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert events == ["meanwhile", 1500]


def test_threads_share_a_session(session):
    def check(rows):
        a = np.full((rows, 3), rows, np.float32)
        np.testing.assert_array_equal(session.run(None, {"a": a, "b": B})[0], a @ B + 1)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [*range(1, 100)] * 2))


def test_a_fork_amid_runs_leaves_both_sides_working(host):
    host.model(SQUARE)
    script = """import itertools, os, signal, threading, numpy, oarlock
old = oarlock.Session("model.onnx", threads=2, plan_cache_capacity=2)
def works(session, n):
    return session.run(None, {"x": numpy.ones((n, n), "f")})[0][-1, -1] == n
done = threading.Event()
def busy():
    for n in itertools.cycle(range(100, 300)):
        assert works(old, n)
        if done.is_set():
            return
thread = threading.Thread(target=busy)
thread.start()
try:
    for n in range(200, 220):
        assert works(old, n)
        if (child := os.fork()) == 0:
            signal.alarm(30)
            os._exit(not (works(old, n + 1) and works(oarlock.Session("model.onnx", threads=2), n)))
        assert os.waitpid(child, 0)[1] == 0
finally:
    done.set()
print("done")"""
    assert host(sys.executable, "-W", "ignore", "-c", script) == "done\n"


@pytest.mark.parametrize(
    "view",
    [
        np.asarray,
        np.transpose,
        np.flip,
        lambda a: a[:, ::2],
        lambda a: np.broadcast_to(a[0], (5, 3)),
    ],
)
def test_any_byte_but_zero_is_true(host, view):
    model = host.model("""g (bool[?, ?] x) => (bool[] n, int32[] c, bool[] e) <bool t = {1}> {
        n = Not(x) c = Cast<to = 6>(x) e = Equal(x, t) }""")
    raw = np.uint8([[255, 0, 2], [1, 128, 0]])
    n, c, e = oarlock.Session(model).run(None, {"x": view(raw.view(bool))})
    np.testing.assert_array_equal(n.view(np.uint8), view(raw) == 0)
    np.testing.assert_array_equal(c, view(raw) != 0)
    np.testing.assert_array_equal(e.view(np.uint8), view(raw) != 0)
    assert raw[0, 0] == 255


@pytest.mark.parametrize("ends", [(b"\0aaa", b"\0bbb"), (b"\xffaaa", b"\xfeaaa")])
def test_names_that_differ_stay_apart(host, ends):
    model = host.model("""g (float xAAAA, float xBBBB) => (float yAAAA, float yBBBB) {
        yAAAA = Neg(xAAAA) yBBBB = Neg(xBBBB) }""").read_bytes()
    session = oarlock.Session(model.replace(b"AAAA", ends[0]).replace(b"BBBB", ends[1]))
    a, b = (end.decode(errors="surrogateescape") for end in ends)
    assert [value.name for value in session.get_outputs()] == ["y" + a, "y" + b]
    assert session.run(None, {"x" + a: 1, "x" + b: 2}) == [-1, -2]
    assert session.run(["y" + b, "y" + a], {"x" + a: 1, "x" + b: 2}) == [-2, -1]


def test_a_lack_of_memory_is_an_error_that_passes(host):
    host.model("g (float[n] x, int64[1] size) => (float[] y) { y = Tile(x, size) }")
    script = """import resource, oarlock
session = oarlock.Session("model.onnx", threads=2, max_tensor_bytes=2**40)
resource.setrlimit(resource.RLIMIT_AS, (2**34, 2**34))
try:
    session.run(None, {"x": [1, 2], "size": [2**33]})
except oarlock.OutOfMemory as error:
    print(isinstance(error, MemoryError), "out of memory" in str(error))
print(*session.run(None, {"x": [1, 2], "size": [2]}))"""
    assert host(sys.executable, "-c", script) == "True True\n[1. 2. 1. 2.]\n"


ENDLESS = """g (float x, bool go) => (float y) { y = Loop(, go, x)
    <body = b (int64 i, bool c, float v) => (bool d, float w) { d = Identity(c) w = Neg(v) }> }"""
# Its next token is the sum of the tokens so far, modulo 5.
DECODER = """g (int64[1, n] input_ids, float[1, 1, p, 1] past_key_values_0)
    => (float[1, 1, 5] logits, float[1, 1, t, 1] present_0)
    <int64[4] column = {1, 1, -1, 1}, float five = {5}, float[1, 1, 5] all = {0, 1, 2, 3, 4}> {
    f = Cast<to = 1>(input_ids) new = Reshape(f, column)
    present_0 = Concat<axis = 2>(past_key_values_0, new)
    sum = ReduceSum<keepdims = 0>(present_0) next = Mod<fmod = 1>(sum, five)
    hit = Equal(all, next) logits = Cast<to = 1>(hit) }"""


def test_a_state_keeps_the_cache(host):
    session = oarlock.Session(host.model(DECODER))
    state = session.new_state({"present_0": "past_key_values_0"})
    empty = np.zeros((1, 1, 0, 1), np.float32)
    session.run(None, {"input_ids": [[3, 1]], "past_key_values_0": empty}, state=state)
    for token in (2, 4, 4):
        (logits,) = session.run(None, {"input_ids": [[token]]}, state=state)
    assert logits.argmax() == 4
    assert state["past_key_values_0"].ravel().tolist() == [3, 1, 2, 4, 4]
    with pytest.raises(oarlock.InvalidArgument, match="the state keeps 'present_0'"):
        session.run(["present_0"], {"input_ids": [[1]]}, state=state)
    with pytest.raises(oarlock.InvalidArgument, match="no input 'past'"):
        session.new_state({"present_0": "past"})


def test_the_example_generates_tokens(host):
    generate = runpy.run_path(host.root / "tools/examples/generate.py")["generate"]
    tokens = generate(oarlock.Session(host.model(DECODER)), [1, 2])
    assert [next(tokens) for _ in range(6)] == [3, 1, 2, 4, 3, 1]


def test_outputs_go_to_the_callers_arrays(session):
    for y in (np.zeros((2, 4), np.float32), np.zeros((4, 4), np.float32)[:, ::2].T):
        assert session.run(["y"], {"a": A, "b": B}, out={"y": y})[0] is y
        np.testing.assert_array_equal(y, A @ B + 1)
    with pytest.raises(oarlock.InvalidArgument, match="the tensor given for it is f64"):
        session.run(None, {"a": A, "b": B}, out={"y": np.zeros((2, 4))})
    with pytest.raises(oarlock.InvalidArgument, match="writable"):
        session.run(None, {"a": A, "b": B}, out={"y": np.broadcast_to(np.float32(0), (2, 4))})


def test_an_endless_loop_stops_on_request_and_on_ctrl_c(host):
    session = oarlock.Session(host.model(ENDLESS))
    with pytest.raises(oarlock.Cancelled):
        session.run(None, {"x": 1.0, "go": True}, cancelled=iter([False, False, True]).__next__)
    state = session.new_state({"y": "x"})
    session.run(None, {"x": 2.0, "go": False}, state=state)
    with pytest.raises(oarlock.Cancelled):
        session.run(None, {"go": False}, state=state, cancelled=lambda: state["x"] == 2)
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        session.run(None, {"x": 1.0, "go": True})
    signal.signal(signal.SIGINT, previous)
    assert session.run(None, {"x": 1.0, "go": False})[0] == 1


def test_sequences_are_lists_and_an_empty_optional_is_none(host):
    session = oarlock.Session(
        host.model("""g (seq(float) s, optional(float[2]) o, float[2, 3] a)
            => (seq(float) t, optional(float[2]) p) { t = SequenceInsert(s, a) p = Identity(o) }""")
    )
    types = [value.type for value in session.get_inputs()]
    assert types == ["seq(tensor(float))", "optional(tensor(float))", "tensor(float)"]
    t, p = session.run(None, {"s": [B.T, np.float32(7)], "o": None, "a": A})
    assert [x.tolist() for x in t] == [B.T.tolist(), 7, A.tolist()] and p is None
    t, p = session.run(None, {"s": [], "o": [1, 2], "a": A})
    assert [x.tolist() for x in t] == [A.tolist()] and p.tolist() == [1, 2]
    with pytest.raises(oarlock.InvalidArgument, match="must be a list"):
        session.run(None, {"s": A, "a": A})


def test_dtypes_that_numpy_lacks_are_those_of_ml_dtypes(host):
    model = host.model("g (bfloat16[2] x) => (int4[2] y) { y = Cast <to = 22> (x) }", opset=21)
    (y,) = oarlock.Session(model).run(None, {"x": np.array([-3, 7], ml_dtypes.bfloat16)})
    assert y.dtype == ml_dtypes.int4 and y.tolist() == [-3, 7]
