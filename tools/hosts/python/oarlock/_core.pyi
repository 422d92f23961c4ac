"""Declares the types of the extension module whose parts bindings.h lists."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, overload

from numpy.typing import NDArray

_Attributes = Mapping[str, bool | int | float | str | Sequence[int] | Sequence[float]]

class Context:
    def __init__(self, options: Mapping[str, str], openmp_of: bytes | None, /) -> None:
        """Uses the OpenMP threads of the loaded library `openmp_of`, if that links OpenMP."""

    def load_op_library(self, path: bytes, /) -> None: ...
    def ops(self) -> list[tuple[str, int, int, dict[str, Any], str]]:
        """Returns each op's name, least and most inputs, default attributes, and backends."""

    def test(
        self,
        op: str,
        attributes: _Attributes,
        cases: Sequence[Sequence[tuple[int, int, Sequence[int]]]],
        reference: Callable[[list[NDArray[Any]]], list[NDArray[Any]]],
        adjust: Callable[[list[NDArray[Any]]], list[NDArray[Any]]],
        tolerance: float,
        check_gradient: bool,
        may_decline: str,
        layout: str,
        backend: str,
        seed: int,
        /,
    ) -> tuple[int, str]:
        """Runs oarlock_test_op, and returns its verdict and its report."""

    def infer(
        self, op: str, attributes: _Attributes, types: Sequence[tuple[int, int, Sequence[int]]], /
    ) -> list[int]:
        """Returns the result's shape. Each input type is a DLPack code, bits and a shape."""

    def fingerprint(self, address: int, size: int, /) -> int: ...
    def call_into(
        self,
        output: Any,
        op: str,
        attributes: _Attributes,
        inputs: Sequence[Any],
        gradient_of: int | None,
        /,
    ) -> None:
        """Writes the op's result to `output`, or the gradient of input `gradient_of` if given."""

class Program:
    """Has the functions oarlock_program_* of the C interface. An array may be a DLPack capsule."""

    def __init__(self, context: Context, /) -> None: ...
    def input(self, name: str, type: tuple[int, int, Sequence[int]], /) -> int: ...
    def constant(self, array: Any, /) -> int: ...
    def make_constant(self, input: str, array: Any, /) -> None:
        """Borrows the array, which the program and its sessions keep alive."""

    def add(
        self, op: str, attributes: _Attributes, inputs: Sequence[int], outputs: int, /
    ) -> list[int]: ...
    def add_onnx(
        self, op: str, attributes: _Attributes, inputs: Sequence[int], outputs: int, /
    ) -> list[int]: ...
    def add_gradient(
        self, op: str, attributes: _Attributes, inputs: Sequence[int], of: int, /
    ) -> int: ...
    def output(self, name: str, value: int, /) -> None: ...

# A dtype that numpy itself lacks comes as unsigned integers, with its DLPack code and bits.
_Result = NDArray[Any] | tuple[NDArray[Any], int, int]

class State:
    def get(self, input: int, /) -> _Result: ...

class Session:
    @overload
    def __init__(self, context: Context, path: bytes, model: bytes | None, /) -> None: ...
    @overload
    def __init__(self, program: Program, /) -> None: ...
    def values(
        self, outputs: bool, /
    ) -> list[tuple[str, int, int, list[int | str | None], bool, bool, bool]]:
        """Describes the inputs or the outputs.

        Each has a name, a DLPack code, bits, a shape, and whether it has a default value,
        is a sequence, and is optional.
        """

    def external_files(self) -> list[bytes]: ...
    def new_state(self, outputs: Sequence[int], inputs: Sequence[int], /) -> State: ...
    def run(
        self,
        inputs: Sequence[NDArray[Any] | None],
        state: State | None,
        targets: Sequence[NDArray[Any] | None],
        cancelled: Callable[[], object] | None,
        /,
    ) -> list[_Result | None]:
        """Gives None for an output that the state keeps, or that has a target."""

    def explain(self, inputs: Sequence[NDArray[Any] | None], /) -> str: ...

class RecyclerLease:
    """While one exists, the contexts that use the recycler keep large blocks for reuse."""

def use_recycler(context: Context, /) -> None: ...
def recycled_bytes() -> int:
    """Returns the size of the blocks that wait for reuse."""
