"""Converts the ops that read or write elements at given positions."""

from collections.abc import Sequence
from typing import Any

import torch

from ..builder import Builder, Value, require
from ..traced import Size
from .shapes import fixed, sliced
from .table import converts


def _from_the_start(b: Builder, indices: Value) -> Value:
    """Puts each negative index out of range, since these ops of PyTorch refuse them."""
    indices = b.to(indices, torch.int64)
    is_negative = b("less", indices, 0, gives=torch.bool)
    return b("where", is_negative, b.to(2**62, torch.int64), indices, gives=torch.int64)


@converts("embedding")
def _embedding(b: Builder, table: Value, indices: Value, *_: object) -> Value:
    return b("gather", table, _from_the_start(b, indices))


@converts("index_select")
def _index_select(b: Builder, x: Value, dim: int, indices: Value) -> Value:
    return b("gather", x, b.reshaped(_from_the_start(b, indices), [b.shape[x.axis(dim)]]), axis=dim)


@converts("gather")
def _gather(b: Builder, x: Value, dim: int, indices: Value, _sparse: bool) -> Value:
    require(indices.rank == x.rank, "its indices have another rank")
    return b("gather_elements", x, _from_the_start(b, indices), axis=x.axis(dim))


@converts("index.Tensor _unsafe_index.Tensor")
def _index(b: Builder, x: Value, indices: Sequence[Value | None]) -> Value:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    require(all(i.dtype in (torch.int32, torch.int64) for i in given.values()), "it takes a mask")
    axes, rank = list(given), max(index.rank for index in given.values())
    if len(axes) == 1:
        return b("gather", x, b.to(given[axes[0]], torch.int64), axis=axes[0])
    # The axes of the indices take the place of those indexed if these are adjacent, or come first.
    first = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    shape = b.shape[first : first + rank]
    columns = [b.expanded(b.to(index, torch.int64), shape) for index in given.values()]
    rest = [axis for axis in range(x.rank) if axis not in given]
    y = b("gather_nd", b.permuted(x, axes + rest), b("stack", *columns, axis=-1))
    return b.permuted(
        y, [*range(rank, rank + first), *range(rank), *range(rank + first, len(b.shape))]
    )


@converts("slice_scatter")
def _slice_scatter(
    b: Builder, x: Value, part: Value, dim: int, start: Size, _end: Size, step: Size
) -> Any:
    require(step == 1, "it has a step")
    axis, (start,), part = x.axis(dim), fixed(start or 0), b.to(part, x.dtype)
    start = start if start >= 0 else max(start + fixed(x.shape[axis])[0], 0)
    before, after = (
        sliced(b, x, axis, 0, start),
        sliced(b, x, axis, start + part.shape[axis], x.shape[axis]),
    )
    return b("concat", before, part, after, axis=axis)


@converts("select_scatter")
def _select_scatter(b: Builder, x: Value, part: Value, dim: int, index: Size) -> Any:
    shape = list(x.shape)
    shape[dim] = 1
    return _slice_scatter(b, x, b.reshaped(part, shape), dim, index, None, 1)
