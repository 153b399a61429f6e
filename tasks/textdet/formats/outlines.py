"""What the numbers on a line of coordinates mean, where they could mean two things."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import shapely

from nose_core.base.lines import Line

Reading = Literal["quad", "polygon", "either"]

_FEWEST_THAT_ARE_NO_TEXT = 8  # points; no word is so many numbers
_REACH = 2
_SHARPEST_CORNER = np.radians(40)


def reading_of(numbers: Sequence[float]) -> Reading:
    """Whether more than four points are a polygon, or four corners and then numbers such as a price."""
    points = np.reshape(numbers, (-1, 2))
    first = points[:4]
    is_quad, is_polygon = _is_box(first), shapely.is_valid(shapely.polygons(points))
    quad, length = shapely.polygons(first), np.hypot(*np.ptp(first, axis=0))
    # A polygon's other points lie near its first four: within a few heights, if those already make a box.
    reach = _REACH * (quad.area / length if is_quad else length)
    if (
        len(points) < _FEWEST_THAT_ARE_NO_TEXT
        and quad.exterior.distance(shapely.points(points[4:])).max() > reach
    ):
        return "quad"
    if is_quad == is_polygon:
        return "polygon" if len(points) >= _FEWEST_THAT_ARE_NO_TEXT and not is_quad else "either"
    return "quad" if is_quad else "polygon"


def from_ctw1500(numbers: Sequence[float]) -> list[float] | None:
    """The polygon, if these are CTW1500's: a box, and then 14 points measured from its corner."""
    if len(numbers) != 32:
        return None
    (corner, far), offsets = np.reshape(numbers[:4], (2, 2)), np.reshape(numbers[4:], (14, 2))
    fills_the_box = np.allclose(
        [offsets.min(axis=0), offsets.max(axis=0)], [(0, 0), far - corner], rtol=0, atol=2
    )
    return (corner + offsets).ravel().tolist() if fills_the_box else None


def are_fractions(rows: Sequence[Sequence[float]]) -> bool:
    """Return whether these lines' coordinates are shares of the image's sides, and not pixels."""
    # The first number may be YOLO's class, and its corners may leave the image a little.
    is_small = all(max(map(abs, numbers[1:8])) <= 2 for numbers in rows)
    return is_small and any(number % 1 for numbers in rows for number in numbers[:8])


def refuse_other_meanings(rows: Sequence[tuple[Line, Sequence[float]]]) -> None:
    """Each row is a line's coordinates, and any one number that follows. Only all together decide."""
    if not rows:
        return
    if are_fractions([numbers for _, numbers in rows]):
        raise rows[0][0].error("the coordinates run from 0 to 1; give them in pixels, or in YOLO's format")
    if all(
        len(numbers) == 9 and not numbers[0] % 1 and _is_box(numbers[1:]) and not _is_box(numbers[:8])
        for _, numbers in rows
    ):
        raise rows[0][0].error(
            "the first number seems to be a class; put the corners first, or scale them to 0..1 as in YOLO"
        )


def _is_box(corners: Sequence[float] | np.ndarray) -> bool:
    """Convex, with no corner very sharp or very flat."""
    points = np.reshape(corners, (4, 2)) @ np.array([1, 1j])
    sides = np.roll(points, -1) - points
    turns = np.angle(np.roll(sides, -1) * sides.conj())
    return bool((np.abs(turns * np.sign(turns[0]) - np.pi / 2) < np.pi / 2 - _SHARPEST_CORNER).all())
