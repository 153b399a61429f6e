"""Kernels for the primitives that change colours."""

from typing import Any

import numpy as np
from numba import int32, uint64

from ...primitives.primitive import ONE
from .lanes import LANES, Lanes, counting, load, store
from .pixels import GREEN, RED_BLUE, Array, allocating, clamped, inlined, inner, pick, split_channels


@inlined
def _blend(pixels: Lanes, to_red: Lanes, to_green: Lanes, to_blue: Lanes, factor: int) -> Lanes:
    red, green, blue = split_channels(pixels)
    return clamped(
        to_red + ((red - to_red) * factor >> 16),
        to_green + ((green - to_green) * factor >> 16),
        to_blue + ((blue - to_blue) * factor >> 16),
    )


@inlined
def _luma(pixels: Lanes) -> Lanes:
    red, green, blue = split_channels(pixels)
    return 19595 * red + 38470 * green + 7471 * blue + 0x8000 >> 16


@inner
def mean_luma(image: Array) -> int:
    total = 0
    for i in range(len(image)):
        total += int32(_luma(image[i]))
    return (2 * total + len(image)) // (2 * len(image))


@inner
def blend_with_flat(image: Array, count: int, value: int, factor: int) -> None:
    grey = counting() * 0 + value
    for i in range(0, count, LANES):
        store(image, i, _blend(load(image, i), grey, grey, grey, factor))


@inner
def blend_with_grey(image: Array, count: int, factor: int) -> None:
    for i in range(0, count, LANES):
        grey = _luma(load(image, i))
        store(image, i, _blend(load(image, i), grey, grey, grey, factor))


@inner
def blend_with_smooth(image: Array, width: int, height: int, factor: int, out: Array) -> None:
    count, thirteenth = width * height, 5042  # in 65,536ths, which is exact up to 13 × 256
    for i in range(width + 1, count - width - 1, LANES):
        centre = load(image, i)
        whole, green = 4 * centre + 0x60606, 4 * (centre & GREEN) + 0x600
        for row in (i - width, i, i + width):
            for near in (load(image, row - 1), load(image, row), load(image, row + 1)):
                whole, green = whole + near, green + (near & GREEN)
        red, blue = (whole - green) & 0xFFFF, (whole - green) >> 16
        smooth = red * thirteenth >> 16, (green >> 8) * thirteenth >> 16, blue * thirteenth >> 16
        store(out, i, _blend(centre, *smooth, factor))
    for x in range(width):
        out[x], out[count - 1 - x] = image[x], image[count - 1 - x]
    for start in range(0, count, width):
        out[start], out[start + width - 1] = image[start], image[start + width - 1]


@inner
def tone(image: Array, count: int, instruction: Array) -> None:
    _, threshold, mask, add_red, add_green, add_blue = instruction[:6]
    lift = 256 - threshold  # which makes a value that is to be inverted carry into the next byte
    for i in range(0, count, LANES):
        pixels = load(image, i)
        carries = (pixels & RED_BLUE) + lift * 0x10001 & 0x1000100 | (pixels & GREEN) + (lift << 8) & 0x10000
        pixels = (pixels ^ carries - (carries >> 8)) & mask * 0x10101
        if add_red or add_green or add_blue:
            red, green, blue = split_channels(pixels)
            pixels = clamped(red + add_red, green + add_green, blue + add_blue)
        store(image, i, pixels)


@inner
def _range_of(image: Array, shift: int) -> tuple[Any, Any]:
    """A channel's darkest value, and the factor that takes its lightest to 255, in 65,536ths."""
    darkest, lightest, mask = int32(1 << 24), int32(0), int32(255 << shift)
    for i in range(len(image)):
        darkest, lightest = min(darkest, int32(image[i] & mask)), max(lightest, int32(image[i] & mask))
    if darkest == lightest:
        return 0, ONE
    return darkest >> shift, -(-255 * ONE // (lightest - darkest >> shift))  # exact, as it is rounded up


@inner
def auto_contrast(image: Array, count: int) -> None:
    pixels = image[:count]
    reds, greens, blues = _range_of(pixels, 0), _range_of(pixels, 8), _range_of(pixels, 16)
    for i in range(0, count, LANES):
        red, green, blue = split_channels(load(image, i))
        red = (red - reds[0]) * reds[1]
        green = (green - greens[0]) * greens[1]
        blue = (blue - blues[0]) * blues[1]
        store(image, i, red >> 16 | green >> 8 & GREEN | blue & 0xFF0000)


@allocating
def equalize(image: Array) -> None:
    curves, values = np.zeros(3 * 256, np.int32), image.view(np.uint8)  # first they count the values
    for i in range(len(image)):
        for channel in range(3):
            curves[uint64(256 * channel + values[uint64(4 * i + channel)])] += 1
    for channel in range(3):
        curve, lightest = curves[256 * channel :], 255
        while curve[lightest] == 0:
            lightest -= 1
        per_level = (len(image) - curve[lightest]) // 255
        darker, scale = per_level // 2, 1 / max(per_level, 1)
        for value in range(256):
            curve[value], darker = darker if per_level else value, darker + curve[value]
        for value in range(256):
            curve[value] = min(int32((curve[value] + 0.5) * scale), int32(255))
    look_up(image, curves)


@allocating
def look_up(image: Array, curves: Array) -> None:
    """With a curve of 256 values for each channel."""
    values = np.empty(3 * 256, np.uint8)
    for i in range(len(values)):
        values[i] = curves[i]
    if LANES < 16:  # a curve would fill too many vectors
        for i in range(len(image)):
            red, green, blue = split_channels(image[i])
            image[i] = (
                values[uint64(red)] | values[uint64(256 + green)] << 8 | values[uint64(512 + blue)] << 16
            )
        return
    words = values.view(np.int32)
    for i in range(0, len(image), LANES):
        red, green, blue = split_channels(load(image, i))
        store(image, i, _byte(words, 0, red) | _byte(words, 64, green) << 8 | _byte(words, 128, blue) << 16)


@inlined
def _byte(words: Array, start: int, places: Lanes) -> Lanes:
    return pick(words, start, places >> 2, 64 // LANES) >> (places << 3 & 24) & 255


@inner
def multiply_colours(image: Array, count: int, matrix: Array) -> None:
    a, b, c, d, e, f, g, h, k = matrix[:9]
    for i in range(0, count, LANES):
        red, green, blue = split_channels(load(image, i))
        reds, greens = a * red + b * green + c * blue, d * red + e * green + f * blue
        blues = g * red + h * green + k * blue
        store(image, i, clamped(reds + 0x8000 >> 16, greens + 0x8000 >> 16, blues + 0x8000 >> 16))
