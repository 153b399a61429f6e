"""The EAST network."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nose_core.base.devices import autocast, laid_out

from .backbones import STRIDES, Backbone
from .layers import conv
from .rbox import map_shape

_TYPICAL_DISTANCE = 16  # pixels from a cell to a side of its box
_TEXT_PRIOR = 0.05  # of a cell being text, which is where training starts


class East(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(backbone.mean)[:, None, None])
        self.register_buffer("std", 255 * torch.tensor(backbone.std)[:, None, None])
        self.backbone = backbone.network
        *taps, width = backbone.channels
        self.merges = nn.ModuleList()
        for tap, merged in zip(reversed(taps), (128, 64, 32), strict=True):
            self.merges.append(nn.Sequential(conv(width + tap, merged, 1), conv(merged, merged, 3)))
            width = merged
        self.smooth = conv(width, 32, 3)
        self.head = nn.Conv2d(32, 6, 1)
        nn.init.normal_(self.head.weight, std=0.01)
        self.head.bias = nn.Parameter(
            torch.tensor([math.log(_TEXT_PRIOR / (1 - _TEXT_PRIOR)), 0, 0, 0, 0, 0])
        )

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """From N×3×H×W RGB in 0..255, of any size: score logits and geometry, a cell for each 4×4 pixels."""
        height, width = images.shape[2:]
        rows, columns = map_shape(height, width)
        padded = F.pad(images, (0, -width % STRIDES[-1], 0, -height % STRIDES[-1]))
        inputs = laid_out((padded - self.mean) / self.std)
        *taps, features = self.backbone(inputs)
        for merge, tap in zip(self.merges, reversed(taps), strict=True):
            features = merge(torch.cat([F.interpolate(features, tap.shape[2:], mode="bilinear"), tap], 1))
        features = self.smooth(features)
        # Half precision would place a long box's far side only to within a few pixels.
        with autocast(images.device, torch.float32):
            maps = self.head(features.float())[..., :rows, :columns]
            distances = _TYPICAL_DISTANCE * maps[:, 1:5].clamp(max=6).exp()
            angle = (maps[:, 5:].sigmoid() - 0.5) * math.pi  # past the targets' ±45°, so it never saturates
        return maps[:, 0], torch.cat([distances, angle], 1)
