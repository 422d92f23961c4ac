"""Writes a fuzzer's seed corpus into a folder. Usage: seeds.py {npy,onnx} FOLDER."""

import itertools
import pathlib
import random
import sys

import numpy as np
import onnx

LARGEST = 4096
VARIANTS = 6
INTEGERS = [0, 0, 1, 1, 2, 3, -1, -2, 2**31 - 1, 2**31, -(2**31), 2**40, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0, -1, 0.5, 1e-30, 1e9, 1e30, float("inf"), float("-inf"), float("nan")]


def npy(folder):
    choices = itertools.product(["<f4", ">i8", "?", "f2"], [(), (0, 2), (2, 3, 2)], "CF", [1, 2, 3])
    for i, (dtype, shape, order, version) in enumerate(choices):
        with (folder / str(i)).open("wb") as file:
            np.lib.format.write_array(file, np.ones(shape, dtype, order), (version, 0))


def at_the_edges(original, rng):
    """Returns a copy of a model with a few extreme numbers.

    The fuzzer's byte mutations seldom produce one, since it needs a longer varint.
    """
    model = onnx.ModelProto()
    model.CopyFrom(original)
    graph = model.graph
    attributes = [a for node in graph.node for a in node.attribute]
    shapes = [value.type.tensor_type.shape.dim for value in graph.input]
    for _ in range(rng.randint(1, 3)):
        kind = rng.choice(["attribute", "dim", "rank", "dtype", "constant"])
        if kind == "attribute" and attributes:
            a = rng.choice(attributes)
            if a.type == a.INT:
                a.i = rng.choice(INTEGERS)
            elif a.type == a.FLOAT:
                a.f = rng.choice(FLOATS)
            elif a.ints:
                a.ints[rng.randrange(len(a.ints))] = rng.choice(INTEGERS)
        elif kind == "constant" and graph.initializer:
            tensor = rng.choice(graph.initializer)
            if tensor.data_type in (tensor.FLOAT, tensor.INT64):
                values = onnx.numpy_helper.to_array(tensor).copy()
                if values.size:
                    edges = FLOATS if tensor.data_type == tensor.FLOAT else INTEGERS
                    values.flat[rng.randrange(values.size)] = rng.choice(edges)
                tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
        elif any(shapes):
            i = rng.choice([i for i, dims in enumerate(shapes) if dims])
            if kind == "dtype":
                graph.input[i].type.tensor_type.elem_type = rng.choice([1, 2, 3, 6, 7, 9, 10, 11])
            elif kind == "rank":
                del shapes[i][rng.randrange(len(shapes[i]))]
            else:  # An empty tensor passes the size limit, whatever its other dims are.
                rng.choice(shapes[i]).dim_value = rng.choice(INTEGERS)
                rng.choice(shapes[i]).dim_value = rng.choice([0, 0, 1])
            for tensor in [t for t in graph.initializer if t.name == graph.input[i].name]:
                graph.initializer.remove(tensor)
    return model


def models(folder):
    """Writes ONNX's own cases, with short inputs as initializers so that the fuzzer varies them."""
    data = pathlib.Path(onnx.__file__).parent / "backend/test/data"
    for i, path in enumerate(sorted(data.glob("*/*/model.onnx"))):
        model = onnx.load(path)
        for value, file in zip(
            model.graph.input, sorted(path.parent.glob("*_0/input_*")), strict=False
        ):
            if value.type.HasField("tensor_type") and file.stat().st_size < 150:
                model.graph.initializer.append(onnx.load_tensor(file))
                model.graph.initializer[-1].name = value.name
        if model.ByteSize() <= LARGEST:
            onnx.save(model, folder / str(i))
            rng = random.Random(i)
            for variant in range(VARIANTS):
                onnx.save(at_the_edges(model, rng), folder / f"{i}-{variant}")
            if i % 16 == 0:
                (folder / f"{i}.txt").write_text(onnx.printer.to_text(model))


{"npy": npy, "onnx": models}[sys.argv[1]](pathlib.Path(sys.argv[2]))
