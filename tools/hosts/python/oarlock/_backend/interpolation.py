"""Keeps the usual calls of interpolate whole. Tracing would break each into gathers and sums."""

from typing import Any

import torch
from torch.nn import functional

_INTERPOLATE = functional.interpolate


@torch.library.custom_op("oarlock::_resize", mutates_args=())
def resize(
    x: torch.Tensor, sizes: list[int], mode: str, align_corners: bool | None
) -> torch.Tensor:
    return _INTERPOLATE(x, sizes, mode=mode, align_corners=align_corners)


@resize.register_fake
def _(x: torch.Tensor, sizes: list[int], mode: str, align_corners: bool | None) -> torch.Tensor:
    return _INTERPOLATE(x, sizes, mode=mode, align_corners=align_corners)


def _pair(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given] * 2


def _is_differentiated(x: torch.Tensor) -> bool:
    """`resize` has no derivative in either mode, and no rule for torch.func's transforms."""
    return (
        (x.requires_grad and torch.is_grad_enabled())
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad.unpack_dual(x, level=0).tangent is not None
    )


def _interpolate(
    input: torch.Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> torch.Tensor:
    """With a whole factor, or a size in bilinear mode, no rounding decides which pixel is read."""
    if (
        input.dim() == 4
        and input.is_cpu
        and input.dtype == torch.float32
        and not (antialias or _is_differentiated(input))
    ):
        sizes, factors = _pair(size), _pair(scale_factor)
        if (
            size is None
            and mode in ("nearest", "bilinear")
            and all(isinstance(f, int | float) and f % 1 == 0 for f in factors)
        ):
            return resize(
                input,
                [old * int(f) for old, f in zip(input.shape[2:], factors, strict=True)],
                mode,
                align_corners,
            )
        if mode == "bilinear" and all(isinstance(new, int | torch.SymInt) for new in sizes):
            return resize(input, sizes, mode, align_corners)
    return _INTERPOLATE(
        input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    )


def keep_whole(module: torch.fx.GraphModule) -> None:
    """Changes a graph that Dynamo has captured."""
    for node in module.graph.find_nodes(op="call_function", target=_INTERPOLATE):
        node.target = _interpolate
    module.recompile()
