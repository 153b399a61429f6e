"""The EAST network."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nose_core.base.devices import autocast, to_memory_format

from .backbones import STRIDES, Backbone
from .layers import Merge, conv_bn
from .rbox import map_shape

_MERGE_CHANNELS = (128, 64, 32)  # at strides 16, 8 and 4
_HEAD_CHANNELS = 32
_TYPICAL_DISTANCE = 16  # pixels from a cell to a side of its box
_MAX_LOG_DISTANCE = 6  # in units of the typical distance; this keeps the exponential finite
_TEXT_PRIOR = 0.05  # the probability of text that every cell predicts when training starts


class East(nn.Module):
    """A backbone, a U-Net-like branch that merges its four maps, and a head for scores and geometry."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(backbone.mean)[:, None, None])
        self.register_buffer("std", 255 * torch.tensor(backbone.std)[:, None, None])
        self.backbone = backbone.network

        *skip_channels, channels = backbone.channels
        self.merges = nn.ModuleList()
        for skip, merged in zip(reversed(skip_channels), _MERGE_CHANNELS, strict=True):
            self.merges.append(Merge(channels, skip, merged))
            channels = merged
        self.smooth = conv_bn(channels, _HEAD_CHANNELS, 3)

        # The six outputs are the score, the four distances and the angle.
        self.head = nn.Conv2d(_HEAD_CHANNELS, 6, 1)
        nn.init.normal_(self.head.weight, std=0.01)
        prior_logit = math.log(_TEXT_PRIOR / (1 - _TEXT_PRIOR))
        self.head.bias = nn.Parameter(torch.tensor([prior_logit, 0, 0, 0, 0, 0]))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Predict, for each cell of 4×4 pixels, whether it is text and the rotated box of its word.

        Args:
            images: N×3×H×W RGB in 0..255, of any size.

        Returns:
            The N×rows×columns score logits, and the N×5×rows×columns geometry: the distances in pixels to the
            box's top, right, bottom and left, and its angle in radians.
        """
        height, width = images.shape[2:]
        rows, columns = map_shape(height, width)
        # Pad the right and bottom to a multiple of the largest stride.
        padded = F.pad(images, (0, -width % STRIDES[-1], 0, -height % STRIDES[-1]))
        inputs = to_memory_format((padded - self.mean) / self.std)

        *skips, features = self.backbone(inputs)
        for merge, skip in zip(self.merges, reversed(skips), strict=True):
            features = merge(features, skip)
        features = self.smooth(features)

        # Half precision would place a long box's far side only to within a few pixels.
        with autocast(images.device, torch.float32):
            maps = self.head(features.float())[..., :rows, :columns]
            # Channel 0 is the score, 1 to 4 are the log distances, and 5 is the angle.
            distances = _TYPICAL_DISTANCE * maps[:, 1:5].clamp(max=_MAX_LOG_DISTANCE).exp()
            # The range is ±90°, well past the targets' ±45°, so that the sigmoid never saturates.
            angle = (maps[:, 5:].sigmoid() - 0.5) * math.pi
        return maps[:, 0], torch.cat([distances, angle], dim=1)
