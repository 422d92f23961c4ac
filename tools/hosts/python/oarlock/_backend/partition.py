"""Rewrites an ATen graph so that it calls parts in place of the ops that Oarlock takes.

Ops join one part until an op that is left needs a result of it. A view belongs to no part: whoever
reads it makes it again from its base, so that results alias each other just as they were traced.
"""

import functools
import operator
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch.fx import Node

from . import converters
from .part import Part
from .report import GraphReport
from .traced import axis_order, evaluate, is_contiguous, is_item, size_of
from .translation import Translation, why_left

# A forward graph has this key in its `meta`. Its outputs from that place on are only saved.
USER_OUTPUTS = "oarlock_user_outputs"


def _name(node: Node) -> str:
    return str(getattr(node.target, "overloadpacket", node.target)).removeprefix("aten.")


def _symbols_of(graph: torch.fx.Graph) -> dict[Any, tuple[Node, int | None]]:
    """Maps each symbol to the input that gives it, and to an axis if that input is a tensor."""
    found: dict[Any, tuple[Node, int | None]] = {}
    for node in graph.find_nodes(op="placeholder"):
        traced = node.meta.get("val")
        if isinstance(traced, torch.SymInt):
            found[size_of(traced)] = node, None
        elif isinstance(traced, torch.Tensor) and not traced.is_nested:
            for axis, size in enumerate(traced.shape):
                found.setdefault(size_of(size), (node, axis))
    return {size: place for size, place in found.items() if getattr(size, "is_Symbol", False)}


