"""Oarlock's ops as Paddle's custom ops, and its kernels behind Paddle's own ops.

Each op is a function of this module, such as `conv`. docs/hosts/paddle.md is the guide.
"""

import ctypes
import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import paddle

from . import _host_ops, _paddle_adapter
from ._errors import InvalidArgument, Unsupported

_ADAPTER = _paddle_adapter.load()
_OPS = (*_host_ops.NAMES, "batch_norm_training")
_FLAGS = ("FLAGS_use_mkldnn", "FLAGS_use_onednn")

__all__ = ["calls", "disable", "enable", *_OPS]


def _is_tested() -> bool:
    return paddle.__version__ in _paddle_adapter.TESTED_VERSIONS


def enable() -> None:
    """Puts Oarlock's kernels behind Paddle's own f32 ops on the CPU."""
    if not _is_tested():
        raise Unsupported(
            f"enable() works with Paddle {', '.join(_paddle_adapter.TESTED_VERSIONS)}, and this is "
            f"{paddle.__version__}; the custom ops and oarlock.Session do not depend on the version"
        )
    _ADAPTER.OarlockPaddleEnable(1)


def disable() -> None:
    """Gives Paddle its own kernels back, and frees the packed weights."""
    if _is_tested():
        _ADAPTER.OarlockPaddleEnable(0)


def calls() -> dict[str, tuple[int, int]]:
    """Returns how many calls of each of Paddle's kernels Oarlock has served, and has declined."""
    counts: dict[str, tuple[int, int]] = {}
    if not _is_tested():
        return counts
    ask, served, declined = _ADAPTER.OarlockPaddleCalls, ctypes.c_int64(), ctypes.c_int64()
    ask.restype = ctypes.c_char_p
    while name := ask(ctypes.c_size_t(len(counts)), ctypes.byref(served), ctypes.byref(declined)):
        counts[name.decode()] = served.value, declined.value
    return counts


def _line(name: str, value: Any, default: object) -> str:
    """Spells an attribute as custom_ops.cc reads it. The default says which type it has."""
    try:
        if isinstance(default, list):
            return f"{name} l {' '.join(str(operator.index(item)) for item in value)}\n"
        if isinstance(default, float):
            return f"{name} f {float(value)}\n"
        if isinstance(default, int):
            return f"{name} {'b' if isinstance(default, bool) else 'i'} {operator.index(value):d}\n"
        if isinstance(value, str) and value.isidentifier():
            return f"{name} s {value}\n"
    except (TypeError, ValueError):
        pass
    raise InvalidArgument(f"{name} is {value!r}, and must be like {default!r}")


def _function(op: str, signature: _host_ops.Signature) -> Callable[..., Any]:
    outputs = 3 if op == "batch_norm_training" else 1

    # The mark keeps to_static from rewriting the function, which serves both modes as it is.
    @paddle.jit.marker.unified
    def call(*arguments: Any, **attributes: Any) -> Any:
        tensors = [t for t in arguments[: signature.most] if t is not None]
        attributes.update(zip(["axis"], arguments[signature.most :], strict=False))
        if len(tensors) < signature.least or len(arguments) > signature.most + 1:
            raise InvalidArgument(f"{op} takes {signature.least} to {signature.most} tensors")
        if unknown := attributes.keys() - signature.defaults.keys():
            raise InvalidArgument(f"{op} has no {min(unknown)!r}; it has {[*signature.defaults]}")
        lines = "".join(
            _line(key, value, signature.defaults[key]) for key, value in attributes.items()
        )
        results = paddle._C_ops._run_custom_op(
            f"oarlock_{len(tensors)}_{outputs}", *tensors, op, lines
        )
        for statistic in itertools.islice(results, 1, None):
            statistic.stop_gradient = True
        return results[0] if outputs == 1 else tuple(results)

    call.__name__ = call.__qualname__ = op
    call.__doc__ = f"Calls Oarlock's op. Its attributes have these defaults: {signature.defaults}."
    return call  # type: ignore[no-any-return]


def _following(set_flags: Callable[[dict[str, Any]], None]) -> Callable[[dict[str, Any]], None]:
    """Has paddle.set_flags switch oneDNN in Oarlock too.

    Reading Paddle's flags would not do, since they are off by default and Oarlock's is on.
    """

    @functools.wraps(set_flags)
    def wrapper(flags: dict[str, Any]) -> None:
        set_flags(flags)
        if given := [name for name in _FLAGS if name in flags]:
            _ADAPTER.OarlockPaddleUseOnednn(int(any(paddle.get_flags(given).values())))

    return wrapper


paddle.set_flags = paddle.base.set_flags = _following(paddle.set_flags)
_FUNCTIONS = {op: _function(op, s) for op, s in _host_ops.signatures().items() if op in _OPS}


def __getattr__(name: str) -> Callable[..., Any]:
    """Gives the ops. As globals, some would hide Python's own functions, such as `min`."""
    if name not in _FUNCTIONS:
        raise AttributeError(f"oarlock.paddle has no {name!r}")
    return _FUNCTIONS[name]


def __dir__() -> list[str]:
    return __all__
