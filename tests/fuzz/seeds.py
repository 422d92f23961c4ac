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
    np.savez(folder / "plain", a=np.ones((2, 3), "f4"), b=np.arange(3))
    np.savez_compressed(folder / "compressed", np.ones((40, 3), "f2"))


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


def parsed(kind, body, tensors):
    header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} g ({kind} x) => (float[] y) {{ {body} }}")
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(tensor for tensor in tensors if tensor.name in used)
    return model


def quantised_models():
    """Yields models with constant weights or ONNX Runtime's ops, which ONNX's cases lack."""
    rng = np.random.default_rng(0)
    constants = {
        "w": rng.integers(0, 256, (6, 2, 8)).astype(np.uint8),
        "m": rng.integers(-128, 128, (19, 6)).astype(np.int8),
        "k": rng.integers(-128, 128, (8, 8, 3, 3)).astype(np.int8),
        "d": rng.integers(0, 256, (8, 1, 3, 3)).astype(np.uint8),
        "s": np.full((6, 2), 0.5, np.float32),
        "b": np.full((2, 6), 0.5, np.float32),
        "z": np.full((6, 1), 0x78, np.uint8),
        "t": np.float32(0.25),
        "u": np.uint8(9),
    }
    tensors = [onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    for name, dims in {"n": (19, 6), "g": (6, 32)}.items():
        data = rng.bytes(dims[0] * dims[1] // 2)
        tensors.append(onnx.TensorProto(name=name, data_type=22, dims=dims, raw_data=data))
    rows, image = "float[3, 19]", "uint8[1, 8, 8, 8]"
    nbits = "com.microsoft.MatMulNBits<K = 19, N = 6, bits = 4, block_size = 16"
    pair = "p = DequantizeLinear(x, t, u)"
    for kind, body in [
        (rows, f"y = {nbits}, accuracy_level = 0>(x, w, s, z)"),
        (rows, f"y = {nbits}, accuracy_level = 4>(x, w, s)"),
        (rows, "f = DequantizeLinear<axis = 0, block_size = 16>(n, b)  y = MatMul(x, f)"),
        (rows, "y = com.microsoft.DynamicQuantizeMatMul(x, m, t)"),
        ("uint8[3, 19]", "y = com.microsoft.QGemm<transB = 0>(x, t, u, m, t)"),
        (
            "int64[2]",
            "y = com.microsoft.GatherBlockQuantized<block_size = 16, quantize_axis = 1>(g, x, s)",
        ),
        (
            image,
            "y = ConvInteger<pads = [1, 1, 1, 1], strides = [1, 1], dilations = [1, 1]>(x, k, u)",
        ),
        (
            image,
            "y = ConvInteger<group = 8, pads = [1, 1, 1, 1], strides = [2, 1], dilations = [1, 1]>"
            "(x, d, u, u)",
        ),
        (
            image,
            f"{pair}  f = DequantizeLinear(k, t)  "
            "c = ConvTranspose<strides = [2, 2], pads = [1, 0, 0, 1], dilations = [1, 1]>(p, f)  "
            "y = QuantizeLinear(c, t, u)",
        ),
        (
            image,
            "a = com.microsoft.QLinearAdd(x, t, u, x, t, u, t, u)  "
            "y = com.microsoft.QLinearAveragePool<kernel_shape = [2, 2], channels_last = 0>"
            "(a, t, u, t, u)",
        ),
        (
            image,
            "a = com.microsoft.QLinearConcat<axis = 1>(t, u, x, t, u, x, t, u)  "
            "y = com.microsoft.QLinearGlobalAveragePool(a, t, u, t, u)",
        ),
    ]:
        yield parsed(kind, body, tensors)


def exported_models():
    """Yields models with what optimisers write, and with what the patterns restate."""
    rng = np.random.default_rng(0)
    shapes = {"k": (4, 4, 3, 3), "p": (4, 4, 1, 1), "c": (2, 4, 3, 1, 2), "g": (16, 2, 3, 3)}
    shapes |= {"v": (4,), "w": (4, 12), "b": (12,), "t": (5, 4), "r": (4, 1)}
    constants = {name: rng.uniform(0.1, 1, dims).astype("f4") for name, dims in shapes.items()}
    constants |= {"i": np.int64([1]), "j": np.int64([3]), "s": np.int64([-1, 12])}
    constants |= {"n": np.int32([2]), "m": np.int32(3), "e": np.int32([[0, 1, 2]])}
    tensors = [onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    image, rows = "float[1, 4, 5, 5]", "float[1, 3, 4]"
    window = "pads = [1, 1, 1, 1], strides = [1, 1], dilations = [1, 1]"
    for kind, body in [
        (
            image,
            f"a = Conv<{window}>(x, k)  d = Conv(x, p, v)  "
            "f = BatchNormalization(x, v, v, v, v)  h = Add(a, d)  y = Sub(h, f)",
        ),
        (
            image,
            "a = Conv(x, p)  d = Concat<axis = 1>(a, a)  u = Concat<axis = 0>(v, v)  "
            "y = BatchNormalization(d, u, u, u, u)",
        ),
        ("float[1, 4, 40, 40]", f"y = Conv<group = 2, {window}>(x, g)"),
        (
            "float[1, 4, 3, 3, 3]",
            "y = Conv<pads = [1, 0, 0, 1, 0, 0], strides = [2, 1, 1], dilations = [1, 1, 1]>(x, c)",
        ),
        (image, "a = Relu(x)  d = Slice(a, i, j, i, i)  f = Gather<axis = 1>(a, i)  y = Add(d, f)"),
        (
            image,
            'y = com.microsoft.FusedConv<activation = "Clip", activation_params = [0.0, '
            f"6.0], {window}>(x, k, v)",
        ),
        (rows, "a = MatMul(x, w)  d = Add(a, b)  y = Reshape(d, s)"),
        (
            rows,
            "y = com.microsoft.Attention<num_heads = 2, unidirectional = 1, "
            "qkv_hidden_sizes = [4, 4, 4]>(x, w, b, n)",
        ),
        (
            rows,
            "y = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 0>(x, x, "
            "x, b, n)",
        ),
        (
            rows,
            "y, a, d = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2, "
            "do_rotary = 1, local_window_size = 2>(x, x, x, , , n, m, r, r)",
        ),
        (
            rows,
            "y = com.microsoft.RotaryEmbedding<interleaved = 0, num_heads = 2, "
            "rotary_embedding_dim = 2>(x, i, r, r)",
        ),
        (rows, "y = com.microsoft.SkipLayerNormalization<epsilon = 0.01>(x, x, v, v, v)"),
        (rows, "y = com.microsoft.FusedMatMul<transA = 0, transB = 1, transBatchA = 0>(x, x)"),
        ("int32[1, 3]", "y, a = com.microsoft.EmbedLayerNormalization(x, x, t, t, t, v, v, e)"),
    ]:
        yield parsed(kind, body, tensors)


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
    for i, model in enumerate([*quantised_models(), *exported_models()]):
        onnx.save(model, folder / f"own-{i}")
        rng = random.Random(i)
        for variant in range(10 * VARIANTS):
            onnx.save(at_the_edges(model, rng), folder / f"own-{i}-{variant}")


{"npy": npy, "onnx": models}[sys.argv[1]](pathlib.Path(sys.argv[2]))
