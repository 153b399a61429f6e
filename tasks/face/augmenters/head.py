"""Turning a face: fit a 3D head to its landmarks, rotate that, and render the photograph on it again.

The head is a relief that runs out smoothly into the background, so a turn opens no holes: what comes into
view is stretched from its neighbours. Head coordinates are in pixels of the alignment template, from the
point halfway between the eyes and the mouth; x is to the right, y down, and z towards the camera.
"""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from nose_core.base.devices import grid_sample, upload

from ..align import TEMPLATE
from ..recipe import FACE_SIZE

_EYES_TO_MOUTH = 40.7  # their distance in the template
_MIN_EYES_TO_MOUTH = 20  # the least distance in a picture that is believed
_NOSE_PROTRUSION = 20  # how far the tip of the nose is in front of the eyes and the mouth
_FRONTAL_LOG_ODDS = 3  # a face counts as fully frontal once the log odds against a profile reach this
_MAX_YAW = math.radians(55)  # beyond this, too much of the picture would be made up


def depth(x: Tensor, y: Tensor, nose_y: Tensor) -> Tensor:
    """Return how far a generic head's surface stands out towards the camera at (x, y).

    Coordinates are in pixels of an aligned face, from halfway between the eyes and the mouth, with y down.
    `nose_y` is the y of the nose's tip. The head is a dome, flat in front and narrowing to the chin. Each
    feature on it is a height times Gaussian bumps: `_bump(distance from its centre, its width)`.
    """
    roundness = 1 - (x / _half_width(y)).abs() ** 3 - ((y + 4) / 80) ** 4
    dome = 65 * F.softplus(roundness.clamp(min=-2), beta=8)

    below_nose_tip = y - nose_y
    nose_length = torch.where(below_nose_tip < 0, 15, 7)  # a long bridge above the tip, a short drop below
    nose = 14 * _bump(x, 8) * _bump(below_nose_tip, nose_length)

    upper_lip = 3 * _bump(y - 14, 4)
    lower_lip = 3 * _bump(y - 26, 4)
    chin = 6 * _bump(y - 43, 7)
    lips_and_chin = _bump(x, 11) * (upper_lip + lower_lip + chin)

    brow = 2 * _bump(y + 33, 8)
    eye_sockets = 6 * _bump(x.abs() - 15, 11) * _bump(y + 18, 10)
    hollow_cheeks = 3 * _bump(x.abs() - 17, 10) * _bump(y - 6, 18)
    return dome + nose + lips_and_chin + brow - eye_sockets - hollow_cheeks


def _half_width(y: Tensor) -> Tensor:
    """Return the distance from the head's midline to its outline, which narrows towards the chin.

    Both it and `y`, which runs down from halfway between the eyes and the mouth, are in an aligned face's
    pixels.
    """
    return 51 - 12 * (y.clamp(0, 50) / 45) ** 2


def _bump(distance: Tensor, width: Tensor | float) -> Tensor:
    """Return a Gaussian bump that is 1 at a distance of 0."""
    exponent = -((distance / width) ** 2)
    return exponent.clamp(min=-20).exp()  # Tinier numbers are slow to compute with.


def _project(x: Tensor, y: Tensor, z: Tensor, yaw: Tensor) -> Tensor:
    """Return the x at which the point (x, y, z) appears once the head is turned by `yaw` radians.

    x runs right from the head's midline, y down, and z towards the camera. Points beyond the head's outline
    are background, which does not turn and is only pushed along by that outline.
    """
    x_within_head = torch.minimum(x.abs(), _half_width(y)).copysign(x)
    return x + x_within_head * (yaw.cos() - 1) + z * yaw.sin()


