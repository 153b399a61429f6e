"""How kernels hold an image: as a flat array with one int32 for each pixel, red in its lowest byte.

So a pixel moves in one read, and one multiplication scales two channels. Loops take eight pixels at a time
and overrun their ends, so every array has a margin. Those that Numba is to vectorise count from 0.
"""

from functools import partial
from typing import Any

import numpy as np
from numba import int32, njit, uint64

from .lanes import LANES, Lanes

Array = np.ndarray
RED_BLUE, GREEN = 0xFF00FF, 0xFF00
MARGIN = 2 * LANES
# For kernels that only other kernels call, and which are cached inside those.
_njit: Any = partial(njit, no_cpython_wrapper=True, no_cfunc_wrapper=True)
inner = _njit(error_model="numpy", _nrt=False)  # it makes no array, and so need count no references
allocating, inlined = _njit(error_model="numpy", _nrt=True), _njit(forceinline=True)


@inlined
def split_channels(pixels: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    return pixels & 255, pixels >> 8 & 255, pixels >> 16 & 255


@inlined
def clamped(red: Lanes, green: Lanes, blue: Lanes) -> Lanes:
    return min(max(red, 0), 255) | min(max(green, 0), 255) << 8 | min(max(blue, 0), 255) << 16


@inlined
def rounded(red_blue: Lanes, green: Lanes) -> Lanes:
    """Pixels from sums of their masked channels, whose weights add up to 256."""
    return (red_blue + 0x800080) >> 8 & RED_BLUE | (green + 0x8000) >> 8 & GREEN


@inlined
def between(first: Lanes, second: Lanes, share: Lanes) -> Lanes:
    red_blue, green = first & RED_BLUE, first & GREEN
    return rounded(
        (red_blue << 8) + ((second & RED_BLUE) - red_blue) * share,
        (green << 8) + ((second & GREEN) - green) * share,
    )


@inlined
def fill_pixels(image: Array, start: int, end: int, pixel: int) -> None:
    for i in range(start, end):
        image[uint64(i)] = pixel


@inner
def pack(source: Array, planar: bool, stride: int, left: int, top: int, w: int, h: int, out: Array) -> None:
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


@inner
def unpack(image: Array, out: Array, planar: bool) -> None:
    if planar:
        red, green, blue = out, out[len(image) :], out[2 * len(image) :]
        for i in range(len(image)):
            red[i], green[i], blue[i] = image[i], image[i] >> 8, image[i] >> 16
    else:
        for i in range(len(image)):
            at = uint64(3 * i)
            out[at], out[at + uint64(1)], out[at + uint64(2)] = image[i], image[i] >> 8, image[i] >> 16
