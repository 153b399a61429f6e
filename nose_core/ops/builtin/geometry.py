"""Ops that move pixels. What they uncover is black.

Each matrix maps output points to the source points that they show, and so is the inverse of the movement.
"""

import math

import numpy as np

from ...base.compiled import compiled
from ...base.sample import Size
from ...primitives.geometry import Affine, Matrix, Perspective, matrix
from ..define import fixed_op, seeded_op
from ..op import BASELINE, Params

_MAX_TRANSLATION = 150 / 331  # of a side: AutoAugment's 150 pixels, in an image of 331


@fixed_op(limit=0.3, signed=True)
def shear_x(amount: float, size: Size) -> Affine:
    """Slide each row sideways in proportion to its height.

    `amount` is the shift in pixels for each pixel down from the top.
    """
    return Affine(matrix(1, amount, 0, 0, 1, 0))


@fixed_op(limit=0.3, signed=True)
def shear_y(amount: float, size: Size) -> Affine:
    """Slide each column up or down in proportion to its distance from the left.

    `amount` is the shift in pixels for each pixel of that distance.
    """
    return Affine(matrix(1, 0, 0, amount, 1, 0))


@fixed_op(limit=_MAX_TRANSLATION, signed=True)
def translate_x(amount: float, size: Size) -> Affine:
    """Shift sideways by a share of the width, in whole pixels."""
    return Affine(matrix(1, 0, int(amount * size.width), 0, 1, 0))


@fixed_op(limit=_MAX_TRANSLATION, signed=True)
def translate_y(amount: float, size: Size) -> Affine:
    """Shift up or down by a share of the height, in whole pixels."""
    return Affine(matrix(1, 0, 0, 0, 1, int(amount * size.height)))


@fixed_op(limit=30, signed=True)
def rotate(degrees: float, size: Size) -> Affine:
    """Turn about the centre, by degrees counter-clockwise."""
    return _rotation(degrees, size)


@fixed_op(limit=135, signed=True)
def wide_rotate(degrees: float, size: Size) -> Affine:
    """Turn about the centre as `rotate` does, but as far as TrivialAugment does."""
    return _rotation(degrees, size)


def _rotation(degrees: float, size: Size) -> Affine:
    """Return a counter-clockwise turn about the centre of an image of this size."""
    cos = math.cos(math.radians(degrees))
    sin = math.sin(math.radians(degrees))
    from_centre = matrix(1, 0, size.width / 2, 0, 1, size.height / 2)
    rotation = matrix(cos, -sin, 0, sin, cos, 0)
    to_centre = matrix(1, 0, -size.width / 2, 0, 1, -size.height / 2)
    return Affine(from_centre @ rotation @ to_centre)


@fixed_op(category=BASELINE, probability=0.5, mirrors=True)
def flip(amount: float, size: Size) -> Affine:
    """Mirror half of the images, left to right."""
    return Affine(matrix(-1, 0, size.width, 0, 1, 0))


@fixed_op(category=BASELINE, probability=0.5, mirrors=True)
def vertical_flip(amount: float, size: Size) -> Affine:
    """Mirror half of the images, top to bottom."""
    return Affine(matrix(1, 0, 0, 0, -1, size.height))


@seeded_op(category=BASELINE)
def quarter_turn(params: Params, size: Size) -> Affine:
    """Turn by 0, 90, 180 or 270 degrees about the centre. An image that is not square loses its ends.

    Each image's seed, in `params`, picks one of four matrices from output points to source points.
    """
    width, height = size
    # These offsets keep the centre in its place, to the nearest whole pixel.
    half_sum = (width + height) // 2
    half_difference = (width - height) // 2
    turns = np.array(
        [
            matrix(1, 0, 0, 0, 1, 0),
            matrix(0, -1, half_sum, 1, 0, -half_difference),
            matrix(-1, 0, width, 0, -1, height),
            matrix(0, 1, half_difference, -1, 0, half_sum),
        ]
    )
    choices = (len(turns) * params.uniform(1)[0]).astype(int)
    return Affine(turns[choices])


@fixed_op(limit=0.5, signed=True)
def zoom(amount: float, size: Size) -> Affine:
    """Enlarge or shrink about the centre, by 2 to this power.

    The scale is 2 ** `amount`. The matrix maps output points to source points, and so is its inverse.
    """
    step = 2**-amount  # in the source, from one output pixel to the next
    left = (1 - step) * size.width / 2
    top = (1 - step) * size.height / 2
    return Affine(matrix(step, 0, left, 0, step, top))


@seeded_op(limit=0.15)
def perspective_warp(params: Params, size: Size) -> Perspective:
    """View the image at a slant: each corner moves by up to this share of each side.

    `params` holds that share (`amounts`) and a seed for each of N images of this size.
    """
    return Perspective(_slants(params.uniform(8), params.amounts, size.width, size.height))


@compiled
def _slants(draws: np.ndarray, reaches: np.ndarray, width: int, height: int) -> Matrix:
    """Return N×3×3 homographies, each of which maps the corners of an image to four points near them.

    Args:
        draws: 8×N numbers in [0, 1): for the x and the y of each corner, clockwise from the top left.
        reaches: For each image, the share of each side by which a corner may move.
        width: The images' width.
        height: The images' height.
    """
    matrices = np.empty((len(reaches), 3, 3))
    xs = np.empty(4)
    ys = np.empty(4)
    for image, reach in enumerate(reaches):
        for corner, (x, y) in enumerate(((0, 0), (1, 0), (1, 1), (0, 1))):
            xs[corner] = (x + reach * (2 * draws[2 * corner, image] - 1)) * width
            ys[corner] = (y + reach * (2 * draws[2 * corner + 1, image] - 1)) * height

        # The depths of the top right and bottom left corners, relative to the top left's, follow from how far
        # the four are from a parallelogram.
        x_excess = xs[0] - xs[1] + xs[2] - xs[3]
        y_excess = ys[0] - ys[1] + ys[2] - ys[3]
        determinant = (xs[1] - xs[2]) * (ys[3] - ys[2]) - (xs[3] - xs[2]) * (ys[1] - ys[2])
        right_depth = 1 + (x_excess * (ys[3] - ys[2]) - y_excess * (xs[3] - xs[2])) / determinant
        bottom_depth = 1 + (y_excess * (xs[1] - xs[2]) - x_excess * (ys[1] - ys[2])) / determinant

        for row, values in enumerate((xs, ys, np.ones(4))):
            matrices[image, row, 0] = (right_depth * values[1] - values[0]) / width
            matrices[image, row, 1] = (bottom_depth * values[3] - values[0]) / height
            matrices[image, row, 2] = values[0]
    return matrices
