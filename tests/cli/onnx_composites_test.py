"""Tests ONNX ops that lower to several ops against numpy in f64.

They run in each float type, and on data far from 0, where careless formulas lose digits.
"""

import numpy as np
import onnx
import pytest
from onnx import helper

# Each tolerance is relative to the value plus the largest value. For f16 it allows one rounding.
TOLERANCES = {np.float16: 5e-4, np.float32: 3e-6, np.float64: 1e-12}
EPSILON = float(np.float32(1e-5))


@pytest.fixture(params=TOLERANCES)
def dtype(request):
    return request.param


@pytest.fixture
def data(dtype):
    """Returns a generator of normally distributed f64 arrays that the dtype holds exactly."""
    random = np.random.default_rng(0)
    return lambda *shape, mean=0, spread=1: (
        random.normal(mean, spread, shape).astype(dtype).astype(float)
    )


@pytest.fixture
def expect(cli, dtype):
    """Returns a function that runs one node and checks its results.

    f64 inputs and results are converted to the dtype under test. None leaves an input out.
    """

    def check(op, inputs, *expected, opset=24, **attributes):
        def typed(value):
            value = np.asarray(value)
            return value.astype(dtype) if value.dtype == float else value

        names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
        feed = {name: typed(value) for name, value in zip(names, inputs, strict=True) if name}
        outputs = [f"y{i}" for i in range(len(expected))]
        graph = helper.make_graph(
            [helper.make_node(op, names, outputs, **attributes)],
            "g",
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(value.dtype), None
                )
                for name, value in feed.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
        onnx.save(model, cli.folder / "m.onnx")
        for onednn in ("true", "false"):
            results = cli.results("m.onnx", feed, f"--use_onednn={onednn}")
            for result, value in zip(results, map(np.asarray, expected), strict=True):
                assert (result.dtype, result.shape) == (typed(value).dtype, value.shape)
                tolerance = TOLERANCES.get(result.dtype.type, 0)
                largest = np.abs(value[np.isfinite(value)]).max(initial=0)
                np.testing.assert_allclose(result, value, tolerance, tolerance * largest)

    return check


def far(dtype):
    """Returns a large mean at which the dtype can still resolve a spread of 1."""
    return {np.float16: 500, np.float32: 1e5, np.float64: 1e9}[dtype]


def centred(x, axes):
    left = x - x.mean(axes, keepdims=True)
    return left - left.mean(axes, keepdims=True)


def standardised(x, axes):
    return centred(x, axes) / np.sqrt(np.mean(centred(x, axes) ** 2, axes, keepdims=True) + EPSILON)


def log_softmax(x, axis):
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@pytest.mark.parametrize(("opset", "axes"), [(9, None), (13, (1,)), (18, (-1, 0))])
def test_mean_variance_normalization(expect, data, dtype, opset, axes):
    x = data(3, 4, 5, 6, mean=far(dtype))
    c = centred(x, axes or (0, 2, 3))
    y = c / (np.sqrt(np.mean(c**2, axes or (0, 2, 3), keepdims=True)) + 1e-9)
    expect("MeanVarianceNormalization", [x], y, opset=opset, axes=axes)


def test_normalisations_of_a_constant_give_zeros(expect):
    x = np.full((1, 2, 7, 111), 1234.567)
    expect("MeanVarianceNormalization", [x], 0 * x)
    expect("InstanceNormalization", [x, np.ones(2), np.zeros(2)], 0 * x)


@pytest.mark.parametrize("groups", [2, 4])
def test_group_normalization(expect, data, dtype, groups):
    x, scale, bias = data(2, 4, 30, mean=far(dtype)), data(4), data(4)
    y = standardised(x.reshape(2, groups, -1), 2).reshape(x.shape) * scale[:, None] + bias[:, None]
    expect("GroupNormalization", [x, scale, bias], y, num_groups=groups, epsilon=EPSILON)


