"""Tests the plugin against ONNX Runtime's own kernels."""

import concurrent.futures
import json
import os
import pathlib
import sys
import threading

import numpy as np
import oarlock
import onnx
import onnxruntime as ort
import pytest

NAME = "OarlockExecutionProvider"
# Oarlock lacks this op.
TWICE = "ai.onnx.ml.Scaler<offset = [0.0], scale = [2.0]>"
X = np.random.default_rng(0).standard_normal((3, 4, 4), np.float32)


def options(threads=2, claim="all", **flags):
    """The models here are so small that a cut would never pay."""
    return oarlock.onnxruntime_options(threads=threads, claim=claim, **flags)


def who_ran(model, feed, **flags):
    """Checks the results, and returns the nodes that ran. Oarlock's are listed as "ours"."""
    profiled = options(**flags)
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
    model = host.model(f"""g (float[3, 4, 4] x) => (float[3, 4, 4] y) <float[3, 4, 4] d> {{
        a = Tanh(x) b = Sin(x) d = {TWICE}(a) m = ReduceMax<axes = [1, 2]>(b)
        s = Add(d, m) y = Abs(s) }}""")
    assert who_ran(model, {"x": X}) == ["Scaler", "ours", "ours"]


def test_types_that_oarlock_lacks_stay(host):
    model = host.model("""g (float[3, 4, 4] x) => (float[3, 4, 4] y) {
        a = Floor(x) s = Cast<to = 8>(a) t = Transpose<perm = [0, 2, 1]>(s)
        f = Cast<to = 1>(t) y = Relu(f) }""")
    assert who_ran(model, {"x": X}).count("ours") == 2


def test_a_loop_is_taken_whole_with_what_it_reads_from_outside(host):
    model = host.model("""g (float[3, 4, 4] x, int64 n) => (float[3, 4, 4] y) <float half = {0.5}> {
        a = Tanh(x)
        z = Loop(n, , x) <body = b (int64 i, bool go, float[3, 4, 4] v)
            => (bool on, float[3, 4, 4] w) {
            on = Identity(go) h = Mul(v, half) w = Add(h, a) }>
        y = Sub(z, a) }""")
    assert who_ran(model, {"x": X, "n": np.array(2)}, claim="faster") == ["ours"]


def test_the_body_of_a_loop_that_stays_is_offered(host):
    model = host.model(f"""g (float[3, 4, 4] x, int64 n) => (float[3, 4, 4] y)
        <float half = {{0.5}}> {{
        y = Loop(n, , x) <body = b (int64 i, bool go, float[3, 4, 4] v)
            => (bool go, float[3, 4, 4] w) <float[3, 4, 4] d>
            {{ d = {TWICE}(v) w = Mul(d, half) }}> }}""")
    assert who_ran(model, {"x": X, "n": np.array(2)}) == [
        "Loop",
        "Scaler",
        "Scaler",
        "ours",
        "ours",
    ]


def with_weights(path, *graphs_and_shapes):
    """Gives each of the graphs, which a function picks from the model's, a random initializer."""
    model, random = onnx.load(path), np.random.default_rng(0)
    for pick, name, shape in graphs_and_shapes:
        weights = random.standard_normal(shape, np.float32) / 16
        pick(model.graph).initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, path)
    return path


def test_branches_keep_their_own_weights(host):
    model = host.model("""g (float[3, 4, 4] x, bool c) => (float[3, 4, 99] y) { y = If(c) <
        then_branch = t () => (float[3, 4, 99] p) { p = MatMul(x, w) },
        else_branch = e () => (float[3, 4, 99] q) { q = MatMul(x, w) }> }""")
    with_weights(model, *((lambda g, i=i: g.node[0].attribute[i].g, "w", (4, 99)) for i in (0, 1)))
    for c in True, False:
        assert who_ran(model, {"x": X, "c": np.array(c)}, claim="faster") == ["ours"]


