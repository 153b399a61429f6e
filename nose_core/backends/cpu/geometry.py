"""Kernels for the primitives that move pixels."""

import numpy as np
from numba import uint64

from ...primitives.geometry import BILINEAR_SHIFT, NEAREST_DEPTH
from ...primitives.primitive import ONE
from .lanes import LANES, Lanes, counting, gather, load, permute, store
from .pixels import GREEN, RED_BLUE, Array, allocating, between, fill_pixels, inlined, inner, rounded


@inlined
def _points(start: int, step: int) -> Lanes:
    """The whole parts of eight coordinates, from 65,536ths."""
    return (start >> 16) + ((start & 0xFFFF) + counting() * step >> 16)


@inlined
def _below(values: Lanes, end: int) -> Lanes:
    return (values >= 0) & (values < end)


@inlined
def _read(image: Array, width: int, height: int, columns: Lanes, rows: Lanes) -> Lanes:
    """Black outside the image."""
    inside = _below(columns, width) & _below(rows, height)
    return gather(image, (rows * width + columns) & inside) & inside


@inner
def warp_nearest(image: Array, width: int, height: int, warp: Array, out: Array) -> None:
    _, a, b, c, d, e, f = warp[:7]
    for row in range(height):
        x, y, start = b * row + c, e * row + f, row * width
        if d or not 0 <= y >> 16 < height or (a != ONE and (a != -ONE or x >> 16 != width - 1)):
            for i in range(0, width, LANES):
                store(
                    out, start + i, _read(image, width, height, _points(x + a * i, a), _points(y + d * i, d))
                )
        elif a == ONE:  # the row slides
            source = (y >> 16) * width + (x >> 16)
            first, end = min(max(-(x >> 16), 0), width), min(max(width - (x >> 16), 0), width)
            for i in range(0, first, LANES):
                store(out, start + i, counting() * 0)
            for i in range(first, end, LANES):
                store(out, start + i, load(image, source + i))
            for i in range(end, width, LANES):
                store(out, start + i, counting() * 0)
        else:  # it is mirrored
            source = (y >> 16) * width + width - LANES
            for i in range(0, width, LANES):
                store(out, start + i, permute(load(image, source - i), LANES - 1 - counting()))


@inner
def warp_bilinear(image: Array, width: int, height: int, warp: Array, out: Array) -> None:
    _, a, b, c, d, e, f = warp[:7]
    for row in range(height):
        for column in range(0, width, LANES):
            x, y = a * column + b * row + c, d * column + e * row + f
            store(out, row * width + column, _bilinear(image, width, height, x, a, y, d))


@inner
def warp_perspective(image: Array, width: int, height: int, warp: Array, out: Array) -> None:
    shift = BILINEAR_SHIFT * warp[10]
    for row in range(height):
        next_x, next_y = _projected(warp, 0, row)
        for column in range(0, width, LANES):
            x, y = next_x, next_y
            next_x, next_y = _projected(warp, column + LANES, row)
            a, d = next_x - x >> 3, next_y - y >> 3
            if shift:
                pixels = _bilinear(image, width, height, x + shift, a, y + shift, d)
            else:
                pixels = _read(image, width, height, _points(x, a), _points(y, d))
            store(out, row * width + column, pixels)


