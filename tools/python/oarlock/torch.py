"""Importing this adds Oarlock's ops to torch.ops.oarlock, with their gradients."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from . import _core
from ._errors import InvalidArgument, Unsupported

__all__: list[str] = []

# The families of ops that are offered, by the name of their kernel, and whether each runs under
# strict_math. Without it relu would hide a NaN. A convolution hides none, and would lose Winograd.
_FAMILIES = {
    "activation": True,
    "elementwise": True,
    "softmax": True,
    "im2col": False,
    "col2im": False,
}
_SCHEMA_TYPES = {bool: "bool", int: "int", float: "float", str: "str", list: "int[]"}
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


@functools.cache
def _context(threads: int = 1, strict: bool = False) -> _core.Context:
    options = {"threads": threads, "strict_math": strict, "max_tensor_bytes": 2**47}
    return _core.Context({name: str(value) for name, value in options.items()})


def _type_of(tensor: torch.Tensor) -> tuple[int, int, list[int]]:
    """In DLPack's terms."""
    dtype = tensor.dtype
    if dtype.is_complex or (dtype.is_floating_point and dtype.itemsize < 2):
        raise Unsupported(f"Oarlock has no {dtype}")
    kind = 2 if dtype.is_floating_point else 0 if dtype.is_signed else 1
    code = {torch.bfloat16: 4, torch.bool: 6}.get(dtype, kind)
    return code, 8 * dtype.itemsize, [int(size) for size in tensor.shape]


def _empty(shape: Sequence[int], like: Sequence[torch.Tensor]) -> torch.Tensor:
    """Channels-last if one of `like` is. Tracing needs a rule that knows no kernel."""
    order = torch.contiguous_format
    for t in like:
        if t.device != like[0].device:
            raise InvalidArgument(f"the operands are on {like[0].device} and on {t.device}")
        last = _CHANNELS_LAST.get(t.dim()) if t.dim() == len(shape) else None
        # With one channel or one pixel, only the strides tell.
        if last and t.is_contiguous(memory_format=last) and t.stride(1) < t.stride(2):
            order = last
    return torch.empty(shape, dtype=like[0].dtype, device=like[0].device, memory_format=order)


class _Op:
    """Its arguments are its tensors and `axis`, and then its other attributes by name alone."""

    def __init__(
        self, name: str, strict: bool, least: int, most: int, defaults: dict[str, Any]
    ) -> None:
        self.name = name
        self.strict = strict
        self.most = most
        tensors = [
            f"Tensor {'xyz'[i]}" if i < least else f"Tensor? {'xyz'[i]}=None" for i in range(most)
        ]
        # None stands for Oarlock's own default.
        named = {
            key: f"{_SCHEMA_TYPES[type(value)]}? {key}=None" for key, value in defaults.items()
        }
        axis = [named.pop("axis")] if "axis" in named else []
        arguments = ", ".join(tensors + axis + (["*", *named.values()] if named else []))

        forward, backward = f"oarlock::{name}", f"oarlock::_{name}_backward"
        torch.library.define(forward, f"({arguments}) -> Tensor")
        torch.library.impl(forward, "cpu", self.forward)
        torch.library.register_fake(forward, self.result)
        torch.library.register_autograd(forward, self.differentiate, setup_context=self.save)
        torch.library.define(backward, f"(Tensor upstream, int of, {arguments}) -> Tensor")
        torch.library.impl(backward, "cpu", self.backward)
        torch.library.register_fake(backward, self.gradient)
        torch.library.register_autograd(backward, self.refuse)

    def split(
        self, arguments: Sequence[Any], named: dict[str, Any]
    ) -> tuple[list[torch.Tensor], dict[str, Any]]:
        given = [*zip(["axis"], arguments[self.most :], strict=False), *named.items()]
        tensors = [t for t in arguments[: self.most] if t is not None]
        return tensors, {key: value for key, value in given if value is not None}

    def result(self, *arguments: Any, **named: Any) -> torch.Tensor:
        tensors, attributes = self.split(arguments, named)
        return _empty(
            _context().infer(self.name, attributes, [_type_of(t) for t in tensors]), tensors
        )

    def gradient(
        self, _upstream: torch.Tensor, of: int, *arguments: Any, **_named: Any
    ) -> torch.Tensor:
        return _empty(arguments[of].shape, [arguments[of]])

    def fill(
        self,
        output: torch.Tensor,
        tensors: list[torch.Tensor],
        attributes: dict[str, Any],
        of: int | None,
    ) -> torch.Tensor:
        # PyTorch would take a custom op's tangent for zero.
        if torch.autograd.forward_ad._current_level >= 0:
            raise Unsupported(f"oarlock.{self.name} has no forward-mode derivative")
        context = _context(torch.get_num_threads(), self.strict)
        context.call_into(output, self.name, attributes, [t.detach() for t in tensors], of)
        return output

    def forward(self, *arguments: Any, **named: Any) -> torch.Tensor:
        return self.fill(self.result(*arguments, **named), *self.split(arguments, named), None)

    def backward(
        self, upstream: torch.Tensor, of: int, *arguments: Any, **named: Any
    ) -> torch.Tensor:
        tensors, attributes = self.split(arguments, named)
        return self.fill(
            self.gradient(upstream, of, *arguments), [*tensors, upstream], attributes, of
        )

    def save(
        self,
        ctx: Any,
        inputs: Sequence[Any],
        output: torch.Tensor,
        keyword_only_inputs: dict[str, Any] | None = None,
    ) -> None:
        ctx.save_for_backward(*inputs[: self.most])
        ctx.axis, ctx.named = inputs[self.most :], keyword_only_inputs or {}

    def differentiate(self, ctx: Any, upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        backward = getattr(torch.ops.oarlock, f"_{self.name}_backward")
        return tuple(
            backward(upstream, i, *ctx.saved_tensors, *ctx.axis, **ctx.named) if wanted else None
            for i, wanted in enumerate(ctx.needs_input_grad)
        )

    def refuse(self, _ctx: Any, _upstream: torch.Tensor) -> None:
        raise Unsupported(f"oarlock.{self.name} has no second derivative")


for _name, _kernel, _least, _most, _has_gradient, _defaults in _context().ops():
    if _has_gradient and _kernel in _FAMILIES:
        _Op(_name, _FAMILIES[_kernel], _least, _most, _defaults)
