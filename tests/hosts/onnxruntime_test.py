"""The plugin against ONNX Runtime's own kernels."""

import concurrent.futures
import json
import pathlib
import sys

import numpy as np
import oarlock
import onnxruntime as ort
import pytest

NAME = "OarlockExecutionProvider"
X = np.random.default_rng(0).standard_normal((3, 4, 4), np.float32)


@pytest.fixture(scope="module", autouse=True)
def registered():
    ort.register_execution_provider_library("oarlock", oarlock.onnxruntime_plugin_path())


def options(threads=2, **flags):
    made = ort.SessionOptions()
    made.intra_op_num_threads = threads
    made.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == NAME], flags)
    return made


def who_ran(model, feed):
    """Checks the results, and gives the nodes that ran, with Oarlock's as "ours"."""
    profiled = options()
    profiled.enable_profiling = True
    profiled.profile_file_prefix = str(model)
    session = ort.InferenceSession(model, profiled, enable_fallback=False)
    for got, expected in zip(
        session.run(None, feed), ort.InferenceSession(model).run(None, feed), strict=True
    ):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5, strict=True)
    events = json.loads(pathlib.Path(session.end_profiling()).read_text())
    nodes = [event["args"] for event in events if event["name"].endswith("_kernel_time")]
    return sorted("ours" if node["provider"] == NAME else node["op_name"] for node in nodes)


def test_the_example_runs(host):
    host(sys.executable, host.example("docs/hosts/onnxruntime.md", "python", "example.py"))


def test_a_supported_model_is_one_node(host):
    model = host.model("""g (float[n, 4, 4] x) => (float[n, ?] y, float[n, 2, 4] c)
        <float[2, 4, 1] w = {1, 2, 3, 4, -5, 6, -7, 8}, int64[2] shape = {0, -1}, float top = {2}> {
        c = Conv(x, w) r = Clip(c, , top) s = Softmax<axis = 1>(r) y = Reshape(s, shape) }""")
    assert who_ran(model, {"x": X}) == who_ran(model, {"x": X[:1]}) == ["ours"]


def test_a_set_is_split_only_where_a_path_leaves_and_returns(host):
    model = host.model("""g (float[3, 4, 4] x) => (float[3] y) {
        a = Tanh(x) b = Sin(x) d = Det(a) m = ReduceMax<axes = [1, 2], keepdims = 0>(b)
        s = Add(d, m) y = Abs(s) }""")
    assert who_ran(model, {"x": X}) == ["Det", "ours", "ours"]


def test_types_that_oarlock_lacks_stay(host):
    model = host.model("""g (float[3, 4, 4] x) => (float[3, 4, 4] y) {
        a = Floor(x) s = Cast<to = 8>(a) t = Transpose<perm = [0, 2, 1]>(s)
        f = Cast<to = 1>(t) y = Relu(f) }""")
    assert who_ran(model, {"x": X}).count("ours") == 2


def test_bodies_read_values_from_outside(host):
    model = host.model("""g (float[3, 4, 4] x, int64 n) => (float[3, 4, 4] y) <float half = {0.5}> {
        a = Tanh(x)
        z = Loop(n, , x) <body = b (int64 i, bool go, float[3, 4, 4] v)
            => (bool on, float[3, 4, 4] w) {
            on = Identity(go) h = Mul(v, half) w = Add(h, a) }>
        y = Sub(z, a) }""")
    assert who_ran(model, {"x": X, "n": np.array(2)}) == ["Loop"] + ["ours"] * 4


def test_nodes_that_nothing_reads_do_no_harm(host):
    model = host.model("g (float[3, 4, 4] x) => (float[3] y) { y = Det(x) a = Relu(x) }")
    assert "Det" in who_ran(model, {"x": X})


def test_seeded_random_values_stay(host):
    model = host.model("""g (float[3, 4, 4] x) => (float[3, 4, 4] y) {
        r = RandomNormalLike<seed = 1.0>(x) y = Add(x, r) }""")
    assert who_ran(model, {"x": X}) == ["RandomNormalLike", "ours"]


def test_an_initializer_may_be_overridden(host):
    model = host.model(
        "g (float[3, 4, 4] x, float k) => (float[3, 4, 4] y) <float k = {2}> { y = Mul(x, k) }"
    )
    assert who_ran(model, {"x": X}) == who_ran(model, {"x": X, "k": np.array(5, "f")}) == ["ours"]


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_threads_share_a_mixed_session(host, threads):
    model = host.model("g (float[n, 4, 4] x) => (float[n] y) { a = Tanh(x) d = Det(a) y = Abs(d) }")
    session = ort.InferenceSession(model, options(threads), enable_fallback=False)
    x = X.repeat(2000, 0)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for (y,) in pool.map(lambda _: session.run(None, {"x": x}), range(100)):
            np.testing.assert_allclose(y, np.abs(np.linalg.det(np.tanh(x))), atol=1e-5)


def test_errors_reach_the_caller(host):
    model = host.model("g (float[n] a, float[m] b) => (float[n] y) { y = Add(a, b) }")
    with pytest.raises(Exception, match="no option 'thread'"):
        ort.InferenceSession(model, options(thread="2"), enable_fallback=False)
    session = ort.InferenceSession(model, options(), enable_fallback=False)
    with pytest.raises(Exception, match="broadcast"):
        session.run(None, {"a": np.ones(2, "f"), "b": np.ones(3, "f")})
