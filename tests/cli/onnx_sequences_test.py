"""Tests sequences and optionals, within a model and as its inputs."""

import numpy as np
import onnx
import pytest

X = np.arange(24, dtype=np.float32).reshape(2, 4, 3)


@pytest.mark.parametrize("position", [0, 2, -1])
def test_a_position_may_be_computed(cli, position):
    model = cli.model("""g (float[2, 4, 3] x, int64 i) => (float[?, ?] y) {
        s = SplitToSequence <axis = 1, keepdims = 0> (x)
        y = SequenceAt(s, i) }""")
    (y,) = cli.results(model, {"x": X, "i": np.int64(position)})
    np.testing.assert_array_equal(y, X[:, position])


def test_tensors_of_several_shapes_are_inserted_erased_and_joined(cli):
    model = cli.model("""g (float[2, 4, 3] x) => (float[2, ?, 3] y)
        <int64[4] parts = {1, 1, 0, 2}, int64 one = {1}, int64 first = {-5}> {
        s = SplitToSequence <axis = 1> (x, parts)
        t = SequenceInsert(s, x, one)
        u = SequenceErase(t, first)
        y = ConcatFromSequence <axis = -2> (u) }""")
    (y,) = cli.results(model, {"x": X})
    np.testing.assert_array_equal(y, np.concatenate([X, X[:, 1:]], 1))


@pytest.mark.parametrize("trips", [1, 40])
def test_a_loop_carries_one_sequence_and_reads_another_from_outside(cli, trips):
    model = cli.model("""g (float[2, 4, 3] x, int64 n) => (float[4, ?, 3] y) <int64 two = {2}> {
        halves = SplitToSequence <keepdims = 0> (x)
        empty = SequenceEmpty()
        all = Loop(n, , empty) <body = b (int64 i, bool c, seq(float) s) => (bool d, seq(float) t) {
            d = Identity(c)
            k = Mod(i, two)
            half = SequenceAt(halves, k)
            t = SequenceInsert(s, half) }>
        y = ConcatFromSequence <axis = 1, new_axis = 1> (all) }""")
    (y,) = cli.results(model, {"x": X, "n": np.int64(trips)})
    np.testing.assert_array_equal(y, np.stack([X[i % 2] for i in range(trips)], 1))


def test_a_function_takes_and_gives_a_sequence(cli):
    (cli.folder / "m.onnxtxt").write_text("""<ir_version: 8, opset_import: ["": 17, "my": 1]>
        g (float[2, 4, 3] x) => (int64 y) {
            s = SplitToSequence(x)
            t = my.Append(s, x)
            y = SequenceLength(t) }
        <domain: "my", opset_import: ["": 17]> Append(a, b) => (c) { c = SequenceInsert(a, b) }""")
    assert cli.results("m.onnxtxt", {"x": X}) == [3]


def test_a_sequence_comes_from_an_archive_or_a_message(cli):
    model = cli.model("g (seq(float) s) => (float[?] y) { y = ConcatFromSequence <axis = 0> (s) }")
    parts = [np.float32([1, 2]), np.float32([]), np.float32([3])]
    np.savez(cli.folder / "s.npz", *parts)
    (cli.folder / "s.pb").write_bytes(onnx.numpy_helper.from_list(parts).SerializeToString())
    for file in "s.npz", "s.pb":
        cli("run", model, f"s={file}", "--output_dir=.")
        assert np.load(cli.folder / "0_y.npy").tolist() == [1, 2, 3]
    assert "needs a .pb or a .npz file" in cli("run", model, "s=s.npy", code=2).stderr
    assert "cannot be made up" in cli("run", model, code=2).stderr


def test_an_optional_input_may_be_left_out(cli):
    model = cli.model(
        """g (optional(float[2, 4, 3]) o, float[2, 4, 3] x) => (float[2, 4, 3] y) {
        has = OptionalHasElement(o)
        y = If(has) <
            then_branch = a () => (float[2, 4, 3] p) { p = OptionalGetElement(o) },
            else_branch = b () => (float[2, 4, 3] q) { q = Neg(x) }> }""",
        opset=18,
    )
    np.testing.assert_array_equal(cli.results(model, {"x": X})[0], -X)
    np.testing.assert_array_equal(cli.results(model, {"x": X, "o": X + 1})[0], X + 1)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Relu(s)", "input 0 must not be a sequence"),
        ("y = SequenceAt(x, i)", "input 0 must be a sequence"),
        ("y = SequenceAt(s, i)", "position 1 is out of range for a sequence of 1"),
        ("t = SequenceInsert(s, i) y = ConcatFromSequence <axis = 0> (t)", "dtype"),
        ("o = Optional <type = float[1]> () y = OptionalGetElement(o)", "has no value"),
    ],
)
def test_a_misuse_names_its_cause(cli, nodes, message):
    model = cli.model(
        f"g (float[1] x) => (float[1] y) <int64 i = {{1}}> {{ s = SequenceConstruct(x) {nodes} }}"
    )
    assert message in cli("run", model, code=2).stderr
