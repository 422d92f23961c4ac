"""Holds the converters by the names of their ops."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch

from ..builder import Declined

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Converter(NamedTuple):
    convert: Callable[..., Any]
    is_view: bool
    takes_empty: bool


CONVERTERS: dict[str, Converter] = {}


def converts(
    names: str, is_view: bool = False, takes_empty: bool = False
) -> Callable[[_Function], _Function]:
    """Registers a converter. A name is that of an overload in ATen, or has its own namespace."""

    def register(function: _Function) -> _Function:
        for name in names.split():
            CONVERTERS[name if "::" in name else f"aten::{name}"] = Converter(
                function, is_view, takes_empty
            )
        return function

    return register


def find(target: object) -> Converter:
    if isinstance(target, torch._ops.OpOverload) and target.name() in CONVERTERS:
        return CONVERTERS[target.name()]
    raise Declined("the backend has no converter for it")
