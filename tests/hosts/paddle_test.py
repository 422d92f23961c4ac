"""Tests oarlock.paddle against Paddle's own ops."""

import os
import sys

import numpy as np
import oarlock.paddle as ops
import paddle
import paddle_cases
import pytest
from oarlock import InvalidArgument, Unsupported
from paddle import nn
from paddle.nn import functional

IMAGE = (2, 4, 6, 4)  # It serves as NCHW and as NHWC.
CHANNELS = (4,)
SAME_NAMES = """abs acos asin asinh atan atanh ceil cos cosh elu erf exp floor gelu log mish relu
    relu6 round sigmoid sign sin sinh softplus sqrt swish tan tanh"""
BINARY = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "min": "minimum",
    "max": "maximum",
    "pow": "pow",
}


def layout_cases(order):
    own, axis = {"data_format": order}, 1 if order == "NCHW" else 3
    pool = {"kernel": [3, 3], "strides": [2, 2], "pads": [1, 1]}

    def normed(x, w, b, axes):
        shape = [-1 if i == axis else 1 for i in range(4)]
        return (x - x.mean(axes, True)) / (x.var(axes, False, True) + 1e-5).sqrt() * w.reshape(
            shape
        ) + b.reshape(shape)

    spatial, norm = [i for i in (1, 2, 3) if i != axis], [IMAGE, CHANNELS, CHANNELS]
    cases = [
        (
            "conv",
            lambda *t: functional.conv2d(*t, padding=1, groups=2, **own),
            [IMAGE, (6, 2, 3, 3), (6,)],
            {"pads": [1, 1], "groups": 2},
        ),
        (
            "conv_transpose",
            lambda *t: functional.conv2d_transpose(*t, stride=2, **own),
            [IMAGE, (4, 3, 3, 2)],
            {"strides": [2, 2]},
        ),
        ("prelu", lambda *t: functional.prelu(*t, **own), [IMAGE, CHANNELS], {"mode": "channel"}),
        ("max_pool", lambda x: functional.max_pool2d(x, 3, 2, 1, **own), [IMAGE], pool),
        ("avg_pool", lambda x: functional.avg_pool2d(x, 3, 2, 1, **own), [IMAGE], pool),
        ("global_avg_pool", lambda x: x.mean(spatial, True), [IMAGE], {}),
        (
            "adaptive_avg_pool",
            lambda x: functional.adaptive_avg_pool2d(x, 3, **own),
            [IMAGE],
            {"output_size": [3, 3]},
        ),
        (
            "group_norm",
            lambda x, w, b: functional.group_norm(x, 2, 1e-5, w, b, **own),
            norm,
            {"groups": 2},
        ),
        ("instance_norm", lambda *t: normed(*t, spatial), norm, {}),
        ("batch_norm_training", lambda *t: normed(*t, [0, *spatial]), norm, {}),
        (
            "batch_norm",
            lambda x, w, b, m, v: ((x.moveaxis(axis, -1) - m) / (v + 1e-5).sqrt() * w + b).moveaxis(
                -1, axis
            ),
            [*norm, CHANNELS, CHANNELS],
            {},
        ),
    ]
    return [(*case[:3], case[3] | own) for case in cases]


# Each case has the op's name, Paddle's equivalent, the input shapes and the attributes.
CASES = [
    *(
        (n, getattr(functional, n, None) or getattr(paddle, n), [IMAGE], {})
        for n in SAME_NAMES.split()
    ),
    *((name, getattr(paddle, theirs), [(4, 1, 4), IMAGE], {}) for name, theirs in BINARY.items()),
    ("sub", lambda a, b: a - b[:, None, None], [IMAGE, CHANNELS], {"axis": 1}),
    ("clip", lambda x: x.clip(max=0.6), [IMAGE], {"min": -np.inf, "max": 0.6}),
    ("gelu", lambda x: functional.gelu(x, True), [IMAGE], {"approximate": True}),
    ("softmax", lambda x: functional.softmax(x, 1), [IMAGE], {"axis": 1}),
    (
        "layer_norm",
        lambda x, w, b: functional.layer_norm(x, 4, w, b),
        [IMAGE, CHANNELS, CHANNELS],
        {},
    ),
    ("matmul", paddle.matmul, [IMAGE, (4, 3)], {}),
    *layout_cases("NCHW"),
    *layout_cases("NHWC"),
]


