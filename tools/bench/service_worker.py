"""Runs one workload on one engine, in turns. Usage: service_worker.py ENGINE JOB.pickle THREADS

It loads the models and makes the first call, and then makes as many calls as each line of its input
says. It answers each with the time in ms. At the end it saves what the calls gave, beside the job.
This process imports only numpy and its engine, so that its peak memory is that of a lean service.
"""

import importlib
import itertools
import pathlib
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]
Model = Callable[[Feed], Feed]


def load_session(session: Any) -> Model:
    names = [output.name for output in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(None, feed), strict=True))


def load_oarlock(library: Any, path: str, threads: int) -> Model:
    return load_session(library.Session(path, threads=threads))


def load_onnxruntime(library: Any, path: str, threads: int) -> Model:
    options = library.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return load_session(library.InferenceSession(path, options, providers=["CPUExecutionProvider"]))


def load_plugin(library: Any, path: str, threads: int) -> Model:
    options = sys.modules["oarlock"].onnxruntime_options(threads=threads)
    options.log_severity_level = 3
    return load_session(library.InferenceSession(path, options, enable_fallback=False))


def load_openvino(library: Any, path: str, threads: int) -> Model:
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    model = library.Core().compile_model(path, "CPU", settings)
    request = model.create_infer_request()
    names = [output.names for output in model.outputs]

    def run(feed: Feed) -> Feed:
        results = request.infer(feed, share_inputs=True).to_tuple()
        return {name: y for aliases, y in zip(names, results, strict=True) for name in aliases}

    return run


def each_feed(models: list[Model], feeds: list[Feed]) -> Iterator[NDArray[Any]]:
    for feed in feeds:
        yield next(iter(models[0](feed).values()))


def each_spectrum(models: list[Model], feeds: list[Feed]) -> Iterator[NDArray[Any]]:
    """Gives the magnitudes of a sound's spectrum, as the mean over frames of 512 samples."""
    for sound in each_feed(models, feeds):
        frames = np.lib.stride_tricks.sliding_window_view(sound.ravel(), 512)[::512]
        yield np.abs(np.fft.rfft(frames * np.hanning(512))).mean(0)


def each_prompt(models: list[Model], feeds: list[Feed]) -> Iterator[NDArray[Any]]:
    for feed in feeds:
        yield models[0](feed)["logits"][0, -1].copy()


def decode(models: list[Model], feed: Feed, tokens: list[int]) -> Iterator[NDArray[Any]]:
    """Runs a prompt and then one token after another, feeding the cache back by hand."""
    for position, token in enumerate(tokens, feed["input_ids"].shape[1]):
        results = models[0](feed)
        logits = results["logits"][0, -1]
        step = {
            "input_ids": np.array([[token]]),
            "attention_mask": np.ones((1, position + 1), np.int64),
            "position_ids": np.array([[position]]),
        }
        feed = {name: x for name, x in step.items() if name in feed} | {
            n.replace("present", "past_key_values"): y for n, y in results.items() if "present" in n
        }
        yield logits.copy()


def transcribe(
    models: list[Model], clips: list[Feed], start: Feed, tokens: int
) -> Iterator[NDArray[Any]]:
    """Runs Whisper's encoder on each clip, and then its merged decoder.

    The encoder counts as part of the call for a clip's first token.
    """
    for clip in clips:
        feed = start | {"encoder_hidden_states": models[0](clip)["last_hidden_state"]}
        for token in range(tokens):
            results = models[1](feed)
            logits = results["logits"][0, -1]
            for name, y in results.items():
                if ".decoder." in name or (".encoder." in name and token == 0):
                    feed[name.replace("present", "past_key_values")] = y
            feed |= {
                "input_ids": np.array([[logits.argmax()]]),
                "use_cache_branch": np.array([True]),
            }
            yield logits.copy()


def serve(engine: str, job: pathlib.Path, threads: int) -> None:
    # Otherwise importing openvino reports its use over the network.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    *_, library = map(
        importlib.import_module, ["oarlock", "onnxruntime"] if engine == "plugin" else [engine]
    )
    paths, driver, arguments = pickle.loads(job.read_bytes())
    start = time.perf_counter()
    models = [globals()[f"load_{engine}"](library, path, threads) for path in paths]
    calls = globals()[driver](models, *arguments)
    results = [next(calls)]
    print((time.perf_counter() - start) * 1e3, flush=True)
    for line in sys.stdin:
        start = time.perf_counter()
        results += itertools.islice(calls, int(line))
        print((time.perf_counter() - start) * 1e3, flush=True)
    job.with_name(engine).write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    serve(sys.argv[1], pathlib.Path(sys.argv[2]), int(sys.argv[3]))
