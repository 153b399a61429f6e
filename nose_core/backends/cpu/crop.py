"""The kernel for `Crop`, which resizes a window of an image.

A *tap* is one of the old pixels that a new pixel is a weighted mean of. `_resize_along`, in
`primitives/geometry.py`, explains the weights.
"""

import numpy as np
from numba import uint64

from .lanes import LANES, Lanes, broadcast, gather, load, store
from .pixels import (
    Array,
    add_weighted,
    allocating_kernel,
    empty_sum,
    fill_pixels,
    gather_nearby,
    inline_kernel,
    inner_kernel,
    lerp,
    weighted_mean,
)

_MAX_PERMUTES = 4  # beyond which a gather is quicker
_INDEX = 0  # the two planes of a table of taps
_WEIGHT = 1


@inner_kernel
def resize_window(window: Array, stride: int, instruction: Array, out: Array) -> None:
    """Resize a crop's window of an image into a box of `out`, and make the rest of `out` black.

    Args:
        window: A flat plane of the image, from the window's top left on.
        stride: The number of pixels from one of those rows to the next.
        instruction: The crop as integers. Fields 3 to 10 are the window's size, the box's corner and size,
            and the size of `out`.
        out: The result's flat plane.
    """
    width, height, box_left, box_top, new_width, new_height, out_width, out_height = instruction[3:11]
    box_start = box_top * out_width + box_left
    box = out[box_start:]
    if width == new_width and height == new_height:
        for y in range(height):
            for x in range(0, width, LANES):
                store(box, y * out_width + x, load(window, y * stride + x))
    else:
        _resize(window, stride, instruction, box)

    # Fill the gap before each row of the box, and then all that follows the last.
    gap_start = 0
    for row_start in range(box_start, (box_top + new_height) * out_width, out_width):
        fill_pixels(out, gap_start, row_start, 0)
        gap_start = row_start + new_width
    fill_pixels(out, gap_start, out_width * out_height, 0)


@allocating_kernel
def _resize(window: Array, stride: int, instruction: Array, out: Array) -> None:
    """Resize a window row by row: average old rows into one line, and then average along that line.

    A tap is one of the old pixels that a new pixel is a weighted mean of.

    Args:
        window: A flat plane of the image, from the window's top left on.
        stride: The number of pixels from one of those rows to the next.
        instruction: The crop as integers, among which are the old and new sizes and the row length of `out`.
        out: The result's flat plane, from where the resized window's top left goes.
    """
    width, height, _, _, new_width, new_height, out_stride, _, antialias = instruction[3:12]
    x_taps = _make_taps(width, new_width, antialias)
    y_taps = _make_taps(height, new_height, antialias)
    x_tap_count = x_taps.shape[1]
    y_tap_count = y_taps.shape[1]
    columns = x_taps[_INDEX].ravel()
    weights = x_taps[_WEIGHT].ravel()
    tap_stride = new_width + LANES  # from one tap to the next, in `columns` and `weights`
    vectors = -(-width // new_width)  # of old pixels, that one vector of new pixels reads from
    line = np.empty(width + (1 + _MAX_PERMUTES) * LANES, window.dtype)

    for y in range(new_height):
        # Vertically, from the window into `line`. Two taps need only one interpolation.
        if y_tap_count == 2:
            upper_row = y_taps[_INDEX, 0, y] * stride
            lower_row = y_taps[_INDEX, 1, y] * stride
            lower_weight = broadcast(y_taps[_WEIGHT, 1, y])
            for x in range(0, width, LANES):
                store(line, x, lerp(load(window, upper_row + x), load(window, lower_row + x), lower_weight))
        else:
            for x in range(0, width, LANES):
                total = empty_sum(line)
                for tap in range(y_tap_count):
                    pixels = load(window, y_taps[_INDEX, tap, y] * stride + x)
                    total = add_weighted(pixels, y_taps[_WEIGHT, tap, y], total)
                store(line, x, weighted_mean(line, total))

        # Horizontally, from `line` into the result.
        for x in range(0, new_width, LANES):
            if vectors == 1 and x_tap_count == 2:
                left = _read_tap(line, columns, x, 1)
                right = _read_tap(line, columns, tap_stride + x, 1)
                store(out, y * out_stride + x, lerp(left, right, load(weights, tap_stride + x)))
                continue
            total = empty_sum(line)
            for tap in range(x_tap_count):
                start = tap * tap_stride + x
                pixels = _read_tap(line, columns, start, vectors)
                total = add_weighted(pixels, load(weights, start), total)
            store(out, y * out_stride + x, weighted_mean(line, total))


@allocating_kernel
def _make_taps(side: int, new_side: int, antialias: int) -> Array:
    """Return the taps for resizing `side` pixels to `new_side`: the old pixels that each new one averages.

    Lengths are in units of which an old pixel has 2 × `new_side`. A new pixel averages a box of that length,
    or of its own length if it is longer and `antialias` is set.

    Returns:
        2 × taps × (`new_side` + `LANES`): the old pixels' indices, and their weights in 256ths. The last new
        pixel is repeated, so that a SIMD vector may overrun the end.
    """
    radius = max(side, new_side) if antialias else new_side
    tap_count = (radius + new_side - 1) // new_side + 1
    taps = np.empty((2, tap_count, new_side + LANES), np.int32)
    for tap in range(taps.shape[1]):
        indices = taps[_INDEX, tap]
        weights = taps[_WEIGHT, tap]
        for i in range(len(indices)):
            # Floats hold these whole numbers exactly, and can be divided many at once.
            box_start = (2.0 * min(i, new_side - 1) + 1) * side - radius
            old_pixel = np.floor(box_start / (2 * new_side)) + tap
            indices[i] = min(max(old_pixel, 0), side - 1)
            weight_to_end = _weight_before(old_pixel + 1, box_start, new_side, radius)
            weights[i] = weight_to_end - _weight_before(old_pixel, box_start, new_side, radius)
    return taps


@inline_kernel
def _weight_before(old_pixel: float, box_start: float, new_side: int, radius: int) -> float:
    """Return how many 256ths of the box that a resized pixel averages lie before old pixel `old_pixel`.

    The box runs for 2 × `radius` from `box_start`, in units of which an old pixel has 2 × `new_side`.
    """
    covered = min(max(old_pixel * 2 * new_side - box_start, 0), 2 * radius)
    return np.floor((256 * covered + radius) / (2 * radius))


@inline_kernel
def _read_tap(line: Array, columns: Array, start: int, vectors: int) -> Lanes:
    """Return `line[columns[start : start + LANES]]` as a SIMD vector of pixels.

    Those columns rise, and span at most `vectors * LANES` pixels. If that is few, loading them all and
    permuting is quicker than a gather.
    """
    if vectors > _MAX_PERMUTES:
        return gather(line, load(columns, start))
    first_column = columns[uint64(start)]
    return gather_nearby(line, first_column, load(columns, start) - first_column, vectors)
