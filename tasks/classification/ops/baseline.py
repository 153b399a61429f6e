"""The usual augmentation of CIFAR and ImageNet, which every stage keeps."""

import math
from functools import cache
from itertools import permutations
from statistics import fmean
from typing import Annotated

import numpy as np
from pydantic import Field

from nose_core.base.compiled import compiled
from nose_core.base.sample import Size
from nose_core.ops.define import seeded_op
from nose_core.ops.op import BASELINE, Params, Transform
from nose_core.ops.registry import find_op
from nose_core.ops.table import TransformTable
from nose_core.primitives.chains import Chains
from nose_core.primitives.colour import Tone
from nose_core.primitives.erase import Erase
from nose_core.primitives.geometry import Crop
from nose_core.recipe.tables import IMAGENET_MEAN, Fit
from nose_core.settings import HeightWidth, PerChannel, Settings

from ..recipe import SMALL, side_of

_TRIES = 10
_JITTERED, _JITTER_LEVELS = ("brightness", "contrast", "color"), 81
_ORDERS = np.array(list(permutations(range(3))))
# The principal components of ImageNet's colours, one in each column, scaled by their eigenvalues.
_LIGHT = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]])
_LIGHT = _LIGHT * (0.2175, 0.0188, 0.0045)

_Area = Annotated[float, Field(gt=0, le=1)]


class CropOptions(Settings):
    from_recipe = ("size", "fit")
    size: HeightWidth | None = None  # or else the image's own
    fit: Fit | None = None
    shift_up_to: int = Field(default=SMALL, ge=0)  # a larger crop zooms instead
    shift: float = Field(default=1 / 8, ge=0, le=0.5)  # share of each side
    area: tuple[_Area, _Area] = (0.35, 1)  # share of the image that a zoom shows
    aspect: float = Field(default=4 / 3, ge=1, le=4)  # the most that a zoom stretches one side

    @property
    def closest_zoom(self) -> float:
        return math.sqrt(self.aspect / min(self.area))


class CutoutOptions(Settings):
    from_recipe = ("mean",)
    mean: PerChannel = IMAGENET_MEAN
    side: float = Field(default=0.5, gt=0, le=1)  # share of the shorter side


class JitterOptions(Settings):
    strength: float = Field(default=0.4, gt=0, le=0.9)


def resize(params: Params, source: Size, options: CropOptions) -> Crop:
    """Bring the image to size all the same, or the other ops would work on a whole photograph."""
    size = Size(*reversed(options.size)) if options.size else source
    centred = np.zeros((2, len(params.seeds)))
    left, top, width, height = _shifted(centred, source.column(), _shape(size, source, options), centred[0])
    return Crop(left, top, width, height, size)


@seeded_op(category=BASELINE, options=CropOptions(), stand_in=resize)
def crop(params: Params, source: Size, options: CropOptions) -> Crop:
    """Shift a small image, as for CIFAR; zoom into a large one, as for ImageNet."""
    size = Size(*reversed(options.size)) if options.size else source
    sources, shapes = source.column(), _shape(size, source, options)
    if side_of(size, options.fit) <= options.shift_up_to:
        windows = _shifted(params.uniform(2), sources, shapes, options.shift * params.amounts)
    else:
        (least, most), stretch = options.area, options.aspect**params.amounts
        smallest = least + (most - least) * (1 - params.amounts)
        windows = _zoomed(params.uniform(2 + 2 * _TRIES), sources, shapes, smallest, most, stretch)
    left, top, width, height = windows
    return Crop(left, top, width, height, size)


def _shape(size: Size, source: Size, options: CropOptions) -> np.ndarray:
    """Of the window that testing takes, which training's windows vary around."""
    return (size if options.fit == "crop" else source).column()


@compiled
def _at(sizes: np.ndarray, row: int) -> tuple[int, int]:
    """From 2×N sizes, or from 2×1 that all images share."""
    return sizes[0, row % sizes.shape[1]], sizes[1, row % sizes.shape[1]]


