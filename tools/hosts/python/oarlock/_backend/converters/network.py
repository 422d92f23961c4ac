"""Converts products, convolutions, pooling, the norms and attention."""

import dataclasses
import json
import math
from collections.abc import Sequence
from typing import Any

import torch

from ... import _host_ops
from ..builder import Builder, Value, require
from ..traced import Size, shape_of
from .elementwise import known, times
from .reductions import moments
from .shapes import fixed
from .table import converts


def _unflattened(x: Value, kept: int) -> Value:
    """Undoes the reshape by which ATen merges the axes before the last `kept` ones."""
    source = x.source
    fits = source and source.rank > kept and list(source.shape[-kept:]) == list(x.shape[-kept:])
    return source if source and fits else x


@converts("mm")
def _mm(b: Builder, x: Value, w: Value, bias: Value | None = None) -> Value:
    """The product gets its operand's own axes, so that the ops after it can fuse with it."""
    rows = _unflattened(x, 1)
    y = b("matmul", *b.floats(rows, w))
    y = y if bias is None else b("add", y, *b.own(bias))
    return b.reshaped(dataclasses.replace(y, shape=[*rows.shape[:-1], w.shape[1]]), b.shape)


@converts("bmm")
def _bmm(b: Builder, x: Value, y: Value) -> Value:
    pair = _unflattened(x, 2), _unflattened(y, 2)
    x, y = pair if list(pair[0].shape[:-2]) == list(pair[1].shape[:-2]) else (x, y)
    product = b("matmul", *b.floats(x, y))
    return b.reshaped(dataclasses.replace(product, shape=[*x.shape[:-1], y.shape[-1]]), b.shape)


@converts("addmm baddbmm")
def _addmm(b: Builder, bias: Value, x: Value, y: Value, beta: Any, alpha: Any) -> Value:
    if x.rank == 2 and bias.rank < 2 and beta == alpha == 1:
        return _mm(b, x, y, bias)
    require(alpha != 0, "it ignores its product")
    product = times(b, (_mm if x.rank == 2 else _bmm)(b, x, y), alpha)
    return product if beta == 0 else b("add", product, times(b, b.own(bias)[0], beta))


def _per_axis(values: Sequence[Size], x: Value) -> list[int]:
    return fixed(*values) * (x.rank - 2 if len(values) == 1 else 1)


def convolution_of(
    x: Value,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: Size,
) -> tuple[str, dict[str, Any]]:
    require(3 <= x.rank <= 5, "it has more than 3 spatial axes")
    lists = {"strides": stride, "pads": padding, "dilations": dilation}
    lists |= {"output_padding": output_padding} if transposed else {}
    attributes = {name: _per_axis(values, x) for name, values in lists.items()}
    return "conv_transpose" if transposed else "conv", {**attributes, "groups": fixed(groups)[0]}


@converts("convolution")
def _convolution(b: Builder, x: Value, w: Value, bias: Value | None, *rest: Any) -> Value:
    op, attributes = convolution_of(x, *rest)
    return b(op, *b.floats(x, w, bias), **attributes)


def _require_batch(b: Builder, x: Value) -> None:
    require(x.rank == (5 if "3d" in str(b.node.target) else 4), "its tensor has no batch axis")


