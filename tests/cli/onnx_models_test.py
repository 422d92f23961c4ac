"""Tests small models that ONNX's own cases lack, against numpy or ONNX's reference evaluator."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def expect_reference(cli, graph, feed, opset=21):
    model = cli.model(graph, opset)
    proto = onnx.parser.parse_model((cli.folder / model).read_text())
    expected = ReferenceEvaluator(proto).run(None, feed)
    for onednn in ("true", "false"):
        results = cli.results(model, feed, f"--use_onednn={onednn}")
        for result, value in zip(results, expected, strict=True):
            np.testing.assert_allclose(result, value, 1e-4, 1e-5, strict=True)
    return model


def test_a_caller_overrides_an_initializer(cli):
    model = cli.model("""g (float[2] w, float[2] x) => (float[2] y) <float[2] w = {10, 20}> {
        y = Mul(x, w) }""")
    x = np.float32([1, 2])
    assert cli.results(model, {"x": x})[0].tolist() == [10, 40]
    assert cli.results(model, {"x": x, "w": x})[0].tolist() == [1, 4]


def test_nodes_may_come_in_any_order(cli):
    model = cli.model("g (float[2] x) => (float[2] y) { y = Neg(a) a = Relu(x) }")
    assert cli.results(model, {"x": np.float32([-1, 2])})[0].tolist() == [0, -2]


def test_functions_with_defaults_references_and_inputs_left_out(cli):
    model = cli.model("""g (float[2] x) => (float[2] a, float[2] b, float[2] c) {
            a = my.leak(x)
            b = my.outer<rate = 0.25>(x)
            c = my.outer(x) }
        <domain: "my", opset_import: ["": 13]>
        leak <slope: float = 0.5> (v, low) => (w) {
            t = LeakyRelu<alpha: float = @slope>(v)
            w = Clip(t, low) }
        <domain: "my", opset_import: ["my": 1]>
        outer <rate> (v) => (w) { w = my.leak<slope: float = @rate>(v) }""")
    results = cli.results(model, {"x": np.float32([-8, 1])})
    assert [y.tolist() for y in results] == [[-4, 1], [-2, 1], [-4, 1]]


@pytest.mark.parametrize("x", [[0, 3, 0, 1], [-1, 0, 0, 0], [-9, 0, 0, 0]])
def test_nested_branches_with_shapes_that_depend_on_data(cli, x):
    graph = """g (float[4] x) => (float[] y, float[4] z) {
        z = Neg(x)
        total = ReduceSum<keepdims = 0>(x)
        zero = Constant<value_float = 0.0>()
        positive = Greater(total, zero)
        y = If(positive) <
            then_branch = a () => (float[] r) { i = NonZero(x) r = Gather(z, i) },
            else_branch = b () => (float[] s) <float bound = {-5}> {
                low = Less(total, bound)
                s = If(low) <
                    then_branch = c () => (float[] t) { t = Concat<axis = 0>(x, z) },
                    else_branch = d () => (float[] u) { u = Identity(z) }> }> }"""
    expect_reference(cli, graph, {"x": np.float32(x)})


@pytest.mark.parametrize("op", ["InstanceNormalization", "GroupNormalization<num_groups = 2>"])
def test_normalisations_keep_channels_last(cli, op):
    graph = f"""g (float[2,5,3,8] x, float[8] s, float[8] b) => (float[2,5,3,8] y) {{
        t = Transpose<perm = [0,3,1,2]>(x)
        n = {op}(t, s, b)
        u = LpNormalization<axis = 1>(n)
        y = Transpose<perm = [0,2,3,1]>(u) }}"""
    model = expect_reference(cli, graph, {"x": floats(2, 5, 3, 8), "s": floats(8), "b": floats(8)})
    reorders = [step for step in cli.json("explain", model)["steps"] if step["op"] == "reorder"]
    assert [step for step in reorders if np.prod(step["outputs"][0]["dims"]) == 240] == []


@pytest.mark.parametrize("perm", ["0,1,2", "0,2,1"])
def test_layer_norm_is_rebuilt_from_its_pieces(cli, perm):
    graph = f"""g (float[2,6,6] x, float[6] s, float[6] b) => (float[2,6,6] y)
        <float two = {{2}}, float epsilon = {{0.001}}> {{
        t = Transpose<perm = [{perm}]>(x)
        mean = ReduceMean<axes = [-1]>(t)
        d = Sub(t, mean)
        squares = Pow(d, two)
        variance = ReduceMean<axes = [-1]>(squares)
        wider = Add(variance, epsilon)
        deviation = Sqrt(wider)
        unit = Div(d, deviation)
        scaled = Mul(unit, s)
        shifted = Add(scaled, b)
        y = Transpose<perm = [{perm}]>(shifted) }}"""
    feed = {"x": floats(2, 6, 6), "s": floats(6), "b": floats(6)}
    model = expect_reference(cli, graph, feed, opset=13)
    assert [step["op"] for step in cli.json("explain", model)["steps"]] == ["layer_norm"]


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("iji,aj->a", [(3, 4, 3), (2, 4)]),
        ("iii,j->ji", [(3, 3, 3), (2,)]),
        ("bA,", [(2, 3), ()]),
    ],
)
def test_einsum(cli, equation, shapes):
    feed = {f"x{i}": floats(*shape) for i, shape in enumerate(shapes)}
    inputs = ", ".join(f"float[] {name}" for name in feed)
    call = f'y = Einsum<equation = "{equation}">({", ".join(feed)})'
    result = cli.results(cli.model(f"g ({inputs}) => (float[] y) {{ {call} }}"), feed)[0]
    np.testing.assert_allclose(result, np.einsum(equation, *feed.values()), 1e-4, 1e-5, strict=True)


def test_a_bidirectional_lstm_stops_at_each_sequences_length(cli):
    x, w, r, lengths = floats(4, 2, 3), floats(2, 20, 3), floats(2, 20, 5), np.int32([4, 2])
    y, last = np.zeros((4, 2, 2, 5)), np.zeros((2, 2, 5))
    for direction, row in np.ndindex(2, 2):
        h = c = np.zeros(5)
        for t in range(lengths[row])[:: 1 - 2 * direction]:
            sums = (w[direction] @ x[t, row] + r[direction] @ h).reshape(4, 5)
            enter, leave, keep = 1 / (1 + np.exp(-sums[:3]))
            c = keep * c + enter * np.tanh(sums[3])
            h = y[t, direction, row] = last[direction, row] = leave * np.tanh(c)
    model = cli.model("""g (float[] x, float[] w, float[] r, int32[] n) => (float[] y, float[] h) {
        y, h = LSTM<hidden_size = 5, direction = "bidirectional">(x, w, r, , n) }""")
    results = cli.results(model, {"x": x, "w": w, "r": r, "n": lengths})
    for result, expected in zip(results, (y, last), strict=True):
        np.testing.assert_allclose(result, expected, 1e-4, 1e-5)


def test_a_long_integer_matmul_is_exact(cli):
    a = RANDOM.integers(200, 256, (3, 1001), np.uint8)
    b = RANDOM.integers(-128, -100, (1001, 2), np.int8)
    feed = {"a": a, "b": b, "az": np.uint8([0, 1, 2]), "bz": np.int8([127, 126])}
    model = cli.model("""g (uint8[] a, int8[] b, uint8[] az, int8[] bz) => (int32[] y) {
        y = MatMulInteger(a, b, az, bz) }""")
    expected = (a.astype(int) - [[0], [1], [2]]) @ (b.astype(int) - [127, 126])
    np.testing.assert_array_equal(cli.results(model, feed)[0], expected)


def test_a_qlinear_conv_runs_in_int8(cli):
    weights = ",".join(map(str, RANDOM.integers(-9, 9, 8 * 8)))
    graph = f"""g (uint8[1,8,4,4] x) => (uint8[1,8,4,4] y)
        <int8[8,8,1,1] w = {{{weights}}}, int32[8] b = {{1,-2,3,-4,5,-6,7,-8}}, int8 zero = {{0}},
         float s = {{0.5}}, float wide = {{1.0137}}, uint8 z = {{101}}> {{
        y = QLinearConv(x, s, z, w, s, zero, wide, z, b) }}"""
    model = expect_reference(cli, graph, {"x": RANDOM.integers(80, 120, (1, 8, 4, 4), np.uint8)})
    assert "int8_conv" in [step["op"] for step in cli.json("explain", model)["steps"]]
