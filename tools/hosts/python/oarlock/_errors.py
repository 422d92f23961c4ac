class Error(RuntimeError):
    """Any failure of Oarlock's."""


class InvalidArgument(Error, ValueError):
    """A wrong input or option, or a damaged file."""


class Unsupported(Error, NotImplementedError):
    """A valid request that Oarlock cannot serve."""


class OutOfMemory(Error, MemoryError):
    """The call failed for lack of memory. Later ones may succeed."""
