"""The worker for engines other than Oarlock, which speaks the protocol in timing.py.

Usage: peers.py ENGINE MODEL THREADS PRECISION

An engine MODULE.FUNCTION is a function of the model and the threads, which returns a Runner.
"""

import functools
import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

# A Runner takes the inputs, and returns a function that runs the model and gives its first output.
Runner = Callable[[dict[str, Any]], Callable[[], Any]]


def load_onnxruntime(library: Any, model: str, threads: int, _precision: str) -> Runner:
    options = library.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = library.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda feed: lambda: session.run(None, feed)[0]


def load_plugin(
    library: Any, model: str, threads: int, _precision: str, alone: bool = False
) -> Runner:
    """Loads ONNX Runtime with Oarlock's provider. If `alone`, any unclaimed node is an error."""
    options = importlib.import_module("oarlock").onnxruntime_options(threads=threads)
    options.log_severity_level = 3
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(alone)))
    session = library.InferenceSession(model, options, enable_fallback=False)
    return lambda feed: lambda: session.run(None, feed)[0]


def load_openvino(library: Any, model: str, threads: int, precision: str) -> Runner:
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": precision,
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = library.Core().compile_model(model, "CPU", settings).create_infer_request()
    return lambda feed: lambda: request.infer(feed, share_inputs=True, share_outputs=True)[0]


def only_node(model: str) -> tuple[str, list[int]]:
    """Returns the op of a one-node model, and a list with its axis if it has one."""
    (node,) = importlib.import_module("onnx").load(model).graph.node
    return node.op_type.lower(), [attribute.i for attribute in node.attribute]


def load_torch(library: Any, model: str, threads: int, _precision: str) -> Runner:
    library.set_num_threads(threads)
    name, axis = only_node(model)
    function = getattr(library.nn.functional, name, None) or getattr(library, name)
    return lambda feed: functools.partial(function, *map(library.from_numpy, feed.values()), *axis)


def load_torchvision(library: Any, model: str, threads: int, _precision: str) -> Runner:
    """Loads a network whose run is one channels-last training step, and gives the loss."""
    torch = importlib.import_module("torch")
    torch.set_num_threads(threads)
    network = library.models.get_model(model).to(memory_format=torch.channels_last)

    def bind(feed: dict[str, Any]) -> Callable[[], Any]:
        tensors = {name: torch.from_numpy(array) for name, array in feed.items()}
        x = tensors.pop("x").contiguous(memory_format=torch.channels_last)
        labels = tensors.pop("labels")
        network.load_state_dict(tensors, strict=False)

        def step() -> Any:
            network.zero_grad()
            loss = torch.nn.functional.cross_entropy(network(x), labels)
            loss.backward()
            return loss.item()

        return step

    return bind


def load_paddle(library: Any, model: str, threads: int, _precision: str) -> Runner:
    library.set_flags({"FLAGS_use_onednn": True})
    library.base.core.set_num_threads(threads)
    name, axis = only_node(model)
    names = {"mul": "elementwise_mul", "sub": "elementwise_sub", "hardswish": "hard_swish"}
    # The legacy ops are used because the functions of paddle.nn ignore the oneDNN flag.
    function = getattr(library._legacy_C_ops, names.get(name, name))
    attributes = ["axis", *axis] if axis else []
    return lambda feed: functools.partial(
        function, *map(library.to_tensor, feed.values()), *attributes
    )


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), (time.perf_counter() - start) * 1e3


def serve(engine: str, model: str, threads: str, precision: str) -> None:
    # Otherwise importing openvino reports its use over the network.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    loaders: dict[str, Callable[[Any, str, int, str], Runner]] = {
        "onnxruntime": load_onnxruntime,
        "openvino": load_openvino,
        "plugin": load_plugin,
        "plugin_alone": functools.partial(load_plugin, alone=True),
        "torch": load_torch,
        "torchvision": load_torchvision,
        "paddle": load_paddle,
    }
    module, _, function = engine.partition(".")
    library = importlib.import_module("onnxruntime" if engine.startswith("plugin") else module)
    if function:
        loaders[engine] = lambda own, model, threads, _: getattr(own, function)(model, threads)
    print(0, flush=True)
    sys.stdin.readline()
    runner, ms = timed(functools.partial(loaders[engine], library, model, int(threads), precision))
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
