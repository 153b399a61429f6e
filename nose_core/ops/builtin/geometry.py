"""Ops that move pixels. What they uncover is black.

Each matrix maps output points to the source points that they show, and so is the inverse of the movement.
"""

import math

import numpy as np

from ...base.polygons import rectangle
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
    offsets = params.amounts * (2 * params.uniform(8) - 1)  # 8×N: an x and a y for each corner
    corners = (rectangle(0, 0, 1, 1) + offsets.T.reshape(-1, 4, 2)) * size
    return Perspective(_homographies_to(corners, size))


def _homographies_to(corners: np.ndarray, size: Size) -> Matrix:
    """Return N×3×3 homographies, each of which maps the corners of an image of `size` to four new points.

    `corners` holds those points as N×4×2, clockwise from the top left.
    """
    points = np.ones((len(corners), 3, 4))  # homogeneous, with a column for each corner
    points[:, :2] = corners.swapaxes(1, 2)
    bottom_right = points[..., 2:3]
    others = points[..., [1, 3, 0]]
    # With these weights the other three corners add up to the far one, as the image's own do with 1, 1, −1.
    weights = np.linalg.solve(others, bottom_right)
    top_right, bottom_left, top_left = (others * weights.swapaxes(1, 2)).T  # each 3×N
    x_column = (top_right + top_left) / size.width
    y_column = (bottom_left + top_left) / size.height
    columns = np.array([x_column, y_column, -top_left])
    return (columns / -top_left[2]).T  # scaled so that the last entry is 1
