"""Tests that damaged or hostile files get a clear error, and that unusual valid ones work."""

import resource
import signal

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

RELU = "g (float[N,3] x) => (float[N,3] y) { y = Relu(x) }"
HEADER = '<ir_version: 8, opset_import: ["": 17, "my": 1]>\n'


def refusal(cli, model, *arguments):
    if isinstance(model, onnx.ModelProto):
        model = model.SerializeToString()
    (cli.folder / "m.onnx").write_bytes(model.encode() if isinstance(model, str) else model)
    return cli("run", "m.onnx", *arguments, code=2).stderr


def with_weights(tensor):
    model = onnx.parser.parse_model(HEADER + "g () => (float[] y) { y = Relu(w) }")
    model.graph.initializer.append(tensor)
    return model


def external(location, dims=(2,), **more):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=dims)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **more}.items():
        tensor.external_data.add(key=key, value=str(value))
    return with_weights(tensor)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs", "Git LFS"),
        (b"\x08\x08\x3a\x7f\x0a", "cut off"),
        (b"<ir_version: 8> g (", "not valid ONNX text"),
        (b"<" + b"(" * 1000, "nest deeper"),
        ((HEADER + RELU).encode("utf-16"), "UTF-16"),
    ],
)
def test_a_damaged_model(cli, content, cause):
    assert cause in refusal(cli, content)


def test_a_model_cut_off_at_any_length(cli):
    whole = onnx.parser.parse_model(HEADER + RELU).SerializeToString()
    # Cutting off the last 8 bytes or fewer loses only the opset of a domain that nothing uses.
    for length in range(1, len(whole) - 8, 5):
        assert "cut off" in refusal(cli, whole[:length])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("a = Add(x, y) y = Relu(a)", "cycle"),
        ("y = Relu(y)", "cycle"),
        ("y = Add(x, z)", "'z' is read, but nothing defines it"),
        ("y = Relu(x) y = Abs(x)", "defined twice"),
        ("s = Constant<value_ints=[4294967296,4294967296]>() y = ConstantOfShape(s)", "overflows"),
        ("s = Constant<value_ints=[100000,100000]>() y = ConstantOfShape(s)", "max_tensor_bytes"),
        ("s = Constant<value_ints=[-2]>() y = ConstantOfShape(s)", "negative"),
        ("i = Constant<value_ints=[2]>() y = Gather(x, i)", "index 2 is out of range"),
        ("i = Cast<to=7>(x) z = Sub(i, i) y = Div(i, z)", "integer division by zero"),
        ("z = Constant<value_int=0>() y = Mod(z, z)", "integer division by zero"),
        ("z = Constant<value_int=0>() y = Range(z, z, z)", "step is zero"),
    ],
)
def test_a_graph_that_cannot_run(cli, body, cause):
    assert cause in refusal(cli, HEADER + f"g (float[2] x) => (float[] y) {{ {body} }}")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, "takes 12 bytes, but has 8"),
        ({"dims": [1 << 40], "float_data": [1]}, "but has 1"),
        ({"dims": [1 << 62, 4], "raw_data": b""}, "overflows"),
    ],
)
def test_dims_that_disagree_with_the_data(cli, fields, cause):
    assert cause in refusal(cli, with_weights(TensorProto(name="w", data_type=1, **fields)))


def test_the_size_limit_is_adjustable(cli):
    model = with_weights(onnx.numpy_helper.from_array(np.ones(100, "f4"), "w"))
    assert "'w': f32[100] takes 400 bytes" in refusal(cli, model, "--max_tensor_bytes=399")
    cli("run", "m.onnx", "--max_tensor_bytes=400")
    assert "max_tensor_bytes" in refusal(cli, external("w.bin", dims=[1 << 40]))


def field(number, payload):
    length, size = b"", len(payload)
    while size >= 128:
        length, size = length + bytes([size % 128 + 128]), size // 128
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


@pytest.mark.parametrize("depth", [31, 3000])
def test_deep_nesting(cli, depth):
    graph = b""
    for _ in range(depth):  # Each level is a node whose attribute holds a graph.
        graph = field(1, field(5, field(6, graph)))
    assert "nest deeper than 30" in refusal(cli, field(7, graph))


def functions(*bodies):
    text = HEADER + "g (float[2] x) => (float[2] y) { y = my.f0(x) }"
    for i, body in enumerate(bodies):
        text += f'\n<domain: "my", opset_import: ["": 17, "my": 1]> f{i} (a) => (b) {{ {body} }}'
    return text


