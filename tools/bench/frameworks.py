"""Times softmax, activations and broadcasts against PyTorch, and Paddle with oneDNN on."""

import argparse
import dataclasses
import importlib.metadata
import os
import pathlib
import statistics
import sys
import tempfile

import numpy as np
import onnx
import timing

NCHW = (8, 64, 56, 56)
NHWC = (8, 56, 56, 64)
TOLERANCE = 1e-5  # This is relative to PyTorch's largest output.


@dataclasses.dataclass(frozen=True)
class Case:
    op: str  # This is in ONNX's text syntax, with any attributes.
    shapes: list[tuple[int, ...]]

    def save(self, path: pathlib.Path) -> timing.Feed:
        """Writes the model, and returns inputs for it."""
        named = dict(zip("ab", self.shapes, strict=False))
        inputs = ", ".join(f"float{list(shape)} {name}" for name, shape in named.items())
        result = f"float{list(np.broadcast_shapes(*self.shapes))} y"
        graph = f"g ({inputs}) => ({result}) {{ y = {self.op}({', '.join(named)}) }}"
        onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> {graph}'), path)
        random = np.random.default_rng(0)
        return {name: random.standard_normal(shape, np.float32) for name, shape in named.items()}


CASES = [
    Case("Softmax<axis=1>", [NCHW]),
    Case("Softmax<axis=3>", [NHWC]),
    Case("Softmax<axis=3>", [(128, 56, 56, 4)]),
    Case("Softmax<axis=1>", [(400, 4096)]),
    *(Case(op, [NCHW]) for op in ("Relu", "Sigmoid", "Tanh", "Gelu", "HardSwish", "Mish")),
    Case("Mul", [NCHW, (1, 64, 1, 1)]),
    Case("Mul", [NHWC, (64,)]),
    Case("Sub", [(1, 64, 1, 1), NCHW]),
    Case("Mul", [NCHW, (1, 1, 56, 1)]),
    Case("Sub", [(8, 1, 56, 1), (1, 64, 1, 56)]),
]


def measure(case: Case, threads: int, rounds: int, flags: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        model = pathlib.Path(folder) / "op.onnx"
        feed = case.save(model)
        peers = (timing.peer(name, model, threads) for name in ("torch", "paddle"))
        with timing.started(
            timing.oarlock(model, f"--threads={threads}", *flags), *peers
        ) as engines:
            times = timing.interleave(engines, feed, rounds)
            right = timing.error(engines[0].result(), engines[1].result()) <= TOLERANCE
    shapes = ", ".join("x".join(map(str, shape)) for shape in case.shapes)
    cells = [f"{statistics.median(times[0]):.2f}", *(timing.ratio(t, times[0]) for t in times[1:])]
    print(
        f"| `{case.op}` of {shapes} | {' | '.join(cells)} |", "" if right else "WRONG", flush=True
    )
    return right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to oarlock.")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    arguments, flags = parser.parse_known_args()
    os.environ["OMP_NUM_THREADS"] = str(arguments.threads)  # Paddle otherwise sets it to 1.
    os.environ["KMP_BLOCKTIME"] = "10"  # Otherwise Paddle's threads spin through the next turn.
    timing.keep_freed_memory()
    torch, paddle = map(importlib.metadata.version, ("torch", "paddlepaddle"))
    print(f"| Op | Oarlock, ms | Lead over PyTorch {torch} | Over Paddle {paddle} |")
    print("|---|---|---|---|")
    results = [measure(case, arguments.threads, arguments.rounds, flags) for case in CASES]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
