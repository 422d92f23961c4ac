"""Small Paddle layers and functions. As a script, it saves each with its inputs and its results.

Usage: paddle_cases.py FOLDER. Paddle 2 writes the older format, and Paddle 3 the newer.
"""

import functools
import pathlib
import sys
import warnings

import numpy as np
import paddle
import paddle.nn.functional as F  # noqa: N812
from paddle import nn

IMAGE = (2, 4, 9, 10)
LAST = (2, 9, 10, 4)
LINE = (2, 4, 11)
VOLUME = (1, 4, 5, 6, 7)
STEPS = (2, 5, 8)
MATRIX = (3, 8)
IS_OLD = paddle.__version__.startswith("2.")


class Call(nn.Layer):
    """Calls a function on the layers and then the inputs."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.LayerList(layers)
        self.gain = self.create_parameter([1])

    def forward(self, x, y):
        # Paddle refuses to save an input that no result needs, or to load a model without weights.
        return self.function(*self.layers, x, y), y * self.gain


def case(function, x=IMAGE, y=None, layers=()):
    return function, x, y or x, layers


def each(x, *layers):
    """Returns a case that applies several layers to one input."""
    return case(lambda *all_: [layer(all_[-2]) for layer in all_[:-2]], x, layers=layers)


def lengths(x):
    return paddle.arange(5, 0, -2)[: paddle.shape(x)[0]]


def old_op(name, inputs, **attributes):
    """Adds an op that only Paddle 1's functions write."""
    helper = paddle.base.layer_helper.LayerHelper(name)
    out = helper.create_variable_for_type_inference("float32")
    helper.append_op(type=name, inputs=inputs, outputs={"Out": out}, attrs=attributes)
    return out


def old_ops(x, y):
    pair, square = {"X": x, "Y": y}, {"X": x, "Y": x}
    return [
        *(old_op(f"elementwise_{op}", pair, axis=0) for op in ("add", "sub", "mul", "div", "max")),
        old_op("matmul", square, transpose_Y=True, alpha=0.5),
        old_op("mul", {"X": x, "Y": x[0].reshape([90, 4])}, x_num_col_dims=2),
        old_op("fill_constant_batch_size_like", {"Input": x}, shape=[3, 1], output_dim_idx=1),
        old_op("shuffle_channel", {"X": x}, group=2),
    ]


def branch(x, y):
    return [
        paddle.static.nn.cond(test, lambda: x * 2 + y, lambda: x - y)
        for test in (x.abs().sum() > 0, x.abs().sum() < 0)
    ]


def loop(x, y):
    return paddle.static.nn.while_loop(
        lambda i, _: i < 3,
        lambda i, h: [i + 1, paddle.tanh(h + y)],
        [paddle.zeros([1], "int64"), x],
    )[1]


def assigned(x, y):
    z = x * 1
    z[:, 1:3] = y[:, :2]
    z[:, 0, ::2] = 3.0
    return z


def masked(x, y):
    z = x * 1
    z[z > 0] = 0.5
    z[:, [2, 0]] = y[:, :2]
    return [z, x[x > 0], x.masked_fill(y > 0, 2.0), x.masked_select(y > 0), (x > 1).nonzero()]


def unpooled(x, _):
    pairs = [F.max_pool2d(x, 3, 2, 1, return_mask=True), F.max_pool2d(x, 2, return_mask=True)]
    return [pairs, F.max_unpool2d(*pairs[1], 2, output_size=[9, 10])]


def empty_windows(x, _):
    windows = [(2, 1, 3), (2, 2, 2), (2, 2, 3), (2, 3, 5), (1, 2, 0), (1, 4, 0), (2, 2, [0, 3] * 2)]
    pools = [F.max_pool2d, F.avg_pool2d, functools.partial(F.avg_pool2d, exclusive=False)]
    return [pool(x, *w, ceil_mode=up) for pool in pools for w in windows for up in (False, True)]


def ties(x, y):
    """Samples at sixteenths, many of which are midway between two pixels."""
    return [
        F.grid_sample(x, (y * 24).floor() / 16, "nearest", padding, aligns)
        for padding in ("zeros", "border", "reflection")
        for aligns in (False, True)
    ]


