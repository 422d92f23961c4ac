"""Compares values and gradients with PyTorch and Paddle in f64, on seeded random cases."""

import argparse
import pathlib
import random
import sys
import tempfile
from typing import Any

import gradient_cases
import numpy as np
import paddle
import programs
import timing
import torch

TOLERANCE = 1e-4  # This is relative to a tensor's largest value, or to FLOOR if that is larger.
FLOOR = 0.1  # A sum of terms near 1 may cancel to almost nothing.


def expected(
    case: gradient_cases.Case, library: Any, inputs: list[timing.Array], rng: np.random.Generator
) -> tuple[timing.Array, list[timing.Array]]:
    """Returns a random upstream gradient, and the reference's result followed by its gradients."""
    convert = torch.tensor if library is torch else paddle.to_tensor
    tensors = [convert(x.astype(np.float64) if x.dtype.kind == "f" else x) for x in inputs]
    floats = [t for t in tensors if t.is_floating_point()]
    for tensor in floats:
        tensor.requires_grad, tensor.stop_gradient = True, False
    y = case.reference(*tensors)
    upstream = rng.uniform(-1, 1, tuple(y.shape)).astype(np.float32)
    y.backward(convert(upstream.astype(np.float64)))
    return upstream, [y.detach().numpy(), *(t.grad.numpy() for t in floats)]


def errors(family: str, seed: int, path: pathlib.Path, flags: list[str]) -> list[float]:
    """Returns the largest error of one case, with oneDNN on and then off."""
    r, rng = random.Random(f"{family} {seed}"), np.random.default_rng(seed)
    case = gradient_cases.FAMILIES[family](r)
    inputs: list[timing.Array] = [
        rng.uniform(*case.bounds, shape).astype(np.float32) for shape in case.shapes
    ]
    if case.classes:
        inputs[-1] = rng.integers(case.classes, size=case.shapes[-1])
    upstream, wanted = expected(case, paddle if family.startswith("paddle") else torch, inputs, rng)

    program = programs.Program()

    def placed(value: int, array: timing.Array) -> int:
        formats = ["row_major", "channels_last", "blocked8", "blocked16"]
        return program.add("reorder", value, format=r.choice(formats)) if array.ndim > 1 else value

    values = [program.input(f"x{i}", x) for i, x in enumerate(inputs)]
    y = program.add(case.op, *map(placed, values, inputs), **case.attributes)
    weighed = program.add("mul", y, placed(program.input("dy", upstream), upstream))
    program.save(path, [y], program.add("reduce_sum", weighed), values[: len(wanted) - 1])
    worst = []
    for onednn in ("true", "false"):
        with timing.started(timing.oarlock(path, f"--use_onednn={onednn}", *flags)) as (engine,):
            engine.run(program.feed)
            each = [timing.error(engine.result(i), x, FLOOR) for i, x in enumerate(wanted)]
        worst.append(float(np.max(each)))
        if not worst[-1] <= TOLERANCE:
            print(f"WRONG: {family} {seed}, --use_onednn={onednn}: {case}: {each}", file=sys.stderr)
    return worst


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to oarlock.")
    parser.add_argument("--cases", type=int, default=100, help="for each family")
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    arguments, flags = parser.parse_known_args()
    print("| Family | Largest error, oneDNN on | oneDNN off |\n|---|---|---|")
    right = True
    with tempfile.TemporaryDirectory() as folder:
        for family in gradient_cases.FAMILIES:
            seeds = range(arguments.seed, arguments.seed + arguments.cases)
            path = pathlib.Path(folder) / "case.json"
            on, off = np.max([errors(family, seed, path, flags) for seed in seeds], axis=0)
            print(f"| {family} | {on:.0e} | {off:.0e} |", flush=True)
            right = right and on <= TOLERANCE and off <= TOLERANCE
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
