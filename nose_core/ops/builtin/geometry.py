"""Ops that move pixels. What they uncover is black."""

import math

import numpy as np

from ...base.polygons import rectangle
from ...base.sample import Size
from ...primitives.geometry import Affine, Perspective, matrix
from ..define import fixed_op, seeded_op
from ..op import BASELINE, Params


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
    """Turn by 0, 90, 180 or 270 degrees about the centre. An image that is not square loses its ends."""
    (width, height), half, gap = size, sum(size) // 2, (size.width - size.height) // 2
    turns = [
        (1, 0, 0, 0, 1, 0),
        (0, -1, half, 1, 0, -gap),
        (-1, 0, width, 0, -1, height),
        (0, 1, gap, -1, 0, half),
    ]
    return Affine(np.array([matrix(*turn) for turn in turns])[(4 * params.uniform(1)[0]).astype(int)])


@fixed_op(limit=0.5, signed=True)
def zoom(amount: float, size: Size) -> Affine:
    """Enlarge or shrink about the centre, by 2 to this power."""
    step = 2**-amount
    return Affine(matrix(step, 0, (1 - step) * size.width / 2, 0, step, (1 - step) * size.height / 2))


@seeded_op(limit=0.15)
def perspective_warp(params: Params, size: Size) -> Perspective:
    """View the image at a slant: each corner moves by up to this share of each side."""
    moves = (params.amounts * (2 * params.uniform(8) - 1)).T.reshape(-1, 4, 2)
    corners = np.ones((len(moves), 3, 4))
    corners[:, :2] = ((rectangle(0, 0, 1, 1) + moves) * size).swapaxes(1, 2)
    # With these weights the other three corners add up to the far one, as the image's own do with 1, 1, −1.
    others = corners[..., [1, 3, 0]]
    right, below, origin = (others * np.linalg.solve(others, corners[..., 2:3]).swapaxes(1, 2)).T
    columns = np.array([(right + origin) / size.width, (below + origin) / size.height, -origin])
    return Perspective((columns / -origin[2]).T)
