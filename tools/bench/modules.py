"""Varied modules and functions of PyTorch, each with the shapes of its inputs."""

from collections.abc import Callable
from typing import Any

import torch
import torchvision.ops
from torch import Tensor, nn
from torch.nn import functional as F

Shapes = list[tuple[int, ...]]
IMAGE: Shapes = [(2, 8, 12, 14)]
STEPS: Shapes = [(2, 9, 16)]
MATRIX: Shapes = [(6, 10)]
SOUND: Shapes = [(2, 400)]


class Function(nn.Module):
    """Calls a function with the given layers, and then the inputs."""

    def __init__(self, function: Callable[..., Any], *layers: nn.Module) -> None:
        super().__init__()
        self.function = function
        self.layers = nn.ModuleList(layers)

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*self.layers, *inputs)


def _boxes(corners: Tensor) -> Tensor:
    start = corners[:, :2].abs() * 3
    return torch.cat([start, start + corners[:, 2:].abs() * 4 + 1], 1)


def _stft(x: Tensor) -> Tensor:
    window = torch.hann_window(50)
    return torch.stft(x, 50, 20, window=window, return_complex=False)


def _assign(x: Tensor) -> Tensor:
    y = x.clone()
    y[1:4, ::2] = x[:3, :5] * 2
    y[y > 1] = 0
    return y


def _layers() -> dict[str, tuple[nn.Module, Shapes]]:
    decoder = nn.TransformerDecoderLayer(16, 4, 32, batch_first=True)
    return {
        "adaptive_avg_pool": (nn.AdaptiveAvgPool2d((5, 3)), IMAGE),
        "adaptive_max_pool": (nn.AdaptiveMaxPool2d((4, 7)), IMAGE),
        "bilinear": (nn.Bilinear(10, 10, 7), MATRIX * 2),
        "channel_shuffle": (nn.ChannelShuffle(2), IMAGE),
        "circular_conv": (nn.Conv2d(8, 6, 3, padding=2, padding_mode="circular"), IMAGE),
        "conv3d": (nn.Conv3d(4, 6, 3, stride=(1, 2, 2), padding=1, groups=2), [(1, 4, 5, 9, 8)]),
        "conv_transpose3d": (nn.ConvTranspose3d(4, 3, 3, 2, output_padding=1), [(1, 4, 3, 4, 5)]),
        "decoder_layer": (decoder, [(2, 5, 16), *STEPS]),
        "deform_conv": (
            torchvision.ops.DeformConv2d(8, 6, 3, padding=1),
            [*IMAGE, (2, 36, 12, 14)],
        ),
        "embedding_bag": (
            Function(lambda m, x: m((x.abs() * 5).long()), nn.EmbeddingBag(30, 7)),
            MATRIX,
        ),
        "fold": (nn.Fold((7, 8), 3, padding=1, stride=2), [(2, 18, 16)]),
        "group_norm": (nn.Sequential(nn.GroupNorm(4, 8), nn.SiLU()), IMAGE),
        "gru": (nn.GRU(16, 8, 2, bidirectional=True), STEPS),
        "instance_norm": (nn.InstanceNorm2d(8, affine=True), IMAGE),
        "local_response_norm": (nn.LocalResponseNorm(3), IMAGE),
        "lp_pool": (nn.LPPool2d(2, 3, 2), IMAGE),
        "lstm_cell": (nn.LSTMCell(10, 6), MATRIX),
        "max_pool_indices": (nn.MaxPool2d(3, 2, 1, return_indices=True), IMAGE),
        "max_unpool": (
            Function(lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2)),
            IMAGE,
        ),
        "pixel_shuffle": (nn.Sequential(nn.PixelUnshuffle(2), nn.PixelShuffle(4)), IMAGE),
        "rms_norm": (nn.RMSNorm(16), STEPS),
        "unfold": (nn.Unfold(3, dilation=2, padding=1), IMAGE),
    }


