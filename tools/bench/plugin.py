"""Times the ONNX Runtime plugin against Oarlock's own runner, on whole and on split models."""

import argparse
import importlib.metadata
import pathlib
import sys
import tempfile

import models
import numpy as np
import onnx
import timing

PARTS = 4


def shared(model: pathlib.Path, folder: str) -> pathlib.Path:
    """Saves a copy of the model that is cut into parts by no-op nodes that Oarlock cannot claim."""
    proto = onnx.load(model)
    nodes = list(proto.graph.node)
    products = [node for node in nodes if node.op_type in ("Conv", "ConvTranspose", "MatMul")]
    for part in range(1, PARTS):
        node = products[len(products) * part // PARTS]
        source, name = node.input[0], f"cut{part}"
        node.input[0] = name
        at = next(i for i, other in enumerate(nodes) if other is node)
        nodes[at:at] = [
            onnx.helper.make_node("Optional", [source], [f"{name}_held"]),
            onnx.helper.make_node("OptionalGetElement", [f"{name}_held"], [name]),
        ]
    graph = onnx.helper.make_graph(
        nodes, "shared", proto.graph.input, proto.graph.output, proto.graph.initializer
    )
    proto.graph.CopyFrom(graph)
    path = pathlib.Path(folder) / model.name
    onnx.save(proto, path)
    return path


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(models.SEEDED))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    threads = arguments.threads
    print(f"ONNX Runtime {importlib.metadata.version('onnxruntime')}\n")
    print(f"| Model | Lead over our runner | Over ONNX Runtime | In {PARTS} parts | Error |")
    print("|---|---|---|---|---|")
    right = True
    for name in arguments.models:
        files = models.build(name)
        with (
            tempfile.TemporaryDirectory() as folder,
            timing.started(
                timing.oarlock(files.model, f"--threads={threads}"),
                timing.peer("onnxruntime", files.model, threads),
                timing.peer("plugin_alone", files.model, threads),
                timing.peer("plugin", shared(files.model, folder), threads),
            ) as engines,
        ):
            own, stock, whole, parts = timing.interleave(
                engines, {"x": np.load(files.input)}, arguments.rounds
            )
            error = max(
                timing.error(engine.result(), np.load(files.expected)) for engine in engines[2:]
            )
        right = right and error <= 1e-4
        ratios = (timing.ratio(*pair) for pair in [(own, whole), (stock, whole), (stock, parts)])
        print(f"| {name} | {' | '.join(ratios)} | {error:.0e} |", flush=True)
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
