"""Times Oarlock against Paddle Inference with oneDNN, on Paddle's own files.

"dygraph" times ResNet-18 under oarlock.paddle.enable(), against Paddle with oneDNN off and on.
"""

import argparse
import os
import pathlib
import statistics
import subprocess
import sys
from typing import Any

import numpy as np
import timing

# Paddle 3 cannot write these in the older format. tests/hosts has them from Paddle 2.
OWN = ["channels_last", "recogniser", "detector"]
FAMILIES = (
    "alexnet densenet121 googlenet inception_v3 mobilenet_v2 mobilenet_v3_small resnet50 "
    "shufflenet_v2_x1_0 squeezenet1_1 vgg11"
)


def saved(name: str, is_old: bool = False) -> pathlib.Path:
    folder = pathlib.Path(os.environ["OARLOCK_MODELS"], "pdmodel" if is_old else "paddle")
    if not (folder / name / "expected.npz").exists():
        script = pathlib.Path(__file__).with_name("paddle_models.py")
        env = {**os.environ, "FLAGS_enable_pir_api": str(int(not is_old))}
        subprocess.run([sys.executable, "-B", script, folder, name], env=env, check=True)
    return folder / name


def error_of(folder: pathlib.Path, *flags: str) -> float:
    x, y = np.load(folder / "expected.npz").values()
    with timing.started(timing.oarlock(folder, *flags)) as (engine,):
        engine.run({"x": x})
        return timing.error(engine.result(), y)


def report(name: str, times: list[list[float]], error: float) -> float:
    low, lead, high = timing.lead(times[0], times[1:])
    medians = ", ".join(f"{statistics.median(own):.1f}" for own in times)
    print(
        f"| {name} | {medians} | {lead:.2f} ({low:.2f} to {high:.2f}) | {error:.0e} |", flush=True
    )
    return lead


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*FAMILIES.split(), *OWN, "dygraph"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=11)
    arguments = parser.parse_args()
    threads = arguments.threads
    # Paddle's threads would otherwise spin through the next engine's turn.
    os.environ |= {"OMP_NUM_THREADS": str(threads), "KMP_BLOCKTIME": "10"}
    print("The error is the largest of both formats, with oneDNN on and off.\n")
    print("| Model | Oarlock and Paddle, ms | Lead | Error |\n|---|---|---|---|")
    leads, errors = [], []
    for name in [name for name in arguments.models if name != "dygraph"]:
        folders, flags = (
            [saved(name)] + ([] if name in OWN else [saved(name, is_old=True)]),
            ("--use_onednn", "--nouse_onednn"),
        )
        errors.append(np.max([error_of(folder, flag) for folder in folders for flag in flags]))
        model, feed = folders[0] / "model.json", {"x": np.load(folders[0] / "expected.npz")["x"]}
        commands = (
            timing.oarlock(folders[0], f"--threads={threads}"),
            timing.peer("paddle_engines.inference", model, threads),
        )
        with timing.started(*commands) as engines:
            leads.append(
                report(name, timing.interleave(engines, feed, arguments.rounds), errors[-1])
            )
    if leads:
        print(f"| Geometric mean | | {statistics.geometric_mean(leads):.2f} | |")
    images = np.random.default_rng(0).standard_normal((8, 3, 224, 224), np.float32)
    feeds: dict[str, Any] = {
        "inference": {"x": images[:1]},
        "training": {"x": images, "labels": np.arange(8)},
    }
    for name, feed in feeds.items() if "dygraph" in arguments.models else ():
        kinds, model = ("enabled", "dygraph", "dygraph_onednn"), pathlib.Path("resnet18")
        with timing.started(
            *(timing.peer(f"paddle_engines.{k}", model, threads) for k in kinds)
        ) as engines:
            for engine in engines:
                engine.run(feed)
            errors.append(timing.error(engines[0].result(), engines[1].result()))
            report(f"dygraph {name}", timing.turns(engines, arguments.rounds), errors[-1])
    return 0 if np.max(errors) <= 1e-4 else 1


if __name__ == "__main__":
    sys.exit(main())
