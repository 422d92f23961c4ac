"""Times a forward and backward step of a ResNet against PyTorch's eager channels-last one."""

import argparse
import collections
import copy
import operator
import pathlib
import statistics
import sys
import tempfile
from typing import Any

import numpy as np
import programs
import timing
import torch
import torchvision
from torch import nn

# A value near zero can fall on either side of a relu, so no two runs in f32 agree closely.
# Oarlock's gradients may differ from f64 by this many times as much as PyTorch's f32 ones do.
ALLOWED = 3


def add_module(program: programs.Program, module: Any, x: int, own: list[int]) -> int:
    """Adds the ops of one torch module to the program. `own` holds the module's parameters."""
    match module:
        case nn.Conv2d(stride=strides, padding=pads, groups=groups):
            return program.add("conv", x, *own, strides=strides, pads=pads, groups=groups)
        case nn.BatchNorm2d():
            return program.add("batch_norm_training", x, *own, epsilon=module.eps)
        case nn.ReLU():
            return program.add("relu", x)
        case nn.MaxPool2d(kernel_size=size, stride=stride, padding=pad):
            return program.add(
                "max_pool", x, kernel=[size] * 2, strides=[stride] * 2, pads=[pad] * 2
            )
        case nn.AdaptiveAvgPool2d():
            return program.add("global_avg_pool", x)
        case nn.Linear():
            return program.add("add", program.add("matmul", x, own[0], transpose_y=True), own[1])
    sys.exit(f"{module} has no translation")


def translate(
    network: Any, x: timing.Array, labels: timing.Array, path: pathlib.Path
) -> tuple[timing.Feed, int]:
    """Writes a program that gives the loss, the batch's statistics and then the gradients.

    Returns the program's inputs, and the index of the first gradient among its outputs.
    """
    program = programs.Program()
    parameters = {
        name: program.input(name, p.detach().numpy()) for name, p in network.named_parameters()
    }
    values: dict[Any, int] = {}
    statistics_of_batch: list[int] = []
    for node in torch.fx.symbolic_trace(network).graph.nodes:
        operands = [values[argument] for argument in node.all_input_nodes]
        if node.op == "placeholder":
            values[node] = program.input("x", x)
        elif node.op == "call_module":
            module = network.get_submodule(node.target)
            own = [parameters[f"{node.target}.{name}"] for name, _ in module.named_parameters()]
            values[node] = add_module(program, module, operands[0], own)
            if isinstance(module, nn.BatchNorm2d):
                statistics_of_batch += [values[node] + 1, values[node] + 2]
        elif node.op == "call_function":
            values[node] = program.add(
                {operator.add: "add", torch.flatten: "flatten"}[node.target], *operands
            )
    each = program.add("softmax_cross_entropy", *operands, program.input("labels", labels))
    loss = program.add("reduce_mean", each)
    program.save(path, [loss, *statistics_of_batch], loss, list(parameters.values()))
    return program.feed, 1 + len(statistics_of_batch)


def gradients(
    network: Any, x: timing.Array, labels: timing.Array, dtype: Any
) -> list[timing.Array]:
    network = copy.deepcopy(network).to(dtype, memory_format=torch.channels_last)
    logits = network(torch.from_numpy(x).to(dtype, memory_format=torch.channels_last))
    nn.functional.cross_entropy(logits, torch.from_numpy(labels)).backward()
    return [p.grad.numpy() for p in network.parameters()]


def distance(got: list[timing.Array], exact: list[timing.Array]) -> float:
    """Returns the largest relative error among the parameters' gradients, in the L2 norm."""
    return float(
        np.max([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(got, exact, strict=True)])
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to oarlock.")
    parser.add_argument("--model", default="resnet18", help="one of torchvision's ResNets")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--profile", action="store_true", help="show where Oarlock's time goes")
    arguments, flags = parser.parse_known_args()
    timing.keep_freed_memory()
    torch.manual_seed(0)
    network = torchvision.models.get_model(arguments.model)
    x = torch.randn(arguments.batch, 3, 224, 224).numpy()
    labels = torch.randint(1000, [arguments.batch]).numpy()

    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder) / "step.json"
        feed, first = translate(network, x, labels, path)
        with timing.started(
            timing.oarlock(path, f"--threads={arguments.threads}", *flags),
            timing.peer("torchvision", pathlib.Path(arguments.model), arguments.threads),
        ) as engines:
            ours, theirs = timing.interleave(engines, feed, arguments.rounds)
            losses = [float(engine.result()) for engine in engines]
            got = [engines[0].result(first + i) for i, _ in enumerate(network.parameters())]
            steps = engines[0].profile()

    exact = gradients(network, x, labels, torch.float64)
    errors = [distance(some, exact) for some in (got, gradients(network, x, labels, torch.float32))]
    print(f"| | Oarlock | PyTorch {torch.__version__} |\n|---|---|---|")
    print(f"| A step, ms | {statistics.median(ours):.0f} | {statistics.median(theirs):.0f} |")
    print(f"| Lead (quartiles) | {timing.ratio(theirs, ours)} | |")
    print(f"| Loss | {losses[0]:.6f} | {losses[1]:.6f} |")
    print(f"| Error of the gradients | {errors[0]:.1e} | {errors[1]:.1e} |")
    if arguments.profile:
        totals: dict[str, float] = collections.defaultdict(float)
        for op, backend, kernel, _, ms in steps:
            totals[f"{op} {backend}/{kernel}"] += ms
        for name in sorted(totals, key=totals.__getitem__, reverse=True):
            print(f"{totals[name]:8.1f} ms  {name}")
    return 0 if errors[0] <= ALLOWED * errors[1] else 1


if __name__ == "__main__":
    sys.exit(main())
