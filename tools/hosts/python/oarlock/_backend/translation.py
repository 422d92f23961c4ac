"""Converts the nodes of an ATen graph into one Builder."""

import dataclasses
from collections.abc import Collection
from typing import Any

import torch
from torch.fx import Node

from . import converters
from .builder import DTYPES, Builder, Declined, Value, require
from .traced import arguments_of, axis_order, is_item, shape_of, size_of

_MAX_RANK = 12


def _check_tensor(traced: Any, may_be_empty: bool) -> None:
    require(isinstance(traced, torch.Tensor), "it has a value that is not a tensor")
    require(traced.device.type == "cpu", "a tensor is not on the CPU")
    is_plain = traced.layout == torch.strided and not traced.is_nested and not traced.is_neg()
    require(is_plain, "a tensor is sparse, nested or lazily negated")
    require(traced.dtype in DTYPES, f"Oarlock does not take {traced.dtype}")
    require(traced.dim() <= _MAX_RANK, "a tensor has too many axes")
    require(may_be_empty or 0 not in shape_of(traced), "a tensor is empty")


class Translation:
    """`views` are converted wherever they are read. Any other node that is read is an input."""

    def __init__(self, symbols: Collection[Any], views: Collection[Node]) -> None:
        self.builder = Builder(symbols)
        self.inputs: list[Node] = []
        self._views = views
        self._values: dict[Node, Any] = {}

    def value(self, node: Node) -> Any:
        if node not in self._values:
            if node in self._views:
                self.add(node)
            else:
                self.inputs.append(node)
                self._values[node] = self.builder.input(node.meta["val"])
        return self._values[node]

    def add(self, node: Node) -> None:
        """Converts a node, or raises Declined."""
        if is_item(node):
            self._values[node] = self.value(node.args[0])[node.args[1]]
            return
        converter = converters.find(node.target)

        def operand(given: Node) -> Any:
            traced = given.meta.get("val")
            if isinstance(traced, int | torch.SymInt):
                return size_of(traced)
            _check_tensor(traced, converter.takes_empty)
            return self.value(given)

        traced = node.meta.get("val")
        several = isinstance(traced, list | tuple)
        results = dict(enumerate(traced if several else [traced]))
        if several:
            require(all(map(is_item, node.users)), "its results are used as a list")
            results = {user.args[1]: results[user.args[1]] for user in node.users}
        for result in results.values():
            _check_tensor(result, converter.takes_empty)
            require(
                converter.is_view or axis_order(result) is not None,
                "its result has gaps, or a size that depends on data",
            )
        operands = torch.fx.map_arg(arguments_of(node), operand)
        b = self.builder
        b.traced, b.node = traced, node
        made = converter.convert(b, *operands)
        values = {}
        for i, result in results.items():
            # A converter gives a function for a result that is seldom used, and omits one it lacks.
            require(not several or i < len(made), f"its result {i} is used")
            value = made[i] if several else made
            value = b.to(value if isinstance(value, Value) else value(), result.dtype)
            values[i] = dataclasses.replace(value, shape=shape_of(result))
        self._values[node] = values if several else values[0]


def why_left(node: Node, symbols: Collection[Any]) -> str | None:
    """Returns why PyTorch must run an op, or None if a part can take it."""
    try:
        Translation(symbols, ()).add(node)
    except Declined as reason:
        return str(reason)
    return None
