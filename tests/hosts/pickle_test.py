"""Tests that an unpickled Session gives the same results as before, or is refused."""

import copyreg
import os
import pickle
import time

import numpy as np
import oarlock
import onnx
import pytest

SQUARE = "g (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }"


def export(host, weights, op="Mul"):
    """Writes a model with external data, always to the same two files."""
    model = onnx.load(host.model(f"g (float[2] x) => (float[2] y) {{ y = {op}(x, w) }}"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(weights), "w"))
    (host.folder / "w.bin").unlink(missing_ok=True)
    path = host.folder / "m.onnx"
    onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return path


def result(session):
    return session.run(None, {"x": [2, 3]})[0].tolist()


class WithState:
    """Pickles as a Session with this state."""

    def __init__(self, state):
        self.state = state

    def __reduce__(self):
        return copyreg._reconstructor, (oarlock.Session, object, None), self.state


def test_a_pickle_holds_the_model_and_the_options(host):
    path = host.model(SQUARE)
    session = oarlock.Session(path, use_onednn=False)
    pickled = pickle.dumps(session)
    path.unlink()
    copy = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    assert copy.run(None, {"x": [[3]]})[0].item() == 9
    assert {step["backend"] for step in copy.explain()} == {"native"}
    with pytest.raises(pickle.PicklingError, match="changed or gone"):
        pickle.dumps(session)


def test_a_pickle_finds_external_data_that_was_written_anew(host):
    pickled = pickle.dumps(oarlock.Session(export(host, [10, 20])))
    export(host, [10, 20])
    assert result(pickle.loads(pickled)) == [20, 60]


def test_other_external_data_is_refused(host):
    pickled = pickle.dumps(oarlock.Session(export(host, [10, 20])))
    copy = pickle.loads(pickled)
    export(host, [1, 2], "Add")
    for stale in pickled, pickle.dumps(copy):
        with pytest.raises(pickle.UnpicklingError, match="w.bin"):
            pickle.loads(stale)


@pytest.mark.parametrize("age", [0, 3600])
def test_external_data_that_changes_before_pickling_is_refused(host, monkeypatch, age):
    path, data = export(host, [10, 20]), host.folder / "w.bin"
    monkeypatch.setattr(time, "time_ns", lambda now=time.time_ns: now() + age * 10**9)
    session, before = oarlock.Session(path), data.stat()
    # The size and the time of modification stay, as they do under `cp -p`.
    while age and data.stat().st_ctime_ns == before.st_ctime_ns:
        data.chmod(0o644)
    np.float32([1, 2]).tofile(data)
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(pickle.PickleError, match="w.bin"):
        pickle.loads(pickle.dumps(session))


def test_files_that_are_not_new_are_hashed_on_demand(host, monkeypatch):
    path = export(host, [10, 20])
    monkeypatch.setattr(time, "time_ns", lambda now=time.time_ns: now() + 3600 * 10**9)
    assert result(pickle.loads(pickle.dumps(oarlock.Session(path)))) == [20, 60]


def test_the_digest_covers_the_model_and_the_options(host):
    pickled = pickle.dumps(oarlock.Session(export(host, [10, 20]), use_onednn="yes"))
    for old, new in (b"Mul", b"Add"), (b"yes", b"YES"):
        with pytest.raises(pickle.UnpicklingError, match="has changed"):
            pickle.loads(pickled.replace(old, new))


def test_version_1_still_opens(host):
    path = export(host, [10, 20])
    state = (str(path), path.read_bytes(), {"use_onednn": False, "passes_off": ["patterns"]})
    session = pickle.loads(pickle.dumps(WithState(state)))
    assert result(session) == result(pickle.loads(pickle.dumps(session))) == [20, 60]
    assert {step["backend"] for step in session.explain()} == {"native"}


def test_a_later_version_is_named():
    with pytest.raises(pickle.UnpicklingError, match="format 3"):
        pickle.loads(pickle.dumps(WithState({"version": 3})))