FUNCTIONS: dict[str, tuple[Callable[..., Any], Shapes]] = {
    "activations": (lambda x: (F.glu(x), F.softsign(x), F.logsigmoid(x), F.hardshrink(x)), MATRIX),
    "affine_grid": (
        lambda x, t: F.grid_sample(x, F.affine_grid(t, [2, 8, 5, 6], False), align_corners=False),
        [*IMAGE, (2, 2, 3)],
    ),
    "antialiased_resize": (
        lambda x: F.interpolate(x, (5, 9), mode="bilinear", antialias=True),
        IMAGE,
    ),
    "assignment": (_assign, MATRIX),
    "atan2": (torch.atan2, MATRIX * 2),
    "bicubic_grid_sample": (
        lambda x, g: F.grid_sample(x, g, "bicubic", "reflection", True),
        [*IMAGE, (2, 5, 6, 2)],
    ),
    "border_grid_sample": (
        lambda x, g: F.grid_sample(x, g, "bicubic", "border", False),
        [*IMAGE, (2, 5, 6, 2)],
    ),
    "causal_attention": (lambda *x: F.scaled_dot_product_attention(*x, is_causal=True), IMAGE * 3),
    "chunks": (
        lambda x: torch.stack([a * b for a, b in zip(x.unbind(0), x.chunk(6), strict=True)]),
        MATRIX,
    ),
    "cumulative": (lambda x: (x.cumsum(1), x.logcumsumexp(0)), MATRIX),
    "determinant": (torch.linalg.det, [(3, 5, 5)]),
    "distances": (lambda a, b: (torch.cdist(a, b), F.cosine_similarity(a, b)), MATRIX * 2),
    "einsum": (lambda a, b: torch.einsum("bti,bsi->bts", a, b), STEPS * 2),
    "fft": (lambda x: torch.view_as_real(torch.fft.fft2(x)), [(2, 6, 37)]),
    "inverse_real_fft": (lambda x: torch.fft.irfft(torch.fft.rfft(x) * 2), SOUND),
    "masked_select": (lambda x: (x[x > 0], x.nonzero()), MATRIX),
    "moments": (lambda x: (*torch.std_mean(x, 1), x.logsumexp(0), x.norm(3, 1)), MATRIX),
    "nms": (lambda c, s: torchvision.ops.nms(_boxes(c), s, 0.3), [(40, 4), (40,)]),
    "one_hot": (lambda x: F.one_hot(x.argmax(1), 10), MATRIX),
    "repeat_interleave": (lambda x: x.repeat_interleave(3, 1).roll(4, 1).flip(0), MATRIX),
    "roi_align": (
        lambda x, c: torchvision.ops.roi_align(x, F.pad(_boxes(c), (1, 0)), (3, 4), aligned=True),
        [*IMAGE, (7, 4)],
    ),
    "roi_pool": (
        lambda x, c: torchvision.ops.roi_pool(x, F.pad(_boxes(c), (1, 0)), (3, 4)),
        [*IMAGE, (7, 4)],
    ),
    "scatter_reduce": (lambda x: x.scatter_reduce(1, (x.abs() * 2).long(), -x, "amax"), MATRIX),
    "small_exponentials": (lambda x: (x.expm1(), x.abs().log1p()), MATRIX),
    "sort": (lambda x: (*x.sort(1), *x.topk(2, 0)), MATRIX),
    "stft": (_stft, SOUND),
    "trilinear_resize": (lambda x: F.interpolate(x, None, 1.5, "trilinear"), [(1, 2, 4, 6, 8)]),
    "triangles": (lambda x: (x.tril(1), x.triu(-2), x.diagonal()), MATRIX),
    "unique": (
        lambda x: torch.unique((x * 3).long(), return_inverse=True, return_counts=True),
        MATRIX,
    ),
    "volume_grid_sample": (
        lambda x, g: F.grid_sample(x, g, align_corners=True),
        [(1, 3, 4, 5, 6), (1, 2, 3, 4, 3)],
    ),
}


def modules() -> dict[str, tuple[nn.Module, Shapes]]:
    torch.manual_seed(0)
    return _layers() | {name: (Function(f), shapes) for name, (f, shapes) in FUNCTIONS.items()}
