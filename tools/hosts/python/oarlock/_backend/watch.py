"""Tells whether weights have changed since the last look, at little cost while they have not.

A tensor's version misses what is written through `.data` or numpy. So each weight's storage is
marked as copy-on-write, with nobody to share it. PyTorch takes that mark off, without a copy,
whenever it hands out the memory for writing. A storage without the mark is hashed, as is on every
look one that others can reach behind PyTorch's back.
"""

import contextlib
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch._C import _data_address, _is_cow_tensor

from .. import _core


def _version(weight: torch.Tensor) -> int:
    return 0 if weight.is_inference() else int(weight._version)


class _Fingerprints:
    """Remembers the hashes in each marked storage. All watches share it, like the marks."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.marks_set = 0
        self._known: weakref.WeakKeyDictionary[Any, dict[object, int]] = weakref.WeakKeyDictionary()

    def of(self, weight: torch.Tensor, context: _core.Context) -> tuple[int, int]:
        """Returns the weight's address and its hash."""
        storage = weight.untyped_storage()
        known = self._known.setdefault(storage, {})
        if not _is_cow_tensor(weight):
            known.clear()
            # PyTorch forbids resizing a storage that numpy has seen, or that it does not own.
            if storage.resizable() and not storage.is_shared():
                with contextlib.suppress(RuntimeError):  # Not every allocator allows the mark.
                    torch._lazy_clone(weight.detach())
                    self.marks_set += 1
        size = weight.element_size()
        last = sum(
            (dim - 1) * step for dim, step in zip(weight.shape, weight.stride(), strict=True)
        )
        span = (
            _data_address(weight) + weight.storage_offset() * size,
            (last + 1) * size if weight.numel() else 0,
        )
        if (key := (span, _version(weight))) not in known:
            known[key] = context.fingerprint(*span)
        return span[0], known[key]


_FINGERPRINTS = _Fingerprints()


def _outline(weights: Sequence[torch.Tensor]) -> object:
    return (
        _FINGERPRINTS.marks_set,
        [*map(_data_address, weights)],
        [*map(torch.Tensor.storage_offset, weights)],
        [*map(_version, weights)],
    )


class Watch:
    def __init__(self) -> None:
        self._outline: object = None
        self._fingerprints: list[tuple[int, int]] | None = None

    @property
    def is_new(self) -> bool:
        return self._fingerprints is None

    def has_changed(self, weights: Sequence[torch.Tensor], context: _core.Context) -> bool:
        with _FINGERPRINTS.lock:
            if all(map(_is_cow_tensor, weights)) and _outline(weights) == self._outline:
                return False
            before = self._fingerprints
            self._fingerprints = [_FINGERPRINTS.of(weight, context) for weight in weights]
            self._outline = _outline(weights)
            return self._fingerprints != before
