"""Tests each spelling of a quantised model against numpy, and checks which ops it becomes."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

MS = "com.microsoft"
SETTINGS = [
    [],
    ["--kernels_off=tuned", "--use_onednn=false"],
    ["--passes_off=all"],
    ["--max_isa=sse41"],
]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def node(op, inputs, outputs="y", **attributes):
    domain, _, name = op.rpartition(".")
    names = ["" if name == "-" else name for name in inputs.split()]
    return helper.make_node(name, names, outputs.split(), domain=domain, **attributes)


def pack(values, bits):
    """Packs unsigned values along the last axis, the first of each byte in its lowest bits."""
    each = 8 // bits
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % each)])
    fields = padded.reshape(*values.shape[:-1], -1, each).astype(np.int64) % 2**bits
    return (fields << bits * np.arange(each)).sum(-1).astype(np.uint8)


def four_bit(values, signed):
    kind = TensorProto.INT4 if signed else TensorProto.UINT4
    return TensorProto(
        data_type=kind, dims=values.shape, raw_data=pack(values.ravel(), 4).tobytes()
    )


def save(cli, nodes, feed, constants):
    tensors = []
    for name, value in constants.items():
        tensors.append(
            value if isinstance(value, TensorProto) else numpy_helper.from_array(np.asarray(value))
        )
        tensors[-1].name = name
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    graph = helper.make_graph(
        nodes, "g", inputs, [helper.make_empty_tensor_value_info("y")], tensors
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MS, 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), cli.folder / "model.onnx")
    return "model.onnx"


def check(cli, nodes, feed, constants, expected, ops=None):
    """An 8-bit result next to a tie may differ by one. `ops` are the steps but for views."""
    model = save(cli, nodes, feed, constants)
    for flags in SETTINGS:
        (y,) = cli.results(model, feed, *flags)
        assert y.shape == expected.shape
        if y.dtype.kind == "f":
            precision = 1e-3 if y.dtype == np.float16 else 1e-5
            np.testing.assert_allclose(
                y, expected, atol=precision * np.abs(expected).max(initial=0)
            )
        elif y.dtype == np.int32:
            np.testing.assert_array_equal(y, expected)
        else:
            assert y.dtype == expected.dtype
            difference = np.abs(y.astype(int) - expected)
            assert difference.max() <= 1 and difference.mean() < 0.01
    if ops is not None:
        # With VNNI, oneDNN would take some of the products.
        steps = cli.json("explain", model, "--use_onednn=false")["steps"]
        assert [s["op"] for s in steps if s["op"] not in ("reorder", "reshape", "transpose")] == ops


def quantized(real, scale, zero):
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(real / scale) + zero, limits.min, limits.max).astype(zero.dtype)


def real(integers, scale, zero):
    return (integers.astype(np.float64) - zero) * scale


def random_bytes(rng, shape, dtype):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)


def dynamically_quantized(x):
    low, high = min(x.min(), 0), max(x.max(), 0)
    scale = np.float32(high - low) / np.float32(255)
    zero = np.uint8(np.rint(-low / scale))
    return real(quantized(x, scale, zero), scale, zero)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("spelling", ["pieces", "to_float", "whole"])
def test_dynamic_quantisation_is_one_product(cli, rng, dtype, spelling):
    x = rng.normal(size=(2, 5, 67)).astype(np.float32)
    w, z = random_bytes(rng, (67, 21), dtype), random_bytes(rng, 21, dtype)
    s, b = np.float32(rng.uniform(0.01, 0.02, (2, 21)))
    quantize = node("DynamicQuantizeLinear", "x", "q qs qz")
    nodes = {
        "pieces": [
            quantize,
            node("Mul", "qs s", "both"),
            node("MatMulInteger", "q w qz z", "sums"),
            node("Cast", "sums", "f", to=1),
            node("Mul", "f both", "m"),
            node("Add", "b m"),
        ],
        "to_float": [quantize, node(f"{MS}.MatMulIntegerToFloat", "q w qs s qz z b")],
        "whole": [node(f"{MS}.DynamicQuantizeMatMul", "x w s z b")],
    }[spelling]
    expected = dynamically_quantized(x) @ real(w, s, z) + b
    check(
        cli,
        nodes,
        {"x": x},
        dict(w=w, z=z, s=s, b=b),
        expected,
        ["dynamic_quantize", "mul", "integer_matmul"],
    )


@pytest.mark.parametrize(
    ("a", "b", "a_zero"),
    [
        ((3, 9), (9, 4), (3,)),
        ((9,), (9, 4), ()),
        ((3, 9), (2, 9, 4), ()),
        ((2, 3, 9), (2, 9, 4), ()),
        ((3, 0), (0, 4), ()),
        ((0, 9), (9, 4), ()),
    ],
)
def test_matmul_integer_takes_every_shape(cli, rng, a, b, a_zero):
    x, w, z = (
        random_bytes(rng, a, np.uint8),
        random_bytes(rng, b, np.int8),
        random_bytes(rng, a_zero, np.uint8),
    )
    expected = (x.astype(int) - (z[:, None] if a_zero else z)) @ w
    check(cli, [node("MatMulInteger", "x w z")], dict(x=x, w=w), dict(z=z), expected)


@pytest.mark.parametrize("weight", [127, -128])
def test_the_worst_data_does_not_saturate(cli, weight):
    x, w = np.full((1, 300, 4, 4), 255, np.uint8), np.full((20, 300, 3, 3), weight, np.int8)
    expected = np.full((1, 20, 2, 2), 255 * weight * 2700)
    check(cli, [node("ConvInteger", "x w")], dict(x=x), dict(w=w), expected, ["integer_conv"])


@pytest.mark.parametrize("zeros", [None, "packed", "float"])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_matmul_nbits_with_a_last_block_that_is_not_full(cli, rng, bits, zeros):
    x = rng.normal(size=(1, 5, 75)).astype(np.float32)
    w, z = rng.integers(0, 2**bits, (19, 96)), rng.integers(0, 2**bits, (19, 3))
    s, b = np.float32(rng.uniform(0.01, 0.02, (19, 3))), np.float32(rng.normal(size=19))
    constants = dict(w=pack(w, bits).reshape(19, 3, -1), s=s.ravel(), b=b)
    if zeros is None:
        z[:] = 2 ** (bits - 1)
    else:
        constants["z"] = pack(z, bits) if zeros == "packed" else np.float32(z)
    product = node(
        f"{MS}.MatMulNBits",
        f"x w s {'z' if zeros else '-'} - b",
        K=75,
        N=19,
        bits=bits,
        block_size=32,
    )
    expected = x @ real(w, s.repeat(32, 1), z.repeat(32, 1))[:, :75].T + b
    check(cli, [product], dict(x=x), constants, expected, ["packed_matmul"])


@pytest.mark.parametrize("level", [0, 1, 4])
def test_activations_are_rounded_only_if_the_file_asks(cli, rng, level):
    x = rng.normal(size=(3, 2, 32)).astype(np.float32)
    w, s = rng.integers(0, 16, (8, 64)), np.ones((8, 2), np.float32)
    step = np.abs(x).max(-1, keepdims=True) / np.float32(127)
    used = np.rint(x / step) * step if level == 4 else x
    product = node(f"{MS}.MatMulNBits", "x w s", K=64, N=8, block_size=32, accuracy_level=level)
    constants = dict(w=pack(w, 4).reshape(8, 2, 16), s=s)
    check(cli, [product], dict(x=x.reshape(3, 64)), constants, used.reshape(3, 64) @ (w - 8.0).T)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            dict(N=9),
            "the attributes need packed weights of shape [9,32], but the model has [8,2,16]",
        ),
        (dict(K=63), "K is 63, but A has 64 columns"),
        (dict(bits=8), "need packed weights of shape [8,64]"),
        (dict(block_size=16), "need scales of shape [8,4]"),
        (dict(block_size=24), "block_size must be a power of 2"),
        (dict(bits=3), "weights of 3 bits"),
    ],
)
def test_packed_weights_that_do_not_fit_their_attributes_are_refused(cli, change, message):
    product = node(f"{MS}.MatMulNBits", "x w s", **(dict(K=64, N=8, block_size=32) | change))
    constants = dict(w=np.zeros((8, 2, 16), np.uint8), s=np.ones((8, 2), np.float32))
    model = save(cli, [product], dict(x=np.zeros((1, 64), np.float32)), constants)
    assert message in cli("run", model, code=3 if change.get("bits") == 3 else 2).stderr


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(("columns", "transposed"), [(18, False), (17, False), (5, True)])
def test_blocked_dequantize_of_four_bits_stays_packed(cli, rng, signed, columns, transposed):
    x = rng.normal(size=(4, 40)).astype(np.float32)
    w, z = (rng.integers(0, 16, (rows, columns)) - 8 * signed for rows in (40, 3))
    s = np.float32(rng.uniform(0.1, 0.2, (3, columns)))
    expected = x @ real(w, s.repeat(16, 0)[:40], z.repeat(16, 0)[:40])
    w, z, s = (w.T, z.T, s.T) if transposed else (w, z, s)
    nodes = [
        node("DequantizeLinear", "w s z", "f", axis=int(transposed), block_size=16),
        node("Gemm", "x f", transB=int(transposed)),
    ]
    constants = dict(w=four_bit(w, signed), z=four_bit(z, signed), s=s)
    check(cli, nodes, dict(x=x), constants, expected, ["packed_matmul"])


@pytest.mark.parametrize("by_zero_point", [False, True])
def test_a_quantize_saturates_at_four_bits(cli, by_zero_point):
    x = np.float32([[-30, -3.4], [2.6, 30]])
    zero = TensorProto(name="z", data_type=TensorProto.INT4, dims=[2], raw_data=b"\x1f")
    nodes = [
        node("QuantizeLinear", "x s", "q", output_dtype=TensorProto.INT4),
        node("DequantizeLinear", "q s"),
    ]
    expected = np.float32([[-8, -3], [3, 7]])
    if by_zero_point:
        nodes = [
            node("Constant", "", "z", value=zero),
            node("QuantizeLinear", "x s z", "q"),
            node("DequantizeLinear", "q s z"),
        ]
        expected = np.float32([[-7, -3], [3, 6]])
    check(cli, nodes, dict(x=x), dict(s=np.float32([1, 1])), expected)


def test_weights_that_another_op_reads_are_not_kept_in_pairs(cli):
    w = np.arange(-8, 8).reshape(4, 4)
    nodes = [node("DequantizeLinear", "w s", "a"), node("Cast", "w", "b", to=1), node("Add", "a b")]
    check(cli, nodes, {}, dict(w=four_bit(w, signed=True), s=np.float32(2)), 3.0 * w)


@pytest.mark.parametrize("shape", [(0,), (0, 3, 16)])
def test_empty_packed_weights_must_have_the_other_dims_right(cli, shape):
    product = node(f"{MS}.MatMulNBits", "x w s", K=64, N=8, block_size=32)
    feed, scales = dict(x=np.ones((1, 64), np.float32)), np.ones(0, np.float32)
    model = save(cli, [product], feed, dict(w=np.zeros(shape, np.uint8), s=scales))
    assert "need packed weights of shape [8,2,16]" in cli("run", model, code=2).stderr
    check(cli, [product], feed, dict(w=np.zeros((0, 2, 16), np.uint8), s=scales), np.zeros((1, 8)))


def test_one_column_of_halves_is_packed_apart_from_its_transpose(cli, rng):
    w = np.float16(rng.normal(size=(16384, 1)))
    nodes = [
        node("Cast", "w", "f", to=1),
        node("Gemm", "x f", "t", transB=1),
        node("MatMul", "t f"),
    ]
    expected = 2 * w.T.astype(np.float64) @ w
    check(cli, nodes, dict(x=np.float32([[2]])), dict(w=w), expected)


def test_a_dynamically_quantised_lstm(cli, rng):
    x = rng.normal(size=(1, 2, 3)).astype(np.float32)
    w, r = random_bytes(rng, (1, 3, 8), np.int8), random_bytes(rng, (1, 2, 8), np.int8)
    h = rng.normal(size=(1, 2, 2)).astype(np.float32)
    s, z = np.float32(rng.uniform(0.01, 0.02, (1, 8))), random_bytes(rng, (1, 8), np.int8) // 9
    t, u = np.float32([0.013]), np.int8([3])
    i, o, _, c = np.split(x @ real(w, s, z) + h @ real(r, t, u), 4, -1)
    expected = np.tanh(np.tanh(c) / (1 + np.exp(-i))) / (1 + np.exp(-o))
    lstm = node(f"{MS}.DynamicQuantizeLSTM", "x w r - - h - - s z t u", hidden_size=2)
    check(cli, [lstm], dict(x=x, h=h), dict(w=w, r=r, s=s, z=z, t=t, u=u), expected[None])


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.uint8])
def test_narrow_weights_of_a_float_matmul_stay_narrow(cli, rng, dtype, transposed):
    x = rng.normal(size=(2, 3, 130)).astype(np.float32)
    s = np.float32(rng.uniform(0.1, 0.2, 140))
    if dtype == np.float16:
        w = weights = np.float16(rng.normal(size=(130, 140)))
        nodes, constants = [node("Cast", "w", "f", to=1)], {}
    else:
        w, z = random_bytes(rng, (130, 140), dtype), random_bytes(rng, 140, dtype)
        weights = real(w, s, z)
        nodes, constants = (
            [node("DequantizeLinear", "w s z", "f", axis=1 - transposed)],
            dict(s=s, z=z),
        )
    nodes += [
        node("Transpose" if transposed else "Identity", "f", "t"),
        node("MatMul", "x t", "p"),
        node("Relu", "p"),
    ]
    expected = np.maximum(x.astype(np.float64) @ weights, 0)
    check(
        cli,
        nodes,
        dict(x=x),
        constants | dict(w=w.T if transposed else w),
        expected,
        ["packed_matmul"],
    )


@pytest.mark.parametrize("kind", ["int4", "uint4", "bytes"])
def test_gather_block_quantized(cli, rng, kind):
    signed = kind == "int4"
    w, z = (rng.integers(0, 16, (7, columns)) - 8 * signed for columns in (48, 3))
    s = np.float32(rng.uniform(0.1, 0.2, (7, 3)))
    stored = [pack(v, 4) if kind == "bytes" else four_bit(v, signed) for v in (w, z)]
    table = real(w, s.repeat(16, 1), z.repeat(16, 1))
    expected = np.stack([table[6], table[-2], 0 * table[0], table[0]]).reshape(2, 2, 48)
    nodes = [node(f"{MS}.GatherBlockQuantized", "w i s z", block_size=16)]
    check(
        cli,
        nodes,
        dict(i=np.array([[6, -2], [7, 0]])),
        dict(w=stored[0], z=stored[1], s=s),
        expected,
    )


@pytest.mark.parametrize("axis", [0, 1])
def test_only_the_gathered_rows_of_a_table_are_widened(cli, rng, axis):
    w, i = random_bytes(rng, (9, 9), np.int8), np.array([[8, 0, 3]])
    s = np.float32(rng.uniform(0.1, 0.2, 9))
    nodes = [node("DequantizeLinear", "w s", "f", axis=axis), node("Gather", "f i")]
    expected = (w * np.expand_dims(s, 1 - axis))[i]
    check(
        cli,
        nodes,
        dict(i=i),
        dict(w=w, s=s),
        expected,
        ["gather"] * (2 - axis) + ["dequantize_blocks"],
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_ops_between_int8_convolutions_stay_in_8_bits(cli, rng, dtype):
    x, w = random_bytes(rng, (1, 8, 4, 6), dtype), random_bytes(rng, (8, 8, 1, 1), dtype)
    z, wz = np.array(0 if dtype == np.int8 else 129, dtype), random_bytes(rng, 8, dtype)
    s, t, ws = np.float32(1 / 32), np.float32(1 / 8), np.full(8, 1 / 256, np.float32)

    def rounded(value, scale):
        return real(quantized(value, scale, z), scale, z)

    def pair(name, scale):
        return [
            node("QuantizeLinear", f"{name} {scale} z", f"{name}q"),
            node("DequantizeLinear", f"{name}q {scale} z", f"{name}d"),
        ]

    nodes = [
        node("DequantizeLinear", "x s z", "xd"),
        node("DequantizeLinear", "w ws wz", "wd", axis=0),
        *[node("Conv", "xd wd", "c"), *pair("c", "t")],
        *[node("Mul", "cd xd", "m"), *pair("m", "t")],
        *[node("Concat", "md cd xd", "j", axis=1), *pair("j", "t")],
        node("MaxPool", "jd", "p", kernel_shape=[2, 2], strides=[2, 2]),
        node("QuantizeLinear", "p t z"),
    ]
    xd = real(x, s, z)
    c = rounded(np.einsum("nchw,oc->nohw", xd, real(w[:, :, 0, 0], ws[:, None], wz[:, None])), t)
    joined = np.concatenate([rounded(c * xd, t), c, xd], 1)
    expected = quantized(joined.reshape(1, 24, 2, 2, 3, 2).max((3, 5)), t, z)
    ops = ["integer_conv", "fused_requantize", "fused_requantize", "concat", "max_pool"]
    check(cli, nodes, dict(x=x), dict(w=w, ws=ws, wz=wz, s=s, t=t, z=z), expected, ops)


def test_a_gate_on_8_bits_is_one_table(cli):
    x = np.arange(-128, 128).astype(np.int8)
    s, t, z = np.float32(0.043), np.float32(1 / 256), np.array(-128, np.int8)
    nodes = [
        node("DequantizeLinear", "x s", "r"),
        node("Sigmoid", "r", "g"),
        node("QuantizeLinear", "g t z", "gq"),
        node("DequantizeLinear", "gq t z", "gd"),
        node("Mul", "r gd", "m"),
        node("QuantizeLinear", "m s z"),
    ]
    gate = real(quantized(1 / (1 + np.exp(-real(x, s, 0))), t, z), t, z)
    check(
        cli,
        nodes,
        dict(x=x),
        dict(s=s, t=t, z=z),
        quantized(real(x, s, 0) * gate, s, z),
        ["fused_requantize"],
    )
    assert "table" in cli("explain", "model.onnx").stdout


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "function"),
    [
        ("QLinearAdd", "a s z b t z u z", {}, np.add),
        ("QLinearMul", "a s z b t z u z", {}, np.multiply),
        ("QLinearSigmoid", "a s z u z", {}, lambda a, b: 1 / (1 + np.exp(-a))),
        (
            "QLinearLeakyRelu",
            "a s z u z",
            dict(alpha=0.3),
            lambda a, b: np.where(a < 0, 0.3 * a, a),
        ),
        ("QLinearSoftmax", "a s z u z", dict(opset=13), lambda a, b: softmax(a)),
        (
            "QLinearSoftmax",
            "a s z u z",
            dict(opset=11, axis=2),
            lambda a, b: softmax(a.reshape(2, 3, -1)).reshape(a.shape),
        ),
        ("QLinearGlobalAveragePool", "a s z u z", {}, lambda a, b: a.mean((2, 3), keepdims=True)),
        (
            "QLinearGlobalAveragePool",
            "a s z u z",
            dict(channels_last=1),
            lambda a, b: a.mean((1, 2), keepdims=True),
        ),
        (
            "QLinearAveragePool",
            "a s z u z",
            dict(kernel_shape=[1, 5]),
            lambda a, b: a.mean(3, keepdims=True),
        ),
        ("QLinearReduceMean", "a s z u z", dict(axes=[1], keepdims=0), lambda a, b: a.mean(1)),
        ("QLinearConcat", "u z a s z b t z", dict(axis=2), lambda a, b: np.concatenate([a, b], 2)),
        ("QLinearWhere", "c a s z b t z u z", {}, lambda a, b: np.where(np.arange(5) < 2, a, b)),
    ],
)
def test_the_qlinear_family(cli, rng, op, inputs, attributes, function):
    a, b = random_bytes(rng, (2, 2, 3, 4, 5), np.uint8)
    s, t, u, z = np.float32(0.0213), np.float32(0.0171), np.float32(0.0257), np.array(120, np.uint8)
    expected = quantized(function(real(a, s, z), real(b, t, z)), u, z)
    constants = dict(s=s, t=t, u=u, z=z, c=np.arange(5) < 2)
    check(cli, [node(f"{MS}.{op}", inputs, **attributes)], dict(a=a, b=b), constants, expected)


@pytest.mark.parametrize("gives_floats", [False, True])
def test_qgemm(cli, rng, gives_floats):
    a, w = random_bytes(rng, (6, 33), np.uint8), random_bytes(rng, (20, 33), np.int8)
    s, t, z, wz = (
        np.float32(0.02),
        np.float32(rng.uniform(0.01, 0.02, 20)),
        np.array(9, np.uint8),
        np.zeros(20, np.int8),
    )
    c, u = rng.integers(-9999, 9999, 20).astype(np.int32), np.float32(0.21)
    y = 0.5 * (real(a, s, z) @ (w.T * t) + c * s * t)
    gemm = node(
        f"{MS}.QGemm", "a s z w t wz c" + ("" if gives_floats else " u z"), transB=1, alpha=0.5
    )
    expected = y if gives_floats else quantized(y, u, z)
    check(
        cli,
        [gemm],
        dict(a=a),
        dict(s=s, z=z, w=w, t=t, wz=wz, c=c, u=u),
        expected,
        ["integer_matmul"],
    )
