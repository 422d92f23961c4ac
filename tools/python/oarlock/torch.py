"""Importing this adds Oarlock's ops to torch.ops.oarlock, with their gradients."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from . import _core
from ._errors import Unsupported

__all__: list[str] = []

# The families of ops that are offered, by the name of their kernel.
_FAMILIES = {"activation", "elementwise", "softmax", "im2col", "col2im"}
_SCHEMA_TYPES = {bool: "bool", int: "int", float: "float", str: "str", list: "int[]"}
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


@functools.cache
def _context(threads: int) -> _core.Context:
    return _core.Context({"threads": str(threads)})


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
    last = _CHANNELS_LAST.get(len(shape))
    keep = last and any(
        t.dim() == len(shape) and t.is_contiguous(memory_format=last) and not t.is_contiguous()
        for t in like
    )
    return torch.empty(
        shape,
        dtype=like[0].dtype,
        device=like[0].device,
        memory_format=last if keep else torch.contiguous_format,
    )


class _Op:
    """Its arguments are its tensors, and then its attributes in the order of their names."""

    def __init__(self, name: str, least: int, most: int, defaults: dict[str, Any]) -> None:
        self.name = name
        self.most = most
        self.attributes = list(defaults)
        tensors = [
            f"Tensor {'xyz'[i]}" if i < least else f"Tensor? {'xyz'[i]}=None" for i in range(most)
        ]
        # None stands for Oarlock's own default.
        settings = [f"{_SCHEMA_TYPES[type(value)]}? {key}=None" for key, value in defaults.items()]
        arguments = ", ".join(tensors + settings)

        torch.library.define(f"oarlock::{name}", f"({arguments}) -> Tensor")
        torch.library.impl(f"oarlock::{name}", "cpu", self.forward)
        torch.library.register_fake(f"oarlock::{name}", self.result)
        torch.library.define(
            f"oarlock::_{name}_backward", f"(Tensor upstream, int of, {arguments}) -> Tensor"
        )
        torch.library.impl(f"oarlock::_{name}_backward", "cpu", self.backward)
        torch.library.register_fake(f"oarlock::_{name}_backward", self.gradient)
        torch.library.register_autograd(
            f"oarlock::{name}", self.differentiate, setup_context=self.save
        )
        torch.library.register_autograd(f"oarlock::_{name}_backward", self.refuse)

    def split(self, arguments: Sequence[Any]) -> tuple[list[torch.Tensor], dict[str, Any]]:
        given = zip(self.attributes, arguments[self.most :], strict=False)
        return [t for t in arguments[: self.most] if t is not None], {
            k: v for k, v in given if v is not None
        }

    def result(self, *arguments: Any) -> torch.Tensor:
        tensors, attributes = self.split(arguments)
        return _empty(
            _context(1).infer(self.name, attributes, [_type_of(t) for t in tensors]), tensors
        )

    def gradient(self, _upstream: torch.Tensor, of: int, *arguments: Any) -> torch.Tensor:
        return _empty(arguments[of].shape, [arguments[of]])

    def fill(
        self,
        output: torch.Tensor,
        arguments: Sequence[Any],
        more: list[torch.Tensor],
        of: int | None,
    ) -> torch.Tensor:
        tensors, attributes = self.split(arguments)
        inputs = [t.detach() for t in tensors + more]
        _context(torch.get_num_threads()).call_into(output, self.name, attributes, inputs, of)
        return output

    def forward(self, *arguments: Any) -> torch.Tensor:
        return self.fill(self.result(*arguments), arguments, [], None)

    def backward(self, upstream: torch.Tensor, of: int, *arguments: Any) -> torch.Tensor:
        return self.fill(self.gradient(upstream, of, *arguments), arguments, [upstream], of)

    def save(self, ctx: Any, inputs: Sequence[Any], output: torch.Tensor) -> None:
        ctx.save_for_backward(*inputs[: self.most])
        ctx.settings = inputs[self.most :]

    def differentiate(self, ctx: Any, upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        backward = getattr(torch.ops.oarlock, f"_{self.name}_backward")
        arguments = (*ctx.saved_tensors, *ctx.settings)
        return tuple(
            backward(upstream, i, *arguments) if wanted else None
            for i, wanted in enumerate(ctx.needs_input_grad)
        )

    def refuse(self, _ctx: Any, _upstream: torch.Tensor) -> None:
        raise Unsupported(f"oarlock.{self.name} has no second derivative")


for _name, _kernel, _least, _most, _has_gradient, _defaults in _context(1).ops():
    if _has_gradient and _kernel in _FAMILIES:
        _Op(_name, _least, _most, _defaults)
