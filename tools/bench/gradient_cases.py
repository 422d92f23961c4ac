"""Generates random calls of each op that has a gradient, with a reference in PyTorch or Paddle."""

import dataclasses
import functools
import random
from collections.abc import Callable
from typing import Any

import paddle
import torch
import torch.nn.functional as F  # noqa: N812

Shape = list[int]


@dataclasses.dataclass(frozen=True)
class Case:
    op: str
    shapes: list[Shape]
    reference: Callable[..., Any]
    attributes: dict[str, object] = dataclasses.field(default_factory=dict)
    bounds: tuple[float, float] = (-4, 4)
    classes: int = 0  # If this is not 0, the last input holds labels below it.


def some_shape(r: random.Random, least: int = 1, most: int = 4) -> Shape:
    return [r.choice([1, 2, 3, 5, 8, 17]) for _ in range(r.randint(least, most))]


def broadcastable(r: random.Random, shape: Shape) -> Shape:
    """Returns the shape with a random choice of its dims set to 1, so that it broadcasts."""
    return [r.choice([1, dim]) for dim in shape]


def activation(r: random.Random) -> Case:
    a = r.uniform(0.1, 1.5)
    shapes = [r.choice([some_shape(r), [4, 16, 19, 17]])]
    table: dict[str, tuple[Callable[..., Any], dict[str, object]]] = {
        "leaky_relu": (lambda x: F.leaky_relu(x, a), {"alpha": a}),
        "elu": (lambda x: F.elu(x, a), {"alpha": a}),
        "gelu": (
            lambda x: F.gelu(x, approximate="tanh" if a > 1 else "none"),
            {"approximate": a > 1},
        ),
        "hard_sigmoid": (F.hardsigmoid, {"slope": 1 / 6}),
        "swish": (lambda x: x * torch.sigmoid(a * x), {"beta": a}),
        "hard_swish": (F.hardswish, {}),
        "clip": (lambda x: x.clamp(-a, 2), {"min": -a, "max": 2}),
        "scale": (lambda x: a * x + 1, {"scale": a, "bias": 1}),
    }
    plain = (
        "relu relu6 sigmoid mish softplus tanh exp log sqrt abs erf round floor ceil sign sin cos"
    )
    for name in f"{plain} tan asin acos atan sinh cosh asinh acosh atanh".split():
        table[name] = (getattr(torch, name, None) or getattr(F, name), {})
    op = r.choice(sorted(table))
    bounds = dict.fromkeys(["log", "sqrt", "acosh"], (1.1, 7.0))
    bounds |= dict.fromkeys(["tan", "asin", "acos", "atanh"], (-0.9, 0.9))
    return Case(op, shapes, *table[op], bounds.get(op, (-7, 7)))


def elementwise(r: random.Random) -> Case:
    op = r.choice(["add", "sub", "mul", "div", "min", "max", "pow"])
    whole = some_shape(r)
    shapes = [broadcastable(r, whole), broadcastable(r, whole)[r.randint(0, len(whole)) :]]
    r.shuffle(shapes)
    function = getattr(torch, {"min": "minimum", "max": "maximum"}.get(op, op))
    return Case(op, shapes, function, bounds=(0.5, 3) if op in ("div", "pow") else (-4, 4))


def prelu(r: random.Random) -> Case:
    x = some_shape(r, 2)
    return Case("prelu", [x, [x[1]]], F.prelu, {"mode": "channel"})


def conv(r: random.Random, transposed: bool) -> Case:
    rank = r.randint(1, 3)
    # Some cases are large enough for the tuned kernels to take them.
    large = rank == 2 and r.random() < 0.5
    groups = r.choice([1, 1, 1, 2, 8])
    widths = [16, 24, 40] if large and groups < 8 else [1, 3, 8]
    into, out = r.choice(widths), r.choice(widths)
    strides, dilations, pads, kernel = (
        [r.choice(values) for _ in range(rank)]
        for values in ([1, 1, 2, 3], [1, 1, 2], [0, 1, 2], [1, 2, 3, 4])
    )
    if large and r.random() < 0.6:
        strides, dilations, kernel = [1, 1], [1, 1], [3, 3]
    x = [r.randint(1, 4), groups * into, *(r.randint(7, 24 if large else 9) for _ in range(rank))]
    weights = [groups * into, out, *kernel] if transposed else [groups * out, into, *kernel]
    attributes: dict[str, object] = {
        "strides": strides,
        "dilations": dilations,
        "pads": pads,
        "groups": groups,
    }
    settings = {"stride": strides, "dilation": dilations, "padding": pads, "groups": groups}
    if transposed:
        attributes["output_padding"] = settings["output_padding"] = [
            r.randrange(s) for s in strides
        ]
    op = "conv_transpose" if transposed else "conv"
    shapes = [x, weights, [groups * out]][: r.randint(2, 3)]
    return Case(op, shapes, functools.partial(getattr(F, f"{op}{rank}d"), **settings), attributes)


