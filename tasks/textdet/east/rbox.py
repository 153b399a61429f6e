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
GEOMETRY_CHANNELS = 5
ANGLE = 4  # the index of the angle's channel
_SHRINK_RATIO = 0.3  # from the EAST paper


class Rectangles(NamedTuple):
    """N rotated rectangles."""

    centres: np.ndarray  # N×2
    sizes: np.ndarray  # N×2, width and height
    angles: np.ndarray  # N, in [−45°, 45°)


def map_shape(height: int, width: int) -> tuple[int, int]:
    """Return the rows and columns of EAST's output maps, which have a cell for each 4×4 input pixels."""
    # Not -(-side // STRIDE): exported to ONNX, a negative quotient is rounded towards zero.
    rows = (height + STRIDE - 1) // STRIDE
    columns = (width + STRIDE - 1) // STRIDE
    return rows, columns


def as_complex(points: np.ndarray) -> np.ndarray:
    """Convert …×2 points to the complex numbers x + iy, which a multiplication rotates."""
    return points[..., 0] + 1j * points[..., 1]


def as_pairs(points: np.ndarray) -> np.ndarray:
    """Convert the complex numbers x + iy to …×2 points."""
    return np.stack([points.real, points.imag], axis=-1)


def fit_rectangles(polygons: np.ndarray) -> Rectangles:
    """Return the smallest rectangle around each of N×P×2 polygons, whatever the order of its points."""
    points = np.sort(as_complex(polygons), axis=1)

    # One side of that rectangle runs through two of the points, so each pair gives a candidate angle.
    first, second = np.triu_indices(points.shape[1], 1)
    directions = -np.angle(points[:, second] - points[:, first])
    angles = (directions + np.pi / 4) % (np.pi / 2) - np.pi / 4

    # Rotate each polygon level by each of its candidates, and measure the upright box around it.
    levelled = points[:, None] * np.exp(1j * angles)[..., None]
    top_lefts = levelled.real.min(axis=2) + 1j * levelled.imag.min(axis=2)
    bottom_rights = levelled.real.max(axis=2) + 1j * levelled.imag.max(axis=2)
    sizes = bottom_rights - top_lefts
    areas = sizes.real * sizes.imag

    smallest = (np.arange(len(points)), areas.argmin(axis=1))
    levelled_centres = top_lefts[smallest] + sizes[smallest] / 2
    centres = levelled_centres * np.exp(-1j * angles[smallest])
    return Rectangles(as_pairs(centres), as_pairs(sizes[smallest]), angles[smallest])


@compiled
def decode_cell(geometry: np.ndarray, row: int, column: int, out: np.ndarray) -> None:
    """Write to `out` the 4×2 corners of the box that one cell of EAST's 5×H×W geometry map predicts.

    The corners are in input pixels, clockwise from the top left.
    """
    top, right, bottom, left, angle = geometry[:, row, column]
    cos = math.cos(angle)
    sin = math.sin(angle)
    offsets = ((-left, -top), (right, -top), (right, bottom), (-left, bottom))
    for corner, (x, y) in enumerate(offsets):
        out[corner, 0] = STRIDE * column + (x * cos + y * sin)
        out[corner, 1] = STRIDE * row + (y * cos - x * sin)


@compiled
def cells_inside(quad: np.ndarray, rows: int, columns: int) -> list[tuple[int, int]]:
    """Return the (row, column) of each cell of a `rows`×`columns` map that lies inside a 4×2 quad.

    The quad is in input pixels, in which cells are `STRIDE` apart. A quad too thin to hold any cell gets the
    one nearest its centre, if that is on the map.
    """
    left, top, right, bottom = bounds(quad)
    first_row = max(0, int(top // STRIDE))
    end_row = min(rows, int(bottom // STRIDE) + 1)
    first_column = max(0, int(left // STRIDE))
    end_column = min(columns, int(right // STRIDE) + 1)

    cells = []
    for row in range(first_row, end_row):
        for column in range(first_column, end_column):
            if contains(quad, float(column * STRIDE), float(row * STRIDE)):
                cells.append((row, column))
    if len(cells) == 0:
        centre_x = (quad[0, 0] + quad[1, 0] + quad[2, 0] + quad[3, 0]) / 4
        centre_y = (quad[0, 1] + quad[1, 1] + quad[2, 1] + quad[3, 1]) / 4
        row = round(centre_y / STRIDE)
        column = round(centre_x / STRIDE)
        if 0 <= row < rows and 0 <= column < columns:
            cells.append((row, column))
    return cells


@compiled
def shrink(quad: np.ndarray) -> np.ndarray:
    """Return a word's core: its 4×2 quad, shrunk as EAST does to mark the cells that count as text.

    Each corner moves inward along both of its edges, by 0.3 of the shorter one's length.
    """
    core = np.empty((4, 2))
    lengths = np.empty(4)  # edge i runs from corner i to the next
    for start in range(4):
        end = (start + 1) % 4
        core[start, 0] = quad[start, 0]
        core[start, 1] = quad[start, 1]
        lengths[start] = math.hypot(quad[start, 0] - quad[end, 0], quad[start, 1] - quad[end, 1])

    # The longer pair of opposite edges is shrunk first.
    even_edges_are_longer = lengths[0] + lengths[2] >= lengths[1] + lengths[3]
    edge_order = (0, 2, 1, 3) if even_edges_are_longer else (1, 3, 0, 2)
    for start in edge_order:
        end = (start + 1) % 4
        dx = core[end, 0] - core[start, 0]
        dy = core[end, 1] - core[start, 1]
        length = max(math.hypot(dx, dy), 1e-9)
        for corner, ratio in ((start, _SHRINK_RATIO), (end, -_SHRINK_RATIO)):
            step = ratio * min(lengths[corner - 1], lengths[corner])
            core[corner, 0] += step * (dx / length)
            core[corner, 1] += step * (dy / length)
    return core
