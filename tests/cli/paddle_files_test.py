"""Tests Paddle's newer format on files that are written here. tests/hosts has those from Paddle."""

import json
import struct

import numpy as np
import pytest

W = np.float32([[1, -2], [3, 4]])


def value(number, dims):
    return {"%": number, "TT": {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, dims, "NCHW", [], 0]}}


def op(kind, inputs, output, **texts):
    attributes = [{"N": key, "AT": {"#": "0.a_str", "D": text}} for key, text in texts.items()]
    return {
        "#": f"1.{kind}",
        "A": attributes,
        "I": [{"%": i} for i in inputs],
        "O": [value(output, [-1, 2])],
    }


def save(folder, activations=("relu",)):
    ops = [
        {"#": "p", "A": [0, 1, 1, "w"], "O": value(1, [2, 2])},
        op("data", [], 2, name="x"),
        op("matmul", [2, 1], 3),
    ]
    for name in activations:
        ops.append(op(name, [len(ops)], len(ops) + 1))
    ops.append(op("fetch", [len(ops)], len(ops) + 1, name="y"))
    program = {"regions": [{"blocks": [{"args": [], "ops": ops}]}]}
    folder.mkdir()
    (folder / "net.json").write_text(
        json.dumps({"base_code": {"magic": "pir", "version": 3}, "program": program})
    )
    description = bytes([8, 5, 16, 2, 16, 2])  # This message says float32, and dims of 2 and 2.
    (folder / "net.pdiparams").write_bytes(
        struct.pack("<IQIi", 0, 0, 0, len(description)) + description + W.tobytes()
    )


@pytest.fixture(autouse=True)
def saved(cli):
    save(cli.folder / "net")


@pytest.mark.parametrize("path", ["net", "net/net.json"])
def test_the_file_or_its_folder_runs(cli, path):
    x = np.float32([[1, 0], [1, 1], [0, -1]])
    assert cli.results(path, {"x": x})[0].tolist() == np.maximum(x @ W, 0).tolist()


def test_all_missing_ops_are_listed(cli):
    save(cli.folder / "odd", ["wobble", "relu", "fizz"])
    assert "fizz\n  wobble" in cli("run", "odd", code=3).stderr


def test_parameters_that_are_cut_off_or_missing_are_named(cli):
    parameters = cli.folder / "net/net.pdiparams"
    whole = parameters.read_bytes()
    for length in range(len(whole)):
        parameters.write_bytes(whole[:length])
        assert "cut off" in cli("run", "net", code=2).stderr
    parameters.unlink()
    assert "net.pdiparams" in cli("run", "net", code=2).stderr


def test_deep_json_is_refused(cli):
    (cli.folder / "net/net.json").write_text('{"base_code": ' + "[" * 10**6)
    assert "nest deeper" in cli("run", "net", code=2).stderr