def resized(x, mode, data_format="NCHW"):
    rank = len(x.shape) - 2
    rules = [{}] if mode == "nearest" else [{}, {"align_corners": True}, {"align_mode": 1}]
    sizes = [{"size": [13, 7, 5][:rank]}, {"size": [1] * rank}, {"scale_factor": 2}]
    return [
        F.interpolate(x, mode=mode, data_format=data_format, **size, **rule)
        for size in [*sizes, {"scale_factor": 1.7}, {"scale_factor": 0.6}]
        for rule in rules
    ]


def pools(kind, rank, **more):
    pool, adaptive = (getattr(nn, f"{a}{kind}Pool{rank}D") for a in ("", "Adaptive"))
    layers = [
        pool(2, **more),
        pool(3, 2, 1, **more),
        pool(3, 2, "SAME", **more),
        pool(2, 1, "VALID", **more),
        pool(3, 2, ceil_mode=True, **more),
        pool(3, 3, 1, ceil_mode=True, **more),
    ]
    if kind == "Avg":
        layers += [pool(3, 2, 1, exclusive=False, ceil_mode=up, **more) for up in (False, True)]
        layers += [pool(3, 2, "SAME", exclusive=False, **more)]
    if kind == "Avg" or not more:
        layers += [adaptive(1, **more), adaptive(4, **more)]
    return layers


def convolutions(rank, **more):
    conv, transposed = (getattr(nn, f"Conv{rank}D{t}") for t in ("", "Transpose"))
    return [
        conv(4, 6, 3, padding=1, **more),
        conv(4, 6, 2, 2, "SAME", groups=2, bias_attr=False, **more),
        conv(4, 4, 3, padding="VALID", dilation=2, groups=4, **more),
        conv(4, 3, 3, padding=[2, 0, 1, 0, 0, 1][: 2 * rank], **more),
        conv(4, 3, 3, padding=1, padding_mode="reflect", **more),
        transposed(4, 6, 3, 2, 1, output_padding=1, **more),
        transposed(4, 4, 2, 2, groups=4, **more),
        transposed(4, 2, 3, 2, "SAME", **more),
    ]


