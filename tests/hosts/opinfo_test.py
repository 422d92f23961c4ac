"""Runs PyTorch's own samples of each op through the backend, and compares with eager mode.

Dynamo is left out, since it takes most of the time. The backend gets the same ATen graphs.
"""

import os
import random
import traceback
import warnings

import pytest
import torch
from oarlock._backend import compile_graph
from oarlock._backend.converters.table import CONVERTERS
from oarlock._backend.report import Report
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

# An op has up to thousands of samples. This many are drawn for each dtype.
SAMPLES = int(os.environ.get("OARLOCK_OPINFO_SAMPLES", 6))
TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 4e-2, torch.int64: 0, torch.bool: 0}
# These are random, uninitialised, sparse or for GPUs, or read memory outside their input.
UNCOMPARABLE = (
    "empty",
    "new_empty",
    "rand",
    "as_strided",
    "resize",
    "normal",
    "svd_low",
    "pca_low",
    "sparse",
    "jiterator",
)
RANDOM = torch.Tag.nondeterministic_seeded


class Seen(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.ops = set()

    def __torch_dispatch__(self, op, types, arguments=(), named=None):
        self.ops.add(op)
        return op(*arguments, **(named or {}))


def function_of(info, sample):
    """Returns the op as a function of the sample's tensors alone, and those tensors."""
    leaves, tree = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))

    def function(*tensors):
        given = iter(tensors)
        arguments, named = tree.unflatten(
            [next(given) if torch.is_tensor(x) else x for x in leaves]
        )
        # A view alone would stay with PyTorch.
        return [
            y.clone()
            for y in pytree.tree_leaves(info.op(*arguments, **named))
            if torch.is_tensor(y)
        ]

    return function, [x for x in leaves if torch.is_tensor(x)]


def module_of(function):
    module = torch.nn.Module()
    module.forward = function
    return module


def with_gradients(function, tensors):
    results = function(*tensors)
    roots, leaves = ([t for t in ts if t.requires_grad] for ts in (results, tensors))
    if not roots:
        return results
    upstream = [torch.linspace(-1, 2, y.numel()).view(y.shape).to(y.dtype) for y in roots]
    return [*results, *torch.autograd.grad(roots, leaves, upstream, materialize_grads=True)]


def is_ours(ops):
    """Returns whether the backend takes the work of these ops, and not only copies around it."""
    is_random = any(RANDOM in op.tags and "attention" not in op.name() for op in ops)
    names = {op.name() for op in ops} - {"aten::clone"}
    return not is_random and bool(names) and all(n in CONVERTERS or "_norm" in n for n in names)


def samples_of(info, dtype):
    differentiates = dtype == torch.float32 and info.supports_autograd
    samples = list(info.sample_inputs("cpu", dtype, requires_grad=False))
    for i, sample in enumerate(random.Random(0).sample(samples, min(SAMPLES, len(samples)))):
        yield sample, False
        yield sample.noncontiguous(), differentiates and i % 2 == 0


@pytest.mark.parametrize(
    "info", [i for i in op_db if not i.name.startswith(UNCOMPARABLE)], ids=lambda i: i.full_name
)
def test_samples(info, caplog):
    warnings.simplefilter("ignore")
    report = Report()
    for dtype in TOLERANCES.keys() & info.supported_dtypes("cpu"):
        for sample, differentiates in samples_of(info, dtype):
            function, tensors = function_of(info, sample)
            if any(t.layout != torch.strided for t in tensors):
                continue
            try:
                with Seen() as seen:
                    function(*tensors)
            except RuntimeError:
                continue  # PyTorch refuses some variants itself.
            if not is_ours(seen.ops):
                continue
            if differentiates:
                tensors[0] = tensors[0].detach().requires_grad_(tensors[0].is_floating_point())
                if "batch_norm" not in info.name and "instance_norm" not in info.name:
                    tensors = [t.detach().requires_grad_(t.is_floating_point()) for t in tensors]
            try:
                expected = with_gradients(function, tensors)
                if dtype == torch.bfloat16 and "conv_transpose" in info.name:
                    # PyTorch rounds each partial sum of this op, so its f32 result is the oracle.
                    expected = [y.to(dtype) for y in function(*(t.float() for t in tensors))]
                compiled = compile_graph(module_of(function), tensors, report=report)
            except Exception as error:
                # PyTorch cannot differentiate or trace some samples, whatever the backend.
                frames = traceback.extract_tb(error.__traceback__)
                assert not any(f.name == "compile_aten" for f in frames)
                continue
            tolerance = TOLERANCES[dtype] or 1e-5
            torch.testing.assert_close(
                with_gradients(compiled, tensors),
                expected,
                rtol=tolerance,
                atol=tolerance,
                equal_nan=True,
                msg=lambda text, sample=sample: f"{text}\n{sample}",
            )
    # PyTorch traces these two with other dtypes than they give, so a part must fall back.
    is_mistraced = info.name in ("_native_batch_norm_legit", "_batch_norm_with_update")
    assert is_mistraced or not [r for r in caplog.records if r.name == "oarlock"]
    if not any(graph.parts for graph in report.graphs):
        pytest.skip("the backend takes none of it")
