"""Compares the ops of com.microsoft, and models that hold them, with ONNX Runtime's results."""

import numpy as np
import oarlock
import onnx.parser
import onnxruntime
import pytest
from onnx import helper

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int32)


def model_of(op, inputs, outputs=1, **attributes):
    """An input of None is left out. `outputs` is their number, or the places of those wanted."""
    places = range(outputs) if isinstance(outputs, int) else outputs
    names = [f"y{i}" if i in places else "" for i in range(max(places) + 1)]
    given = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    feed = {name: np.asarray(x) for name, x in zip(given, inputs, strict=True) if name}
    domain = "" if op in ("SimplifiedLayerNormalization", "STFT") else "com.microsoft"

    def dims_of(x):
        """ONNX Runtime wants to know the sizes of the tables of embeddings."""
        return x.shape if "Embed" in op and "Rotary" not in op else [None] * x.ndim

    graph = helper.make_graph(
        [helper.make_node(op, given, names, domain=domain, **attributes)],
        "g",
        [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), dims_of(x))
            for n, x in feed.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in names if name],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString(), feed


def assert_same(results, expected):
    for y, want in zip(results, expected, strict=True):
        assert (y.dtype, y.shape) == (want.dtype, want.shape)
        np.testing.assert_allclose(y, want, atol=2e-5 * np.abs(want).max(initial=0))


def check(op, inputs, outputs=1, **attributes):
    model, feed = model_of(op, inputs, outputs, **attributes)
    expected = onnxruntime.InferenceSession(model).run(None, feed)
    for options in {}, {"use_onednn": False, "passes_off": ["all"]}:
        assert_same(oarlock.Session(model, **options).run(None, feed), expected)


MASKS = {
    "none": None,
    "ends": ints(5, 2),
    "ends and starts": ints(5, 4, 0, 1),
    "keys": ints([1, 1, 0, 1, 1], [1, 0, 0, 0, 0]),
    "pairs": RNG.integers(0, 2, (2, 5, 5), np.int32) | np.eye(5, dtype=np.int32),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_attention(mask, unidirectional):
    inputs = [floats(2, 5, 6), floats(6, 28) / 3, floats(28), MASKS[mask], None, floats(1, 2, 5, 5)]
    if unidirectional and mask == "ends and starts":
        inputs[3] = ints(5, 4, 0, 0)  # A query must have a key.
    check(
        "Attention", inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 12], unidirectional=unidirectional
    )


@pytest.mark.parametrize("steps", [1, 3])
def test_attention_with_a_past(steps):
    inputs = [floats(2, steps, 8), floats(8, 24) / 3, floats(24), None, floats(2, 2, 2, 4, 4)]
    check("Attention", inputs, 2, num_heads=2, unidirectional=1, scale=0.3)


def test_quantised_attention():
    x, w = RNG.integers(0, 256, (2, 5, 8), np.uint8), RNG.integers(-60, 60, (8, 24), np.int8)
    scales = [np.float32(0.01), np.abs(floats(24)) / 100]
    check(
        "QAttention",
        [x, w, floats(24), *scales, ints(5, 2), np.uint8(120), np.zeros(24, np.int8)],
        num_heads=2,
    )


@pytest.mark.parametrize("mask", ["none", "ends", "keys"])
def test_multi_head_attention(mask):
    inputs = [floats(2, 3, 8), floats(2, 5, 8), floats(2, 5, 12), floats(28), MASKS[mask]]
    check("MultiHeadAttention", [*inputs, floats(2, 1, 3, 5)], num_heads=2)


def test_multi_head_attention_with_a_past_and_with_projected_keys():
    new, past = [floats(2, 3, 8) for _ in range(3)], [floats(2, 2, 4, 4) for _ in range(2)]
    check(
        "MultiHeadAttention",
        [*new, floats(24), None, None, *past],
        3,
        num_heads=2,
        unidirectional=1,
    )
    check("MultiHeadAttention", [new[0], *past, floats(24)], num_heads=2)