def test_functions_that_never_end(cli):
    assert "calls itself" in refusal(cli, functions("b = my.f1(a)", "b = my.f0(a)"))
    doubling = [f"t = my.f{i + 1}(a) b = my.f{i + 1}(t)" for i in range(28)]
    assert "more than 1048576 nodes" in refusal(cli, functions(*doubling, "b = Relu(a)"))


def test_external_data_must_lie_in_the_models_folder(cli):
    for name in ("inner", "blobs"):
        (cli.folder / name).mkdir()
    for name in ("outside.bin", "inner/w.bin", "blobs/data"):
        np.float32([9, -1, 5]).tofile(cli.folder / name)
    (cli.folder / "inner/link.bin").symlink_to("../outside.bin")

    def run(model, code):
        (cli.folder / "inner/m.onnx").write_bytes(model.SerializeToString())
        return cli("run", "inner/m.onnx", code=code)

    assert "[0, 5]" in run(external("w.bin", offset=4, length=8), 0).stdout
    for location in ("../outside.bin", cli.folder / "outside.bin", "link.bin"):
        assert "outside the model's folder" in run(external(location), 2).stderr
    assert "cut off" in run(external("w.bin", offset=8), 2).stderr
    assert "No such file" in run(external("absent.bin"), 2).stderr

    # A download cache makes the model and its data symbolic links into one folder of blobs.
    (cli.folder / "blobs/model").write_bytes(external("cached.bin").SerializeToString())
    (cli.folder / "inner/cached.onnx").symlink_to("../blobs/model")
    (cli.folder / "inner/cached.bin").symlink_to("../blobs/data")
    assert "[9, 0]" in cli("run", "inner/cached.onnx").stdout


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("z", np.zeros((1, 3), "f4"), "its inputs are 'x'"),
        ("x", np.zeros((1, 3), "f8"), "not f64[1,3]"),
        ("x", np.zeros((1, 4), "f4"), "must be f32[N,3]"),
        ("x", np.zeros((1, 3), "c8"), "not a float, an integer or bool"),
    ],
)
def test_a_wrong_input(cli, name, value, cause):
    np.save(cli.folder / "x.npy", value)
    assert cause in refusal(cli, HEADER + RELU, f"{name}=x.npy")


