"""Exports one published model as its users would. Usage: exports.py NAME FOLDER"""

import functools
import pathlib
import sys
import tempfile
from collections.abc import Callable

import gguf
import onnx
import torch
import transformers
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from optimum.exporters.onnx import main_export

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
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
    "bert_int8": functools.partial(in_int8, "google-bert/bert-base-uncased", "feature-extraction"),
    "smollm_gguf": smollm_for_llama_cpp,
    "whisper": functools.partial(
        with_optimum, "openai/whisper-tiny", "automatic-speech-recognition-with-past"
    ),
    "detr": functools.partial(with_optimum, "facebook/detr-resnet-50", "object-detection"),
    "reranker": reranker,
}

if __name__ == "__main__":
    EXPORTS[sys.argv[1]](pathlib.Path(sys.argv[2]))
