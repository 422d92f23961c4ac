"""Measures what changing input shapes cost in memory."""

import argparse
import itertools

import models
import numpy as np
import published
import timing


def sweep(flags: list[str]) -> None:
    """Measures the OCR classifier's memory over 12,000 image sizes, the largest first."""
    with timing.started(timing.oarlock(published.classifier().model, *flags)) as (engine,):
        for done, top in enumerate(range(98, 47, -10), start=1):
            for height, width in itertools.product(range(top, top + 10), range(32, 232)):
                engine.run({"x": np.ones((1, 3, height, width), np.float32)})
            resident = engine.memory_mb("VmRSS")
            print(f"resident after {2000 * done} shapes: {resident:.1f} MB", flush=True)


def weights(flags: list[str]) -> None:
    """Measures MiniLM's memory after its first shape, and once its plan cache is full."""
    case = published.minilm()
    with timing.started(timing.oarlock(case.model, *flags)) as (engine,):
        for length in range(1, 129):
            engine.run(dict.fromkeys(case.feeds[0], np.ones((1, length), np.int64)))
            if length in (1, 128):
                print(f"MiniLM after {length} shapes: {engine.memory_mb('VmRSS'):.0f} MB")


def peak(flags: list[str]) -> None:
    """Measures the peak memory of loading ResNet-50 and running it five times."""
    files = models.build("resnet50")
    commands = timing.oarlock(files.model, *flags), timing.peer("onnxruntime", files.model, 2)
    with timing.started(*commands) as engines:
        for name, engine in zip(("Oarlock", "ONNX Runtime"), engines, strict=True):
            for _ in range(5):
                engine.run({"x": np.load(files.input)})
            most = engine.memory_mb("VmHWM")
            print(f"{name}: peak {most:.0f} MB, {most - engine.idle_mb:.0f} MB above idle")


def main() -> None:
    parts = {part.__name__: part for part in (sweep, weights, peak)}
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to oarlock.")
    parser.add_argument("parts", nargs="*", choices=parts, help="default: all")
    arguments, flags = parser.parse_known_args()
    for name in arguments.parts or parts:
        parts[name](["--threads=2", *flags])


if __name__ == "__main__":
    main()