class Head(NamedTuple):
    """The pose of the head in each of N pictures. Every field is N×1×1."""

    yaw: Tensor  # in radians; positive when the nose points to the picture's right
    scale: Tensor  # picture pixels for each unit of head coordinates
    x: Tensor  # the picture column of the head's origin
    y: Tensor  # the picture row of the head's origin
    nose_y: Tensor  # in head coordinates; it differs with the person and with the pitch
    frontality: Tensor  # 1 while both halves of the face show well, falling to 0 for a profile

    @classmethod
    def fit(cls, landmarks: Tensor, profile_log_odds: Tensor) -> Self:
        """Estimate the pose of a 3D head from each face's landmarks.

        The yaw follows from how far the nose is off the line from between the eyes to the mouth's middle.

        Args:
            landmarks: N×5×2 (x, y) in pixels: two eyes, the nose, and the mouth's two corners.
            profile_log_odds: For each face, the log odds that it is seen in profile.
        """
        points = landmarks[:, None, None]
        eyes = points[..., :2, :].mean(-2)
        nose = points[..., 2, :]
        mouth = points[..., 3:, :].mean(-2)
        eyes_to_mouth = (mouth - eyes)[..., 1].clamp(min=_MIN_EYES_TO_MOUTH)
        scale = eyes_to_mouth / _EYES_TO_MOUTH
        middle = (eyes + mouth) / 2

        nose_x, nose_y = ((nose - middle) / scale[..., None]).unbind(-1)
        yaw = (nose_x / _NOSE_PROTRUSION).clamp(-1, 1).asin()

        # Place the head so that its nose appears where the picture's is.
        midline = torch.zeros_like(yaw)
        nose_z = depth(midline, nose_y, nose_y)
        projected_nose_x = _project(midline, nose_y, nose_z, yaw)
        x = nose[..., 0] - scale * projected_nose_x

        frontality = (-profile_log_odds[:, None, None] / _FRONTAL_LOG_ODDS).clamp(0, 1)
        return cls(yaw=yaw, scale=scale, x=x, y=middle[..., 1], nose_y=nose_y, frontality=frontality)

    def turn(self, angle: Tensor) -> Self:
        """Return each head's pose after a sideways turn by `angle` (N×1×1 radians), and a new face alignment.

        A face turns less the nearer it is to a profile, and no further than `_MAX_YAW`, or its own yaw if
        larger.
        """
        max_yaw = self.yaw.abs().clamp(min=_MAX_YAW)
        yaw = (self.yaw + angle * self.frontality).clamp(-max_yaw, max_yaw)
        # Only the change in alignment counts, so that a face that is not turned stays where it is.
        new_zoom, new_shift = self._alignment(yaw)
        old_zoom, old_shift = self._alignment(self.yaw)
        scale = self.scale * new_zoom / old_zoom
        x = self.x + self.scale / old_zoom * (new_shift - old_shift)
        return self._replace(yaw=yaw, scale=scale, x=x)

    def _alignment(self, yaw: Tensor) -> tuple[Tensor, Tensor]:
        """Return the zoom, and then the sideways shift, that face alignment would give a turned head.

        The five landmarks of the alignment template are put on the 3D head and turned by `yaw` radians. The
        zoom and the shift, in pixels, fit them back onto the template.
        """
        centred_template = (TEMPLATE - TEMPLATE.mean(0)).astype("float32")
        x, y = upload(centred_template, yaw.device).unbind(-1)
        projected_x = _project(x, y, depth(x, y, self.nose_y), yaw)
        centre_x = projected_x.mean(-1, keepdim=True)
        projected_x = projected_x - centre_x

        # This is the least-squares zoom from the points (projected_x, y) to the points (x, y).
        covariance = (projected_x * x + y * y).sum(-1, keepdim=True)
        variance = (projected_x**2 + y * y).sum(-1, keepdim=True)
        zoom = covariance / variance
        return zoom, -zoom * centre_x


def render(faces: Tensor, before: Head, after: Head) -> Tensor:
    """Redraw N×3×112×112 uint8 faces, whose heads have the pose `before`, with the pose `after`."""
    pixel_centres = torch.arange(FACE_SIZE, device=faces.device) + 0.5
    head_y = (pixel_centres[:, None] - after.y) / after.scale
    source_x = _source_columns(pixel_centres, head_y, before, after)
    source_y = (before.y + before.scale * head_y).expand_as(source_x)
    grid = torch.stack([source_x, source_y], dim=-1) * (2 / FACE_SIZE) - 1

    turned = grid_sample(faces.float(), grid, "bicubic")
    turned = _soften_occluding_edges(turned, source_x)
    turned = _defocus_beyond_borders(turned, source_x)
    return turned.round().clamp(0, 255).byte()


