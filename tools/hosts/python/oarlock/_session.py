"""Defines Session, which runs an ONNX model through an interface like ONNX Runtime's."""

import contextlib
import dataclasses
import json
import os
import pathlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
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
        # Most calls give an array that is right already, and a decoder has dozens of inputs.
        if type(given) is np.ndarray and given.dtype == self.dtype and given.flags.aligned:
            return given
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


def library_paths(given: Sequence[str | os.PathLike[str]]) -> list[str]:
    if isinstance(given, str | bytes | os.PathLike):
        raise InvalidArgument(f"op_libraries must be a list, such as [{given!r}]")
    return [str(pathlib.Path(path).absolute()) for path in given]


def make_context(options: Mapping[str, object], libraries: Sequence[str]) -> _core.Context:
    context = _core.Context({name: _as_flag(value) for name, value in options.items()}, None)
    for path in libraries:
        context.load_op_library(os.fsencode(path))
    return context


def _place(places: Mapping[str, int], name: str, kind: str) -> int:
    if name not in places:
        raise InvalidArgument(f"the model has no {kind} {name!r}; it has {list(places)}")
    return places[name]


class State:
    """Carries tensors from one run to the next. Session.new_state makes one."""

    def __init__(self, session: "Session", ties: Mapping[str, str]) -> None:
        self._session, self._ties = session, dict(ties)
        # The lock is re-entrant because a run's `cancelled` may read the state.
        self._lock, self._in_use = threading.RLock(), False
        self._state = session._session.new_state(
            [_place(session._output_places, name, "output") for name in ties],
            [_place(session._input_places, name, "input") for name in ties.values()],
        )

    @contextlib.contextmanager
    def _lent(self) -> Iterator[_core.State]:
        with self._lock:
            if self._in_use:
                raise InvalidArgument("the state is in use by the run that called this one")
            self._in_use = True
            try:
                yield self._state
            finally:
                self._in_use = False

    def __getitem__(self, name: str) -> NDArray[Any]:
        """Returns a copy of what the next run would get for this input."""
        with self._lock:
            array = self._state.get(_place(self._session._input_places, name, "input"))
        if array is None:
            raise Unsupported(f"input {name!r} is bfloat16, which numpy lacks")
        return array


class Session:
    """Runs an ONNX model, given as a path or as bytes. Threads may share it, and it pickles."""

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes,
        *,
        op_libraries: Sequence[str | os.PathLike[str]] = (),
        **options: Unpack[Options],
    ) -> None:
        libraries = library_paths(op_libraries)
        if isinstance(model, bytes | bytearray | memoryview):
            self._load("", bytes(model), options, libraries)
        else:
            path = str(pathlib.Path(model).absolute())
            self._load(path, _pickle.File(path), options, libraries)

    def _load(
        self,
        path: str,
        model: bytes | _pickle.File,
        options: Mapping[str, object],
        libraries: list[str],
    ) -> None:
        self._path, self._model, self._libraries = path, model, libraries
        self._flags = {name: _as_flag(value) for name, value in options.items()}
        self._session = _core.Session(
            make_context(self._flags, libraries),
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
        self._input_places = {value.name: i for i, value in enumerate(self._inputs)}
        self._output_places = {value.name: i for i, value in enumerate(self._outputs)}

    def __getstate__(self) -> object:
        return _pickle.pack(self._path, self._model, self._flags, self._data, self._libraries)

    def __setstate__(self, state: object) -> None:
        path, model, options, libraries, digest = _pickle.unpack(state)
        self._load(path, model, options, libraries)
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

    def new_state(self, ties: Mapping[str, str]) -> State:
        """Returns a state that feeds each output named in `ties` to that input of the next run."""
        return State(self, ties)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        *,
        state: State | None = None,
        out: Mapping[str, NDArray[Any]] | None = None,
        cancelled: Callable[[], object] | None = None,
    ) -> list[NDArray[Any]]:
        """Returns the named outputs or, for None, all that the state does not keep.

        Each is in new memory, unless `out` has an array for it. The state supplies the tied inputs
        that the feed lacks. A loop stops once `cancelled` returns true, or on Ctrl-C.
        """
        if isinstance(output_names, str):
            raise InvalidArgument(f"the output names must be a list, such as [{output_names!r}]")
        if cancelled is not None and not callable(cancelled):
            raise InvalidArgument("cancelled must be a function, such as an Event's is_set")
        if state is not None and state._session is not self:
            raise InvalidArgument("the state was made by another session")
        kept, out = state._ties if state else {}, out or {}
        names = output_names or [value.name for value in self._outputs if value.name not in kept]
        places = [_place(self._output_places, name, "output") for name in names]
        if tied := kept.keys() & names:
            raise InvalidArgument(f"the state keeps {min(tied)!r}: read state[{kept[min(tied)]!r}]")
        targets: list[NDArray[Any] | None] = [None] * len(self._outputs) if out else []
        for name, target in out.items():
            if not (
                isinstance(target, np.ndarray) and target.flags.behaved and target.dtype.isnative
            ):
                raise InvalidArgument(f"out[{name!r}] must be a writable, aligned numpy array")
            targets[_place(self._output_places, name, "output")] = target

        with state._lent() if state else contextlib.nullcontext() as lent:
            results = self._session.run(self._arrays(input_feed), lent, targets, cancelled)
        arrays = []
        for name, place in zip(names, places, strict=True):
            if (array := out.get(name, results[place])) is None:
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
        if unknown := feed.keys() - self._input_places:
            _place(self._input_places, min(unknown), "input")
        return [
            value.array(feed[value.name]) if value.name in feed else None for value in self._inputs
        ]