def group_query(steps, held, lengths, packed=False):
    """The samples have these lengths after the step, and the past cache has `held` places."""
    batch = len(lengths)
    parts = [floats(batch, steps, heads * 16) for heads in (4, 2, 2)]
    if packed:
        parts = [np.concatenate(parts, 2), None, None]
    past = [floats(batch, 2, held, 16) for _ in range(2)]
    return [*parts, *past, ints(*lengths) - 1, np.int32(max(lengths)), floats(32, 8), floats(32, 8)]


HEADS = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}


@pytest.mark.parametrize(
    "form",
    [
        (5, 0, [5, 5]),
        (1, 6, [7, 7], True),
        (3, 4, [7]),
        (1, 6, [7, 3]),
        (1, 9, [4, 2]),
        (4, 9, [4]),
    ],
    ids=["prompt", "token", "chunk", "ragged", "spare room", "prompt with room"],
)
@pytest.mark.parametrize(
    "attributes",
    [{}, {"local_window_size": 2, "rotary_interleaved": 1}, {"softcap": 2.0, "smooth_softmax": 1}],
)
def test_group_query_attention(form, attributes):
    check("GroupQueryAttention", group_query(*form), 3, **HEADS, **attributes)


def test_group_query_attention_with_positions_a_bias_and_sinks():
    more = [np.array([[9], [2]]), floats(2, 1, 1, 7), floats(4)]
    check("GroupQueryAttention", group_query(1, 6, [7, 7]) + more, 3, **HEADS)


def test_one_session_takes_every_kind_of_step():
    model, _ = model_of("GroupQueryAttention", group_query(1, 1, [2]), 3, **HEADS)
    session, peer = oarlock.Session(model), onnxruntime.InferenceSession(model)
    for form in [
        (3, 0, [3]),
        (1, 3, [4]),
        (1, 4, [5]),
        (1, 4, [3]),
        (1, 5, [6, 6]),
        (1, 5, [6, 2]),
    ]:
        feed = {f"x{i}": np.asarray(x) for i, x in enumerate(group_query(*form))}
        assert_same(session.run(None, feed), peer.run(None, feed))


