"""Exports one published model as its users would. Usage: exports.py NAME FOLDER"""

import functools
import pathlib
import sys
import tempfile
from collections.abc import Callable

import gguf
import onnx
import torch
import torchvision
import transformers
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import optimizer
from optimum.exporters.onnx import main_export

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
BERT = "google-bert/bert-base-uncased"
DECODER = "text-generation-with-past"


def with_optimum(repository: str, task: str, folder: pathlib.Path) -> None:
    main_export(repository, folder, task=task, do_validation=False)


def in_int8(repository: str, task: str, folder: pathlib.Path) -> None:
    with tempfile.TemporaryDirectory() as floats:
        with_optimum(repository, task, pathlib.Path(floats))
        quantization.quantize_dynamic(pathlib.Path(floats, "model.onnx"), folder / "model.onnx")


def smollm_in_4_bits(accuracy_level: int | None, folder: pathlib.Path) -> None:
    with tempfile.TemporaryDirectory() as floats:
        with_optimum(SMOLLM, DECODER, pathlib.Path(floats))
        model = onnx.load(pathlib.Path(floats, "model.onnx"))
    quantizer = MatMulNBitsQuantizer(
        model, block_size=32, is_symmetric=True, accuracy_level=accuracy_level
    )
    quantizer.process()
    quantizer.model.save_model_to_file(str(folder / "model.onnx"))


def optimised_bert(folder: pathlib.Path) -> None:
    """Fuses BERT with ONNX Runtime's transformer optimiser, which writes its own ops."""
    with tempfile.TemporaryDirectory() as plain:
        with_optimum(BERT, "feature-extraction", pathlib.Path(plain))
        fused = optimizer.optimize_model(f"{plain}/model.onnx", "bert", opt_level=1)
    fused.save_model_to_file(str(folder / "model.onnx"))


def faster_rcnn(folder: pathlib.Path) -> None:
    """Exports the detector with its post-processing. It has seeded weights."""
    torch.manual_seed(0)
    network = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights=None, weights_backbone=None, num_classes=12, rpn_score_thresh=0
    )
    # With these, the signal does not die out, and the scores lie far enough apart that rounding
    # does not change their order.
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        network.backbone.train()(torch.rand(4, 3, 320, 320) * 4 - 2)
        network.roi_heads.box_predictor.cls_score.weight *= 4
    torch.onnx.export(
        network.eval(),
        ([torch.rand(3, 300, 400)],),
        folder / "model.onnx",
        input_names=["image"],
        output_names=["boxes", "labels", "scores"],
        dynamic_axes={"image": {1: "height", 2: "width"}},
        opset_version=17,
        dynamo=False,
    )


def reranker(folder: pathlib.Path) -> None:
    """Exports a cross-encoder with PyTorch's dynamo exporter, which writes the Attention op."""
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    network = transformers.AutoModelForSequenceClassification.from_pretrained(name).eval()
    names = ["input_ids", "attention_mask", "token_type_ids"]
    axes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=512)}
    torch.onnx.export(
        network,
        kwargs={name: torch.ones(2, 9, dtype=torch.int64) for name in names},
        f=folder / "model.onnx",
        dynamic_shapes=dict.fromkeys(names, axes),
        opset_version=23,
        dynamo=True,
    )


def smollm_for_llama_cpp(folder: pathlib.Path) -> None:
    """Writes the f32 weights as GGUF. It is only timed, so the file has no tokenizer."""
    network = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)
    config = network.config
    writer = gguf.GGUFWriter(folder / "model.gguf", "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weights in network.named_parameters():
        writer.add_tensor(names.get_name(name, [".weight"]), weights.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


EXPORTS: dict[str, Callable[[pathlib.Path], None]] = {
    "smollm": functools.partial(with_optimum, SMOLLM, DECODER),
    "smollm_int8": functools.partial(in_int8, SMOLLM, DECODER),
    "smollm_int4": functools.partial(smollm_in_4_bits, None),
    "smollm_int4_a8": functools.partial(smollm_in_4_bits, 4),
    "bert_int8": functools.partial(in_int8, BERT, "feature-extraction"),
    "smollm_gguf": smollm_for_llama_cpp,
    "whisper": functools.partial(
        with_optimum, "openai/whisper-tiny", "automatic-speech-recognition-with-past"
    ),
    "detr": functools.partial(with_optimum, "facebook/detr-resnet-50", "object-detection"),
    "reranker": reranker,
    "bert_optimised": optimised_bert,
    "faster_rcnn": faster_rcnn,
}

if __name__ == "__main__":
    EXPORTS[sys.argv[1]](pathlib.Path(sys.argv[2]))
