"""One image's labelled boxes, and its detected ones."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import shapely
from numpy.typing import ArrayLike

from nose_core.base.errors import NoseError

Protocol = Literal["ic15", "mlt"]
DONT_CARE = "###"
_EXACTLY, _NEARLY = 0.01, 1.0  # pixels


class Boxes:
    """From N×4×2 or N×8 corners, or from a list of polygons with any number of points each."""

    def __init__(self, polygons: Any) -> None:
        self.outlines: dict[int, np.ndarray] = {}  # of the boxes that `quads` only approximates
        try:
            points = [np.asarray(polygon, np.float64) for polygon in polygons]
            points = [each.reshape(-1, 2) if each.ndim == 1 else each for each in points]
            usable = all(each.shape[1:] == (2,) and len(each) > 2 for each in points)
        except (TypeError, ValueError):
            usable = False
        if not usable or (points and not np.isfinite(np.concatenate(points)).all()):
            raise NoseError("boxes must be finite, and N×4×2, N×8, or polygons of at least three points each")
        for index, polygon in enumerate(points):
            if len(polygon) == 4:
                continue
            if (quad := _corners(polygon, _EXACTLY)) is None:
                self.outlines[index], quad = polygon, _corners(polygon, _NEARLY)
            points[index] = _rectangle_around(polygon) if quad is None else quad
        self.quads = np.array(points).reshape(-1, 4, 2)

    def polygons(self) -> np.ndarray:
        """N×P×2, to draw. The shorter ones repeat their last point."""
        shapes = [self.outlines.get(index, quad) for index, quad in enumerate(self.quads)]
        most = max(map(len, shapes), default=4)
        return np.reshape(
            [shape[np.arange(most).clip(max=len(shape) - 1)] for shape in shapes], (-1, most, 2)
        )


class Labels(Boxes):
    """With their don't-care flags and, for MLT, their scripts."""

    def __init__(self, polygons: Any, ignore: ArrayLike | None = None, scripts: Sequence[str] = ()) -> None:
        super().__init__(polygons)
        self.ignore = np.zeros(len(self.quads), bool) if ignore is None else np.asarray(ignore, bool)
        self.scripts = tuple(scripts)
        if self.ignore.shape != (len(self.quads),) or len(self.scripts) not in (0, len(self.quads)):
            raise NoseError(
                f"give one ignore flag, and one script if any, for each of {len(self.quads)} quads"
            )

    def content(self) -> bytes:
        return b"".join(part.tobytes() for part in (self.quads, self.ignore, *self.outlines.values()))


class Detections(Boxes):
    """With or without confidences."""

    def __init__(self, polygons: Any, confidences: ArrayLike | None = None) -> None:
        super().__init__(polygons)
        self.confidences = None if confidences is None else np.asarray(confidences, np.float64)
        if self.confidences is not None and (
            self.confidences.shape != (len(self.quads),) or not np.isfinite(self.confidences).all()
        ):
            raise NoseError(f"give one finite confidence for each of {len(self.quads)} quads")


def _corners(polygon: np.ndarray, tolerance: float) -> np.ndarray | None:
    """Four of its points, in their order, if all the others lie along the sides between them."""
    outline = shapely.linestrings(np.vstack([polygon, polygon[:1]]))
    kept = shapely.get_coordinates(shapely.simplify(outline, tolerance, preserve_topology=False))[:-1]
    if len(kept) > 4:  # simplifying keeps the first point, though it may be no corner
        chords = shapely.linestrings(np.stack([np.roll(kept, 1, axis=0), np.roll(kept, -1, axis=0)], axis=1))
        kept = kept[shapely.distance(shapely.points(kept), chords) > tolerance]
    if len(kept) != 4:
        return None
    strays = shapely.distance(shapely.points(polygon), shapely.linearrings(kept)) > tolerance
    return None if strays.any() else kept


def _rectangle_around(polygon: np.ndarray) -> np.ndarray:
    corners = shapely.get_coordinates(shapely.oriented_envelope(shapely.multipoints(polygon)))
    return np.resize(corners, (4, 2))  # points in one line give only its ends
