"""Says which ATen ops tracing breaks into others that have converters."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch.nn import functional

aten = torch.ops.aten


@torch.library.custom_op("oarlock::_max_pool_gradient", mutates_args=())
def max_pool_gradient(
    upstream: torch.Tensor,
    x: torch.Tensor,
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    ceil_mode: bool,
) -> torch.Tensor:
    """Needs no indices, so the forward graph does not compute them. Parts take it as it is."""
    window = kernel, stride, padding, dilation, ceil_mode
    _, indices = aten.max_pool2d_with_indices(x, *window)
    return torch.empty_like(x).copy_(
        aten.max_pool2d_with_indices_backward(upstream, x, *window, indices)
    )


max_pool_gradient.register_fake(lambda _upstream, x, *_: torch.empty_like(x))


def _max_pool_backward(upstream: torch.Tensor, x: torch.Tensor, *rest: Any) -> Any:
    return (
        max_pool_gradient(upstream, x, *rest[:-1]) if x.is_cpu and x.dim() == 4 else NotImplemented
    )


def _multi_head_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    _width: int,
    heads: int,
    weight: torch.Tensor,
    bias: torch.Tensor,
    out_weight: torch.Tensor,
    out_bias: torch.Tensor,
    mask: torch.Tensor | None = None,
    need_weights: bool = True,
    _average: bool = True,
    _mask_type: int | None = None,
) -> Any:
    """Stands for the fast path of nn.MultiheadAttention."""
    if mask is not None or need_weights or query.is_nested:
        return NotImplemented
    projections = map(functional.linear, (query, key, value), weight.chunk(3), bias.chunk(3))
    mixed = functional.scaled_dot_product_attention(
        *(p.unflatten(-1, (heads, -1)).transpose(1, 2) for p in projections)
    )
    return functional.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias), None


def _encoder_layer(x: torch.Tensor, width: int, heads: int, *rest: Any) -> Any:
    """Stands for the fast path of nn.TransformerEncoderLayer."""
    projections, (uses_gelu, norm_first, epsilon), norms, dense, masks = (
        rest[:4],
        rest[4:7],
        rest[7:11],
        rest[11:15],
        rest[15:],
    )
    if x.is_nested or (masks and masks[0] is not None):
        return NotImplemented

    def attend(y: torch.Tensor) -> Any:
        return _multi_head_attention(
            y,
            y,
            y,
            width,
            heads,
            projections[0],
            projections[1],
            projections[2],
            projections[3],
            need_weights=False,
        )[0]

    def feed_forward(y: torch.Tensor) -> Any:
        activation = functional.gelu if uses_gelu else functional.relu
        return functional.linear(activation(functional.linear(y, *dense[:2])), *dense[2:])

    for block, norm in (attend, norms[:2]), (feed_forward, norms[2:]):
        if norm_first:
            x = x + block(functional.layer_norm(x, [width], *norm, epsilon))
        else:
            x = functional.layer_norm(x + block(x), [width], *norm, epsilon)
    return x


@functools.cache
def table() -> dict[Any, Callable[..., Any]]:
    names = (
        "addcdiv addcmul glu native_group_norm_backward native_layer_norm_backward "
        "_weight_norm_interface"
    )
    return {
        **get_decompositions([getattr(aten, name) for name in names.split()]),
        aten.max_pool2d_with_indices_backward.default: _max_pool_backward,
        aten._native_multi_head_attention.default: _multi_head_attention,
        aten._transformer_encoder_layer_fwd.default: _encoder_layer,
    }
