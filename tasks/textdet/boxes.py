"""One image's labelled boxes, and its detected ones."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike

from nose_core.base.errors import NoseError

IcdarProtocol = Literal["ic15", "mlt"]  # the competition whose scoring rules and result format apply
DONT_CARE = "###"

# How far, in pixels, a polygon's points may lie from a quad for it to count as exactly, or nearly, that quad.
_EXACT_TOLERANCE = 0.01
_NEAR_TOLERANCE = 1.0


class Boxes:
    """One image's boxes, as quads, with the outlines of those that are not quadrilaterals.

    Args:
        polygons: N×4×2 or N×8 corners, or a list of polygons with three or more points each.

    Attributes:
        quads: The N×4×2 corners, as (x, y) in pixels.
        outlines: By index, the P×2 points of each box that its quad only approximates.
    """

    def __init__(self, polygons: Iterable[ArrayLike]) -> None:
        self.outlines: dict[int, np.ndarray] = {}
        quads = []
        for index, polygon in enumerate(_checked_polygons(polygons)):
            quad = _as_quad(polygon)
            if quad is None:
                self.outlines[index] = polygon
                quad = _approximate_quad(polygon)
            quads.append(quad)
        self.quads = np.array(quads).reshape(-1, 4, 2)

    def polygons(self) -> np.ndarray:
        """Return each box's outline or quad in one N×P×2 array. Shorter ones repeat their last point."""
        from nose_core.base.polygons import stack_polygons  # this loads Numba, which scoring does without

        return stack_polygons([self.outlines.get(index, quad) for index, quad in enumerate(self.quads)])


class Labels(Boxes):
    """One image's ground truth.

    Args:
        polygons: N×4×2 or N×8 corners, or a list of polygons with three or more points each.
        ignore: A flag for each box, which is true if it is don't-care. By default, every box counts.
        scripts: For MLT, the script of each box, such as "Latin".

    Attributes:
        quads: The N×4×2 corners, as (x, y) in pixels. Other polygons are approximated by quads here, but
            are scored by their own outlines.
        ignore: The N don't-care flags.
        scripts: The N scripts, or an empty tuple.

    Raises:
        NoseError: If a polygon is malformed or not finite, or there is not one flag or script for each.

    Examples:
        >>> Labels([[0, 0, 100, 0, 100, 30, 0, 30]], ignore=[False]).quads.shape
        (1, 4, 2)
    """

    def __init__(
        self, polygons: Iterable[ArrayLike], ignore: ArrayLike | None = None, scripts: Sequence[str] = ()
    ) -> None:
        super().__init__(polygons)
        count = len(self.quads)
        self.ignore = np.zeros(count, bool) if ignore is None else np.asarray(ignore, bool)
        self.scripts = tuple(scripts)
        if self.ignore.shape != (count,) or len(self.scripts) not in (0, count):
            raise NoseError(f"give one ignore flag, and one script if any, for each of {count} quads")

    def to_bytes(self) -> bytes:
        """Return the boxes and their flags as bytes, to compare or to hash."""
        arrays = (self.quads, self.ignore, *self.outlines.values())
        return b"".join(array.tobytes() for array in arrays)


class Detections(Boxes):
    """The boxes that a detector found in one image.

    Args:
        polygons: N×4×2 or N×8 corners, or a list of polygons with three or more points each.
        confidences: A finite number for each box, if the detector gives any.

    Attributes:
        quads: The N×4×2 corners, as (x, y) in pixels. Other polygons are approximated by quads here, but
            are scored by their own outlines.
        confidences: The N confidences, or None.

    Raises:
        NoseError: If a polygon is malformed or not finite, or there is not one finite confidence for each.

    Examples:
        >>> Detections([[0, 0, 100, 0, 100, 30, 0, 30]], confidences=[0.9]).confidences
        array([0.9])
    """

    def __init__(self, polygons: Iterable[ArrayLike], confidences: ArrayLike | None = None) -> None:
        super().__init__(polygons)
        self.confidences: np.ndarray | None = None
        if confidences is not None:
            count = len(self.quads)
            self.confidences = np.asarray(confidences, np.float64)
            if self.confidences.shape != (count,) or not np.isfinite(self.confidences).all():
                raise NoseError(f"give one finite confidence for each of {count} quads")


class Outcome(NamedTuple):
    """One image's labels and detections."""

    name: str
    labels: Labels
    detections: Detections
    read_image: Callable[[], np.ndarray] | None = None  # reads it, which is done only if a report shows it


def _checked_polygons(polygons: Iterable[ArrayLike]) -> list[np.ndarray]:
    """Return each polygon as a P×2 array, or refuse them if any is malformed or not finite."""
    try:
        arrays = [_as_points(polygon) for polygon in polygons]
        well_formed = all(points.shape[1:] == (2,) and len(points) >= 3 for points in arrays)
    except (TypeError, ValueError):
        well_formed = False
    if not well_formed or (arrays and not np.isfinite(np.concatenate(arrays)).all()):
        raise NoseError("boxes must be finite, and N×4×2, N×8, or polygons of at least three points each")
    return arrays


def _as_points(polygon: ArrayLike) -> np.ndarray:
    """Convert a polygon to an array of floats, reshaping a flat list x1, y1, x2, y2, ... to P×2."""
    points = np.asarray(polygon, np.float64)
    return points.reshape(-1, 2) if points.ndim == 1 else points


def _as_quad(polygon: np.ndarray) -> np.ndarray | None:
    """Return the corners of a polygon that is exactly a quadrilateral, or else None."""
    if len(polygon) == 4:
        return polygon
    return _find_corners(polygon, _EXACT_TOLERANCE)


def _approximate_quad(polygon: np.ndarray) -> np.ndarray:
    """Return the corners of a polygon that is nearly a quadrilateral, or else its smallest rectangle."""
    corners = _find_corners(polygon, _NEAR_TOLERANCE)
    if corners is not None:
        return corners
    rectangle = shapely.oriented_envelope(shapely.multipoints(polygon))
    # Points in one line give only its two ends, which resizing repeats.
    return np.resize(shapely.get_coordinates(rectangle), (4, 2))


def _find_corners(polygon: np.ndarray, tolerance: float) -> np.ndarray | None:
    """Return the four corners of a P×2 polygon that is a quadrilateral, or else None.

    Its other points must lie within `tolerance` pixels of the sides between those corners.
    """
    closed = shapely.linestrings(np.vstack([polygon, polygon[:1]]))
    simplified = shapely.simplify(closed, tolerance, preserve_topology=False)
    corners = shapely.get_coordinates(simplified)[:-1]
    if len(corners) > 4:
        # Simplifying always keeps the first point. Drop any that is in line with its two neighbours.
        previous = np.roll(corners, 1, axis=0)
        following = np.roll(corners, -1, axis=0)
        chords = shapely.linestrings(np.stack([previous, following], axis=1))
        corners = corners[shapely.distance(shapely.points(corners), chords) > tolerance]
    if len(corners) != 4:
        return None
    distances = shapely.distance(shapely.points(polygon), shapely.linearrings(corners))
    if (distances > tolerance).any():
        return None
    return corners
