"""Gradients of the PyTorch ops, and the tensors whose values they read.

Each op saves what PyTorch's own saves, so a model may change the same tensors in place.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

CONVOLUTIONS = {"conv", "conv_transpose"}
# The gradients of these read the output alone. All but tan's are Oarlock's ops <name>_grad.
FROM_OUTPUT = {"exp", "log_softmax", "relu", "sigmoid", "softmax", "sqrt", "tan", "tanh"}
_READ_NO_OPERAND = FROM_OUTPUT | {"add", "ceil", "floor", "round", "scale", "sign", "sub"}


def reads(name: str, of: int, operand: int) -> bool:
    """Whether the gradient of operand `of` depends on the values of `operand`."""
    if name == "mul" or name in CONVOLUTIONS:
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
    ops = torch.ops.oarlock
    if name == "tan":
        return ops.mul(upstream, ops.scale(ops.mul(output, output), bias=1))
    backward = getattr(ops, f"_{name}_backward")
    return backward(upstream, of, *([output] if name in FROM_OUTPUT else operands), **attributes)