def test_only_parts_that_repay_the_cut_are_claimed(host):
    model = host.model(f"""g (float[64, 512] x) => (float[64, 512] y) <float[64, 512] d> {{
        a = MatMul(x, w) d = {TWICE}(a) y = Abs(d) }}""")
    with_weights(model, (lambda g: g, "w", (512, 512)))
    assert who_ran(model, {"x": np.ones((64, 512), "f") / 8}, claim="faster") == [
        "Abs",
        "Scaler",
        "ours",
    ]


def test_a_quantised_op_stays_whole(host):
    model = host.model(f"""g (uint8[1, 2, 5, 5] x) => (uint8[1, 2, 1, 1] y)
        <float s = {{0.5}}, uint8 z = {{3}}> {{ d = DequantizeLinear(x, s, z)
        p = MaxPool<{SAME}, kernel_shape = [2, 2], strides = [5, 5]>(d)
        y = QuantizeLinear(p, s, z) }}""")
    assert "ours" not in who_ran(model, {"x": IMAGE.astype(np.uint8)})


def test_io_binding_gets_its_own_buffer_filled(host):
    model = host.model(
        "g (float[3, 4, 4] x) => (float[3, 4, 4] y)"
        "{ t = Transpose<perm = [0, 2, 1]>(x) y = Add(t, x) }"
    )
    session, x = ort.InferenceSession(model, options(), enable_fallback=False), X.copy()
    for y in np.zeros_like(X), x:
        binding = session.io_binding()
        binding.bind_cpu_input("x", x)
        binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(y))
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(y, X + X.transpose(0, 2, 1))


def test_terminate_ends_a_loop_that_would_not(host):
    model = host.model("""g (float[3, 4, 4] x, int64 n) => (float[3, 4, 4] y) {
        y = Loop(n, , x) <body = b (int64 i, bool go, float[3, 4, 4] v)
            => (bool on, float[3, 4, 4] w) { on = Identity(go) w = Tanh(v) }> }""")
    session, run = ort.InferenceSession(model, options(), enable_fallback=False), ort.RunOptions()
    threading.Timer(0.1, setattr, (run, "terminate", True)).start()
    with pytest.raises(Exception, match="Oarlock.*terminate flag"):
        session.run(None, {"x": X, "n": np.array(2**62)}, run)
    np.testing.assert_allclose(
        session.run(None, {"x": X, "n": np.array(1)})[0], np.tanh(X), atol=1e-6
    )


def test_the_helper_keeps_the_callers_options():
    given = ort.SessionOptions()
    given.intra_op_num_threads = 3
    assert oarlock.onnxruntime_options(given) is given
    assert given.get_session_config_entry("ep.oarlockexecutionprovider.threads") == "3"


def test_nodes_that_nothing_reads_do_no_harm(host):
    model = host.model(
        f"g (float[3, 4, 4] x) => (float[3, 4, 4] y) {{ y = {TWICE}(x) a = Relu(x) }}"
    )
    assert "Scaler" in who_ran(model, {"x": X})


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
    model = host.model(f"""g (float[n, 4, 4] x) => (float[n, 4, 4] y) <float[n, 4, 4] d> {{
        a = Tanh(x) d = {TWICE}(a) y = Abs(d) }}""")
    session = ort.InferenceSession(model, options(threads), enable_fallback=False)
    x = X.repeat(2000, 0)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for (y,) in pool.map(lambda _: session.run(None, {"x": x}), range(100)):
            np.testing.assert_allclose(y, np.abs(2 * np.tanh(x)), atol=1e-5)


def test_errors_reach_the_caller(host):
    model = host.model("g (float[n] a, float[m] b) => (float[n] y) { y = Add(a, b) }")
    with pytest.raises(Exception, match="no option 'thread'"):
        ort.InferenceSession(model, options(thread="2"), enable_fallback=False)
    session = ort.InferenceSession(model, options(), enable_fallback=False)
    with pytest.raises(Exception, match="broadcast"):
        session.run(None, {"a": np.ones(2, "f"), "b": np.ones(3, "f")})


