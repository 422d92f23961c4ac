"""Computes the gradients of the PyTorch ops, and says which tensors they need saved.

Each op saves what PyTorch's own saves, so a model may change the same tensors in place.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .dtypes import NORMS

CONVOLUTIONS = {"conv", "conv_transpose"}
AVERAGES = {"adaptive_avg_pool", "avg_pool", "global_avg_pool"}
# The gradients of these ops read only the output. Each is Oarlock's op <name>_grad, except for
# tan's, which `gradient` composes.
FROM_OUTPUT = {"exp", "log_softmax", "relu", "sigmoid", "softmax", "sqrt", "tan", "tanh"}
_READ_NO_OPERAND = (
    FROM_OUTPUT | {"add", "ceil", "floor", "round", "scale", "sign", "sub"} | AVERAGES
)


def reads(name: str, of: int, operand: int) -> bool:
    """Returns whether the gradient of operand `of` depends on the values of `operand`."""
    if name in NORMS:
        return operand != 2
    if name in ("matmul", "mul") or name in CONVOLUTIONS:
        return {of, operand} == {0, 1}
    if name == "div":
        return 1 in (of, operand)
    return name not in _READ_NO_OPERAND


def gradient(
    name: str,
    operands: Sequence[torch.Tensor],
    attributes: Mapping[str, Any],
    output: torch.Tensor | None,
    of: int,
    upstream: torch.Tensor,
) -> torch.Tensor:
    """Returns the gradient with respect to operand `of`."""
    ops = torch.ops.oarlock
    if name == "tan":
        return ops.mul(upstream, ops.scale(ops.mul(output, output), bias=1))
    backward = getattr(ops, f"_{name}_backward")
    return backward(upstream, of, *([output] if name in FROM_OUTPUT else operands), **attributes)
