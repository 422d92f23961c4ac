"""Tests rare but valid forms of ONNX's ops. Literal results come from ONNX Runtime or numpy."""

import numpy as np
import pytest
from onnx import helper


def run(cli, body, feed, opset=21, outputs="y", flags=()):
    """Runs nodes in ONNX's text syntax, and returns the outputs named by `outputs`' letters."""
    feed = {name: np.asarray(value) for name, value in feed.items()}
    codes = {name: helper.np_dtype_to_tensor_dtype(value.dtype) for name, value in feed.items()}
    types = {
        name: helper.tensor_dtype_to_string(code).split(".")[1].lower()
        for name, code in codes.items()
    }
    inputs = ", ".join(f"{kind}[] {name}" for name, kind in types.items())
    ends = ", ".join(f"float[] {name}" for name in outputs)
    return cli.results(cli.model(f"g ({inputs}) => ({ends}) {{ {body} }}", opset), feed, *flags)


def same(result, expected):
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize(
    ("coordinates", "scale", "expected"),
    [
        ("align_corners", 0.5, [1, 5]),
        ("align_corners", 0.7, [1, 3, 5]),
        ("align_corners", 1.1, [1, 2, 3, 4, 5]),
        ("tf_crop_and_resize", 0.7, [2, 3, 4]),
    ],
)
def test_resize_spreads_the_rounded_length_between_the_corners(cli, coordinates, scale, expected):
    body = f'y = Resize<mode = "linear", coordinate_transformation_mode = "{coordinates}">(x, r, s)'
    feed = {
        "x": np.float32([1, 2, 3, 4, 5]),
        "r": np.float32([0.25, 0.75]),
        "s": np.float32([scale]),
    }
    same(run(cli, body, feed)[0], np.float32(expected))


def test_a_symmetric_resize_does_not_round_a_whole_source_up(cli):
    body = """y = Resize<nearest_mode = "ceil",
        coordinate_transformation_mode = "half_pixel_symmetric">(x, , s)"""
    (y,) = run(cli, body, {"x": np.float32([0, 1, 2]), "s": np.float32([1.5])})
    same(y, np.float32([0, 1, 2, 2]))


