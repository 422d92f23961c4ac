"""Tests Paddle's model files, in both formats, against the Paddle that has written them."""

import json
import os
import pathlib
import pickle
import shutil
import subprocess
import sys

import numpy as np
import oarlock
import pytest

HERE = pathlib.Path(__file__).parent
COMMAND = pathlib.Path(oarlock.__file__).parent / "bin" / "oarlock"
NETWORKS = ["shufflenet_v2_x0_25", "channels_last", "recogniser", "detector"]


@pytest.fixture(scope="module", params=["model.json", "model.pdmodel"])
def saved(request, tmp_path_factory):
    """Returns a folder with a folder for each case, and the name of the model's file in those."""
    folder, is_old = tmp_path_factory.mktemp("paddle"), request.param == "model.pdmodel"
    env = {**os.environ, **({"PYTHONPATH": os.environ["OARLOCK_OLD_PADDLE"]} if is_old else {})}
    scripts = (
        [HERE / "paddle_cases.py", folder],
        [HERE.parents[1] / "tools/bench/paddle_models.py", folder, *NETWORKS],
    )
    running = [subprocess.Popen([sys.executable, "-B", *script], env=env) for script in scripts]
    assert [process.wait(600) for process in running] == [0, 0]
    return folder, request.param


@pytest.fixture
def norms(saved, tmp_path):
    """Returns the model's file in a copy of one case."""
    return shutil.copytree(saved[0] / "norms", tmp_path / "a model") / saved[1]


def run(session, folder):
    feed = np.load(folder / "0.npz")
    return session.run(None, {name: feed[name] for name in "xy"})


@pytest.mark.parametrize("use_onednn", [True, False])
def test_every_case_gives_paddles_results(saved, use_onednn):
    files = sorted(saved[0].glob("*/[01].npz"))
    assert len(files) > 80
    for path in files:
        session, arrays = (
            oarlock.Session(path.parent / saved[1], use_onednn=use_onednn),
            np.load(path),
        )
        results = session.run(None, {name: arrays[name] for name in "xy"})
        assert len(results) == len(arrays) - 2
        for i, got in enumerate(results):
            np.testing.assert_allclose(
                got, arrays[f"arr_{i}"], 1e-4, 1e-5, err_msg=f"{path}, output {i}", strict=True
            )


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("use_onednn", [True, False])
def test_networks_give_paddles_results(saved, name, use_onednn):
    x, y = np.load(saved[0] / name / "expected.npz").values()
    session = oarlock.Session(saved[0] / name, use_onednn=use_onednn)
    assert np.abs(session.run(None, {"x": x})[0] - y).max() <= 1e-4 * np.abs(y).max()
    assert use_onednn or all(step["backend"] != "onednn" for step in session.explain({"x": x}))


def test_the_command_takes_the_folder(host, norms):
    assert "layer_norm" in host(COMMAND, "explain", norms.parent)


@pytest.mark.parametrize("by_folder", [False, True])
def test_a_session_pickles_and_notices_other_parameters(norms, by_folder):
    session = oarlock.Session(norms.parent if by_folder else norms)
    pickled = pickle.dumps(session)
    np.testing.assert_equal(run(pickle.loads(pickled), norms.parent), run(session, norms.parent))
    parameters = norms.with_suffix(".pdiparams")
    parameters.write_bytes(parameters.read_bytes()[:-1] + b"\1")
    with pytest.raises(pickle.UnpicklingError, match="pdiparams"):
        pickle.loads(pickled)


def test_wrong_parameters_are_named(saved, norms):
    parameters = norms.with_suffix(".pdiparams")
    whole = parameters.read_bytes()
    others = (saved[0] / "conv2d" / "model.pdiparams").read_bytes()
    for content, cause in (
        (whole[:-3], "cut off"),
        (b"", "cut off|empty"),
        (others, "another model"),
        (whole * 2, "another model"),
    ):
        parameters.write_bytes(content)
        with pytest.raises(oarlock.InvalidArgument, match=f"model.pdiparams.*({cause})"):
            oarlock.Session(norms)
    parameters.unlink()
    with pytest.raises(oarlock.InvalidArgument, match="model.pdiparams"):
        oarlock.Session(norms)


def test_a_model_that_is_cut_off_is_refused(norms):
    whole = norms.read_bytes()
    for length in range(0, len(whole) - 100, len(whole) // 50):
        norms.write_bytes(whole[:length])
        with pytest.raises(oarlock.InvalidArgument):
            oarlock.Session(norms)


def test_all_missing_ops_are_listed(norms):
    norms.write_bytes(
        norms.read_bytes()
        .replace(b"layer_norm", b"layer_nark")
        .replace(b"group_norm", b"group_nark")
    )
    with pytest.raises(oarlock.Unsupported, match="group_nark\\s+layer_nark"):
        oarlock.Session(norms)


def test_json_as_an_editor_saves_it_and_deep_json(norms):
    if norms.suffix != ".json":
        pytest.skip("the older format is not text")
    expected, text = run(oarlock.Session(norms), norms.parent), norms.read_text()
    norms.write_text(json.dumps(json.loads(text), indent=2), "utf-8-sig", newline="\r\n")
    np.testing.assert_equal(run(oarlock.Session(norms), norms.parent), expected)
    norms.write_text('{"base_code": ' + "[" * 10**6)
    with pytest.raises(oarlock.Error, match="deep|nest"):
        oarlock.Session(norms)
