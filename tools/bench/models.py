"""Builds the benchmark's models as ONNX files, each with an input and PyTorch's f64 answer."""

import dataclasses
import os
import pathlib
import sys
import warnings
from collections.abc import Callable

import families
import networks
import numpy as np
import PIL.Image
import skimage.data
import timm
import torch
import torchvision
from torch import Tensor, nn

PRETRAINED = "resnet50.a1_in1k"
IMAGE = (1, 3, 224, 224)
# Each of these models has seeded random weights, and is listed with the shape of its input.
SEEDED: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "resnet18": (torchvision.models.resnet18, IMAGE),
    "resnet50": (torchvision.models.resnet50, IMAGE),
    "mobilenet_v2": (torchvision.models.mobilenet_v2, IMAGE),
    "efficientnet_b0": (torchvision.models.efficientnet_b0, IMAGE),
    "nhwc_net": (networks.nhwc_net, (1, 224, 224, 3)),
    "dcgan": (networks.dcgan, (8, 100, 1, 1)),
    "fsrcnn": (networks.fsrcnn, (1, 1, 180, 320)),
    "unet": (networks.UNet, (1, 3, 128, 128)),
    "vocoder": (networks.vocoder, (1, 80, 100)),
    "encoder": (networks.encoder, (1, 128, 384)),
}
# These are further classifiers from torchvision, one of each family.
OTHERS = [
    "alexnet",
    "convnext_tiny",
    "densenet121",
    "efficientnet_v2_s",
    "googlenet",
    "inception_v3",
    "mnasnet1_0",
    "mobilenet_v3_large",
    "regnet_y_800mf",
    "resnext50_32x4d",
    "shufflenet_v2_x1_0",
    "squeezenet1_1",
    "swin_t",
    "vgg11",
    "vit_b_32",
]
NAMES = [PRETRAINED, *SEEDED]


@dataclasses.dataclass(frozen=True)
class Files:
    """The paths of an exported model, its input and the expected output. The input is named x."""

    model: pathlib.Path
    input: pathlib.Path
    expected: pathlib.Path


def files_for(name: str) -> Files:
    folder = pathlib.Path(os.environ["OARLOCK_MODELS"])
    folder.mkdir(parents=True, exist_ok=True)
    return Files(folder / f"{name}.onnx", folder / f"{name}.x.npy", folder / f"{name}.f64.npy")


def _pretrained() -> tuple[nn.Module, Tensor]:
    """Returns timm's ResNet-50, and scikit-image's photo of a cat (Stefan van der Walt, CC0)."""
    network = timm.create_model(PRETRAINED, pretrained=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    return network, transform(PIL.Image.fromarray(skimage.data.chelsea()))[None]


def _classifier(name: str) -> tuple[Callable[[], nn.Module], tuple[int, ...]]:
    if name in families.TIMM:
        return lambda: timm.create_model(name), IMAGE

    def make() -> nn.Module:
        network: nn.Module = torchvision.models.get_model(name)
        if name.startswith("vit"):
            # torchvision initialises this layer to 0, which would make every output 0.
            nn.init.normal_(network.get_parameter("heads.head.weight"), std=0.02)
        return network

    return make, (1, 3, 299, 299) if name == "inception_v3" else IMAGE


def _seeded(name: str, batch: int | None) -> tuple[nn.Module, Tensor]:
    torch.manual_seed(0)
    if name in families.TRANSFORMERS:
        return families.transformer(name)
    make, shape = SEEDED.get(name) or _classifier(name)
    network = make()
    # Untrained batch-norm statistics let the signal die out or blow up, so they are taken from one
    # random batch. PReLU's slopes are randomised, because equal slopes would hide mistakes.
    for module in network.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.momentum = 1.0
            nn.init.uniform_(module.bias, -0.2, 0.2)
        elif isinstance(module, nn.PReLU):
            nn.init.uniform_(module.weight, 0.05, 0.5)
    network.train()(torch.randn(max(shape[0], 4), *shape[1:]))
    return network, torch.randn(batch or shape[0], *shape[1:])


@torch.no_grad()
def build(name: str, batch: int | None = None) -> Files:
    """Exports the model, unless its files exist. Only transformers need the dynamo exporter."""
    files = files_for(f"{name}.batch{batch}" if batch else name)
    if files.expected.exists():
        return files
    print(f"exporting {name} to {files.model}", file=sys.stderr)
    network, x = _pretrained() if name == PRETRAINED else _seeded(name, batch)
    network.eval()
    torch.backends.mha.set_fastpath_enabled(False)  # PyTorch's fused attention has no ONNX form.
    with warnings.catch_warnings(action="ignore"):
        dynamo = name in families.TRANSFORMERS
        torch.onnx.export(
            network,
            (x,),
            files.model,
            input_names=["x"],
            opset_version=None if dynamo else 17,
            dynamo=dynamo,
            verbose=False,
        )
    np.save(files.input, x.numpy())
    np.save(
        files.expected,
        network.double()(x.double() if x.is_floating_point() else x).contiguous().numpy(),
    )
    return files
