"""The usual augmentation of CIFAR and ImageNet, which every stage keeps."""

from functools import cache
from itertools import permutations
from typing import Annotated

import numpy as np
from pydantic import Field

from nose_core.menu import Menu
from nose_core.op import Step, Steps
from nose_core.ops.define import seeded_op
from nose_core.primitives import Chains, Crop, Erase, Tone
from nose_core.recipe import IMAGENET_MEAN
from nose_core.registry import find_op
from nose_core.sample import Size
from nose_core.schedule import BASELINE
from nose_core.settings import Colour, HeightWidth, Settings

from ..recipe import SMALL

_TRIES = 10
_JITTERED, _JITTER_LEVELS = ("brightness", "contrast", "color"), 81
_ORDERS = np.array(list(permutations(range(3))))
# The principal components of ImageNet's colours, one in each column, scaled by their eigenvalues.
_LIGHT = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]])
_LIGHT = _LIGHT * (0.2175, 0.0188, 0.0045)

_Area = Annotated[float, Field(gt=0, le=1)]


class CropOptions(Settings):
    size: HeightWidth | None = None  # or else the image's own
    shift_up_to: int = Field(default=SMALL, ge=0)  # a crop with a longer side zooms instead
    shift: float = Field(default=1 / 8, ge=0, le=0.5)  # share of each side
    area: tuple[_Area, _Area] = (0.35, 1)  # share of the image that a zoom shows
    aspect: float = Field(
        default=4 / 3, ge=1, le=4
    )  # the most that a zoom stretches one side against the other


class CutoutOptions(Settings):
    mean: Colour = IMAGENET_MEAN
    side: float = Field(default=0.5, gt=0, le=1)  # share of the shorter side


class JitterOptions(Settings):
    strength: float = Field(default=0.4, gt=0, le=0.9)


@seeded_op(category=BASELINE, options=CropOptions())
def crop(steps: Steps, source: Size, options: CropOptions) -> Crop:
    """Shift a small image, as for CIFAR; zoom into a large one, as for ImageNet."""
    size = Size(*reversed(options.size)) if options.size else source
    return (_shifted if max(size) <= options.shift_up_to else _zoomed)(source, size, steps, options)


def _shifted(source: Size, size: Size, steps: Steps, options: CropOptions) -> Crop:
    whole = Crop.central(source, size)
    across, down = (options.shift * np.array([whole.width, whole.height])).round().astype(int)
    x, y = steps.points(Size(2 * across + 1, 2 * down + 1))
    return Crop(x + (whole.left - across), y + (whole.top - down), whole.width, whole.height, size)


def _zoomed(source: Size, size: Size, steps: Steps, options: CropOptions) -> Crop:
    draws, (least, most) = steps.uniform(2 + 2 * _TRIES), options.area
    area = source.width * source.height * (least + draws[2::2] * (most - least))
    aspect = size.width / size.height * options.aspect ** (2 * draws[3::2] - 1)
    tries = np.sqrt([area * aspect, area / aspect]).round().astype(int)
    fits = ((tries > 0) & (tries <= source.column()[:, None])).all(axis=0)
    whole, first = Crop.central(source, size), tries[:, fits.argmax(axis=0), np.arange(fits.shape[1])]
    window = np.where(fits.any(axis=0), first, [whole.width, whole.height])
    (left, top), (width, height) = (draws[:2] * (source.column() - window + 1)).astype(int), window
    return Crop(left, top, width, height, size)


@seeded_op(category=BASELINE, options=CutoutOptions())
def mean_cutout(steps: Steps, size: Size, options: CutoutOptions) -> Erase:
    """Fill a square with the mean colour, which normalises to 0. The border may cut it."""
    side = round(options.side * min(size))
    corner = steps.points(size) - side // 2
    (left, top), (right, bottom) = np.maximum(corner, 0), np.minimum(corner + side, size.column())
    red, green, blue = (round(255 * channel) for channel in options.mean)
    return Erase(left, top, right, bottom, (red, green, blue))


@seeded_op(category=BASELINE, options=JitterOptions())
def color_jitter(steps: Steps, size: Size, options: JitterOptions) -> Chains:
    """Change brightness, contrast and saturation, in random order."""
    draws, picks = steps.uniform(4).T, np.zeros((len(steps.seeds), 3, 3), int)
    ops = _ORDERS[(draws[:, 0] * len(_ORDERS)).astype(int)]
    picks[:, 0] = 1 + ops * _JITTER_LEVELS + (draws[:, 1:] * _JITTER_LEVELS).astype(int)
    return Chains(_jitters(options.strength), picks, np.tile([0, 1, 0, 0], (len(picks), 1)))


@cache
def _jitters(strength: float) -> Menu:
    return Menu(
        Step(op, abs(change) / (op.limit or 1), -1 if change < 0 else 1, seed=0)
        for op in map(find_op, _JITTERED)
        for change in np.linspace(-strength, strength, _JITTER_LEVELS)
    )


@seeded_op(category=BASELINE)
def lighting(steps: Steps, size: Size) -> Tone:
    """Tint the image along the principal components of ImageNet's colours."""
    radius, angle = steps.uniform(6).reshape(2, 3, -1)
    normal = np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * angle)  # Box–Muller
    red, green, blue = (255 * _LIGHT @ (0.1 * normal)).round()
    return Tone(tint=(red, green, blue))
