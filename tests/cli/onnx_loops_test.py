"""Tests Loop, Scan and the attributes of recurrent ops against numpy."""

import numpy as np
import pytest

RANDOM = np.random.default_rng(0)
# This loop doubles a vector and makes it longer, until its sum passes a limit or the trips run out.
GROWING = """g (int64 trips, float[1] x, float limit) => (float[] last, float[] sums)
    <bool yes = {1}> {
    last, sums = Loop(trips, yes, x) <body = b (int64 i, bool go, float[] v)
        => (bool on, float[] w, float total) {
        twice = Add(v, v) w = Concat<axis = 0>(twice, x)
        total = ReduceSum<keepdims = 0>(w) on = Less(total, limit) }> }"""
FUNCTIONS = {
    "Affine": (2, lambda x, a, b: a * x + b),
    "Elu": (1, lambda x, a: np.where(x < 0, a * np.expm1(x), x)),
    "HardSigmoid": (2, lambda x, a, b: np.clip(a * x + b, 0, 1)),
    "LeakyRelu": (1, lambda x, a: np.where(x < 0, a * x, x)),
    "Relu": (0, lambda x: np.maximum(x, 0)),
    "ScaledTanh": (2, lambda x, a, b: a * np.tanh(b * x)),
    "Softplus": (0, lambda x: np.log1p(np.exp(x))),
    "Softsign": (0, lambda x: x / (1 + abs(x))),
    "ThresholdedRelu": (1, lambda x, a: np.where(x < a, 0, x)),
}


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize(
    ("trips", "limit", "ran"), [(9, 20, 4), (2, 20, 2), (0, 20, 0), (-3, 20, 0)]
)
def test_a_loop_ends_by_its_count_or_its_condition(cli, trips, limit, ran):
    feed = {"trips": np.int64(trips), "x": np.float32([1]), "limit": np.float32(limit)}
    last, sums = cli.results(cli.model(GROWING), feed)
    assert last.tolist() == [2**k for k in range(ran, -1, -1)]
    np.testing.assert_array_equal(sums, np.float32([3, 7, 15, 31][:ran]), strict=True)


def test_loops_nest_in_branches_and_in_each_other(cli):
    model = cli.model("""g (bool c, int64 n, float x) => (float y) {
        y = If(c) <else_branch = e () => (float r) { r = Neg(x) }, then_branch = t () => (float s) {
            p = Loop(n, , x) <body = a (int64 i, bool go, float v) => (bool on, float w) {
                on = Identity(go)
                w = Loop(i, , v) <body = b (int64 j, bool go2, float u) => (bool on2, float z) {
                    on2 = Identity(go2) z = Add(u, x) }> }>
            q = Loop(n, , p) <body = d (int64 k, bool go3, float f) => (bool on3, float h) {
                on3 = Identity(go3) h = Add(f, f) }>
            s = Sub(q, p) }> }""")
    feed = {"n": np.int64(4), "x": np.float32(3)}
    # The inner loops add x 0 + 1 + 2 + 3 times, and the last doubles that four times.
    assert cli.results(model, feed | {"c": np.array(True)})[0] == 21 * 16 - 21
    assert cli.results(model, feed | {"c": np.array(False)})[0] == -3
    steps = cli.json("explain", model, "c=c.npy", "n=n.npy", "x=x.npy", "--profile")["steps"]
    assert "loop" not in [step["op"] for step in steps]


def test_a_scanned_output_must_keep_its_shape_and_its_limit(cli):
    feed = {"trips": np.int64(900), "x": np.float32([0]), "limit": np.float32(1)}
    cli.results(cli.model(GROWING), feed)
    arguments = [f"{name}={name}.npy" for name in feed]
    assert (
        "max_tensor_bytes"
        in cli("run", "model.onnxtxt", *arguments, "--max_tensor_bytes=999", code=2).stderr
    )
    model = cli.model(
        GROWING.replace(
            "ReduceSum<keepdims = 0>(w) on = Less(total, limit)", "Abs(w) on = Identity(go)"
        )
    )
    assert (
        "loop 'last', iteration 1: a scanned output was f32[2]"
        in cli("run", model, *arguments, code=2).stderr
    )


