"""Polygon geometry, for inner loops where a call into Shapely costs more than the work.

A polygon is a P×2 array of (x, y) corners. "Clockwise" is as seen on screen, where y points down.
"""

from collections.abc import Sequence

import numpy as np

from .compiled import compiled, compiled_inline

_EPSILON = 1e-9


def rectangle(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    """Return a rectangle's corners, clockwise from the top left."""
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], np.float64)


def stack_polygons(polygons: Sequence[np.ndarray]) -> np.ndarray:
    """Stack polygons into one N×P×2 array, in which the shorter ones repeat their last corner."""
    corner_count = max(map(len, polygons), default=4)
    indices = np.arange(corner_count)
    rows = [polygon[indices.clip(max=len(polygon) - 1)] for polygon in polygons]
    return np.reshape(rows, (-1, corner_count, 2))


def project(matrices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map …×2 points (x, y) through one 3×3 homography, or through one for each point.

    A point beyond the horizon, whose homogeneous coordinate is not positive, becomes NaN.
    """
    x = points[..., :1]
    y = points[..., 1:]
    homogeneous = matrices[..., 0] * x + matrices[..., 1] * y + matrices[..., 2]
    depth = homogeneous[..., 2:]
    return homogeneous[..., :2] / np.where(depth > _EPSILON, depth, np.nan)


@compiled_inline
def signed_area(polygon: np.ndarray) -> float:
    """Return the area by the shoelace formula. It is positive if the corners run clockwise."""
    total = 0.0
    for i in range(len(polygon)):
        total += polygon[i - 1, 0] * polygon[i, 1] - polygon[i, 0] * polygon[i - 1, 1]
    return total / 2


@compiled_inline
def bounds(polygon: np.ndarray) -> tuple[float, float, float, float]:
    """Return the left, top, right and bottom of the polygon's bounding box."""
    left = top = np.inf
    right = bottom = -np.inf
    for i in range(len(polygon)):
        x = polygon[i, 0]
        y = polygon[i, 1]
        left = min(left, x)
        top = min(top, y)
        right = max(right, x)
        bottom = max(bottom, y)
    return left, top, right, bottom


@compiled
def contains(polygon: np.ndarray, x: float, y: float) -> bool:
    """Return whether the point is inside: whether a ray to its right crosses an odd number of edges."""
    inside = False
    for i in range(len(polygon)):
        x0 = polygon[i - 1, 0]
        y0 = polygon[i - 1, 1]
        x1 = polygon[i, 0]
        y1 = polygon[i, 1]
        edge_spans_y = (y0 > y) != (y1 > y)
        if edge_spans_y:
            crossing_x = x0 + (y - y0) * (x1 - x0) / (y1 - y0)
            if x < crossing_x:
                inside = not inside
    return inside


@compiled
def clip(polygon: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Return the part of a polygon inside a convex, clockwise window, by Sutherland and Hodgman's method."""
    for edge in range(len(window)):
        # The window's edge starts at (x, y) and runs along (dx, dy).
        x = window[edge - 1, 0]
        y = window[edge - 1, 1]
        dx = window[edge, 0] - x
        dy = window[edge, 1] - y

        # A corner's depth is its distance inside the edge, times the edge's length.
        all_inside = True
        for i in range(len(polygon)):
            depth = dx * (polygon[i, 1] - y) - dy * (polygon[i, 0] - x)
            all_inside &= depth >= 0
        if all_inside:  # as for most edges, which then need no new array
            continue

        kept = np.empty((2 * len(polygon), 2))
        count = 0
        for i in range(len(polygon)):
            previous_depth = dx * (polygon[i - 1, 1] - y) - dy * (polygon[i - 1, 0] - x)
            depth = dx * (polygon[i, 1] - y) - dy * (polygon[i, 0] - x)
            crosses_edge = (previous_depth < 0) != (depth < 0)
            if crosses_edge:
                fraction = previous_depth / (previous_depth - depth)
                kept[count, 0] = polygon[i - 1, 0] + fraction * (polygon[i, 0] - polygon[i - 1, 0])
                kept[count, 1] = polygon[i - 1, 1] + fraction * (polygon[i, 1] - polygon[i - 1, 1])
                count += 1
            if depth >= 0:
                kept[count, 0] = polygon[i, 0]
                kept[count, 1] = polygon[i, 1]
                count += 1
        polygon = kept[:count]
    return polygon


@compiled
def overlap_area(polygon: np.ndarray, window: np.ndarray) -> float:
    """Return the area of the polygon that lies inside a convex, clockwise window."""
    return abs(signed_area(clip(polygon, window)))


@compiled
def share_inside(polygons: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Return the fraction of each polygon's area inside a convex, clockwise window; 0 if it has no area."""
    shares = np.zeros(len(polygons))
    for i in range(len(polygons)):
        area = abs(signed_area(polygons[i]))
        if area > _EPSILON:
            shares[i] = overlap_area(polygons[i], window) / area
    return shares
