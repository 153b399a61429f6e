"""The loops that take a mask's pixels along a `Trace`. `trace_steps.py` describes its steps."""

import numpy as np
from numba import uint64

from ..base.compiled import compiled, compiled_inline, compiled_without_gil
from .trace_steps import FRAME, NUDGE, box_of


@compiled
def may_uncover(matrices: np.ndarray, steps: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return, for each of N images, whether a corner pixel of its result lay outside the frame of any step.

    Frames are convex, so all the pixels lie within one if the four in the corners do. `matrices` is N×K×3×3,
    each from points of the result to points of the image after one of its K `steps`. `width` and `height`
    are those of the results.
    """
    uncovered = np.zeros(len(steps), np.bool_)
    for image in range(len(steps)):
        for step in range(steps.shape[1]):
            matrix = matrices[image, step]
            left, top, right, bottom = box_of(steps[image, step], FRAME)
            for x in (0.5, width - 0.5):
                for y in (0.5, height - 0.5):
                    old_x = matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2]
                    old_y = matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2]
                    depth = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2]
                    is_inside = (
                        left * depth <= old_x < right * depth and top * depth <= old_y < bottom * depth
                    )
                    uncovered[image] |= not is_inside
    return uncovered


@compiled
def mark_covered(matrices: np.ndarray, steps: np.ndarray, frame: np.ndarray, out: np.ndarray) -> None:
    """Write 1 to the pixels of the H×W `out` that stayed within the bounds of every step, and 0 to the rest.

    `matrices` is K×3×3, each from points of the result to points of the image after one of its K `steps`.
    `frame` is the box that the image finally fills.
    """
    out[:] = 0
    lines = _cutting_lines(matrices, steps, frame)
    for row in range(int(frame[1]), int(frame[3])):
        start, end = _kept_span(lines, row + 0.5, int(frame[0]), int(frame[2]))
        out[row, start:end] = 1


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
            edge = steps[step, FRAME.start + side] - NUDGE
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


@compiled_inline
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


@compiled_inline
def _nearest_pixel(coordinate: float, side: float) -> float:
    """Return the index, as a float, of the pixel that a coordinate falls in, clamped to `side` pixels."""
    return np.floor(min(max(coordinate + NUDGE, 0.0), side - 1))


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
            constant_scale = 1 / first_depth
            for i in range(end - start):
                x = start + i
                scale = 1 / (g * x + first_depth) if g else constant_scale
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
