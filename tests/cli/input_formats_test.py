"""Tests the files that inputs come in, and the messages for formats that are not read."""

import gzip
import io
import pickle
import zipfile

import numpy as np
import onnx
import pytest

GRAPH = "g (float[?, ?] a, float[?, ?] b) => (float[?, ?] y) { y = Sub(a, b) }"
A = np.arange(6000, dtype=np.float32).reshape(2, 3000)
B = np.asfortranarray(A[::-1] * 2, ">f4")


def difference(cli, *arguments):
    cli("run", cli.model(GRAPH), *arguments, "--output_dir=.")
    np.testing.assert_array_equal(np.load(cli.folder / "0_y.npy"), A - B)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_gives_its_arrays_by_name(cli, save):
    save(cli.folder / "all.npz", b=B, a=A)
    save(cli.folder / "one.npz", B)
    difference(cli, "all.npz")
    difference(cli, "a=all.npz", "b=one.npz")
    model = cli.model(GRAPH)
    assert (
        "the array 'arr_0', but the model's inputs are 'a', 'b'"
        in cli("run", model, "one.npz", code=2).stderr
    )
    assert "given twice" in cli("run", model, "all.npz", "b=one.npz", code=2).stderr


def test_a_tensor_may_be_an_onnx_message(cli):
    for name, x in {"a": A, "b": B.astype("f4")}.items():
        onnx.save_tensor(onnx.numpy_helper.from_array(x), cli.folder / f"{name}.pb")
    difference(cli, "a=a.pb", "b=b.pb")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_archive_is_an_error(cli, save):
    file = cli.folder / "all.npz"
    save(file, a=A, b=B)
    whole = file.read_bytes()
    for damaged in whole[:-30], whole[:2000] + b"\xff" * 8 + whole[2008:], b"":
        file.write_bytes(damaged)
        assert "all.npz" in cli("run", cli.model(GRAPH), "all.npz", code=2).stderr


def test_an_array_past_the_limit_is_not_inflated(cli):
    np.savez_compressed(cli.folder / "all.npz", a=np.zeros((1, 10**6), "f4"), b=B)
    done = cli("run", cli.model(GRAPH), "all.npz", "--max_tensor_bytes=100000", code=2)
    assert "array 'a'" in done.stderr and "max_tensor_bytes" in done.stderr


def zipped(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, "")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (zipped("model/data.pkl"), "a PyTorch checkpoint"),
        (pickle.dumps([1]), "a Python pickle"),
        (gzip.compress(b"x"), "gzip"),
        (b'\x10\0\0\0\0\0\0\0{"a":{}}', "safetensors"),
        (b"GGUF\3\0\0\0", "GGUF"),
        (b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        (b"\x14\0\0\0ORTM", ".ort"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (b'<?xml version="1.0"?>\n<net name="x">', "OpenVINO"),
        (b"<!DOCTYPE html>", "web page"),
        (b"\x89PNG\r\n\x1a\n", "PNG"),
        (b"RIFF\x24\0\0\0WAVEfmt ", "WAV"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_named(cli, content, name):
    for file in "m.onnx", "a.npy", "a.npz", "a.pb":
        (cli.folder / file).write_bytes(content)
        arguments = [file] if file == "m.onnx" else [cli.model(GRAPH), f"a={file}"]
        assert name in cli("run", *arguments, code=2).stderr
