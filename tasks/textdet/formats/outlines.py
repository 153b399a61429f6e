"""What the numbers on a line of coordinates mean, where they could mean two things."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import shapely

from nose_core.base.lines import Line

from .lines import QUAD_COORDINATES

Shape = Literal["quad", "polygon", "either"]

_TOO_MANY_POINTS_FOR_TEXT = 8  # After a quad's four points, no word is so many more numbers.
_REACH = 2  # How far a polygon's other points may lie from its first four, in heights or diagonals of those.
_SHARPEST_CORNER = np.radians(40)
_CTW1500_POINTS = 14


def classify_shape(numbers: Sequence[float]) -> Shape:
    """Tell whether the x, y pairs of five or more points are a polygon, or a quad and a numeric text.

    A label line's text may be numbers, such as a price. Return "either" if the geometry allows both.
    """
    points = np.reshape(numbers, (-1, 2))
    starts_with_box = _is_box(points[:4])
    is_valid_polygon = shapely.is_valid(shapely.polygons(points))
    could_be_text = len(points) < _TOO_MANY_POINTS_FOR_TEXT

    if could_be_text and _has_distant_points(points, starts_with_box=starts_with_box):
        return "quad"
    if starts_with_box:
        return "either" if is_valid_polygon else "quad"
    if is_valid_polygon or not could_be_text:
        return "polygon"
    return "either"


def _has_distant_points(points: np.ndarray, *, starts_with_box: bool) -> bool:
    """Return whether any of P×2 points lies too far from the first four to form a polygon with them.

    `starts_with_box` says whether those four make a plausible box by themselves.
    """
    quad = shapely.polygons(points[:4])
    diagonal = np.hypot(*np.ptp(points[:4], axis=0))
    # If the first four already make a box, the others must be within a few of its heights.
    unit = quad.area / diagonal if starts_with_box else diagonal
    distances = quad.exterior.distance(shapely.points(points[4:]))
    return bool(distances.max() > _REACH * unit)


def decode_ctw1500(numbers: Sequence[float]) -> list[float] | None:
    """Return the polygon, if these are CTW1500's numbers: a box, then 14 points measured from its corner."""
    if len(numbers) != 4 + 2 * _CTW1500_POINTS:
        return None
    top_left, bottom_right = np.reshape(numbers[:4], (2, 2))
    offsets = np.reshape(numbers[4:], (_CTW1500_POINTS, 2))
    extent = [offsets.min(axis=0), offsets.max(axis=0)]
    fills_the_box = np.allclose(extent, [(0, 0), bottom_right - top_left], rtol=0, atol=2)
    return (top_left + offsets).ravel().tolist() if fills_the_box else None


def are_relative(rows: Sequence[Sequence[float]]) -> bool:
    """Return whether label lines, each given as its numbers, hold shares of the image and not pixels."""
    # The first number may be YOLO's class, and its corners may leave the image a little.
    are_small = all(max(map(abs, numbers[1:QUAD_COORDINATES])) <= 2 for numbers in rows)
    return are_small and any(number % 1 for numbers in rows for number in numbers[:QUAD_COORDINATES])


def require_pixel_corners(rows: Sequence[tuple[Line, Sequence[float]]]) -> None:
    """Refuse lines that, taken all together, do not start with corners in pixels.

    Each row is a line with its coordinates, and any one number that follows them.
    """
    if not rows:
        return
    first_line, _ = rows[0]
    numbers_by_line = [numbers for _, numbers in rows]
    if are_relative(numbers_by_line):
        raise first_line.error("the coordinates run from 0 to 1; give them in pixels, or in YOLO's format")
    if all(_starts_with_class(numbers) for numbers in numbers_by_line):
        raise first_line.error(
            "the first number seems to be a class; put the corners first, or scale them to 0..1 as in YOLO"
        )


def _starts_with_class(numbers: Sequence[float]) -> bool:
    """Return whether nine numbers read as a class id and four corners, but not as corners and a number."""
    if len(numbers) != 1 + QUAD_COORDINATES or numbers[0] % 1:
        return False
    return _is_box(numbers[1:]) and not _is_box(numbers[:-1])


def _is_box(corners: Sequence[float] | np.ndarray) -> bool:
    """Return whether four corners are convex, with none very sharp or very flat."""
    # As complex numbers, the angle from one side to the next is that of a product.
    points = np.reshape(corners, (4, 2)) @ np.array([1, 1j])
    sides = np.roll(points, -1) - points
    turns = np.angle(np.roll(sides, -1) * sides.conj())
    turns = turns * np.sign(turns[0])  # The corners may go round in either direction.
    right_angle = np.pi / 2
    return bool((np.abs(turns - right_angle) < right_angle - _SHARPEST_CORNER).all())
