"""Defines the pickle format of a Session, and detects changes to the files that it loaded."""

import hashlib
import json
import os
import pickle
import stat
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_VERSION = 2
# File systems round timestamps to steps of at most this length.
_TICK_NS = 2 * 10**9


def _stamp(path: str) -> tuple[int, int, int, int] | None:
    """Returns the metadata that changes when a file does.

    The result is None unless the path is a regular file, since a pipe cannot be read again.
    """
    try:
        status = os.stat(path)
    except OSError:
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class File:
    """Remembers the state of a file at the time when a session loaded it.

    The file is hashed only on demand, since few sessions are ever pickled.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._stamp = _stamp(path)
        self._digest: str | None = None
        # A file that has only just changed could change again within the same timestamp, so it is
        # hashed at once.
        if self._stamp and time.time_ns() - self._stamp[-1] < _TICK_NS:
            self.digest()

    def digest(self) -> str | None:
        """Returns the file's SHA-256, or None if it changed or vanished before it was hashed."""
        if self._digest is None and self._unchanged():
            try:
                with open(self.path, "rb") as file:
                    digest = hashlib.file_digest(file, "sha256").hexdigest()
            except OSError:
                return None
            if self._unchanged():
                self._digest = digest
        return self._digest

    def read(self) -> bytes | None:
        """Returns the file's content, or None if it has changed or vanished."""
        if _stamp(self.path) is None:
            return None
        with open(self.path, "rb") as file:
            content = file.read()
        return content if hashlib.sha256(content).hexdigest() == self.digest() else None

    def _unchanged(self) -> bool:
        return self._stamp is not None and _stamp(self.path) == self._stamp


def _changed(file: File) -> pickle.PicklingError:
    return pickle.PicklingError(f"{file.path} has changed or gone since it was loaded")


def _digest(model: bytes | None, flags: Mapping[str, str], data: Iterable[File]) -> str:
    parts = [hashlib.sha256(model or b"").hexdigest(), flags, [file.digest() for file in data]]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def pack(
    path: str,
    model: bytes | File | None,
    flags: Mapping[str, str],
    data: Sequence[File],
    op_libraries: list[str],
) -> dict[str, Any]:
    """Returns the state to pickle. `data` lists the session's files of external data.

    `model` is None if the path is a folder.
    """
    if isinstance(model, File):
        if (content := model.read()) is None:
            raise _changed(model)
        model = content
    for file in data:
        if file.digest() is None:
            raise _changed(file)
    digest = _digest(model, flags, data)
    return {
        "version": _VERSION,
        "path": path,
        "model": model,
        "options": flags,
        "digest": digest,
        "op_libraries": op_libraries,
    }


def unpack(state: Any) -> tuple[str, bytes | None, Mapping[str, object], list[str], str | None]:
    """Returns the path, model, options, op libraries and digest of a pickled state."""
    if isinstance(state, tuple):  # Version 1 is a tuple, and has no digest.
        path, model, options = state
        return path, model, options, [], None
    if state["version"] != _VERSION:
        raise pickle.UnpicklingError(
            f"the Session was pickled in format {state['version']}, "
            f"and this release of Oarlock reads formats up to {_VERSION}"
        )
    libraries = state.get("op_libraries", [])
    return state["path"], state["model"], state["options"], libraries, state["digest"]


def verify(
    digest: str, model: bytes | None, flags: Mapping[str, str], data: Sequence[File]
) -> None:
    """Raises UnpicklingError if the model, the options or the data no longer match `digest`."""
    if _digest(model, flags, data) != digest:
        suspects = [*(file.path for file in data), "the pickle itself"]
        raise pickle.UnpicklingError(
            f"{' or '.join(suspects)} has changed since the Session was pickled"
        )
