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

_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 6: "bool"}  # By DLPack's code.
_ONNX_NAMES = {"float32": "float", "float64": "double", "int0": "undefined"}


class Options(TypedDict, total=False):
    """The command's flags."""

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
    """An input or an output, as the model declares it."""

    name: str
    type: str  # Such as "tensor(float)".
    shape: list[int | str | None]


@dataclasses.dataclass(frozen=True)
class _Value:
    name: str
    dtype: str
    shape: list[int | str | None]
    has_default: bool

    def arg(self) -> NodeArg:
        return NodeArg(
            self.name, f"tensor({_ONNX_NAMES.get(self.dtype, self.dtype)})", list(self.shape)
        )

    def array(self, given: ArrayLike) -> NDArray[Any]:
        """Lists take the input's dtype. Arrays keep theirs, and are copied only if they must be."""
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
    return ",".join(value) if isinstance(value, list | tuple | set) else str(value)


class Session:
    """An ONNX model, given as a path or as bytes. Threads may share it, and it pickles."""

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
        return [value.arg() for value in self._inputs if not value.has_default]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [value.arg() for value in self._inputs if value.has_default]

    def get_outputs(self) -> list[NodeArg]:
        return [value.arg() for value in self._outputs]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, ArrayLike]
    ) -> list[NDArray[Any]]:
        """The named outputs, or all of them, each in new memory."""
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
        """The plan's steps for such inputs. Without any, they are ones, and open dims are 1."""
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
        known = [value.name for value in self._inputs]
        if strangers := feed.keys() - known:
            raise InvalidArgument(f"the model has no input {min(strangers)!r}; it has {known}")
        return [
            value.array(feed[value.name]) if value.name in feed else None for value in self._inputs
        ]
