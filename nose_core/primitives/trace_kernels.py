"""The loops behind `Trace`, over points, polygons and a mask's pixels.

A step is a row of 17 numbers: a matrix from output points to source points, the frame outside which nothing
is left, and a box that is then hidden. Boxes are left, top, right and bottom.
"""

import numpy as np
from numba import uint64

from ..base.compiled import compiled, compiled_without_gil
from ..base.polygons import bounds, clip, overlap_area, signed_area

SOURCE = slice(0, 9)
FRAME = slice(9, 13)
HIDDEN = slice(13, 17)
_NUDGE = 1e-6  # so that a point on the line between two pixels reads the second, whatever the rounding


@compiled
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
        left, top, right, bottom = steps[row, FRAME]
        shown[i] &= left - _NUDGE <= x <= right + _NUDGE and top - _NUDGE <= y <= bottom + _NUDGE
        left, top, right, bottom = steps[row, HIDDEN]
        shown[i] &= not (left <= x < right and top <= y < bottom)


@compiled
def _corners(box: np.ndarray) -> np.ndarray:
    """Return the 4×2 corners, clockwise from the top left, of a box given as left, top, right and bottom."""
    return np.array([[box[0], box[1]], [box[2], box[1]], [box[2], box[3]], [box[0], box[3]]])


