"""Makes int8 models with ONNX Runtime's tool, in QDQ form with a scale for each channel."""

import pathlib

import models
import numpy as np
from numpy.typing import NDArray
from onnxruntime import quantization


class Views:
    """Supplies calibration data, in the form of mirrored and shifted copies of one input."""

    def __init__(self, x: NDArray[np.float32]) -> None:
        self.all = [
            np.roll(x[..., ::step], shift, axis=2)
            for step in (1, -1)
            for shift in range(0, 128, 16)
        ]
        self.left = iter(self.all)

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(({"x": x} for x in self.left), None)


def quantised(files: models.Files) -> pathlib.Path:
    path: pathlib.Path = files.model.with_suffix(".qdq.onnx")
    if not path.exists():
        quantization.quantize_static(
            files.model, path, Views(np.load(files.input)), per_channel=True
        )
    return path
