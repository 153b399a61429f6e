"""Cutout and the colour ops that are usual for CIFAR and ImageNet, which every stage keeps."""

from functools import cache
from itertools import permutations
from statistics import fmean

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
from nose_core.recipe.augment_table import IMAGENET_MEAN
from nose_core.settings import PerChannel, Settings

_JITTER_OPS = ("brightness", "contrast", "color")
_JITTER_ORDERS = np.array(list(permutations(range(len(_JITTER_OPS)))))
_JITTER_LEVELS = 81  # evenly spaced from -strength to strength

# The principal components of ImageNet's colours, one in each column.
_EIGENVECTORS = np.array(
    [
        [-0.5675, 0.7192, 0.4009],
        [-0.5808, -0.0045, -0.8140],
        [-0.5836, -0.6948, 0.4203],
    ]
)
_EIGENVALUES = (0.2175, 0.0188, 0.0045)
_COLOUR_COMPONENTS = _EIGENVECTORS * _EIGENVALUES
_LIGHTING_STD = 0.1


class CutoutOptions(Settings):
    """The options of `mean_cutout`.

    Attributes:
        mean: The colour of the square.
        side: The side of the square, as a share of the image's shorter side.
    """

    from_recipe = ("mean",)
    mean: PerChannel = IMAGENET_MEAN
    side: float = Field(default=0.5, gt=0, le=1)


class JitterOptions(Settings):
    """The options of `color_jitter`.

    Attributes:
        strength: The most that each of the three factors differs from 1.
    """

    strength: float = Field(default=0.4, gt=0, le=0.9)


@seeded_op(category=BASELINE, options=CutoutOptions())
def mean_cutout(params: Params, size: Size, options: CutoutOptions) -> Erase:
    """Fill a square with the mean colour, which normalises to 0. The border may cut it.

    Args:
        params: The random seeds of N images, from which each gets its square's centre.
        size: The images' width and height.
        options: The square's side, as a share of the shorter side, and the dataset's mean colour from 0 to 1.

    Returns:
        The N boxes to erase, and their colour.
    """
    side = round(options.side * min(size))
    boxes = _clipped_squares(params.uniform(2), side, size.width, size.height)
    return Erase.of(boxes, _in_levels(options.mean))


@compiled
def _clipped_squares(draws: np.ndarray, side: int, width: int, height: int) -> np.ndarray:
    """Return the 4×N lefts, tops, rights and bottoms of squares, cut to images of this width and height.

    `draws` is 2×N numbers in [0, 1), which place the squares' centres.
    """
    boxes = np.empty((4, draws.shape[1]), np.int64)
    for image in range(draws.shape[1]):
        for axis, length in enumerate((width, height)):
            start = int(draws[axis, image] * length) - side // 2
            boxes[axis, image] = max(start, 0)
            boxes[2 + axis, image] = min(start + side, length)
    return boxes


@cache
def _in_levels(mean: PerChannel) -> tuple[int, int, int]:
    """Convert a mean from 0 to 1 to RGB levels from 0 to 255. Unless it is RGB, that is grey."""
    colour = mean if len(mean) == 3 else [fmean(mean)] * 3
    red, green, blue = (round(255 * channel) for channel in colour)
    return red, green, blue


@seeded_op(category=BASELINE, options=JitterOptions())
def color_jitter(params: Params, size: Size, options: JitterOptions) -> Chains:
    """Change brightness, contrast and saturation, in random order.

    Args:
        params: The random seeds of N images.
        size: The images' width and height.
        options: The strength, which is the largest change either way.

    Returns:
        A description of each image's three changes, which is applied to the pixels later.
    """
    count = len(params.seeds)
    draws = params.uniform(4).T  # N×4: one number picks the ops' order, and three pick their levels
    ops = _JITTER_ORDERS[(draws[:, 0] * len(_JITTER_ORDERS)).astype(int)]
    levels = (draws[:, 1:] * _JITTER_LEVELS).astype(int)

    # `Chains` blends an image with three chains of three transforms. Here the first chain has all the weight.
    transform_ids = np.zeros((count, 3, 3), int)
    transform_ids[:, 0] = 1 + ops * _JITTER_LEVELS + levels  # positions in the table; 0 is no transform
    weights = np.tile([0.0, 1.0, 0.0, 0.0], (count, 1))  # the original image's, and then each chain's
    steps = _jitter_table(options.strength).fixed_program(transform_ids.reshape(-1, 3), size, "bilinear")
    return Chains(steps, weights)


@cache
def _jitter_table(strength: float) -> TransformTable:
    """Return a table of every change that colour jitter can make.

    It lists brightness, contrast and saturation in turn, each at `_JITTER_LEVELS` amounts from `-strength` to
    `strength`. A transform holds its amount as a sign and a magnitude, which is a share of the op's limit.
    """
    transforms = []
    for name in _JITTER_OPS:
        op = find_op(name)
        for change in np.linspace(-strength, strength, _JITTER_LEVELS):
            magnitude = abs(change) / (op.limit or 1)
            sign = -1 if change < 0 else 1
            transforms.append(Transform(op, magnitude, sign, seed=0))
    return TransformTable(transforms)


@seeded_op(category=BASELINE)
def lighting(params: Params, size: Size) -> Tone:
    """Tint the image along the principal components of ImageNet's colours.

    This is AlexNet's PCA lighting noise. `params` holds the random seeds of N images, and the result has each
    image's offsets to red, green and blue, on a scale of 255.
    """
    # The Box–Muller transform turns six uniform numbers into three normal ones.
    radius_draws, angle_draws = params.uniform(6).reshape(2, 3, -1)
    normal = np.sqrt(-2 * np.log1p(-radius_draws)) * np.cos(2 * np.pi * angle_draws)
    red, green, blue = (255 * _COLOUR_COMPONENTS @ (_LIGHTING_STD * normal)).round()
    return Tone(tint=(red, green, blue))
