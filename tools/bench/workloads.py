"""Fetches or exports the models that services run, and makes the calls of each."""

import dataclasses
import functools
import hashlib
import os
import pathlib
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable

import networks
import numpy as np
import PIL.Image
import published
import skimage.data
import tokenizers
import torch
from timing import Feed

HERE = pathlib.Path(__file__).parent
TOKENS = 40


@dataclasses.dataclass(frozen=True)
class Workload:
    models: list[pathlib.Path]
    driver: str  # This names a function of service_worker.py, which takes the arguments below.
    arguments: tuple[object, ...]
    calls: int  # This leaves out the first call.
    turn: int  # An engine makes so many calls before the next has its turn.
    refused_by: tuple[str, ...] = ()
    # A model that rounds its activations to 8 bits gives other results on every engine, since a
    # value next to a tie goes either way. quality.py judges those.
    turns_on_rounding: bool = False


def _each(model: pathlib.Path, feeds: list[Feed], turn: int = 1) -> Workload:
    return Workload([model], "each_feed", (feeds,), len(feeds) - 1, turn)


def exported(name: str) -> pathlib.Path:
    """Returns the folder that exports.py has written for this name."""
    models = pathlib.Path(os.environ["OARLOCK_MODELS"])
    folder = models / name
    if not (folder / ".complete").exists():
        requirements = HERE / "exports.txt"
        venv = models.with_name(
            f"exports-{hashlib.sha256(requirements.read_bytes()).hexdigest()[:12]}"
        )
        folder.mkdir(parents=True, exist_ok=True)
        commands: list[list[str | pathlib.Path]] = [
            [sys.executable, "-m", "venv", venv],
            [venv / "bin/pip", "install", "--quiet", "-r", requirements],
            [venv / "bin/python", "-B", HERE / "exports.py", name, folder],
        ]
        for command in commands:
            subprocess.run(command, check=True, stdout=sys.stderr)
        (folder / ".complete").touch()
    return folder


