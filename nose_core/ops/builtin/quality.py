"""Ops that degrade an image as a poor camera or a small file does."""

import math

import numpy as np

from ...base.compiled import compiled
from ...base.sample import Size
from ...primitives.colour import Tone
from ...primitives.convolve import LARGEST_SIDE, Convolve
from ...primitives.geometry import Crop
from ...primitives.jpeg import Jpeg
from ...primitives.noise import Noise
from ..define import fixed_op, seeded_op
from ..op import Params

_MAX_RADIUS = LARGEST_SIDE // 2  # of a blur's kernel
_POINTS_PER_LINE = 4 * _MAX_RADIUS  # that a motion blur's line is drawn with


@fixed_op(limit=1)
def blur(amount: float, size: Size) -> tuple[Convolve, Convolve]:
    """Blur by a Gaussian. At 1 its deviation is a hundredth of the shorter side, from 1 to 5 pixels.

    `amount`, from 0 to 1, scales that deviation. The result is two one-dimensional filters to apply in turn.
    """
    return gaussian_filters(amount * np.clip(min(size) / 100, 1, _MAX_RADIUS / 3))


def gaussian_filters(deviation: float) -> tuple[Convolve, Convolve]:
    """Return the two filters that, in turn, blur by a Gaussian with this deviation in pixels."""
    radius = min(math.ceil(3 * deviation), _MAX_RADIUS)
    offsets = np.arange(-radius, radius + 1, dtype=float)
    if deviation > 0:
        offsets = offsets / deviation
    weights = np.exp(-0.5 * offsets**2)
    weights /= weights.sum()
    # A Gaussian is separable: blur along the rows, and then along the columns.
    return Convolve(weights[None]), Convolve(weights[:, None])


@seeded_op(limit=1)
def motion_blur(params: Params, size: Size) -> Convolve:
    """Smear along a line at a random angle. At 1 it is a 20th of the shorter side, from 4 to 30 pixels.

    `params` holds, for each of N images, an amount from 0 to 1 that scales the line's length, and a seed for
    its angle. The result has a filter kernel for each image.
    """
    longest_half = min(max(min(size) / 40, 2), _MAX_RADIUS)
    return line_filters(params.amounts * longest_half, np.pi * params.uniform(1)[0])


def line_filters(half_lengths: np.ndarray, angles: np.ndarray) -> Convolve:
    """Return a filter for each of N images, which smears along a line of this half length and angle."""
    return Convolve(_line_kernels(half_lengths, angles))


@compiled
def _line_kernels(half_lengths: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Return N square filter kernels that each average along a line, of this half length and angle."""
    radius = math.ceil(half_lengths.max())
    side = 2 * radius + 1
    kernels = np.zeros((len(angles), side, side))
    for image in range(len(angles)):
        cos = math.cos(angles[image])
        sin = math.sin(angles[image])
        for position in np.linspace(-1, 1, _POINTS_PER_LINE):
            x = radius + half_lengths[image] * position * cos
            y = radius + half_lengths[image] * position * sin
            # Each point of the line is shared among the four pixels around it.
            for row in range(int(y), min(int(y) + 2, side)):
                for column in range(int(x), min(int(x) + 2, side)):
                    weight = (1 - abs(x - column)) * (1 - abs(y - row))
                    kernels[image, row, column] += weight / _POINTS_PER_LINE
    return kernels


@seeded_op(limit=25)
def noise(params: Params, size: Size) -> Noise:
    """Add Gaussian noise with this standard deviation, in levels from 0 to 255.

    `params` holds that deviation (`amounts`) and a seed for each of N images.
    """
    return Noise(params.amounts, params.seeds)


@fixed_op(limit=1)
def jpeg(amount: float, size: Size) -> Jpeg | Tone:
    """Add JPEG's blocks and ringing. The quality falls from 100 to 10.

    The quality falls geometrically as `amount` goes from 0 to 1.
    """
    if amount == 0:
        return Tone()  # which changes nothing, whereas even quality 100 rounds
    return Jpeg(quality=round(100 * 0.1**amount))


@fixed_op(limit=3)
def low_resolution(amount: float, size: Size) -> tuple[Crop, Crop]:
    """Shrink by 1 plus this factor, and enlarge again.

    The result is two crops to apply in turn, each of which resizes a window to the image's own `size`.
    """
    return shrink_and_enlarge(1 + amount, size)


def shrink_and_enlarge(factor: float, size: Size) -> tuple[Crop, Crop]:
    """Return the two crops that, in turn, shrink an image of this size by a factor and enlarge it again."""
    # A fixed op may not resize. So a window larger than the image shrinks it into the top left corner.
    shrink = Crop(0, 0, round(size.width * factor), round(size.height * factor), size)
    small = shrink.filled_size(size)
    enlarge = Crop(0, 0, small.width, small.height, size)
    return shrink, enlarge
