"""Tests torch.ops.oarlock against PyTorch's own ops."""

import functools
import itertools
import os
import sys

import oarlock.torch
import pytest
import torch
from torch.autograd import forward_ad
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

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
# Each case has the op's name, PyTorch's equivalent, the input shapes and the attributes.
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
    ("matmul", torch.matmul, [IMAGE, (3, 6)], {}),
    ("matmul", lambda a, b: a @ b.mT, [(2, 5, 3), (1, 4, 3)], {"transpose_y": True}),
    (
        "max_pool",
        lambda x: functional.max_pool2d(x, 2, ceil_mode=True),
        [IMAGE],
        {"kernel": [2, 2], "strides": [2, 2], "ceil_mode": True},
    ),
    (
        "avg_pool",
        lambda x: functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
        [IMAGE],
        {"kernel": [3, 3], "pads": [1, 1]},
    ),
    ("global_avg_pool", lambda x: x.mean((2, 3), keepdim=True), [IMAGE], {}),
    ("global_max_pool", lambda x: x.amax((2, 3), keepdim=True), [IMAGE], {}),
    (
        "adaptive_avg_pool",
        lambda x: functional.adaptive_avg_pool2d(x, 2),
        [IMAGE],
        {"output_size": [2, 2]},
    ),
    (
        "adaptive_max_pool",
        lambda x: functional.adaptive_max_pool2d(x, 2),
        [IMAGE],
        {"output_size": [2, 2]},
    ),
    ("layer_norm", lambda x, w, b: functional.layer_norm(x, [3], w, b), [IMAGE, (3,), (3,)], {}),
    (
        "group_norm",
        lambda x, w, b: functional.group_norm(x.contiguous(), 2, w, b),
        [IMAGE, (4,), (4,)],
        {"groups": 2},
    ),
    (
        "instance_norm",
        lambda x, w, b: functional.group_norm(x.contiguous(), 4, w, b),
        [IMAGE, (4,), (4,)],
        {},
    ),
    (
        "batch_norm",
        lambda x, w, b, m, v: ((x.movedim(1, -1) - m) / (v + 1e-5).sqrt() * w + b).movedim(-1, 1),
        [IMAGE, *[(4,)] * 4],
        {},
    ),
]
RANGES = {
    "acosh": (1.1, 3),
    "log": (0.1, 3),
    "sqrt": (0.1, 3),
    "pow": (0.1, 3),
    "div": (0.5, 3),
    "batch_norm": (0.5, 2),
}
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
    named = {name for name in ops if not name.startswith("_")}
    assert named - {"attention", "rms_norm"} == {case[0] for case in CASES}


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
        "aten::result_type",
        # The check for a forward-mode tangent calls these, which only make a view.
        "aten::_unpack_dual",
        "aten::_fw_primal",
        "aten::alias",
    }


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.float16, torch.int64])
def test_other_dtypes_and_views(dtype):
    a = torch.arange(24).reshape(4, 6).to(dtype)[::2, 1:].T
    b = torch.tensor([3, 4]).to(dtype).expand(5, 2)
    torch.testing.assert_close(ops.sub(a, b), a - b)
    assert ops.sub(a[:0], b[0, 0]).shape == (0, 2)


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_dtypes_and_numbers_are_promoted_as_in_pytorch(name, mode):
    kinds = torch.bool, torch.uint8, torch.int64, torch.bfloat16, torch.float32, torch.float64
    tensors = [torch.tensor([1, 3]).to(kind) for kind in kinds] + [torch.tensor(2.5).double()]
    numbers = [] if name in ("min", "max") else [2, 0.1]
    pairs = [*itertools.product(tensors, tensors + numbers), *itertools.product(numbers, tensors)]
    for x, y in pairs:
        if name in ("sub", "pow") and torch.bool in (getattr(t, "dtype", None) for t in (x, y)):
            continue  # PyTorch refuses most of these.
        with mode():
            torch.testing.assert_close(getattr(ops, name)(x, y), BINARY[name](x, y))
    torch.testing.assert_close(ops.exp(tensors[2]), tensors[2].exp())


