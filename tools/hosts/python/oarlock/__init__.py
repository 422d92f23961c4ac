"""Runs ONNX and Paddle models on the CPU. `oarlock.torch` and `oarlock.paddle` serve hosts."""

from ._errors import Cancelled, Error, InvalidArgument, OutOfMemory, Unsupported
from ._onnxruntime import onnxruntime_options, onnxruntime_plugin_path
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
    "onnxruntime_options",
    "onnxruntime_plugin_path",
]
