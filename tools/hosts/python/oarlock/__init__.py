"""Runs ONNX models on the CPU. `oarlock.torch` adds Oarlock's ops to PyTorch."""

import pathlib

from ._errors import Error, InvalidArgument, OutOfMemory, Unsupported
from ._session import NodeArg, Options, Session

__all__ = [
    "Error",
    "InvalidArgument",
    "NodeArg",
    "Options",
    "OutOfMemory",
    "Session",
    "Unsupported",
    "onnxruntime_plugin_path",
]


def onnxruntime_plugin_path() -> str:
    """Returns the path to pass to onnxruntime.register_execution_provider_library."""
    return str(pathlib.Path(__file__).parent / "lib" / "liboarlock_onnxruntime.so")
