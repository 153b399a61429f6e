"""A generator small enough to ship, and to train on a CPU."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nose_core.base.devices import laid_out

from .generator import Edit, Generator, pixel_centres

_FURTHEST_MOVE = 0.1  # of half the window, so about 5 pixels


def oval(views: Tensor) -> Tensor:
    """1×1×S×S: 1 on the face, fading to 0 before the black margins that many aligned sets have."""
    x, y = pixel_centres(views).unbind(-1)
    radius = ((x / 0.88).abs() ** 2.5 + ((y - 0.1) / 0.94).abs() ** 2.5) ** 0.4
    inside = ((1 - radius) / 0.25).clamp(0, 1) * ((1 - y) / 0.12).clamp(0, 1)
    return (inside**2 * (3 - 2 * inside))[None]


def face_alone(views: Tensor) -> Tensor:
    """Without surroundings, brightness or contrast, so that no edit learns to change those."""
    inside = oval(views)
    centred = inside * (views - (views * inside).mean((2, 3), keepdim=True) / inside.mean())
    return centred * (centred.square().mean((1, 2, 3), keepdim=True) + 0.002).rsqrt() / 2


class _Conv(nn.Module):
    """A convolution whose normalised output is scaled and shifted by the condition."""

    def __init__(self, inputs: int, outputs: int, conditions: int) -> None:
        super().__init__()
        self.conv, self.norm = nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(8, outputs)
        # From zero, so that an action unit which no training face shows has no effect.
        self.steering = nn.Parameter(torch.zeros(conditions, 2 * outputs))

    def forward(self, features: Tensor, conditions: Tensor) -> Tensor:
        scale, shift = (4 * conditions @ self.steering)[..., None, None].chunk(2, dim=1)
        return F.leaky_relu(torch.addcmul(shift, self.norm(self.conv(features)), 1 + scale), 0.1)


class Narrow(Generator):
    """A U-Net that predicts an attention mask, a change of light and shade under it, and a smooth movement.

    It sees grey: given colour, so small a network paints blotches.
    """

    inside: Tensor
    channels, window = 1, (..., slice(16, 112), slice(8, 104))

    def __init__(self, conditions: int, side: int, width: int = 32) -> None:
        super().__init__()
        self.conditions, self.side = conditions, side
        self.register_buffer("inside", oval(torch.empty(side, side)))  # its shape records the side in a file
        self.down = nn.ModuleList(
            nn.Conv2d(inputs, outputs, 4, stride=2, padding=1)
            for inputs, outputs in pairwise((2, width, 2 * width, 4 * width))
        )
        self.middle = nn.ModuleList(_Conv(4 * width, 4 * width, conditions) for _ in range(3))
        self.up = nn.ModuleList(
            [_Conv(6 * width, 2 * width, conditions), _Conv(3 * width, width, conditions)]
        )
        self.moves = nn.Conv2d(2 * width, 2, 3, padding=1)
        self.paints = nn.Conv2d(width, 2 * 4, 3, padding=1)
        for head in (self.moves, self.paints):
            nn.init.zeros_(head.weight)  # so that training starts from leaving the face alone
            nn.init.zeros_(head.bias)  # type: ignore[arg-type]

    def forward(self, views: Tensor, conditions: Tensor) -> Edit:
        features = torch.cat([face_alone(views), self.inside.expand_as(views)], 1)
        features, skips = laid_out(features), []
        for layer in self.down:
            skips.append(features := F.leaky_relu(layer(features), 0.2))
        for layer in self.middle:
            features = features + layer(features, conditions)
        coarse = self.up[0](torch.cat([F.interpolate(features, scale_factor=2), skips[1]], 1), conditions)
        fine = self.up[1](torch.cat([F.interpolate(coarse, scale_factor=2), skips[0]], 1), conditions)
        return Edit(self.inside * self._change(fine), self.inside * self._flow(coarse, fine))

    def _change(self, fine: Tensor) -> Tensor:
        paint = F.pixel_shuffle(self.paints(fine), 2).float().contiguous()
        paint = F.avg_pool2d(F.pad(paint, (1, 0, 1, 0)), 2, stride=1)  # cancels the shuffle's chequerboard
        return paint[:, :1].sigmoid() * paint[:, 1:].tanh()

    def _flow(self, coarse: Tensor, fine: Tensor) -> Tensor:
        moves = (self.moves(coarse).float().contiguous() / 2).tanh()
        moves = F.avg_pool2d(moves, 3, stride=1, padding=1)  # or neighbours could tear the face apart
        return _FURTHEST_MOVE * F.interpolate(moves, self.side, mode="bilinear")
