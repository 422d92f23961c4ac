"""Tests an op against a numpy reference under pytest, with Oarlock's own harness."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pytest
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _core, _session
from ._errors import InvalidArgument, Unsupported

__all__ = ["OpTest"]

# "all" mixes the layouts of the inputs, and adds the checks that do not depend on a layout.
_LAYOUTS = (
    "row_major",
    "channels_last",
    "blocked8",
    "blocked16",
    "transposed",
    "strided",
    "reversed",
    "all",
)
_FAILED, _SKIPPED = 1, 2
_DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "b": 6}


def _as_arrays(results: Any) -> list[NDArray[Any]]:
    arrays = results if isinstance(results, tuple | list) else [results]
    return [np.array(array, np.float64, order="C") for array in arrays]


class OpTest:
    """A record of the harness. A subclass whose name starts with Test gives pytest one test for
    each backend and layout. docs/testing.md describes the fields.
    """

    op: ClassVar[str]
    attributes: ClassVar[Mapping[str, Any]] = {}
    shapes: ClassVar[Sequence[Sequence[int]]] = ()  # In each, every required input has that shape.
    cases: ClassVar[Sequence[Sequence[Sequence[int]]]] = ()  # Each has a shape for each input.
    ranges: ClassVar[Mapping[int, tuple[float, float]]] = {}  # The keys are inputs' indices.
    dtypes: ClassVar[Mapping[int, DTypeLike]] = {}
    tolerance: ClassVar[float] = 1e-5
    check_gradient: ClassVar[bool] = False
    may_decline: ClassVar[Sequence[str]] = ()
    op_libraries: ClassVar[Sequence[str | os.PathLike[str]]] = ()
    options: ClassVar[_session.Options] = {}
    seed: ClassVar[int] = 1

    def reference(self, *inputs: Any) -> ArrayLike | tuple[ArrayLike, ...]:
        """Takes the inputs in float64, and returns the right output, or a tuple of them."""
        raise NotImplementedError(f"{type(self).__name__} needs a reference")

    def adjust(self, *inputs: Any) -> Sequence[ArrayLike]:
        """Takes the random inputs, and returns those to use."""
        return inputs

    @classmethod
    @functools.cache
    def _loaded(cls) -> tuple[_core.Context, int, list[str]]:
        """Returns the context, the number of required inputs, and the backends to test."""
        context = _session.make_context(cls.options, _session.library_paths(cls.op_libraries))
        for name, least, _, _, backends in context.ops():
            if name == cls.op:
                # A lowering, or a gradient, runs with oneDNN off and on.
                both = ["onednn", "native"] if cls.check_gradient or not backends else []
                return context, least, [*dict.fromkeys([*filter(None, backends.split(",")), *both])]
        raise Unsupported(f"no op {cls.op!r} is registered")

    def pytest_generate_tests(self, metafunc: Any) -> None:
        if metafunc.function is OpTest.test:
            metafunc.parametrize("backend", self._loaded()[2])
            metafunc.parametrize("layout", _LAYOUTS)

    def test(self, backend: str, layout: str) -> None:
        context, least, _ = self._loaded()
        cases = [*([shape] * least for shape in self.shapes), *self.cases]
        verdict, report = context.test(
            self.op,
            dict(self.attributes),
            [[self._type(i, shape) for i, shape in enumerate(case)] for case in cases],
            lambda inputs: _as_arrays(self.reference(*inputs)),
            self._inputs,
            self.tolerance,
            self.check_gradient,
            ",".join(self.may_decline),
            "" if layout == "all" else layout,
            backend,
            self.seed,
        )
        if verdict == _FAILED:
            pytest.fail(report, pytrace=False)
        if verdict == _SKIPPED:
            pytest.skip(report)

    def _type(self, index: int, shape: Sequence[int]) -> tuple[int, int, Sequence[int]]:
        if index not in self.dtypes:
            return 0, 0, shape
        dtype = np.dtype(self.dtypes[index])
        if dtype.kind not in _DLPACK_CODES:
            raise InvalidArgument(f"Oarlock has no dtype {dtype}")
        return _DLPACK_CODES[dtype.kind], 8 * dtype.itemsize, shape

    def _inputs(self, drawn: list[NDArray[Any]]) -> list[NDArray[Any]]:
        """Moves the random values from [-3, 3] to their ranges, and adjusts them."""
        for index, (low, high) in self.ranges.items():
            if index < len(drawn):
                drawn[index] = low + (drawn[index] + 3) / 6 * (high - low)
        return _as_arrays(self.adjust(*drawn))