@pytest.fixture(autouse=True)
def disabled():
    paddle.seed(0)
    yield
    ops.disable()


def assert_close(got, expected, tolerance=1e-4):
    for a, b in zip(got, expected, strict=True):
        a, b = np.array(a), np.array(b)
        scale = np.abs(b[np.abs(b) < 1e30]).max(initial=1e-2) if b.dtype.kind == "f" else 0
        np.testing.assert_allclose(a, b, tolerance, tolerance * scale, strict=True)


def with_gradients(function, inputs, leaves=()):
    """Returns the results, and then the gradients of a weighted sum of those that have any."""
    results = paddle.utils.flatten(function(*inputs))
    roots = [y for y in results if not y.stop_gradient and y.is_floating_point()]
    loss = sum((y * paddle.linspace(-1, 2, y.size).reshape(y.shape)).sum() for y in roots)
    gradients = paddle.grad(loss, [*inputs, *leaves], allow_unused=True)
    return [*results, *(g for g in gradients if g is not None)]


def operands(shapes, low=0.1):
    tensors = [paddle.uniform(shape, min=low, max=0.9) for shape in shapes]
    for tensor in tensors:
        tensor.stop_gradient = False
    return tensors


def test_the_example_runs(host):
    host(sys.executable, host.example("docs/hosts/paddle.md", "python", "example.py"))


@pytest.mark.parametrize("name, theirs, shapes, attributes", CASES, ids=[case[0] for case in CASES])
def test_values_and_gradients_are_paddles(name, theirs, shapes, attributes):
    is_positive = name in ("log", "sqrt", "pow", "div", "batch_norm")
    inputs = operands(shapes, 0.1 if is_positive else -0.9)

    def ours(*tensors):
        return paddle.utils.flatten(getattr(ops, name)(*tensors, **attributes))[0]

    assert_close(with_gradients(ours, inputs), with_gradients(theirs, inputs))


class Network(nn.Layer):
    def __init__(self):
        super().__init__()
        self.w, self.b = self.create_parameter([6, 4, 3, 3]), self.create_parameter([6])

    def forward(self, x):
        y = ops.batch_norm_training(ops.conv(x, self.w, strides=[2, 2]), self.b, self.b)[0]
        return ops.softmax(ops.add(ops.gelu(y), self.b, 1), 1)


@pytest.mark.parametrize("full_graph", [False, True])
def test_to_static_with_open_dims(full_graph):
    net, spec = Network(), [paddle.static.InputSpec([None, 4, None, None])]
    static = paddle.jit.to_static(net.forward, spec if full_graph else None, full_graph=full_graph)
    for shape in (2, 4, 7, 9), (3, 4, 5, 5):
        x = operands([shape])
        assert_close(*(with_gradients(f, x, net.parameters()) for f in (static, net.forward)))
    if full_graph:
        assert "(-1x6x-1x-1xf32)" in str(static.concrete_program.main_program).replace(
            "tensor<", "("
        ).replace(">", ")")


def test_views_and_wrong_calls():
    x = paddle.randn([4, 6])
    assert_close([ops.sub(x.T[::2], x[:, 0])], [x.T[::2] - x[:, 0]])
    with pytest.raises(Exception, match="broadcast"):
        ops.add(x, x[:, 0])
    with pytest.raises(InvalidArgument, match="has no 'axes'"):
        ops.softmax(x, axes=1)
    with pytest.raises(InvalidArgument, match="strides is 2"):
        ops.conv(x, x, strides=2)


def served_since(before):
    return {name for name, counts in ops.calls().items() if counts[0] > before[name][0]}


