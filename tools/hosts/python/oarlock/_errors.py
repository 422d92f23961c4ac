"""Defines the package's exceptions. Most are also the built-in exception of the same meaning."""


class Error(RuntimeError):
    """The base class of every error that Oarlock raises."""


class InvalidArgument(Error, ValueError):
    """An input or an option is wrong, or a file is damaged."""


class Unsupported(Error, NotImplementedError):
    """The request is valid, but Oarlock cannot serve it."""


class OutOfMemory(Error, MemoryError):
    """The call failed for lack of memory. Later ones may succeed."""


class Cancelled(Error):
    """The caller's function asked for the run to stop."""
