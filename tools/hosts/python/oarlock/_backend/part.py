"""Runs one part of a graph as a session."""

import functools
import logging
import threading
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.fx import Node
from torch.utils.dlpack import to_dlpack

from .. import _core, _torch_context
from .._errors import InvalidArgument, Unsupported
from .traced import evaluate, is_contiguous, size_of
from .translation import Translation
from .watch import Watch

_LARGEST_SIZE = 2**40


def _tensor_of(result: Any, axes: Sequence[int]) -> torch.Tensor:
    if isinstance(result, tuple):
        return torch.from_numpy(result[0].transpose(axes)).view(torch.bfloat16)
    return torch.from_numpy(result.transpose(axes))


def _is_worth_packing(node: Node) -> bool:
    """A table that is only looked up is read where it lies, and so need not be watched."""
    return any(user.target != torch.ops.aten.embedding.default for user in node.users)


class _Packed:
    """The session for one set of weight tensors. One graph may serve several modules."""

    def __init__(self, weights: Sequence[torch.Tensor], forget: Callable[[object], object]) -> None:
        self.references = [weakref.ref(weight, forget) for weight in weights]
        self.watch = Watch()
        self.session: _core.Session | None = None
        self.changed_last_time = False


class Part:
    """Takes the tensors of `translation.inputs`, and then a number for each of `symbols`."""

    def __init__(
        self,
        translation: Translation,
        orders: Mapping[Node, Sequence[int]],
        symbols: Sequence[Any],
        weights: Collection[Node],
        flags: tuple[tuple[str, str], ...],
        on_refusal: Callable[[str], None],
        trains: bool,
    ) -> None:
        self._builder, self._inputs = translation.builder, translation.inputs
        self._outputs, self._symbols, self._flags = list(orders), symbols, flags
        self._axes = [np.argsort(order).tolist() for order in orders.values()]
        is_weight = [node in weights and _is_worth_packing(node) for node in self._inputs]
        self._weights = [i for i, flag in enumerate(is_weight) if flag]
        self._others = [i for i, flag in enumerate(is_weight) if not flag]
        self._lock = threading.Lock()
        self._packed: dict[tuple[int, ...], _Packed] = {}
        self._unpacked = functools.cache(
            lambda context: _core.Session(self._builder.program(context))
        )
        self._sizes = functools.lru_cache(64)(self._carriers)
        self._lease = _core.RecyclerLease() if trains else None
        self._on_refusal, self._is_refused = on_refusal, False

    def _carriers(self, numbers: Sequence[int]) -> list[Any]:
        """Returns the empty arrays whose dims give the program its sizes."""
        symbols = dict(zip(self._symbols, numbers, strict=True))
        sizes = [evaluate(size, symbols) for size in self._builder.sizes]
        if any(abs(size) > _LARGEST_SIZE for size in sizes):
            raise Unsupported("a dynamic integer is too large to be a size")
        return [np.empty((0, max(size, 0), max(-size, 0)), np.int64) for size in sizes]

    def _session_with(
        self, weights: Sequence[torch.Tensor], context: _core.Context
    ) -> _core.Session | None:
        """Returns a session that has these weights packed, or None while they keep changing."""
        key = id(context), *map(id, weights)
        all_packed = self._packed
        if key not in all_packed:
            all_packed[key] = _Packed(weights, lambda _: all_packed.pop(key, None))
        packed = all_packed[key]
        is_first = packed.watch.is_new
        changed = not is_first and packed.watch.has_changed(weights, context)
        keeps_changing = changed and packed.changed_last_time
        packed.changed_last_time = changed
        if changed:
            packed.session = None
        if packed.session is None and not keeps_changing:
            program = self._builder.program(context)
            for place, weight in zip(self._weights, weights, strict=True):
                # The alias keeps the memory alive, but not the weight, whose end must be noticed.
                program.make_constant(str(place), to_dlpack(weight.detach()))
            packed.watch.has_changed(weights, context)
            packed.session = _core.Session(program)
        return packed.session

    def run(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        if not self._is_refused:
            try:
                return self._run_session(arguments)
            except (InvalidArgument, Unsupported) as error:
                # PyTorch raises its own error for faulty data, such as an index out of range.
                results = self._run_in_pytorch(arguments)
                with self._lock:
                    if not self._is_refused:
                        logging.getLogger("oarlock").warning("PyTorch now runs a part: %s", error)
                        self._on_refusal(f"Oarlock refused the part when it ran ({error})")
                    self._is_refused = True
                    self._packed.clear()
                return results
        return self._run_in_pytorch(arguments)

    def _run_session(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        context = _torch_context.context(self._flags, recycles=self._lease is not None)
        count = len(self._inputs)
        with self._lock:
            weights = [arguments[i] for i in self._weights]
            session = self._session_with(weights, context) if weights else None
        inputs = [to_dlpack(arguments[i]) for i in (self._others if session else range(count))]
        results = (session or self._unpacked(context)).run(
            inputs + self._sizes(arguments[count:]), None, [], None
        )
        return [*map(_tensor_of, results, self._axes)]

    def _run_in_pytorch(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        symbols = dict(zip(self._symbols, arguments[len(self._inputs) :], strict=True))
        values = {
            node: given.contiguous() if is_contiguous(node.meta["val"]) else given
            for node, given in zip(self._inputs, arguments, strict=False)
        }
        needed, pending = set(), list(self._outputs)
        while pending:
            node = pending.pop()
            if isinstance(traced := node.meta.get("val"), int | torch.SymInt):
                values[node] = evaluate(size_of(traced), symbols)
            elif node not in values and node not in needed:
                needed.add(node)
                pending += node.all_input_nodes
        for node in sorted(needed):
            given, named = torch.fx.map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = node.target(*given, **named)
        return [values[node] for node in self._outputs]
