"""Tests torch.compile(backend="oarlock") against eager mode."""

import copy
import functools
import gc
import os
import sys
import weakref

import numpy as np
import oarlock.torch
import pytest
import torch
from torch import nn
from torch.nn import functional

close = torch.testing.assert_close


@pytest.fixture(autouse=True)
def fresh(caplog):
    """No part may fall back to PyTorch when it runs."""
    torch.compiler.reset()
    torch.manual_seed(0)
    yield
    assert not [record for record in caplog.get_records("call") if record.name == "oarlock"]


def compiled(model, **more):
    return torch.compile(model, backend="oarlock", **more)


def network():
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(16, 16, 3, groups=16),
        nn.GroupNorm(4, 16),
        nn.SiLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(16, 8),
        nn.LayerNorm(8),
        nn.GELU(),
    )


def test_the_one_line_needs_no_import(host):
    script = """import sys, torch
print(torch.compile(torch.relu, backend="oarlock")(torch.ones(1)), "oarlock" in sys.modules)"""
    assert host(sys.executable, "-c", script) == "tensor([1.]) True\n"


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_network_is_one_part(mode, layout):
    model = network().eval().to(memory_format=layout)
    x = torch.randn(2, 3, 12, 12).to(memory_format=layout)
    with mode():
        close(compiled(model)(x), model(x))
        close(compiled(model[:3])(x), model[:3](x), check_stride=True)
        graph = oarlock.torch.explain(model, x).graphs[0]
    assert (len(graph.parts), graph.left) == (1, [])


@pytest.mark.parametrize("dynamic", [False, True])
def test_training_follows_eager_mode(dynamic):
    ours = network()
    theirs = copy.deepcopy(ours)
    for model, function in (ours, compiled(ours, dynamic=dynamic)), (theirs, theirs):
        torch.manual_seed(1)
        optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)
        for batch in 4, 4, 5:
            optimizer.zero_grad()
            functional.cross_entropy(
                function(torch.randn(batch, 3, 12, 12)), torch.arange(batch)
            ).backward()
            optimizer.step()
    close(ours.state_dict(), theirs.state_dict(), rtol=1e-4, atol=1e-5)
    report = oarlock.torch.explain(ours, torch.randn(4, 3, 12, 12))
    assert [(g.kind, len(g.parts), g.left) for g in report.graphs] == [
        ("forward", 1, []),
        ("backward", 1, []),
    ]


