"""ONNX's own test cases: each one passes or is refused as unsupported."""

import pathlib
import shutil

import onnx
import pytest

DATA = pathlib.Path(onnx.__file__).parent / "backend/test/data"
LEAST_PASSES = 1447


@pytest.mark.parametrize(
    "flags",
    [[], ["--use_onednn=false"], ["--passes_off=all", "--strict_math"], ["--max_isa=sse41"]],
)
def test_no_case_is_wrong(cli, flags):
    suites = [DATA / suite for suite in ("node", "pytorch-converted", "pytorch-operator")]
    report = cli.json("check", *suites, *flags, code=None)
    assert [case for case in report["cases"] if case["verdict"] in ("wrong", "failed")] == []
    assert report["passed"] >= LEAST_PASSES


def test_check_tells_the_four_verdicts_apart(cli):
    for name, case in [("a", "abs"), ("b", "det_2d"), ("c", "abs"), ("d", "abs")]:
        shutil.copytree(DATA / f"node/test_{case}", cli.folder / "cases" / name)
    assert cli("check", "cases").stdout.endswith("3 passed, 1 unsupported, 0 wrong, 0 failed\n")

    data = cli.folder / "cases/c/test_data_set_0"
    shutil.copy(data / "input_0.pb", data / "output_0.pb")
    (cli.folder / "cases/d/model.onnx").write_bytes(b"")
    lines = cli("check", "cases", code=1).stdout.splitlines()
    assert lines[0] == "[1/4] cases/a: passed"
    assert lines[1].startswith("[2/4] cases/b: unsupported") and lines[1].endswith("Det")
    assert lines[2].startswith("[3/4] cases/c: wrong: output 'y' of 'test_data_set_0': at [")
    assert lines[3].endswith("the file is empty")
    cli("check", "cases/c", "--rtol=2.1")


def test_check_refuses_a_folder_without_cases(cli):
    assert "no model.onnx" in cli("check", ".", code=2).stderr
    assert "cannot read" in cli("check", "absent", code=2).stderr
