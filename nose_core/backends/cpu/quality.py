"""Kernels for the primitives that spoil an image: blurs, noise and JPEG."""

import numpy as np

from ...primitives.jpeg import BASIS, LENGTH, RECIPROCALS, STEPS, TRANSPOSED
from ...primitives.noise import FIRST_FACTOR, MEAN, SECOND_FACTOR
from ...primitives.primitive import ONE
from .lanes import LANES, Lanes, counting, load, permute, store
from .pixels import RED_BLUE, Array, allocating, clamped, inlined, inner, split_channels

_SPARE = LENGTH + 3 * 64  # after a copy of the table, and a block for each channel
_BLOCKS = LANES // 8  # that JPEG takes side by side


@inlined
def _with_border(image: Array, width: int, line: int, left: int) -> Lanes:
    """Pixels of the row that starts at `line`, whose ends are repeated."""
    if 0 <= left <= width - LANES:
        return load(image, line + left)
    start = min(max(left, 0), width - 1)
    return permute(load(image, line + start), min(max(counting() + left, 0), width - 1) - start)


@allocating
def convolve(
    image: Array, width: int, height: int, kernel: Array, across: int, down: int, out: Array
) -> None:
    taps, count = np.empty((across * down, 4), np.int64), 0  # x, y, weight, and the start of the row to read
    for place in range(across * down):
        taps[count, 0], taps[count, 1] = place % across - across // 2, place // across - down // 2
        taps[count, 2] = kernel[place]
        count += kernel[place] != 0
    for y in range(height):
        for tap in range(count):
            taps[tap, 3] = min(max(y + taps[tap, 1], 0), height - 1) * width
        for x in range(0, width, LANES):
            reds = greens = blues = counting() * 0 + ONE // 2
            for tap in range(count):
                red, green, blue = split_channels(_with_border(image, width, taps[tap, 3], x + taps[tap, 0]))
                weight = taps[tap, 2]
                reds, greens, blues = reds + red * weight, greens + green * weight, blues + blue * weight
            store(out, y * width + x, clamped(reds >> 16, greens >> 16, blues >> 16))


@inlined
def _noise(start: int, gain: int) -> Lanes:
    bits = counting() + start
    bits = (bits ^ bits >> 16 & 0xFFFF) * FIRST_FACTOR
    bits = (bits ^ bits >> 15 & 0x1FFFF) * SECOND_FACTOR
    bits = bits ^ bits >> 15 & 0x1FFFF
    pairs = (bits & RED_BLUE) + (bits >> 8 & RED_BLUE)
    return ((pairs & 0xFFFF) + (pairs >> 16) - MEAN) * gain + 0x8000 >> 16


@inner
def add_noise(image: Array, count: int, gain: int, seed: int) -> None:
    for i in range(0, count, LANES):
        red, green, blue = split_channels(load(image, i))
        red, green = red + _noise(seed + i, gain), green + _noise(seed + count + i, gain)
        store(image, i, clamped(red, green, blue + _noise(seed + 2 * count + i, gain)))


@inlined
def _row(room: Array, place: int) -> Lanes:
    """Of each block. The place counts as if there were only one."""
    return load(room, place * _BLOCKS)


@inlined
def _set_row(room: Array, place: int, values: Lanes) -> None:
    store(room, place * _BLOCKS, values)


@inlined
def _product(room: Array, left: int, right: int, out: int, bits: int) -> None:
    """Of the 8×8 matrices that start at these places."""
    for row in range(0, 64, 8):
        total, factors = counting() * 0 + (1 << bits - 1), _row(room, left + row)
        for n in range(8):
            total = total + _row(room, right + 8 * n) * permute(factors, (counting() & ~7) + n)
        _set_row(room, out + row, total >> bits)


@allocating
def jpeg(image: Array, width: int, height: int, table: Array, out: Array) -> None:
    room = np.empty((_SPARE + 64) * _BLOCKS, np.int32)
    for i in range(LENGTH * _BLOCKS):
        room[i] = table[i // LANES * 8 + i % 8]
    for top in range(0, height, 8):
        for left in range(
            (width - 1) // LANES * LANES, -1, -LANES
        ):  # leftwards, as the last overruns its row
            for y in range(8):
                line, at = min(top + y, height - 1) * width, LENGTH + 8 * y
                red, green, blue = split_channels(_with_border(image, width, line, left))
                _set_row(room, at, (19595 * red + 38470 * green + 7471 * blue + 0x8000 >> 16) - 128)
                _set_row(room, at + 64, 32768 * blue - 11059 * red - 21709 * green + 0x8000 >> 16)
                _set_row(room, at + 128, 32768 * red - 27439 * green - 5329 * blue + 0x8000 >> 16)
            for block in range(0, 3 * 64, 64):
                _product(room, BASIS, LENGTH + block, _SPARE, 8)
                _product(room, _SPARE, TRANSPOSED, LENGTH + block, 12)
                for at in range(block, block + 64, 8):
                    steps = _row(room, LENGTH + at) * _row(room, RECIPROCALS + at) + (1 << 19) >> 20
                    _set_row(room, LENGTH + at, steps * _row(room, STEPS + at))
                _product(room, TRANSPOSED, LENGTH + block, _SPARE, 8)
                _product(room, _SPARE, BASIS, LENGTH + block, 16)
            for y in range(min(8, height - top)):
                at = LENGTH + 8 * y
                luma, blueness, redness = _row(room, at) + 128, _row(room, at + 64), _row(room, at + 128)
                red = luma + (91881 * redness + 0x8000 >> 16)
                green = luma + (0x8000 - 22554 * blueness - 46802 * redness >> 16)
                blue = luma + (116130 * blueness + 0x8000 >> 16)
                store(out, (top + y) * width + left, clamped(red, green, blue))
