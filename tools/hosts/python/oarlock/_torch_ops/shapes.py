"""Infers the shape of an op's result. The library needs numbers, and tracing may give symbols."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._torch_context import context, dlpack_type
from .dtypes import BINARY

_Shape = list[Any]
_WINDOWED = {"avg_pool", "conv", "max_pool"}


def _broadcast(x: _Shape, y: _Shape, axis: int) -> _Shape:
    shorter, longer = sorted((x, y), key=len)
    after = 0 if axis < 0 else max(len(longer) - axis - len(shorter), 0)
    return list(torch.broadcast_shapes(longer, (shorter + [1] * after)[: len(longer)]))


def _product(x: _Shape, y: _Shape, attributes: Mapping[str, Any]) -> _Shape:
    rows = [x[-1 if attributes.get("transpose_x") else -2]] if len(x) > 1 else []
    columns = [y[-2 if attributes.get("transpose_y") else -1]] if len(y) > 1 else []
    return [*torch.broadcast_shapes(x[:-2], y[:-2]), *rows, *columns]


def _spatial(name: str, size: Any, stride: int, result_for: Callable[[int], int]) -> Any:
    """Returns the result's size along one axis. The rules for padding only decide a constant."""
    large = 4096 * stride
    if name == "conv_transpose":
        return result_for(large) + (size - large) * stride
    # The size is (size + offset) // stride, and by Hermite's identity this sum is that offset.
    offset = sum(result_for(large + step) - large // stride for step in range(stride))
    return torch.sym_max((size + offset) // stride, 1)


def result_shape(
    name: str,
    tensors: Sequence[torch.Tensor],
    dtypes: Sequence[torch.dtype],
    attributes: Mapping[str, Any],
) -> _Shape:
    shapes = [list(t.shape) for t in tensors]
    examples = [
        [s if isinstance(s, int) else s.node.hint or int(s) for s in shape] for shape in shapes
    ]

    def infer(first: list[int]) -> list[int]:
        types = [
            (*dlpack_type(dtype), shape)
            for dtype, shape in zip(dtypes, [first, *examples[1:]], strict=True)
        ]
        return context().infer(name, attributes, types)

    result: _Shape = infer(examples[0])
    if all(isinstance(size, int) for shape in shapes for size in shape):
        return result
    x = shapes[0]
    if name in BINARY:
        return _broadcast(x, shapes[1], attributes.get("axis", -1))
    if name == "matmul":
        return _product(x, shapes[1], attributes)
    if not name.startswith("conv") and not name.endswith("pool"):
        return x
    channels = len(x) - 1 if attributes.get("data_format") == "NHWC" else 1
    result[0] = x[0]
    if name.endswith("pool"):
        result[channels] = x[channels]
    else:
        # The numbers above hold for any weights of these dims only, so those are fixed.
        for size in shapes[1]:
            int(size)
    if name in _WINDOWED or (name == "conv_transpose" and not attributes.get("output_shape")):
        axes = [axis for axis in range(1, len(x)) if axis != channels]
        for axis, stride in zip(axes, attributes.get("strides") or [1] * len(axes), strict=True):

            def result_for(size: int, axis: int = axis) -> int:
                return infer([*examples[0][:axis], size, *examples[0][axis + 1 :]])[axis]

            result[axis] = _spatial(name, x[axis], stride, result_for)
    return result
