"""Registers an op of the library with PyTorch, with its derivatives."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch.autograd import forward_ad

from .._errors import InvalidArgument, Unsupported
from .._torch_context import context
from . import dtypes, gradients, shapes, tangents
from .library import LIBRARY

_TENSORS = ("x", "y", "z", "mean", "variance")
_SCHEMA_TYPES = {bool: "bool", int: "int", float: "float", str: "str", list: "int[]"}
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def _format_of(tensor: torch.Tensor) -> torch.memory_format:
    last = _CHANNELS_LAST.get(tensor.dim())
    # A tensor with one channel or one pixel is contiguous in both formats, so the strides decide.
    if last and tensor.is_contiguous(memory_format=last) and tensor.stride(1) < tensor.stride(2):
        return last
    return torch.contiguous_format


def _empty(shape: Sequence[int], like: Sequence[torch.Tensor], dtype: torch.dtype) -> torch.Tensor:
    """Allocates a result, which is channels-last if a tensor of its rank in `like` is.

    The rule does not depend on the kernel, because tracing must predict the layout without one.
    """
    order = torch.contiguous_format
    for t in like:
        if t.device != like[0].device:
            raise InvalidArgument(f"the operands are on {like[0].device} and on {t.device}")
        if t.dim() == len(shape) and order == torch.contiguous_format:
            order = _format_of(t)
    return torch.empty(shape, dtype=dtype, device=like[0].device, memory_format=order)


def unpack_dual(argument: Any) -> tuple[Any, torch.Tensor | None]:
    """Returns the primal and the tangent of an argument. The tangent is None if it has none."""
    if not isinstance(argument, torch.Tensor) or argument.is_inference():
        return argument, None
    # Forward mode has only level 0. It is named here because compiled code enters it without
    # telling forward_ad.
    primal, tangent = forward_ad.unpack_dual(argument, level=0)
    return (argument, None) if tangent is None else (primal, tangent)


def _check_slopes(x: torch.Tensor, slope: torch.Tensor, attributes: dict[str, Any]) -> None:
    """Refuses a call of prelu that a user of PyTorch could misread.

    PyTorch lays a vector of slopes along axis 1, and Oarlock by default along the last axis.
    """
    ambiguous = x.dim() > 2 and slope.dim() == 1 and slope.numel() > 1
    if ambiguous and "mode" not in attributes and attributes.get("data_format") != "NHWC":
        raise InvalidArgument(
            'prelu needs a mode for a vector of slopes: mode="channel" for axis 1, as in PyTorch, '
            'or mode="broadcast" for the last axis'
        )


class Op:
    """Registers one op with PyTorch, together with its private `_<name>_backward` op.

    The op takes its tensors and `axis` by position, and its other attributes by keyword only.
    """

    def __init__(self, name: str, least: int, most: int, defaults: dict[str, Any]) -> None:
        self.name = name
        self.most = most
        tensors = [
            f"Tensor {_TENSORS[i]}" if i < least else f"Tensor? {_TENSORS[i]}=None"
            for i in range(most)
        ]
        # Every attribute defaults to None, which selects Oarlock's own default.
        named = {
            key: f"{_SCHEMA_TYPES[type(value)]}? {key}=None" for key, value in defaults.items()
        }
        axis = [named.pop("axis")] if "axis" in named else []
        arguments = ", ".join(tensors + axis + (["*", *named.values()] if named else []))

        self.register(
            f"{name}({arguments})", self.forward, self.result, _Reverse, self.with_tangent
        )
        backward = f"_{name}_backward(Tensor upstream, int of, {arguments})"
        self.register(backward, self.backward, self.gradient, _NoReverse, self.refuse)
        if name in dtypes.BINARY:
            dtypes.define_number_overloads(name, *axis)
        if name in dtypes.AUTOCAST:
            dtypes.define_autocast(name)

    def register(
        self,
        signature: str,
        kernel: Callable[..., torch.Tensor],
        fake: Callable[..., torch.Tensor],
        reverse_mode: type[torch.autograd.Function],
        forward_mode: Callable[..., torch.Tensor],
    ) -> None:
        """Defines an op with its CPU kernel, its fake kernel for tracing, and its derivatives."""
        op = LIBRARY.define(f"{signature} -> Tensor")
        LIBRARY.impl(op, kernel, "CPU")
        torch.library.register_fake(f"oarlock::{op}", fake, lib=LIBRARY)
        overload = getattr(torch.ops.oarlock, op).default
        autograd = functools.partial(self.autograd, overload, reverse_mode, forward_mode)
        LIBRARY.impl(op, autograd, "Autograd")

    def split(
        self, arguments: Sequence[Any], named: dict[str, Any]
    ) -> tuple[list[torch.Tensor], dict[str, Any]]:
        """Separates a call's arguments into tensors and attributes, leaving out each None."""
        given = [*zip(["axis"], arguments[self.most :], strict=False), *named.items()]
        tensors = [t for t in arguments[: self.most] if t is not None]
        return tensors, {key: value for key, value in given if value is not None}

    def result(self, *arguments: Any, **named: Any) -> torch.Tensor:
        """Allocates the op's result without computing it. This is also the fake kernel."""
        tensors, attributes = self.split(arguments, named)
        if self.name == "prelu":
            _check_slopes(tensors[0], tensors[1], attributes)
        working = dtypes.working_dtype(self.name, tensors)
        shape = shapes.result_shape(
            self.name, tensors, [working or t.dtype for t in tensors], attributes
        )
        return _empty(shape, tensors, dtypes.result_dtype(self.name, tensors))

    def promoted(self, arguments: Sequence[Any], named: dict[str, Any]) -> torch.Tensor | None:
        """Runs the op between casts if its operands need those, and otherwise returns None."""
        tensors, _ = self.split(arguments, named)
        if (working := dtypes.working_dtype(self.name, tensors)) is None:
            return None
        cast = [x.to(working) if torch.is_tensor(x) else x for x in arguments]
        return (
            getattr(torch.ops.oarlock, self.name)
            .default(*cast, **named)
            .to(dtypes.result_dtype(self.name, tensors))
        )

    def gradient(
        self, _upstream: torch.Tensor, of: int, *arguments: Any, **_named: Any
    ) -> torch.Tensor:
        """Allocates the gradient of operand `of`. This is also the backward op's fake kernel."""
        return _empty(arguments[of].shape, [arguments[of]], arguments[of].dtype)

    def fill(
        self,
        output: torch.Tensor,
        op: str,
        tensors: list[torch.Tensor],
        attributes: dict[str, Any],
        of: int | None = None,
    ) -> torch.Tensor:
        """Has Oarlock write the op's result to `output`, or the gradient of operand `of`."""
        context().call_into(output, op, attributes, [t.detach() for t in tensors], of)
        return output

    def forward(self, *arguments: Any, **named: Any) -> torch.Tensor:
        if (promoted := self.promoted(arguments, named)) is not None:
            return promoted
        return self.fill(self.result(*arguments, **named), self.name, *self.split(arguments, named))

    def backward(
        self, upstream: torch.Tensor, of: int, *arguments: Any, **named: Any
    ) -> torch.Tensor:
        tensors, attributes = self.split(arguments, named)
        result = self.gradient(upstream, of, *arguments)
        if self.name in gradients.FROM_OUTPUT:
            return self.fill(result, f"{self.name}_grad", [*tensors, upstream], attributes)
        return self.fill(result, self.name, [*tensors, upstream], attributes, of)

    def autograd(
        self,
        overload: Callable[..., torch.Tensor],
        reverse_mode: type[torch.autograd.Function],
        forward_mode: Callable[..., torch.Tensor],
        /,
        *arguments: Any,
        **named: Any,
    ) -> torch.Tensor:
        """Dispatches a call to forward mode, to reverse mode or straight to the kernel.

        torch.library.register_autograd cannot do this, because it treats every tangent as zero.
        """
        if reverse_mode is _Reverse and (promoted := self.promoted(arguments, named)) is not None:
            return promoted
        primals, changes = zip(*map(unpack_dual, arguments), strict=True)
        if any(change is not None for change in changes):
            return forward_mode(primals, changes, named)

        def compute() -> torch.Tensor:
            with torch._C._AutoDispatchBelowAutograd():
                return overload(*arguments, **named)

        if torch.is_grad_enabled() and any(getattr(a, "requires_grad", False) for a in arguments):
            return reverse_mode.apply(self, compute, named, *arguments)
        return compute()

    def with_tangent(
        self, primals: Sequence[Any], changes: Sequence[Any], named: dict[str, Any]
    ) -> torch.Tensor:
        """Runs the op in forward mode, and returns a dual tensor."""
        output = getattr(torch.ops.oarlock, self.name)(*primals, **named)
        if output.requires_grad:
            # A gradient taken while forward mode is still active would need a tangent of its own,
            # which is a second derivative. The probe keeps its tangent for just that long.
            probe = forward_ad.make_dual(torch.zeros(()), torch.zeros(()), level=0)
            output.register_hook(lambda _: None if unpack_dual(probe)[1] is None else self.refuse())
        tensors, attributes = self.split(primals, named)
        terms = (
            tangents.tangent(self.name, tensors, attributes, output, of, change.to(output.dtype))
            for of, change in enumerate(changes)
            if change is not None
        )
        return forward_ad.make_dual(output, functools.reduce(torch.add, terms), level=0)

    def refuse(self, *_: object) -> NoReturn:
        raise Unsupported(f"oarlock.{self.name} has no second derivative")


