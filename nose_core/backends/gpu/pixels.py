"""Helpers that all GPU kernels share. Pixels are packed into int32s, as `cpu/pixels.py` describes."""

import triton
import triton.language as tl

from ...primitives import colour, primitive

BLOCK = tl.constexpr(1024)  # pixels at a time
RED_BLUE = tl.constexpr(0xFF00FF)
GREEN = tl.constexpr(0x00FF00)
EACH_CHANNEL = tl.constexpr(0x010101)  # multiplying a byte by this copies it into all three channels
ONE = tl.constexpr(primitive.ONE)
HALF = tl.constexpr(primitive.HALF)
_TABLE = tl.constexpr(primitive.TABLE_FIELD)
_LUMA_RED = tl.constexpr(colour.LUMA_RED)
_LUMA_GREEN = tl.constexpr(colour.LUMA_GREEN)
_LUMA_BLUE = tl.constexpr(colour.LUMA_BLUE)


@triton.jit
def field(instruction, index):
    """Load `instruction[index]` as an int32.

    An instruction is one pixel operation as integers: field 0 is its opcode (its id), and its arguments
    follow.
    """
    return tl.load(instruction + index).to(tl.int32)


@triton.jit
def table_of(instruction, tables):
    """Return a pointer to a pixel operation's table: its extra data, such as tone curves.

    `tables` points to all such data, end to end. `instruction`, the encoded operation, holds the offset.
    """
    return tables + tl.load(instruction + _TABLE)


@triton.jit
def image_table_of(instruction, tables):
    """Return a pointer to one image's part of a pixel operation's extra data, such as its own tone curves.

    `tables` points to all such data. `instruction`, the encoded operation, holds the offset of the
    operation's data, and in field 1 the further offset of this image's part.
    """
    return table_of(instruction, tables) + tl.load(instruction + 1)


@triton.jit
def channel_of(pixels, channel):
    """Return the values of one channel of packed pixels: 0 for red, 1 for green, 2 for blue."""
    return (pixels >> (8 * channel)) & 255


@triton.jit
def clamp_to_byte(values):
    """Clamp integers to 0..255."""
    return tl.minimum(tl.maximum(values, 0), 255)


@triton.jit
def luma_of(pixels):
    """Return the rounded grey value of packed RGB pixels. The channels' weights are in 65,536ths."""
    red = _LUMA_RED * channel_of(pixels, 0)
    green = _LUMA_GREEN * channel_of(pixels, 1)
    blue = _LUMA_BLUE * channel_of(pixels, 2)
    return (red + green + blue + HALF) >> 16


@triton.jit
def pack_weighted_sums(red_blue, green):
    """Finish a weighted mean of packed pixels (0x00BBGGRR): divide its sums by 256, and pack them again.

    `red_blue` is the sum of `(pixel & RED_BLUE) * weight`, and `green` the same with `GREEN`. The weights add
    up to 256.
    """
    # Adding 128 to each channel makes the division by 256 round to the nearest.
    red_blue = ((red_blue + 0x800080) >> 8) & RED_BLUE
    green = ((green + 0x008000) >> 8) & GREEN
    return red_blue | green


@triton.jit
def lerp(first, second, weight):
    """Interpolate between packed pixels. `weight` is that of the second, in 256ths."""
    red_blue = (first & RED_BLUE) * (256 - weight) + (second & RED_BLUE) * weight
    green = (first & GREEN) * (256 - weight) + (second & GREEN) * weight
    return pack_weighted_sums(red_blue, green)


@triton.jit
def read_or_black(image, width, height, x, y):
    """Return the pixels at these whole coordinates, or black for those outside the image."""
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    return tl.load(image + y * width + x, mask=inside, other=0)
