"""Reads what tracing has recorded about the nodes of an ATen graph."""

import operator
from collections.abc import Mapping
from typing import Any

import sympy
import torch
from torch.fx import Node

# A size is a number, or an expression in the symbols that stand for dynamic dims.
Size = Any


def size_of(traced: int | torch.SymInt) -> Size:
    """Turns a traced size into one that can be compared without adding a guard to the graph."""
    if isinstance(traced, int):
        return traced
    expression = traced.node.expr
    return int(expression) if expression.is_number else expression


def shape_of(tensor: torch.Tensor) -> list[Size]:
    return [size_of(size) for size in tensor.shape]


def evaluate(size: Size, symbols: Mapping[Any, int]) -> int:
    return int(sympy.sympify(size).xreplace({s: sympy.Integer(v) for s, v in symbols.items()}))


def _example(traced: Any) -> Any:
    return traced if isinstance(traced, int) else traced.node.hint


def axis_order(tensor: torch.Tensor) -> list[int] | None:
    """Returns the axes from the outermost in memory to the innermost, or None if there are gaps."""
    shape, strides = [*map(_example, tensor.shape)], [*map(_example, tensor.stride())]
    if None in shape or None in strides or _example(tensor.storage_offset()) != 0:
        return None
    axes = list(range(len(shape)))
    for order in axes, sorted(axes, key=lambda axis: -strides[axis]):
        step = 1
        for axis in reversed(order):
            if shape[axis] > 1 and strides[axis] != step:
                break
            step *= max(shape[axis], 1)
        else:
            return order
    return None


def is_contiguous(traced: object) -> bool:
    return isinstance(traced, torch.Tensor) and axis_order(traced) == list(range(traced.dim()))


def is_item(node: Node) -> bool:
    """Returns whether the node picks one result of an op that has several."""
    return node.target is operator.getitem


def arguments_of(node: Node) -> list[Any]:
    """Returns all arguments of an op in the order of its schema, with the defaults filled in."""
    rest = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(a.name, a.default_value) for a in rest)]
