"""How kernels hold an image: as a flat array with one int32 for each pixel, red in its lowest byte.

So a pixel moves in one read, and one multiplication scales two channels. Loops take `LANES` pixels at once
and overrun their ends, so every array has a margin. Those that Numba is to vectorise count from 0.
"""

from functools import partial
from typing import Any

import numpy as np
from numba import int32, njit, uint64

from .lanes import LANES, Lanes, load, permute

Array = np.ndarray
RED_BLUE, GREEN = 0xFF00FF, 0xFF00
MARGIN = 2 * LANES
# For kernels that only other kernels call, and which are cached inside those.
_njit: Any = partial(njit, no_cpython_wrapper=True, no_cfunc_wrapper=True)
inner = _njit(error_model="numpy", _nrt=False)  # it makes no array, and so need count no references
allocating, inlined = _njit(error_model="numpy", _nrt=True), _njit(forceinline=True, error_model="numpy")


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
def choose(condition: Lanes, if_so: Lanes, if_not: Lanes) -> Lanes:
    return if_not ^ (if_so ^ if_not) & condition


@inlined
def pick(array: Array, start: int, offsets: Lanes, vectors: int) -> Lanes:
    """The values at these offsets, which lie within this many vectors of the start."""
    within = offsets & LANES - 1
    values = permute(load(array, start), within)
    for skipped in range(LANES, vectors * LANES, LANES):
        values = choose(offsets >= skipped, permute(load(array, start + skipped), within), values)
    return values


@inlined
def fill_pixels(image: Array, start: int, end: int, pixel: int) -> None:
    for i in range(start, end):
        image[uint64(i)] = pixel


@inner
def pack(source: Array, planar: bool, start: int, out: Array) -> None:
    """As many pixels as `out` holds, from this one on."""
    if planar:
        plane = len(source) // 3
        red, green, blue = source[start:], source[plane + start :], source[2 * plane + start :]
        for i in range(len(out)):
            out[i] = red[i] | int32(green[i] << 8) | int32(blue[i] << 16)
    else:
        values = source[3 * start :]
        for i in range(len(out)):
            at = uint64(3 * i)
            out[i] = values[at] | int32(values[at + uint64(1)] << 8) | int32(values[at + uint64(2)] << 16)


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