def test_options_are_spelled_as_flags(host):
    model = host.model("g (float[3, 4, 4] x) => (float[3, 4, 4] y) { y = Tanh(x) }")
    assert who_ran(model, {"x": X}, use_mkldnn="no", strict_math="TRUE") == ["ours"]


IMAGE = np.arange(50, dtype=np.float32).reshape(1, 2, 5, 5) ** 2 % 251
SAME = 'auto_pad = "SAME_UPPER"'
# On these nodes Oarlock and ONNX Runtime may differ. Each case has the type of x and y, the
# constants, and the node.
DIFFERENT = [
    *(
        (
            "float",
            f"{t}[1] s = {{3}}, {t}[1] e = {{{end}}}, {t}[1] a = {{-1}}",
            "Slice(x, s, e, a, a)",
        )
        for t, end in [("int64", 2**63 - 1), ("int64", 2**31 - 1), ("int32", 2**31 - 1)]
    ),
    ("float", "float[1, 2, 1, 1] w = {1, 2}", f"Conv<{SAME}, strides = [5, 5]>(x, w)"),
    ("float", "float[2, 1, 1, 1] w = {1, 2}", f"ConvTranspose<{SAME}, strides = [4, 4]>(x, w)"),
    ("float", "", f"MaxPool<{SAME}, kernel_shape = [2, 2], dilations = [2, 2]>(x)"),
    ("uint8", "float[4] s = {1, 1, 2.7, 2.7}", 'Resize<mode = "linear">(x, , s)'),
    ("int32", "float[4] s = {1, 1, 2.7, 2.7}", 'Resize<mode = "linear">(x, , s)'),
    ("float", "float[4] s = {1, 1, 1.19, 1.19}", "Resize(x, , s)"),
    ("float", "int64[4] s = {1, 2, 14, 3}", "Resize(x, , , s)"),
    ("float", "float[4] s = {1, 1, 1.1, 2}", 'Resize<mode = "linear">(x, , s)'),
    ("int32", "int32 e = {-1}", "Pow(x, e)"),
    ("float", "", "AveragePool<kernel_shape = [7, 7], strides = [7, 7]>(x)"),
    ("float", "", "MaxPool<kernel_shape = [3, 3], dilations = [3, 3], strides = [4, 4]>(x)"),
]
ALIKE = [
    ("float", "int64[1] s = {3}, int64[1] e = {-9}, int64[1] a = {-1}", "Slice(x, s, e, a, a)"),
    ("float", "", f"MaxPool<{SAME}, kernel_shape = [3, 3], strides = [2, 2]>(x)"),
    ("float", "", "MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)"),
    ("uint8", "float[4] s = {1, 1, 2, 2}", "Resize(x, , s)"),
]


@pytest.mark.parametrize("case", DIFFERENT + ALIKE, ids=lambda case: case[2])
@pytest.mark.parametrize("shape", ["1, 2, 5, 5", "n, 2, h, w"])
def test_the_answers_are_onnx_runtimes(host, case, shape):
    kind, constants, node = case
    model = host.model(f"g ({kind}[{shape}] x) => ({kind}[] y) <{constants}> {{ y = {node} }}")
    ran = who_ran(model, {"x": IMAGE.astype({"float": "f"}.get(kind, kind))})
    assert ("ours" in ran) == (case in ALIKE)


LOOP = """Loop(n, , x) <body = b (int64 i, bool go, float[3, 4, 4] v)
    => (bool on, float[3, 4, 4] w) { on = Less(i, one) w = Add(v, v) }>"""


