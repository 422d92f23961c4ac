"""Converts views, the ops that join and pad tensors, and those that make them from nothing."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from ..builder import Builder, Value, require
from ..traced import Size, shape_of, size_of
from .elementwise import known
from .table import converts

_END = 2**63 - 1


def fixed(*sizes: Size) -> list[int]:
    return [int(size) for size in known(*sizes)]


def sliced(b: Builder, x: Value, axis: int, start: Size, end: Size, step: Size = 1) -> Value:
    return b("Slice", x, *(b.ints([size]) for size in (start, end, axis, step)))


@converts("view _unsafe_view squeeze squeeze.dim squeeze.dims unsqueeze alias detach", is_view=True)
def _reshape(b: Builder, x: Value, *_: object) -> Value:
    return b.reshaped(x, b.shape)


@converts("as_strided", is_view=True)
def _as_strided(b: Builder, x: Value, *_: object) -> Value:
    def placement(t: torch.Tensor) -> list[Size]:
        steps = zip(shape_of(t), t.stride(), strict=True)
        return [
            size_of(t.storage_offset()),
            *((size, size != 1 and size_of(s)) for size, s in steps),
        ]

    require(
        placement(b.result) == placement(b.node.args[0].meta["val"]), "it reads memory by strides"
    )
    return x


@converts("permute", is_view=True)
def _permute(b: Builder, x: Value, dims: Sequence[int]) -> Value:
    return b.permuted(x, [x.axis(dim) for dim in dims])


@converts("transpose.int t", is_view=True)
def _transpose(b: Builder, x: Value, first: int = 0, second: int = -1) -> Value:
    order = list(range(x.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    return b.permuted(x, order)


@converts("expand", is_view=True)
def _expand(b: Builder, x: Value, *_: object) -> Value:
    return b.expanded(x, b.shape)


@converts("slice.Tensor", is_view=True)
def _slice(b: Builder, x: Value, dim: int, start: Size, end: Size, step: Size) -> Value:
    if list(x.shape) == b.shape:
        return x
    return sliced(b, x, x.axis(dim), start or 0, _END if end is None else end, step)


@converts("select.int", is_view=True)
def _select(b: Builder, x: Value, dim: int, index: Size) -> Value:
    return b("gather", x, b.to(index, torch.int64), axis=x.axis(dim))


@converts("unbind.int", is_view=True)
def _unbind(b: Builder, x: Value, dim: int) -> list[Value]:
    return [_select(b, x, dim, i) for i in range(len(b.traced))]


@converts("split.Tensor split_with_sizes unsafe_split.Tensor", is_view=True)
def _split(b: Builder, x: Value, _sizes: object, dim: int) -> list[Value]:
    sizes = [shape_of(part)[dim] for part in b.traced]
    return b.many("Split", len(sizes), x, b.ints(sizes), axis=x.axis(dim))


@converts("cat", takes_empty=True)
def _cat(b: Builder, tensors: Sequence[Value], dim: int) -> Value:
    parts = [b.to(x, b.result.dtype) for x in tensors if 0 not in x.shape]
    require(parts, "a tensor is empty")
    return b("concat", *parts, axis=dim) if len(parts) > 1 else parts[0]


@converts("stack")
def _stack(b: Builder, tensors: Sequence[Value], dim: int) -> Value:
    return b("stack", *(b.to(x, b.result.dtype) for x in tensors), axis=dim)


@converts("repeat")
def _repeat(b: Builder, x: Value, repeats: Sequence[Size]) -> Value:
    require(repeats, "its tensor has no axes")
    return b("Tile", b.reshaped(x, [1] * (len(repeats) - x.rank) + list(x.shape)), b.ints(repeats))


@converts("flip")
def _flip(b: Builder, x: Value, dims: Sequence[int]) -> Value:
    for axis in map(x.axis, dims):
        x = Value(sliced(b, x, axis, -1, -_END, -1).number, x.dtype, x.shape)
    return x


@converts("roll")
def _roll(b: Builder, x: Value, shifts: Sequence[Size], dims: Sequence[int]) -> Value:
    require(dims, "it rolls a flattened tensor")
    y = x
    for shift, axis in zip(shifts, map(x.axis, dims), strict=True):
        if (cut := -shift % x.shape[axis]) != 0:
            y = b("concat", sliced(b, y, axis, cut, _END), sliced(b, y, axis, 0, cut), axis=axis)
    return y


def _padded(b: Builder, x: Value, pads: Sequence[Size], mode: str, value: Any = None) -> Value:
    """PyTorch lists the start and the end of the last axis first."""
    require(x.rank, "its tensor has no axes")
    if all(pad == 0 for pad in pads):
        return x
    pads = [*pads, *[0] * (2 * x.rank - len(pads))]
    return b("Pad", *b.own(x), b.ints(pads[-2::-2] + pads[::-2]), *b.own(value), mode=mode)


@converts("constant_pad_nd")
def _constant_pad(b: Builder, x: Value, pads: Sequence[Size], value: Any) -> Value:
    return _padded(b, x, pads, "constant", value)


@converts(
    " ".join(
        f"{kind}_pad{n}d" for kind, n in itertools.product(["reflection", "replication"], "123")
    )
)
def _edge_pad(b: Builder, x: Value, pads: Sequence[Size]) -> Value:
    require(min(fixed(*pads)) >= 0, "it crops")
    return _padded(b, x, pads, "reflect" if "reflection" in str(b.node.target) else "edge")


@converts("slice_backward")
def _slice_backward(
    b: Builder, dy: Value, sizes: Sequence[Size], dim: int, start: Size, _end: Size, step: Size
) -> Value:
    require(step == 1, "it has a step")
    axis, (start,) = dy.axis(dim), fixed(start)
    before = start if start >= 0 else max(start + fixed(sizes[axis])[0], 0)
    return _padded(
        b,
        dy,
        [0, 0] * (dy.rank - 1 - axis) + [before, sizes[axis] - dy.shape[axis] - before],
        "constant",
        0,
    )


@converts("select_backward")
def _select_backward(b: Builder, dy: Value, sizes: Sequence[Size], dim: int, index: Size) -> Value:
    shape = list(sizes)
    shape[dim] = 1
    return _slice_backward(b, b.reshaped(dy, shape), sizes, dim, index, None, 1)


@converts("pixel_shuffle")
def _pixel_shuffle(b: Builder, x: Value, factor: int) -> Value:
    require(x.rank == 4, "its tensor is not a batch of images")
    return b("DepthToSpace", x, blocksize=factor, mode="CRD")


@converts("tril triu")
def _triangle(b: Builder, x: Value, diagonal: Size) -> Value:
    return b(
        "Trilu", *b.own(x), b.to(diagonal, torch.int64), upper=int("triu" in str(b.node.target))
    )


@converts("zeros zeros_like new_zeros")
def _zeros(b: Builder, *_: object) -> Value:
    return b.full(b.shape, 0)


@converts("ones ones_like new_ones")
def _ones(b: Builder, *_: object) -> Value:
    return b.full(b.shape, 1)


@converts("full full_like fill.Scalar")
def _full(b: Builder, _like: object, value: Any, *_: object) -> Value:
    return b.full(b.shape, value)


@converts("new_full")
def _new_full(b: Builder, _like: object, _shape: object, value: Any, *_: object) -> Value:
    return b.full(b.shape, value)


@converts("scalar_tensor")
def _scalar_tensor(b: Builder, value: Any, *_: object) -> Value:
    return b.to(value, b.dtype)


@converts("arange arange.start arange.start_step")
def _arange(b: Builder, *arguments: Any) -> Value:
    numbers = arguments[:-4]  # The others describe the result.
    start, _, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    is_whole = not any(isinstance(number, float) for number in numbers)
    require(is_whole or b.dtype.is_floating_point, "it counts integers in fractions")
    places = b("Range", *(b.to(number, torch.int64) for number in (0, b.shape[0], 1)))
    return b("add", b("mul", b.to(places, torch.int64 if is_whole else torch.float64), step), start)
