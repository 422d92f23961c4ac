"""The engines of with_pytorch.py. A model is built from its name, with seeded weights."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import peers
import timm
import torch
import torch._inductor.config
import torchvision
import transformers
from torch import nn

ENCODERS: dict[str, dict[str, Any]] = {
    "albert": {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12},
    "bert": {},
    "distilbert": {},
    "electra": {},
    "mpnet": {},
}


def _model(name: str) -> nn.Module:
    library, _, own = name.partition("/")
    torch.manual_seed(0)
    if library == "transformers":
        return transformers.AutoModel.from_config(
            transformers.AutoConfig.for_model(own, **ENCODERS[own])
        )
    model = timm.create_model(own) if library == "timm" else torchvision.models.get_model(own)
    # One step of training gives the batch norms statistics under which no signal dies away.
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model(torch.randn(4, 3, 224, 224))
    return model


def _load(
    compiler: Callable[[nn.Module], Any], layout: Any, name: str, threads: int
) -> peers.Runner:
    """A run is one step of training if the feed has labels, and then gives the loss."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(threads)
    model = _model(name).to(memory_format=layout)

    def bind(feed: dict[str, Any]) -> Callable[[], Any]:
        x, trains = torch.from_numpy(feed["x"]), "labels" in feed
        x = x.contiguous(memory_format=layout) if x.dim() == 4 else x
        torch._inductor.config.freezing = not trains
        optimizer = torch.optim.SGD(model.train(trains).parameters(), 1e-6)
        function = functools.cache(lambda: compiler(model))

        @torch.no_grad()
        def infer() -> Any:
            result = function()(x)
            return (result if torch.is_tensor(result) else result[0]).numpy()

        def step() -> Any:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(function()(x), torch.from_numpy(feed["labels"]))
            loss.backward()
            optimizer.step()
            return loss.item()

        return step if trains else infer

    return bind


def _with_oarlock(model: nn.Module) -> Any:
    # The benchmarks do not install the package, so PyTorch cannot find its entry point.
    from oarlock._backend import compile_graph

    return torch.compile(model, backend=compile_graph)


backend = functools.partial(_load, _with_oarlock, torch.contiguous_format)
inductor = functools.partial(_load, torch.compile, torch.contiguous_format)
eager = functools.partial(_load, lambda model: model, torch.contiguous_format)
inductor_last = functools.partial(_load, torch.compile, torch.channels_last)
eager_last = functools.partial(_load, lambda model: model, torch.channels_last)
