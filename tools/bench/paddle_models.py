"""Saves Paddle models with seeded weights, each with an input and Paddle's own result.

Usage: paddle_models.py FOLDER NAME... FLAGS_enable_pir_api=0 makes Paddle write the older format.
"""

import pathlib
import sys
import warnings
from typing import Any

import numpy as np
import paddle
from paddle import nn


def _block(inputs: int, outputs: int, stride: Any = 1, **more: Any) -> nn.Layer:
    order = more.get("data_format", "NCHW")
    return nn.Sequential(
        nn.Conv2D(inputs, outputs, 3, stride, 1, bias_attr=False, **more),
        nn.BatchNorm2D(outputs, data_format=order),
        nn.ReLU(),
    )


class ChannelsLast(nn.Layer):
    """An NHWC network whose first op has no oneDNN kernel in Paddle."""

    def __init__(self) -> None:
        super().__init__()
        last = {"data_format": "NHWC"}
        self.body = nn.Sequential(
            _block(3, 32, 2, **last),
            _block(32, 64, **last),
            nn.MaxPool2D(2, **last),
            _block(64, 64, groups=64, **last),
            _block(64, 128, 2, **last),
            nn.AdaptiveAvgPool2D(1, **last),
            nn.Flatten(),
            nn.Linear(128, 10),
        )

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return self.body(paddle.sin(x))


class Recogniser(nn.Layer):
    """A CRNN, which reads a line of text by convolutions and a bidirectional LSTM."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _block(3, 32, 2), _block(32, 64, 2), _block(64, 128, (2, 1)), _block(128, 256, (2, 1))
        )
        self.lstm = nn.LSTM(256, 96, 2, "bidirectional")
        self.head = nn.Linear(192, 6625)

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        columns = nn.functional.max_pool2d(self.body(x), (2, 1)).squeeze(2).transpose([0, 2, 1])
        return nn.functional.softmax(self.head(self.lstm(columns)[0]), 2)


class Detector(nn.Layer):
    """A DBNet, which marks text by a feature pyramid and two conv-transposes."""

    def __init__(self) -> None:
        super().__init__()
        widths = [16, 24, 48, 96]
        self.stem = _block(3, 16, 2)
        self.stages = nn.LayerList(map(_block, [16, *widths], widths, [2] * 4))
        self.sides = nn.LayerList(nn.Conv2D(width, 96, 1) for width in widths)
        self.parts = nn.LayerList(nn.Conv2D(96, 24, 3, padding=1) for _ in widths)
        up = [nn.Conv2DTranspose(24, outputs, 2, 2) for outputs in (24, 1)]
        self.head = nn.Sequential(_block(96, 24), up[0], nn.Hardswish(), up[1], nn.Sigmoid())

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        x, levels, parts = self.stem(x), [], []
        for stage, side in zip(self.stages, self.sides):  # noqa: B905, since Paddle rewrites zip.
            x = stage(x)
            levels.append(side(x))
        for i in (3, 2, 1, 0):
            x = levels[i] if i == 3 else levels[i] + nn.functional.upsample(x, scale_factor=2)
            parts.append(nn.functional.upsample(self.parts[i](x), scale_factor=2**i))
        return self.head(paddle.concat(parts, 1))


# Each has the shape of its input, and the axes that the saved model leaves open.
OWN: dict[str, tuple[Any, list[int], set[int]]] = {
    "channels_last": (ChannelsLast, [1, 224, 224, 3], {0}),
    "recogniser": (Recogniser, [1, 3, 32, 320], {0, 3}),
    "detector": (Detector, [1, 3, 480, 640], {0, 2, 3}),
}


def save(folder: pathlib.Path, name: str) -> None:
    paddle.seed(0)
    size = 299 if name == "inception_v3" else 224
    make, shape, open_axes = OWN.get(name) or (
        getattr(paddle.vision.models, name),
        [1, 3, size, size],
        {0},
    )
    net = make()
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    # One step of training gives the batch norms statistics under which no signal dies away.
    for layer in net.sublayers():
        if hasattr(layer, "_momentum"):
            layer._momentum = 0.0
    with paddle.no_grad():
        net(paddle.to_tensor(np.concatenate([x, 0.5 - x[..., ::-1]])))
        net.eval()
        y = paddle.utils.flatten(net(paddle.to_tensor(x)))[0].numpy()
    dims = [None if axis in open_axes else dim for axis, dim in enumerate(shape)]
    paddle.jit.save(net, str(folder / name / "model"), [paddle.static.InputSpec(dims, name="x")])
    np.savez(folder / name / "expected.npz", x=x, y=y)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for model in sys.argv[2:]:
        save(pathlib.Path(sys.argv[1]), model)
