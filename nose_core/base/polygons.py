"""Compiled polygon geometry, for inner loops where a call into Shapely costs more than the work."""

import numpy as np

from .compiled import compiled


def rectangle(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    """Corners in clockwise order on screen, from the top left."""
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], np.float64)


@compiled
def signed_area(polygon: np.ndarray) -> float:
    """Positive where the corners run clockwise on screen."""
    total = 0.0
    for i in range(len(polygon)):
        total += polygon[i - 1, 0] * polygon[i, 1] - polygon[i, 0] * polygon[i - 1, 1]
    return total / 2


@compiled
def bounds(polygon: np.ndarray) -> tuple[float, float, float, float]:
    """Left, top, right and bottom."""
    left, top, right, bottom = np.inf, np.inf, -np.inf, -np.inf
    for i in range(len(polygon)):
        x, y = polygon[i, 0], polygon[i, 1]
        left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    return left, top, right, bottom


@compiled
def contains(polygon: np.ndarray, x: float, y: float) -> bool:
    """By the even-odd rule."""
    inside = False
    for i in range(len(polygon)):
        x0, y0, x1, y1 = polygon[i - 1, 0], polygon[i - 1, 1], polygon[i, 0], polygon[i, 1]
        if (y0 > y) != (y1 > y) and x < x0 + (y - y0) * (x1 - x0) / (y1 - y0):
            inside = not inside
    return inside


@compiled
def overlap_area(polygon: np.ndarray, window: np.ndarray) -> float:
    """The area of a polygon inside a convex, clockwise window (Sutherland–Hodgman clipping)."""
    for edge in range(len(window)):
        x, y = window[edge - 1, 0], window[edge - 1, 1]
        dx, dy = window[edge, 0] - x, window[edge, 1] - y
        kept, count = np.empty((2 * len(polygon), 2)), 0
        for i in range(len(polygon)):
            depth_before = dx * (polygon[i - 1, 1] - y) - dy * (polygon[i - 1, 0] - x)
            depth = dx * (polygon[i, 1] - y) - dy * (polygon[i, 0] - x)
            if (depth_before < 0) != (depth < 0):
                along = depth_before / (depth_before - depth)
                for axis in range(2):
                    kept[count, axis] = polygon[i - 1, axis] + along * (
                        polygon[i, axis] - polygon[i - 1, axis]
                    )
                count += 1
            if depth >= 0:
                kept[count, 0], kept[count, 1] = polygon[i, 0], polygon[i, 1]
                count += 1
        polygon = kept[:count]
    return abs(signed_area(polygon))


@compiled
def share_inside(polygons: np.ndarray, window: np.ndarray) -> np.ndarray:
    """For each polygon, the share of its area inside a convex, clockwise window; 0 if it has no area."""
    shares = np.zeros(len(polygons))
    for i in range(len(polygons)):
        area = abs(signed_area(polygons[i]))
        if area > 1e-9:
            shares[i] = overlap_area(polygons[i], window) / area
    return shares
