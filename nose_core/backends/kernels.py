"""Compiled pixel loops. Their rounding follows Pillow's, which the published policies were tuned on.

While it is worked on, an image is a flat array with one int32 for each pixel, red in its lowest byte. So a
pixel moves in one read, and one multiplication scales two channels. Loops take eight pixels at a time and
overrun their ends, so every array has a margin. Those that Numba is to vectorise count from 0 over a slice.

Numba's cache notices changes to this file only, so the kernels that call each other all live here.
"""

from typing import Any

import numpy as np
from numba import int32, njit, uint64

from ..base.compiled import compiled
from .instructions import (
    BILINEAR,
    BLACK,
    CHAINS,
    CROP,
    EQUALIZE,
    ERASE,
    GREY,
    MEAN,
    NEAREST,
    NOTHING,
    ONE,
    SMOOTH,
    STRETCH,
    TONE,
)
from .lanes import LANES, Lanes, counting, gather, load, permute, store

Array = np.ndarray
_RED_BLUE, _GREEN = 0xFF00FF, 0xFF00
_MARGIN = 2 * LANES
# Only other kernels call these, and are cached with them inside.
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_inner: Any = njit(**_NO_WRAPPERS, error_model="numpy")
_inlined: Any = njit(**_NO_WRAPPERS, forceinline=True)


@compiled
def run(
    sources: Array,
    planar: bool,
    width: int,
    height: int,
    instructions: Array,
    chains: Array,
    most_pixels: int,
    results: Array,
    planar_results: bool,
) -> None:
    """`sources` and `results` have a row of bytes for each image: 3×H×W if planar, and otherwise H×W×3."""
    room = np.empty((5, most_pixels + 2 * _MARGIN), np.int32)
    for row in range(len(sources)):
        image, spare = room[0][_MARGIN:], room[1][_MARGIN:]
        left, top, w, h = 0, 0, width, height
        if instructions[row, 0, 0] == CROP:  # the rest need never be read
            left, top, w, h = instructions[row, 0, 1:5]
        _pack(sources[row], planar, width, left, top, w, h, image)
        for slot in range(instructions.shape[1]):
            step = instructions[row, slot]
            if step[0] == CROP:
                _crop(image[(step[2] * w + step[1]) if slot else 0 :], w, step, spare)
                image, spare, w, h = spare, image, step[9], step[10]
            elif step[0] == CHAINS:
                _chains(image, w, h, chains[step[1]], step[2:6], spare, room[2:])
            elif step[0] != NOTHING and _apply(image, w, h, step, spare):
                image, spare = spare, image
        _unpack(image[: w * h], results[row], planar_results)


@_inner
def _apply(image: Array, width: int, height: int, step: Array, out: Array) -> bool:
    """One instruction that keeps the size. Returns whether the result is in `out`, and not in place."""
    kind, count = step[0], width * height
    if kind == NEAREST:
        _warp_nearest(image, width, height, step, out)
    elif kind == BILINEAR:
        _warp_bilinear(image, width, height, step, out)
    elif kind == SMOOTH:
        _blend_with_smooth(image, width, height, step[1], out)
    elif kind == GREY:
        _blend_with_grey(image, count, step[1])
    elif kind in (BLACK, MEAN):
        _blend_with_flat(image, count, _mean_luma(image[:count]) if kind == MEAN else 0, step[1])
    elif kind == TONE:
        _tone(image, count, step)
    elif kind == STRETCH:
        _stretch(image, count)
    elif kind == EQUALIZE:
        _equalize(image[:count])
    elif kind == ERASE:
        for y in range(step[2], step[4]):
            _fill(image, y * width + step[1], y * width + step[3], step[5] | step[6] << 8 | step[7] << 16)
    return kind in (NEAREST, BILINEAR, SMOOTH)


# Pixels


