"""Kernels for the primitives that change the colours of 8-bit images.

`image` holds packed pixels (see `pixels.py`), and is edited in place unless there is an `out`. `count` is the
number of pixels. Factors are in 65,536ths.
"""

import numpy as np
from numba import int32, uint64

from ...primitives.colour import LUMA_BLUE, LUMA_GREEN, LUMA_RED
from ...primitives.primitive import HALF, ONE
from .lanes import LANES, Lanes, broadcast, load, store
from .pixels import (
    BLUE,
    EACH_CHANNEL,
    GREEN,
    RED_BLUE,
    Array,
    allocating_kernel,
    clamp_and_pack,
    copy_border,
    gather_nearby,
    inline_kernel,
    inner_kernel,
    split_channels,
)

_THIRTEENTH = 5042  # in 65,536ths; multiplying by it divides exactly up to 13 × 256
_WORDS_PER_CURVE = 64  # 256 bytes, as int32


@inline_kernel
def _blend(pixels: Lanes, base_red: Lanes, base_green: Lanes, base_blue: Lanes, factor: int) -> Lanes:
    """Return `base + (pixels - base) * factor` for a SIMD vector of packed pixels, clamped and packed again.

    `factor` is in 65,536ths.
    """
    red, green, blue = split_channels(pixels)
    return clamp_and_pack(
        base_red + (((red - base_red) * factor) >> 16),
        base_green + (((green - base_green) * factor) >> 16),
        base_blue + (((blue - base_blue) * factor) >> 16),
    )


@inline_kernel
def weighted_luma(red: Lanes, green: Lanes, blue: Lanes) -> Lanes:
    """Return the rounded grey value of red, green and blue, whose weights are in 65,536ths."""
    return (LUMA_RED * red + LUMA_GREEN * green + LUMA_BLUE * blue + HALF) >> 16


@inline_kernel
def _luma(pixels: Lanes) -> Lanes:
    """Return the rounded grey value of packed RGB pixels."""
    red, green, blue = split_channels(pixels)
    return weighted_luma(red, green, blue)


@inner_kernel
def mean_luma(image: Array) -> int:
    """Return the mean grey value of a flat array of packed RGB pixels, rounded to the nearest."""
    total = 0
    for i in range(len(image)):
        total += int32(_luma(image[i]))
    return (2 * total + len(image)) // (2 * len(image))


@inner_kernel
def blend_with_constant(image: Array, count: int, value: int, factor: int) -> None:
    """Scale, in place, each channel's distance from the grey level `value`, for brightness and contrast.

    `image` holds `count` packed RGB pixels. `factor` is in 65,536ths.
    """
    grey = broadcast(value)
    for i in range(0, count, LANES):
        store(image, i, _blend(load(image, i), grey, grey, grey, factor))


@inner_kernel
def blend_with_luma(image: Array, count: int, factor: int) -> None:
    """Change saturation in place, by scaling each pixel's distance from its own grey value.

    `image` holds `count` packed RGB pixels. `factor` is in 65,536ths.
    """
    for i in range(0, count, LANES):
        pixels = load(image, i)
        grey = _luma(pixels)
        store(image, i, _blend(pixels, grey, grey, grey, factor))


@inner_kernel
def blend_with_smoothed(image: Array, width: int, height: int, factor: int, out: Array) -> None:
    """Sharpen or soften into `out`: scale each pixel's distance from a 3×3 mean whose centre counts 5 times.

    `image` and `out` are flat, with a pixel packed into each int32 as 0x00BBGGRR. `factor` is in 65,536ths.
    """
    count = width * height
    for i in range(width + 1, count - width - 1, LANES):
        centre = load(image, i)
        # Sum whole packed pixels, and green alone: their difference leaves red and blue 16 bits each.
        # Adding 6 to each channel makes the division by 13 round to the nearest.
        packed_sum = 4 * centre + 6 * EACH_CHANNEL
        green_sum = 4 * (centre & GREEN) + (6 << 8)
        for middle in (i - width, i, i + width):
            for neighbour in (load(image, middle - 1), load(image, middle), load(image, middle + 1)):
                packed_sum = packed_sum + neighbour
                green_sum = green_sum + (neighbour & GREEN)
        red_blue_sum = packed_sum - green_sum
        red = ((red_blue_sum & 0xFFFF) * _THIRTEENTH) >> 16
        green = ((green_sum >> 8) * _THIRTEENTH) >> 16
        blue = ((red_blue_sum >> 16) * _THIRTEENTH) >> 16
        store(out, i, _blend(centre, red, green, blue, factor))

    copy_border(image, width, height, out)


@inner_kernel
def tone(image: Array, count: int, instruction: Array) -> None:
    """Invert the values from a threshold up, mask their bits and add a tint, all in place.

    `image` holds `count` pixels, each packed into an int32 as 0x00BBGGRR. `instruction` holds the operation's
    id and then its parameters.
    """
    _, threshold, bit_mask, add_red, add_green, add_blue = instruction[:6]
    # Adding this makes a value that has reached the threshold carry into the next byte.
    lift = 256 - threshold
    lift_red_blue = lift * 0x10001
    lift_green = lift << 8
    for i in range(0, count, LANES):
        pixels = load(image, i)
        red_blue_carries = ((pixels & RED_BLUE) + lift_red_blue) & 0x1000100
        green_carries = ((pixels & GREEN) + lift_green) & 0x10000
        carries = red_blue_carries | green_carries
        to_invert = carries - (carries >> 8)  # 0xFF in each channel that carried
        pixels = (pixels ^ to_invert) & (bit_mask * EACH_CHANNEL)
        if add_red or add_green or add_blue:
            red, green, blue = split_channels(pixels)
            pixels = clamp_and_pack(red + add_red, green + add_green, blue + add_blue)
        store(image, i, pixels)


