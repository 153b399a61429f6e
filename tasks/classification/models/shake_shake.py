"""Shake-Shake 26 (Gastaldi, 2017): two branches, blended at random in both passes."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .layers import Shake, classifier_head, conv, uniform_per_image

_STEM_CHANNELS = 16
_BLOCKS_PER_GROUP = 4


class Shortcut(nn.Module):
    """A projection made of two subsamplings, a pixel apart, so that together they skip less of the map."""

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        """Build two strided 1×1 convolutions, each for half the output channels, and their batch norm."""
        super().__init__()
        self.plain = conv(in_channels, out_channels // 2, kernel_size=1, stride=stride)
        self.shifted = conv(in_channels, out_channels // 2, kernel_size=1, stride=stride)
        self.norm = nn.BatchNorm2d(out_channels)

    def forward(self, features: Tensor) -> Tensor:
        """Subsample the features twice, the second time a pixel down and to the right, and concatenate."""
        features = features.relu()
        shifted_features = F.pad(features[..., 1:, 1:], (0, 1, 0, 1))
        halves = [self.plain(features), self.shifted(shifted_features)]
        return self.norm(torch.cat(halves, dim=1))


class Block(nn.Module):
    """A residual block with two branches, which are blended at random in training and averaged otherwise."""

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.first = _branch(in_channels, out_channels, stride)
        self.second = _branch(in_channels, out_channels, stride)
        self.shortcut = (
            Shortcut(in_channels, out_channels, stride) if in_channels != out_channels else nn.Identity()
        )

    def forward(self, features: Tensor) -> Tensor:
        """Add a blend of the two branches' outputs to the shortcut's."""
        return self.shortcut(features) + self._blend(self.first(features), self.second(features))

    def _blend(self, first: Tensor, second: Tensor) -> Tensor:
        """Blend two branches' outputs: equally in evaluation, and with random weights in training.

        Each image draws one weight for the forward pass, and another for the gradient (Shake-Shake).
        """
        if not self.training:
            return (first + second) / 2
        forward_weight = uniform_per_image(first)
        backward_weight = uniform_per_image(first)
        # This equals weight * first + (1 - weight) * second.
        return second + Shake.apply(first - second, forward_weight, backward_weight)


def _branch(in_channels: int, out_channels: int, stride: int) -> nn.Sequential:
    """Build one residual branch: twice a ReLU, a 3×3 convolution and batch norm."""
    return nn.Sequential(
        nn.ReLU(),  # It cannot work in place, as the other branch and the shortcut share its input.
        conv(in_channels, out_channels, kernel_size=3, stride=stride),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
        conv(out_channels, out_channels, kernel_size=3),
        nn.BatchNorm2d(out_channels),
    )


def shake_shake(num_classes: int, *, width: int) -> nn.Sequential:
    """Build the network, with `width` channels in the first of its three groups of blocks."""
    layers: list[nn.Module] = [nn.Conv2d(3, _STEM_CHANNELS, kernel_size=3, padding=1)]
    channels = _STEM_CHANNELS
    for group_channels, stride in ((width, 1), (2 * width, 2), (4 * width, 2)):
        layers.append(Block(channels, group_channels, stride))
        channels = group_channels
        for _ in range(_BLOCKS_PER_GROUP - 1):
            layers.append(Block(channels, channels, stride=1))
    return nn.Sequential(*layers, nn.ReLU(), classifier_head(channels, num_classes))