@pytest.mark.parametrize(
    ("scales", "rows", "columns"),
    [
        ((0.5, 2), [0, 2], np.arange(14) // 2),
        ((0.7, 1.5), [0, 2, 3], [0, 0, 1, 2, 2, 3, 4, 4, 5, 6]),
        ((1, 0.75), range(5), [0, 2, 3, 4, 6]),
    ],
)
def test_nearest_resize_of_opset_10_rounds_each_axis_its_own_way(cli, scales, rows, columns):
    x = np.arange(35, dtype="f4").reshape(5, 7)
    same(
        run(cli, "y = Resize(x, s)", {"x": x, "s": np.float32(scales)}, 10)[0],
        x[np.ix_(rows, columns)],
    )


@pytest.mark.parametrize(
    ("pads", "expected"), [([-4, 3], [7, 7]), ([5, -4], [7] * 4), ([-4, 1], [])]
)
def test_a_pad_may_crop_more_than_there_is(cli, pads, expected):
    feed = {"x": np.float32([1, 2, 3]), "p": pads, "v": np.float32(7)}
    same(run(cli, "y = Pad(x, p, v)", feed)[0], np.float32(expected))


@pytest.mark.parametrize(
    ("mode", "pads", "cause"),
    [("constant", "-2, -2", "crop more"), ("edge", "-4, 3", "no element")],
)
def test_a_pad_that_has_no_result(cli, mode, pads, cause):
    model = cli.model(f"""g (float[3] x) => (float[] y) <int64[2] p = {{{pads}}}> {{
        y = Pad<mode = "{mode}">(x, p) }}""")
    assert cause in cli("run", model, code=2).stderr


def test_batch_normalization_of_a_vector(cli):
    x, feed = np.float32([1, 2, 6]), {name: np.float32([i]) for i, name in enumerate("sbmv", 1)}
    (y,) = run(cli, "y = BatchNormalization<epsilon = 0.0>(x, s, b, m, v)", {"x": x, **feed})
    same(y, (x - 3) / 2 + 2)
    body = """y, p, q = BatchNormalization<epsilon = 0.0, training_mode = 1, momentum = 0.5>(
        x, s, b, m, v)"""
    results = run(cli, body, {"x": x, **feed}, outputs="ypq")
    for result, value in zip(results, [(x - 3) / x.std() + 2, [3], [2 + x.var() / 2]], strict=True):
        np.testing.assert_allclose(result, np.float32(value), 1e-6, strict=True)


@pytest.mark.parametrize("opset", [1, 11, 14])
def test_layer_normalization_before_onnx_had_it(cli, opset):
    body = "y = LayerNormalization<axis = -1, epsilon = 0.0, stash_type = 1>(x, s, b)"
    feed = {"x": np.float32([[1, 5]]), "s": np.float32([2, 3]), "b": np.float32([0, 1])}
    same(run(cli, body, feed, opset)[0], np.float32([[-2, 4]]))


@pytest.mark.parametrize(
    ("opset", "node", "code", "cause"),
    [
        (24, "Attention<left_window_size = 1>(x, x, x)", 3, "the attribute 'left_window_size'"),
        (11, "AveragePool<kernel_shape = [1,1], dilations = [1,1]>(x)", 3, "'dilations'"),
        (17, "Softsign<novel = 1>(x)", 3, "the attribute 'novel'"),
        (13, "ReduceSum<axes = [0]>(x)", 2, "axes"),
    ],
)
def test_an_attribute_of_a_later_opset_is_unsupported_and_of_an_earlier_one_invalid(
    cli, opset, node, code, cause
):
    model = cli.model(f"g (float[1,1,2,2] x) => (float[] y) {{ y = {node} }}", opset)
    assert cause in cli("run", model, code=code).stderr


@pytest.mark.parametrize(
    ("x", "y", "scale", "zero"),
    [([0, 0], [0, 0], 1, 0), ([-102, 408], [0, 255], 2, 51), ([-510, -4], [0, 253], 2, 255)],
)
def test_dynamic_quantization(cli, x, y, scale, zero):
    results = run(cli, "y, s, z = DynamicQuantizeLinear(x)", {"x": np.float32(x)}, outputs="ysz")
    for result, value in zip(
        results, [np.uint8(y), np.float32(scale), np.uint8(zero)], strict=True
    ):
        same(result, value)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(
    ("rows", "columns", "results"),
    [((), (), ()), ((3,), (2,), ()), ((), (2, 1, 2), ()), ((2, 3, 1), (1, 2), (2, 3, 1))],
)
def test_a_quantised_matmul_saturates_with_scales_of_any_valid_shape(
    cli, dtype, rows, columns, results
):
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    feed = {}
    for name, dims, each in [("a", (2, 3, 4), rows), ("b", (2, 4, 2), columns), ("y", (), results)]:
        feed[name] = random.integers(limits.min, limits.max, dims, dtype)
        # The scales are powers of two, so every step is exact in f32.
        feed[name + "s"] = np.float32(
            2.0 ** random.integers(-7, -5, each) / (2 if name == "y" else 1)
        )
        feed[name + "z"] = (random.integers(-9, 9, each) + limits.min + 128).astype(dtype)
    del feed["y"]
    a_scale, a_zero = (
        feed[name].reshape((3, 1) if rows == (3,) else rows) for name in ("as", "az")
    )
    product = ((feed["a"] - a_zero.astype(float)) * a_scale) @ (
        (feed["b"] - feed["bz"].astype(float)) * feed["bs"]
    )
    steps = np.rint(product / feed["ys"]) + feed["yz"]
    assert (steps > limits.max).any() or (steps < limits.min).any()
    (y,) = run(cli, "y = QLinearMatMul(a, as, az, b, bs, bz, ys, yz)", feed)
    same(y, steps.clip(limits.min, limits.max).astype(dtype))


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(
    ("base", "exponent", "expected"),
    [
        (np.float16(-1), np.int64(2049), -1),
        (np.float16(-1), np.int16(2049), -1),
        (np.float16(-2), np.float32(2.0001), np.nan),
        (np.float16(1), np.float64(1e300), 1),
        (np.float16(1024), np.float32(1.0004), 1027),
        (np.float32(-1), np.int32(2**24 + 1), -1),
        (np.float32(-1), np.float64(2**24 + 1), -1),
        (np.float32(-1), np.uint64(2**40 + 1), -1),
        (np.int32(0), np.int64(2**32), 0),
        (np.int64(0), np.uint64(2**63 + 1), 0),
        (np.int32(7), np.float32(3), 343),
        (np.int64(3), np.int8(39), 3**39),
    ],
)
def test_pow_does_not_round_its_exponent_to_the_type_of_its_base(
    cli, base, exponent, expected, constant
):
    body, feed = "y = Pow(x, e)", {"x": base, "e": exponent}
    if constant:
        kind = {"float32": "float", "float64": "double"}.get(
            exponent.dtype.name, exponent.dtype.name
        )
        body, feed = f"e = Constant<value = {kind} {{{exponent}}}>() {body}", {"x": base}
    same(run(cli, body, feed)[0], base.dtype.type(expected))


def test_whole_float_powers_of_integers_are_exact(cli):
    pairs = [(b, e) for b in range(-300, 300) for e in range(40) if abs(b) ** e < 2**53]
    x, e = np.transpose([*pairs, (10, 0.5), (2, -1), (-1, 1e300)])
    (y,) = run(cli, "y = Pow(x, e)", {"x": x.astype(int), "e": e})
    same(y, np.int64([b**e for b, e in pairs] + [3, 0, 1]))


@pytest.mark.parametrize("flags", [[], ["--use_onednn=false"], ["--passes_off=all"]])
@pytest.mark.parametrize("code", [10, 16], ids=["f16", "bf16"])
def test_every_reader_of_a_16_bit_float_sees_the_same_value(cli, code, flags):
    body = f"""a = Cast<to = {code}>(p) b = Cast<to = {code}>(q) m = Mul(a, b)
        one = Constant<value_ints = [1]>()
        top = ReduceMax<keepdims = 0>(m, one) column = Unsqueeze(top, one)
        y = Equal(m, column) z = Cast<to = 1>(m)"""
    p, q = np.random.default_rng(0).normal(size=(2, 64, 200)).astype("f4")
    y, z = run(cli, body, {"p": p, "q": q}, outputs="yz", flags=flags)
    same(y, z == z.max(1, keepdims=True))


@pytest.mark.parametrize(("code", "a", "b"), [(10, 300, 300), (16, 181 * 2.0**57, 181 * 2.0**56)])
def test_an_overflow_of_a_16_bit_float_shows(cli, code, a, b):
    """The second product is finite in f32, and rounds up to infinity in bf16."""
    body = f"""a = Cast<to = {code}>(p) b = Cast<to = {code}>(q) m = Mul(a, b)
        y = IsInf(m) r = Sqrt(m) z = IsInf(r)"""
    assert run(cli, body, {"p": np.float32(a), "q": np.float32(b)}, outputs="yz") == [True, True]


@pytest.mark.parametrize("spelling", ["SAME_UPPER", "SAME"])
def test_auto_pad_keeps_the_dilation(cli, spelling):
    feed = {"x": np.float32([[[1, 2, 3, 4, 5]]]), "w": np.float32([[[1, 10, 100]]])}
    (y,) = run(cli, f'y = Conv<auto_pad = "{spelling}", dilations = [2]>(x, w)', feed)
    same(y, np.float32([[[310, 420, 531, 42, 53]]]))