def test_the_statistics_of_batch_normalization(expect, data, dtype):
    x, one = data(6, 2, 3000, mean=far(dtype)), np.ones(2)
    mean, variance = x.mean((0, 2)), np.mean(centred(x, (0, 2)) ** 2, (0, 2))
    options = {"training_mode": 1, "momentum": 0.0, "epsilon": EPSILON}
    expect(
        "BatchNormalization",
        [x, one, 0 * one, one, one],
        standardised(x, (0, 2)),
        mean,
        variance,
        **options,
    )


@pytest.mark.parametrize("axis", [-1, 1])
def test_rms_normalization(expect, data, axis):
    x, scale = data(2, 3, 40, mean=1000, spread=300), data(40)
    y = x / np.sqrt(np.mean(x**2, tuple(range(axis % 3, 3)), keepdims=True) + EPSILON) * scale
    expect("RMSNormalization", [x, scale], y, axis=axis)


@pytest.mark.parametrize("huge", [False, True])
def test_norms_whose_squares_leave_the_dtype(expect, data, dtype, huge):
    unit = data(3, 9)
    factor = 2.0 ** (np.finfo(dtype).maxexp - 5 if huge else np.finfo(dtype).minexp + 9)
    norm = np.linalg.norm(unit, axis=1, keepdims=True)
    expect("ReduceL2", [unit * factor, [1]], norm * factor)
    expect("LpNormalization", [unit * factor], unit / norm)


def test_norms_of_zeros_and_infinities(expect):
    x = np.array([[0, 0], [1, -np.inf], [np.nan, 1], [3, 4]])
    expect("ReduceL2", [x, [1]], [0, np.inf, np.nan, 5], keepdims=0)


def test_steps_between_may_pass_the_largest_f16(expect, data):
    x = data(2, 300, mean=1000, spread=20)
    expect("ReduceLogSum", [x, [1]], np.log(x.sum(1, keepdims=True)))
    expect("ReduceLogSumExp", [x, [1]], (x - log_softmax(x, 1))[:, :1])
    expect("GlobalLpPool", [x[None]], np.linalg.norm(x, axis=1)[None, :, None])
    expect(
        "LpPool",
        [x[None]],
        np.linalg.norm(x.reshape(1, 2, -1, 2), axis=3),
        kernel_shape=[2],
        strides=[2],
    )
    expect("Gemm", [x, x], x @ x.T / 2**14, alpha=2.0**-14, transB=1)
    expect("Einsum", [x, x, np.full(2, 2.0**-14)], (x @ x.T).sum(1) / 2**14, equation="ik,jk,j->i")
    big = np.array([60000.0, -60000.0])
    expect("Mean", [big, big], big)
    expect("Sum", [big, big, -big], big)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("weighted", [False, True])
def test_losses(expect, data, reduction, weighted):
    x = data(4, 5, 6, mean=300, spread=3)
    classes = np.arange(24, dtype=np.int32).reshape(4, 6) % 6 - 1
    weights = np.abs(data(5)) if weighted else None
    each = (classes != -1) * (weights[classes] if weighted else 1)

    def loss(logs):
        losses = -np.take_along_axis(logs, classes[:, None], 1)[:, 0] * each
        return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / each.sum()}[reduction]

    options = {"reduction": reduction, "ignore_index": -1}
    expect("NegativeLogLikelihoodLoss", [x, classes, weights], loss(x), **options)
    logs = log_softmax(x, 1)
    expect("SoftmaxCrossEntropyLoss", [x, classes, weights], loss(logs), logs, **options)


def test_a_mean_loss_over_more_samples_than_f16_counts(expect):
    expect("NegativeLogLikelihoodLoss", [np.full((70000, 1), -2.0), np.zeros(70000, int)], 2.0)


