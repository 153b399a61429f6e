"""The loops that take points and polygons along a `Trace`. `trace_steps.py` describes its steps."""

import numpy as np

from ..base.compiled import compiled, compiled_inline
from ..base.polygons import bounds, clip, overlap_area, signed_area
from .trace_steps import FRAME, HIDDEN, NUDGE, box_of

Box = tuple[float, float, float, float]  # left, top, right and bottom


@compiled_inline
def _project(matrix: np.ndarray, x: float, y: float) -> tuple[float, float]:
    """Return the point (x, y) mapped by a 3×3 homography, or NaNs if it lies beyond the horizon."""
    depth = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2]
    if not depth > 1e-9:
        return np.nan, np.nan
    new_x = matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2]
    new_y = matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2]
    return new_x / depth, new_y / depth


@compiled
def move_points(
    points: np.ndarray, rows: np.ndarray, forward: np.ndarray, steps: np.ndarray, shown: np.ndarray
) -> None:
    """Move points, in place, through one augmentation step of their images.

    Args:
        points: P×2 points.
        rows: The index of each point's image, among N.
        forward: Each image's matrix from points before the step to points after it, as N×3×3.
        steps: Each image's record of the step, whose `FRAME` is the image's bounds afterwards and whose
            `HIDDEN` is a box that it erases.
        shown: P flags, which are cleared for the points that leave those bounds or are erased.
    """
    for i, row in enumerate(rows):
        x, y = _project(forward[row], points[i, 0], points[i, 1])
        points[i, 0] = x
        points[i, 1] = y
        left, top, right, bottom = box_of(steps[row], FRAME)
        shown[i] &= left - NUDGE <= x <= right + NUDGE and top - NUDGE <= y <= bottom + NUDGE
        left, top, right, bottom = box_of(steps[row], HIDDEN)
        shown[i] &= not (left <= x < right and top <= y < bottom)


@compiled
def _corners(box: Box) -> np.ndarray:
    """Return the 4×2 corners, clockwise from the top left, of a box given as left, top, right and bottom."""
    left, top, right, bottom = box
    return np.array(((left, top), (right, top), (right, bottom), (left, bottom)))


@compiled
def move_polygons(  # noqa: PLR0917
    polygons: np.ndarray,
    rows: np.ndarray,
    forward: np.ndarray,
    steps: np.ndarray,
    acting: np.ndarray,
    start: int,
    end: int,
    shares: np.ndarray,
) -> np.ndarray:
    """Move polygons through a run of their images' augmentation steps, clipping them to the bounds of each.

    Args:
        polygons: M×P×2 corners, which are overwritten.
        rows: The index of each polygon's image, among N.
        forward: N×K×3×3: for each image and step, the matrix from points before it to points after it.
        steps: N×K records of the steps, whose `FRAME` is the image's bounds afterwards and whose `HIDDEN` is
            a box that it erases.
        acting: N×K flags. A step without one is skipped.
        start: The first step of the run.
        end: The step after its last.
        shares: 2×M, updated in place: the share of each polygon not yet cut off, and the share not erased.

    Returns:
        The M polygons, each padded to the same length by repeating its last corner. A lost one is all zeros.
    """
    moved = []
    most_corners = polygons.shape[1]
    for i, row in enumerate(rows):
        polygon = polygons[i]
        for step in range(start, end):
            if not acting[row, step] or shares[0, i] == 0:
                continue
            polygon, uncut, unhidden = _take_step(polygon, forward[row, step], steps[row, step])
            if step == 0 and uncut > 0:  # Labels may overhang the image, which is no reason to give them up.
                uncut = 1
            shares[0, i] *= uncut
            shares[1, i] *= unhidden
        moved.append(polygon)
        most_corners = max(most_corners, len(polygon))

    results = np.zeros((len(polygons), most_corners, 2))
    for i, polygon in enumerate(moved):
        if shares[0, i]:
            _copy_padded(polygon, results[i])
    return results


@compiled_inline
def _take_step(polygon: np.ndarray, forward: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Move a polygon, in place, by the 3×3 matrix `forward`, and clip it to the frame of that `step`.

    Returns:
        The clipped polygon, the share of its area that was not cut off, and the share of that not hidden.
    """
    for k in range(len(polygon)):
        polygon[k, 0], polygon[k, 1] = _project(forward, polygon[k, 0], polygon[k, 1])
    left, top, right, bottom = bounds(polygon)
    whole_area = abs(signed_area(polygon))
    frame = box_of(step, FRAME)
    if not whole_area > 0 or right <= frame[0] or bottom <= frame[1] or left >= frame[2] or top >= frame[3]:
        return polygon, 0.0, 1.0

    area = whole_area
    if left < frame[0] or top < frame[1] or right > frame[2] or bottom > frame[3]:
        polygon = clip(polygon, _corners(frame))
        area = abs(signed_area(polygon))

    unhidden = 1.0
    hidden = box_of(step, HIDDEN)
    overlaps_in_x = max(left, hidden[0]) < min(right, hidden[2])
    overlaps_in_y = max(top, hidden[1]) < min(bottom, hidden[3])
    if area > 0 and overlaps_in_x and overlaps_in_y:
        unhidden -= overlap_area(polygon, _corners(hidden)) / area
    return polygon, area / whole_area, unhidden


@compiled_inline
def _copy_padded(polygon: np.ndarray, out: np.ndarray) -> None:
    """Copy a polygon, and repeat its last corner to fill `out`."""
    for k in range(len(out)):
        corner = min(k, len(polygon) - 1)
        out[k, 0] = polygon[corner, 0]
        out[k, 1] = polygon[corner, 1]


@compiled
def measure(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounding boxes (M×4: left, top, right and bottom) and the areas of M×P×2 polygons."""
    boxes = np.empty((len(polygons), 4))
    areas = np.empty(len(polygons))
    for i in range(len(polygons)):
        boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3] = bounds(polygons[i])
        areas[i] = abs(signed_area(polygons[i]))
    return boxes, areas
