"""Polygon geometry, for inner loops where a call into Shapely costs more than the work."""

from collections.abc import Sequence

import numpy as np

from .compiled import compiled


def rectangle(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    """Corners in clockwise order on screen, from the top left."""
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], np.float64)


def padded(polygons: Sequence[np.ndarray]) -> np.ndarray:
    """As one N×P×2 array, in which the shorter ones repeat their last corner."""
    corners = np.arange(max(map(len, polygons), default=4))
    return np.reshape([one[corners.clip(max=len(one) - 1)] for one in polygons], (-1, len(corners), 2))


def project(matrices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """…×2 points under a 3×3 matrix, or under one each. Those beyond its horizon become NaN."""
    moved = matrices[..., 0] * points[..., :1] + matrices[..., 1] * points[..., 1:] + matrices[..., 2]
    return moved[..., :2] / np.where(moved[..., 2:] > 1e-9, moved[..., 2:], np.nan)


def homographies(points: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """The …×3×3 matrices that take P points to …×P×2 others; by least squares, if P is above 4."""
    u, v = np.moveaxis(moved, -1, 0)
    x, y, one, zero, _ = np.broadcast_arrays(*points.T, 1, 0, u)
    for_u = np.stack([x, y, one, zero, zero, zero, -u * x, -u * y], axis=-1)
    for_v = np.stack([zero, zero, zero, x, y, one, -v * x, -v * y], axis=-1)
    system = np.concatenate([for_u, for_v], axis=-2)
    wanted, transposed = np.concatenate([u, v], axis=-1)[..., None], system.swapaxes(-1, -2)
    entries = np.linalg.solve(transposed @ system, transposed @ wanted)[..., 0]
    return np.concatenate([entries, one[..., :1]], axis=-1).reshape(*u.shape[:-1], 3, 3)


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
def clip(polygon: np.ndarray, window: np.ndarray) -> np.ndarray:
    """The part of a polygon inside a convex, clockwise window, by Sutherland and Hodgman's method."""
    for edge in range(len(window)):
        x, y = window[edge - 1, 0], window[edge - 1, 1]
        dx, dy = window[edge, 0] - x, window[edge, 1] - y
        outside = 0
        for i in range(len(polygon)):
            outside += not dx * (polygon[i, 1] - y) - dy * (polygon[i, 0] - x) >= 0
        if not outside:  # as with most edges, which then need no new array
            continue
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
    return polygon


@compiled
def overlap_area(polygon: np.ndarray, window: np.ndarray) -> float:
    return abs(signed_area(clip(polygon, window)))


@compiled
def share_inside(polygons: np.ndarray, window: np.ndarray) -> np.ndarray:
    """For each polygon, the share of its area inside a convex, clockwise window; 0 if it has no area."""
    shares = np.zeros(len(polygons))
    for i in range(len(polygons)):
        area = abs(signed_area(polygons[i]))
        if area > 1e-9:
            shares[i] = overlap_area(polygons[i], window) / area
    return shares