@compiled
def _largest(sources: np.ndarray, shapes: np.ndarray, row: int) -> tuple[int, int, int, int]:
    """An image's size, and that of its largest window with this shape."""
    (across, down), (width, height) = _at(sources, row), _at(shapes, row)
    scale = min(across / width, down / height)
    return across, down, max(1, round(scale * width)), max(1, round(scale * height))


@compiled
def _shifted(uniform: np.ndarray, sources: np.ndarray, shapes: np.ndarray, shift: np.ndarray) -> np.ndarray:
    windows = np.empty((4, uniform.shape[1]), np.int64)
    for row in range(uniform.shape[1]):
        sides = _largest(sources, shapes, row)
        for axis in range(2):
            side, window = sides[axis], sides[2 + axis]
            reach = round(shift[row] * window)
            windows[axis, row] = (side - window) // 2 + int(uniform[axis, row] * (2 * reach + 1)) - reach
            windows[2 + axis, row] = window
    return windows


@compiled
def _zoomed(
    uniform: np.ndarray,
    sources: np.ndarray,
    shapes: np.ndarray,
    least: np.ndarray,
    most: float,
    stretch: np.ndarray,
) -> np.ndarray:
    windows = np.empty((4, uniform.shape[1]), np.int64)
    for row in range(uniform.shape[1]):
        across, down, width, height = _largest(sources, shapes, row)
        usual_width, usual_height = _at(shapes, row)
        for attempt in range(2, len(uniform), 2):
            area = across * down * (least[row] + uniform[attempt, row] * (most - least[row]))
            aspect = usual_width / usual_height * stretch[row] ** (2 * uniform[attempt + 1, row] - 1)
            tried = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
            if 0 < tried[0] <= across and 0 < tried[1] <= down:
                width, height = tried
                break
        windows[0, row], windows[2, row] = int(uniform[0, row] * (across - width + 1)), width
        windows[1, row], windows[3, row] = int(uniform[1, row] * (down - height + 1)), height
    return windows


@seeded_op(category=BASELINE, options=CutoutOptions())
def mean_cutout(params: Params, size: Size, options: CutoutOptions) -> Erase:
    """Fill a square with the mean colour, which normalises to 0. The border may cut it."""
    side = round(options.side * min(size))
    corner = params.points(size) - side // 2
    (left, top), (right, bottom) = np.maximum(corner, 0), np.minimum(corner + side, size.column())
    colour = options.mean if len(options.mean) == 3 else [fmean(options.mean)] * 3
    red, green, blue = (round(255 * channel) for channel in colour)
    return Erase(left, top, right, bottom, (red, green, blue))


@seeded_op(category=BASELINE, options=JitterOptions())
def color_jitter(params: Params, size: Size, options: JitterOptions) -> Chains:
    """Change brightness, contrast and saturation, in random order."""
    uniform, ids = params.uniform(4).T, np.zeros((len(params.seeds), 3, 3), int)
    ops = _ORDERS[(uniform[:, 0] * len(_ORDERS)).astype(int)]
    ids[:, 0] = 1 + ops * _JITTER_LEVELS + (uniform[:, 1:] * _JITTER_LEVELS).astype(int)
    links = _jitters(options.strength).fixed_program(ids.reshape(-1, 3), size, "bilinear")
    return Chains(links, np.tile([0.0, 1, 0, 0], (len(ids), 1)))


@cache
def _jitters(strength: float) -> TransformTable:
    return TransformTable(
        Transform(op, abs(change) / (op.limit or 1), -1 if change < 0 else 1, seed=0)
        for op in map(find_op, _JITTERED)
        for change in np.linspace(-strength, strength, _JITTER_LEVELS)
    )


@seeded_op(category=BASELINE)
def lighting(params: Params, size: Size) -> Tone:
    """Tint the image along the principal components of ImageNet's colours."""
    radius, angle = params.uniform(6).reshape(2, 3, -1)
    normal = np.sqrt(-2 * np.log1p(-radius)) * np.cos(2 * np.pi * angle)  # Box–Muller
    red, green, blue = (255 * _LIGHT @ (0.1 * normal)).round()
    return Tone(tint=(red, green, blue))
