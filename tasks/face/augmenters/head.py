"""Turning a face: fit a 3D head to its landmarks, rotate that, and render the photograph on it again.

The head is a relief that runs out smoothly into the background, so a turn opens no holes: what comes into
view is stretched from its neighbours. Lengths are in pixels of the alignment template, from the point
halfway between the eyes and the mouth; x is to the right, y down, and z towards the camera.
"""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from nose_core.base.devices import grid_sample, upload

from ..align import TEMPLATE
from ..recipe import SIDE

_EYES_TO_MOUTH, _NOSE_STANDS_OUT = 40.7, 20
_FURTHEST_YAW = math.radians(55)  # beyond which too much of the picture would be made up


def depth(x: Tensor, y: Tensor, nose_y: Tensor) -> Tensor:
    """A dome, flat in front and narrowing to the chin, with a brow, eye sockets, a nose, lips and a chin."""
    roundness = 1 - (x / _half_width(y)).abs() ** 3 - ((y + 4) / 80) ** 4
    dome = 65 * F.softplus(roundness.clamp(min=-2), beta=8)
    down_the_nose = y - nose_y
    nose = 14 * _bump(x, 8) * _bump(down_the_nose, torch.where(down_the_nose < 0, 15, 7))
    sockets = 6 * _bump(x.abs() - 15, 11) * _bump(y + 18, 10)
    hollow_cheeks = 3 * _bump(x.abs() - 17, 10) * _bump(y - 6, 18)
    lips_and_chin = _bump(x, 11) * (3 * _bump(y - 14, 4) + 3 * _bump(y - 26, 4) + 6 * _bump(y - 43, 7))
    return dome + nose + lips_and_chin + 2 * _bump(y + 33, 8) - sockets - hollow_cheeks


def _half_width(y: Tensor) -> Tensor:
    return 51 - 12 * (y.clamp(0, 50) / 45) ** 2


def _bump(distance: Tensor, width: Tensor | float) -> Tensor:
    return (-((distance / width) ** 2)).clamp(min=-20).exp()  # tinier numbers are slow to work with


def _seen_at(x: Tensor, y: Tensor, z: Tensor, yaw: Tensor) -> Tensor:
    """Where a point appears, left to right. The background is only pushed along by the head's outline."""
    of_head = torch.minimum(x.abs(), _half_width(y)).copysign(x)
    return x + of_head * (yaw.cos() - 1) + z * yaw.sin()


class Head(NamedTuple):
    """Where the head is in each of N pictures. Every part is N×1×1."""

    yaw: Tensor  # radians; positive when the nose points to the picture's right
    scale: Tensor
    x: Tensor
    y: Tensor
    nose_y: Tensor  # on the head; it differs with the person and with the pitch
    frontality: Tensor  # 1 while both halves of the face show well, falling to 0 for a profile

    @classmethod
    def fit(cls, landmarks: Tensor, profile_log_odds: Tensor) -> Self:
        """By how far the nose is off the line from between the eyes to the middle of the mouth."""
        points = landmarks[:, None, None]
        eyes, nose, mouth = points[..., :2, :].mean(-2), points[..., 2, :], points[..., 3:, :].mean(-2)
        scale = (mouth - eyes)[..., 1].clamp(min=20) / _EYES_TO_MOUTH
        middle = (eyes + mouth) / 2
        nose_x, nose_y = ((nose - middle) / scale[..., None]).unbind(-1)
        yaw = (nose_x / _NOSE_STANDS_OUT).clamp(-1, 1).asin()
        origin = torch.zeros_like(yaw)
        nose_seen_at = _seen_at(origin, nose_y, depth(origin, nose_y, nose_y), yaw)
        frontality = (-profile_log_odds[:, None, None] / 3).clamp(0, 1)
        return cls(yaw, scale, nose[..., 0] - scale * nose_seen_at, middle[..., 1], nose_y, frontality)

    def turned(self, angle: Tensor) -> Self:
        """By as much of the angle as the picture can bear, and placed as alignment would then place it."""
        furthest = self.yaw.abs().clamp(min=_FURTHEST_YAW)
        yaw = (self.yaw + angle * self.frontality).clamp(-furthest, furthest)
        # Only the difference counts, so that a face that is not turned stays where it is.
        (zoom, shift), (old_zoom, old_shift) = self._alignment(yaw), self._alignment(self.yaw)
        scale = self.scale * zoom / old_zoom
        return self._replace(yaw=yaw, scale=scale, x=self.x + self.scale / old_zoom * (shift - old_shift))

    def _alignment(self, yaw: Tensor) -> tuple[Tensor, Tensor]:
        """The zoom, and then the shift sideways, that bring the landmarks nearest to the template."""
        x, y = upload((TEMPLATE - TEMPLATE.mean(0)).astype("float32"), yaw.device).unbind(-1)
        seen = _seen_at(x, y, depth(x, y, self.nose_y), yaw)
        middle = seen.mean(-1, keepdim=True)
        seen = seen - middle
        zoom = (seen * x + y * y).sum(-1, keepdim=True) / (seen**2 + y * y).sum(-1, keepdim=True)
        return zoom, -zoom * middle


