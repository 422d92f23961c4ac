"""Importing this module adds Oarlock's ops to torch.ops.oarlock, with their gradients.

torch.compile finds the backend "oarlock" without it. docs/hosts/pytorch.md is the guide.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _torch_ops

if TYPE_CHECKING:
    from ._backend.report import Report

__all__ = ["explain"]


def explain(model: Callable[..., Any], /, *arguments: Any, **named: Any) -> "Report":
    """Compiles the model and calls it once. Returns what the backend takes, leaves, and why."""
    from . import _backend  # It imports PyTorch's compiler, which takes a second or two.

    return _backend.explain(model, *arguments, **named)


_torch_ops.register()
