"""Reading instructions, and pixels that are packed as in `cpu/pixels.py`."""

import triton
import triton.language as tl

from ...primitives.primitive import TABLE

RED_BLUE, GREEN = tl.constexpr(0xFF00FF), tl.constexpr(0xFF00)
BLOCK = tl.constexpr(1024)  # pixels at a time
_TABLE = tl.constexpr(TABLE)


@triton.jit
def field(instruction, place):
    return tl.load(instruction + place).to(tl.int32)


@triton.jit
def own_table(instruction, tables):
    """The image's own part of it."""
    return tables + tl.load(instruction + _TABLE) + tl.load(instruction + 1)


@triton.jit
def clamped(values):
    return tl.minimum(tl.maximum(values, 0), 255)


@triton.jit
def luma_of(pixels):
    return 19595 * (pixels & 255) + 38470 * (pixels >> 8 & 255) + 7471 * (pixels >> 16 & 255) + 0x8000 >> 16


@triton.jit
def rounded(red_blue, green):
    return (red_blue + 0x800080) >> 8 & RED_BLUE | (green + 0x8000) >> 8 & GREEN


@triton.jit
def between(first, second, share):
    return rounded(
        (first & RED_BLUE) * (256 - share) + (second & RED_BLUE) * share,
        (first & GREEN) * (256 - share) + (second & GREEN) * share,
    )


@triton.jit
def read(image, width, height, x, y):
    return tl.load(image + y * width + x, (x >= 0) & (x < width) & (y >= 0) & (y < height), 0)