def max_window(
    b: Builder, x: Value, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> dict[str, Any]:
    _require_batch(b, x)
    lists = {"kernel": kernel, "strides": stride or kernel, "pads": padding, "dilations": dilation}
    return {
        **{name: _per_axis(values, x) for name, values in lists.items()},
        "ceil_mode": ceil_mode,
    }


def average_window(
    b: Builder,
    x: Value,
    kernel: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    counts_pads: bool,
    divisor: int | None,
) -> dict[str, Any]:
    require(divisor is None, "it has a divisor of its own")
    return {
        **max_window(b, x, kernel, stride, padding, [1], ceil_mode),
        "count_include_pad": counts_pads,
    }


@converts("max_pool2d_with_indices max_pool3d_with_indices")
def _max_pool(b: Builder, x: Value, *window: Any) -> list[Value]:
    return [b("max_pool", *b.floats(x), **max_window(b, x, *window))]


@converts("avg_pool2d avg_pool3d")
def _avg_pool(b: Builder, x: Value, *window: Any) -> Value:
    return b("avg_pool", *b.floats(x), **average_window(b, x, *window))


@converts("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def _adaptive_avg_pool(b: Builder, x: Value, sizes: Sequence[Size]) -> Value:
    _require_batch(b, x)
    return b("adaptive_avg_pool", *b.floats(x), output_size=fixed(*sizes))


@converts("adaptive_max_pool2d adaptive_max_pool3d")
def _adaptive_max_pool(b: Builder, x: Value, sizes: Sequence[Size]) -> list[Value]:
    _require_batch(b, x)
    return [b("adaptive_max_pool", *b.floats(x), output_size=fixed(*sizes))]


@converts("oarlock::_resize")
def _resize(b: Builder, x: Value, _sizes: object, mode: str, align_corners: bool | None) -> Value:
    attributes = {
        "mode": "nearest",
        "coordinate_transformation_mode": "asymmetric",
        "nearest_mode": "floor",
    }
    if mode == "bilinear":
        attributes = {
            "mode": "linear",
            "coordinate_transformation_mode": "align_corners" if align_corners else "half_pixel",
        }
    return b("Resize", x, None, None, b.ints(b.shape[2:]), axes=[2, 3], **attributes)


def scale_and_bias(
    b: Builder, shape: Sequence[Size], scale: Value | None, bias: Value | None
) -> list[Value]:
    return [
        b.full(shape, default) if given is None else b.floats(given)[0]
        for given, default in ((scale, 1), (bias, 0))
    ]


def _statistics(b: Builder, mean: Value, variance: Value, epsilon: float) -> list[Any]:
    """Returns the mean and the inverse deviation that a norm saves for its gradient."""
    shape = shape_of(b.traced[1])
    return [
        lambda: b.reshaped(mean, shape),
        lambda: b.reshaped(b("Reciprocal", b("sqrt", b("add", variance, epsilon))), shape),
    ]


@converts("_native_batch_norm_legit_no_training", takes_empty=True)
def _batch_norm(
    b: Builder,
    x: Value,
    scale: Any,
    bias: Any,
    mean: Value,
    variance: Value,
    _momentum: float,
    epsilon: float,
) -> list[Any]:
    require(0 not in x.shape, "a tensor is empty")
    y = b(
        "batch_norm",
        *b.floats(x),
        *scale_and_bias(b, x.shape[1:2], scale, bias),
        *b.own(mean, variance),
        epsilon=known(epsilon)[0],
    )
    return [y, *[lambda: b.constant([], b.dtype)] * 2] if shape_of(b.traced[1]) == [0] else [y]


@converts("_native_batch_norm_legit_functional")
def _batch_norm_training(
    b: Builder,
    x: Value,
    scale: Any,
    bias: Any,
    old_mean: Any,
    old_variance: Any,
    training: bool,
    momentum: float,
    epsilon: float,
) -> list[Any]:
    require(training, "it is not training, and yet updates its statistics")
    momentum, epsilon = known(momentum, epsilon)
    y, mean, variance = b.many(
        "batch_norm_training",
        3,
        *b.floats(x),
        *scale_and_bias(b, x.shape[1:2], scale, bias),
        epsilon=epsilon,
    )

    def blended(old: Value, new: Value) -> Value:
        return b("add", b("mul", *b.own(old), 1 - momentum), b("mul", new, momentum))

    def unbiased() -> Value:
        count = b.to(math.prod([x.shape[0], *x.shape[2:]]), b.dtype)
        return b("mul", variance, b("div", count, b("sub", count, 1)))

    return [
        y,
        *_statistics(b, mean, variance, epsilon),
        lambda: blended(old_mean, mean),
        lambda: blended(old_variance, unbiased()),
    ]


@converts("_native_batch_norm_legit.no_stats")
def _batch_norm_without_history(
    b: Builder, x: Value, scale: Any, bias: Any, *rest: Any
) -> list[Any]:
    return _batch_norm_training(b, x, scale, bias, None, None, *rest)


@converts("native_layer_norm")
def _layer_norm(
    b: Builder, x: Value, shape: Sequence[Size], scale: Any, bias: Any, epsilon: float
) -> list[Any]:
    (x,), (epsilon,), first = b.floats(x), known(epsilon), x.rank - len(shape)
    y = b(
        "LayerNormalization", x, *scale_and_bias(b, shape, scale, bias), axis=first, epsilon=epsilon
    )
    if len(b.node.users) == 1 and next(iter(b.node.users)).args[1] == 0:
        return [y]
    return [y, *_statistics(b, *moments(b, x, list(range(first, x.rank)), True), epsilon)]


@converts("native_group_norm")
def _group_norm(
    b: Builder,
    x: Value,
    scale: Any,
    bias: Any,
    batch: Size,
    channels: Size,
    pixels: Size,
    groups: int,
    epsilon: float,
) -> list[Any]:
    (x,), (epsilon,) = b.floats(x), known(epsilon)
    y = b(
        "group_norm", x, *scale_and_bias(b, [channels], scale, bias), groups=groups, epsilon=epsilon
    )
    if len(b.node.users) == 1 and next(iter(b.node.users)).args[1] == 0:
        return [y]
    grouped = b.reshaped(x, [batch, groups, fixed(channels)[0] // groups * pixels])
    return [y, *_statistics(b, *moments(b, grouped, [2], False), epsilon)]


@converts("_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    b: Builder,
    q: Value,
    k: Value,
    v: Value,
    dropout: float,
    is_causal: bool,
    mask: Value | None,
    scale: float | None,
) -> list[Value]:
    require(dropout == 0, "it drops weights at random")
    attributes = {} if scale is None else {"scale": known(scale)[0]}
    if mask is not None:
        require(mask.dtype != torch.bool, "its mask is of bools")
        # ONNX would pad a mask that has one column.
        mask = b.expanded(mask, [*mask.shape[:-1], k.shape[2]])
    return [b("Attention", *b.floats(q, k, v, mask), is_causal=int(is_causal), **attributes)]


@converts("oarlock::_onnx")
def _onnx_op(b: Builder, tensors: Sequence[Value], op: str, attributes: str) -> Value:
    return b(op, *b.floats(*tensors), **json.loads(attributes))


@converts(" ".join(f"oarlock::{name}" for name in _host_ops.NAMES))
def _own_op(b: Builder, *arguments: Any) -> Value:
    """Converts an op of torch.ops.oarlock."""
    names = [argument.name for argument in b.node.target._schema.arguments]
    given = {name: value for name, value in zip(names, arguments, strict=True) if value is not None}
    tensors = [given.pop(name) for name, value in list(given.items()) if isinstance(value, Value)]
    return b(b.node.target.name().removeprefix("oarlock::"), *b.floats(*tensors), **given)
