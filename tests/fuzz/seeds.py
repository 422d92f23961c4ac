"""Writes the first inputs of a fuzzer into a folder. Usage: seeds.py {npy,onnx} FOLDER."""

import itertools
import pathlib
import sys

import numpy as np
import onnx

LARGEST = 4096


def npy(folder):
    choices = itertools.product(["<f4", ">i8", "?", "f2"], [(), (0, 2), (2, 3, 2)], "CF", [1, 2, 3])
    for i, (dtype, shape, order, version) in enumerate(choices):
        with (folder / str(i)).open("wb") as file:
            np.lib.format.write_array(file, np.ones(shape, dtype, order), (version, 0))


def models(folder):
    """ONNX's own cases, with their short inputs as initializers so that the fuzzer varies those."""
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
            if i % 16 == 0:
                (folder / f"{i}.txt").write_text(onnx.printer.to_text(model))


{"npy": npy, "onnx": models}[sys.argv[1]](pathlib.Path(sys.argv[2]))
