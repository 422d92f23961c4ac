"""Defines Session, which runs a model through an interface like ONNX Runtime's."""

import contextlib
import json
import os
import pathlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core, _pickle
from ._errors import InvalidArgument
from ._values import NodeArg, Value, as_array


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


def as_flags(options: Mapping[str, object]) -> dict[str, str]:
    """Spells the options' values as on a command line, which is how the library parses them."""
    return {
        name: ",".join(value) if isinstance(value, list | tuple | set) else str(value)
        for name, value in options.items()
    }


def library_paths(given: Sequence[str | os.PathLike[str]]) -> list[str]:
    if isinstance(given, str | bytes | os.PathLike):
        raise InvalidArgument(f"op_libraries must be a list, such as [{given!r}]")
    return [str(pathlib.Path(path).absolute()) for path in given]


def make_context(options: Mapping[str, object], libraries: Sequence[str]) -> _core.Context:
    context = _core.Context(as_flags(options), None)
    for path in libraries:
        context.load_op_library(os.fsencode(path))
    return context


def _find(values: Mapping[str, Value], name: str, kind: str) -> Value:
    if name not in values:
        raise InvalidArgument(f"the model has no {kind} {name!r}; it has {list(values)}")
    return values[name]


def _place(values: Mapping[str, Value], name: str, kind: str) -> int:
    """Returns the library's index for a tensor."""
    if (value := _find(values, name, kind)).is_sequence:
        raise InvalidArgument(f"{kind} {name!r} must be a tensor, but is a sequence")
    return value.place


class State:
    """Carries tensors from one run to the next. Session.new_state makes one."""

    def __init__(self, session: "Session", ties: Mapping[str, str]) -> None:
        self._session, self._ties = session, dict(ties)
        # The lock is re-entrant because a run's `cancelled` may read the state.
        self._lock, self._in_use = threading.RLock(), False
        self._state = session._session.new_state(
            [_place(session._named_outputs, name, "output") for name in ties],
            [_place(session._named_inputs, name, "input") for name in ties.values()],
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
            return as_array(self._state.get(_place(self._session._named_inputs, name, "input")))


class Session:
    """Runs an ONNX or Paddle model, from a path or bytes. Threads may share it, and it pickles."""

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
            # The files in a Paddle model's folder all count as external data.
            self._load(
                path, None if os.path.isdir(path) else _pickle.File(path), options, libraries
            )

    def _load(
        self,
        path: str,
        model: bytes | _pickle.File | None,
        options: Mapping[str, object],
        libraries: list[str],
    ) -> None:
        self._path, self._model, self._libraries = path, model, libraries
        self._flags = as_flags(options)
        self._session = _core.Session(
            make_context(self._flags, libraries),
            os.fsencode(path),
            model if isinstance(model, bytes) else None,
        )
        self._data = [_pickle.File(os.fsdecode(name)) for name in self._session.external_files()]
        inputs, outputs = self._session.values(False), self._session.values(True)
        self._num_inputs, self._num_outputs = len(inputs), len(outputs)
        self._inputs, self._outputs = Value.listed(inputs), Value.listed(outputs)
        self._named_inputs = {value.name: value for value in self._inputs}
        self._named_outputs = {value.name: value for value in self._outputs}

    def __getstate__(self) -> object:
        return _pickle.pack(self._path, self._model, self._flags, self._data, self._libraries)

    def __setstate__(self, state: object) -> None:
        path, model, options, libraries, digest = _pickle.unpack(state)
        self._load(path, model, options, libraries)
        if digest is not None:
            _pickle.verify(digest, model, self._flags, self._data)

    def get_inputs(self) -> list[NodeArg]:
        """Returns the inputs that a run must be given, and the optional ones."""
        return [v.arg() for v in self._inputs if v.is_optional or not v.has_default]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Returns the inputs that have a default value, which a run may replace."""
        return [v.arg() for v in self._inputs if v.has_default and not v.is_optional]

    def get_outputs(self) -> list[NodeArg]:
        return [value.arg() for value in self._outputs]

    def new_state(self, ties: Mapping[str, str]) -> State:
        """Returns a state that feeds each output named in `ties` to that input of the next run."""
        return State(self, ties)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike | None],
        *,
        state: State | None = None,
        out: Mapping[str, NDArray[Any]] | None = None,
        cancelled: Callable[[], object] | None = None,
    ) -> list[Any]:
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
        wanted = [_find(self._named_outputs, name, "output") for name in names]
        if tied := kept.keys() & names:
            raise InvalidArgument(f"the state keeps {min(tied)!r}: read state[{kept[min(tied)]!r}]")
        targets: list[NDArray[Any] | None] = [None] * self._num_outputs if out else []
        for name, target in out.items():
            if not (
                isinstance(target, np.ndarray) and target.flags.behaved and target.dtype.isnative
            ):
                raise InvalidArgument(f"out[{name!r}] must be a writable, aligned numpy array")
            targets[_place(self._named_outputs, name, "output")] = target

        with state._lent() if state else contextlib.nullcontext() as lent:
            results = self._session.run(self._arrays(input_feed), lent, targets, cancelled)
        return [out[v.name] if v.name in out else v.take(results) for v in wanted]

    def explain(self, input_feed: Mapping[str, ArrayLike] | None = None) -> list[dict[str, Any]]:
        """Returns the steps of the plan for these inputs.

        Without a feed, it plans for inputs that are all ones, with 1 for each open dim.
        """
        if input_feed is None:
            input_feed = {v.name: v.ones() for v in self._inputs if not v.has_default}
        return list(json.loads(self._session.explain(self._arrays(input_feed)))["steps"])

    def _arrays(self, feed: Mapping[str, ArrayLike | None]) -> list[NDArray[Any] | None]:
        """Puts the feed in the order of the model's inputs, with None for each that is missing."""
        arrays: list[NDArray[Any] | None] = [None] * self._num_inputs
        for name, given in feed.items():
            _find(self._named_inputs, name, "input").put(given, arrays)
        return arrays
