"""The backend of torch.compile. docs/hosts/pytorch.md is the guide.

AOTAutograd gives graphs of ATen ops without side effects. partition.py replaces what it can of each
by parts, which builder.py and converters/ turn into programs, and part.py runs.
"""

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import default_partition

from .. import _torch_context
from .._session import as_flags
from . import decompositions, interpolation, partition
from .report import GraphReport, Report


def _split(joint: torch.fx.GraphModule, inputs: Any, *, num_fwd_outputs: int, **more: Any) -> Any:
    """Splits a training graph in two, and notes which results only the backward graph reads."""
    forward, backward = default_partition(joint, inputs, num_fwd_outputs=num_fwd_outputs, **more)
    forward.meta[partition.USER_OUTPUTS] = num_fwd_outputs
    return forward, backward


def _weights_of(module: torch.fx.GraphModule) -> set[torch.fx.Node]:
    """Returns the parameters and buffers that the graph does not change, and its constants."""
    inputs = module.graph.find_nodes(op="placeholder")
    traced = getattr(torch._guards.TracingContext.try_get(), "fw_metadata", None)
    places = (
        set(traced.static_input_indices) - set(traced.mutated_inp_runtime_indices) if traced else ()
    )
    return {inputs[i] for i in places} | {n for n in module.graph.nodes if n.op == "get_attr"}


def compile_graph(
    module: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, object] | None = None,
    report: Report | None = None,
) -> Callable[..., Any]:
    """Compiles a graph that Dynamo has captured. `mode` is Inductor's, and changes nothing here."""
    flags = tuple(sorted(as_flags(options or {}).items()))
    _torch_context.context(flags)  # A wrong option is reported now.

    def compile_aten(kind: str, graph: torch.fx.GraphModule, _inputs: object) -> Any:
        notes = GraphReport(kind)
        weights = _weights_of(graph) if kind == "inference" else set()
        compiled = partition.rewrite(graph, weights, flags, notes)
        if report is not None:
            report.graphs.append(notes)

        def run(arguments: list[Any]) -> Any:
            return compiled(arguments)

        # The compiled function empties its list of arguments, so that each can be freed early.
        run._boxed_call = True  # type: ignore[attr-defined]
        return run

    if isinstance(module, torch.fx.GraphModule):
        interpolation.keep_whole(module)
    compiled: Callable[..., Any] = aot_autograd(
        inference_compiler=functools.partial(compile_aten, "inference"),
        fw_compiler=functools.partial(compile_aten, "forward"),
        bw_compiler=functools.partial(compile_aten, "backward"),
        partition_fn=_split,
        decompositions=decompositions.table(),
        keep_inference_input_mutations=False,
    )(module, example_inputs)
    return compiled


def explain(model: Callable[..., Any], /, *arguments: Any, **named: Any) -> Report:
    report = Report()

    # PyTorch limits how often it compiles one function, and this leaves the model's share unused.
    def call() -> Any:
        return model(*arguments, **named)

    with (
        torch._dynamo.config.patch(
            recompile_limit=sys.maxsize, accumulated_recompile_limit=sys.maxsize
        ),
        torch._functorch.config.patch(force_non_lazy_backward_lowering=True),
    ):
        torch.compile(
            call, backend=functools.partial(compile_graph, report=report), dynamic=False
        )()
    return report
