"""Computes forward-mode derivatives of the PyTorch ops from the ops and their gradients."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .._errors import Unsupported
from . import gradients
from .dtypes import NORMS


def _of_norm(
    name: str,
    operands: Sequence[torch.Tensor],
    attributes: Mapping[str, Any],
    of: int,
    change: torch.Tensor,
) -> torch.Tensor:
    op = getattr(torch.ops.oarlock, name)
    x, scale, _, *statistics = operands
    zeros = torch.zeros_like(scale)
    if of in (1, 2):  # A norm is linear in its scale and its bias.
        return op(x, *((change, zeros) if of == 1 else (zeros, change)), *statistics, **attributes)
    if statistics:
        mean, variance = statistics
        if of == 4:
            scale = -0.5 * scale * change / (variance + attributes.get("epsilon", 1e-5))
        x, mean = {0: (change, zeros), 3: (torch.zeros_like(x), change), 4: (x, mean)}[of]
        return op(x, scale, zeros, mean, variance, **attributes)
    # Without the scale, the Jacobian is symmetric. With the scale as its bias, the op spreads it.
    unscaled = gradients.gradient(
        name, [x, torch.ones_like(scale), zeros], attributes, None, 0, change
    )
    return unscaled * op(x, zeros, scale, **attributes)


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
    if name in gradients.CONVOLUTIONS:
        # A convolution is linear in the image and in the weights, and adds the bias to each
        # channel.
        if of < 2:
            pair = (change, operands[1]) if of == 0 else (operands[0], change)
            return getattr(ops, name)(*pair, **attributes)
        axis = output.dim() - 1 if attributes.get("data_format") == "NHWC" else 1
        return ops.add(torch.zeros_like(output), change, axis)
    if name == "matmul" or name in gradients.AVERAGES:  # These are linear in each operand.
        return getattr(ops, name)(*operands[:of], change, *operands[of + 1 :], **attributes)
    if name in NORMS:
        return _of_norm(name, operands, attributes, of, change)
    if name.endswith("max_pool"):
        raise Unsupported(f"oarlock.{name} has no forward-mode derivative")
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
    return gradients.gradient(name, operands, attributes, output, of, change)
