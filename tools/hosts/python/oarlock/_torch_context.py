"""Connects PyTorch's threads and dtypes to the library."""

import functools
import os

import torch

from . import _core
from ._errors import Unsupported


@functools.cache
def _context(threads: int, flags: tuple[tuple[str, str], ...], recycles: bool) -> _core.Context:
    options = {"threads": str(threads), "max_tensor_bytes": str(2**47), **dict(flags)}
    made = _core.Context(options, os.fsencode(torch._C.__file__))
    if recycles:
        _core.use_recycler(made)
    return made


def context(flags: tuple[tuple[str, str], ...] = (), *, recycles: bool = False) -> _core.Context:
    """Returns a context for PyTorch's number of threads. It runs on its OpenMP team, if any."""
    return _context(torch.get_num_threads(), flags, recycles)


def dlpack_type(dtype: torch.dtype) -> tuple[int, int]:
    """Returns DLPack's type code and the bits of an element."""
    if dtype.is_complex or (dtype.is_floating_point and dtype.itemsize < 2):
        raise Unsupported(f"Oarlock has no {dtype}")
    kind = 2 if dtype.is_floating_point else 0 if dtype.is_signed else 1
    return {torch.bfloat16: 4, torch.bool: 6}.get(dtype, kind), 8 * dtype.itemsize
