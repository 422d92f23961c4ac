"""Gives the ops PyTorch's rules for dtypes: promotion, Python numbers and autocast."""

from collections.abc import Sequence
from typing import Any

import torch

from .library import LIBRARY

BINARY = {"add", "div", "max", "min", "mul", "pow", "sub"}
NORMS = {"batch_norm", "group_norm", "instance_norm", "layer_norm"}
AUTOCAST = {"attention", "conv", "conv_transpose", "matmul", "prelu"}
_GIVE_FLOATS = {
    *("acos", "acosh", "asin", "asinh", "atan", "atanh", "cos", "cosh", "div", "erf"),
    *("exp", "log", "scale", "sigmoid", "sin", "sinh", "sqrt", "tan", "tanh"),
}
_ROUNDING = {"ceil", "floor", "round"}


def result_dtype(name: str, operands: Sequence[Any]) -> torch.dtype:
    dtype = torch.result_type(*operands) if name in BINARY else operands[0].dtype
    is_whole = not (dtype.is_floating_point or dtype.is_complex)
    return torch.get_default_dtype() if is_whole and name in _GIVE_FLOATS else dtype


def working_dtype(name: str, operands: Sequence[Any]) -> torch.dtype | None:
    """Returns the dtype to cast all operands to, or None if the op takes them as given."""
    dtype = result_dtype(name, operands)
    if dtype == torch.bool and name in BINARY - {"sub"}:
        return torch.uint8
    if name in _ROUNDING and not dtype.is_floating_point and dtype.itemsize < 8:
        return torch.float64
    if name not in BINARY | NORMS | _GIVE_FLOATS or all(
        getattr(x, "dtype", None) == dtype for x in operands
    ):
        return None
    # A number or a norm's f32 parameters are not rounded to the half precision of the result.
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


def _widest(number: Any, device: torch.device) -> torch.Tensor:
    """A cast of the result wraps or overflows as PyTorch's ops do, where torch.full would raise."""
    dtype = torch.float64 if isinstance(number, float | torch.SymFloat) else torch.int64
    return torch.full((), number, dtype=dtype, device=device)


def define_number_overloads(name: str, rest: str) -> None:
    """Lets either operand of a binary op be a Python number. `rest` declares its attributes."""

    def call(x: Any, y: Any, *more: Any, **named: Any) -> torch.Tensor:
        dtype, device = working_dtype(name, (x, y)), (x if torch.is_tensor(x) else y).device
        tensors = [(t if torch.is_tensor(t) else _widest(t, device)).to(dtype) for t in (x, y)]
        return (
            getattr(torch.ops.oarlock, name)
            .default(*tensors, *more, **named)
            .to(result_dtype(name, (x, y)))
        )

    for overload, operands in (
        ("Scalar", "Tensor x, Scalar y"),
        ("Scalar_Tensor", "Scalar x, Tensor y"),
    ):
        LIBRARY.define(f"{name}.{overload}({operands}, {rest}) -> Tensor")
        LIBRARY.impl(f"{name}.{overload}", call, "CompositeImplicitAutograd")


def define_autocast(name: str) -> None:
    """Has the op run in autocast's lower precision, as PyTorch's own products do."""

    def lowered(x: Any) -> Any:
        is_eligible = torch.is_tensor(x) and x.is_floating_point() and x.dtype != torch.float64
        return x.to(torch.get_autocast_dtype("cpu")) if is_eligible else x

    def call(*arguments: Any, **named: Any) -> torch.Tensor:
        with torch._C._ExcludeDispatchKeyGuard(torch.DispatchKeySet(torch.DispatchKey.AutocastCPU)):
            return getattr(torch.ops.oarlock, name).default(*map(lowered, arguments), **named)

    LIBRARY.impl(name, call, "AutocastCPU")