@inner_kernel
def _darkest_and_gain(image: Array, shift: int) -> tuple[int | np.int32, int | np.int32]:
    """Return one channel's darkest value, and the gain, in 65,536ths, that stretches its span to 255.

    `image` holds packed pixels, 0x00BBGGRR, so `shift` is 0 for red, 8 for green and 16 for blue. A flat
    channel gets 0 and a gain of one, which leave it as it is.
    """
    darkest = int32(1 << 24)
    lightest = int32(0)
    mask = int32(255 << shift)
    for i in range(len(image)):
        value = int32(image[i] & mask)
        darkest = min(darkest, value)
        lightest = max(lightest, value)
    if darkest == lightest:
        return 0, ONE
    span = (lightest - darkest) >> shift
    gain = -(-255 * ONE // span)  # Rounding up makes multiplying by it the same as dividing exactly.
    return darkest >> shift, gain


@inner_kernel
def auto_contrast(image: Array, count: int) -> None:
    """Stretch each channel of `count` packed pixels (0x00BBGGRR) to span black to white, in place."""
    pixels = image[:count]
    darkest_red, red_gain = _darkest_and_gain(pixels, 0)
    darkest_green, green_gain = _darkest_and_gain(pixels, 8)
    darkest_blue, blue_gain = _darkest_and_gain(pixels, 16)
    for i in range(0, count, LANES):
        red, green, blue = split_channels(load(image, i))
        red = (red - darkest_red) * red_gain
        green = (green - darkest_green) * green_gain
        blue = (blue - darkest_blue) * blue_gain
        # Each new value is in bits 16 to 23, from where one shift takes it to its place.
        store(image, i, (red >> 16) | ((green >> 8) & GREEN) | (blue & BLUE))


@allocating_kernel
def equalize(image: Array) -> None:
    """Equalise each channel's histogram in place, as Pillow does. Each int32 is a pixel, 0x00BBGGRR."""
    curves = np.zeros(3 * 256, np.int32)  # Each holds its channel's histogram at first.
    values = image.view(np.uint8)
    for i in range(len(image)):
        for channel in range(3):
            value = values[uint64(4 * i + channel)]
            curves[uint64(256 * channel + value)] += 1

    for channel in range(3):
        curve = curves[256 * channel :]
        lightest = 255
        while curve[lightest] == 0:
            lightest -= 1
        pixels_per_level = (len(image) - curve[lightest]) // 255
        # Replace each count by the number of darker pixels. With too few pixels, keep each level as it is.
        darker = pixels_per_level // 2
        for level in range(256):
            count = curve[level]
            curve[level] = darker if pixels_per_level else level
            darker += count
        scale = 1 / max(pixels_per_level, 1)
        for level in range(256):
            curve[level] = min(int32((curve[level] + 0.5) * scale), int32(255))
    look_up(image, curves)


@allocating_kernel
def look_up(image: Array, curves: Array) -> None:
    """Map each channel of packed pixels (0x00BBGGRR) through its own tone curve, in place.

    `curves` starts with 256 new values for each of red, green and blue.
    """
    table = np.empty(3 * 256, np.uint8)
    for i in range(len(table)):
        table[i] = curves[i]

    if LANES < 16:  # A curve would fill too many vectors, so take the pixels one by one.
        for i in range(len(image)):
            old_red, old_green, old_blue = split_channels(image[i])
            new_red = table[uint64(old_red)]
            new_green = table[uint64(256 + old_green)]
            new_blue = table[uint64(512 + old_blue)]
            image[i] = new_red | (new_green << 8) | (new_blue << 16)
        return

    words = table.view(np.int32)
    for i in range(0, len(image), LANES):
        red, green, blue = split_channels(load(image, i))
        red = _read_curve(words, 0, red)
        green = _read_curve(words, _WORDS_PER_CURVE, green)
        blue = _read_curve(words, 2 * _WORDS_PER_CURVE, blue)
        store(image, i, red | (green << 8) | (blue << 16))


@inline_kernel
def _read_curve(words: Array, start: int, values: Lanes) -> Lanes:
    """Look a SIMD vector of values up in a 256-byte curve, stored four to an int32 from `words[start]` on."""
    word = gather_nearby(words, start, values >> 2, _WORDS_PER_CURVE // LANES)
    first_bit = (values << 3) & 24  # 8 × (values % 4)
    return (word >> first_bit) & 255


@inner_kernel
def multiply_colours(image: Array, count: int, matrix: Array) -> None:
    """Multiply each of `count` packed RGB pixels by a 3×3 matrix, in place.

    The first nine values of `matrix` are its entries, row by row, in 65,536ths.
    """
    m00, m01, m02, m10, m11, m12, m20, m21, m22 = matrix[:9]
    for i in range(0, count, LANES):
        red, green, blue = split_channels(load(image, i))
        new_red = (m00 * red + m01 * green + m02 * blue + HALF) >> 16
        new_green = (m10 * red + m11 * green + m12 * blue + HALF) >> 16
        new_blue = (m20 * red + m21 * green + m22 * blue + HALF) >> 16
        store(image, i, clamp_and_pack(new_red, new_green, new_blue))
