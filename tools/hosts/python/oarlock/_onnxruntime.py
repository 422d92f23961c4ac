"""Adds Oarlock's plugin to ONNX Runtime."""

import os
import pathlib
import threading
from collections.abc import Sequence
from typing import Any, Literal, Unpack

from ._session import Options, as_flags, library_paths

_PROVIDER = "OarlockExecutionProvider"
_registering = threading.Lock()


def onnxruntime_plugin_path() -> str:
    """Returns the path to pass to onnxruntime.register_execution_provider_library."""
    return str(pathlib.Path(__file__).parent / "lib" / "liboarlock_onnxruntime.so")


def onnxruntime_options(
    session_options: Any = None,
    *,
    claim: Literal["faster", "all"] = "faster",
    op_libraries: Sequence[str | os.PathLike[str]] = (),
    **options: Unpack[Options],
) -> Any:
    """Registers the plugin, and returns SessionOptions that use it.

    It adds the plugin to `session_options` if those are given, and follows their number of threads.
    """
    import onnxruntime

    def devices() -> list[Any]:
        return [device for device in onnxruntime.get_ep_devices() if device.ep_name == _PROVIDER]

    with _registering:
        if not devices():
            onnxruntime.register_execution_provider_library("oarlock", onnxruntime_plugin_path())
    made = onnxruntime.SessionOptions() if session_options is None else session_options
    if not made.intra_op_num_threads:
        made.intra_op_num_threads = options.get("threads", 0)
    threads = {"threads": made.intra_op_num_threads} if made.intra_op_num_threads else {}
    own = {"claim": claim, "op_library": library_paths(op_libraries)}
    made.add_provider_for_devices(devices()[:1], as_flags({**threads, **options, **own}))
    if op_libraries:
        made.register_custom_ops_library(onnxruntime_plugin_path())
    return made
