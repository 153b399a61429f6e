"""Packed pixels, and the decorators and helpers that all CPU kernels share.

Kernels hold an image as a flat array with one int32 for each pixel: 0x00BBGGRR. So a pixel moves in one read.
Masked with `RED_BLUE`, it has a spare byte above each of those channels, so one multiplication scales both.

Loops take `LANES` pixels at once and overrun their ends, so every buffer has a `MARGIN` on each side.
Loops that Numba is to vectorise count from 0. An index that is cast to an unsigned type spares Numba its
check for negative indices.
"""

from functools import partial

import numpy as np
from numba import int32, njit, uint64

from ...base.compiled import Function
from .lanes import LANES, Lanes, load, permute

Array = np.ndarray
RED_BLUE = 0xFF00FF
GREEN = 0x00FF00
BLUE = 0xFF0000
EACH_CHANNEL = 0x010101  # multiplying a byte by this copies it into all three channels
MARGIN = 2 * LANES

# These decorators are for kernels that only other kernels call, and which are cached inside their callers.
_njit: Function = partial(njit, no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")
inner_kernel = _njit(_nrt=False)  # It creates no array, and so need count no references.
allocating_kernel = _njit(_nrt=True)
inline_kernel = _njit(forceinline=True)


@inline_kernel
def split_channels(pixels: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return the red, green and blue values of pixels that are each packed into an int32 as 0x00BBGGRR."""
    return pixels & 255, (pixels >> 8) & 255, (pixels >> 16) & 255


@inline_kernel
def clamp_and_pack(red: Lanes, green: Lanes, blue: Lanes) -> Lanes:
    """Clamp each channel to 0..255, and pack the three into pixels."""
    red = min(max(red, 0), 255)
    green = min(max(green, 0), 255)
    blue = min(max(blue, 0), 255)
    return red | (green << 8) | (blue << 16)


@inline_kernel
def pack_weighted_sums(red_blue: Lanes, green: Lanes) -> Lanes:
    """Finish a weighted mean of packed pixels (0x00BBGGRR): divide its sums by 256, and pack them again.

    `red_blue` is the sum of `(pixel & RED_BLUE) * weight`, and `green` the same with `GREEN`. The weights add
    up to 256.
    """
    # Adding 128 to each channel makes the division by 256 round to the nearest.
    red_blue = (red_blue + 0x800080) >> 8
    green = (green + 0x008000) >> 8
    return (red_blue & RED_BLUE) | (green & GREEN)


@inline_kernel
def lerp(first: Lanes, second: Lanes, weight: Lanes) -> Lanes:
    """Interpolate between packed pixels (0x00BBGGRR). `weight` is that of `second`, in 256ths.

    Red and blue have a spare byte above each, so one multiplication scales both.
    """
    red_blue = first & RED_BLUE
    green = first & GREEN
    return pack_weighted_sums(
        (red_blue << 8) + ((second & RED_BLUE) - red_blue) * weight,
        (green << 8) + ((second & GREEN) - green) * weight,
    )


@inline_kernel
def where(mask: Lanes, if_true: Lanes, if_false: Lanes) -> Lanes:
    """Choose between two SIMD vectors lane by lane, as `np.where` does. Each lane of `mask` is −1 or 0."""
    return if_false ^ ((if_true ^ if_false) & mask)


@inline_kernel
def gather_nearby(array: Array, start: int, offsets: Lanes, vectors: int) -> Lanes:
    """Return `array[start + offsets]`, for a SIMD vector of offsets below `vectors * LANES`.

    It loads and permutes that many whole vectors, which is quicker than a gather if they are few.
    """
    lanes = offsets & (LANES - 1)
    values = permute(load(array, start), lanes)
    for skipped in range(LANES, vectors * LANES, LANES):
        further_values = permute(load(array, start + skipped), lanes)
        values = where(offsets >= skipped, further_values, values)
    return values


@inline_kernel
def fill_pixels(image: Array, start: int, end: int, pixel: int) -> None:
    """Set `image[start:end]` to one packed pixel, without overrunning the end."""
    for i in range(start, end):
        image[uint64(i)] = pixel


@inner_kernel
def pack_image(source: Array, planar: bool, start: int, out: Array) -> None:  # noqa: FBT001
    """Fill `out` with an image's pixels from number `start` on, each packed into an int32 as 0x00BBGGRR.

    `source` is the image's flat bytes: 3×H×W if `planar`, and otherwise H×W×3.
    """
    if planar:
        plane_length = len(source) // 3
        reds = source[start:]
        greens = source[plane_length + start :]
        blues = source[2 * plane_length + start :]
        for i in range(len(out)):
            out[i] = reds[i] | int32(greens[i] << 8) | int32(blues[i] << 16)
    else:
        values = source[3 * start :]
        for i in range(len(out)):
            offset = uint64(3 * i)
            red = values[offset]
            green = values[offset + uint64(1)]
            blue = values[offset + uint64(2)]
            out[i] = red | int32(green << 8) | int32(blue << 16)


@inner_kernel
def unpack_image(image: Array, out: Array) -> None:
    """Write pixels that are packed as 0x00BBGGRR to the flat bytes `out`, as 3×H×W."""
    reds = out
    greens = out[len(image) :]
    blues = out[2 * len(image) :]
    for i in range(len(image)):
        pixel = image[i]
        reds[i] = pixel  # Storing into a uint8 array keeps only the lowest byte.
        greens[i] = pixel >> 8
        blues[i] = pixel >> 16
