"""ONNX's own test cases: each one passes or is refused as unsupported."""

import pathlib

import numpy as np
import onnx

DATA = pathlib.Path(onnx.__file__).parent / "backend/test/data"
LEAST_PASSES = 266


def tensors(case, prefix):
    paths = (case / "test_data_set_0").glob(prefix + "_*.pb")
    ordered = sorted(paths, key=lambda path: int(path.stem.split("_")[1]))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in ordered]


def passes(cli, case):
    model = case / "model.onnx"
    if cli("explain", model, code=None).returncode == 3:
        return False
    graph = onnx.load(model).graph
    names = [i.name for i in graph.input if i.name not in {t.name for t in graph.initializer}]
    arguments = []
    for i, (name, value) in enumerate(zip(names, tensors(case, "input"), strict=True)):
        np.save(cli.folder / f"{i}.npy", value)
        arguments.append(f"{name}={i}.npy")
    for onednn in ("true", "false"):
        cli("run", model, *arguments, f"--use_onednn={onednn}", f"--output_dir={case.name}")
        for i, expected in enumerate(tensors(case, "output")):
            got = np.load(next((cli.folder / case.name).glob(f"{i}_*.npy")))
            np.testing.assert_allclose(got, expected, 1e-3, 1e-6, err_msg=case.name, strict=True)
    return True


def test_no_case_is_wrong(cli):
    suites = ("node", "pytorch-converted", "pytorch-operator")
    cases = [case for suite in suites for case in sorted((DATA / suite).iterdir())]
    assert sum(passes(cli, case) for case in cases) >= LEAST_PASSES
