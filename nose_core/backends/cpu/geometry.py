"""Kernels for the primitives that move pixels."""

import numpy as np
from numba import uint32, uint64

from ...primitives.geometry import BILINEAR_SHIFT, NEAREST_DEPTH
from ...primitives.primitive import ONE
from .lanes import LANES, Lanes, counting, gather, load, permute, store
from .pixels import (
    GREEN,
    RED_BLUE,
    Array,
    allocating,
    between,
    choose,
    fill_pixels,
    inlined,
    inner,
    pick,
    rounded,
)

Span = tuple[int, int]  # the least and the greatest of some whole coordinates
Pair = tuple[Lanes, Lanes]
_MOST_PERMUTES = 4  # beyond which a gather is quicker


@inlined
def _along(start: int, step: int, lanes: Lanes) -> tuple[Lanes, Lanes]:
    """The whole parts of these lanes' coordinates, and their fractions in 256ths."""
    places = (start & 0xFFFF) + lanes * step
    return (start >> 16) + (places >> 16), places >> 8 & 255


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
    if d or not (a == ONE or (a == -ONE and b == 0 and c >> 16 == width - 1)):
        _read_each(image, width, height, warp, out[: width * height])
        return
    for row in range(height):
        x, y, start = b * row + c >> 16, e * row + f >> 16, row * width
        if not 0 <= y < height:
            _blacken(out, start, start + width)
        elif a == ONE:  # the row slides
            first, end = min(max(-x, 0), width), min(max(width - x, 0), width)
            _blacken(out, start, start + first)
            for i in range(first, end, LANES):
                store(out, start + i, load(image, y * width + x + i))
            _blacken(out, start + end, start + width)
        else:  # it is mirrored
            source = y * width + width - LANES
            for i in range(0, width, LANES):
                store(out, start + i, permute(load(image, source - i), LANES - 1 - counting()))


@inlined
def _blacken(image: Array, start: int, end: int) -> None:
    for i in range(start, end, LANES):
        store(image, i, counting() * 0)


@inlined
def _read_each(image: Array, width: int, height: int, warp: Array, out: Array) -> None:
    """First each pixel's place, and then the pixels one by one, which is quicker than gathering them."""
    (a, b, c, d, e, f), black = warp[1:7], len(out)
    image[black] = 0
    for row in range(height):
        for column in range(0, width, LANES):
            columns, _ = _along(a * column + b * row + c, a, counting())
            rows, _ = _along(d * column + e * row + f, d, counting())
            inside = _below(columns, width) & _below(rows, height)
            store(out, row * width + column, choose(inside, rows * width + columns, black))
    for i in range(len(out)):
        out[i] = image[uint32(out[i])]


@inner
def warp_bilinear(image: Array, width: int, height: int, warp: Array, out: Array) -> None:
    _, a, b, c, d, e, f = warp[:7]
    for row in range(height):
        for column in range(0, width, LANES):
            x, y = a * column + b * row + c, d * column + e * row + f
            across, down = _along(x, a, counting()), _along(y, d, counting())
            reach = _reach(x, a, LANES), _reach(y, d, LANES)
            store(out, row * width + column, _bilinear(image, width, height, across, down, *reach))


@inner
def warp_perspective(image: Array, width: int, height: int, warp: Array, out: Array) -> None:
    """Each stretch of eight pixels lies along a line of its own."""
    shift, zero = BILINEAR_SHIFT * warp[10], counting() * 0
    for row in range(height):
        next_x, next_y = _projected(warp, 0, row)
        for column in range(0, width, LANES):
            across = down = zero, zero
            sideways = upright = 1 << 62, -1 << 62
            for lane in range(0, LANES, 8):
                x, y = next_x, next_y
                next_x, next_y = _projected(warp, column + lane + 8, row)
                a, d, own = next_x - x >> 3, next_y - y >> 3, counting() >= lane
                across = _choose_both(own, _along(x + shift, a, counting() & 7), across)
                down = _choose_both(own, _along(y + shift, d, counting() & 7), down)
                sideways = _joined(sideways, _reach(x + shift, a, 8))
                upright = _joined(upright, _reach(y + shift, d, 8))
            if shift:
                pixels = _bilinear(image, width, height, across, down, sideways, upright)
            else:
                pixels = _read(image, width, height, across[0], down[0])
            store(out, row * width + column, pixels)


