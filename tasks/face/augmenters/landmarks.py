"""A tiny network that finds the eyes, the nose and the corners of the mouth in an aligned face."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from ..align import TEMPLATE
from .generator import resize, to_grey, to_signed_unit
from .narrow import Narrow, isolate_face

_VIEW_SIDE = 48
_CHANNELS = (1, 24, 48, 64, 96)  # of the view, and after each halving of it, down to 3×3
_NUM_COORDINATES = TEMPLATE.size
_OFFSET_SCALE = 8  # pixels for each unit of the network's output


class Landmarks(nn.Module):
    """A network that predicts five landmarks, as offsets from the template, and whether a face is a profile.

    The landmarks alone would not tell: those that it learns from make a profile look turned by only 35°.
    """

    template: Tensor

    def __init__(self) -> None:
        """Build a CNN that outputs five landmarks' offsets from `template`, and a profile's log odds."""
        super().__init__()
        layers: list[nn.Module] = []
        for in_channels, out_channels in pairwise(_CHANNELS):
            conv = nn.Conv2d(in_channels, out_channels, 4, stride=2, padding=1, bias=False)
            layers += [conv, nn.BatchNorm2d(out_channels), nn.ReLU()]
        head = nn.Linear(_CHANNELS[-1] * 3 * 3, _NUM_COORDINATES + 1)
        self.layers = nn.Sequential(*layers, nn.Flatten(), head)
        # Landmarks are continuous coordinates, where a pixel's centre is half a pixel past its index.
        self.register_buffer("template", torch.tensor(TEMPLATE + 0.5).float(), persistent=False)

    def forward(self, faces: Tensor) -> tuple[Tensor, Tensor]:
        """Return N×5×2 landmarks and N log odds of a profile, for N×3×112×112 faces in 0..255."""
        grey = to_grey(to_signed_unit(faces[Narrow.window]))
        views = isolate_face(resize(grey, _VIEW_SIDE))
        outputs = self.layers(views)
        offsets = outputs[:, :_NUM_COORDINATES].view(-1, 5, 2)
        landmarks = self.template + _OFFSET_SCALE * offsets
        profile_log_odds = outputs[:, _NUM_COORDINATES]
        return landmarks, profile_log_odds