def test_a_damaged_npy_file(cli):
    np.save(cli.folder / "x.npy", np.zeros((2, 3), "f4"))
    whole = (cli.folder / "x.npy").read_bytes()
    for content, cause in [
        (b"", "empty"),
        (whole[:40], "cut off"),
        (whole[:-1], "cut off"),
        (whole.replace(b"(2, 3), }" + b" " * 20, b"(4294967296, 4294967296), }  "), "overflows"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ]:
        (cli.folder / "x.npy").write_bytes(content)
        assert cause in refusal(cli, HEADER + RELU, "x=x.npy")


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(
    "value",
    [
        np.asfortranarray(np.arange(24, dtype=">i2").reshape(2, 3, 4)),
        np.arange(3, dtype=">f8"),
        np.array(2.5, "f2"),
        np.zeros((2, 0), "u8"),
        np.array([True, False]),
    ],
)
def test_npy_files_work_as_numpy_writes_them(cli, value, version):
    dtype = value.dtype.newbyteorder("=")
    code = helper.np_dtype_to_tensor_dtype(dtype)
    ends = [[helper.make_tensor_value_info(name, code, None)] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "g", *ends)
    onnx.save(helper.make_model(graph), cli.folder / "m.onnx")
    with (cli.folder / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, value, version)
    cli("run", "m.onnx", "x=x.npy", "--output_dir=.")
    np.testing.assert_array_equal(np.load(cli.folder / "0_y.npy"), value.astype(dtype), strict=True)


def test_text_with_crlf_and_a_byte_order_mark(cli):
    text = "# A comment\n" + HEADER + RELU.replace("{", "{ # more\n").replace("}", "\n}\n")
    (cli.folder / "unix.txt").write_text(text)
    (cli.folder / "windows.txt").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert cli("run", "windows.txt").stdout == cli("run", "unix.txt").stdout


HUGE = 1 << 30


def quickly(cli, graph, feed):
    """Runs a graph and returns its output. The process is killed after ten seconds of CPU time."""

    def limit():
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    for name, value in feed.items():
        np.save(cli.folder / f"{name}.npy", value)
    files = [f"{name}={name}.npy" for name in feed]
    cli("run", cli.model(graph), *files, "--threads=1", "--output_dir=.", before=limit)
    return np.load(cli.folder / "0_y.npy")


@pytest.mark.parametrize(("op", "reduce"), [("MaxPool", np.max), ("AveragePool", np.mean)])
def test_a_window_that_is_nearly_all_padding(cli, op, reduce):
    x = np.arange(64, dtype="f4").reshape(1, 16, 2, 2)
    graph = f"""g (float[1,16,2,2] x) => (float[] y) {{
        y = {op}<kernel_shape = [{HUGE},{HUGE}], auto_pad = "SAME_UPPER">(x) }}"""
    expected = np.broadcast_to(reduce(x, axis=(2, 3), keepdims=True), x.shape)
    np.testing.assert_array_equal(quickly(cli, graph, {"x": x}), expected, strict=True)


@pytest.mark.parametrize("stride", [8192, HUGE])
def test_a_conv_transpose_with_huge_strides(cli, stride):
    x = np.ones((1, 16, 1, 1), "f4")
    w = np.arange(2304, dtype="f4").reshape(16, 16, 3, 3)
    graph = f"""g (float[1,16,1,1] x, float[16,16,3,3] w) => (float[] y) {{
        y = ConvTranspose<strides = [{stride},{stride}]>(x, w) }}"""
    y = quickly(cli, graph, {"x": x, "w": w})
    np.testing.assert_array_equal(y, w.sum(0, keepdims=True), strict=True)


def test_strides_and_dilations_past_32_bit_offsets(cli):
    x = np.arange(480, dtype="f4").reshape(1, 32, 3, 5)
    graph = f"""g (float[1,32,3,5] x) => (float[] y) {{
        y = MaxPool<kernel_shape = [2,1], strides = [{HUGE},{HUGE}]>(x) }}"""
    np.testing.assert_array_equal(quickly(cli, graph, {"x": x}), x[..., 1:2, :1], strict=True)

    # Only the middle tap falls inside the input, on its second column.
    x, w = x[:, :3], np.ones((3, 3, 1, 3), "f4")
    graph = f"""g (float[1,3,3,5] x, float[3,3,1,3] w) => (float[] y) {{
        y = Conv<strides = [1,{HUGE}], dilations = [1,{HUGE}],
                 pads = [0,{HUGE - 1},0,{HUGE - 1}]>(x, w) }}"""
    expected = x[..., 1:2].sum(1, keepdims=True).repeat(3, 1)
    np.testing.assert_array_equal(quickly(cli, graph, {"x": x, "w": w}), expected, strict=True)


@pytest.mark.parametrize("count", [512, 513, 1024, 1025])
def test_a_concat_of_many_inputs(cli, count):
    """Recurrent ops lower to such a concat, with one input for each time step."""
    x = np.float32([[1, 2]])
    names = ",".join("x" * count)
    graph = f"g (float[1,2] x) => (float[] y) {{ y = Concat<axis = 0>({names}) }}"
    np.testing.assert_array_equal(quickly(cli, graph, {"x": x}), x.repeat(count, 0), strict=True)


def test_an_output_is_written_whole_or_not_at_all(cli):
    model = cli.model(RELU)
    cli("run", model, "--output_dir=out")
    before = (cli.folder / "out/0_y.npy").read_bytes()

    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    done = cli("run", model, "--shapes=N=999", "--output_dir=out", code=2, before=fill_the_disk)
    assert "cannot write" in done.stderr
    assert [path.read_bytes() for path in (cli.folder / "out").iterdir()] == [before]


def test_a_lack_of_memory_has_its_own_exit_code(cli):
    if "AddressSanitizer" in cli("--version", env={"ASAN_OPTIONS": "help=1"}).stderr:
        pytest.skip("AddressSanitizer cannot start in a limited address space")

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    done = cli("run", cli.model(RELU), "--shapes=N=300000000", "--threads=1", code=5, before=limit)
    assert "out of memory" in done.stderr


def test_a_region_of_interest_must_not_hold_a_nan(cli):
    model = cli.model(
        """g (float[1, 4] x, float[2] roi) => (float[1, 3] y) <int64[1] sizes = {3}> {
        y = Resize <axes = [1], coordinate_transformation_mode = "tf_crop_and_resize">
            (x, roi, , sizes) }""",
        19,
    )
    np.savez(cli.folder / "in.npz", x=np.ones((1, 4), "f4"), roi=np.float32([np.nan, 1]))
    assert "the roi holds a NaN" in cli("run", model, "in.npz", code=2).stderr