def pool(r: random.Random) -> Case:
    op, rank = r.choice(["max_pool", "avg_pool"]), r.randint(1, 3)
    kernel, strides = ([r.randint(1, 3) for _ in range(rank)] for _ in range(2))
    pads = [r.randint(0, size // 2) for size in kernel]
    shared: dict[str, object] = {"ceil_mode": r.random() < 0.3}
    attributes: dict[str, object] = {"kernel": kernel, "strides": strides, "pads": pads}
    settings = {"kernel_size": kernel, "stride": strides, "padding": pads}
    if op == "avg_pool":
        shared["count_include_pad"] = r.random() < 0.5
    else:
        attributes["dilations"] = settings["dilation"] = [
            r.choice([1, 1, 1, 2]) for _ in range(rank)
        ]
    function = functools.partial(getattr(F, f"{op}{rank}d"), **settings, **shared)
    return Case(
        op,
        [some_shape(r, 2, 2) + [r.randint(5, 12) for _ in range(rank)]],
        function,
        attributes | shared,
    )


def batch_norm(r: random.Random) -> Case:
    x = r.choice([[r.randint(4, 9), *some_shape(r)], [8, 19, 48, 48]])
    if r.random() < 0.7:
        return Case(
            "batch_norm_training",
            [x, [x[1]], [x[1]]],
            lambda x, s, b: F.batch_norm(x, None, None, s, b, training=True),
        )

    def frozen(x: Any, scale: Any, bias: Any, mean: Any, variance: Any) -> Any:
        return ((x.movedim(1, -1) - mean) / (variance + 1e-5).sqrt() * scale + bias).movedim(-1, 1)

    return Case("batch_norm", [x, *[[x[1]]] * 4], frozen, bounds=(0.5, 3))


def layer_norm(r: random.Random) -> Case:
    x = [*some_shape(r, 1, 3), r.choice([5, 16, 384])]
    axis = r.randrange(len(x))
    shapes = [x, x[axis:], x[axis:]][: r.randint(1, 3)]
    return Case(
        "layer_norm", shapes, lambda v, *own: F.layer_norm(v, x[axis:], *own), {"axis": axis}
    )


def matmul(r: random.Random) -> Case:
    m, k, n = (r.choice([1, 3, 17, 130]) for _ in range(3))
    batch = some_shape(r, 0, 2)
    a, b = (
        [*broadcastable(r, batch)[r.randint(0, len(batch)) :], *dims] for dims in ((m, k), (k, n))
    )
    if r.random() < 0.5:
        return Case("matmul", [r.choice([a, a, [k]]), r.choice([b, b, [k]])], torch.matmul)
    return Case("matmul", [a, [*b[:-2], n, k]], lambda x, y: x @ y.mT, {"transpose_y": True})


def reduction(r: random.Random) -> Case:
    x = some_shape(r)
    axes, keep = r.sample(range(len(x)), r.randint(1, len(x))), r.random() < 0.5
    name = r.choice(["sum", "mean", "max", "min", "prod"])
    axes = axes[:1] if name == "prod" else axes
    function = getattr(torch, {"max": "amax", "min": "amin"}.get(name, name))
    dim = axes[0] if name == "prod" else axes
    return Case(
        f"reduce_{name}", [x], lambda v: function(v, dim, keep), {"axes": axes, "keep_dims": keep}
    )


def movement(r: random.Random) -> Case:
    x = some_shape(r, 2)
    axis, step, perm = r.randrange(len(x)), r.randint(1, 3), r.sample(range(len(x)), len(x))
    parts = [[*x[:axis], r.choice([1, 8, 16]), *x[axis + 1 :]] for _ in range(3)]
    return r.choice(
        [
            Case("concat", parts, lambda *v: torch.cat(v, axis), {"axis": axis}),
            Case("transpose", [x], lambda v: v.permute(perm), {"perm": perm}),
            Case("reshape", [x], lambda v: v.reshape(-1, x[0]), {"shape": [-1, x[0]]}),
            Case("unsqueeze", [x], lambda v: v.unsqueeze(axis), {"axes": [axis]}),
            Case("squeeze", [x], torch.squeeze),
            Case("expand", [broadcastable(r, x)], lambda v: v.expand(x), {"shape": x}),
            Case(
                "tile",
                [x],
                lambda v: v.tile([p + 1 for p in perm]),
                {"repeats": [p + 1 for p in perm]},
            ),
            Case(
                "slice",
                [x],
                lambda v: v[x[0] // 3 :: step],
                {"starts": [x[0] // 3], "ends": [99], "steps": [step]},
            ),
        ]
    )


def softmax(r: random.Random) -> Case:
    x = some_shape(r, 2)
    op, axis = r.choice(["softmax", "log_softmax"]), r.randrange(len(x))
    return Case(op, [x], lambda v: getattr(torch, op)(v, axis), {"axis": axis})


def cross_entropy(r: random.Random) -> Case:
    x = some_shape(r, 2)
    loss = functools.partial(F.cross_entropy, reduction="none")
    if r.random() < 0.3:
        return Case("softmax_cross_entropy", [x, x], loss, {"axis": 1}, bounds=(0, 1))
    return Case(
        "softmax_cross_entropy",
        [x, [x[0], *x[2:]]],
        functools.partial(loss, ignore_index=1),
        {"axis": 1, "ignore_index": 1},
        classes=x[1],
    )


def paddle_axis(r: random.Random) -> Case:
    whole = [r.choice([2, 3, 3, 8]) for _ in range(r.randint(2, 4))]
    axis = r.randrange(len(whole))
    shapes = [whole, whole[axis : r.randint(axis + 1, len(whole) - (axis == 0))]]
    r.shuffle(shapes)
    op = r.choice(["add", "sub", "mul", "div"])
    function = getattr(paddle._legacy_C_ops, f"elementwise_{op}")
    return Case(
        op, shapes, lambda a, b: function(a, b, "axis", axis), {"axis": axis}, bounds=(0.5, 3)
    )


def paddle_prelu(r: random.Random) -> Case:
    x = some_shape(r, 4, 4)
    mode, layout = r.choice(["all", "channel", "element"]), r.choice(["NCHW", "NHWC"])
    slope = {"all": [1], "channel": [x[layout.index("C")]], "element": [1, *x[1:]]}[mode]
    return Case(
        "prelu",
        [x, slope],
        lambda v, s: paddle._C_ops.prelu(v, s, layout, mode),
        {"mode": mode, "data_format": layout},
    )


def paddle_nhwc(r: random.Random) -> Case:
    c, m, stride, pad = r.choice([1, 5, 16]), r.choice([1, 5, 16]), r.randint(1, 2), r.randint(0, 1)
    x = [r.randint(2, 3), 5, r.choice([5, 6]), c]
    f = paddle.nn.functional
    window: dict[str, object] = {"strides": [stride] * 2, "pads": [pad] * 2, "data_format": "NHWC"}

    def sliding(function: Callable[..., Any], **more: object) -> Callable[..., Any]:
        return functools.partial(function, stride=stride, padding=pad, data_format="NHWC", **more)

    def spread(v: Any, *own: Any) -> Any:
        if stride != 1 or pad != 1:
            return sliding(f.conv2d_transpose)(v, *own)
        # Here Paddle 3.2.2's NHWC gradient differs from its own NCHW one and from PyTorch's, so the
        # reference goes through NCHW.
        return f.conv2d_transpose(v.transpose([0, 3, 1, 2]), *own, padding=1).transpose(
            [0, 2, 3, 1]
        )

    def normalise(v: Any, scale: Any, bias: Any) -> Any:
        mean, variance = paddle.zeros_like(bias), paddle.ones_like(bias)
        return f.batch_norm(v, mean, variance, scale, bias, training=True, data_format="NHWC")

    return r.choice(
        [
            Case("conv", [x, [m, c, 3, 3], [m]], sliding(f.conv2d), window),
            Case("conv_transpose", [x, [c, m, 3, 3], [m]], spread, window),
            Case(
                "max_pool", [x], sliding(f.max_pool2d, kernel_size=3), window | {"kernel": [3, 3]}
            ),
            Case(
                "avg_pool", [x], sliding(f.avg_pool2d, kernel_size=3), window | {"kernel": [3, 3]}
            ),
            Case("batch_norm_training", [x, [c], [c]], normalise, {"data_format": "NHWC"}),
        ]
    )


FAMILIES: dict[str, Callable[[random.Random], Case]] = {
    "conv": functools.partial(conv, transposed=False),
    "conv_transpose": functools.partial(conv, transposed=True),
} | {
    family.__name__: family
    for family in (
        activation,
        prelu,
        elementwise,
        pool,
        batch_norm,
        layer_norm,
        matmul,
        reduction,
        movement,
        softmax,
        cross_entropy,
        paddle_axis,
        paddle_prelu,
        paddle_nhwc,
    )
}