@pytest.mark.parametrize("periodic", [0, 1])
@pytest.mark.parametrize("op", ["Hann", "Hamming", "Blackman"])
def test_windows(expect, dtype, op, periodic):
    a, b, c = {
        "Hann": (0.5, 0.5, 0),
        "Hamming": (25 / 46, 21 / 46, 0),
        "Blackman": (0.42, 0.5, 0.08),
    }[op]
    t = 2 * np.pi * np.arange(3000) / (2999 + periodic)
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    expect(
        f"{op}Window",
        [3000],
        a - b * np.cos(t) + c * np.cos(2 * t),
        periodic=periodic,
        output_datatype=code,
    )


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize(
    ("batch", "pixels"), [(1, (3, 4)), (2, (1, 49)), (1, (2, 3, 4)), (3, (5, 1, 2))]
)
def test_affine_grid(expect, data, batch, pixels, align_corners):
    theta = data(batch, len(pixels), len(pixels) + 1, mean=100, spread=50)
    centres = [
        np.linspace(-1, 1, n) if align_corners else (2 * np.arange(n) + 1) / n - 1 for n in pixels
    ]
    points = np.stack([*np.meshgrid(*centres, indexing="ij")[::-1], np.ones(pixels)], -1)
    grid = np.einsum("nij,...j->n...i", theta, points)
    expect("AffineGrid", [theta, [batch, 1, *pixels]], grid, align_corners=align_corners)


@pytest.mark.parametrize("alpha", [1.0, 0.25, -2.0])
def test_celu(expect, data, alpha):
    x = data(50)
    expect("Celu", [x], np.maximum(x, 0) + np.minimum(0, alpha * np.expm1(x / alpha)), alpha=alpha)
    expect("Celu", [60000.0], 60000.0, alpha=alpha)


def test_thresholds(expect, data):
    x = data(50, spread=3)
    expect("Shrink", [x], np.where(np.abs(x) > 1.5, x - 0.25 * np.sign(x), 0), lambd=1.5, bias=0.25)
    expect("Shrink", [np.int32([-3, -2, 1, 2, 3])], np.int32([-1, 0, 0, 0, 1]), lambd=1.5, bias=1.5)
    expect("Shrink", [np.uint8([0, 1, 9])], np.uint8([0, 0, 8]), lambd=1.0, bias=1.0)
    expect("ThresholdedRelu", [x], np.where(x > 1.5, x, 0), alpha=1.5)
    expect("Softsign", [x * 1024], x * 1024 / (1 + np.abs(x * 1024)))


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_center_crop_pad(expect, data, index):
    x = data(2, 6, 3)
    y = np.pad(x[:, 1:4], [(0, 0), (0, 0), (1, 2)])
    expect("CenterCropPad", [x, index([6, 3])], y, axes=[-1, 1])


def test_bernoulli_gives_one_with_the_inputs_probability(expect):
    certain = np.tile([0.0, 1.0], 5000)
    expect("Bernoulli", [certain], certain)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("turned", [0, 4])