def test_autocast_gives_pytorchs_dtypes_and_gradients():
    x, w = operands("conv", [IMAGE, (4, 4, 1, 1)], False)
    gain = torch.ones(3, requires_grad=True)
    with torch.autocast("cpu"):
        normed = ops.layer_norm(ops.relu(ops.conv(x, w)), gain, gain)
        got = ops.add(ops.matmul(normed, x.mT), x[..., :1])
        assert normed.dtype == ops.attention(x, x, x).dtype == torch.bfloat16
        normed = functional.layer_norm(torch.conv2d(x, w).relu(), [3], gain, gain)
        expected = normed @ x.mT + x[..., :1]
    torch.testing.assert_close(got, expected, rtol=2e-2, atol=2e-2)
    ours, theirs = (torch.autograd.grad(y.square().sum(), gain) for y in (got, expected))
    torch.testing.assert_close(ours, theirs, rtol=2e-2, atol=0)


@pytest.mark.parametrize("differentiated", [False, True])
def test_rms_norm_is_over_the_axes_of_its_scale(differentiated):
    x, scale = torch.randn(2, 3, 4), torch.randn(3, 4, requires_grad=differentiated)
    torch.testing.assert_close(ops.rms_norm(x, scale), functional.rms_norm(x, [3, 4], scale, 1e-5))


def test_a_number_may_be_too_large_for_the_dtype():
    for x, number in (torch.tensor([3], dtype=torch.uint8), 300), (torch.randn(2), 1e39):
        torch.testing.assert_close(ops.mul(x, number), x * number)


@pytest.mark.parametrize("differentiated", [False, True])
@pytest.mark.parametrize("kind", ["plain", "causal", "bool", "float"])
def test_attention_and_rms_norm(kind, differentiated):
    inputs = operands("attention", [(2, 3, 4, 8), (2, 3, 5, 8), (2, 3, 5, 6), (6,)], False)
    *qkv, gain = inputs = [t.requires_grad_(differentiated) for t in inputs]
    mask = {
        "bool": torch.ones(4, 5, dtype=torch.bool).tril(-1),
        "float": torch.randn(2, 1, 1, 5),
    }.get(kind)
    causal = {"is_causal": kind == "causal"}
    got = ops.rms_norm(ops.attention(*qkv, mask, **causal), gain, epsilon=0.1)
    expected = functional.rms_norm(
        functional.scaled_dot_product_attention(*qkv, mask, **causal), [6], gain, 0.1
    )
    torch.testing.assert_close(got, expected)
    if differentiated:
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), inputs) for y in (got, expected)))


@pytest.mark.parametrize("backend", ["aot_eager", "oarlock"])
@pytest.mark.parametrize("differentiated", [False, True])
def test_one_compilation_serves_all_shapes(backend, differentiated):
    w = torch.nn.Parameter(torch.randn(4, 4, 3, 3) / 6, differentiated)

    def model(x):
        y = ops.conv_transpose(ops.conv(x, w, strides=[2, 3], auto_pad="SAME"), w, strides=[2, 2])
        y = ops.max_pool(ops.mul(y, 2), kernel=[3, 3], strides=[2, 2], pads=[1, 1], ceil_mode=True)
        y = ops.sub(y, ops.global_avg_pool(y))
        y = ops.attention(y, y, y)
        return ops.matmul(y, y, transpose_y=True).flatten(1)

    torch.compiler.reset()
    compiled = torch.compile(model, backend=backend, dynamic=True, fullgraph=True)
    with torch._dynamo.config.patch(recompile_limit=1):
        for shape in (2, 4, 11, 17), (3, 4, 14, 25), (5, 4, 20, 9):
            x = torch.randn(shape)
            torch.testing.assert_close(compiled(x), model(x), rtol=1e-4, atol=1e-4)


