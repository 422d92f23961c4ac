"""Defines the benchmark's networks that torchvision does not provide."""

import torch
from torch import Tensor, nn


class NhwcConv(nn.Conv2d):
    """A convolution on NHWC data, as converters from NHWC frameworks export it."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class NhwcBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.depthwise = NhwcConv(width, width, 3, padding=1, groups=width)
        self.pointwise = NhwcConv(width, width, 1)
        self.scale = nn.Parameter(torch.rand(width) + 0.5)

    def forward(self, x: Tensor) -> Tensor:
        y = self.pointwise(nn.functional.hardswish(self.depthwise(x))) * self.scale
        return x + y * torch.sigmoid(y.mean(dim=(1, 2), keepdim=True))


def nhwc_net() -> nn.Module:
    stem = NhwcConv(3, 48, 3, stride=2, padding=1)
    return nn.Sequential(stem, *(NhwcBlock(48) for _ in range(6)), nn.Softmax(dim=-1))


def dcgan() -> nn.Module:
    layers: list[nn.Module] = []
    widths = [100, 512, 256, 128, 64]
    for source, target in zip(widths, widths[1:], strict=False):
        stride, padding = (1, 0) if source == widths[0] else (2, 1)
        upsample = nn.ConvTranspose2d(source, target, 4, stride, padding, bias=False)
        layers += [upsample, nn.BatchNorm2d(target), nn.ReLU()]
    return nn.Sequential(*layers, nn.ConvTranspose2d(64, 3, 4, 2, 1, bias=False), nn.Tanh())


def fsrcnn() -> nn.Module:
    layers: list[nn.Module] = []
    for source, target, size in [(1, 56, 5), (56, 12, 1), *[(12, 12, 3)] * 4, (12, 56, 1)]:
        layers += [nn.Conv2d(source, target, size, padding=size // 2), nn.PReLU(target)]
    return nn.Sequential(*layers, nn.ConvTranspose2d(56, 1, 9, 3, padding=4, output_padding=2))


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = [32, 64, 128, 256]
        self.down = nn.ModuleList(map(self._level, [3, *widths], widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in widths[-2::-1])
        self.merge = nn.ModuleList(self._level(2 * w, w) for w in widths[-2::-1])
        self.head = nn.Conv2d(32, 4, 1)

    @staticmethod
    def _level(source: int, target: int) -> nn.Module:
        layers: list[nn.Module] = []
        for width in (source, target):
            layers += [nn.Conv2d(width, target, 3, padding=1), nn.BatchNorm2d(target), nn.ReLU()]
        return nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for level in self.down:
            skips.append(level(nn.functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([up(x), skips.pop()], dim=1))
        return self.head(x).softmax(dim=1)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def vocoder() -> nn.Module:
    layers: list[nn.Module] = [nn.Conv1d(80, 256, 7, padding=3)]
    for width, stride in [(128, 8), (64, 8), (32, 4)]:
        upsample = nn.ConvTranspose1d(2 * width, width, 2 * stride, stride, stride // 2)
        layers += [nn.LeakyReLU(0.1), upsample]
        for taps, dilation in [(3, 1), (5, 3), (7, 5)]:
            conv = nn.Conv1d(width, width, taps, padding=taps // 2 * dilation, dilation=dilation)
            layers.append(Residual(nn.LeakyReLU(0.1), conv))
    return nn.Sequential(*layers, nn.LeakyReLU(0.1), nn.Conv1d(32, 1, 7, padding=3), nn.Tanh())


class EncoderLayer(nn.Module):
    def __init__(self, width: int = 384, heads: int = 12) -> None:
        super().__init__()
        self.heads = heads
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.out = nn.Linear(width, width)
        self.feed = Residual(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        batch, length, width = x.shape
        q, k, v = (
            p(x).view(batch, length, self.heads, -1).transpose(1, 2) for p in self.projections
        )
        weights = (q @ k.transpose(2, 3) / (self.out.in_features // self.heads) ** 0.5).softmax(
            dim=-1
        )
        x = self.norms[0](x + self.out((weights @ v).transpose(1, 2).reshape(batch, length, width)))
        return self.norms[1](self.feed(x))


def encoder() -> nn.Module:
    return nn.Sequential(*(EncoderLayer() for _ in range(6)))


def _conv_silu(source: int, target: int, size: int = 1, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(source, target, size, stride, size // 2)
    nn.init.kaiming_normal_(conv.weight)  # PyTorch's default would let the signal die out.
    return nn.Sequential(conv, nn.SiLU())


class SplitBlock(nn.Module):
    """Sends half the channels through residual blocks, and joins all the stages."""

    def __init__(self, source: int, target: int, depth: int = 1) -> None:
        super().__init__()
        half = target // 2
        self.enter, self.leave = _conv_silu(source, target), _conv_silu((2 + depth) * half, target)
        self.blocks = nn.ModuleList(
            Residual(_conv_silu(half, half, 3), _conv_silu(half, half, 3)) for _ in range(depth)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).chunk(2, dim=1))
        for block in self.blocks:
            parts.append(block(parts[-1]))
        return self.leave(torch.cat(parts, dim=1))


class Detector(nn.Module):
    """A small YOLO-like detector, with a feature pyramid and a head on each of three scales."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = _conv_silu(3, 16, 3, 2)
        self.down = nn.ModuleList(
            nn.Sequential(_conv_silu(width // 2, width, 3, 2), SplitBlock(width, width, depth))
            for width, depth in [(32, 1), (64, 2), (128, 2), (256, 1)]
        )
        self.pooled = _conv_silu(512, 256)
        self.up = nn.ModuleList(SplitBlock(3 * width, width) for width in (128, 64))
        self.heads = nn.ModuleList(
            nn.Sequential(_conv_silu(width, 80, 3), _conv_silu(80, 80, 3), nn.Conv2d(80, 84, 1))
            for width in (256, 128, 64)
        )

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.stem(x)]
        for level in self.down:
            skips.append(level(skips[-1]))
        x = skips.pop()
        scales = [self.pooled(torch.cat([x, nn.functional.max_pool2d(x, 5, 1, 2)], dim=1))]
        for level in self.up:
            larger = nn.functional.interpolate(scales[-1], scale_factor=2)
            scales.append(level(torch.cat([larger, skips.pop()], dim=1)))
        found = [head(y).flatten(2) for head, y in zip(self.heads, scales, strict=True)]
        return torch.cat(found, dim=2).sigmoid()
