"""Rotated rectangles, and the grid of cells that predicts them.

An angle is in radians, positive counter-clockwise on screen. The geometry of a cell is five numbers: its
distances to the top, right, bottom and left sides of its rectangle, in input pixels, and the angle.
"""

import math
from typing import NamedTuple

import numpy as np

from nose_core.base.compiled import compiled
from nose_core.base.polygons import bounds, contains

STRIDE = 4  # cell (row, column) stands at the input point (4 × column, 4 × row)


class Rectangles(NamedTuple):
    centres: np.ndarray  # N×2
    sizes: np.ndarray  # N×2, width and height
    angles: np.ndarray  # N, in [−45°, 45°)


def map_shape(height: int, width: int) -> tuple[int, int]:
    """The rows and columns of cells that cover an image."""
    # Not -(-side // STRIDE): exported to ONNX, a negative quotient is rounded towards zero.
    return (height + STRIDE - 1) // STRIDE, (width + STRIDE - 1) // STRIDE


def fit_rectangles(polygons: np.ndarray) -> Rectangles:
    """The smallest rectangle around each of N×P×2 polygons, whatever the order of its points."""
    points = np.sort(polygons[..., 0] + 1j * polygons[..., 1], axis=1)
    # One side of that rectangle runs through two of the points.
    first, second = np.triu_indices(points.shape[1], 1)
    angles = (-np.angle(points[:, second] - points[:, first]) + np.pi / 4) % (np.pi / 2) - np.pi / 4
    levelled = points[:, None] * np.exp(1j * angles)[..., None]
    low = levelled.real.min(axis=2) + 1j * levelled.imag.min(axis=2)
    sizes = levelled.real.max(axis=2) + 1j * levelled.imag.max(axis=2) - low
    best = np.arange(len(points)), (sizes.real * sizes.imag).argmin(axis=1)
    centres = (low[best] + sizes[best] / 2) * np.exp(-1j * angles[best])
    return Rectangles(_as_pairs(centres), _as_pairs(sizes[best]), angles[best])


def _as_pairs(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], axis=-1)


@compiled
def rectangle_at(geometry: np.ndarray, row: int, column: int, corners: np.ndarray) -> None:
    """Fill in the `corners`, clockwise from the top left, that this cell of a 5×H×W geometry stands for."""
    top, right, bottom, left, angle = geometry[:, row, column]
    cos, sin = math.cos(angle), math.sin(angle)
    for corner, (x, y) in enumerate(((-left, -top), (right, -top), (right, bottom), (-left, bottom))):
        corners[corner, 0] = STRIDE * column + (x * cos + y * sin)
        corners[corner, 1] = STRIDE * row + (y * cos - x * sin)


@compiled
def cells_inside(quad: np.ndarray, rows: int, columns: int) -> list[tuple[int, int]]:
    """The row and column of each cell inside a quad. One too thin to hold any gets the nearest cell."""
    left, top, right, bottom = bounds(quad)
    cells = []
    for row in range(max(0, int(top // STRIDE)), min(rows, int(bottom // STRIDE) + 1)):
        for column in range(max(0, int(left // STRIDE)), min(columns, int(right // STRIDE) + 1)):
            if contains(quad, float(column * STRIDE), float(row * STRIDE)):
                cells.append((row, column))
    if len(cells) == 0:
        row = round((quad[0, 1] + quad[1, 1] + quad[2, 1] + quad[3, 1]) / 4 / STRIDE)
        column = round((quad[0, 0] + quad[1, 0] + quad[2, 0] + quad[3, 0]) / 4 / STRIDE)
        if 0 <= row < rows and 0 <= column < columns:
            cells.append((row, column))
    return cells


@compiled
def shrink(quad: np.ndarray) -> np.ndarray:
    """A word's core: each corner moves along both its edges by 0.3 of the shorter, longer edges first."""
    core, lengths = np.empty((4, 2)), np.empty(4)
    for i in range(4):
        core[i, 0], core[i, 1] = quad[i, 0], quad[i, 1]
        lengths[i] = math.hypot(quad[i, 0] - quad[i - 3, 0], quad[i, 1] - quad[i - 3, 1])
    for start in (0, 2, 1, 3) if lengths[0] + lengths[2] >= lengths[1] + lengths[3] else (1, 3, 0, 2):
        end = (start + 1) % 4
        x, y = core[end, 0] - core[start, 0], core[end, 1] - core[start, 1]
        length = max(math.hypot(x, y), 1e-9)
        for corner, share in ((start, 0.3), (end, -0.3)):
            reach = share * min(lengths[corner - 1], lengths[corner])
            core[corner, 0] += reach * (x / length)
            core[corner, 1] += reach * (y / length)
    return core
