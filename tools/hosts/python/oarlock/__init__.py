"""Runs ONNX models on the CPU. `oarlock.torch` adds Oarlock's ops to PyTorch."""

import pathlib

from ._errors import Cancelled, Error, InvalidArgument, OutOfMemory, Unsupported
from ._session import Options, Session, State
from ._values import NodeArg

__all__ = [
    "Cancelled",
    "Error",
    "InvalidArgument",
    "NodeArg",
    "Options",
    "OutOfMemory",
    "Session",
    "State",
    "Unsupported",
    "onnxruntime_plugin_path",
]


def onnxruntime_plugin_path() -> str:
    """Returns the path to pass to onnxruntime.register_execution_provider_library."""
    return str(pathlib.Path(__file__).parent / "lib" / "liboarlock_onnxruntime.so")
