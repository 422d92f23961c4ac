from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

_Attributes = Mapping[str, bool | int | float | str | Sequence[int] | Sequence[float]]

class Context:
    def __init__(self, options: Mapping[str, str], openmp_of: bytes | None, /) -> None:
        """It runs on the OpenMP threads of the loaded library `openmp_of`, if that has any."""

    def ops(self) -> list[tuple[str, str, int, int, bool, dict[str, Any]]]:
        """The name, kernel, least and most inputs, gradient, and attributes of each."""

    def infer(
        self, op: str, attributes: _Attributes, types: Sequence[tuple[int, int, Sequence[int]]], /
    ) -> list[int]: ...
    def call_into(
        self,
        output: Any,
        op: str,
        attributes: _Attributes,
        inputs: Sequence[Any],
        gradient_of: int | None,
        /,
    ) -> None: ...

class Session:
    def __init__(self, context: Context, path: bytes, model: bytes | None, /) -> None: ...
    def values(self, outputs: bool, /) -> list[tuple[str, int, int, list[int | str | None], bool]]:
        """The name, DLPack code and bits, shape, and default of each."""

    def external_files(self) -> list[bytes]: ...
    def run(self, inputs: Sequence[NDArray[Any] | None], /) -> list[NDArray[Any] | None]: ...
    def explain(self, inputs: Sequence[NDArray[Any] | None], /) -> str: ...
