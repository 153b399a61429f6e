"""Ops that move pixels. What they uncover is black."""

import math

from ...base.sample import Size
from ...primitives.geometry import Affine, matrix
from ..define import fixed_op
from ..op import BASELINE


@fixed_op(limit=0.3, signed=True)
def shear_x(amount: float, size: Size) -> Affine:
    """Slide each row sideways in proportion to its height."""
    return Affine(matrix(1, amount, 0, 0, 1, 0))


@fixed_op(limit=0.3, signed=True)
def shear_y(amount: float, size: Size) -> Affine:
    """Slide each column up or down in proportion to its distance from the left."""
    return Affine(matrix(1, 0, 0, amount, 1, 0))


@fixed_op(limit=150 / 331, signed=True)
def translate_x(amount: float, size: Size) -> Affine:
    """Shift sideways by a share of the width, in whole pixels."""
    return Affine(matrix(1, 0, int(amount * size.width), 0, 1, 0))


@fixed_op(limit=150 / 331, signed=True)
def translate_y(amount: float, size: Size) -> Affine:
    """Shift up or down by a share of the height, in whole pixels."""
    return Affine(matrix(1, 0, 0, 0, 1, int(amount * size.height)))


@fixed_op(limit=30, signed=True)
def rotate(degrees: float, size: Size) -> Affine:
    """Turn about the centre, by degrees counter-clockwise."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    x, y = size.width / 2, size.height / 2
    return Affine(matrix(1, 0, x, 0, 1, y) @ matrix(cos, -sin, 0, sin, cos, 0) @ matrix(1, 0, -x, 0, 1, -y))


@fixed_op(category=BASELINE, probability=0.5)
def flip(amount: float, size: Size) -> Affine:
    """Mirror half of the images, left to right."""
    return Affine(matrix(-1, 0, size.width, 0, 1, 0))
