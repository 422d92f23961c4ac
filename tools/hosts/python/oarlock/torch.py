"""Importing this module adds Oarlock's ops to torch.ops.oarlock, with their gradients."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch.autograd import forward_ad

from . import _core, _gradients, _tangents
from ._errors import InvalidArgument, Unsupported

__all__: list[str] = []

# These ops appear in torch.ops.oarlock. Each must have a gradient, and at most three inputs. Their
# signatures come from the registry.
_OPS = (
    "abs",
    "acos",
    "acosh",
    "add",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "ceil",
    "clip",
    "conv",
    "conv_transpose",
    "cos",
    "cosh",
    "div",
    "elu",
    "erf",
    "exp",
    "floor",
    "gelu",
    "hard_sigmoid",
    "hard_swish",
    "leaky_relu",
    "log",
    "log_softmax",
    "max",
    "min",
    "mish",
    "mul",
    "pow",
    "prelu",
    "relu",
    "relu6",
    "round",
    "scale",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "softmax",
    "softplus",
    "sqrt",
    "sub",
    "swish",
    "tan",
    "tanh",
)
_SCHEMA_TYPES = {bool: "bool", int: "int", float: "float", str: "str", list: "int[]"}
_LIBRARY = torch.library.Library("oarlock", "FRAGMENT")
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


@functools.cache
def _context(threads: int = 1) -> _core.Context:
    """Returns the context for a thread count. It runs on PyTorch's OpenMP team, if there is one."""
    options = {"threads": str(threads), "max_tensor_bytes": str(2**47)}
    return _core.Context(options, os.fsencode(torch._C.__file__))


def _type_of(tensor: torch.Tensor) -> tuple[int, int, list[int]]:
    """Returns the tensor's DLPack type code, its bits per element, and its shape."""
    dtype = tensor.dtype
    if dtype.is_complex or (dtype.is_floating_point and dtype.itemsize < 2):
        raise Unsupported(f"Oarlock has no {dtype}")
    kind = 2 if dtype.is_floating_point else 0 if dtype.is_signed else 1
    code = {torch.bfloat16: 4, torch.bool: 6}.get(dtype, kind)
    return code, 8 * dtype.itemsize, [int(size) for size in tensor.shape]


def _format_of(tensor: torch.Tensor) -> torch.memory_format:
    last = _CHANNELS_LAST.get(tensor.dim())
    # A tensor with one channel or one pixel is contiguous in both formats, so the strides decide.
    if last and tensor.is_contiguous(memory_format=last) and tensor.stride(1) < tensor.stride(2):
        return last
    return torch.contiguous_format


def _empty(shape: Sequence[int], like: Sequence[torch.Tensor]) -> torch.Tensor:
    """Allocates a result, which is channels-last if a tensor of its rank in `like` is.

    The rule does not depend on the kernel, because tracing must predict the layout without one.
    """
    order = torch.contiguous_format
    for t in like:
        if t.device != like[0].device:
            raise InvalidArgument(f"the operands are on {like[0].device} and on {t.device}")
        if t.dim() == len(shape) and order == torch.contiguous_format:
            order = _format_of(t)
    return torch.empty(shape, dtype=like[0].dtype, device=like[0].device, memory_format=order)


def _unpack_dual(argument: Any) -> tuple[Any, torch.Tensor | None]:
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