@compiled
def move_polygons(
    polygons: np.ndarray, rows: np.ndarray, forward: np.ndarray, steps: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Move polygons through one augmentation step of their images, and clip them to the images' new bounds.

    Args:
        polygons: M×P×2 corners, which are overwritten.
        rows: The index of each polygon's image, among N, or −1 for a polygon that skips the step.
        forward: Each image's matrix from points before the step to points after it, as N×3×3.
        steps: Each image's record of the step, whose `FRAME` is the image's bounds afterwards and whose
            `HIDDEN` is a box that it erases. Boxes are left, top, right and bottom.
        shares: 2×M, updated in place: the share of each polygon not yet cut off, and the share not erased.

    Returns:
        The M polygons, each padded to the same length by repeating its last corner. A lost one is all zeros.
    """
    clipped = {}
    most_corners = polygons.shape[1]
    for i, row in enumerate(rows):
        if row < 0 or shares[0, i] == 0:
            continue
        polygon = polygons[i]
        for k in range(len(polygon)):
            polygon[k, 0], polygon[k, 1] = _project(forward[row], polygon[k, 0], polygon[k, 1])
        left, top, right, bottom = bounds(polygon)
        area = abs(signed_area(polygon))

        frame = steps[row, FRAME]
        if not area > 0 or right <= frame[0] or bottom <= frame[1] or left >= frame[2] or top >= frame[3]:
            shares[0, i] = 0
            continue
        if left < frame[0] or top < frame[1] or right > frame[2] or bottom > frame[3]:
            polygon = clip(polygon, _corners(frame))
            clipped[i] = polygon
            most_corners = max(most_corners, len(polygon))
            whole_area = area
            area = abs(signed_area(polygon))
            shares[0, i] *= area / whole_area

        hidden = steps[row, HIDDEN]
        overlaps_in_x = max(left, hidden[0]) < min(right, hidden[2])
        overlaps_in_y = max(top, hidden[1]) < min(bottom, hidden[3])
        if area > 0 and overlaps_in_x and overlaps_in_y:
            shares[1, i] *= 1 - overlap_area(polygon, _corners(hidden)) / area

    results = np.zeros((len(polygons), most_corners, 2))
    for i in range(len(polygons)):
        if shares[0, i]:
            _copy_padded(clipped[i] if i in clipped else polygons[i], results[i])
    return results


@compiled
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


@compiled
def _cutting_lines(matrices: np.ndarray, steps: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Return the lines along which an image's earlier crops and warps cut off part of its final result.

    Args:
        matrices: K×3×3, each from points of the result to points of the image after one of its K steps.
        steps: The records of those steps. Each one's `FRAME` is the image's bounds after it.
        frame: The box of the result that is being filled. Boxes are left, top, right and bottom.

    Returns:
        A row (a, b, c) for each side of those bounds that cuts off any pixel of `frame`. The result's points
        with ax + by + c ≥ 0 are kept.
    """
    lines = np.empty((4 * len(steps), 3))
    count = 0
    for step in range(len(steps)):
        for side in range(4):
            edge = steps[step, FRAME.start + side] - _NUDGE
            sign = 1 if side < 2 else -1
            for term in range(3):
                lines[count, term] = sign * (matrices[step, side % 2, term] - edge * matrices[step, 2, term])
            a, b, c = lines[count]
            # The line matters only if it loses the pixel that lies farthest on its wrong side.
            x = frame[0] + 0.5 if a > 0 else frame[2] - 0.5
            y = frame[1] + 0.5 if b > 0 else frame[3] - 0.5
            if a * x + b * y + c < 0:
                count += 1
    return lines[:count]


@compiled
def _kept_span(lines: np.ndarray, y: float, left: int, right: int) -> tuple[int, int]:
    """Return the start and the exclusive end of the columns, from `left` to `right`, that a pixel row keeps.

    `y` is the height of the row's centre. A pixel is kept if its centre has ax + by + c ≥ 0 for every row (a,
    b, c) of `lines`.
    """
    start = float(left)
    end = float(right)
    for i in range(len(lines)):
        slope = lines[i, 0]
        at_zero = slope / 2 + lines[i, 1] * y + lines[i, 2]
        if slope > 0:
            start = min(max(start, np.ceil(-at_zero / slope)), right)
        elif slope < 0:
            end = min(end, np.floor(-at_zero / slope) + 1)
        elif at_zero < 0:
            end = min(end, 0)
    return int(start), int(max(start, end))


@compiled
def _nearest_pixel(coordinate: float, side: float) -> float:
    """Return the index, as a float, of the pixel that a coordinate falls in, clamped to `side` pixels."""
    return np.floor(min(max(coordinate + _NUDGE, 0.0), side - 1))


@compiled_without_gil
def move_pixels(  # noqa: PLR0917 (one kernel, whose inner loops must stay together)
    planes: np.ndarray, matrices: np.ndarray, steps: np.ndarray, frame: np.ndarray, fill: int, out: np.ndarray
) -> None:
    """Warp a mask through all of its image's augmentation steps at once, by the nearest pixel.

    Args:
        planes: The mask, as P×H×W, at the image's original size.
        matrices: K×3×3, each from points of the result to points of the image after one of its K steps. The
            first step moves nothing, so the first matrix leads to the original.
        steps: The records of those steps, which hold the image's bounds after each.
        frame: The box of `out` to write: left, top, right and bottom.
        fill: The value for pixels that fall outside the bounds of any step.
        out: The P planes of the result, which must be contiguous.
    """
    # The result's point (x, y) reads the source at (ax + by + c, dx + ey + f) / (gx + hy + k).
    a, b, c = matrices[0, 0]
    d, e, f = matrices[0, 1]
    g, h, k = matrices[0, 2]
    left = int(frame[0])
    top = int(frame[1])
    right = int(frame[2])
    bottom = int(frame[3])
    _, height, width = planes.shape
    lines = _cutting_lines(matrices, steps, frame)
    values = planes.ravel()
    results = out.ravel()

    origins = np.empty(right, np.uint32)  # where each pixel of the present row reads from
    upright = b == d == g == h == 0  # as after crops and flips, so that all rows read the same columns
    if upright:
        for x in range(right):
            origins[x] = _nearest_pixel((a * (x + 0.5) + c) / k, width)

    for row in range(top, bottom):
        y = row + 0.5
        start, end = _kept_span(lines, y, left, right)
        first_x = b * y + c + a / 2
        first_y = e * y + f + d / 2
        first_depth = h * y + k + g / 2
        if upright:
            row_offset = int(_nearest_pixel(first_y / first_depth, height)) * width
        else:
            row_offset = 0
            constant_scale = np.divide(1, first_depth)
            for i in range(end - start):
                x = start + i
                scale = np.divide(1, g * x + first_depth) if g else constant_scale
                source_y = _nearest_pixel((d * x + first_y) * scale, height)
                source_x = _nearest_pixel((a * x + first_x) * scale, width)
                origins[uint64(x)] = np.int32(source_y * width + source_x)

        # Unsigned indices spare Numba its check for negative ones.
        for plane in range(len(out)):
            source = uint64(plane * height * width + row_offset)
            line = (plane * out.shape[1] + row) * out.shape[2]
            for x in range(left, start):
                results[uint64(line + x)] = fill
            for x in range(start, end):
                results[uint64(line + x)] = values[source + origins[uint64(x)]]
            for x in range(end, right):
                results[uint64(line + x)] = fill
