"""Tests models and tensors that come through pipes, or that Git LFS has yet to fetch."""

import contextlib
import io
import os
import threading

import numpy as np
import onnx
import pytest

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 4000\n"
# These take more bytes than a pipe's buffer holds.
WEIGHTS = np.arange(50000, dtype="f4")


def adding(weights):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        g (float[N] x) => (float[N] y) { y = Add(x, w) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return model


def with_external_data(folder, weights):
    onnx.save(
        adding(weights),
        folder / "m.onnx",
        save_as_external_data=True,
        location="w.bin",
        size_threshold=0,
    )


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def pipe(path, content):
    def write():
        with contextlib.suppress(BrokenPipeError):
            path.write_bytes(content)

    os.mkfifo(path)
    threading.Thread(target=write, daemon=True).start()
    return path.name


@pytest.mark.parametrize("text", [False, True])
def test_a_model_and_its_input_from_pipes(cli, text):
    model = adding(WEIGHTS)
    content = onnx.printer.to_text(model).encode("utf-8-sig") if text else model.SerializeToString()
    pipe(cli.folder / "x", npy(WEIGHTS))
    cli("run", pipe(cli.folder / "m", content), "x=x", "--output_dir=.")
    np.testing.assert_array_equal(np.load(cli.folder / "0_y.npy"), 2 * WEIGHTS)


def test_a_model_from_standard_input(cli):
    read, write = os.pipe()
    os.write(write, adding(WEIGHTS[:2]).SerializeToString())
    os.close(write)
    np.save(cli.folder / "x.npy", np.float32([5, 5]))
    done = cli("run", "/dev/stdin", "x=x.npy", before=lambda: os.dup2(read, 0))
    os.close(read)
    assert "[5, 6]" in done.stdout


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (POINTER, "Git LFS"), (adding(WEIGHTS).SerializeToString()[:9999], "cut off")],
    ids=["empty", "pointer", "short"],
)
def test_a_bad_model_from_a_pipe(cli, content, cause):
    assert cause in cli("run", pipe(cli.folder / "m", content), code=2).stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (POINTER, "Git LFS"),
        (npy(WEIGHTS[:9])[:-1], "cut off"),
        (npy(WEIGHTS[:9]) + b"\0", "has more"),
        (npy(WEIGHTS), "max_tensor_bytes"),
    ],
    ids=["empty", "pointer", "short", "long", "large"],
)
def test_a_bad_input_from_a_pipe(cli, content, cause):
    onnx.save(adding(WEIGHTS[:1]), cli.folder / "m.onnx")
    pipe(cli.folder / "x", content)
    assert cause in cli("run", "m.onnx", "x=x", "--max_tensor_bytes=1000", code=2).stderr


def test_a_named_pipe_has_its_external_data_beside_it(cli):
    with_external_data(cli.folder, WEIGHTS[:2])
    model = pipe(cli.folder / "m", (cli.folder / "m.onnx").read_bytes())
    assert cli.results(model, {"x": np.float32([5, 5])})[0].tolist() == [5, 6]


def test_external_data_is_not_awaited_from_a_pipe(cli):
    with_external_data(cli.folder, WEIGHTS[:2])
    (cli.folder / "w.bin").unlink()
    os.mkfifo(cli.folder / "w.bin")
    assert "'w.bin' is a pipe" in cli("run", "m.onnx", code=2).stderr


@pytest.mark.parametrize("count", [2, 1000])
def test_a_pointer_in_place_of_external_data(cli, count):
    """The smaller tensor needs fewer bytes than the pointer has, so no size check catches it."""
    with_external_data(cli.folder, WEIGHTS[:count])
    (cli.folder / "w.bin").write_bytes(POINTER)
    assert "'w.bin' is a Git LFS pointer" in cli("run", "m.onnx", code=2).stderr


def test_a_pointer_in_place_of_test_data(cli):
    onnx.save(adding(WEIGHTS[:2]), cli.folder / "model.onnx")
    (cli.folder / "test_data_set_0").mkdir()
    (cli.folder / "test_data_set_0/input_0.pb").write_bytes(POINTER)
    assert "Git LFS pointer" in cli("check", ".", code=1).stdout
