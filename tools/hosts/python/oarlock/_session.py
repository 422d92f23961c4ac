"""Defines Session, which runs an ONNX model through an interface like ONNX Runtime's."""

import dataclasses
import json
import os
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core, _pickle
from ._errors import InvalidArgument, Unsupported

# The keys are DLPack's type codes.
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 6: "bool"}
_ONNX_NAMES = {"float32": "float", "float64": "double", "int0": "undefined"}


class Options(TypedDict, total=False):
    """Declares the keyword arguments of Session for type checkers. docs/flags.md describes them.

    Nothing reads this class at run time: the library checks names and values against its own list
    in platform/options.h. A test in tests/hosts/python_test.py fails if the two lists differ.
    """

    use_onednn: bool
    use_mkldnn: bool
    onednn_ops_on: Sequence[str]
    onednn_ops_off: Sequence[str]
    threads: int
    max_isa: str
    plan_cache_capacity: int
    passes_off: Sequence[str]
    kernels_off: Sequence[str]
    strict_math: bool
    precision: Literal["f32", "bf16"]
    max_tensor_bytes: int


@dataclasses.dataclass(frozen=True)
class NodeArg:
    """Describes an input or an output, as the model declares it."""

    name: str
    type: str  # This is ONNX's spelling, such as "tensor(float)".
    shape: list[int | str | None]


@dataclasses.dataclass(frozen=True)
class _Value:
    """Describes an input or an output, with numpy's name for its dtype."""

    name: str
    dtype: str
    shape: list[int | str | None]
    has_default: bool

    def arg(self) -> NodeArg:
        return NodeArg(
            self.name, f"tensor({_ONNX_NAMES.get(self.dtype, self.dtype)})", list(self.shape)
        )

    def array(self, given: ArrayLike) -> NDArray[Any]:
        """Converts an argument to an array for this input.

        A list takes the input's dtype. An array must have it already, and is copied only if it is
        misaligned or byte-swapped.
        """
        if self.dtype == "bfloat16":
            raise Unsupported(f"input {self.name!r} is bfloat16, which numpy lacks")
        array = np.asarray(given)
        if not hasattr(given, "dtype") and (
            not array.size
            or np.can_cast(array.dtype, self.dtype, "same_kind")
            or array.dtype.kind == "i"
        ):
            array = np.asarray(given, self.dtype)
        if array.dtype.name != self.dtype:
            raise InvalidArgument(f"input {self.name!r} must be {self.dtype}, not {array.dtype}")
        return np.require(array, self.dtype, ["ALIGNED"])


def _as_flag(value: object) -> str:
    """Spells an option's value as on a command line, which is how the library parses it."""
    return ",".join(value) if isinstance(value, list | tuple | set) else str(value)


class Session:
    """Runs an ONNX model, given as a path or as bytes. Threads may share it, and it pickles."""

    def __init__(self, model: str | os.PathLike[str] | bytes, **options: Unpack[Options]) -> None:
        if isinstance(model, bytes | bytearray | memoryview):
            self._load("", bytes(model), options)
        else:
            path = str(pathlib.Path(model).absolute())
            self._load(path, _pickle.File(path), options)

    def _load(self, path: str, model: bytes | _pickle.File, options: Mapping[str, object]) -> None:
        self._path, self._model = path, model
        self._flags = {name: _as_flag(value) for name, value in options.items()}
        self._session = _core.Session(
            _core.Context(self._flags, None),
            os.fsencode(path),
            model if isinstance(model, bytes) else None,
        )
        self._data = [_pickle.File(os.fsdecode(name)) for name in self._session.external_files()]
        self._inputs, self._outputs = (
            [
                _Value(name, "bool" if code == 6 else f"{_KINDS[code]}{bits}", shape, default)
                for name, code, bits, shape, default in self._session.values(outputs)
            ]
            for outputs in (False, True)
        )

    def __getstate__(self) -> object:
        return _pickle.pack(self._path, self._model, self._flags, self._data)

    def __setstate__(self, state: object) -> None:
        path, model, options, digest = _pickle.unpack(state)
        self._load(path, model, options)
        if digest is not None:
            _pickle.verify(digest, model, self._flags, self._data)

    def get_inputs(self) -> list[NodeArg]:
        """Returns the inputs that a run must be given."""
        return [value.arg() for value in self._inputs if not value.has_default]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Returns the inputs that have a default value, which a run may replace."""
        return [value.arg() for value in self._inputs if value.has_default]

    def get_outputs(self) -> list[NodeArg]:
        return [value.arg() for value in self._outputs]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, ArrayLike]
    ) -> list[NDArray[Any]]:
        """Returns the named outputs, or all of them for None, each in new memory."""
        known = [value.name for value in self._outputs]
        if isinstance(output_names, str):
            raise InvalidArgument(f"the output names must be a list, such as [{output_names!r}]")
        for name in output_names or ():
            if name not in known:
                raise InvalidArgument(f"the model has no output {name!r}; it has {known}")
        results = dict(zip(known, self._session.run(self._arrays(input_feed)), strict=True))
        arrays = []
        for name in output_names or known:
            if (array := results[name]) is None:
                raise Unsupported(f"output {name!r} is bfloat16, which numpy lacks")
            arrays.append(array)
        return arrays

    def explain(self, input_feed: Mapping[str, ArrayLike] | None = None) -> list[dict[str, Any]]:
        """Returns the steps of the plan for these inputs.

        Without a feed, it plans for inputs that are all ones, with 1 for each open dim.
        """
        if input_feed is None:
            input_feed = {
                value.name: np.ones(
                    [d if isinstance(d, int) else 1 for d in value.shape], value.dtype
                )
                for value in self._inputs
                if not value.has_default
            }
        return list(json.loads(self._session.explain(self._arrays(input_feed)))["steps"])

    def _arrays(self, feed: Mapping[str, ArrayLike]) -> list[NDArray[Any] | None]:
        """Puts the feed in the order of the model's inputs, with None for each that is missing."""
        known = [value.name for value in self._inputs]
        if unknown := feed.keys() - known:
            raise InvalidArgument(f"the model has no input {min(unknown)!r}; it has {known}")
        return [
            value.array(feed[value.name]) if value.name in feed else None for value in self._inputs
        ]
