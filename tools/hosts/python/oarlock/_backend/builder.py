"""Records the ops of a program. Converters call a Builder, and a part replays it."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import torch

from .. import _core
from .._torch_context import dlpack_type
from .traced import Size, shape_of

# These are the dtypes that parts take, with Oarlock's names for them.
DTYPES = {
    torch.float32: "f32",
    torch.float64: "f64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.bool: "bool",
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
}


class Declined(Exception):
    """Leaves an op to PyTorch. The message completes "left to PyTorch, since ..."."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Declined(otherwise)


def widened(dtype: torch.dtype) -> torch.dtype:
    """Returns the dtype in which to compute. Like PyTorch, parts round halves only after an op."""
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the program. Only one that stands for a node of the graph knows its shape."""

    number: int
    dtype: torch.dtype
    shape: Sequence[Size] = ()
    source: "Value | None" = None  # This value is a reshape of that one.

    @property
    def rank(self) -> int:
        return len(self.shape)

    def axis(self, dim: int) -> int:
        require(self.rank, "its tensor has no axes")
        return dim % self.rank


# A step adds to a program, and to the map from the builder's numbers for values to the program's.
_Step = Callable[[_core.Program, dict[int, int]], None]


class Builder:
    """An operand may be a number or a size, which then gets the dtype of the first tensor."""

    def __init__(self, symbols: Collection[Any]) -> None:
        self._symbols = symbols
        self._steps: list[_Step] = []
        self._count = 0
        self._outputs: list[Value] = []
        self._constants: dict[object, Value] = {}
        # These are the expressions that the program takes as inputs, after its tensors.
        self.sizes: dict[Size, Value] = {}
        self._inputs: list[tuple[Value, Sequence[int]]] = []
        self._size_inputs: list[tuple[Value, Sequence[int]]] = []
        self.traced: Any = None  # This is the traced result of the op that is being converted.
        self.node: torch.fx.Node

    @property
    def result(self) -> torch.Tensor:
        return (
            self.traced
            if isinstance(self.traced, torch.Tensor)
            else next(t for t in self.traced if t is not None)
        )

    @property
    def shape(self) -> list[Size]:
        return shape_of(self.result)

    @property
    def dtype(self) -> torch.dtype:
        return widened(self.result.dtype)

    def _new(self, dtype: torch.dtype, count: int = 1) -> list[Value]:
        self._count += count
        return [Value(number, dtype) for number in range(self._count - count, self._count)]

    def _record(
        self,
        step: Callable[[_core.Program, list[int]], list[int]],
        operands: Sequence[Any],
        dtype: torch.dtype | None,
        count: int,
    ) -> list[Value]:
        like = next((x.dtype for x in operands if isinstance(x, Value)), self.dtype)
        given = [
            None if x is None else self.to(x, x.dtype if isinstance(x, Value) else like)
            for x in operands
        ]
        while given and given[-1] is None:
            given.pop()
        made = self._new(dtype or like, count)

        def replay(program: _core.Program, numbers: dict[int, int]) -> None:
            results = step(program, [-1 if x is None else numbers[x.number] for x in given])
            numbers.update(zip((value.number for value in made), results, strict=True))

        self._steps.append(replay)
        return made

    def many(
        self,
        op: str,
        count: int,
        *operands: Any,
        gives: torch.dtype | None = None,
        **attributes: Any,
    ) -> list[Value]:
        """Adds an op of Oarlock's or, if its name starts with a capital, of ONNX's."""
        add = _core.Program.add_onnx if op[0].isupper() else _core.Program.add
        return self._record(
            lambda p, inputs: add(p, op, attributes, inputs, count), operands, gives, count
        )

    def __call__(self, op: str, *operands: Any, **attributes: Any) -> Value:
        return self.many(op, 1, *operands, **attributes)[0]

    def gradient(self, op: str, of: int, *operands: Any, **attributes: Any) -> Value:
        """The operands are those of the op, and then the upstream gradient."""
        return self._record(
            lambda p, inputs: [p.add_gradient(op, attributes, inputs, of)], operands, None, 1
        )[0]

    def input(self, traced: torch.Tensor) -> Value:
        value = dataclasses.replace(self._new(traced.dtype)[0], shape=shape_of(traced))
        self._inputs.append(
            (value, [size if isinstance(size, int) else -1 for size in value.shape])
        )
        return value

    def output(self, value: Value, order: Sequence[int]) -> None:
        self._outputs.append(self.permuted(value, order))

    def constant(self, numbers: Any, dtype: torch.dtype) -> Value:
        try:
            with np.errstate(over="ignore"):
                array = np.array(numbers, str(widened(dtype)).removeprefix("torch."))
        except (OverflowError, ValueError, TypeError):
            raise Declined("a number does not fit its dtype") from None
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            (self._constants[key],) = self._record(
                lambda p, _: [p.constant(array)], [], widened(dtype), 1
            )
        return self.to(self._constants[key], dtype)

    def _size(self, size: Size) -> Value:
        """Returns a vector of one element.

        A size is passed in the dims of an empty array, so that plans follow it as they do a shape.
        """
        require(size.free_symbols <= set(self._symbols), "a size depends on data")
        if size not in self.sizes:
            (carrier,) = self._new(torch.int64)
            self._size_inputs.append((carrier, [0, -1, -1]))
            self.sizes[size] = self(
                "sub", self("Shape", carrier, start=1, end=2), self("Shape", carrier, start=2)
            )
        return self.sizes[size]

    def ints(self, sizes: Sequence[Size]) -> Value:
        if all(isinstance(size, int) for size in sizes):
            return self.constant(sizes, torch.int64)
        return self(
            "concat", *(self.ints([s]) if isinstance(s, int) else self._size(s) for s in sizes)
        )

    def to(self, x: Any, dtype: torch.dtype) -> Value:
        """Returns a tensor, a number or a size as a tensor of this dtype."""
        if isinstance(x, int | float | complex):
            return self.constant(x, dtype)
        value: Value = x if isinstance(x, Value) else self("squeeze", self._size(x))
        if value.dtype == dtype:
            return value
        return dataclasses.replace(
            self("cast", value, gives=dtype, dtype=DTYPES[dtype]), shape=value.shape
        )

    def own(self, *operands: Any) -> list[Any]:
        """Returns the operands in the dtype in which the op computes. None stays None."""
        return [None if x is None else self.to(x, self.dtype) for x in operands]

    def floats(self, *operands: Any) -> list[Any]:
        require(self.dtype.is_floating_point, "its result is not of floats")
        return self.own(*operands)

    def numbers(self, *operands: Any) -> list[Any]:
        require(self.dtype != torch.bool, "it does arithmetic on bools")
        return self.own(*operands)

    def full(self, shape: Sequence[Size], number: Any) -> Value:
        return self.expanded(self.to(number, self.dtype), shape)

    def expanded(self, x: Value, shape: Sequence[Size]) -> Value:
        if shape and list(x.shape) == list(shape):
            return x
        return dataclasses.replace(self("Expand", x, self.ints(shape)), shape=shape)

    def reshaped(self, x: Value, shape: Sequence[Size]) -> Value:
        source = x.source or x
        for value in x, source:
            if shape and list(value.shape) == list(shape):
                return value
        # One size that changes can be left for the op to work out.
        sizes = [size if isinstance(size, int) else -1 for size in shape]
        made = self(
            "Reshape",
            source,
            self.ints(sizes if sizes.count(-1) < 2 and 0 not in sizes else shape),
            allowzero=1,
        )
        return dataclasses.replace(made, shape=shape, source=source)

    def permuted(self, x: Value, order: Sequence[int]) -> Value:
        return x if list(order) == sorted(order) else self("Transpose", x, perm=list(order))

    def program(self, context: _core.Context) -> _core.Program:
        """Makes the program. Its inputs are named by their places."""
        program, numbers = _core.Program(context), {}
        for place, (value, dims) in enumerate([*self._inputs, *self._size_inputs]):
            numbers[value.number] = program.input(str(place), (*dlpack_type(value.dtype), dims))
        for step in self._steps:
            step(program, numbers)
        for place, value in enumerate(self._outputs):
            program.output(f"result{place}", numbers[value.number])
        return program
