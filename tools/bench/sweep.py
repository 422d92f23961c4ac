"""Exports varied models from PyTorch, and checks that Oarlock runs each and agrees with PyTorch.

Each module goes through both exporters. What an exporter itself cannot write is counted apart.
"""

import argparse
import collections
import contextlib
import logging
import os
import pathlib
import pickle
import sys
import warnings
from collections.abc import Iterator

import families
import models
import modules
import numpy as np
import oarlock
import onnxruntime
import timing
import torch
from torch import nn

TOLERANCE = 1e-4  # It is relative to the largest output.
Case = tuple[pathlib.Path, list[timing.Array], list[timing.Array]]


@contextlib.contextmanager
def silence() -> Iterator[None]:
    """Hides standard output, to which an exporter that fails writes its whole graph from C++."""
    saved = os.dup(1)
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        os.dup2(nowhere.fileno(), 1)
        try:
            yield
        finally:
            os.dup2(saved, 1)
            os.close(saved)


@torch.no_grad()
def exported(name: str, module: nn.Module, shapes: modules.Shapes, dynamo: bool) -> Case | None:
    """Returns the model, its inputs and PyTorch's results, or None if the exporter refuses."""
    model = models.files_for(name).model
    values = model.with_suffix(".pickle")
    if not values.exists():
        torch.manual_seed(0)
        inputs = tuple(torch.randn(shape) for shape in shapes)
        results = torch.utils._pytree.tree_leaves(module.eval()(*inputs))
        model.unlink(missing_ok=True)
        with contextlib.suppress(RuntimeError, TypeError), silence():
            torch.onnx.export(module, inputs, model, opset_version=20, dynamo=dynamo, verbose=False)
        values.write_bytes(pickle.dumps([[x.numpy() for x in xs] for xs in (inputs, results)]))
    return (model, *pickle.loads(values.read_bytes())) if model.exists() else None


def cases(words: list[str]) -> Iterator[tuple[str, Case | None]]:
    for name, (module, shapes) in modules.modules().items():
        for exporter in ("torchscript", "dynamo") if {name, "modules"} & {*words} else ():
            label = f"{name}_{exporter}"
            yield label, exported(label, module, shapes, exporter == "dynamo")
    for name in [*families.TIMM, *families.TRANSFORMERS]:
        if {name, "timm" if name in families.TIMM else "transformers"} & {*words}:
            files = models.build(name)
            yield name, (files.model, [np.load(files.input)], [np.load(files.expected)])


def run(session: oarlock.Session, inputs: list[timing.Array]) -> list[timing.Array]:
    return session.run(None, {i.name: x for i, x in zip(session.get_inputs(), inputs, strict=True)})


def worst_error(results: list[timing.Array], expected: list[timing.Array]) -> float:
    pairs = zip(results, expected, strict=True)
    return float(np.max([timing.error(y.astype(float), e, floor=1e-30) for y, e in pairs]))


def verdict(case: Case | None) -> tuple[str, str]:
    if case is None:
        return "not exported", ""
    model, inputs, expected = case
    try:
        results = [run(oarlock.Session(model, use_onednn=on), inputs) for on in (True, False)]
    except oarlock.Error as error:
        return "REFUSED", str(error)
    worst = float(np.max([worst_error(own, expected) for own in results]))
    if worst <= TOLERANCE:
        return "right", f"{worst:.0e}"
    # An exporter may write a model that means something else than the module.
    peer = run(onnxruntime.InferenceSession(model), inputs)
    if all(worst_error(own, peer) <= TOLERANCE for own in results):
        return "exported wrongly", f"{worst:.0e} from PyTorch, and equal to ONNX Runtime"
    return "WRONG", f"{worst:.0e}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    suites = ["modules", "timm", "transformers"]
    parser.add_argument("names", nargs="*", default=suites, help=f"models, or any of {suites}")
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.backends.mha.set_fastpath_enabled(False)
    counts: collections.Counter[str] = collections.Counter()
    for name, case in cases(parser.parse_args().names):
        kind, detail = verdict(case)
        counts[kind] += 1
        print(f"{name}: {kind} {detail}", flush=True)
    print(", ".join(f"{count} {kind}" for kind, count in counts.most_common()))
    return 0 if counts and not counts["REFUSED"] + counts["WRONG"] else 1


if __name__ == "__main__":
    sys.exit(main())
