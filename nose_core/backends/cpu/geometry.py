"""Kernels for `Affine` and `Perspective`, which warp one flat plane of an image into `out`.

The output pixel (column, row) of an affine warp reads the source at x = a × column + b × row + c and
y = d × column + e × row + f. Those coordinates are in 65,536ths, so `>> 16` gives the whole pixel.
"""

import numpy as np
from numba import uint32

from ...primitives.geometry import BILINEAR_SHIFT, NEAREST_DEPTH, STRETCH
from ...primitives.primitive import ONE
from .lanes import LANES, Lanes, broadcast, gather, lane_numbers, load, permute, store, where, zeros_like
from .pixels import Array, gather_nearby, inline_kernel, inner_kernel, lerp

Span = tuple[int, int]  # the least and the greatest of some whole coordinates
Pair = tuple[Lanes, Lanes]
_EMPTY_SPAN = (1 << 62, -(1 << 62))


@inner_kernel
def warp_nearest(image: Array, width: int, height: int, instruction: Array, out: Array) -> None:
    """Apply an affine warp by the nearest pixel, from the flat int32 plane `image` into `out`.

    `instruction` holds the operation's id and then a to f, in 65,536ths: the output pixel (column, row) reads
    the source at (a × column + b × row + c, d × column + e × row + f). Rows that only slide or are mirrored
    are copied whole.
    """
    _, a, b, c, d, e, f = instruction[:7]
    rows_slide = a == ONE
    rows_are_mirrored = a == -ONE and b == 0 and (c >> 16) == width - 1
    if d != 0 or not (rows_slide or rows_are_mirrored):
        _warp_pixel_by_pixel(image, width, height, instruction, out[: width * height])
        return

    for row in range(height):
        x = (b * row + c) >> 16
        y = (e * row + f) >> 16
        row_start = row * width
        if not 0 <= y < height:
            _fill_black(out, row_start, row_start + width)
        elif rows_slide:
            # The columns from `first` to `end` read from inside the image.
            first = min(max(-x, 0), width)
            end = min(max(width - x, 0), width)
            _fill_black(out, row_start, row_start + first)
            for column in range(first, end, LANES):
                store(out, row_start + column, load(image, y * width + x + column))
            _fill_black(out, row_start + end, row_start + width)
        else:
            last_vector = y * width + width - LANES
            backwards = LANES - 1 - lane_numbers()
            for column in range(0, width, LANES):
                store(out, row_start + column, permute(load(image, last_vector - column), backwards))


@inline_kernel
def _fill_black(image: Array, start: int, end: int) -> None:
    """Set `image[start:end]` to black, overrunning the end by up to a vector."""
    for i in range(start, end, LANES):
        store(image, i, broadcast(0))


@inline_kernel
def _warp_pixel_by_pixel(image: Array, width: int, height: int, instruction: Array, out: Array) -> None:
    """Apply any affine warp by the nearest pixel, from the flat int32 plane `image` into `out`.

    `instruction` holds the operation's id and then a to f, in 65,536ths: the output pixel (column, row) reads
    the source at (a × column + b × row + c, d × column + e × row + f).

    It first writes each pixel's source index to `out`, and then reads the pixels one by one, which is quicker
    than gathering them.
    """
    a, b, c, d, e, f = instruction[1:7]
    black_index = len(out)  # in the image's margin
    image[black_index] = 0
    for row in range(height):
        for column in range(0, width, LANES):
            columns, _ = _coordinates(a * column + b * row + c, a, lane_numbers())
            rows, _ = _coordinates(d * column + e * row + f, d, lane_numbers())
            inside = _in_range(columns, width) & _in_range(rows, height)
            store(out, row * width + column, where(inside, rows * width + columns, black_index))
    for i in range(len(out)):
        out[i] = image[uint32(out[i])]


@inner_kernel
def warp_bilinear(image: Array, width: int, height: int, instruction: Array, out: Array) -> None:
    """Apply an affine warp with bilinear interpolation, from the flat plane `image` into `out`.

    `instruction` holds the operation's id and then a to f, the matrix from output pixels to source points, in
    65,536ths. Each pass of the inner loop makes a SIMD vector of `LANES` pixels.
    """
    _, a, b, c, d, e, f = instruction[:7]
    for row in range(height):
        for column in range(0, width, LANES):
            x = a * column + b * row + c
            y = d * column + e * row + f
            xs = _coordinates(x, a, lane_numbers())
            ys = _coordinates(y, d, lane_numbers())
            x_span = _span(x, a, LANES)
            y_span = _span(y, d, LANES)
            store(out, row * width + column, _sample_bilinear(image, width, height, xs, ys, x_span, y_span))


@inner_kernel
def warp_perspective(image: Array, width: int, height: int, instruction: Array, out: Array) -> None:
    """Apply a perspective warp, from the flat plane `image` into `out`.

    `instruction` holds the operation's id, the nine entries of the matrix from output pixels to source
    points, and whether to interpolate. Dividing is slow, so only the ends of each stretch of eight pixels are
    projected exactly, and the others are spaced evenly between. A SIMD vector holds one or two stretches.
    """
    bilinear = instruction[10]
    shift = BILINEAR_SHIFT if bilinear else 0
    zero = broadcast(0)
    steps = lane_numbers() & (STRETCH - 1)  # of each lane, from the start of its stretch
    for row in range(height):
        next_x, next_y = _project(instruction, 0, row)
        for column in range(0, width, LANES):
            xs = ys = (zero, zero)
            x_span = y_span = _EMPTY_SPAN
            for first_lane in range(0, LANES, STRETCH):
                x = next_x
                y = next_y
                next_x, next_y = _project(instruction, column + first_lane + STRETCH, row)
                x_step = (next_x - x) >> 3  # divided by `STRETCH`
                y_step = (next_y - y) >> 3
                from_here_on = lane_numbers() >= first_lane
                xs = _where_pair(from_here_on, _coordinates(x + shift, x_step, steps), xs)
                ys = _where_pair(from_here_on, _coordinates(y + shift, y_step, steps), ys)
                x_span = _union(x_span, _span(x + shift, x_step, STRETCH))
                y_span = _union(y_span, _span(y + shift, y_step, STRETCH))
            if bilinear:
                pixels = _sample_bilinear(image, width, height, xs, ys, x_span, y_span)
            else:
                pixels = _read_or_black(image, width, height, xs[0], ys[0])
            store(out, row * width + column, pixels)