class _Reverse(torch.autograd.Function):
    """The autograd function of an op. It saves only the tensors that the gradients read."""

    @staticmethod
    def forward(
        ctx: Any,
        op: Op,
        compute: Callable[[], torch.Tensor],
        named: dict[str, Any],
        *arguments: Any,
    ) -> torch.Tensor:
        output = compute()
        tensors, ctx.attributes = op.split(arguments, named)
        ctx.name = op.name
        ctx.wanted = [of for of, t in enumerate(tensors) if t.requires_grad]
        ctx.forms = [(t.shape, _format_of(t)) for t in tensors]
        ctx.save_for_backward(
            output if op.name in gradients.FROM_OUTPUT else None,
            *(
                t if any(gradients.reads(op.name, of, i) for of in ctx.wanted) else None
                for i, t in enumerate(tensors)
            ),
        )
        return output

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        output, *saved = ctx.saved_tensors  # Under checkpointing, these can be unpacked only once.
        # The gradient reads only the shape and the layout of an operand that was not saved.
        like = {"dtype": upstream.dtype, "device": upstream.device}
        operands = [
            torch.empty(shape, memory_format=order, **like) if t is None else t
            for t, (shape, order) in zip(saved, ctx.forms, strict=True)
        ]
        found = {
            of: gradients.gradient(ctx.name, operands, ctx.attributes, output, of, upstream)
            for of in ctx.wanted
        }
        # The operands come after forward's three other arguments.
        return tuple(found.get(i - 3) for i in range(len(ctx.needs_input_grad)))


class _NoReverse(torch.autograd.Function):
    """The autograd function of a backward op, which refuses to be differentiated."""

    @staticmethod
    def forward(ctx: Any, op: Op, compute: Callable[[], torch.Tensor], *_: object) -> torch.Tensor:
        ctx.op = op
        return compute()

    @staticmethod
    def backward(ctx: Any, _upstream: torch.Tensor) -> None:
        ctx.op.refuse()
