"""Checks published models against ONNX Runtime: one session, changing shapes, oneDNN on and off."""

import argparse
import sys

import published
import timing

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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to oarlock.")
    parser.add_argument("models", nargs="*", choices=published.MODELS, help="default: all")
    arguments, flags = parser.parse_known_args()
    print("| Model | oneDNN on | oneDNN off | OpenVINO |\n|---|---|---|---|")
    results = [check(name, flags) for name in arguments.models or published.MODELS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