class _Op:
    """Registers one op with PyTorch, together with its private `_<name>_backward` op.

    The op takes its tensors and `axis` by position, and its other attributes by keyword only.
    """

    def __init__(self, name: str, least: int, most: int, defaults: dict[str, Any]) -> None:
        self.name = name
        self.most = most
        tensors = [
            f"Tensor {'xyz'[i]}" if i < least else f"Tensor? {'xyz'[i]}=None" for i in range(most)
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

    def register(
        self,
        signature: str,
        kernel: Callable[..., torch.Tensor],
        fake: Callable[..., torch.Tensor],
        reverse_mode: type[torch.autograd.Function],
        forward_mode: Callable[..., torch.Tensor],
    ) -> None:
        """Defines an op with its CPU kernel, its fake kernel for tracing, and its derivatives."""
        op = _LIBRARY.define(f"{signature} -> Tensor")
        _LIBRARY.impl(op, kernel, "CPU")
        torch.library.register_fake(f"oarlock::{op}", fake, lib=_LIBRARY)
        overload = getattr(torch.ops.oarlock, op).default
        autograd = functools.partial(self.autograd, overload, reverse_mode, forward_mode)
        _LIBRARY.impl(op, autograd, "Autograd")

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
        return _empty(
            _context().infer(self.name, attributes, [_type_of(t) for t in tensors]), tensors
        )

    def gradient(
        self, _upstream: torch.Tensor, of: int, *arguments: Any, **_named: Any
    ) -> torch.Tensor:
        """Allocates the gradient of operand `of`. This is also the backward op's fake kernel."""
        return _empty(arguments[of].shape, [arguments[of]])

    def fill(
        self,
        output: torch.Tensor,
        op: str,
        tensors: list[torch.Tensor],
        attributes: dict[str, Any],
        of: int | None = None,
    ) -> torch.Tensor:
        """Has Oarlock write the op's result to `output`, or the gradient of operand `of`."""
        context = _context(torch.get_num_threads())
        context.call_into(output, op, attributes, [t.detach() for t in tensors], of)
        return output

    def forward(self, *arguments: Any, **named: Any) -> torch.Tensor:
        return self.fill(self.result(*arguments, **named), self.name, *self.split(arguments, named))

    def backward(
        self, upstream: torch.Tensor, of: int, *arguments: Any, **named: Any
    ) -> torch.Tensor:
        tensors, attributes = self.split(arguments, named)
        result = self.gradient(upstream, of, *arguments)
        if self.name in _gradients.FROM_OUTPUT:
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
        primals, tangents = zip(*map(_unpack_dual, arguments), strict=True)
        if any(tangent is not None for tangent in tangents):
            return forward_mode(primals, tangents, named)

        def compute() -> torch.Tensor:
            with torch._C._AutoDispatchBelowAutograd():
                return overload(*arguments, **named)

        if torch.is_grad_enabled() and any(getattr(a, "requires_grad", False) for a in arguments):
            return reverse_mode.apply(self, compute, named, *arguments)
        return compute()

    def with_tangent(
        self, primals: Sequence[Any], tangents: Sequence[Any], named: dict[str, Any]
    ) -> torch.Tensor:
        """Runs the op in forward mode, and returns a dual tensor."""
        output = getattr(torch.ops.oarlock, self.name)(*primals, **named)
        if output.requires_grad:
            # A gradient taken while forward mode is still active would need a tangent of its own,
            # which is a second derivative. The probe keeps its tangent for just that long.
            probe = forward_ad.make_dual(torch.zeros(()), torch.zeros(()), level=0)
            output.register_hook(
                lambda _: None if _unpack_dual(probe)[1] is None else self.refuse()
            )
        tensors, attributes = self.split(primals, named)
        terms = (
            _tangents.tangent(self.name, tensors, attributes, output, of, change.to(output.dtype))
            for of, change in enumerate(tangents)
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
        op: _Op,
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
            output if op.name in _gradients.FROM_OUTPUT else None,
            *(
                t if any(_gradients.reads(op.name, of, i) for of in ctx.wanted) else None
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
        gradients = {
            of: _gradients.gradient(ctx.name, operands, ctx.attributes, output, of, upstream)
            for of in ctx.wanted
        }
        # The operands come after forward's three other arguments.
        return tuple(gradients.get(i - 3) for i in range(len(ctx.needs_input_grad)))


class _NoReverse(torch.autograd.Function):
    """The autograd function of a backward op, which refuses to be differentiated."""

    @staticmethod
    def forward(ctx: Any, op: _Op, compute: Callable[[], torch.Tensor], *_: object) -> torch.Tensor:
        ctx.op = op
        return compute()

    @staticmethod
    def backward(ctx: Any, _upstream: torch.Tensor) -> None:
        ctx.op.refuse()


_SIGNATURES = {op[0]: op[:4] for op in _context().ops()}
for _name in _OPS:
    _Op(*_SIGNATURES[_name])