@pytest.mark.parametrize(
    ("constants", "nodes", "left"),
    [
        ("int64 n = {5}, int64 one = {1}", f"y = {LOOP}", "Loop"),
        ("int64[1] k = {3}", "y, i = TopK<sorted = 0>(x, k)", "TopK"),
        (
            "float z = {0}, float end = {0.3}, float step = {0.1}",
            "m = ReduceMin<keepdims = 0>(x) s = Max(m, z) y = Range(s, end, step)",
            "Range",
        ),
        ("", "m = ReduceMax<keepdims = 0>(x) i = NonZero(m) y = Cast<to = 1>(i)", "NonZero"),
        (
            "float[1, 1, 4] w = {1, 2, 3, 4}, float[1, 1, 1] r = {1}, int32[4] n = {0, 1, 2, 3},"
            "float[1, 4, 1] h = {1, 2, 3, 4}",
            "all, y = RNN<hidden_size = 1>(x, w, r, , n, h)",
            "RNN",
        ),
        (
            "float k = {300}",
            "b = Mul(x, k) h = Cast<to = 10>(b) s = Mul(h, h) r = Sqrt(s) y = Cast<to = 1>(r)",
            "Sqrt",
        ),
    ],
)
def test_a_node_that_could_differ_stays(host, constants, nodes, left):
    model = host.model(f"g (float[3, 4, 4] x) => (float[] y) <{constants}> {{ {nodes} }}")
    assert left in who_ran(model, {"x": X})


def test_an_empty_operand_of_concat_may_have_any_dims(host):
    model = host.model(
        "g (float[a, b] x, float[c, d] z) => (float[e, f] y) { y = Concat<axis = 0>(x, z) }"
    )
    assert who_ran(model, {"x": np.ones((0, 0), "f"), "z": X[0]}) == ["ours"]


def test_the_helper_may_be_called_twice_and_lets_a_model_be_saved(host, tmp_path):
    model = host.model("g (float[3, 4, 4] x) => (float[3, 4, 4] y) { y = Tanh(x) }")
    twice = oarlock.onnxruntime_options(options(), claim="faster")
    assert twice.get_session_config_entry("ep.oarlockexecutionprovider.claim") == "faster"
    assert ort.InferenceSession(model, twice, enable_fallback=False).get_providers()[0] == NAME
    saving = ort.SessionOptions()
    saving.optimized_model_filepath = str(tmp_path / "saved.onnx")
    with pytest.warns(UserWarning, match="optimized_model_filepath"):
        ort.InferenceSession(model, oarlock.onnxruntime_options(saving), enable_fallback=False)
    assert (tmp_path / "saved.onnx").exists()


def test_a_slice_whose_bounds_come_late_is_onnx_runtimes(host):
    model = host.model("""g (float[3, 4, 4] x, int64[1] e, int64[1] a) => (float[] y)
        <int64[1] s = {2}> { y = Slice(x, s, e, a, a) }""")
    assert who_ran(model, {"x": X, "e": [2**63 - 1], "a": [-1]}) == ["Slice"]


@pytest.mark.parametrize("kind", ["uint8", "int8", "int16", "int32", "int64"])
def test_a_cast_out_of_range_is_onnx_runtimes(host, kind):
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(kind))
    model = host.model(f"g (float[5] x) => ({kind}[5] y) {{ y = Cast<to = {code}>(x) }}")
    assert who_ran(model, {"x": np.float32([-1, 256, 300, 1e30, np.nan])}) == ["Cast"]


@pytest.mark.parametrize("op", ["RandomUniformLike", "RandomNormalLike", "Bernoulli"])
def test_set_seed_decides_random_values(host, op):
    model = host.model(f"g (float[3, 4, 4] x) => (float[3, 4, 4] y) {{ y = {op}(x) }}")

    def draw(made):
        ort.set_seed(7)
        return ort.InferenceSession(model, made).run(None, {"x": np.full_like(X, 0.5)})

    np.testing.assert_array_equal(draw(options()), draw(None))


