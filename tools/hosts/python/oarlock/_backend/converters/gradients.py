"""Converts the ops of backward graphs."""

import functools
from collections.abc import Sequence
from typing import Any

from ..builder import Builder, Value, require
from .elementwise import HARD_SIGMOID, known
from .network import average_window, convolution_of, max_window, scale_and_bias
from .shapes import fixed
from .table import converts

# Each of these takes the upstream gradient, and then the tensor that Oarlock's op takes first.
_ACTIVATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "hardsigmoid": ("hard_sigmoid", HARD_SIGMOID),
    "hardswish": ("hard_swish", {}),
    "mish": ("mish", {}),
    "sigmoid": ("sigmoid", {}),
    "silu": ("swish", {}),
    "tanh": ("tanh", {}),
}


def _activation(op: str, attributes: dict[str, Any], b: Builder, dy: Value, saved: Value) -> Value:
    return b(f"{op}_grad", *(b.expanded(x, b.shape) for x in b.floats(saved, dy)), **attributes)


for _name, (_op, _attributes) in _ACTIVATIONS.items():
    converts(f"{_name}_backward")(functools.partial(_activation, _op, _attributes))


@converts("threshold_backward")
def _threshold(b: Builder, dy: Value, x: Value, threshold: Any) -> Value:
    require(threshold == 0, "its threshold is not 0")
    return _activation("relu", {}, b, dy, x)


@converts("gelu_backward")
def _gelu(b: Builder, dy: Value, x: Value, approximate: str) -> Value:
    return _activation("gelu", {"approximate": approximate == "tanh"}, b, dy, x)


@converts("hardtanh_backward")
def _hardtanh(b: Builder, dy: Value, x: Value, low: Any, high: Any) -> Value:
    low, high = known(low, high)
    require(low <= high, "its bounds cross")
    return _activation("clip", {"min": low, "max": high}, b, dy, x)


@converts("leaky_relu_backward")
def _leaky_relu(b: Builder, dy: Value, x: Value, slope: Any, _is_result: bool) -> Value:
    return _activation("leaky_relu", {"alpha": known(slope)[0]}, b, dy, x)


@converts("_softmax_backward_data _log_softmax_backward_data")
def _softmax(b: Builder, dy: Value, y: Value, dim: int, _dtype: object) -> Value:
    return _activation(
        "log_softmax" if "log" in str(b.node.target) else "softmax", {"axis": y.axis(dim)}, b, dy, y
    )


@converts("convolution_backward")
def _convolution(
    b: Builder, dy: Value, x: Value, w: Value, _bias_shape: object, *rest: Any
) -> list[Any]:
    op, attributes = convolution_of(x, *rest[:-1])
    x, w, dy = b.floats(x, w, dy)
    return [
        lambda: b.gradient(op, 0, x, w, dy, **attributes),
        lambda: b.gradient(op, 1, x, w, dy, **attributes),
        lambda: b("reduce_sum", dy, axes=[0, *range(2, x.rank)]),
    ]


@converts("oarlock::_max_pool_gradient")
def _max_pool(b: Builder, dy: Value, x: Value, *window: Any) -> Value:
    return b("max_pool_grad", *b.floats(x, dy), **max_window(b, x, *window))


@converts("avg_pool2d_backward avg_pool3d_backward")
def _avg_pool(b: Builder, dy: Value, x: Value, *window: Any) -> Value:
    return b("avg_pool_grad", *b.floats(x, dy), **average_window(b, x, *window))


@converts("_adaptive_avg_pool2d_backward")
def _adaptive_avg_pool(b: Builder, dy: Value, x: Value) -> Value:
    require(x.rank == 4, "its tensor has no batch axis")
    return b.gradient("adaptive_avg_pool", 0, *b.floats(x, dy), output_size=fixed(*dy.shape[2:]))


@converts("native_batch_norm_backward", takes_empty=True)
def _batch_norm(
    b: Builder,
    dy: Value,
    x: Value,
    scale: Any,
    old_mean: Any,
    old_variance: Any,
    mean: Any,
    inverse: Any,
    training: bool,
    epsilon: float,
    wanted: Sequence[bool],
) -> list[Any]:
    require(0 not in x.shape, "a tensor is empty")
    (x, dy), (scale, bias) = b.floats(x, dy), scale_and_bias(b, x.shape[1:2], scale, None)
    if not training:
        operands = x, scale, bias, *b.own(old_mean, old_variance), dy
        return [
            functools.partial(b.gradient, "batch_norm", of, *operands, epsilon=known(epsilon)[0])
            for of in range(3)
        ]
    # The saved inverse deviation includes the epsilon.
    mean, inverse = b.own(mean, inverse)
    variance = b("Reciprocal", b("mul", inverse, inverse))
    places = [i for i, is_wanted in enumerate(wanted) if is_wanted]
    return b.many(
        "batch_norm_training_grad", 3, x, dy, scale, mean, variance, epsilon=0.0, wanted=places
    )
