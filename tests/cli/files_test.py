"""Tests which files the commands write, and which they refuse to overwrite."""

import json
import os
import stat

import numpy as np
import onnx
import pytest

GRAPHVIZ = {"PATH": os.path.dirname(os.path.abspath(os.environ["OARLOCK_DOT"]))}


@pytest.fixture(autouse=True)
def files(cli):
    """Writes a model in several forms, with its external data, an input, and links to them."""
    text = cli.folder / cli.model("g (float[2] x) => (float[2] y) { y = Mul(x, x) }")
    (cli.folder / "text.txt").write_text(text.read_text())
    (cli.folder / "unsupported.txt").write_text(text.read_text().replace("Mul(x, x)", "Det(x)"))
    (cli.folder / "damaged.onnxtxt").write_text(text.read_text()[:-5])
    model = onnx.parser.parse_model(text.read_text().replace("x, x", "x, w"))
    # These weights look like text, so only the rule against overwriting an input protects them.
    weights = np.frombuffer(b"abcdefgh", np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(
        model, cli.folder / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0
    )
    (cli.folder / "copy").write_bytes((cli.folder / "m.onnx").read_bytes())
    np.save(cli.folder / "x.npy", np.float32([1, 2]))
    (cli.folder / "flags").write_text("--threads=1\n")
    (cli.folder / "soft").symlink_to("w.bin")
    (cli.folder / "hard").hardlink_to(cli.folder / "w.bin")


def refused(cli, *arguments):
    def contents():
        return {path: path.read_bytes() for path in cli.folder.rglob("*") if path.is_file()}

    before = contents()
    assert "will not write" in cli(*arguments, code=2, env=GRAPHVIZ).stderr
    assert contents() == before


@pytest.mark.parametrize("flag", ["--trace", "--html"])
@pytest.mark.parametrize(
    "model", ["m.onnx", "copy", "model.onnxtxt", "text.txt", "unsupported.txt", "damaged.onnxtxt"]
)
def test_a_report_does_not_replace_a_model(cli, flag, model):
    refused(cli, "explain", flag, model)


@pytest.mark.parametrize("flag", ["--trace", "--html"])
@pytest.mark.parametrize("target", ["m.onnx", "./w.bin", "x.npy", "soft", "hard", "flags"])
def test_a_report_does_not_replace_what_is_read(cli, flag, target):
    refused(cli, "explain", "m.onnx", "x=x.npy", "--flagfile=flags", f"{flag}={target}")


@pytest.mark.parametrize("target", ["first", "outer", "flags"])
def test_a_report_does_not_replace_any_flag_file(cli, target):
    (cli.folder / "first").write_text("--threads=1\n")
    (cli.folder / "outer").write_text("--flagfile=flags\n")
    refused(cli, "explain", "--flagfile", "first", "--flagfile=outer", f"--trace={target}")


@pytest.mark.parametrize(
    "text",
    [
        '<ir_version: 8, opset_import: ["": 17]> g (float x',
        "version https://git-lfs.github.com/spec/v1\n",
    ],
)
def test_a_report_does_not_replace_a_model_that_cannot_be_read(cli, text):
    (cli.folder / "draft").write_text(text)
    refused(cli, "explain", "--trace", "draft")


def test_two_reports_do_not_share_a_file(cli):
    (cli.folder / "link").symlink_to("report")
    refused(cli, "explain", "--html=report", "--trace=./link")


@pytest.mark.parametrize("source", ["m.onnx", "w.bin", "x.npy"])
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_output_does_not_replace_what_is_read(cli, source, link):
    link(cli.folder / source, cli.folder / "0_y.npy")
    refused(cli, "run", "m.onnx", "x=x.npy", "--output_dir=.")


def test_no_output_is_written_if_a_later_one_is_an_input(cli):
    model = cli.model("g (float[2] x) => (float[2] a, float[2] b) { a = Neg(x) b = Exp(x) }")
    (cli.folder / "x.npy").rename(cli.folder / "1_b.npy")
    refused(cli, "run", model, "x=1_b.npy", "--output_dir=.")


@pytest.mark.parametrize("flag", ["--trace", "--html"])
def test_a_report_replaces_an_earlier_one(cli, flag):
    report = cli.folder / "report"
    cli("explain", f"{flag}=report", env=GRAPHVIZ)
    assert "softmax" in report.read_text()
    cli("explain", "m.onnx", f"{flag}=report", env=GRAPHVIZ)
    assert "softmax" not in report.read_text()


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_file_keeps_its_mode(cli, mode):
    output = cli.folder / "0_y.npy"
    cli("run", "text.txt", "--output_dir=.", before=lambda: os.umask(0o022))
    assert stat.S_IMODE(output.stat().st_mode) == 0o644
    output.chmod(mode)
    cli("run", "text.txt", "x=x.npy", "--output_dir=.", before=lambda: os.umask(0o022))
    assert stat.S_IMODE(output.stat().st_mode) == mode
    assert np.load(output).tolist() == [1, 4]


@pytest.mark.parametrize("exists", [False, True])
def test_links_are_followed(cli, exists):
    (cli.folder / "inner").mkdir()
    (cli.folder / "first").symlink_to("inner/second")
    (cli.folder / "inner/second").symlink_to("trace.json")
    if exists:
        (cli.folder / "inner/trace.json").write_text("old")
    cli("explain", "--trace=first")
    assert (cli.folder / "first").is_symlink() and (cli.folder / "inner/second").is_symlink()
    assert json.loads((cli.folder / "inner/trace.json").read_text())["traceEvents"]


def test_a_loop_of_links_is_an_error(cli):
    (cli.folder / "loop").symlink_to("loop")
    assert "symbolic links" in cli("explain", "--trace=loop", code=2).stderr


def test_a_fifo_is_written_to(cli):
    os.mkfifo(fifo := cli.folder / "fifo")
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        cli("explain", "m.onnx", "--trace=fifo")
        assert fifo.is_fifo()
        assert json.load(reader)["traceEvents"]


def test_a_redirected_standard_output_keeps_all_that_is_printed(cli):
    (cli.folder / "out").symlink_to("/proc/self/fd/1")  # /dev/stdout is such a link.
    (cli.folder / "log").write_text("\x1b[1mearlier\n")
    with (cli.folder / "log").open("a") as log:
        cli("explain", "m.onnx", "--trace=out", before=lambda: os.dup2(log.fileno(), 1))
    text = (cli.folder / "log").read_text()
    assert text.index("seeded values") < text.index("traceEvents") < text.index("reorders: ")
