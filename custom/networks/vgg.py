"""VGG19, the one supervised baseline that MONAI lacks."""

from monai.networks.blocks import Convolution
from torch import nn

STAGES = ((64, 2), (128, 2), (256, 4), (512, 4), (512, 4))


def vgg19(in_channels: int, out_channels: int) -> nn.Module:
    """Simonyan and Zisserman 2015, with batch norm, without which it does not train from scratch on so few slices."""
    layers: list[nn.Module] = []
    for width, depth in STAGES:
        for _ in range(depth):
            layers.append(Convolution(2, in_channels, width, act="relu", norm="batch"))
            in_channels = width
        layers.append(nn.MaxPool2d(2))
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    for width in (in_channels, 4096):
        layers += [nn.Linear(width, 4096), nn.ReLU(), nn.Dropout()]
    return nn.Sequential(*layers, nn.Linear(4096, out_channels))