class _Rewriter:
    def __init__(self, module: torch.fx.GraphModule, notes: GraphReport) -> None:
        self.module, self.notes = module, notes
        self.symbols = _symbols_of(module.graph)
        self.views: set[Node] = set()
        # These nodes compute a size, which can be worked out from the symbols alone.
        self.sizes: set[Node] = set()
        self.graph = torch.fx.Graph()
        self.copies: dict[Node, Node] = {}

    def sources(self, node: Node) -> set[Node]:
        """Returns the nodes whose memory a node reads, as it is or through views."""
        read = [n for n in node.all_input_nodes if n not in self.sizes]
        return set().union(*(self.sources(n) if n in self.views else {n} for n in read))

    def group(self) -> list[Node | list[Node]]:
        """Returns the nodes that are left, and the lists that become parts, in an order to run."""
        steps: list[Node | list[Node]] = []
        pending: dict[Node, None] = {}
        for node in self.module.graph.nodes:
            traced, is_call = node.meta.get("val"), node.op == "call_function"
            if (
                is_call
                and isinstance(traced, torch.SymInt)
                and not node.is_impure()
                and getattr(size_of(traced), "free_symbols", set()) <= self.symbols.keys()
            ):
                self.sizes.add(node)
                continue
            reason: str | None = ""
            if is_item(node):
                is_view = node.args[0] in self.views
                reason = None if is_view or node.args[0] in pending else ""
            elif is_call:
                reason = why_left(node, self.symbols)
                is_view = reason is None and converters.find(node.target).is_view
            if reason is None:
                self.views.add(node) if is_view else pending.setdefault(node)
                continue
            if reason and not isinstance(traced, torch.SymInt | torch.SymFloat | torch.SymBool):
                self.notes.left.append((_name(node), reason))
            writes = getattr(getattr(node.target, "_schema", None), "is_mutable", False)
            if pending and (
                writes or node.op == "output" or not self.sources(node).isdisjoint(pending)
            ):
                steps.append(list(pending))
                pending = {}
            steps.append(node)
        return steps

    def symbol(self, symbol: Any) -> Node:
        node, axis = self.symbols[symbol]
        given = self.copies[node]
        return given if axis is None else self.graph.call_method("size", (given, axis))

    def copy(self, node: Node) -> Node:
        """Returns the node's counterpart in the new graph. Views and sizes are made on demand."""
        if node in self.sizes and node not in self.copies:
            size = size_of(node.meta["val"])
            symbols = list(getattr(size, "free_symbols", ()))

            @functools.lru_cache(64)
            def computed(*values: int) -> int:
                return evaluate(size, dict(zip(symbols, values, strict=True)))

            self.copies[node] = self.graph.call_function(computed, tuple(map(self.symbol, symbols)))
        if node not in self.copies:
            self.copies[node] = self.graph.node_copy(node, self.for_pytorch)
        return self.copies[node]

    def for_pytorch(self, node: Node) -> Node:
        """Works like `copy`, and undoes the layout in which a forward graph has saved a tensor."""
        traced = node.meta.get("val")
        if self.notes.kind == "backward" and node.op == "placeholder" and is_contiguous(traced):
            return self.graph.call_method("contiguous", (self.copy(node),))
        return self.copy(node)

    def only_saved(self) -> set[Node]:
        """Returns the images that leave the graph only for the backward graph."""
        results = self.module.graph.output_node().args[0]
        first = self.module.meta.get(USER_OUTPUTS, len(results))
        return {
            n
            for n in results[first:]
            if is_contiguous(n.meta.get("val")) and n.meta["val"].dim() == 4
        } - set(results[:first])

    def rewrite(
        self, weights: Collection[Node], flags: tuple[tuple[str, str], ...]
    ) -> torch.fx.Graph:
        steps = self.group()
        exported: set[Node] = set()
        as_traced: set[Node] = set()  # These must have the strides with which they were traced.
        saved = self.only_saved() - self.views
        for step in steps:
            if isinstance(step, list):
                exported |= set().union(*map(self.sources, step)) - set(step)
                continue
            exported |= self.sources(step)
            for read in step.all_input_nodes:
                if read in self.views:
                    as_traced |= self.sources(read)
                elif step.op != "output" or read not in saved:
                    as_traced.add(read)
        for step in steps:
            if not isinstance(step, list):
                self.copy(step)
                continue
            # Convolutions work in channels-last layout, so an image stays in it where it may.
            orders = {
                n: [0, 2, 3, 1] if n in saved - as_traced else axis_order(n.meta["val"])
                for n in step
                if n in exported
            }
            if orders:
                self.add_part(step, orders, weights, flags)
        return self.graph

    def add_part(
        self,
        nodes: list[Node],
        orders: dict[Node, Any],
        weights: Collection[Node],
        flags: tuple[tuple[str, str], ...],
    ) -> None:
        translation = Translation(self.symbols, self.views)
        for node in nodes:
            translation.add(node)
        for node, order in orders.items():
            translation.builder.output(translation.value(node), order)
        names = [_name(node) for node in nodes if not is_item(node)]
        self.notes.parts.append(names)

        def on_refusal(reason: str) -> None:
            self.notes.parts.remove(names)
            self.notes.left += [(name, reason) for name in names]

        part = Part(
            translation,
            orders,
            list(self.symbols),
            weights,
            flags,
            on_refusal,
            self.notes.kind != "inference",
        )

        def run_part(*arguments: Any) -> list[torch.Tensor]:
            return part.run(arguments)

        arguments = (*map(self.copy, translation.inputs), *map(self.symbol, self.symbols))
        results = self.graph.call_function(run_part, arguments)
        for place, node in enumerate(orders):
            self.copies[node] = self.graph.call_function(operator.getitem, (results, place))


def rewrite(
    module: torch.fx.GraphModule,
    weights: Collection[Node],
    flags: tuple[tuple[str, str], ...],
    notes: GraphReport,
) -> Callable[[list[Any]], Any]:
    """Returns a function that does what the module does. `weights` may be packed."""
    graph = _Rewriter(module, notes).rewrite(weights, flags)
    graph.set_codegen(torch.fx.graph._BoxedCodeGen())
    forward: Callable[[list[Any]], Any] = torch.fx.GraphModule(module, graph).forward
    return forward
