"""PyramidNet-272 (Han et al., 2017) with ShakeDrop (Yamada et al., 2019)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .layers import Shake, classifier_head, conv, norm_relu, uniform_per_image

_STEM_CHANNELS = 16
_NUM_BLOCKS = 90
_DOWNSAMPLING_BLOCKS = (31, 61)  # counted from 1
_WIDENING = 200  # the channels that the bottleneck gains from the stem to the last block
_EXPANSION = 4  # a block's output channels for each channel of its bottleneck


class ShakeDrop(nn.Module):
    """A regulariser that passes a batch unchanged with `keep_probability`, and else scales each image."""

    def __init__(self, keep_probability: float) -> None:
        super().__init__()
        self.keep_probability = keep_probability

    def forward(self, features: Tensor) -> Tensor:
        """Apply ShakeDrop, which scales each image's features at random in some training steps.

        With `keep_probability` the features pass unchanged. Otherwise their scale is from −1 to 1, and the
        gradient gets another, from 0 to 1. Evaluation uses the mean scale.
        """
        if not self.training:
            return self.keep_probability * features
        # This is drawn on the CPU, so that it never waits for a GPU.
        if torch.rand(()) < self.keep_probability:
            return features
        forward_scale = uniform_per_image(features, low=-1)
        backward_scale = uniform_per_image(features)
        return Shake.apply(features, forward_scale, backward_scale)


class Block(nn.Module):
    """A bottleneck residual block, whose shortcut is padded with channels of zeros."""

    def __init__(self, in_channels: int, width: int, stride: int, keep_probability: float) -> None:
        """Build a residual block whose bottleneck has `width` channels.

        `keep_probability` is the chance that ShakeDrop leaves the branch's output unchanged in training.
        """
        super().__init__()
        out_channels = _EXPANSION * width
        self.branch = nn.Sequential(
            nn.BatchNorm2d(in_channels),
            conv(in_channels, width, kernel_size=1),
            norm_relu(width),
            conv(width, width, kernel_size=3, stride=stride),
            norm_relu(width),
            conv(width, out_channels, kernel_size=1),
            nn.BatchNorm2d(out_channels),
            ShakeDrop(keep_probability),
        )
        self.pool = nn.AvgPool2d(2, ceil_mode=True) if stride == 2 else nn.Identity()
        self.added_channels = out_channels - in_channels

    def forward(self, features: Tensor) -> Tensor:
        """Add the branch's output to the input, which is pooled and padded with zero channels to match."""
        residual = self.branch(features)
        shortcut = F.pad(self.pool(features), (0, 0, 0, 0, 0, self.added_channels))
        return residual + shortcut


def pyramidnet(num_classes: int) -> nn.Sequential:
    """Build PyramidNet-272. With depth, its blocks grow wider, and ShakeDrop perturbs them more often."""
    layers: list[nn.Module] = [conv(3, _STEM_CHANNELS, kernel_size=3), nn.BatchNorm2d(_STEM_CHANNELS)]
    channels = _STEM_CHANNELS
    for depth in range(1, _NUM_BLOCKS + 1):
        width = round(_STEM_CHANNELS + _WIDENING * depth / _NUM_BLOCKS)
        stride = 2 if depth in _DOWNSAMPLING_BLOCKS else 1
        keep_probability = 1 - 0.5 * depth / _NUM_BLOCKS
        layers.append(Block(channels, width, stride, keep_probability))
        channels = _EXPANSION * width
    return nn.Sequential(*layers, norm_relu(channels), classifier_head(channels, num_classes))