def test_layers_that_share_their_lengths_ask_for_them_once():
    layer = """y{1}, k{1}, v{1} = com.microsoft.GroupQueryAttention
        <num_heads = 1, kv_num_heads = 1> (y{0}, y{0}, y{0}, k, v, last, total)"""
    layers = "\n".join(layer.format(i, i + 1) for i in range(3))
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g (float[1, ?, 16] y0, float[1, 1, ?, 16] k, float[1, 1, ?, 16] v,
            int32[1] last, int32 total)
        => (float[1, ?, 16] y3, float[1, 1, ?, 16] k3) {{ {layers} }}""").SerializeToString()
    session, peer = oarlock.Session(model), onnxruntime.InferenceSession(model)
    for held, last in (3, 3), (4, 4), (4, 2), (5, 5):
        feed = {"y0": floats(1, 1, 16), "k": floats(1, 1, held, 16), "v": floats(1, 1, held, 16)}
        feed |= {"last": ints(last), "total": np.array(last + 1, np.int32)}
        assert_same(session.run(None, feed), peer.run(None, feed))


def test_what_a_converter_does_not_read_is_refused():
    model, _ = model_of(
        "GroupQueryAttention", group_query(1, 1, [2]), 3, **HEADS, sliding_window_cache=1
    )
    with pytest.raises(oarlock.Unsupported, match="sliding_window_cache"):
        oarlock.Session(model)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    tables, positions = [floats(20, 4), floats(20, 4)], RNG.integers(0, 20, (2, 3))
    check("RotaryEmbedding", [floats(2, 3, 16), positions, *tables], interleaved=interleaved)
    check("RotaryEmbedding", [floats(2, 2, 3, 8), np.array([5]), *tables], interleaved=interleaved)
    partial = {"num_heads": 2, "rotary_embedding_dim": 8, "interleaved": interleaved}
    check("RotaryEmbedding", [floats(2, 3, 24), positions, *tables], **partial)


def test_norms():
    x, vector = floats(2, 3, 8), lambda: floats(8)
    check("SkipLayerNormalization", [x, floats(3, 8), vector(), vector(), vector()], (0, 3))
    check("SkipLayerNormalization", [x, x * x, vector()], epsilon=0.5)
    check("SkipSimplifiedLayerNormalization", [x, x * x, vector(), vector()], (0, 3), epsilon=0.5)
    check("SimplifiedLayerNormalization", [x, vector()], epsilon=0.5)
    check("SimplifiedLayerNormalization", [x, floats(3, 8)], 2, axis=1)


def test_embeddings():
    words, segments, mask = (
        ints([3, 1, 4], [1, 5, 0]),
        ints([0, 0, 1], [1, 1, 1]),
        ints([1, 1, 1], [1, 1, 0]),
    )
    tables = [floats(6, 8), floats(4, 8), floats(2, 8), floats(8), floats(8)]
    check("EmbedLayerNormalization", [words, segments, *tables, mask], 3)
    check(
        "EmbedLayerNormalization",
        [words, None, *tables[:2], None, *tables[3:], None, ints([2, 0, 1])],
        2,
    )
    codes = [RNG.integers(0, 256, table.shape, np.uint8) for table in tables]
    scales, zeros = np.abs(floats(5)), RNG.integers(0, 256, 5, np.uint8)
    check("QEmbedLayerNormalization", [words, segments, *codes, mask, *scales, *zeros], 2)


def test_gelus():
    x = floats(3, 8) * 2
    for op, inputs in {
        "Gelu": [x],
        "QuickGelu": [x],
        "BiasGelu": [x, x[0]],
        "FastGelu": [x, x[0]],
    }.items():
        check(op, inputs)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("Relu", []),
        ("Tanh", []),
        ("LeakyRelu", [0.3]),
        ("Clip", [-1.0, 2.0]),
        ("HardSigmoid", [0.1, 0.4]),
    ],
)
def test_fused_conv(name, parameters):
    inputs = [floats(1, 4, 6, 5), floats(6, 2, 3, 3), floats(6), floats(1, 6, 3, 5)]
    listed = {"activation_params": parameters} if parameters else {}
    check("FusedConv", inputs, activation=name, group=2, pads=[1] * 4, strides=[2, 1], **listed)


def test_fused_products():
    gemm = [floats(3, 4), floats(5, 4), floats(5)]
    check(
        "FusedGemm",
        gemm,
        transB=1,
        alpha=0.5,
        activation="Selu",
        activation_alpha=2.0,
        activation_gamma=3.0,
    )
    check("FusedMatMul", [floats(2, 4, 3), floats(2, 5, 4)], transA=1, transB=1, alpha=0.25)
    check(
        "FusedMatMul",
        [floats(3, 2, 6, 4), floats(5, 2, 6, 4)],
        transBatchA=1,
        transBatchB=1,
        transB=1,
    )


def test_channels_last_integer_ops():
    x, w = RNG.integers(0, 256, (1, 5, 6, 4), np.uint8), RNG.integers(-3, 4, (3, 4, 3, 3), np.int8)
    check("NhwcMaxPool", [x], kernel_shape=[2, 3], strides=[2, 1])
    one, zero = np.float32(1), np.uint8(128)
    check("QLinearConv", [x, one, zero, w, one, np.int8(0), np.float32(17), zero], channels_last=1)


def test_the_phase_of_a_constant_signal_is_a_number():
    """Kokoro divides the imaginary part of such a spectrum by its real part, and tests its sign."""
    model, feed = model_of("STFT", [np.full((1, 40, 1), -1, "f4"), np.int64(5), np.ones(20, "f4")])
    (y,) = oarlock.Session(model).run(None, feed)
    assert_same([y], onnxruntime.InferenceSession(model).run(None, feed))
    assert (y[..., 1] != 0).all() and (y[..., 0, 1] > 0).all()