def test_rotary_embedding(expect, data, interleaved, turned):
    x, positions = data(2, 3, 5, 8, mean=1000, spread=100), np.arange(10).reshape(2, 5)[::-1]
    end = turned or 8
    cos, sin = data(10, end // 2), data(10, end // 2)
    a, b = (
        (np.s_[..., 0:end:2], np.s_[..., 1:end:2])
        if interleaved
        else (np.s_[..., : end // 2], np.s_[..., end // 2 : end])
    )
    z = (x[a] + 1j * x[b]) * (cos + 1j * sin)[positions][:, None]
    y = x.copy()
    y[a], y[b] = z.real, z.imag
    options = {"interleaved": interleaved, "rotary_embedding_dim": turned}
    expect("RotaryEmbedding", [x, cos, sin, positions], y, **options)
    expect(
        "RotaryEmbedding",
        [joined(x), cos[positions], sin[positions]],
        joined(y),
        num_heads=3,
        **options,
    )


def joined(x):
    """Reshapes [batch, heads, steps, size] to [batch, steps, heads * size]."""
    return x.transpose(0, 2, 1, 3).reshape(len(x), x.shape[2], -1)


def attention(q, k, v, bias=0.0, softcap=0):
    """Returns the result, and the scores after the product, softcap, mask and softmax."""
    k, v = (x.repeat(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])
    capped = softcap * np.tanh(scores / softcap) if softcap else scores
    masked = capped + bias
    blind = np.isneginf(masked).all(3, keepdims=True)
    weights = np.where(blind, 0, np.exp(log_softmax(np.where(blind, 0, masked), 3)))
    return weights @ v, (scores, capped, masked, weights)


def hiding(shown):
    return np.where(shown, 0, -np.inf)


def test_causal_attention_ends_at_the_last_key_that_is_not_padding(expect, data):
    q, k, v = (
        np.zeros((1, 1, 1, 1)),
        np.zeros((1, 1, 4, 1)),
        np.reshape([1.0, 2, 3, 99], (1, 1, 4, 1)),
    )
    expect("Attention", [q, k, v, None, None, None, [3]], q + 2, is_causal=1)

    q, k, v, lengths = data(3, 4, 3, 8), data(3, 2, 6, 8), data(3, 2, 6, 5), np.array([6, 4, 2])
    shown = np.arange(6) <= np.arange(3)[:, None] + lengths.reshape(3, 1, 1, 1) - 3
    expect(
        "Attention",
        [q, k, v, None, None, None, lengths],
        attention(q, k, v, hiding(shown))[0],
        is_causal=1,
    )


@pytest.mark.parametrize("opset", [23, 24])
@pytest.mark.parametrize("boolean", [False, True])
@pytest.mark.parametrize("softcap", [0.0, 2.0])
def test_hidden_keys_get_no_weight_and_a_hidden_row_gives_zeros(
    expect, data, opset, boolean, softcap
):
    q, k, v = data(2, 2, 3, 4), data(2, 2, 4, 4), data(2, 2, 4, 5, mean=1000, spread=100)
    shown = np.array([[1, 0, 1, 0], [0, 0, 0, 0], [0, 1, 1, 1]], bool)
    bias = hiding(shown) + (0 if boolean else data(3, 4))
    y, _ = attention(q, k, v, bias, softcap)
    expect("Attention", [q, k, v, shown if boolean else bias], y, opset=opset, softcap=softcap)


@pytest.mark.parametrize("mode", range(4))
def test_attention_with_a_past_a_short_mask_and_its_scores(expect, data, mode):
    q, k, v = data(2, 4, 3, 8), data(2, 2, 7, 8), data(2, 2, 7, 5)
    mask = data(4, 3, 6)
    mask[1, 2] = -np.inf
    bias = np.pad(mask, [(0, 0), (0, 0), (0, 1)], constant_values=-np.inf) + hiding(np.tri(3, 7, 4))
    y, steps = attention(q, k, v, bias, 3)
    inputs = [joined(q), joined(k[:, :, 4:]), joined(v[:, :, 4:]), mask, k[:, :, :4], v[:, :, :4]]
    options = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1, "softcap": 3.0}
    expect("Attention", inputs, joined(y), k, v, steps[mode], qk_matmul_output_mode=mode, **options)


def test_attention_whose_scores_pass_the_largest_f16(expect, data):
    q, k, v = data(1, 2, 3, 16, mean=300), data(1, 2, 5, 16, mean=300, spread=30), data(1, 2, 5, 4)
    expect("Attention", [q, k, v], attention(q, k, v)[0])


def test_masked_attention_is_fused(cli):
    graph = """g (float[2,4,64,32] q, float[2,4,64,32] k, float[2,4,64,32] v, bool[64,64] m)
        => (float[] y) { y = Attention<is_causal = 1>(q, k, v, m) }"""
    model = cli.model(graph, 23)
    assert "fused_attention" in [step["op"] for step in cli.json("explain", model)["steps"]]