def test_enable_changes_no_result_or_gradient_and_uses_every_kernel():
    start = ops.calls()
    # Some of Paddle's own gradients are missing, or fail, in the cases that are left out.
    cases = paddle_cases.cases()
    names = (
        "activations parameters binary prelu prelu_last conv1d conv2d conv2d_last conv3d "
        "output_size pool1d pool2d pool2d_last norms norms_last norms_flat products cells "
        "attention floor_of_softmax uneven_pads"
    )
    for name in names.split():
        function, x, y, layers = cases[name]
        results, inputs = [], operands([x, y], -0.9)
        net = paddle_cases.Call(function, *layers)
        state = {key: value.numpy() for key, value in net.state_dict().items()}
        for switch in ops.enable, ops.disable:
            switch()
            paddle.seed(0)
            net.set_state_dict(state)
            net.train()
            leaves = [p for p in net.parameters() if not p.stop_gradient]
            own = with_gradients(net, inputs, leaves)
            net.eval()
            results.append(
                [
                    *own,
                    *paddle.utils.flatten(net(*inputs)),
                    *map(np.array, net.state_dict().values()),
                ]
            )
        print(name)
        assert_close(*results)
    assert served_since(start) == set(start)


@pytest.mark.parametrize("flag", [False, True])
def test_a_resnet_infers_and_trains_alike(flag):
    paddle.set_flags({"FLAGS_use_onednn": True} if flag else {})
    x, labels, results = paddle.randn([4, 3, 64, 64]), paddle.arange(4), []
    for switch in ops.enable, ops.disable:
        switch()
        paddle.seed(0)
        before, net = ops.calls(), paddle.vision.models.resnet18(num_classes=4)
        optimizer = paddle.optimizer.SGD(1e-4, net.parameters())
        results.append([])
        for _ in range(2):
            net.eval()
            results[-1] += [net(x), net(x)]
            net.train()
            results[-1].append(functional.cross_entropy(net(x), labels))
            results[-1][-1].backward()
            optimizer.step()
            optimizer.clear_grad()
        assert ({"conv2d", "conv2d_grad"} <= served_since(before)) == (switch is ops.enable)
    paddle.base.core.globals()["FLAGS_use_onednn"] = False
    assert_close(*results, 1e-3)


@pytest.mark.parametrize("conv", [ops.conv, functional.conv2d])
def test_a_changed_weight_is_never_stale(conv):
    layer, x = nn.Conv2D(16, 16, 3, bias_attr=False), paddle.randn([1, 16, 12, 12])
    w, optimizer = layer.weight, paddle.optimizer.Adam(0.1, parameters=layer.parameters())
    changes = [
        lambda: (layer(x).sum().backward(), optimizer.step()),
        lambda: w.set_value(w.numpy() * 2),
        lambda: w.detach().__setitem__((3, 1, 2, 2), 9.0),
    ]
    for change in changes:
        ops.enable()
        for _ in range(3):
            conv(x, w)
        change()
        got = [conv(x, w) for _ in range(3)]
        assert_close(
            got, [functional.conv2d(x.astype("float64"), w.astype("float64")).astype("float32")] * 3
        )


def test_what_is_declined_goes_to_paddle():
    x = paddle.randn([1, 2, 5, 5])
    expected = functional.adaptive_avg_pool2d(x, 3)
    ops.enable()
    before = ops.calls()["pool2d"]
    assert_close([functional.adaptive_avg_pool2d(x, 3)], [expected])
    assert ops.calls()["pool2d"] == (before[0], before[1] + 1)
    assert functional.relu(x[:0]).shape == [0, 2, 5, 5]


def test_another_version_is_refused(monkeypatch):
    monkeypatch.setattr(paddle, "__version__", "3.9.0")
    with pytest.raises(Unsupported, match="3.2.2, and this is 3.9.0"):
        ops.enable()


@pytest.mark.parametrize("flag", ["FLAGS_use_onednn", "FLAGS_use_mkldnn"])
def test_paddles_flags_switch_onednn(host, flag):
    script = f"""import paddle, oarlock.paddle as ops
for on in None, True, False:
    paddle.set_flags({{}} if on is None else {{"{flag}": on}})
    ops.max_pool(paddle.ones([1, 8, 8, 8]), kernel=[2, 2])
    print("next", flush=True)"""
    for env, first in ({}, True), ({flag: "0"}, False):
        printed = host(
            sys.executable, "-c", script, env={**os.environ, "ONEDNN_VERBOSE": "1", **env}
        )
        assert ["pooling" in part for part in printed.split("next")[:3]] == [first, True, False]
