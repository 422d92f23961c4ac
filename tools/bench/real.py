"""Checks published models against ONNX Runtime: one session, changing shapes, oneDNN on and off."""

import argparse
import sys

import numpy as np
import oarlock
import onnxruntime
import published
import services
import timing
import workloads

# This is relative to the largest output. OpenVINO's column shows how much rounding alone differs.
TOLERANCE = 1e-3


def check(name: str, flags: list[str]) -> bool:
    case = published.MODELS[name]()
    commands = [
        timing.oarlock(case.model, *flags),
        timing.oarlock(case.model, *flags, "--use_onednn=false"),
        timing.peer("openvino", case.model, 2),
        timing.peer("onnxruntime", case.model, 2),
    ]
    errors = []
    with timing.started(*commands) as engines:
        for feed in case.feeds:
            for engine in engines:
                engine.run(feed)
            errors.append([timing.error(e.result(), engines[-1].result()) for e in engines[:-1]])
    worst = [max(column) for column in zip(*errors, strict=True)]
    good = all(error <= TOLERANCE for row in errors for error in row[:2])
    cells = " | ".join(f"{error:.1e}" for error in worst)
    print(f"| {name} | {cells} |", "" if good else "FAILED", flush=True)
    return good


def check_kokoro() -> bool:
    """The model sums the angles of its sines in f32, up to 3e4, where one step of f32 is 4e-3."""
    tolerance = 1e-2
    case = published.kokoro_without_phases()
    ours, theirs = oarlock.Session(case.model), onnxruntime.InferenceSession(case.model)
    errors = [
        timing.error(np.asarray(ours.run(None, feed)[0]), theirs.run(None, feed)[0])
        for feed in case.feeds
    ]
    good = all(error <= tolerance for error in errors)
    print(
        f"\nKokoro without its phases: {np.max(errors):.1e}", "" if good else "FAILED", flush=True
    )
    return good


def check_exports() -> bool:
    """These have inputs and outputs of many kinds, and are compared in time and memory too."""
    good = check_kokoro()
    print(f"Each cell lists {', '.join(services.ENGINES.values())}.")
    return (
        services.run_suite(
            list(workloads.SUITES["exports"]), argparse.Namespace(threads=2, rounds=1)
        )
        and good
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to oarlock.")
    parser.add_argument(
        "models", nargs="*", choices=[*published.MODELS, "exports"], help="default: all"
    )
    arguments, flags = parser.parse_known_args()
    names = arguments.models or [*published.MODELS, "exports"]
    if single := [name for name in names if name != "exports"]:
        print("| Model | oneDNN on | oneDNN off | OpenVINO |\n|---|---|---|---|")
    results = [check(name, flags) for name in single]
    if "exports" in names:
        results.append(check_exports())
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