def test_one_graph_serves_all_shapes():
    settings = {}, {"norm_first": True, "activation": "gelu"}
    layer = nn.Sequential(
        *(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, **s) for s in settings)
    ).eval()
    table = nn.Embedding(64, 16)

    def model(x):
        batch, length, _ = x.shape
        y = layer(x + table(torch.arange(length)))
        return y[:, length // 2 :].reshape(batch * 2, -1) / length, y.shape[1] - 1

    function = compiled(model, dynamic=True, fullgraph=True)
    with torch.no_grad(), torch._dynamo.config.patch(recompile_limit=1):
        for shape in (3, 5, 16), (4, 9, 16), (7, 30, 16):
            x = torch.randn(shape)
            close(function(x), model(x))
        assert oarlock.torch.explain(model, x).graphs[0].left == []


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_interpolation_is_one_op(dynamic, layout):
    def model(x):
        bilinear = functools.partial(functional.interpolate, x, mode="bilinear")
        return [
            *(nn.Upsample(scale_factor=factor)(x) for factor in (2, (3, 7))),
            *(
                bilinear(size, align_corners=ends)
                for size in (1, (13, 4), x.shape[:2])
                for ends in (False, True)
            ),
            bilinear(scale_factor=3),
        ]

    x = torch.randn(2, 3, 5, 11).to(memory_format=layout)
    close(compiled(model, dynamic=dynamic)(x), model(x))
    assert oarlock.torch.explain(model, x).graphs[0].parts == [["oarlock._resize"] * 9]


def test_integers_divide_and_round_down():
    x = torch.arange(-9, 9)
    close(compiled(lambda x: (x // 4, x % 4))(x), (x // 4, x % 4))
    assert oarlock.torch.explain(lambda x: (x // 4, x % 4), x).graphs[0].left == []


def test_what_is_left_is_named_with_its_reason():
    def model(x):
        return torch.fft.rfft(x.tanh().sort().values).abs().exp()

    x = torch.randn(3, 8) / 4
    close(compiled(model)(x), model(x))
    text = str(oarlock.torch.explain(model, x))
    assert "part 1: 1 tanh" in text and "part 2: 1 exp" in text
    assert "no converter for it: 1 sort" in text and "does not take torch.complex64: 1 abs" in text


def through_a_view(weight):
    view = weight.detach().numpy()
    return lambda: np.multiply(view, 1.5, out=view)


# Each takes the weight before the first call, and returns a function that changes it.
CHANGES = {
    "in_place": lambda w: lambda: w.mul_(1.5),
    "data": lambda w: lambda: w.data.mul_(1.5),
    "one_element": lambda w: lambda: w.data[3, 1, 2, 2].add_(1),
    "new_data": lambda w: lambda: setattr(w, "data", w.data * 1.5),
    "new_numpy_view": lambda w: lambda: through_a_view(w)(),
    "old_numpy_view": through_a_view,
    "old_alias": lambda w: lambda alias=w.data: alias.mul_(1.5),
    "shared_memory": lambda w: functools.partial(w.share_memory_().data.mul_, 1.5),
}


@pytest.mark.parametrize("how", CHANGES)
@torch.no_grad()
def test_a_changed_weight_is_never_stale(how):
    model, x = nn.Conv2d(16, 16, 3), torch.randn(1, 16, 12, 12)
    change = CHANGES[how](model.weight)
    # Two graphs share the weight, and either may be the first to see a change.
    functions = compiled(model), compiled(lambda x: model(x) + 0)
    for changes in 0, 0, 1, 0, 1, 1, 1, 0, 0, 1:
        if changes:
            change()
        results = [function(x) for function in functions]
        close(results, [copy.deepcopy(model)(x)] * 2, rtol=1e-4, atol=1e-4)


@torch.no_grad()
def test_modules_that_share_a_graph_keep_their_weights_and_free_them():
    x, models = torch.randn(2, 8), [nn.Linear(8, 8) for _ in range(3)]
    function = compiled(lambda model, x: model(x))
    for i in 0, 1, 2, 0, 1, 2:
        close(function(models[i], x), models[i](x))
    storage = weakref.ref(models.pop().weight.untyped_storage())
    gc.collect()
    assert storage() is None


def test_results_alias_and_mutate_as_in_eager_mode():
    def model(x, total):
        y = x.exp()
        total += y.sum(0)
        return y, y.t()[1:], y.clone(), x[0], torch.zeros(2)

    x, total = torch.randn(3, 4), torch.ones(4)
    for _ in range(2):
        expected_total = total.clone()
        got, expected = compiled(model)(x, total), model(x, expected_total)
        for results in got, expected:
            results[0].add_(1)
        close((got, total), (expected, expected_total), check_stride=True)
        assert got[3].data_ptr() == x.data_ptr()
        got[4].add_(1)


@pytest.mark.parametrize("index", [4, -1])
def test_an_index_out_of_range_is_pytorchs_error(index):
    table = nn.Embedding(4, 2)
    function = compiled(table)
    with pytest.raises(IndexError):
        function(torch.tensor([index]))
    close(function(torch.tensor([3])), table.weight[3:])


def test_sizes_that_depend_on_data():
    def model(x):
        return x.relu()[x > 0].exp().sum() + x.tanh()

    x = torch.randn(9)
    close(compiled(model, fullgraph=True)(x), model(x))


def test_dropout_and_autocast_are_pytorchs():
    model = nn.Sequential(nn.Linear(8, 8), nn.Dropout(), nn.ReLU(), nn.Linear(8, 2))
    x, results = torch.randn(4, 8), []
    for function in compiled(model), model:
        torch.manual_seed(1)
        with torch.autocast("cpu"):
            y = function(x)
        results.append((y, torch.autograd.grad(y.sum(), model.parameters())))
    close(*results, rtol=2e-2, atol=2e-2)


def test_options_are_the_flags(host):
    script = """import sys, torch
options = {"use_onednn": sys.argv[1]}
torch.compile(torch.max_pool2d, backend="oarlock", options=options)(torch.ones(1, 8, 8, 8), 2)"""
    env = {**os.environ, "ONEDNN_VERBOSE": "1"}
    assert ["pooling" in host(sys.executable, "-c", script, on, env=env) for on in "10"] == [
        True,
        False,
    ]
    with pytest.raises(Exception, match="no option 'thread'"):
        compiled(torch.relu, options={"thread": 1})(torch.ones(1))


def test_interpolation_keeps_its_tangent():
    def upsampled(x):
        return functional.interpolate(x, scale_factor=2) + x.sum()

    def by_transform(x):
        return torch.func.jvp(upsampled, (x,), (x * 2,))

    def by_dual(x):
        with torch.autograd.forward_ad.dual_level():
            y = upsampled(torch.autograd.forward_ad.make_dual(x, x * 2))
            return tuple(torch.autograd.forward_ad.unpack_dual(y))

    x = torch.randn(1, 1, 2, 2)
    for function in by_transform, by_dual:
        close(compiled(function)(x), function(x))


def test_a_dynamic_integer_may_be_huge(caplog):
    add, x = compiled(lambda x, n: x + n), torch.arange(3)
    for n in 2, 3, 2**62:
        close(add(x, n), x + n)
    assert "too large" in caplog.text
    caplog.clear()


def test_training_reuses_its_memory_and_gives_it_back(host):
    script = """
import gc, torch
from oarlock import _core
net = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 1), torch.nn.Tanh())
fast, kept = torch.compile(net, backend="oarlock", dynamic=True), []
for size in 200, 200, 200, *range(199, 160, -1):
    fast(torch.randn(2, 3, size, size)).sum().backward()
    kept.append(_core.recycled_bytes())
assert 0 < kept[1] == kept[2] and max(kept) < 2 * kept[2], kept
del fast
torch.compiler.reset()
gc.collect()
assert _core.recycled_bytes() == 0
"""
    host(sys.executable, "-c", script)
