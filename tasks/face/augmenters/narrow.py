"""A generator small enough to ship, and to train on a CPU."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nose_core.base.devices import to_memory_format

from .generator import Edit, Generator, pixel_centres

_MAX_FLOW = 0.1  # as a share of half the window, so about 5 pixels


def face_mask(views: Tensor) -> Tensor:
    """Return a 1×1×S×S oval that is 1 on the face, for S×S face crops of which only the size is used.

    It fades to 0 before the black margins that many aligned datasets have.
    """
    x, y = pixel_centres(views).unbind(-1)
    # The outline is a superellipse, a little squarer than an ellipse, on which this radius is 1.
    radius = ((x / 0.88).abs() ** 2.5 + ((y - 0.1) / 0.94).abs() ** 2.5) ** 0.4
    fade_at_outline = ((1 - radius) / 0.25).clamp(0, 1)
    fade_at_bottom = ((1 - y) / 0.12).clamp(0, 1)
    ramp = fade_at_outline * fade_at_bottom
    smoothstep = ramp**2 * (3 - 2 * ramp)
    return smoothstep[None]


def isolate_face(views: Tensor) -> Tensor:
    """Mask out the background of N×C×S×S face crops, and normalise each face's brightness and contrast.

    A network that sees only the result cannot learn to edit any of those.
    """
    mask = face_mask(views)
    brightness = (views * mask).mean((2, 3), keepdim=True) / mask.mean()
    centred = mask * (views - brightness)
    variance = centred.square().mean((1, 2, 3), keepdim=True)
    return centred * (variance + 0.002).rsqrt() / 2


class _ConditionedConv(nn.Module):
    """A convolution whose normalised output is scaled and shifted by the condition, as in FiLM."""

    def __init__(self, in_channels: int, out_channels: int, condition_size: int) -> None:
        """Build the layers. `steering` maps a condition vector to each channel's scale and shift."""
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, 3, padding=1)
        self.norm = nn.GroupNorm(8, out_channels)
        # It starts at zero, so that a value of the condition which no training face sets has no effect.
        self.steering = nn.Parameter(torch.zeros(condition_size, 2 * out_channels))

    def forward(self, features: Tensor, conditions: Tensor) -> Tensor:
        """Convolve and normalise the features, then scale and shift each channel by the conditions (FiLM).

        `conditions` has a vector for each image, which encodes its target age group or expression.
        """
        modulation = (4 * conditions @ self.steering)[..., None, None]
        scale, shift = modulation.chunk(2, dim=1)
        normed = self.norm(self.conv(features))
        modulated = torch.addcmul(shift, normed, 1 + scale)
        return F.leaky_relu(modulated, 0.1)


class Narrow(Generator):
    """A U-Net that predicts an attention mask, a change of light and shade under it, and a smooth flow.

    It sees grey: given colour, so small a network paints blotches.
    """

    inside: Tensor  # the face mask
    channels = 1
    window = (..., slice(16, 112), slice(8, 104))

    def __init__(self, condition_size: int, side: int, width: int = 32) -> None:
        """Build a U-Net that edits grey face crops, with one head for a warp and one for light and shade.

        Args:
            condition_size: The length of the vector that encodes the target age group or expression.
            side: The width and height of a crop.
            width: The channels of the first layer.
        """
        super().__init__()
        self.condition_size = condition_size
        self.side = side
        # The mask is saved with the weights, where its shape records the side.
        self.register_buffer("inside", face_mask(torch.empty(side, side)))

        self.down = nn.ModuleList()
        for in_channels, out_channels in pairwise((2, width, 2 * width, 4 * width)):
            self.down.append(nn.Conv2d(in_channels, out_channels, 4, stride=2, padding=1))
        self.middle = nn.ModuleList(_ConditionedConv(4 * width, 4 * width, condition_size) for _ in range(3))
        # Each of these takes the upsampled features together with a skip connection.
        self.up = nn.ModuleList(
            [
                _ConditionedConv(4 * width + 2 * width, 2 * width, condition_size),
                _ConditionedConv(2 * width + width, width, condition_size),
            ]
        )

        self.moves = nn.Conv2d(2 * width, 2, 3, padding=1)  # the flow's x and y
        self.paints = nn.Conv2d(width, 2 * 4, 3, padding=1)  # attention and shade, for each of 2×2 pixels
        # Zero heads make training start from leaving the face alone.
        for parameter in (*self.moves.parameters(), *self.paints.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, views: Tensor, conditions: Tensor) -> Edit:
        """Predict each face's edit: a change of light and shade, and a flow field that warps it.

        Both are confined to `inside`, an oval mask of the face.

        Args:
            views: Grey N×1×S×S face crops in −1..1.
            conditions: A vector for each face that encodes its target age group or expression.
        """
        features = torch.cat([isolate_face(views), self.inside.expand_as(views)], dim=1)
        features = to_memory_format(features)
        skips = []
        for layer in self.down:
            features = F.leaky_relu(layer(features), 0.2)
            skips.append(features)
        for layer in self.middle:
            features = features + layer(features, conditions)
        coarse = self.up[0](_upsample_and_concat(features, skips[1]), conditions)
        fine = self.up[1](_upsample_and_concat(coarse, skips[0]), conditions)

        change = self.inside * self._predict_change(fine)
        flow = self.inside * self._predict_flow(coarse, fine)
        return Edit(change, flow)

    def _predict_change(self, fine: Tensor) -> Tensor:
        """Return the N×1×S×S change of light and shade for S×S faces, from the U-Net's features at S/2."""
        maps = F.pixel_shuffle(self.paints(fine), 2).float().contiguous()
        # Averaging over 2×2 pixels cancels the shuffle's chequerboard.
        maps = F.avg_pool2d(F.pad(maps, (1, 0, 1, 0)), 2, stride=1)
        attention = maps[:, :1].sigmoid()
        shade = maps[:, 1:].tanh()
        return attention * shade

    def _predict_flow(self, coarse: Tensor, fine: Tensor) -> Tensor:
        """Return the N×2×S×S flow field that warps S×S faces, from the U-Net's `coarse` features at S/4.

        The features at S/2, `fine`, are for subclasses to use.
        """
        flow = self.moves(coarse).float().contiguous()
        flow = (flow / 2).tanh()
        # Without smoothing, neighbouring pixels could tear the face apart.
        flow = F.avg_pool2d(flow, 3, stride=1, padding=1)
        return _MAX_FLOW * F.interpolate(flow, self.side, mode="bilinear")


def _upsample_and_concat(features: Tensor, skip: Tensor) -> Tensor:
    """Double the features' resolution, and append the channels of a U-Net's skip connection."""
    return torch.cat([F.interpolate(features, scale_factor=2), skip], dim=1)
