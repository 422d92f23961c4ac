"""Runs ONNX's own test cases. Each must pass, be unsupported, or be listed as outdated."""

import pathlib
import shutil

import numpy as np
import onnx
import pytest

DATA = pathlib.Path(onnx.__file__).parent / "backend/test/data"
LEAST_PASSES = 1721


def attention(
    inputs, softcap=0, is_causal=0, q_num_heads=0, kv_num_heads=0, qk_matmul_output_mode=0
):
    """Applies the softcap before the mask. Output mode 1 gives the scores between those steps."""
    q, k, v, mask, *past = (x.astype(float) for x in inputs)
    if q_num_heads:
        heads = (q_num_heads, kv_num_heads, kv_num_heads)
        q, k, v = (
            x.reshape(*x.shape[:2], n, -1).swapaxes(1, 2)
            for x, n in zip((q, k, v), heads, strict=True)
        )
    before = past[0].shape[2] if past else 0
    if past:
        k, v = np.concatenate([past[0], k], 2), np.concatenate([past[1], v], 2)
    scores = q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])
    capped = softcap * np.tanh(scores / softcap) if softcap else scores
    masked = capped + mask
    if is_causal:
        masked = np.where(np.tri(*scores.shape[2:], before), masked, -np.inf)
    weights = np.exp(masked) / np.exp(masked).sum(3, keepdims=True)
    y = weights @ v
    if q_num_heads:
        y = y.swapaxes(1, 2).reshape(len(y), y.shape[2], -1)
    shown = (scores, capped, masked, weights)[qk_matmul_output_mode]
    return [x.astype("f4") for x in [y, *([k, v] if past else []), shown]]


def saturating_matmul(inputs):
    """Saturates an i8 result, where the stored results wrap round."""
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = (x.astype(float) for x in inputs)
    steps = np.rint((a - a_zero) @ (b - b_zero) * a_scale * b_scale / scale) + zero
    return [steps.clip(-128, 127).astype("i1")]


def resize_between_corners(inputs, mode, coordinate_transformation_mode):
    """Rounds the result's length down before placing the corners, as ONNX Runtime does."""
    assert coordinate_transformation_mode == b"align_corners"
    right = {b"linear": [[1, 4]], b"cubic": [[1, 2.5, 4], [7, 8.5, 10], [13, 14.5, 16]]}
    return [np.float32([[right[mode]]])]


def inverse_dft(inputs, axis=1, inverse=1):
    """Computes in f64. The stored results have 2e-7 of rounding where 0 is right."""
    x = np.fft.ifft(inputs[0].astype(float) @ [1, 1j], axis=inputs[1] if inputs[1:] else axis)
    return [np.stack([x.real, x.imag], -1).astype("f4")]


def unpool(inputs, kernel_shape, strides):
    """Takes the indices as places in a result of the given shape, as ONNX Runtime does."""
    values, indices, shape = inputs
    y = np.zeros(shape, "f4")
    y.flat[indices] = values
    return [y]


# The stored results of these cases are wrong, and later releases of ONNX corrected most. Each case
# maps to a function that computes the right results, and whose docstring says what differs.
OUTDATED = {
    "test_attention_3d_with_past_and_present_qk_matmul_bias": attention,
    "test_attention_3d_with_past_and_present_qk_matmul_softcap": attention,
    "test_attention_4d_with_past_and_present_qk_matmul_bias": attention,
    "test_attention_4d_with_past_and_present_qk_matmul_bias_3d_mask": attention,
    "test_attention_4d_with_past_and_present_qk_matmul_bias_3d_mask_causal": attention,
    "test_attention_4d_with_past_and_present_qk_matmul_bias_4d_mask": attention,
    "test_attention_4d_with_past_and_present_qk_matmul_bias_4d_mask_causal": attention,
    "test_attention_4d_with_qk_matmul_bias": attention,
    "test_attention_4d_with_qk_matmul_softcap": attention,
    "test_dft_inverse": inverse_dft,
    "test_dft_inverse_opset19": inverse_dft,
    "test_maxunpool_export_with_output_shape": unpool,
    "test_qlinearmatmul_2D_int8_float16": saturating_matmul,
    "test_qlinearmatmul_2D_int8_float32": saturating_matmul,
    "test_qlinearmatmul_3D_int8_float16": saturating_matmul,
    "test_qlinearmatmul_3D_int8_float32": saturating_matmul,
    "test_resize_downsample_scales_cubic_align_corners": resize_between_corners,
    "test_resize_downsample_scales_linear_align_corners": resize_between_corners,
}


@pytest.fixture(
    params=[
        "--use_onednn=true",
        "--use_onednn=false",
        "--passes_off=all --strict_math",
        "--max_isa=sse41",
    ]
)
def flags(request):
    return request.param.split()


def test_only_the_outdated_cases_differ(cli, flags):
    suites = [DATA / suite for suite in ("node", "pytorch-converted", "pytorch-operator")]
    report = cli.json("check", *suites, *flags, code=None)
    differing = {
        pathlib.Path(case["folder"]).name: case["verdict"]
        for case in report["cases"]
        if case["verdict"] in ("wrong", "failed")
    }
    assert differing == dict.fromkeys(OUTDATED, "wrong")
    assert report["passed"] >= LEAST_PASSES


def test_the_outdated_cases_pass_with_the_right_results(cli, flags):
    for name, right in OUTDATED.items():
        folder = shutil.copytree(
            DATA / "node" / name, cli.folder / name, copy_function=shutil.copyfile
        )
        (node,) = onnx.load(folder / "model.onnx").graph.node
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        data = folder / "test_data_set_0"
        inputs = [
            onnx.numpy_helper.to_array(onnx.load_tensor(path))
            for path in sorted(data.glob("input_*"))
        ]
        for path, value in zip(
            sorted(data.glob("output_*")), right(inputs, **attributes), strict=True
        ):
            onnx.save_tensor(onnx.numpy_helper.from_array(value), path)
    assert cli.json("check", ".", *flags)["passed"] == len(OUTDATED)


def test_check_tells_the_four_verdicts_apart(cli):
    for name, case in [("a", "abs"), ("b", "string_concat"), ("c", "abs"), ("d", "abs")]:
        shutil.copytree(DATA / f"node/test_{case}", cli.folder / "cases" / name)
    assert cli("check", "cases").stdout.endswith("3 passed, 1 unsupported, 0 wrong, 0 failed\n")

    data = cli.folder / "cases/c/test_data_set_0"
    shutil.copy(data / "input_0.pb", data / "output_0.pb")
    (cli.folder / "cases/d/model.onnx").write_bytes(b"")
    lines = cli("check", "cases", code=1).stdout.splitlines()
    assert lines[0] == "[1/4] cases/a: passed"
    assert lines[1].startswith("[2/4] cases/b: unsupported") and "StringConcat" in lines[1]
    assert lines[2].startswith("[3/4] cases/c: wrong: output 'y' of 'test_data_set_0': at [")
    assert lines[3].endswith("the file is empty")
    cli("check", "cases/c", "--rtol=2.1")


def test_check_refuses_a_folder_without_cases(cli):
    assert "no model.onnx" in cli("check", ".", code=2).stderr
    assert "cannot read" in cli("check", "absent", code=2).stderr