@pytest.mark.parametrize("length", [0, 1, 5])
def test_a_scan_takes_any_axes_in_either_direction(cli, length):
    model = cli.model("""g (float[3] s, float[3, n] a, float[n, 3] b)
        => (float[3] last, float[] all) {
        last, all = Scan(s, a, b) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
            scan_input_directions = [1, 0], scan_output_axes = [1], scan_output_directions = [1],
            body = b (float[3] v, float[3] p, float[3] q) => (float[3] w, float[3] o) {
                m = Mul(p, q) w = Add(v, m) o = Identity(w) }> }""")
    s, a, b = floats(3), floats(3, length), floats(length, 3)
    sums = s + np.cumsum(a.T[::-1] * b, axis=0)
    last, stacked = cli.results(model, {"s": s, "a": a, "b": b})
    np.testing.assert_allclose(last, sums[-1] if length else s, 1e-5, 1e-6)
    np.testing.assert_allclose(stacked, sums[::-1].T, 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_direction_has_its_own_function_and_parameters(cli, name):
    count, function = FUNCTIONS[name]
    parameters = [(0.5, 0.25), (0.75, 1.5)]
    lists = ["activation_alpha = [0.5, 0.75], ", "activation_beta = [0.25, 1.5], "][:count]
    model = cli.model(f"""g (float[] x, float[] w, float[] r) => (float[] y) {{
        y = RNN<{"".join(lists)} activations = ["{name}", "{name}"], direction = "bidirectional",
                hidden_size = 4, layout = 1>(x, w, r) }}""")
    x, w, r = floats(2, 3, 5), floats(2, 4, 5), floats(2, 4, 4) / 2
    y = np.zeros((2, 3, 2, 4))
    for d in range(2):
        h = np.zeros((2, 4))
        for t in range(3)[:: 1 - 2 * d]:
            h = y[:, t, d] = function(x[:, t] @ w[d].T + h @ r[d].T, *parameters[d][:count])
    np.testing.assert_allclose(cli.results(model, {"x": x, "w": w, "r": r})[0], y, 1e-4, 1e-5)


@pytest.mark.parametrize("steps", [0, 50_000])
def test_a_sequence_may_have_any_length(cli, steps):
    model = cli.model("""g (float[] x, float[] w) => (float[] y, float[] h) {
        y, h = RNN<hidden_size = 1, activations = ["Relu"]>(x, w, w) }""")
    ones = np.ones((steps, 1, 1), np.float32)
    y, h = cli.results(model, {"x": ones, "w": np.ones((1, 1, 1), np.float32)})
    assert y.ravel().tolist() == list(range(1, steps + 1))
    assert h.ravel().tolist() == [steps]


@pytest.mark.parametrize(("declared", "shape"), [("2", (0, 2)), ("n", (0, 0))])
def test_a_body_need_not_be_valid_if_it_never_runs(cli, declared, shape):
    model = cli.model(f"""g (int64 n, float[] x) => (float[] y)
        <int64[1] zero = {{0}}, bool yes = {{1}}> {{
        y = Loop(n, yes) <body = b (int64 i, bool go) => (bool on, float[{declared}] row) {{
            on = Identity(go) row = Squeeze(x, zero) }}> }}""")
    assert cli.results(model, {"n": np.int64(0), "x": floats(0, 2)})[0].shape == shape


def test_whole_numbers_leave_a_body_exact(cli):
    model = cli.model("""g (float[] x, float[] w) => (float[] y) <int64 n = {1}> {
        c = Loop(n, , x) <body = b (int64 i, bool go, float[] v) => (bool on, float[] u) {
            on = Identity(go) u = Conv(v, w) }>
        y = Floor(c) }""")
    x = RANDOM.integers(1, 9, (1, 64, 32, 32)).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(x.sum(1), (3, 3), (1, 2))
    (y,) = cli.results(model, {"x": x, "w": np.full((64, 64, 3, 3), 0.5, np.float32)})
    assert (y == windows.sum((3, 4)) // 2).all()


@pytest.mark.parametrize("length", [-1, 4])
def test_a_length_must_be_within_the_steps(cli, length):
    model = cli.model("""g (float[3, 1, 1] x, float[1, 1, 1] w, int32[1] n) => (float[] y) {
        y = RNN<hidden_size = 1>(x, w, w, , n) }""")
    np.save(cli.folder / "n.npy", np.int32([length]))
    message = cli("run", model, "n=n.npy", "--seed_missing", code=2).stderr
    assert f"has the length {length}, but there are 3 steps" in message


@pytest.mark.parametrize("count", [0, 3, -(2**63)])
def test_a_scan_needs_a_count_of_inputs_that_it_has(cli, count):
    model = cli.model(f"""g (float[2] s, float[3, 2] x) => (float[2] y) {{
        y = Scan(s, x) <num_scan_inputs = {count},
            body = b (float[2] a, float[2] c) => (float[2] d) {{ d = Add(a, c) }}> }}""")
    assert "cannot scan" in cli("run", model, code=2).stderr