def cases():
    activations = (
        "CELU ELU GELU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid LogSoftmax "
        "Mish ReLU ReLU6 SELU Sigmoid Silu Softmax Softplus Softshrink Softsign Swish Tanh "
        "Tanhshrink ThresholdedReLU"
    )
    unary = (
        "abs ceil cos erf exp floor round sign sin square atan asinh sinh cosh expm1 neg reciprocal"
    )
    nhwc = {"data_format": "NHWC"}
    return {
        "activations": each(IMAGE, *(getattr(nn, name)() for name in activations.split())),
        "parameters": case(
            lambda x, _: [
                F.gelu(x, True),
                F.softplus(x, 2, 1),
                F.hardsigmoid(x, 0.2, 0.4),
                F.leaky_relu(x, 0.3),
                F.elu(x, 0.5),
                F.softmax(x, 1),
                F.dropout(x, 0.3, training=False, mode="downscale_in_infer"),
                F.dropout(x, 0.3, training=False),
                paddle.scale(x, 2, 3, bias_after_scale=False),
                paddle.clip(x, -0.5, 0.7),
                F.normalize(x),
                F.glu(x),
            ]
        ),
        "unary": case(lambda x, _: [getattr(paddle, name)(x) for name in unary.split()]),
        "positive": case(
            lambda x, y: (
                [
                    f(x.abs() + 1)
                    for f in (paddle.log, paddle.log2, paddle.log10, paddle.log1p, paddle.sqrt)
                ]
                + [paddle.rsqrt(x.abs() + 1), (x.abs() + 1) ** y, x**2]
            )
        ),
        "binary": case(
            lambda x, y: [x + y, x - y, x * y, x / y, x.maximum(y), x.minimum(y), x % y, 2 - x],
            y=(2, 4, 1, 10),
        ),
        "integers": case(
            lambda x, y: [
                f((x * 9).astype("int64"), (y.abs() * 3 + 1).astype("int64") * sign)
                for f in (paddle.floor_divide, paddle.remainder, lambda a, b: a * b + 1)
                for sign in (1, -1)
            ]
        ),
        "logic": case(
            lambda x, y: [
                paddle.where((x > y) & ~(x >= 1), x, y),
                paddle.logical_or(x < y, paddle.logical_not(x <= 0)).astype("float32"),
                paddle.logical_xor(x == y, paddle.logical_and(x != y, y > 0)),
                (x > 2).any(1),
                (x > -2).all([2, 3], keepdim=True),
            ]
        ),
        "prelu": each(IMAGE, nn.PReLU(), nn.PReLU(4)),
        "prelu_last": each(LAST, nn.PReLU(4, **nhwc)),
        "conv1d": each(LINE, *convolutions(1)),
        "conv2d": each(IMAGE, *convolutions(2), nn.Conv2D(4, 2, 3, 1, "SAME", 2)),
        "conv2d_last": each(LAST, *convolutions(2, **nhwc)),
        "conv3d": each(VOLUME, *convolutions(3)),
        "output_size": case(
            lambda up, x, _: up(x, output_size=[20, 21]), layers=[nn.Conv2DTranspose(4, 2, 3, 2)]
        ),
        "pool1d": each(LINE, *pools("Avg", 1), *pools("Max", 1)),
        "pool2d": each(IMAGE, *pools("Avg", 2), *pools("Max", 2)),
        "pool2d_last": each(LAST, *pools("Avg", 2, **nhwc), *pools("Max", 2, **nhwc)),
        "pool3d": each(VOLUME, *pools("Avg", 3), *pools("Max", 3)),
        "norms": each(
            IMAGE,
            nn.BatchNorm2D(4),
            nn.BatchNorm(4, act="relu"),
            nn.GroupNorm(2, 4),
            nn.InstanceNorm2D(4),
            nn.LayerNorm([9, 10]),
            nn.LayerNorm(10, weight_attr=False),
            nn.LayerNorm(10, bias_attr=False),
            nn.LocalResponseNorm(3),
        ),
        "norms_last": each(LAST, nn.BatchNorm2D(4, **nhwc), nn.GroupNorm(2, 4, **nhwc)),
        "norms_flat": each(MATRIX, nn.BatchNorm1D(8), nn.Linear(8, 3)),
        "nearest": case(lambda x, _: resized(x, "nearest")),
        "bilinear": case(lambda x, _: resized(x, "bilinear")),
        "bilinear_last": case(lambda x, _: resized(x, "bilinear", "NHWC"), LAST),
        "bicubic": case(lambda x, _: resized(x, "bicubic")),
        "linear": case(lambda x, _: resized(x, "linear", "NCW"), LINE),
        "trilinear": case(lambda x, _: resized(x, "trilinear", "NCDHW"), VOLUME),
        "resize_like": case(
            lambda x, y: [
                F.interpolate(x, paddle.shape(y)[2:], mode="bilinear"),
                F.interpolate(x, [paddle.shape(y)[2], 5]),
            ],
            y=(2, 1, 12, 14),
        ),
        "pads": each(
            IMAGE,
            *(nn.Pad2D([1, 2, 0, 3], m, 1.5) for m in ("constant", "reflect", "replicate")),
            nn.Pad2D([1, 2, 0, 3], "circular"),
            nn.PixelShuffle(2),
            nn.ChannelShuffle(2),
            nn.Flatten(1, 2),
        ),
        "pads_last": each(
            (2, 8, 6, 4),
            nn.Pad2D([1, 2, 0, 3], **nhwc),
            nn.PixelShuffle(2, **nhwc),
            nn.PixelUnshuffle(2, **nhwc),
            nn.ChannelShuffle(2, **nhwc),
        ),
        "shapes": case(
            lambda x, y: [
                x.reshape([0, -1, 10]).transpose([2, 0, 1]),
                x.reshape([paddle.shape(x)[0], 2, -1]),
                x[0].unsqueeze([0, -1, 2]).squeeze([0, 3, -1]),
                paddle.concat([x, y, x], 1),
                paddle.stack([x, y], -1),
                *paddle.split(x, 2, 1),
                *paddle.split(x, [2, -1, 3], 2),
                *paddle.unbind(x, 1),
                *paddle.unstack(x, 1),
                x.tile([2, 1]),
                x[:, :1].expand([-1, 3, -1, -1]),
                x[:, :1].expand_as(y),
                x.flip([1, 3]),
                x.roll([1, -2], [2, 3]),
                F.pad(x, [0, 0, 1, 0, 0, 2, 1, 1], value=2),
                paddle.add_n([x, y, x]),
            ]
        ),
        "slices": case(
            lambda x, _: [
                x[:, 1],
                x[:, -1, 2:-2],
                x[..., ::2],
                x[:, ::-1, 7:1:-2],
                x[:, :, : paddle.shape(x)[0]],
                x[:, None, 1:99],
            ]
        ),
        "assigned": case(assigned),
        "made": case(
            lambda x, _: [
                paddle.full_like(x, 2) + paddle.ones([paddle.shape(x)[0], 1, 1, 1]),
                paddle.arange(paddle.shape(x)[0] * 3).astype("float32"),
                paddle.to_tensor([0.5, 2.0]).reshape([2, 1, 1, 1, 1]) * x,
                paddle.tril(x) + paddle.triu(x, 2),
                x.numel(),
                *paddle.meshgrid(x[0, 0, 0], x[0, 0, :, 0]),
            ]
        ),
        "reductions": case(
            lambda x, _: [
                x.sum(),
                x.sum([1, 3]),
                x.mean(-1, keepdim=True),
                x.max(1),
                x.min([2, 3]),
                x.prod(1),
                (x > 0).sum(1),
                x.argmax(2),
                x.argmin(),
                x.cumsum(1),
                x.logsumexp(1),
                *x.topk(3),
                x.std(1),
            ]
        ),
        "indices": case(
            lambda table, x, y: [
                table(x.argmax(1)),
                paddle.gather(x, y[0, 0].argmax(0), 2),
                paddle.index_select(x, y[0, 0].argmax(0), 2),
                paddle.take_along_axis(x, y.argmax(1, keepdim=True), 1),
                paddle.gather_nd(x[0], y[0].argmax(0)[:, :2]),
                F.one_hot(x.argmax(1), 5),
            ],
            layers=[nn.Embedding(4, 3, padding_idx=1)],
        ),
        "products": case(
            lambda x, y: [
                x @ y.transpose([0, 2, 1]),
                paddle.matmul(x, y, transpose_x=True),
                paddle.bmm(x, y.transpose([0, 2, 1])),
                paddle.einsum("bij,bkj->bik", x, y),
            ],
            STEPS,
        ),
        "grid": case(
            lambda x, y: [F.grid_sample(x, y), F.grid_sample(x, y, "nearest", "border", False)],
            y=(2, 3, 5, 2),
        ),
        "recurrent": each(
            STEPS,
            nn.LSTM(8, 6),
            nn.LSTM(8, 6, 2, "bidirectional"),
            nn.GRU(8, 6, 2, "bidirectional"),
            nn.GRU(8, 6, time_major=True),
            nn.SimpleRNN(8, 6, 2),
            nn.SimpleRNN(8, 6, activation="relu"),
        ),
        "lengths": case(
            lambda lstm, gru, x, _: [net(x, sequence_length=lengths(x)) for net in (lstm, gru)],
            STEPS,
            layers=[nn.LSTM(8, 6, 2, "bidirectional"), nn.GRU(8, 6)],
        ),
        "cells": each(MATRIX, nn.LSTMCell(8, 6), nn.GRUCell(8, 6), nn.SimpleRNNCell(8, 6)),
        "cell_loops": each(
            STEPS, nn.RNN(nn.GRUCell(8, 6)), nn.BiRNN(nn.LSTMCell(8, 6), nn.LSTMCell(8, 6))
        ),
        "attention": each(
            STEPS,
            nn.MultiHeadAttention(8, 2),
            nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, activation="gelu"), 2),
        ),
        "transformer": case(
            lambda net, x, y: net(x, y, tgt_mask=net.generate_square_subsequent_mask(4)),
            STEPS,
            (2, 4, 8),
            [nn.Transformer(8, 2, 1, 1, 16, normalize_before=True)],
        ),
        "floor_of_softmax": case(lambda x, _: [F.softmax(x * 99, axis).log() for axis in (1, -1)]),
        "halves": case(lambda x, _: ((x * 4).floor() / 2).round()),
        "uneven_pads": each(IMAGE, nn.AvgPool2D(3, 2, [0, 1, 2, 0], exclusive=False)),
        "empty_windows": case(empty_windows),
        "ties": case(ties, (2, 2, 5, 8), (2, 20, 20, 2)),
        "backwards": case(
            lambda x, _: [paddle.strided_slice(x, [3], [7], [end], [-1]) for end in (-99, -10, -9)]
        ),
        "narrow_casts": case(
            lambda x, _: [(x * 300).astype(t).astype("int64") for t in ("uint8", "int8")]
        ),
        "rare_layers": each(
            IMAGE,
            nn.Maxout(2),
            nn.Unfold([3, 2], 2, [1, 0, 2, 1], [1, 2]),
            *(
                []
                if IS_OLD
                else [
                    nn.RReLU(),
                    nn.LPPool2D(1, 2),
                    nn.LPPool2D(2, 2, ceil_mode=True),
                    nn.LPPool2D(4, 3, 2, 1),
                ]
            ),
        ),
        "fold": case(lambda x, _: F.fold(x[0][None], [3, 6], 2, 1, [1, 0, 1, 0]), (2, 8, 20)),
        "rare_layers_last": each(LAST, nn.Maxout(2, axis=-1)),
        "two_inputs": case(
            lambda *all_: [layer(*all_[-2:]) for layer in all_[:-2]],
            MATRIX,
            layers=[nn.Bilinear(8, 8, 3), nn.CosineSimilarity(), nn.PairwiseDistance()],
        ),
        "unpooled": case(unpooled),
        "masked": case(masked),
        "sorted": case(lambda x, _: [x.sort(1), x.argsort(-1, descending=True)]),
        "special": case(
            lambda x, y: [
                f(x.log() / y.round()) for f in (paddle.isnan, paddle.isinf, paddle.isfinite)
            ]
        ),
        "rare_math": case(
            lambda x, y: [
                x.amax(1),
                x.amin([2, 3], keepdim=True),
                paddle.linalg.norm(x, "fro", [2, 3]),
                paddle.lerp(x, y, 0.3),
                paddle.logit(x, 0.1),
                paddle.dot(x[0, 0], y[0, 0]),
                paddle.mv(x[0, 0], y[0, 0, 0]),
                paddle.addmm(x[0, 0, :1, :9], x[0, 0], y[0, 0].T, 0.5, 2.0),
                x + paddle.linspace(-1, 2, 10) + paddle.eye(9, 10),
            ]
        ),
        "rare_indices": case(
            lambda x, y: [
                x.repeat_interleave(2, 1),
                x[:, [2, 0]],
                paddle.put_along_axis(x, y.argmax(1, keepdim=True), y[:, 1:2], 1),
                paddle.put_along_axis(x, y.argmax(1, keepdim=True), y[:, :1], 1, "add"),
                F.sequence_mask(x[:, :, 0, 0].argmax(1) + 1),
                F.sequence_mask(x[:, :, 0, 0].argmax(1), 5, "float32"),
                *(F.affine_grid(x[:2, 0, :2, :3], [2, 1, 4, 5], a) for a in (True, False)),
            ]
        ),
        "branch": case(branch),
        "loop": case(loop),
    } | ({"old_ops": case(old_ops, y=(2, 4))} if IS_OLD else {})


