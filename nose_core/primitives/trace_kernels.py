"""The loops behind `Trace`, over points, polygons and a mask's pixels."""

import numpy as np
from numba import uint64

from ..base.compiled import compiled, in_parallel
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
    """One step, in place but for the clipping, which may add corners. `shares` gathers uncut and unhidden.

    A polygon whose row is −1 sits it out.
    """
    clipped, most = {}, polygons.shape[1]
    for i, row in enumerate(rows):
        if row < 0 or shares[0, i] == 0:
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
        for k in range(most if shares[0, i] else 0):
            corner = min(k, polygons.shape[1] - 1)
            results[i, k, 0], results[i, k, 1] = polygons[i, corner, 0], polygons[i, corner, 1]
    for i, polygon in clipped.items():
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
def _cuts(matrices: np.ndarray, steps: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """The sides of the steps' frames that cross this one. Each keeps the points with ax + by + c ≥ 0."""
    cuts, count = np.empty((4 * len(steps), 3)), 0
    for step in range(len(steps)):
        for side in range(4):
            edge, sign = steps[step, FRAME.start + side] - _NUDGE, 1 if side < 2 else -1
            for term in range(3):
                cuts[count, term] = sign * (matrices[step, side % 2, term] - edge * matrices[step, 2, term])
            a, b, c = cuts[count]
            x, y = frame[0] + 0.5 if a > 0 else frame[2] - 0.5, frame[1] + 0.5 if b > 0 else frame[3] - 0.5
            count += a * x + b * y + c < 0
    return cuts[:count]


@compiled
def _span(cuts: np.ndarray, y: float, left: int, right: int) -> tuple[int, int]:
    """The pixels of a row whose centres no cut loses."""
    start, end = float(left), float(right)
    for i in range(len(cuts)):
        slope, room = cuts[i, 0], cuts[i, 0] / 2 + cuts[i, 1] * y + cuts[i, 2]
        if slope > 0:
            start = min(max(start, np.ceil(-room / slope)), right)
        elif slope < 0 or room < 0:
            end = min(end, np.floor(-room / slope) + 1 if slope else 0)
    return int(start), int(max(start, end))


@compiled
def _pixel(place: float, side: float) -> float:
    return np.floor(min(max(place + _NUDGE, 0.0), side - 1))


@in_parallel
def move_pixels(
    planes: np.ndarray, matrices: np.ndarray, steps: np.ndarray, frame: np.ndarray, fill: int, out: np.ndarray
) -> None:
    """From P×H×W into one frame of `out`. `matrices` lead from the result to each of one image's `steps`."""
    (a, b, c), (d, e, f), (g, h, k) = matrices[0, 0], matrices[0, 1], matrices[0, 2]
    left, top, right, bottom = int(frame[0]), int(frame[1]), int(frame[2]), int(frame[3])
    (_, height, width), cuts = planes.shape, _cuts(matrices, steps, frame)
    values, results, origins = planes.ravel(), out.ravel(), np.empty(right, np.uint32)
    upright = b == d == g == h == 0  # as after crops and flips, so that all rows read the same columns
    for x in range(right if upright else 0):
        origins[x] = _pixel((a * (x + 0.5) + c) / k, width)
    for row in range(top, bottom):
        y = row + 0.5
        start, end = _span(cuts, y, left, right)
        across, down, depth = b * y + c + a / 2, e * y + f + d / 2, h * y + k + g / 2
        flat = np.divide(1, depth)
        for i in range(0 if upright else end - start):
            x = start + i
            scale = np.divide(1, g * x + depth) if g else flat
            level, column = _pixel((d * x + down) * scale, height), _pixel((a * x + across) * scale, width)
            origins[uint64(x)] = np.int32(level * width + column)
        first = int(_pixel(down / depth, height)) * width if upright else 0
        for plane in range(len(out)):
            source, line = uint64(plane * height * width + first), (plane * out.shape[1] + row) * out.shape[2]
            for x in range(left, start):
                results[uint64(line + x)] = fill
            for x in range(start, end):
                results[uint64(line + x)] = values[source + origins[uint64(x)]]
            for x in range(end, right):
                results[uint64(line + x)] = fill
