"""Adds Oarlock's plugin to ONNX Runtime."""

import os
import pathlib
import threading
import warnings
from collections.abc import Sequence
from typing import Any, Literal, Unpack

from ._session import Options, as_flags, library_paths

_PROVIDER = "OarlockExecutionProvider"
_PREFIX = f"ep.{_PROVIDER.lower()}."  # ONNX Runtime keeps the provider's options under it.
_registering = threading.Lock()


def onnxruntime_plugin_path() -> str:
    """Returns the path to pass to onnxruntime.register_execution_provider_library."""
    return str(pathlib.Path(__file__).parent / "lib" / "liboarlock_onnxruntime.so")


def _has_plugin(session_options: Any) -> bool:
    try:
        return bool(session_options.get_session_config_entry(_PREFIX + "claim"))
    except RuntimeError:
        return False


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
    if made.optimized_model_filepath:
        warnings.warn("Oarlock is left out, since optimized_model_filepath is set", stacklevel=2)
        return made
    if not made.intra_op_num_threads:
        made.intra_op_num_threads = options.get("threads", 0)
    threads = {"threads": made.intra_op_num_threads} if made.intra_op_num_threads else {}
    own = {"claim": claim, "op_library": library_paths(op_libraries)}
    flags = as_flags({**threads, **options, **own})
    if _has_plugin(made):
        for name, value in flags.items():
            made.add_session_config_entry(_PREFIX + name, value)
    else:
        made.add_provider_for_devices(devices()[:1], flags)
    if op_libraries:
        made.register_custom_ops_library(onnxruntime_plugin_path())
    return made