def _source_columns(columns: Tensor, head_y: Tensor, before: Head, after: Head) -> Tensor:
    """Return, as N×112×112, the column of the original picture that each pixel of the turned one shows.

    A turn keeps each row a row. So follow a line of points along each row through both poses, and interpolate
    between them.

    Args:
        columns: The x of the centre of each of the picture's 112 columns.
        head_y: The y on the 3D head of each row of the turned picture, as N×112×1.
        before: The head's pose in the original picture.
        after: Its pose in the turned one.
    """
    across_head = torch.arange(-60, 61, 1.5, device=head_y.device)
    # The background moves as a whole, so one distant point on each side is enough for it.
    far_left = across_head[:1] - 200
    far_right = across_head[-1:] + 200
    head_x = torch.cat([far_left, across_head, far_right])
    head_z = depth(head_x, head_y, after.nose_y)
    old_columns = _visible_columns(head_x, head_y, head_z, before)
    new_columns = _visible_columns(head_x, head_y, head_z, after)

    # Find the points to the left and right of each pixel in the new pose.
    pixels = columns.expand(len(head_y), FACE_SIZE, -1).contiguous()
    right = torch.searchsorted(new_columns, pixels).clamp(1, len(head_x) - 1)
    left = right - 1
    left_columns = new_columns.gather(-1, left)
    gaps = (new_columns.gather(-1, right) - left_columns).clamp(min=1e-6)
    fractions = ((pixels - left_columns) / gaps).clamp(0, 1)
    return torch.lerp(old_columns.gather(-1, left), old_columns.gather(-1, right), fractions)


def _visible_columns(x: Tensor, y: Tensor, z: Tensor, head: Head) -> Tensor:
    """Return each point's column in the picture, or for a hidden point that of the edge which hides it.

    (x, y, z) are points on the 3D head's surface, running from left to right along the last axis. `head` is
    the pose in which they are seen.
    """
    columns = head.x + head.scale * _project(x, y, z, head.yaw)
    # Going from the side nearer the camera, a point is hidden if it has not got past all those before it.
    scanned_from_left = columns.cummax(-1).values
    scanned_from_right = columns.flip(-1).cummin(-1).values.flip(-1)
    return torch.where(head.yaw >= 0, scanned_from_left, scanned_from_right)


def _soften_occluding_edges(images: Tensor, source_x: Tensor) -> Tensor:
    """Blur the jagged edges in pictures of turned heads, where the head passes in front of something.

    `source_x` is the N×H×W column of the original picture that each pixel came from. It jumps at such an
    edge.
    """
    steps = F.pad(source_x.diff(dim=-1), (1, 1))
    larger_step = torch.maximum(steps[..., 1:], steps[..., :-1])[:, None]
    # The blur fades in as the step to a neighbour grows from 2 columns to 4.
    blur_share = (larger_step / 2 - 1).clamp(0, 1)
    return images.lerp(_gaussian_blur(images, sigma=1), blur_share)


def _defocus_beyond_borders(images: Tensor, source_x: Tensor) -> Tensor:
    """Blur the pixels of warped faces that came from beyond the photograph's left or right border.

    They repeat the border's pixels, and would show as stripes. `source_x` is the N×H×W column of the
    photograph that each pixel came from.
    """
    beyond_border = ((source_x - FACE_SIZE / 2).abs() - FACE_SIZE / 2)[:, None]
    # The haze fades in over 6 pixels, and takes its colours only from the pixels that it covers.
    unseen = (beyond_border / 6).clamp(0, 1)
    haze = _gaussian_blur(images * unseen, sigma=14) / _gaussian_blur(unseen, sigma=14).clamp(min=1e-6)
    return images.lerp(haze, unseen)


def _gaussian_blur(images: Tensor, sigma: float) -> Tensor:
    """Blur 112×112 images, with one matrix product for each axis."""
    positions = torch.arange(FACE_SIZE, device=images.device)
    weights = _bump(positions - positions[:, None], sigma * math.sqrt(2))
    weights = weights / weights.sum(1, keepdim=True)
    return weights @ images @ weights.T