def _unless_hidden(x: Tensor, y: Tensor, z: Tensor, head: Head) -> Tensor:
    """Each point's column in the picture, or that of the edge which hides it."""
    seen = head.x + head.scale * _seen_at(x, y, z, head.yaw)
    # Going from the side nearer the camera, a point is hidden if it has not got past all those before it.
    return torch.where(head.yaw >= 0, seen.cummax(-1).values, seen.flip(-1).cummin(-1).values.flip(-1))


def render(faces: Tensor, before: Head, after: Head) -> Tensor:
    """N×3×112×112 uint8 faces, whose heads are at `before`, with their heads at `after`."""
    pixels = torch.arange(SIDE, device=faces.device) + 0.5
    y = (pixels[:, None] - after.y) / after.scale
    source_x = _sources(pixels, y, before, after)
    source_y = (before.y + before.scale * y).expand_as(source_x)
    grid = torch.stack([source_x, source_y], -1) * (2 / SIDE) - 1
    turned = grid_sample(faces.float(), grid, "bicubic")

    # Where the head passes in front of something the sources jump, which would leave a jagged cut.
    jump = F.pad(source_x.diff(dim=-1), (1, 1))
    at_edge = (torch.maximum(jump[..., 1:], jump[..., :-1])[:, None] / 2 - 1).clamp(0, 1)
    turned = turned.lerp(_blurred(turned, 1), at_edge)
    # What the photograph does not show is out of focus. Its border alone would be drawn out into stripes.
    unseen = (((source_x - SIDE / 2).abs() - SIDE / 2)[:, None] / 6).clamp(0, 1)
    haze = _blurred(turned * unseen, 14) / _blurred(unseen, 14).clamp(min=1e-6)
    return turned.lerp(haze, unseen).round().clamp(0, 255).byte()


def _sources(columns: Tensor, y: Tensor, before: Head, after: Head) -> Tensor:
    """The column that each pixel comes from. A turn keeps each row a row, so follow points along each."""
    across = torch.arange(-60, 61, 1.5, device=y.device)  # on the head; the background moves as a whole
    x = torch.cat([across[:1] - 200, across, across[-1:] + 200])
    depths = depth(x, y, after.nose_y)
    sources, places = (_unless_hidden(x, y, depths, head) for head in (before, after))
    wanted = columns.expand(len(y), SIDE, -1).contiguous()
    beyond = torch.searchsorted(places, wanted).clamp(1, len(x) - 1)
    low, high = places.gather(-1, beyond - 1), places.gather(-1, beyond)
    share = ((wanted - low) / (high - low).clamp(min=1e-6)).clamp(0, 1)
    return sources.gather(-1, beyond - 1).lerp(sources.gather(-1, beyond), share)


def _blurred(images: Tensor, deviation: float) -> Tensor:
    pixels = torch.arange(SIDE, device=images.device)
    weights = _bump(pixels - pixels[:, None], deviation * math.sqrt(2))
    weights = weights / weights.sum(1, keepdim=True)
    return weights @ images @ weights.T
