"""Runs the cases of the ONNX release on PyPI, which is newer than the toolchain's library."""

import fnmatch
import json
import sys
import warnings

import numpy as np
import oarlock
import onnx.backend.test.case.node
import onnx.reference
import pytest
from onnx import TensorProto, helper, numpy_helper

NEWEST_OPSET = 29
# docs/maintainers.md has the same list.
EXCEPTIONS = {
    "test_image_decoder_*": "it needs image codecs",
    "test_bernoulli*": "the stored result is random",
    "test_training_dropout*": "the stored result is random",
    "test_cast*_to_*INT[24]*": "the floats are out of range, for which ONNX defines no result",
    "test_logsoftmax_small_log_probability_float16_*_expanded*": "f16 cannot hold its steps",
    "test_attention_4d_causal_fp16_expanded": "it differs by two steps of f16",
    "test_dft_inverse*": "the stored result has 2e-7 of rounding where 0 is right",
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "the stored result counts what lies beyond the padding, unlike ONNX Runtime's and PyTorch's"
    ),
}


def in_scope(model):
    """Strings, ai.onnx.ml and the optimisers of training are left out."""
    domains = {node.domain for node in model.graph.node}
    return (
        domains <= {"", "ai.onnx.preview"}
        and "string" not in onnx.printer.to_text(model.graph).partition("{")[0].replace("test_", "")
        and all(entry.version <= NEWEST_OPSET for entry in model.opset_import)
    )


def serialised(value, info):
    convert = {"sequence_type": numpy_helper.from_list, "optional_type": numpy_helper.from_optional}
    if kind := convert.get(info.type.WhichOneof("value")):
        value = kind(value)
    elif not isinstance(value, TensorProto):
        value = numpy_helper.from_array(np.asarray(value))
    return value.SerializeToString()


def test_every_case_passes_but_the_listed_exceptions(host):
    with warnings.catch_warnings(action="ignore"):
        cases = [
            c for c in onnx.backend.test.case.node.collect_testcases(None) if in_scope(c.model)
        ]
    for case in cases:
        data = host.folder / "cases" / case.name / "test_data_set_0"
        data.mkdir(parents=True, exist_ok=True)
        onnx.save(case.model, data.parent / "model.onnx")
        for kind, values in zip(("input", "output"), case.data_sets[0], strict=True):
            for i, pair in enumerate(zip(values, getattr(case.model.graph, kind), strict=False)):
                (data / f"{kind}_{i}.pb").write_bytes(serialised(*pair))
    output = host(
        "sh", "-c", '"$0" -m oarlock check cases --json 2>/dev/null || true', sys.executable
    )
    report = json.loads(output)
    others = [
        case
        for case in report["cases"]
        if case["verdict"] != "passed"
        and not any(fnmatch.fnmatchcase(case["folder"], f"cases/{name}") for name in EXCEPTIONS)
    ]
    assert others == []
    assert report["passed"] > 2000


def one_node(op, feed, **attributes):
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    node = helper.make_node(op, list(feed), ["y"], **attributes)
    graph = helper.make_graph([node], "g", inputs, [helper.make_empty_tensor_value_info("y")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", NEWEST_OPSET)])


def assert_equals_reference(op, feed, **attributes):
    model = one_node(op, feed, **attributes)
    (y,) = oarlock.Session(model.SerializeToString()).run(None, feed)
    with warnings.catch_warnings(action="ignore"):
        (expected,) = onnx.reference.ReferenceEvaluator(model).run(None, feed)
        assert y.dtype == expected.dtype
        np.testing.assert_array_equal(y.astype(float), expected.astype(float))


GGUF_FORMATS = """q1_0:128:18 q2_0:64:18 q4_0:32:18 q4_1:32:20 q5_0:32:22 q5_1:32:24 q8_0:32:34
    q8_1:32:36 q2_k:256:84 q3_k:256:110 q4_k:256:144 q5_k:256:176 q6_k:256:210 q8_k:256:292
    iq4_nl:32:18 iq4_xs:256:136 tq1_0:256:54 tq2_0:256:66 mxfp4:32:17 nvfp4:64:36"""


@pytest.mark.parametrize("format", GGUF_FORMATS.split())
def test_gguf_blocks_decode_as_in_the_reference(format):
    name, values, size = format.split(":")
    x = np.random.default_rng(0).integers(0, 256, 300 * int(size), np.uint8)
    assert_equals_reference(
        "DequantizePacked", {"x": x}, format=f"gguf:{name}", shape=[300, int(values)]
    )


@pytest.mark.parametrize(
    "kind", ["8E4M3FN", "8E4M3FNUZ", "8E5M2", "8E5M2FNUZ", "6E2M3", "6E3M2", "4E2M1"]
)
@pytest.mark.parametrize("saturate", [0, 1])
def test_every_f16_rounds_to_a_narrow_float_as_in_the_reference(kind, saturate):
    to = getattr(TensorProto, f"FLOAT{kind}")
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    assert_equals_reference("Cast", {"x": x[~np.isnan(x)]}, to=to, saturate=saturate)
    codes = np.arange(2 ** int(kind[0]), dtype=np.uint8).view(helper.tensor_dtype_to_np_dtype(to))
    assert_equals_reference("Cast", {"x": codes}, to=TensorProto.FLOAT)
    # The same values are packed in a constant.
    assert_equals_reference("Constant", {}, value=numpy_helper.from_array(codes[1:]))