def predicted(folder, feed):
    config = paddle.inference.Config(
        str(folder / ("model.pdmodel" if IS_OLD else "model.json")), str(folder / "model.pdiparams")
    )
    config.disable_mkldnn()
    config.switch_ir_optim(False)
    config.disable_glog_info()
    predictor = paddle.inference.create_predictor(config)
    for name, value in feed.items():
        predictor.get_input_handle(name).copy_from_cpu(value)
    predictor.run()
    return [predictor.get_output_handle(n).copy_to_cpu() for n in predictor.get_output_names()]


def save(folder, function, x, y, layers):
    """Saves a model whose batch is open, and what Paddle computes for two sizes of it."""
    net = Call(function, *layers)
    random = np.random.default_rng(0)
    for name, parameter in net.named_parameters():
        least = 0.5 if name.endswith("_variance") else -0.5
        parameter.set_value(random.uniform(least, least + 1, parameter.shape).astype("float32"))
    net.eval()
    specs = [paddle.static.InputSpec([None, *s[1:]], name=n) for n, s in (("x", x), ("y", y))]
    paddle.jit.save(net, str(folder / "model"), specs)
    for number, batch in enumerate((x[0], x[0] + 1)):
        feed = {s.name: random.standard_normal((batch, *s.shape[1:]), np.float32) for s in specs}
        # Paddle 3's predictor never returns from the loops over cells.
        if folder.name == "cell_loops" and not IS_OLD:
            results = [
                y.numpy() for y in paddle.utils.flatten(net(*map(paddle.to_tensor, feed.values())))
            ]
        else:
            results = predicted(folder, feed)
        np.savez(folder / f"{number}.npz", *results, **feed)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for case_name, saved in cases().items():
        save(pathlib.Path(sys.argv[1], case_name), *saved)
