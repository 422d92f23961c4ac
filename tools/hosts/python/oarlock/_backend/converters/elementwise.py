"""Converts activations, arithmetic, comparisons and casts."""

import functools
import math
from typing import Any

import torch

from ..builder import Builder, Value, require, widened
from .table import converts

# These take one tensor of floats.
_SAME_NAMES = (
    "acos acosh asin asinh atan atanh ceil cos cosh erf exp floor log mish relu round sigmoid "
    "sin sinh sqrt tan tanh"
)
_UNARY = {name: name for name in _SAME_NAMES.split()} | {
    "expm1": "Expm1",
    "hardswish": "hard_swish",
    "log1p": "Log1p",
    "reciprocal": "Reciprocal",
    "silu": "swish",
}
_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
HARD_SIGMOID = {"slope": 1 / 6, "offset": 0.5}


def known(*numbers: Any) -> list[float]:
    """Returns the values of attributes, which cannot follow the shapes."""
    require(all(isinstance(number, int | float) for number in numbers), "a parameter is dynamic")
    return [float(number) for number in numbers]


def times(b: Builder, x: Value, factor: Any) -> Value:
    return x if factor == 1 else b("mul", x, factor)


def _unary(op: str, b: Builder, x: Value) -> Value:
    return b(op, *b.floats(x))


def _compare(op: str, b: Builder, x: Value, y: Any) -> Value:
    traced = torch.fx.map_arg(b.node.args[:2], lambda node: node.meta["val"])
    dtype = torch.result_type(*(0 if isinstance(t, torch.SymInt) else t for t in traced))
    return b(
        op, *(b.to(b.to(operand, dtype), widened(dtype)) for operand in (x, y)), gives=torch.bool
    )


def _bitwise(op: str, b: Builder, x: Value, y: Any) -> Value:
    return b(op, *b.own(x, y))


for _name, _op in _UNARY.items():
    converts(_name)(functools.partial(_unary, _op))
for _name, _op in _COMPARISONS.items():
    converts(f"{_name}.Tensor {_name}.Scalar")(functools.partial(_compare, _op))
for _name in "and", "or", "xor":
    converts(f"bitwise_{_name}.Tensor bitwise_{_name}.Scalar logical_{_name}")(
        functools.partial(_bitwise, f"bitwise_{_name}")
    )


@converts("bitwise_not logical_not")
def _not(b: Builder, x: Value) -> Value:
    return b("Not" if b.dtype == torch.bool else "BitwiseNot", *b.own(x))


@converts("abs")
def _abs(b: Builder, x: Value) -> Value:
    require(b.dtype.is_signed, "its tensor has no sign")
    return b("abs", *b.own(x))


@converts("neg")
def _neg(b: Builder, x: Value) -> Value:
    return b("mul", *b.numbers(x, -1))


@converts("sign sgn")
def _sign(b: Builder, x: Value) -> Value:
    (x,) = b.numbers(x)
    return b("sub", *b.own(b("greater", x, 0, gives=torch.bool), b("less", x, 0, gives=torch.bool)))


@converts("rsqrt")
def _rsqrt(b: Builder, x: Value) -> Value:
    return b("Reciprocal", b("sqrt", *b.floats(x)))


@converts("isnan")
def _isnan(b: Builder, x: Value) -> Value:
    x = b.to(x, widened(x.dtype))
    return b("not_equal", x, x, gives=torch.bool)


@converts("gelu")
def _gelu(b: Builder, x: Value, approximate: str) -> Value:
    return b("gelu", *b.floats(x), approximate=approximate == "tanh")


@converts("hardsigmoid")
def _hardsigmoid(b: Builder, x: Value) -> Value:
    return b("hard_sigmoid", *b.floats(x), **HARD_SIGMOID)


@converts("leaky_relu")
def _leaky_relu(b: Builder, x: Value, slope: Any) -> Value:
    return b("leaky_relu", *b.floats(x), alpha=known(slope)[0])


@converts("elu")
def _elu(b: Builder, x: Value, alpha: Any, scale: Any, input_scale: Any) -> Value:
    require(input_scale == 1, "it scales its input")
    return times(b, b("elu", *b.floats(x), alpha=known(alpha)[0]), scale)


@converts("softplus")
def _softplus(b: Builder, x: Value, beta: Any, threshold: Any) -> Value:
    beta, threshold = known(beta, threshold)
    return b("softplus", *b.floats(x), beta=beta, threshold=threshold)


