"""The two types of pixel, and the decorators and helpers that all CPU kernels share.

Kernels hold an image as *planes*, each a flat array. An 8-bit image has one plane of *packed* pixels, with an
int32 for each: 0x00BBGGRR. So a pixel moves in one read. Masked with `RED_BLUE`, it has a spare byte above
each of those channels, so one multiplication scales both. Any other image has a plane of float32s for each
channel, with white at 1.

The warps, the crop, the filter and the blend of chains are written once, for a plane of either type. The
little arithmetic in which the types differ is chosen as they compile, by `by_pixel_type`.

Loops take `LANES` pixels at once and overrun their ends, so every buffer has a `MARGIN` on each side.
Loops that Numba is to vectorise count from 0. An index that is cast to an unsigned type spares Numba its
check for negative indices.
"""

from functools import partial
from typing import Any

import numpy as np
from numba import float32, njit, types, uint64
from numba.extending import overload

from ...base.compiled import Function
from .lanes import LANES, Lanes, broadcast, holds_floats, load, permute, where

Array = np.ndarray
RED_BLUE = 0xFF00FF
GREEN = 0x00FF00
BLUE = 0xFF0000
EACH_CHANNEL = 0x010101  # multiplying a byte by this copies it into all three channels
MARGIN = 2 * LANES

# These decorators are for kernels that only other kernels call, and which are cached inside their callers.
_INNER_OPTIONS: dict[str, Any] = {
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
}
_njit: Function = partial(njit, **_INNER_OPTIONS)
inner_kernel = _njit(_nrt=False)  # It creates no array, and so need count no references.
allocating_kernel = _njit(_nrt=True)
inline_kernel = _njit(forceinline=True)
reordering_kernel = _njit(_nrt=False, fastmath=True)  # It may reorder floats, so that reductions vectorise.


def by_pixel_type(*, packed: Function, floats: Function) -> Function:
    """Return a kernel that compiles to `floats` if its first argument holds floats, and else to `packed`."""

    def kernel(*arguments: object) -> None:
        """Stand for the two kernels in compiled code, which is the only place where this can be called."""
        raise NotImplementedError

    options: Any = {"forceinline": True, "_nrt": False, **_INNER_OPTIONS}

    @overload(kernel, jit_options=options, strict=False)
    def choose(first: types.Type, *others: types.Type) -> Function:
        """Give Numba the implementation that suits the type of the first argument."""
        chosen = floats if holds_floats(first) else packed
        return lambda *arguments: chosen(*arguments)

    return kernel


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


# A weighted mean, whose weights add up to 256: start with `empty_sum(plane)`, call `add_weighted(pixels,
# weight, total)` for each term, and end with `weighted_mean(plane, total)`.


@inline_kernel
def _empty_packed_sum(plane: Array) -> tuple[Lanes, Lanes]:
    """Return the start of a weighted sum of packed pixels: one for red and blue, and one for green."""
    # Starting each channel at 128 makes the division by 256 round to the nearest.
    return broadcast(0x800080), broadcast(0x008000)


@inline_kernel
def _add_packed(pixels: Lanes, weight: Lanes, total: tuple[Lanes, Lanes]) -> tuple[Lanes, Lanes]:
    """Add packed pixels (0x00BBGGRR) times a weight to `total`, the sums of red and blue, and of green."""
    red_blue, green = total
    return red_blue + (pixels & RED_BLUE) * weight, green + (pixels & GREEN) * weight


@inline_kernel
def _packed_mean(plane: Array, total: tuple[Lanes, Lanes]) -> Lanes:
    """Divide `total`, the sums of red and blue and of green, by 256, and pack the channels again."""
    red_blue, green = total
    return ((red_blue >> 8) & RED_BLUE) | ((green >> 8) & GREEN)


@inline_kernel
def empty_float_sum(plane: Array) -> Lanes:
    """Return the start of a weighted sum of floats."""
    return broadcast(float32(0))


@inline_kernel
def add_floats(pixels: Lanes, weight: Lanes, total: Lanes) -> Lanes:
    """Add floats times a weight to `total`."""
    return total + pixels * weight


@inline_kernel
def _float_mean(plane: Array, total: Lanes) -> Lanes:
    """Divide `total`, a sum of floats whose weights add up to 256, by that."""
    return total * (1 / 256)


empty_sum = by_pixel_type(packed=_empty_packed_sum, floats=empty_float_sum)
add_weighted = by_pixel_type(packed=_add_packed, floats=add_floats)
weighted_mean = by_pixel_type(packed=_packed_mean, floats=_float_mean)


@inline_kernel
def _lerp_packed(first: Lanes, second: Lanes, weight: Lanes) -> Lanes:
    """Interpolate between packed pixels (0x00BBGGRR). `weight` is that of `second`, in 256ths.

    Red and blue have a spare byte above each, so one multiplication scales both.
    """
    red_blue = first & RED_BLUE
    green = first & GREEN
    red_blue = (red_blue << 8) + ((second & RED_BLUE) - red_blue) * weight
    green = (green << 8) + ((second & GREEN) - green) * weight
    # Adding 128 to each channel makes the division by 256 round to the nearest.
    return _packed_mean(first, (red_blue + 0x800080, green + 0x008000))


@inline_kernel
def _lerp_floats(first: Lanes, second: Lanes, weight: Lanes) -> Lanes:
    """Interpolate between floats. `weight` is that of `second`, in 256ths."""
    return first + (second - first) * (weight * (1 / 256))


lerp = by_pixel_type(packed=_lerp_packed, floats=_lerp_floats)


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
def fill_pixels(plane: Array, start: int, end: int, pixel: float) -> None:
    """Set `plane[start:end]` to one pixel, without overrunning the end."""
    for i in range(start, end):
        plane[uint64(i)] = pixel


@inline_kernel
def copy_border(plane: Array, width: int, height: int, out: Array) -> None:
    """Copy a flat plane's top and bottom rows, and its left and right columns, to their places in `out`."""
    count = width * height
    for x in range(width):
        out[x] = plane[x]
        out[count - 1 - x] = plane[count - 1 - x]
    for row_start in range(0, count, width):
        out[row_start] = plane[row_start]
        out[row_start + width - 1] = plane[row_start + width - 1]
