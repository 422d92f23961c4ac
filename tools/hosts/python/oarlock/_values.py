"""Converts between a model's inputs and outputs as Python has them, and as the library does."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidArgument

Array = NDArray[Any]

# The keys are DLPack's type codes. The first names are completed by the number of bits.
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}
_NAMES = {
    6: "bool",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
    15: "float6_e2m3fn",
    16: "float6_e3m2fn",
    17: "float4_e2m1fn",
}
_ONNX_NAMES = {
    "float32": "float",
    "float64": "double",
    "float8_e8m0fnu": "float8e8m0",
    "float6_e2m3fn": "float6e2m3",
    "float6_e3m2fn": "float6e3m2",
    "float4_e2m1fn": "float4e2m1",
    "int0": "undefined",
}
_MAX_RANK = 12
_NO_VALUE = (0,) * _MAX_RANK  # An optional without a value has this shape.


def _dtype_name(code: int, bits: int) -> str:
    return _NAMES.get(code) or f"{_KINDS[code]}{bits}"


@functools.cache
def _dtype(name: str) -> np.dtype[Any]:
    if hasattr(np, f"{name}_" if name == "bool" else name):
        return np.dtype(name)
    import ml_dtypes  # Few models need it, and it takes time and memory to load.

    scalar: type[np.generic] = getattr(ml_dtypes, name)
    return np.dtype(scalar)


def as_array(result: Array | tuple[Array, int, int]) -> Array:
    """Gives a result of the library its own dtype."""
    return result[0].view(_dtype(_dtype_name(*result[1:]))) if isinstance(result, tuple) else result


@dataclasses.dataclass(frozen=True)
class NodeArg:
    """Describes an input or an output, as the model declares it."""

    name: str
    type: str  # This is ONNX's spelling, such as "tensor(float)".
    shape: list[int | str | None]


@dataclasses.dataclass(frozen=True)
class Value:
    """An input or an output. To the library, a sequence is its elements and a table of shapes."""

    place: int  # This is its index in the library. A sequence has the next one too.
    name: str
    dtype: str
    shape: list[int | str | None]
    has_default: bool
    is_sequence: bool
    is_optional: bool

    @classmethod
    def listed(
        cls, described: Sequence[tuple[str, int, int, list[int | str | None], bool, bool, bool]]
    ) -> list[Self]:
        values = [
            cls(place, value[0], _dtype_name(*value[1:3]), *value[3:])
            for place, value in enumerate(described)
        ]
        return [v for v in values if v.place == 0 or not values[v.place - 1].is_sequence]

    def arg(self) -> NodeArg:
        kind = f"tensor({_ONNX_NAMES.get(self.dtype, self.dtype.replace('_', ''))})"
        kind = f"seq({kind})" if self.is_sequence else kind
        kind = f"optional({kind})" if self.is_optional else kind
        return NodeArg(self.name, kind, [] if self.is_sequence else list(self.shape))

    def ones(self) -> Any:
        """Returns a made-up value, with 1 for each open dim."""
        ones = np.ones([d if isinstance(d, int) else 1 for d in self.shape], _dtype(self.dtype))
        return [ones] if self.is_sequence else ones

    def put(self, given: Any, arrays: list[Array | None]) -> None:
        """Stores an argument for this input among the library's inputs."""
        if given is None and self.is_optional:
            return
        if not self.is_sequence:
            arrays[self.place] = self._array(given)
            return
        if not isinstance(given, list | tuple):
            raise InvalidArgument(f"input {self.name!r} is a sequence, and must be a list")
        tensors = [self._array(tensor) for tensor in given]
        table = np.full((len(tensors), _MAX_RANK), -1)
        for row, tensor in zip(table, tensors, strict=True):
            if tensor.ndim > _MAX_RANK:
                raise InvalidArgument(f"input {self.name!r} has more than {_MAX_RANK} axes")
            row[: tensor.ndim] = tensor.shape
        arrays[self.place] = np.concatenate(tensors or [self._array([])], axis=None)
        arrays[self.place + 1] = table

    def take(self, results: Sequence[Any]) -> Any:
        """Returns this output from among the library's."""
        array = as_array(results[self.place])
        if self.is_optional and array.shape == _NO_VALUE:
            return None
        if not self.is_sequence:
            return array
        shapes = [row[row >= 0].tolist() for row in results[self.place + 1]]
        parts = np.split(array, np.cumsum([math.prod(shape) for shape in shapes], dtype=int))
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]

    def _array(self, given: Any) -> Array:
        """Converts an argument to an array for this input.

        A list takes the input's dtype. An array must have it already, and is copied only if it is
        misaligned or byte-swapped.
        """
        dtype = _dtype(self.dtype)
        # Most calls give an array that is right already, and a decoder has dozens of inputs.
        array = given
        if not (type(given) is np.ndarray and given.dtype == dtype and given.flags.aligned):
            array = np.asarray(given)
            if not hasattr(given, "dtype") and (
                not array.size
                or np.can_cast(array.dtype, dtype, "same_kind")
                or array.dtype.kind == "i"
            ):
                array = np.asarray(given, dtype)
            if array.dtype.name != self.dtype:
                raise InvalidArgument(
                    f"input {self.name!r} must be {self.dtype}, not {array.dtype}"
                )
            array = np.require(array, dtype, ["ALIGNED"])
        result: Array = array if dtype.isbuiltin == 1 else array.view(f"u{dtype.itemsize}")
        return result
