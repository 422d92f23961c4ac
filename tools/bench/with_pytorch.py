"""Times torch.compile with Oarlock's backend against Inductor with freezing.

Inductor starts with an empty cache, unless TORCHINDUCTOR_CACHE_DIR names one. "training" is a step
of ResNet-18 on 8 images, against eager mode and Inductor in both layouts.
"""

import argparse
import os
import pathlib
import statistics
import sys
import tempfile

import numpy as np
import timing

TORCHVISION = (
    "convnext_tiny densenet121 efficientnet_b0 mnasnet1_0 mobilenet_v2 mobilenet_v3_large "
    "regnet_y_400mf resnet18 shufflenet_v2_x1_0 squeezenet1_1"
)
TIMM = (
    "deit_tiny_patch16_224 dla46_c edgenext_xx_small ghostnet_100 levit_128s mobilevit_xxs "
    "poolformer_s12 pvt_v2_b0 repvgg_a0 swin_tiny_patch4_window7_224"
)
MODELS = [
    *(f"torchvision/{name}" for name in TORCHVISION.split()),
    *(f"timm/{name}" for name in TIMM.split()),
    *(f"transformers/{name}" for name in ("albert", "bert", "distilbert", "electra", "mpnet")),
]


def compare(
    name: str, peers: list[str], feed: timing.Feed, arguments: argparse.Namespace
) -> tuple[float, bool]:
    """Prints a row, and returns the lead and whether the result was right."""
    model = pathlib.Path(name)
    commands = (
        timing.peer(f"pytorch_engines.{e}", model, arguments.threads) for e in ["backend", *peers]
    )
    with timing.started(*commands) as engines:
        first = [engine.run(feed) / 1e3 for engine in engines]
        error = timing.error(engines[0].result(), engines[1].result())
        ours, *others = timing.turns(engines, arguments.rounds)
    low, lead, high = timing.lead(ours, others)
    times = ", ".join(f"{statistics.median(own):.1f}" for own in (ours, *others))
    print(
        f"| {name} | {times} | {lead:.2f} ({low:.2f} to {high:.2f}) "
        f"| {first[0]:.1f}, {first[1]:.1f} | {error:.0e} |",
        flush=True,
    )
    return lead, error <= 1e-3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*MODELS, "training"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=11)
    arguments = parser.parse_args()
    random = np.random.default_rng(0)
    images, words = (
        random.standard_normal((8, 3, 224, 224), np.float32),
        random.integers(5, 999, (1, 128)),
    )
    print(
        "| Model | Oarlock and Inductor, ms | Lead | First result, s | Error |\n"
        "|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", cache)
        rows = [
            compare(
                name,
                ["inductor"],
                {"x": words if name.startswith("transformers") else images[:1]},
                arguments,
            )
            for name in arguments.models
            if name != "training"
        ]
        if rows:
            print(f"| Geometric mean | | {statistics.geometric_mean(r[0] for r in rows):.2f} | | |")
        if "training" in arguments.models:
            peers = ["inductor", "inductor_last", "eager", "eager_last"]
            print(f"\nA step of training. The times are those of Oarlock, {', '.join(peers)}.")
            rows.append(
                compare(
                    "torchvision/resnet18", peers, {"x": images, "labels": np.arange(8)}, arguments
                )
            )
    return 0 if all(right for _, right in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
