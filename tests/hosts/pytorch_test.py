"""torch.ops.oarlock against PyTorch's own ops."""

import functools
import sys

import oarlock.torch
import pytest
import torch
from torch.nn import functional

ops = torch.ops.oarlock
IMAGE = (2, 4, 5, 3)
SAME_NAMES = """abs acos asin asinh atan atanh ceil cos cosh elu erf exp floor gelu log mish relu
    relu6 round sigmoid sign sin sinh softplus sqrt tan tanh"""
UNARY = {
    **{
        name: getattr(torch, name, None) or getattr(functional, name) for name in SAME_NAMES.split()
    },
    "hard_swish": functional.hardswish,
    "swish": functional.silu,
}
BINARY = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
    "min": torch.minimum,
    "max": torch.maximum,
    "pow": torch.pow,
}
# The op, PyTorch's, the shapes and the attributes.
CASES = [
    *((name, theirs, [IMAGE], {}) for name, theirs in UNARY.items()),
    *((name, theirs, [(4, 1, 3), IMAGE], {}) for name, theirs in BINARY.items()),
    ("sub", lambda a, b: a - b[:, None, None], [IMAGE, (4,)], {"axis": 1}),
    ("acosh", torch.acosh, [IMAGE], {}),
    ("clip", lambda x: x.clamp(0.3, 0.6), [IMAGE], {"min": 0.3, "max": 0.6}),
    ("hard_sigmoid", functional.hardsigmoid, [IMAGE], {"slope": 1 / 6, "offset": 0.5}),
    ("leaky_relu", lambda x: functional.leaky_relu(x, 0.3), [IMAGE], {"alpha": 0.3}),
    ("scale", lambda x: 3 * x + 1, [IMAGE], {"scale": 3, "bias": 1}),
    ("prelu", torch.prelu, [IMAGE, (4,)], {"mode": "channel"}),
    ("softmax", lambda x: x.softmax(1), [IMAGE], {"axis": 1}),
    ("log_softmax", lambda x: x.log_softmax(2), [IMAGE], {"axis": 2}),
    (
        "conv",
        functools.partial(torch.conv2d, padding=1, groups=2),
        [IMAGE, (6, 2, 3, 3), (6,)],
        {"pads": [1, 1], "groups": 2},
    ),
    ("conv", torch.conv1d, [(2, 4, 9), (3, 4, 2)], {}),
    (
        "conv_transpose",
        functools.partial(torch.conv_transpose2d, stride=2),
        [IMAGE, (4, 3, 3, 2), (3,)],
        {"strides": [2, 2]},
    ),
]
RANGES = {"acosh": (1.1, 3), "log": (0.1, 3), "sqrt": (0.1, 3), "pow": (0.1, 3), "div": (0.5, 3)}
each_case = pytest.mark.parametrize(
    "name, theirs, shapes, attributes", CASES, ids=[case[0] for case in CASES]
)


def operands(name, shapes, last):
    torch.manual_seed(0)
    tensors = [torch.empty(shape).uniform_(*RANGES.get(name, (-0.9, 0.9))) for shape in shapes]
    return [
        (t.to(memory_format=torch.channels_last) if last and t.dim() == 4 else t).requires_grad_()
        for t in tensors
    ]


def test_the_example_runs(host):
    host(sys.executable, host.example("docs/hosts/pytorch.md", "python", "example.py"))


@pytest.mark.parametrize("order", ["oarlock, torch", "torch, oarlock"])
def test_either_loads_first_and_they_share_openmp(host, order):
    script = f"""import {order}, oarlock.torch
x = torch.ones(1, 32, 64, 64)
assert torch.equal(torch.ops.oarlock.conv(x, x[..., :1, :1]), torch.conv2d(x, x[..., :1, :1]))
print(len({{line.split()[-1] for line in open("/proc/self/maps") if "libgomp" in line}}))"""
    assert host(sys.executable, "-c", script) == "1\n"


def test_every_op_has_a_case():
    assert {name for name in ops if not name.startswith("_")} == {case[0] for case in CASES}


@each_case
@pytest.mark.parametrize("last", [False, True])
def test_values_and_gradients_are_pytorchs(name, theirs, shapes, attributes, last):
    inputs = operands(name, shapes, last)
    got, expected = getattr(ops, name)(*inputs, **attributes), theirs(*inputs)
    torch.testing.assert_close(got, expected)
    assert got.is_contiguous(
        memory_format=torch.channels_last if last and got.dim() == 4 else torch.contiguous_format
    )
    upstream = torch.randn(got.shape)
    torch.testing.assert_close(
        *(torch.autograd.grad(y, inputs, upstream) for y in (got, expected)), rtol=1e-5, atol=1e-5
    )


@each_case
def test_opcheck(name, theirs, shapes, attributes):
    report = torch.library.opcheck(
        getattr(ops, name).default, operands(name, shapes, True), attributes
    )
    assert set(report.values()) == {"SUCCESS"}


def test_channels_last_is_not_copied():
    x, w = operands("conv", [IMAGE, (4, 4, 1, 1)], True)
    with torch.profiler.profile() as profile:
        ops.softmax(ops.sub(ops.conv(x, w), x), 1)
    assert {event.name for event in profile.events() if event.name.startswith("aten::")} <= {
        "aten::empty",
        "aten::detach",
    }


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.float16, torch.int64])
def test_other_dtypes_and_views(dtype):
    a = torch.arange(24).reshape(4, 6).to(dtype)[::2, 1:].T
    b = torch.tensor([3, 4]).to(dtype).expand(5, 2)
    torch.testing.assert_close(ops.sub(a, b), a - b)
    assert ops.sub(a[:0], b[0, 0]).shape == (0, 2)


def test_wrong_calls_name_their_cause():
    with pytest.raises(oarlock.InvalidArgument, match="broadcast"):
        ops.sub(torch.ones(2), torch.ones(3))
    with pytest.raises(oarlock.Unsupported, match="complex"):
        ops.relu(torch.ones(2, dtype=torch.complex64))
    x = torch.ones(2, requires_grad=True)
    (slope,) = torch.autograd.grad(ops.tanh(x).sum(), x, create_graph=True)
    with pytest.raises(oarlock.Unsupported, match="second derivative"):
        slope.sum().backward()
    with pytest.raises(oarlock.Unsupported, match="forward-mode"):
        torch.func.jvp(ops.tanh, (torch.ones(2),), (torch.ones(2),))
    with pytest.raises(oarlock.InvalidArgument, match="meta"):
        ops.add(x, x.to("meta"))
    with pytest.raises(RuntimeError, match="positional"):
        ops.clip(x, 0.0, 1.0)


def test_a_nan_is_kept():
    assert ops.relu(torch.tensor([torch.nan])).isnan()


def test_an_image_of_one_channel_stays_channels_last():
    x, w = operands("conv", [(2, 1, 4, 4), (3, 1, 2, 2)], True)
    assert ops.conv(x, w).stride() == torch.conv2d(x, w).stride() == (27, 1, 9, 3)
