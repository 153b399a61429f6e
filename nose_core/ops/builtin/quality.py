"""Ops that spoil an image as a poor camera or a small file does."""

import math

import numpy as np

from ...base.sample import Size
from ...primitives.colour import Tone
from ...primitives.convolve import LARGEST_SIDE, Convolve
from ...primitives.geometry import Crop
from ...primitives.jpeg import Jpeg
from ...primitives.noise import Noise
from ..define import fixed_op, seeded_op
from ..op import Params

_REACH = LARGEST_SIDE // 2


@fixed_op(limit=1)
def blur(amount: float, size: Size) -> tuple[Convolve, Convolve]:
    """Blur by a Gaussian. At 1 its deviation is a hundredth of the shorter side, from 1 to 5 pixels."""
    deviation = amount * np.clip(min(size) / 100, 1, _REACH / 3)
    reach = min(math.ceil(3 * deviation), _REACH)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / (deviation or 1)) ** 2)
    weights /= weights.sum()
    return Convolve(weights[None]), Convolve(weights[:, None])


@seeded_op(limit=1)
def motion_blur(params: Params, size: Size) -> Convolve:
    """Smear along a line at a random angle. At 1 it is a 20th of the shorter side, from 4 to 30 pixels."""
    reaches, angles = params.amounts * np.clip(min(size) / 40, 2, _REACH), np.pi * params.uniform(1)[0]
    places = np.arange(-math.ceil(reaches.max()), math.ceil(reaches.max()) + 1)
    along = reaches[:, None, None] * np.linspace(-1, 1, 4 * _REACH)[:, None]  # N×points×1
    # Each point of the line is shared among the four pixels around it.
    across, down = (
        (1 - np.abs(along * part[:, None, None] - places)).clip(0)
        for part in (np.cos(angles), np.sin(angles))
    )
    return Convolve(down.transpose(0, 2, 1) @ across / along.shape[1])


@seeded_op(limit=25)
def noise(params: Params, size: Size) -> Noise:
    """Add Gaussian noise with this standard deviation, in levels from 0 to 255."""
    return Noise(params.amounts, params.seeds)


@fixed_op(limit=1)
def jpeg(amount: float, size: Size) -> Jpeg | Tone:
    """Add JPEG's blocks and ringing. The quality falls from 100 to 10."""
    return Jpeg(round(100 * 0.1**amount)) if amount else Tone()


@fixed_op(limit=3)
def low_resolution(amount: float, size: Size) -> tuple[Crop, Crop]:
    """Shrink by 1 plus this factor, and enlarge again."""
    into_corner = Crop(0, 0, round(size.width * (1 + amount)), round(size.height * (1 + amount)), size)
    width, height = into_corner.arguments(size, "bilinear")[6:8, 0]
    return into_corner, Crop(0, 0, width, height, size)