@_inlined
def _channels(pixels: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    return pixels & 255, pixels >> 8 & 255, pixels >> 16 & 255


@_inlined
def _clamped(red: Lanes, green: Lanes, blue: Lanes) -> Lanes:
    return min(max(red, 0), 255) | min(max(green, 0), 255) << 8 | min(max(blue, 0), 255) << 16


@_inlined
def _rounded(red_blue: Lanes, green: Lanes) -> Lanes:
    """Pixels from sums of their masked channels, whose weights add up to 256."""
    return (red_blue + 0x800080) >> 8 & _RED_BLUE | (green + 0x8000) >> 8 & _GREEN


@_inlined
def _between(first: Lanes, second: Lanes, share: Lanes) -> Lanes:
    red_blue, green = first & _RED_BLUE, first & _GREEN
    return _rounded(
        (red_blue << 8) + ((second & _RED_BLUE) - red_blue) * share,
        (green << 8) + ((second & _GREEN) - green) * share,
    )


# Layout


@_inlined
def _fill(image: Array, start: int, end: int, pixel: int) -> None:
    for i in range(start, end):
        image[uint64(i)] = pixel


@_inner
def _pack(source: Array, planar: bool, stride: int, left: int, top: int, w: int, h: int, out: Array) -> None:
    if w == stride:
        w, h = w * h, 1
    plane = len(source) // 3
    for y in range(h):
        start, line = (top + y) * stride + left, out[y * w : (y + 1) * w]
        if planar:
            red, green, blue = source[start:], source[plane + start :], source[2 * plane + start :]
            for i in range(len(line)):
                line[i] = red[i] | int32(green[i] << 8) | int32(blue[i] << 16)
        else:
            values = source[3 * start :]
            for i in range(len(line)):
                at = uint64(3 * i)
                line[i] = (
                    values[at] | int32(values[at + uint64(1)] << 8) | int32(values[at + uint64(2)] << 16)
                )


@_inner
def _unpack(image: Array, out: Array, planar: bool) -> None:
    if planar:
        red, green, blue = out, out[len(image) :], out[2 * len(image) :]
        for i in range(len(image)):
            red[i], green[i], blue[i] = image[i], image[i] >> 8, image[i] >> 16
    else:
        for i in range(len(image)):
            at = uint64(3 * i)
            out[at], out[at + uint64(1)], out[at + uint64(2)] = image[i], image[i] >> 8, image[i] >> 16


# Warps


@_inlined
def _points(start: int, step: int) -> Lanes:
    """The whole parts of eight coordinates, from 65,536ths."""
    return (start >> 16) + ((start & 0xFFFF) + counting() * step >> 16)


@_inlined
def _below(values: Lanes, end: int) -> Lanes:
    return (values >= 0) & (values < end)


@_inlined
def _read(image: Array, width: int, height: int, columns: Lanes, rows: Lanes) -> Lanes:
    """Black outside the image."""
    inside = _below(columns, width) & _below(rows, height)
    return gather(image, (rows * width + columns) & inside) & inside


@_inner
def _warp_nearest(image: Array, width: int, height: int, warp: Array, out: Array) -> None:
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


@_inner
def _warp_bilinear(image: Array, width: int, height: int, warp: Array, out: Array) -> None:
    _, a, b, c, d, e, f = warp[:7]
    gentle = 0 < a <= ONE and abs(d) <= ONE // 3  # eight pixels then read from a short stretch of a few rows
    for row in range(height):
        for column in range(0, width, LANES):
            x, y = a * column + b * row + c, d * column + e * row + f
            columns, rows = _points(x, a), _points(y, d)
            left, last = x >> 16, y + (LANES - 1) * d
            top, bottom = min(y, last) >> 16, (max(y, last) >> 16) + 1
            if gentle and 0 <= left < width - LANES and top >= 0 and bottom < height:
                lefts = permute(load(image, top * width + left), columns - left)
                rights = permute(load(image, top * width + left + 1), columns - left)
                corners = lefts, rights, lefts, rights
                for near in range(top + 1, bottom + 1):
                    lower_lefts = permute(load(image, near * width + left), columns - left)
                    lower_rights = permute(load(image, near * width + left + 1), columns - left)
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
            across, down = x + counting() * a >> 8 & 255, y + counting() * d >> 8 & 255
            upper, lower = _between(corners[0], corners[1], across), _between(corners[2], corners[3], across)
            store(out, row * width + column, _between(upper, lower, down))


@_inlined
def _choose(condition: Lanes, if_so: Lanes, if_not: Lanes) -> Lanes:
    return if_not ^ (if_so ^ if_not) & condition


# Crops


@_inner
def _crop(window: Array, stride: int, crop: Array, out: Array) -> None:
    width, height, left, top, new_width, new_height, out_width, out_height, average = crop[3:12]
    place = out[top * out_width + left :]
    if width == new_width and height == new_height:
        for y in range(height):
            for x in range(0, width, LANES):
                store(place, y * out_width + x, load(window, y * stride + x))
    else:
        _scale(
            window,
            stride,
            width,
            _taps(width, new_width, average),
            _taps(height, new_height, average),
            place,
            out_width,
        )
    black = 0
    for start in range(top * out_width + left, (top + new_height) * out_width, out_width):
        _fill(out, black, start, 0)
        black = start + new_width
    _fill(out, black, out_width * out_height, 0)


@_inner
def _taps(side: int, new_side: int, average: int) -> Array:
    """For each tap and new pixel: an old pixel, and the 256ths that it fills of a box about the new one.

    A box one old pixel wide gives bilinear sampling. Lengths count 2 × `new_side` to an old pixel.
    """
    reach = max(side, new_side) if average else new_side
    taps = np.empty((2, (reach + new_side - 1) // new_side + 1, new_side + LANES), np.int32)
    for i in range(new_side + LANES):
        start = (2 * min(i, new_side - 1) + 1) * side - reach
        first, before = start // (2 * new_side), 0
        for tap in range(taps.shape[1]):
            covered = min((first + tap + 1) * 2 * new_side - start, 2 * reach)
            share = (256 * covered + reach) // (2 * reach)
            taps[0, tap, i], taps[1, tap, i], before = (
                min(max(first + tap, 0), side - 1),
                share - before,
                share,
            )
    return taps


@_inner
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
                store(line, x, _between(load(window, upper + x), load(window, lower + x), share))
        else:
            for x in range(0, width, LANES):
                red_blue, green = zero, zero
                for tap in range(down.shape[1]):
                    pixels, weight = load(window, down[0, tap, y] * stride + x), down[1, tap, y]
                    red_blue, green = (
                        red_blue + (pixels & _RED_BLUE) * weight,
                        green + (pixels & _GREEN) * weight,
                    )
                store(line, x, _rounded(red_blue, green))
        if enlarging:  # so that eight new pixels read from eight old ones at most
            for x in range(0, new_width, LANES):
                second = uint64(new_width + LANES + x)
                left = permute(load(line, columns[uint64(x)]), load(columns, x) - columns[uint64(x)])
                right = permute(load(line, columns[second]), load(columns, second) - columns[second])
                store(out, y * out_stride + x, _between(left, right, load(weights, second)))
        else:
            for x in range(0, new_width, LANES):
                red_blue, green = zero, zero
                for at in range(x, len(columns), new_width + LANES):
                    pixels, shares = gather(line, load(columns, at)), load(weights, at)
                    red_blue, green = (
                        red_blue + (pixels & _RED_BLUE) * shares,
                        green + (pixels & _GREEN) * shares,
                    )
                store(out, y * out_stride + x, _rounded(red_blue, green))


# Chains


@_inner
def _chains(
    image: Array, width: int, height: int, chains: Array, weights: Array, spare: Array, room: Array
) -> None:
    copy, red_blue, green, count = room[0][_MARGIN:], room[1], room[2], width * height
    own = weights[0]
    for i in range(0, count, LANES):
        store(red_blue, i, (load(image, i) & _RED_BLUE) * own)
        store(green, i, (load(image, i) & _GREEN) * own)
    for chain in range(len(chains)):
        weight = weights[chain + 1]
        if weight:
            for i in range(0, count, LANES):
                store(copy, i, load(image, i))
            for link in range(chains.shape[1]):
                if _apply(copy, width, height, chains[chain, link], spare):
                    copy, spare = spare, copy
            for i in range(0, count, LANES):
                store(red_blue, i, load(red_blue, i) + (load(copy, i) & _RED_BLUE) * weight)
                store(green, i, load(green, i) + (load(copy, i) & _GREEN) * weight)
    for i in range(0, count, LANES):
        store(image, i, _rounded(load(red_blue, i), load(green, i)))


# Colour


@_inlined
def _blend(pixels: Lanes, to_red: Lanes, to_green: Lanes, to_blue: Lanes, factor: int) -> Lanes:
    red, green, blue = _channels(pixels)
    return _clamped(
        to_red + ((red - to_red) * factor >> 16),
        to_green + ((green - to_green) * factor >> 16),
        to_blue + ((blue - to_blue) * factor >> 16),
    )


@_inlined
def _luma(pixels: Lanes) -> Lanes:
    red, green, blue = _channels(pixels)
    return 19595 * red + 38470 * green + 7471 * blue + 0x8000 >> 16


@_inner
def _mean_luma(image: Array) -> int:
    total = 0
    for i in range(len(image)):
        total += int32(_luma(image[i]))
    return (2 * total + len(image)) // (2 * len(image))


@_inner
def _blend_with_flat(image: Array, count: int, value: int, factor: int) -> None:
    grey = counting() * 0 + value
    for i in range(0, count, LANES):
        store(image, i, _blend(load(image, i), grey, grey, grey, factor))


@_inner
def _blend_with_grey(image: Array, count: int, factor: int) -> None:
    for i in range(0, count, LANES):
        grey = _luma(load(image, i))
        store(image, i, _blend(load(image, i), grey, grey, grey, factor))


@_inner
def _blend_with_smooth(image: Array, width: int, height: int, factor: int, out: Array) -> None:
    """The smooth image is a 3×3 mean whose centre counts five times. The border stays as it is."""
    count, thirteenth = width * height, 5042  # in 65,536ths, which is exact up to 13 × 256
    for i in range(width + 1, count - width - 1, LANES):
        centre = load(image, i)
        whole, green = 4 * centre + 0x60606, 4 * (centre & _GREEN) + 0x600
        for row in (i - width, i, i + width):
            for near in (load(image, row - 1), load(image, row), load(image, row + 1)):
                whole, green = whole + near, green + (near & _GREEN)
        red, blue = (whole - green) & 0xFFFF, (whole - green) >> 16
        smooth = red * thirteenth >> 16, (green >> 8) * thirteenth >> 16, blue * thirteenth >> 16
        store(out, i, _blend(centre, *smooth, factor))
    for x in range(width):
        out[x], out[count - 1 - x] = image[x], image[count - 1 - x]
    for start in range(0, count, width):
        out[start], out[start + width - 1] = image[start], image[start + width - 1]


@_inner
def _tone(image: Array, count: int, tone: Array) -> None:
    _, threshold, mask, add_red, add_green, add_blue = tone[:6]
    lift = 256 - threshold  # which makes a value that is to be inverted carry into the next byte
    for i in range(0, count, LANES):
        pixels = load(image, i)
        carries = (pixels & _RED_BLUE) + lift * 0x10001 & 0x1000100 | (pixels & _GREEN) + (
            lift << 8
        ) & 0x10000
        pixels = (pixels ^ carries - (carries >> 8)) & mask * 0x10101
        if add_red or add_green or add_blue:
            red, green, blue = _channels(pixels)
            pixels = _clamped(red + add_red, green + add_green, blue + add_blue)
        store(image, i, pixels)


@_inner
def _range_of(image: Array, shift: int) -> tuple[Any, Any]:
    """A channel's darkest value, and the factor that takes its lightest to 255, in 65,536ths."""
    darkest, lightest, mask = int32(1 << 24), int32(0), int32(255 << shift)
    for i in range(len(image)):
        darkest, lightest = min(darkest, int32(image[i] & mask)), max(lightest, int32(image[i] & mask))
    if darkest == lightest:
        return 0, ONE
    return darkest >> shift, -(
        -255 * ONE // (lightest - darkest >> shift)
    )  # rounded up, which makes it exact


@_inner
def _stretch(image: Array, count: int) -> None:
    reds, greens, blues = [_range_of(image[:count], shift) for shift in range(0, 24, 8)]
    for i in range(0, count, LANES):
        red, green, blue = _channels(load(image, i))
        red, green, blue = (
            (red - reds[0]) * reds[1],
            (green - greens[0]) * greens[1],
            (blue - blues[0]) * blues[1],
        )
        store(image, i, red >> 16 | green >> 8 & _GREEN | blue & 0xFF0000)


@_inner
def _equalize(image: Array) -> None:
    tables = np.zeros((3, 256), np.int32)  # first counts, and then the new values in their channel's place
    for i in range(len(image)):
        red, green, blue = _channels(image[i])
        tables[0, red] += 1
        tables[1, green] += 1
        tables[2, blue] += 1
    for channel in range(3):
        table, lightest = tables[channel], 255
        while table[lightest] == 0:
            lightest -= 1
        per_level = (len(image) - table[lightest]) // 255
        darker, scale = per_level // 2, 1 / max(per_level, 1)
        for value in range(256):
            table[value], darker = darker if per_level else value, darker + table[value]
        for value in range(256):
            table[value] = min(int32((table[value] + 0.5) * scale), int32(255)) << 8 * channel
    for i in range(len(image)):
        red, green, blue = _channels(image[i])
        image[i] = tables[0, red] | tables[1, green] | tables[2, blue]