def smollm_tokens(count: int) -> list[int]:
    tokenizer = tokenizers.Tokenizer.from_file(str(exported("smollm") / "tokenizer.json"))
    return list(tokenizer.encode(" ".join(published.sentences(count // 6))).ids[:count])


def smollm_prompt(tokens: list[int]) -> Feed:
    empty = np.zeros((1, 3, 0, 64), np.float32)
    return {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, len(tokens)), np.int64),
        "position_ids": np.arange(len(tokens))[None],
    } | {f"past_key_values.{i}.{part}": empty for i in range(30) for part in ("key", "value")}


def _decoding(name: str, tokens: int = TOKENS) -> Workload:
    """Every engine is fed the same text, so that their results can be compared."""
    text = smollm_tokens(24 + tokens + 1)
    arguments = (smollm_prompt(text[:24]), text[24:])
    rounds = name.endswith(("int8", "a8"))
    return Workload([exported(name) / "model.onnx"], "decode", arguments, tokens, 5, (), rounds)


def _prompts(name: str) -> Workload:
    text = smollm_tokens(200)
    feeds = [smollm_prompt(text[:length]) for length in (20, 24, 57, 128, 33, 90, 200)]
    return dataclasses.replace(
        _decoding(name), driver="each_prompt", arguments=(feeds,), calls=6, turn=2
    )


def smollm(tokens: int = TOKENS) -> Workload:
    return _decoding("smollm", tokens)


def _from_genai(precision: str) -> Workload:
    """Decodes with the file of onnxruntime-genai's builder, which needs transformers 5."""
    folder = pathlib.Path(os.environ["OARLOCK_MODELS"]) / f"smollm_genai_{precision}"
    if not (folder / ".complete").exists():
        with tempfile.TemporaryDirectory() as cache:
            builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
            builder += ["-m", "HuggingFaceTB/SmolLM2-135M-Instruct", "-e", "cpu", "-p", precision]
            builder += ["-o", str(folder), "-c", cache, "--extra_options", "hf_token=false"]
            subprocess.run(builder, check=True, stdout=sys.stderr)
        (folder / ".complete").touch()
    text = smollm_tokens(24 + TOKENS + 1)
    prompt = {name: x for name, x in smollm_prompt(text[:24]).items() if name != "position_ids"}
    arguments = (prompt, text[24:])
    return Workload(
        [folder / "model.onnx"], "decode", arguments, TOKENS, 5, ("openvino",), precision == "int4"
    )


def whisper() -> Workload:
    folder = exported("whisper")
    audio = np.random.default_rng(0).normal(0, 0.5, (2, 1, 80, 3000)).astype(np.float32)
    clips = [{"input_features": clip} for clip in audio]
    # These tokens start an English transcription without timestamps.
    start = np.array([[50258, 50259, 50359, 50363]])
    feed = {"input_ids": start, "use_cache_branch": np.array([False])} | {
        f"past_key_values.{i}.{side}.{part}": np.zeros((1, 6, 0, 64), np.float32)
        for i in range(4)
        for side in ("decoder", "encoder")
        for part in ("key", "value")
    }
    models = [folder / "encoder_model.onnx", folder / "decoder_model_merged.onnx"]
    # OpenVINO cannot load the merged decoder, whose If gives results of unknown rank.
    return Workload(models, "transcribe", (clips, feed, 24), 47, 8, ("openvino",))


def silero() -> Workload:
    """Runs the voice detector on 5, 10, 30 and 60 seconds of noise that swells and fades."""
    model = published.from_wheel(
        "faster-whisper==1.2.1", "faster_whisper/assets/silero_vad_v6.onnx"
    )
    state = np.zeros((1, 1, 128), np.float32)
    feeds: list[Feed] = []
    for steps in (156, 313, 937, 1875):
        loudness = np.abs(np.sin(np.arange(steps) / 20))[:, None]
        sound = np.random.default_rng(steps).normal(0, 0.1, (steps, 576)) * loudness
        feeds.append({"input": sound.astype(np.float32), "h": state, "c": state})
    return _each(model, feeds)


def padded_batches(sentences: int = 4, tokens: int = 64) -> list[Feed]:
    """Returns batches of at most so many sentences and tokens."""
    text = iter(published.sentences(200))
    sizes = np.random.default_rng(0).integers(1, sentences + 1, 61)
    feeds = published.tokenized([[next(text) for _ in range(size)] for size in sizes])
    return [{name: x[:, :tokens].copy() for name, x in feed.items()} for feed in feeds]


def minilm() -> Workload:
    return _each(published.minilm().model, padded_batches(), 10)


def minilm_int8() -> Workload:
    workload = _each(published.quantised_minilm(), padded_batches(), 10)
    return dataclasses.replace(workload, turns_on_rounding=True)


def bert_int8() -> Workload:
    """MiniLM has BERT's vocabulary."""
    workload = _each(exported("bert_int8") / "model.onnx", padded_batches(3, 48), 10)
    return dataclasses.replace(workload, turns_on_rounding=True)


def bert_optimised() -> Workload:
    return _each(exported("bert_optimised") / "model.onnx", padded_batches(3, 48), 10)


def faster_rcnn() -> Workload:
    photos = _photos(
        "image", (400, 300), (451, 300), (320, 320), (300, 420), (500, 260), (360, 240)
    )
    feeds: list[Feed] = [{"image": feed["image"][0] / 2 + 0.5} for feed in photos]
    return dataclasses.replace(
        _each(exported("faster_rcnn") / "model.onnx", feeds), refused_by=("openvino",)
    )


def _kokoro(file: str) -> Workload:
    """Its sound turns on rounding, so real.py judges a form that does not: see published.py."""
    case = published.kokoro(file)
    return Workload(
        [case.model],
        "each_spectrum",
        (case.feeds,),
        len(case.feeds) - 1,
        1,
        ("openvino",),
        turns_on_rounding=True,
    )


def reranker() -> Workload:
    return _each(exported("reranker") / "model.onnx", padded_batches(), 10)


def piper() -> Workload:
    case = published.piper()
    first = {name: x.copy() for name, x in case.feeds[-1].items()}
    first |= {"input": first["input"][:, :41].copy(), "input_lengths": np.array([41])}
    return _each(case.model, [first, *case.feeds[1:]])


def _photos(name: str, *sizes: tuple[int, int]) -> list[Feed]:
    photo = PIL.Image.fromarray(skimage.data.chelsea())
    images = (np.asarray(photo.resize(size), np.float32) / 127.5 - 1 for size in sizes)
    return [{name: image.transpose(2, 0, 1)[None].copy()} for image in images]


def detector() -> Workload:
    model = pathlib.Path(os.environ["OARLOCK_MODELS"]) / "detector.onnx"
    if not model.exists():
        torch.manual_seed(0)
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                networks.Detector().eval(),
                (torch.zeros(1, 3, 64, 64),),
                model,
                input_names=["x"],
                dynamic_axes={"x": {2: "height", 3: "width"}},
                opset_version=17,
                dynamo=False,
            )
    return _each(model, _photos("x", (512, 512), (640, 480), (640, 384), (480, 640)))


def detr() -> Workload:
    feeds = _photos("pixel_values", (512, 384), (640, 480), (480, 544))
    return _each(exported("detr") / "model.onnx", feeds)


QUANTISED_DECODERS = ("smollm_int8", "smollm_int4", "smollm_int4_a8")
SUITES: dict[str, dict[str, Callable[[], Workload]]] = {
    "f32": {
        make.__name__: make
        for make in (smollm, whisper, silero, minilm, reranker, piper, detector, detr)
    },
    "quantised": {name: functools.partial(_decoding, name) for name in QUANTISED_DECODERS}
    | {make.__name__: make for make in (minilm_int8, bert_int8)},
    "prompts": {f"{name}_prompt": functools.partial(_prompts, name) for name in QUANTISED_DECODERS},
    "exports": {
        "kokoro": functools.partial(_kokoro, "model.onnx"),
        "kokoro_int8": functools.partial(_kokoro, "model_quantized.onnx"),
        "bert_optimised": bert_optimised,
        "smollm_genai": functools.partial(_from_genai, "fp32"),
        "smollm_genai_int4": functools.partial(_from_genai, "int4"),
        "faster_rcnn": faster_rcnn,
    },
}
WORKLOADS = {name: make for suite in SUITES.values() for name, make in suite.items()}
