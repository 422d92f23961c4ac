"""Quantises ResNet-50 with ONNX Runtime's tool, and reports Oarlock's speed and agreement on it."""

import argparse
import pathlib
import statistics

import cli
import models
import numpy as np
import onnxruntime
import timing
from quantise import Views, quantised


def distances(model: pathlib.Path, views: Views, flags: list[str]) -> dict[str, float]:
    """Returns the RMS differences between Oarlock and ONNX Runtime, fused and unfused."""
    results = {}
    levels = onnxruntime.GraphOptimizationLevel
    for name, level in [("fused", levels.ORT_ENABLE_ALL), ("unfused", levels.ORT_DISABLE_ALL)]:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = level
        session = onnxruntime.InferenceSession(model, options)
        results[name] = np.stack([session.run(None, {"x": x})[0] for x in views.all])
    ours = np.stack([cli.oarlock_results(model, {"x": x}, *flags)[0] for x in views.all])
    pairs = {
        "ONNX Runtime fused against unfused": results["fused"] - results["unfused"],
        "Oarlock against fused": ours - results["fused"],
        "Oarlock against unfused": ours - results["unfused"],
    }
    return {name: float(np.sqrt(np.mean(gap**2))) for name, gap in pairs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to oarlock.")
    parser.add_argument("--rounds", type=int, default=31)
    arguments, flags = parser.parse_known_args()
    files = models.build(models.PRETRAINED)
    model = quantised(files)
    for name, distance in distances(model, Views(np.load(files.input)), flags).items():
        print(f"{name}: {distance:.4f} rms")

    commands = [timing.oarlock(path, *flags) for path in (files.model, model)]
    with timing.started(*commands) as engines:
        f32, int8 = timing.interleave(engines, {"x": np.load(files.input)}, arguments.rounds)
    times = f"f32 {statistics.median(f32):.1f} ms, int8 {statistics.median(int8):.1f} ms"
    print(f"{times}: {timing.ratio(f32, int8)} times faster")


if __name__ == "__main__":
    main()
