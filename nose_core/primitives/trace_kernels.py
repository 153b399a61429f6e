"""The loops behind `Trace`, over points, polygons and a mask's pixels."""

import numpy as np

from ..base.compiled import compiled
from ..base.polygons import bounds, clip, overlap_area, signed_area

# A step is a row of numbers: a matrix from output points to source points, the frame outside which nothing
# is left, and a box that is then hidden. Boxes are left, top, right and bottom.
SOURCE, FRAME, HIDDEN = slice(0, 9), slice(9, 13), slice(13, 17)
_NUDGE = 1e-6  # so that a point on the line between two pixels reads the second, whatever the rounding


@compiled
def _projected(matrix: np.ndarray, x: float, y: float) -> tuple[float, float]:
    depth = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2]
    if not depth > 1e-9:
        return np.nan, np.nan
    across, down = matrix[0, 0] * x + matrix[0, 1] * y, matrix[1, 0] * x + matrix[1, 1] * y
    return (across + matrix[0, 2]) / depth, (down + matrix[1, 2]) / depth


@compiled
def move_points(
    points: np.ndarray, rows: np.ndarray, forward: np.ndarray, steps: np.ndarray, shown: np.ndarray
) -> None:
    for i, row in enumerate(rows):
        points[i, 0], points[i, 1] = x, y = _projected(forward[row], points[i, 0], points[i, 1])
        left, top, right, bottom = steps[row, FRAME]
        shown[i] &= left - _NUDGE <= x <= right + _NUDGE and top - _NUDGE <= y <= bottom + _NUDGE
        left, top, right, bottom = steps[row, HIDDEN]
        shown[i] &= not (left <= x < right and top <= y < bottom)


@compiled
def _corners(box: np.ndarray) -> np.ndarray:
    return np.array([[box[0], box[1]], [box[2], box[1]], [box[2], box[3]], [box[0], box[3]]])


@compiled
def move_polygons(
    polygons: np.ndarray, rows: np.ndarray, forward: np.ndarray, steps: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """One step, in place but for the clipping, which may add corners. `shares` gathers uncut and unhidden."""
    clipped, most = {}, polygons.shape[1]
    for i, row in enumerate(rows):
        if shares[0, i] == 0:
            continue
        polygon, frame, hidden = polygons[i], steps[row, FRAME], steps[row, HIDDEN]
        for k in range(len(polygon)):
            polygon[k, 0], polygon[k, 1] = _projected(forward[row], polygon[k, 0], polygon[k, 1])
        (left, top, right, bottom), area = bounds(polygon), abs(signed_area(polygon))
        if not area > 0 or right <= frame[0] or bottom <= frame[1] or left >= frame[2] or top >= frame[3]:
            shares[0, i] = 0
            continue
        if left < frame[0] or top < frame[1] or right > frame[2] or bottom > frame[3]:
            clipped[i] = polygon = clip(polygon, _corners(frame))
            whole, area, most = area, abs(signed_area(polygon)), max(most, len(polygon))
            shares[0, i] *= area / whole
        if (
            area > 0
            and max(left, hidden[0]) < min(right, hidden[2])
            and max(top, hidden[1]) < min(bottom, hidden[3])
        ):
            shares[1, i] *= 1 - overlap_area(polygon, _corners(hidden)) / area
    results = np.zeros((len(polygons), most, 2))
    for i in range(len(polygons)):
        polygon = clipped[i] if i in clipped else polygons[i]
        for k in range(most if shares[0, i] else 0):
            corner = min(k, len(polygon) - 1)
            results[i, k, 0], results[i, k, 1] = polygon[corner, 0], polygon[corner, 1]
    return results


@compiled
def measure(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    boxes, areas = np.empty((len(polygons), 4)), np.empty(len(polygons))
    for i in range(len(polygons)):
        boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3] = bounds(polygons[i])
        areas[i] = abs(signed_area(polygons[i]))
    return boxes, areas


@compiled
def _span(matrices: np.ndarray, steps: np.ndarray, x: float, y: float, count: int) -> tuple[int, int]:
    """Which of `count` points from (x, y) rightwards stay in every frame: each side of one cuts the line."""
    start, end = 0.0, float(count)
    for step in range(len(steps)):
        matrix = matrices[step]
        for side in range(4):
            axis, edge, sign = side % 2, steps[step, FRAME.start + side] - _NUDGE, 1 if side < 2 else -1
            slope = sign * (matrix[axis, 0] - edge * matrix[2, 0])
            rest = (matrix[axis, 1] - edge * matrix[2, 1]) * y + matrix[axis, 2] - edge * matrix[2, 2]
            room = slope * x + sign * rest
            if slope > 0:
                start = max(start, np.ceil(-room / slope))
            elif slope < 0 or room < 0:
                end = min(end, np.floor(-room / slope) + 1 if slope else 0)
    return int(min(start, count)), int(max(end, min(start, count)))


@compiled
def _pixel(place: float, side: float) -> float:
    return np.floor(min(max(place + _NUDGE, 0.0), side - 1))


@compiled
def find_origins(matrices: np.ndarray, steps: np.ndarray, left: int, top: int, origins: np.ndarray) -> None:
    """`matrices` lead from the result to each of one image's `steps`."""
    (a, b, c), (d, e, f), (g, h, k) = matrices[0, 0], matrices[0, 1], matrices[0, 2]
    _, _, width, height = steps[0, FRAME]
    xs = left + 0.5 + np.arange(origins.shape[1])
    upright = b == d == g == h == 0  # as after crops and flips, so that all rows read the same columns
    columns = np.array([_pixel((a * x + c) / k, width) for x in xs[: len(xs) * upright]]).astype(np.int32)
    for row in range(len(origins)):
        y = top + row + 0.5
        start, end = _span(matrices, steps, left + 0.5, y, len(xs))
        origins[row, :start], origins[row, end:], line = -1, -1, origins[row, start:end]
        across, down, depth = b * y + c, e * y + f, h * y + k
        if upright:
            first, own = np.int32(_pixel(down / depth, height) * width), columns[start:end]
            for i in range(len(line)):
                line[i] = first + own[i]
        else:
            places = xs[start:end]
            for i in range(len(line)):
                x = places[i]
                scale = np.divide(1, g * x + depth)
                level, column = (
                    _pixel((d * x + down) * scale, height),
                    _pixel((a * x + across) * scale, width),
                )
                line[i] = np.int32(level * width + column)
