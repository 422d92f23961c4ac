"""Converts reductions, scans and softmax."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from ..builder import Builder, Value, require
from .elementwise import known
from .table import converts

_Dims = Sequence[int] | int | None


def _axes(x: Value, dims: _Dims) -> list[int]:
    """No dims stand for all of them."""
    require(x.rank, "its tensor has no axes")
    return sorted(map(x.axis, [dims] if isinstance(dims, int) else dims or range(x.rank)))


def _reduced(b: Builder, op: str, x: Value, dims: _Dims, keep: bool = False) -> Value:
    return b(op, *b.numbers(x), axes=_axes(x, dims), keep_dims=keep)


@converts("sum.dim_IntList")
def _sum(b: Builder, x: Value, dims: _Dims, keep: bool, _dtype: object) -> Value:
    require(b.dtype.is_floating_point or not x.dtype.is_floating_point, "it rounds its terms")
    return _reduced(b, "reduce_sum", b.to(x, b.result.dtype), dims, keep)


@converts("mean.dim")
def _mean(b: Builder, x: Value, dims: _Dims, keep: bool, _dtype: object) -> Value:
    return _reduced(b, "reduce_mean", x, dims, keep)


converts("sum")(lambda b, x, dtype: _sum(b, x, None, False, dtype))
converts("mean")(lambda b, x, dtype: _mean(b, x, None, False, dtype))
converts("amax max")(lambda b, x, dims=None, keep=False: _reduced(b, "reduce_max", x, dims, keep))
converts("amin min")(lambda b, x, dims=None, keep=False: _reduced(b, "reduce_min", x, dims, keep))
converts("max.dim")(lambda b, x, dim, keep: [_reduced(b, "reduce_max", x, dim, keep)])
converts("min.dim")(lambda b, x, dim, keep: [_reduced(b, "reduce_min", x, dim, keep)])


@converts("any any.dim all all.dim")
def _any_or_all(b: Builder, x: Value, dim: int | None = None, keep: bool = False) -> Value:
    op = "reduce_max" if "any" in str(b.node.target) else "reduce_min"
    return b(op, b.to(b.to(x, torch.bool), torch.uint8), axes=_axes(x, dim), keep_dims=keep)


def moments(b: Builder, x: Value, axes: list[int], keep: bool) -> tuple[Value, Value]:
    """Returns the mean and the biased variance."""
    mean = b("reduce_mean", x, axes=axes, keep_dims=True)
    deviation = b("sub", x, mean)
    variance = b("reduce_mean", b("mul", deviation, deviation), axes=axes, keep_dims=keep)
    return mean if keep else b("squeeze", mean, axes=axes), variance


@converts("var_mean.correction")
def _var_mean(b: Builder, x: Value, dims: _Dims, correction: Any, keep: bool) -> list[Value]:
    axes = _axes(x, dims)
    mean, variance = moments(b, b.floats(x)[0], axes, keep)
    (correction,) = known(1 if correction is None else correction)
    if correction:
        count = b.to(math.prod(x.shape[axis] for axis in axes), b.dtype)
        variance = b("div", b("mul", variance, count), b("relu", b("sub", count, correction)))
    return [variance, mean]


converts("var.correction")(lambda b, *arguments: _var_mean(b, *arguments)[0])
converts("std.correction")(lambda b, *arguments: b("sqrt", _var_mean(b, *arguments)[0]))


@converts("linalg_vector_norm")
def _vector_norm(
    b: Builder, x: Value, order: Any, dims: _Dims, keep: bool, _dtype: object
) -> Value:
    require(order in (1, 2), "its order is neither 1 nor 2")
    return b(f"ReduceL{int(order)}", *b.floats(x), b.ints(_axes(x, dims)), keepdims=int(keep))


@converts("cumsum")
def _cumsum(b: Builder, x: Value, dim: int, _dtype: object) -> Value:
    require(not b.dtype.is_floating_point, "PyTorch keeps a running sum of floats in f64")
    require(not x.dtype.is_floating_point, "it rounds its terms")
    return b("CumSum", *b.numbers(x), b.to(x.axis(dim), torch.int64))


@converts("_softmax _log_softmax")
def _softmax(b: Builder, x: Value, dim: int, _widens: bool) -> Value:
    return b(
        "log_softmax" if "log" in str(b.node.target) else "softmax", *b.floats(x), axis=x.axis(dim)
    )


@converts("_safe_softmax")
def _safe_softmax(b: Builder, x: Value, dim: int, _dtype: object) -> Value:
    """Gives zeros for a row that is all minus infinity."""
    is_masked = b("equal", _reduced(b, "reduce_max", x, dim, True), -math.inf, gives=torch.bool)
    return b("where", is_masked, *b.floats(0), b("softmax", *b.floats(x), axis=dim), gives=b.dtype)
