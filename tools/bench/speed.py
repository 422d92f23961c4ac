"""Times Oarlock, ONNX Runtime and OpenVINO in interleaved rounds, and checks their outputs."""

import argparse
import dataclasses
import importlib.metadata
import pathlib
import statistics
import sys

import chart
import families
import models
import numpy as np
import published
import quantise
import timing

PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
SUITES = {
    "ten": list(models.SEEDED),
    "others": [*models.OTHERS, *published.MODELS],
    "sweep": [*families.TIMM, *families.TRANSFORMERS],
}
# The tolerances are relative to the largest output, and apply in f32. A published model has the
# looser one, since its only reference is ONNX Runtime's f32 result.
TOLERANCE = 1e-4
PEER_TOLERANCE = 1e-3


@dataclasses.dataclass(frozen=True)
class Result:
    name: str
    times: list[float]  # Oarlock's time comes first, and then those of the peers.
    lead: tuple[float, float, float]
    errors: list[float]
    right: bool

    def row(self) -> str:
        low, median, high = self.lead
        times = " | ".join(f"{time:.1f}" for time in self.times)
        errors = ", ".join(f"{error:.0e}" for error in self.errors) + (
            "" if self.right else " WRONG"
        )
        return f"| {self.name} | {times} | {median:.2f} ({low:.2f} to {high:.2f}) | {errors} |"


def measure(name: str, arguments: argparse.Namespace, flags: list[str]) -> Result:
    expected = None
    if name in published.MODELS:
        case = published.MODELS[name]()
        model, feed = case.model, case.feeds[0]
    else:
        files = models.build(name, arguments.batch)
        model = quantise.quantised(files) if arguments.precision == "int8" else files.model
        feed, expected = {"x": np.load(files.input)}, np.load(files.expected)
    floats = "bf16" if arguments.precision == "bf16" else "f32"
    commands = [
        timing.oarlock(model, f"--threads={arguments.threads}", f"--precision={floats}", *flags),
        *(timing.peer(peer, model, arguments.threads, floats) for peer in PEERS),
    ]
    with timing.started(*commands) as engines:
        times = timing.interleave(engines, feed, arguments.rounds)
        results = [engine.result() for engine in engines]
    errors = [timing.error(r, results[1] if expected is None else expected) for r in results]
    tolerance = PEER_TOLERANCE if expected is None else TOLERANCE
    right = errors[0] <= tolerance if arguments.precision == "f32" else np.isfinite(errors[0])
    medians = [statistics.median(engine) for engine in times]
    return Result(name, medians, timing.lead(times[0], times[1:]), errors, right)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to oarlock.")
    parser.add_argument(
        "models", nargs="*", default=["ten"], help="names, or any of ten, others and sweep"
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--batch", type=int, help="default: the model's own")
    parser.add_argument("--precision", choices=["f32", "bf16", "int8"], default="f32")
    parser.add_argument("--out", type=pathlib.Path, default="speed", help="writes OUT.md, OUT.svg")
    arguments, flags = parser.parse_known_args()
    names = [name for word in arguments.models for name in SUITES.get(word, [word])]
    if (arguments.batch or arguments.precision == "int8") and set(names) & set(published.MODELS):
        parser.error("the published models take neither --batch nor int8")

    peers = [f"{name} {importlib.metadata.version(peer)}, ms" for peer, name in PEERS.items()]
    lines = [
        f"| Model | Oarlock, ms | {' | '.join(peers)} | Lead (quartiles) | Errors |",
        "|---|---|---|---|---|---|",
    ]
    print(*lines, sep="\n", flush=True)
    results: list[Result] = []
    for name in names:
        print(f"[{len(results) + 1}/{len(names)}]", end="\r", file=sys.stderr)
        results.append(measure(name, arguments, flags))
        lines.append(results[-1].row())
        print(lines[-1], flush=True)
    mean = statistics.geometric_mean(result.lead[1] for result in results)
    lines.append(f"| Geometric mean | | | | {mean:.2f} | |")
    print(lines[-1])
    arguments.out.with_suffix(".md").write_text("\n".join([*lines, ""]))
    title = f"{arguments.precision}, {arguments.threads} threads: geometric mean {mean:.2f}"
    chart.draw({r.name: r.lead for r in results}, title, arguments.out.with_suffix(".svg"))
    return 0 if all(result.right for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
