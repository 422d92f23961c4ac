"""The other engines' end of the protocol in timing.py. Usage: ENGINE MODEL THREADS PRECISION."""

import functools
import importlib
import json
import operator
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

Runner = Callable[
    [dict[str, Any]], Callable[[], Any]
]  # Binds inputs. A run gives the first output.


def load_onnxruntime(library: Any, model: str, threads: int, _precision: str) -> Runner:
    options = library.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = library.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda feed: lambda: session.run(None, feed)[0]


def load_openvino(library: Any, model: str, threads: int, precision: str) -> Runner:
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": precision,
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = library.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda feed: lambda: request.infer(feed, share_inputs=True, share_outputs=True)[0]


def one_op(model: str, functional: Any, to_tensor: Callable[[Any], Any]) -> Runner:
    """The only node of a model, in a framework's eager mode."""
    (node,) = importlib.import_module("onnx").load(model).graph.node
    name = node.op_type.lower()
    function = getattr(operator, name, None) or getattr(functional, name)
    attributes = [attribute.i for attribute in node.attribute]
    return lambda feed: functools.partial(function, *map(to_tensor, feed.values()), *attributes)


def load_torch(library: Any, model: str, threads: int, _precision: str) -> Runner:
    library.set_num_threads(threads)
    return one_op(model, library.nn.functional, library.from_numpy)


def load_paddle(library: Any, model: str, threads: int, _precision: str) -> Runner:
    library.set_flags({"FLAGS_use_onednn": True})
    library.base.core.set_num_threads(threads)
    return one_op(model, library.nn.functional, library.to_tensor)


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), (time.perf_counter() - start) * 1e3


def serve(engine: str, model: str, threads: str, precision: str) -> None:
    # Otherwise importing openvino reports its use over the network.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    load = {
        "onnxruntime": load_onnxruntime,
        "openvino": load_openvino,
        "torch": load_torch,
        "paddle": load_paddle,
    }[engine]
    library = importlib.import_module(engine)
    print(0, flush=True)
    sys.stdin.readline()
    runner, ms = timed(functools.partial(load, library, model, int(threads), precision))
    print(ms, flush=True)
    for request in map(json.loads, sys.stdin):
        if "run" in request:
            run = runner({k: np.load(v) for k, v in request["run"].items()})
            result, ms = timed(run)
        elif "save" in request:
            np.save(request["save"], result)
        else:
            run()
            times: list[float] = []
            while sum(times) < request["burst"] or len(times) < 3:
                times.append(timed(run)[1])
            ms = statistics.median_high(times)
        print(ms, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