@inlined
def _projected(warp: Array, column: int, row: int) -> tuple[int, int]:
    """Rounded towards 0, as Triton divides."""
    x, y = warp[1] * column + warp[2] * row + warp[3], warp[4] * column + warp[5] * row + warp[6]
    depth = max(warp[7] * column + warp[8] * row + warp[9], NEAREST_DEPTH)
    return np.sign(x) * (abs(x) * ONE // depth), np.sign(y) * (abs(y) * ONE // depth)


@inlined
def _reach(start: int, step: int, lanes: int) -> Span:
    last = start + (lanes - 1) * step
    return min(start, last) >> 16, max(start, last) >> 16


@inlined
def _joined(one: Span, other: Span) -> Span:
    return min(one[0], other[0]), max(one[1], other[1])


@inlined
def _bilinear(
    image: Array, width: int, height: int, across: Pair, down: Pair, sideways: Span, upright: Span
) -> Lanes:
    """The pixels at these points, whose whole parts lie within these spans."""
    columns, rows, (left, right), (top, bottom) = across[0], down[0], sideways, upright
    gentle = right - left < 2 * LANES and bottom - top <= LANES // 2  # a short stretch of a few rows
    if gentle and left >= 0 and right + 1 < width and top >= 0 and bottom + 1 < height:
        offsets, wide = columns - left, right - left >= LANES
        upper = lower = above = _pairs(image, top * width + left, offsets, wide)
        for near in range(top, bottom + 1):
            below = _pairs(image, (near + 1) * width + left, offsets, wide)
            upper, lower = _choose_both(rows >= near, above, upper), _choose_both(rows >= near, below, lower)
            above = below
    elif right < -1 or left >= width or bottom < -1 or top >= height:
        return columns * 0
    else:
        upper = _read(image, width, height, columns, rows), _read(image, width, height, columns + 1, rows)
        lower = (
            _read(image, width, height, columns, rows + 1),
            _read(image, width, height, columns + 1, rows + 1),
        )
    return between(between(upper[0], upper[1], across[1]), between(lower[0], lower[1], across[1]), down[1])


@inlined
def _pairs(image: Array, start: int, offsets: Lanes, wide: bool) -> Pair:
    """The pixels at these offsets, and those to their right."""
    return pick(image, start, offsets, 1 + wide), pick(image, start + 1, offsets, 1 + wide)


@inlined
def _choose_both(condition: Lanes, if_so: Pair, if_not: Pair) -> Pair:
    return choose(condition, if_so[0], if_not[0]), choose(condition, if_so[1], if_not[1])


@inner
def resize_window(window: Array, stride: int, crop: Array, out: Array) -> None:
    width, height, left, top, new_width, new_height, out_width, out_height = crop[3:11]
    place = out[top * out_width + left :]
    if width == new_width and height == new_height:
        for y in range(height):
            for x in range(0, width, LANES):
                store(place, y * out_width + x, load(window, y * stride + x))
    else:
        _scale(window, stride, crop, place)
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
    for tap in range(taps.shape[1]):
        columns, weights = taps[0, tap], taps[1, tap]
        for i in range(len(columns)):
            # Floats hold these whole numbers exactly, and can be divided many at once.
            start = (2.0 * min(i, new_side - 1) + 1) * side - reach
            old = np.floor(start / (2 * new_side)) + tap
            columns[i] = min(max(old, 0), side - 1)
            weights[i] = _share(old + 1, start, new_side, reach) - _share(old, start, new_side, reach)
    return taps


@inlined
def _share(edge: float, start: float, new_side: int, reach: int) -> float:
    """Of a new pixel's box, the 256ths that lie before this edge of an old pixel."""
    covered = min(max(edge * 2 * new_side - start, 0), 2 * reach)
    return np.floor((256 * covered + reach) / (2 * reach))


@allocating
def _scale(window: Array, stride: int, crop: Array, out: Array) -> None:
    """Each new row is a mean of old rows, and then each new pixel a mean of its pixels."""
    width, height, _, _, new_width, new_height, out_stride, _, average = crop[3:12]
    across, down = _taps(width, new_width, average), _taps(height, new_height, average)
    line, zero = np.empty(width + (1 + _MOST_PERMUTES) * LANES, np.int32), counting() * 0
    columns, weights, taps = across[0].ravel(), across[1].ravel(), across.shape[1]
    vectors = -(-width // new_width)  # of old pixels, that one of new pixels reads from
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
        for x in range(0, new_width, LANES):
            if vectors == 1 and taps == 2:
                second = new_width + LANES + x
                left, right = _tapped(line, columns, x, 1), _tapped(line, columns, second, 1)
                store(out, y * out_stride + x, between(left, right, load(weights, second)))
                continue
            red_blue, green = zero, zero
            for tap in range(taps):
                at = tap * (new_width + LANES) + x
                pixels, shares = _tapped(line, columns, at, vectors), load(weights, at)
                red_blue = red_blue + (pixels & RED_BLUE) * shares
                green = green + (pixels & GREEN) * shares
            store(out, y * out_stride + x, rounded(red_blue, green))


@inlined
def _tapped(line: Array, columns: Array, at: int, vectors: int) -> Lanes:
    if vectors > _MOST_PERMUTES:
        return gather(line, load(columns, at))
    return pick(line, columns[uint64(at)], load(columns, at) - columns[uint64(at)], vectors)