@pytest.mark.parametrize("size", [2, 4096])
def test_an_initializer_may_be_replaced_through_the_options(host, size):
    path = host.model("g (float[n] x) => (float[n] y) { y = Mul(x, w) }")
    model, w = onnx.load(path), np.arange(1, size + 1, dtype="f")
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    made, other = options(), ort.OrtValue.ortvalue_from_numpy(10 * w)
    made.add_initializer("w", other)
    session = ort.InferenceSession(model.SerializeToString(), made, enable_fallback=False)
    np.testing.assert_array_equal(session.run(None, {"x": np.ones_like(w)})[0], 10 * w)


def test_any_byte_but_zero_is_true(host):
    model = host.model(
        "g (bool[3] x) => (bool[3] n, int32[3] c) { n = Not(x) c = Cast<to = 6>(x) }"
    )
    session = ort.InferenceSession(model, options(), enable_fallback=False)
    n, c = session.run(None, {"x": np.uint8([255, 0, 2]).view(bool)})
    assert (n.view(np.uint8).tolist(), c.tolist()) == ([0, 1, 0], [1, 0, 1])


def test_names_that_differ_only_after_a_nul_stay_apart(host):
    model = host.model(
        "g (float[3, 4, 4] x) => (float[] y) { tAA = Neg(x) tBB = Abs(x) y = Sub(tAA, tBB) }"
    )
    model.write_bytes(model.read_bytes().replace(b"tAA", b"t\0a").replace(b"tBB", b"t\0b"))
    assert who_ran(model, {"x": X}) == ["Abs", "Neg", "Sub"]


# This starts a script in which `session` runs model.onnx with the plugin.
PRELUDE = """import os, sys, numpy as np, oarlock, onnxruntime as ort
ort.register_execution_provider_library("oarlock", oarlock.onnxruntime_plugin_path())
options = ort.SessionOptions()
options.intra_op_num_threads = 2
options.log_severity_level = 3
options.add_session_config_entry("session.intra_op.allow_spinning", "0")
devices = [d for d in ort.get_ep_devices() if d.ep_name == "OarlockExecutionProvider"]
options.add_provider_for_devices(devices, {"threads": "2", "claim": "all"})
session = ort.InferenceSession("model.onnx", options, enable_fallback=False)
"""


@pytest.mark.parametrize("oldest", [False, True])
def test_both_branches_of_an_if_run(host, oldest):
    host.model("""g (float[2] x, bool c) => (float[2] y) { a = Neg(x) y = If(c) <
        then_branch = t () => (float[2] p) { p = Relu(a) },
        else_branch = e () => (float[2] q) { q = Abs(a) }> }""")
    script = """print(ort.__version__ == "1.24.1")
for c in True, False:
    print(*session.run(None, {"x": np.float32([1, -2]), "c": np.array(c)}))"""
    env = {"PYTHONPATH": os.environ["OARLOCK_OLDEST_ORT"]} if oldest else {}
    printed = host(sys.executable, "-c", PRELUDE + script, env={**os.environ, **env})
    assert printed.endswith(f"{oldest}\n[0. 2.]\n[1. 2.]\n")


def test_it_runs_on_onnx_runtimes_threads_and_starts_none(host):
    host.model("g (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }")
    script = """before = wakeups()
for _ in range(100):
    assert (session.run(None, {"x": np.ones((256, 256), "f")})[0] == 256).all()
after = wakeups()
print(after[0] == before[0], after[1] > before[1] + 5)"""
    assert host(sys.executable, "-c", PRELUDE + host.WAKEUPS + script).endswith("True True\n")


def test_a_lack_of_memory_is_named(host):
    host.model("g (float[n] x, int64[1] size) => (float[] y) { y = Tile(x, size) }")
    script = """import resource
resource.setrlimit(resource.RLIMIT_AS, (2**34, 2**34))
for size in 2**33, 2:
    try:
        print(*session.run(None, {"x": np.float32([1, 2]), "size": [size]}))
    except Exception as error:
        print("out of memory" in str(error))"""
    assert "True\n[1. 2. 1. 2.]\n" in host(sys.executable, "-c", PRELUDE + script)
