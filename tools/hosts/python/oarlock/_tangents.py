"""Computes forward-mode derivatives of the PyTorch ops from the ops and their gradients."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from . import _gradients


def tangent(
    name: str,
    operands: Sequence[torch.Tensor],
    attributes: Mapping[str, Any],
    output: torch.Tensor,
    of: int,
    change: torch.Tensor,
) -> torch.Tensor:
    """Returns the change of the output when operand `of` changes by `change`."""
    ops = torch.ops.oarlock
    if name in _gradients.CONVOLUTIONS:
        # A convolution is linear in the image and in the weights, and adds the bias to each
        # channel.
        if of < 2:
            pair = (change, operands[1]) if of == 0 else (operands[0], change)
            return getattr(ops, name)(*pair, **attributes)
        axis = output.dim() - 1 if attributes.get("data_format") == "NHWC" else 1
        return ops.add(torch.zeros_like(output), change, axis)
    if name == "log_softmax":
        axis = attributes.get("axis", -1)
        return change - (output.exp() * change).sum(axis, keepdim=True)
    if name == "prelu":
        if of == 1:
            return ops.prelu(operands[0].clamp(max=0), change, **attributes)
    elif len(operands) == 2:
        # Every operand is expanded to the output's shape, so that nothing is broadcast below.
        ones = torch.ones_like(output)
        change, *operands = (ops.mul(ones, t, **attributes) for t in (change, *operands))
    # Without broadcasting the Jacobian is symmetric, so the gradient is also the tangent.
    return _gradients.gradient(name, operands, attributes, output, of, change)
