"""The benchmark's own networks, in PyTorch."""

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