@inlined
def _projected(warp: Array, column: int, row: int) -> tuple[int, int]:
    """Rounded towards 0, as Triton divides."""
    x, y = warp[1] * column + warp[2] * row + warp[3], warp[4] * column + warp[5] * row + warp[6]
    depth = max(warp[7] * column + warp[8] * row + warp[9], NEAREST_DEPTH)
    return np.sign(x) * (abs(x) * ONE // depth), np.sign(y) * (abs(y) * ONE // depth)


@inlined
def _bilinear(image: Array, width: int, height: int, x: int, x_step: int, y: int, y_step: int) -> Lanes:
    """The pixels at eight points along a line."""
    columns, rows = _points(x, x_step), _points(y, y_step)
    left, last = x >> 16, y + (LANES - 1) * y_step
    top, bottom = min(y, last) >> 16, (max(y, last) >> 16) + 1
    gentle = 0 < x_step <= 2 * ONE and bottom - top <= 4  # they then lie in a short stretch of a few rows
    if gentle and left >= 0 and (x + (LANES - 1) * x_step >> 16) + 1 < width and top >= 0 and bottom < height:
        lefts, rights = _pairs(image, top * width + left, columns - left, x_step > ONE)
        corners: tuple[Lanes, ...] = lefts, rights, lefts, rights
        for near in range(top + 1, bottom + 1):
            lower_lefts, lower_rights = _pairs(image, near * width + left, columns - left, x_step > ONE)
            reached = rows >= near - 1
            corners = (
                _choose(reached, lefts, corners[0]),
                _choose(reached, rights, corners[1]),
                _choose(reached, lower_lefts, corners[2]),
                _choose(reached, lower_rights, corners[3]),
            )
            lefts, rights = lower_lefts, lower_rights
    else:
        corners = (
            _read(image, width, height, columns, rows),
            _read(image, width, height, columns + 1, rows),
            _read(image, width, height, columns, rows + 1),
            _read(image, width, height, columns + 1, rows + 1),
        )
    across, down = x + counting() * x_step >> 8 & 255, y + counting() * y_step >> 8 & 255
    return between(between(corners[0], corners[1], across), between(corners[2], corners[3], across), down)


@inlined
def _pairs(image: Array, start: int, offsets: Lanes, wide: bool) -> tuple[Lanes, Lanes]:
    """The pixels at these offsets, which are below 8, or below 16 if `wide`; and those to their right."""
    within = offsets & LANES - 1
    lefts, rights = permute(load(image, start), within), permute(load(image, start + 1), within)
    if wide:
        lefts = _choose(offsets >= LANES, permute(load(image, start + LANES), within), lefts)
        rights = _choose(offsets >= LANES, permute(load(image, start + LANES + 1), within), rights)
    return lefts, rights


@inlined
def _choose(condition: Lanes, if_so: Lanes, if_not: Lanes) -> Lanes:
    return if_not ^ (if_so ^ if_not) & condition


@allocating
def resize_window(window: Array, stride: int, crop: Array, out: Array) -> None:
    width, height, left, top, new_width, new_height, out_width, out_height, average = crop[3:12]
    place = out[top * out_width + left :]
    if width == new_width and height == new_height:
        for y in range(height):
            for x in range(0, width, LANES):
                store(place, y * out_width + x, load(window, y * stride + x))
    else:
        across, down = _taps(width, new_width, average), _taps(height, new_height, average)
        _scale(window, stride, width, across, down, place, out_width)
    black = 0
    for start in range(top * out_width + left, (top + new_height) * out_width, out_width):
        fill_pixels(out, black, start, 0)
        black = start + new_width
    fill_pixels(out, black, out_width * out_height, 0)


@allocating
def _taps(side: int, new_side: int, average: int) -> Array:
    """For each tap and new pixel: an old pixel and its weight, as the reference of `Crop` explains."""
    reach = max(side, new_side) if average else new_side
    taps = np.empty((2, (reach + new_side - 1) // new_side + 1, new_side + LANES), np.int32)
    for i in range(new_side + LANES):
        start = (2 * min(i, new_side - 1) + 1) * side - reach
        first, before = start // (2 * new_side), 0
        for tap in range(taps.shape[1]):
            covered = min((first + tap + 1) * 2 * new_side - start, 2 * reach)
            share = (256 * covered + reach) // (2 * reach)
            taps[0, tap, i], taps[1, tap, i] = min(max(first + tap, 0), side - 1), share - before
            before = share
    return taps


@allocating
def _scale(
    window: Array, stride: int, width: int, across: Array, down: Array, out: Array, out_stride: int
) -> None:
    """Each new row is a mean of old rows, and then each new pixel a mean of its pixels."""
    line, new_width, zero = np.empty(width + 2 * LANES, np.int32), across.shape[2] - LANES, counting() * 0
    columns, weights, taps = across[0].ravel(), across[1].ravel(), across.shape[1]
    enlarging = width <= new_width and taps == 2
    for y in range(down.shape[2] - LANES):
        if down.shape[1] == 2:
            upper, lower, share = down[0, 0, y] * stride, down[0, 1, y] * stride, zero + down[1, 1, y]
            for x in range(0, width, LANES):
                store(line, x, between(load(window, upper + x), load(window, lower + x), share))
        else:
            for x in range(0, width, LANES):
                red_blue, green = zero, zero
                for tap in range(down.shape[1]):
                    pixels, weight = load(window, down[0, tap, y] * stride + x), down[1, tap, y]
                    red_blue = red_blue + (pixels & RED_BLUE) * weight
                    green = green + (pixels & GREEN) * weight
                store(line, x, rounded(red_blue, green))
        if enlarging:  # so that eight new pixels read from eight old ones at most
            for x in range(0, new_width, LANES):
                second = uint64(new_width + LANES + x)
                left = permute(load(line, columns[uint64(x)]), load(columns, x) - columns[uint64(x)])
                right = permute(load(line, columns[second]), load(columns, second) - columns[second])
                store(out, y * out_stride + x, between(left, right, load(weights, second)))
        else:
            for x in range(0, new_width, LANES):
                red_blue, green = zero, zero
                for at in range(x, len(columns), new_width + LANES):
                    pixels, shares = gather(line, load(columns, at)), load(weights, at)
                    red_blue = red_blue + (pixels & RED_BLUE) * shares
                    green = green + (pixels & GREEN) * shares
                store(out, y * out_stride + x, rounded(red_blue, green))