def test_the_import_leaves_max_isa_open(host):
    model = host.model("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    script = f"""import oarlock.torch
print(*oarlock.Session("{model}", max_isa="sse41").run(None, {{"x": [-1, 2]}}))"""
    assert host(sys.executable, "-c", script) == "[0. 2.]\n"


def test_wrong_calls_name_their_cause():
    with pytest.raises(oarlock.InvalidArgument, match="broadcast"):
        ops.sub(torch.ones(2), torch.ones(3))
    with pytest.raises(oarlock.Unsupported, match="complex"):
        ops.relu(torch.ones(2, dtype=torch.complex64))
    x = torch.ones(2, requires_grad=True)
    (slope,) = torch.autograd.grad(ops.tanh(x).sum(), x, create_graph=True)
    with pytest.raises(oarlock.Unsupported, match="second derivative"):
        slope.sum().backward()
    with forward_ad.dual_level(), pytest.raises(oarlock.Unsupported, match="second derivative"):
        torch.autograd.grad(ops.tanh(forward_ad.make_dual(x, torch.ones(2))).sum(), x)
    with pytest.raises(oarlock.InvalidArgument, match="meta"):
        ops.add(x, x.to("meta"))
    with pytest.raises(RuntimeError, match="positional"):
        ops.clip(x, 0.0, 1.0)


def test_a_nan_is_kept():
    assert ops.relu(torch.tensor([torch.nan])).isnan()


def test_an_image_of_one_channel_stays_channels_last():
    x, w = operands("conv", [(2, 1, 4, 4), (3, 1, 2, 2)], True)
    assert ops.conv(x, w).stride() == torch.conv2d(x, w).stride() == (27, 1, 9, 3)


@each_case
def test_checkpointing(name, theirs, shapes, attributes):
    inputs = operands(name, shapes, False)
    got = checkpoint(getattr(ops, name), *inputs, use_reentrant=False, **attributes)
    upstream = torch.randn(got.shape)
    torch.testing.assert_close(
        *(torch.autograd.grad(y, inputs, upstream) for y in (got, theirs(*inputs))),
        rtol=1e-5,
        atol=1e-5,
    )


@each_case
def test_tangents_are_pytorchs(name, theirs, shapes, attributes):
    inputs = tuple(t.detach() for t in operands(name, shapes, True))
    tangents = tuple(torch.randn(shape) for shape in shapes)
    ours = functools.partial(getattr(ops, name), **attributes)
    if name.endswith("max_pool"):
        with pytest.raises(oarlock.Unsupported, match="forward-mode"):
            torch.func.jvp(ours, inputs, tangents)
        return
    torch.testing.assert_close(
        *(torch.func.jvp(f, inputs, tangents) for f in (ours, theirs)), rtol=1e-5, atol=1e-5
    )


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_compiled_forward_mode(backend):
    def with_jvp(t):
        return torch.func.jvp(lambda t: ops.mul(t, t), (t,), (torch.ones(3),))[1]

    def with_duals(t):
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(t, torch.ones(3))
            return forward_ad.unpack_dual(ops.mul(dual, dual)).tangent

    for function in with_jvp, with_duals:
        compiled = torch.compile(function, backend=backend)
        assert compiled(torch.tensor([1.0, 2, 3])).tolist() == [2, 4, 6]


def test_a_gradient_may_follow_forward_mode():
    x = torch.tensor([3.0], requires_grad=True)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, torch.ones(1))
        y, tangent = forward_ad.unpack_dual(ops.mul(dual, dual))
    assert tangent.item() == torch.autograd.grad(y, x)[0].item() == 6


def test_compiled_reverse_mode():
    def loss(sigmoid, conv, x, w):
        return sigmoid(conv(x, w)).sum()

    inputs = operands("conv", [IMAGE, (3, 4, 2, 2)], True)
    got = torch.compile(loss, backend="aot_eager", fullgraph=True)(ops.sigmoid, ops.conv, *inputs)
    expected = loss(torch.sigmoid, torch.conv2d, *inputs)
    torch.testing.assert_close(*(torch.autograd.grad(y, inputs) for y in (got, expected)))


@each_case
def test_what_pytorch_lets_change_in_place_may_change(name, theirs, shapes, attributes):
    if name == "batch_norm":
        pytest.skip("its oracle is not one op of PyTorch's, and saves other tensors")

    def gradient(function, of, changed):
        inputs = [t.detach() for t in operands(name, shapes, False)]
        leaf = inputs[of].requires_grad_()
        inputs[of] = leaf * 1
        output = function(*inputs)
        loss = (output * torch.randn(output.shape)).sum()
        [*inputs, output][changed].detach().fill_(torch.nan)
        return torch.autograd.grad(loss, leaf)

    ours = functools.partial(getattr(ops, name), **attributes)
    for of in range(len(shapes)):
        for changed in range(len(shapes) + 1):
            try:
                expected = gradient(theirs, of, changed)
            except RuntimeError as error:
                assert "inplace operation" in str(error)
                continue
            torch.testing.assert_close(gradient(ours, of, changed), expected, rtol=1e-5, atol=1e-5)


def test_a_change_to_what_a_gradient_reads_is_an_error():
    a, b = operands("mul", [(2,), (2,)], False)
    h = b * 2
    y = ops.mul(a, h)
    h.relu_()
    with pytest.raises(RuntimeError, match="inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize("x, y, upstream", [(1e36, 1e3, 1e6), (1e-30, 1e-10, 1e-30)])
def test_the_divisors_gradient_keeps_its_range(x, y, upstream):
    divisor = torch.tensor([y], requires_grad=True)
    ops.div(torch.tensor([x]), divisor).backward(torch.tensor([upstream]))
    assert divisor.grad.item() == pytest.approx(-upstream * x / y**2, rel=1e-4, abs=0)


def test_prelu_asks_for_a_mode_where_pytorchs_would_differ():
    x, w = operands("prelu", [(1, 3, 3, 3), (3,)], False)
    with pytest.raises(oarlock.InvalidArgument, match="mode"):
        ops.prelu(x, w)
    torch.testing.assert_close(ops.prelu(x, w, mode="broadcast"), torch.where(x > 0, x, x * w))
    for pair in (x[0, 0], w), (x, w[:1]):
        torch.testing.assert_close(ops.prelu(*pair), torch.prelu(*pair))


def test_inference_tensors_mix_with_others():
    with torch.inference_mode():
        x = ops.abs(-torch.ones(2))
    assert ops.add(x, torch.ones(2)).tolist() == [2, 2]


def test_a_bool_tensor_is_true_for_any_byte_but_zero(host):
    x = torch.tensor([255, 0, 2], dtype=torch.uint8).view(torch.bool)
    session = oarlock.Session(host.model("g (bool[3] x) => (int32[3] y) { y = Cast<to = 6>(x) }"))
    assert session.run(None, {"x": x})[0].tolist() == [1, 0, 1]


# This starts a script in which `works` runs a convolution and its gradients on two threads.
PRELUDE = """import ctypes, os, signal, torch, oarlock.torch
torch.set_num_threads(2)
x, w = torch.ones(4, 16, 32, 32), torch.ones(16, 16, 1, 1, requires_grad=True)
def works():
    torch.set_num_threads(2)
    y = torch.ops.oarlock.conv(x, w)
    (dw,) = torch.autograd.grad(y, w, x)
    return bool((y.detach().numpy() == 16).all() and (dw.numpy() == 4096).all())
"""


@pytest.mark.parametrize("env", [{}, {"OMP_THREAD_LIMIT": "1"}, {"OMP_MAX_ACTIVE_LEVELS": "0"}])
def test_any_openmp_team_will_do(host, env):
    script = """results = [works()]
body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: results.append(works()))
ctypes.CDLL(torch._C.__file__).GOMP_parallel(body, None, 2, 0)
print(len(results) > 1 and all(results))"""
    assert host(sys.executable, "-c", PRELUDE + script, env={**os.environ, **env}) == "True\n"


def test_it_runs_on_pytorchs_threads_and_starts_none(host):
    script = """x.exp()
before = wakeups()
assert all(works() for _ in range(100))
after = wakeups()
print(after[0] == before[0], after[1] > before[1] + 5)"""
    env = {**os.environ, "OMP_WAIT_POLICY": "passive"}
    assert host(sys.executable, "-c", PRELUDE + host.WAKEUPS + script, env=env) == "True True\n"


def test_both_sides_of_a_fork_work(host):
    script = """assert works()
if (child := os.fork()) == 0:
    signal.alarm(60)
    os._exit(not works())
print(os.waitpid(child, 0)[1], works())"""
    assert host(sys.executable, "-W", "ignore", "-c", PRELUDE + script) == "0 True\n"