@converts("_prelu_kernel")
def _prelu(b: Builder, x: Value, slope: Value) -> Value:
    return b("prelu", *b.floats(x, slope))


@converts("clamp clamp.Tensor hardtanh clamp_min clamp_min.Tensor")
def _clamp(b: Builder, x: Value, low: Any, high: Any = None) -> Value:
    bounds = -math.inf if low is None else low, math.inf if high is None else high
    if (
        b.dtype.is_floating_point
        and all(isinstance(v, int | float) for v in bounds)
        and bounds[0] <= bounds[1]
    ):
        return b("clip", *b.own(x), min=float(bounds[0]), max=float(bounds[1]))
    x, low, high = b.numbers(x, low, high)
    x = x if low is None else b("max", x, low)
    return x if high is None else b("min", x, high)


@converts("clamp_max clamp_max.Tensor minimum")
def _minimum(b: Builder, x: Value, y: Any) -> Value:
    return _clamp(b, x, None, y)


converts("maximum")(_clamp)


@converts("add.Tensor add.Scalar")
def _add(b: Builder, x: Any, y: Any, alpha: Any) -> Value:
    x, y = b.numbers(x, y)
    return b("add", x, times(b, y, alpha))


@converts("sub.Tensor sub.Scalar")
def _sub(b: Builder, x: Any, y: Any, alpha: Any) -> Value:
    x, y = b.numbers(x, y)
    return b("sub", x, times(b, y, alpha))


@converts("rsub.Tensor rsub.Scalar")
def _rsub(b: Builder, x: Any, y: Any, alpha: Any) -> Value:
    return _sub(b, y, x, alpha)


@converts("mul.Tensor mul.Scalar")
def _mul(b: Builder, x: Any, y: Any) -> Value:
    return b("bitwise_and" if b.dtype == torch.bool else "mul", *b.own(x, y))


@converts("div.Tensor div.Scalar")
def _div(b: Builder, x: Any, y: Any) -> Value:
    return b("div", *b.floats(x, y))


@converts("remainder.Scalar")
def _remainder(b: Builder, x: Value, divisor: Any) -> Value:
    is_plain = not b.dtype.is_floating_point and isinstance(divisor, int) and divisor > 0
    require(is_plain, "it does not divide integers by a fixed, positive number")
    return b("mod", *b.numbers(x, divisor))


@converts("floor_divide floor_divide.Scalar div.Tensor_mode div.Scalar_mode")
def _floor_divide(b: Builder, x: Value, divisor: Any, mode: str | None = "floor") -> Value:
    require(mode == "floor", "it does not round down")
    is_exact = b("equal", _remainder(b, x, divisor), 0, gives=torch.bool)
    x, divisor = b.own(x, divisor)
    # Oarlock's division rounds towards zero.
    rounds_up = b("bitwise_and", b("less", x, 0, gives=torch.bool), b("Not", is_exact))
    return b("sub", b("div", x, divisor), *b.own(rounds_up))


@converts("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar")
def _pow(b: Builder, x: Any, exponent: Any) -> Value:
    if exponent in (0.5, -0.5):
        return _rsqrt(b, x) if exponent < 0 else b("sqrt", *b.floats(x))
    return b("Pow", *b.floats(x, exponent))


@converts("where.self")
def _where(b: Builder, condition: Value, x: Any, y: Any) -> Value:
    return b("where", b.to(condition, torch.bool), *b.own(x, y), gives=b.dtype)


@converts("masked_fill.Scalar masked_fill.Tensor")
def _masked_fill(b: Builder, x: Value, mask: Value, value: Any) -> Value:
    return _where(b, mask, value, x)


@converts("_to_copy clone lift_fresh_copy")
def copied(b: Builder, x: Value, *_: object) -> Value:
    """A float that does not fit a small integer wraps around in PyTorch, and not in Oarlock."""
    narrows = x.dtype.is_floating_point and b.dtype in (torch.uint8, torch.int8, torch.int16)
    require(not narrows, "it casts floats to small integers")
    return b.to(x, b.result.dtype)


@converts("copy")
def _copy(b: Builder, _target: Value, source: Value, _non_blocking: bool) -> Value:
    require(isinstance(source, Value) and source.rank <= len(b.shape), "it drops axes")
    return b.expanded(copied(b, source), b.shape)