@inline_kernel
def _project(instruction: Array, column: int, row: int) -> tuple[int, int]:
    """Return the source point (x, y), in 65,536ths, that one output pixel of a perspective warp reads.

    `instruction[1:10]` is the warp's 3×3 matrix, row by row. The division rounds towards 0, as the GPU's
    does.
    """
    x = instruction[1] * column + instruction[2] * row + instruction[3]
    y = instruction[4] * column + instruction[5] * row + instruction[6]
    depth = instruction[7] * column + instruction[8] * row + instruction[9]
    depth = max(depth, NEAREST_DEPTH)
    return np.sign(x) * (abs(x) * ONE // depth), np.sign(y) * (abs(y) * ONE // depth)


@inline_kernel
def _coordinates(start: int, step: int, steps: Lanes) -> Pair:
    """Return the whole pixels of the coordinates `start + steps * step`, and their fractions in 256ths.

    `start` and `step` are in 65,536ths of a pixel. `steps` is a SIMD vector of counts, such as 0, 1, 2.
    """
    # The whole part of the start is added separately, since it may not fit 32 bits with its fraction.
    offsets = (start & 0xFFFF) + steps * step
    return (start >> 16) + (offsets >> 16), (offsets >> 8) & 255


@inline_kernel
def _span(start: int, step: int, count: int) -> Span:
    """Return the least and the greatest whole pixel of `count` coordinates, `step` apart from `start` on.

    `start` and `step` are in 65,536ths of a pixel.
    """
    last = start + (count - 1) * step
    return min(start, last) >> 16, max(start, last) >> 16


@inline_kernel
def _union(first: Span, second: Span) -> Span:
    """Return the smallest (least, greatest) range that covers both of these."""
    return min(first[0], second[0]), max(first[1], second[1])


@inline_kernel
def _in_range(values: Lanes, end: int) -> Lanes:
    """Return a SIMD mask, with all bits set in the lanes where `0 <= value < end` and none in the others."""
    return (values >= 0) & (values < end)


@inline_kernel
def _read_or_black(image: Array, width: int, height: int, columns: Lanes, rows: Lanes) -> Lanes:
    """Return the pixels at these whole coordinates, or black for those outside the image."""
    inside = _in_range(columns, width) & _in_range(rows, height)
    indices = (rows * width + columns) & inside  # 0 outside, which is safe to read
    return where(inside, gather(image, indices), 0)


@inline_kernel
def _sample_bilinear(  # noqa: PLR0917
    image: Array, width: int, height: int, xs: Pair, ys: Pair, x_span: Span, y_span: Span
) -> Lanes:
    """Interpolate a flat plane at a SIMD vector of points, with black outside it.

    `xs` and `ys` each hold the points' whole pixels and their fractions in 256ths. `x_span` and `y_span` are
    the least and the greatest of those whole pixels.
    """
    columns, x_fractions = xs
    rows, y_fractions = ys
    left, right = x_span
    top, bottom = y_span
    close_together = right - left < 2 * LANES and bottom - top <= LANES // 2
    # `upper` and `lower` each hold a left and a right neighbour of every point.
    if close_together and left >= 0 and right + 1 < width and top >= 0 and bottom + 1 < height:
        # The points lie in a short stretch of a few rows, so load those rows and do not gather.
        offsets = columns - left
        vectors = 2 if right - left >= LANES else 1
        this_row = _read_adjacent(image, top * width + left, offsets, vectors)
        upper = lower = this_row
        for row in range(top, bottom + 1):
            next_row = _read_adjacent(image, (row + 1) * width + left, offsets, vectors)
            upper = _where_pair(rows >= row, this_row, upper)
            lower = _where_pair(rows >= row, next_row, lower)
            this_row = next_row
    elif right < -1 or left >= width or bottom < -1 or top >= height:
        return zeros_like(image)
    else:
        upper = (
            _read_or_black(image, width, height, columns, rows),
            _read_or_black(image, width, height, columns + 1, rows),
        )
        lower = (
            _read_or_black(image, width, height, columns, rows + 1),
            _read_or_black(image, width, height, columns + 1, rows + 1),
        )
    above = lerp(upper[0], upper[1], x_fractions)
    below = lerp(lower[0], lower[1], x_fractions)
    return lerp(above, below, y_fractions)


@inline_kernel
def _read_adjacent(image: Array, start: int, offsets: Lanes, vectors: int) -> Pair:
    """Return two SIMD vectors: the pixels `image[start + offsets]`, and those just to their right.

    Every offset must be below `vectors * LANES`.
    """
    return gather_nearby(image, start, offsets, vectors), gather_nearby(image, start + 1, offsets, vectors)


@inline_kernel
def _where_pair(mask: Lanes, if_true: Pair, if_false: Pair) -> Pair:
    """Choose between two pairs of SIMD vectors, lane by lane, with the same mask for both of a pair."""
    return where(mask, if_true[0], if_false[0]), where(mask, if_true[1], if_false[1])
