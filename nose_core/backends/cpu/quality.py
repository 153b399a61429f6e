"""Kernels for the primitives that degrade an image: blurs, noise and JPEG."""

import numpy as np

from ...primitives.jpeg import (
    BASIS,
    BLUE_FROM_CB,
    CB_FROM_GREEN,
    CB_FROM_RED,
    CR_FROM_BLUE,
    CR_FROM_GREEN,
    GREEN_FROM_CB,
    GREEN_FROM_CR,
    RECIPROCALS,
    RED_FROM_CR,
    STEPS,
    TABLE_LENGTH,
    TRANSPOSED,
)
from ...primitives.noise import BYTE_SUM_MEAN, FIRST_FACTOR, SECOND_FACTOR
from ...primitives.primitive import HALF, ONE
from .colour import weighted_luma
from .lanes import LANES, Lanes, broadcast, lane_numbers, load, permute, store
from .pixels import (
    RED_BLUE,
    Array,
    add_floats,
    allocating_kernel,
    by_pixel_type,
    clamp_and_pack,
    empty_float_sum,
    inline_kernel,
    inner_kernel,
    split_channels,
)

_DX, _DY, _WEIGHT, _ROW_START = range(4)  # the columns of a convolution's table of taps

# JPEG works on as many 8×8 blocks, side by side, as a vector has rows for. Its scratch array holds a copy of
# the primitive's table, a block for each channel, and a temporary block. Offsets count as if a vector held
# only one row.
_BLOCKS_AT_ONCE = LANES // 8
_LUMA = TABLE_LENGTH
_CB = _LUMA + 64
_CR = _CB + 64
_TEMPORARY = _CR + 64
_SCRATCH_LENGTH = _TEMPORARY + 64


@inline_kernel
def _load_replicated(image: Array, width: int, row_start: int, left: int) -> Lanes:
    """Load a SIMD vector of a row's pixels from column `left` on, repeating the row's ends beyond the image.

    `row_start` is the index of the row's first pixel in the flat `image`.
    """
    if 0 <= left <= width - LANES:
        return load(image, row_start + left)
    first_column = min(max(left, 0), width - 1)
    columns = min(max(lane_numbers() + left, 0), width - 1)
    return permute(load(image, row_start + first_column), columns - first_column)


# A filter's sum, whose weights are in 65,536ths. Packed pixels then need a sum for each channel.
_ChannelSums = tuple[Lanes, Lanes, Lanes]


@inline_kernel
def _empty_channel_sums(plane: Array) -> _ChannelSums:
    """Return the start of a filter's sums of red, green and blue, from which they round to the nearest."""
    return broadcast(HALF), broadcast(HALF), broadcast(HALF)


@inline_kernel
def _add_channels(pixels: Lanes, weight: int, total: _ChannelSums) -> _ChannelSums:
    """Add each channel of packed pixels, times a weight, to its own sum in `total`."""
    red, green, blue = split_channels(pixels)
    return total[0] + red * weight, total[1] + green * weight, total[2] + blue * weight


@inline_kernel
def _pack_channel_sums(plane: Array, total: _ChannelSums) -> Lanes:
    """Turn a filter's sums of red, green and blue, which are in 65,536ths, into packed pixels."""
    return clamp_and_pack(total[0] >> 16, total[1] >> 16, total[2] >> 16)


@inline_kernel
def _scale_float_sum(plane: Array, total: Lanes) -> Lanes:
    """Turn a filter's sum of floats, which is in 65,536ths, into pixels. They are not clamped."""
    return total * (1 / ONE)


_empty_filter_sum = by_pixel_type(packed=_empty_channel_sums, floats=empty_float_sum)
_add_tap = by_pixel_type(packed=_add_channels, floats=add_floats)
_filtered = by_pixel_type(packed=_pack_channel_sums, floats=_scale_float_sum)


@allocating_kernel
def convolve(  # noqa: PLR0917
    image: Array, width: int, height: int, kernel: Array, kernel_width: int, kernel_height: int, out: Array
) -> None:
    """Filter the flat plane `image` into `out`, with the border repeated.

    `kernel` starts with the filter's weights, row by row, in 65,536ths.
    """
    # List the weights that are not zero, each with its offset from the centre.
    taps = np.empty((kernel_width * kernel_height, 4), np.int64)
    tap_count = 0
    for i in range(kernel_width * kernel_height):
        taps[tap_count, _DX] = i % kernel_width - kernel_width // 2
        taps[tap_count, _DY] = i // kernel_width - kernel_height // 2
        taps[tap_count, _WEIGHT] = kernel[i]
        if kernel[i] != 0:
            tap_count += 1

    reach = kernel_width // 2
    for y in range(height):
        for tap in range(tap_count):
            taps[tap, _ROW_START] = min(max(y + taps[tap, _DY], 0), height - 1) * width
        for x in range(0, width, LANES):
            total = _empty_filter_sum(image)
            if reach <= x <= width - LANES - reach:  # No tap reaches a border, so none need be checked.
                for tap in range(tap_count):
                    pixels = load(image, taps[tap, _ROW_START] + x + taps[tap, _DX])
                    total = _add_tap(pixels, taps[tap, _WEIGHT], total)
            else:
                for tap in range(tap_count):
                    pixels = _load_replicated(image, width, taps[tap, _ROW_START], x + taps[tap, _DX])
                    total = _add_tap(pixels, taps[tap, _WEIGHT], total)
            store(out, y * width + x, _filtered(image, total))


@inline_kernel
def centred_noise(start: int) -> Lanes:
    """Return a SIMD vector of nearly Gaussian noise, by hashing the integers `start`, `start + 1` and so on.

    Each value is the sum of its hash's four bytes, less the mean of such sums.
    """
    # Lanes are signed, so a mask clears the bits that each shift brings in.
    bits = lane_numbers() + start
    bits = (bits ^ ((bits >> 16) & 0xFFFF)) * FIRST_FACTOR
    bits = (bits ^ ((bits >> 15) & 0x1FFFF)) * SECOND_FACTOR
    bits = bits ^ ((bits >> 15) & 0x1FFFF)
    pair_sums = (bits & RED_BLUE) + ((bits >> 8) & RED_BLUE)
    byte_sum = (pair_sums & 0xFFFF) + (pair_sums >> 16)
    return byte_sum - BYTE_SUM_MEAN


@inline_kernel
def _noise(start: int, gain: int) -> Lanes:
    """Return the noise of the values from index `start` on, in whole levels. `gain` is in 65,536ths."""
    return (centred_noise(start) * gain + HALF) >> 16


@inner_kernel
def add_noise(image: Array, count: int, gain: int, seed: int) -> None:
    """Add nearly Gaussian noise, in place, to an image of `count` packed RGB pixels.

    Each value's noise comes from a hash of the seed plus its index in the 3×H×W image, and is scaled by
    `gain`, in 65,536ths.
    """
    for i in range(0, count, LANES):
        red, green, blue = split_channels(load(image, i))
        red = red + _noise(seed + i, gain)
        green = green + _noise(seed + count + i, gain)
        blue = blue + _noise(seed + 2 * count + i, gain)
        store(image, i, clamp_and_pack(red, green, blue))


@inline_kernel
def _load_row(scratch: Array, offset: int) -> Lanes:
    """Load, as one SIMD vector, the same row of each of the 8×8 JPEG blocks that are worked on at once.

    `scratch` holds those blocks' rows side by side. `offset` counts as if it held only one block.
    """
    return load(scratch, offset * _BLOCKS_AT_ONCE)


@inline_kernel
def _store_row(scratch: Array, offset: int, values: Lanes) -> None:
    """Store a SIMD vector that holds the same row of each of the 8×8 JPEG blocks that are worked on at once.

    `scratch` holds those blocks' rows side by side. `offset` counts as if it held only one block.
    """
    store(scratch, offset * _BLOCKS_AT_ONCE, values)


@inline_kernel
def _matmul(scratch: Array, left: int, right: int, out: int, bits: int) -> None:
    """Multiply 8×8 fixed-point matrices within `scratch`, and divide the product by 2 ** `bits`, rounding.

    `left`, `right` and `out` are the offsets of the factors and the product. A SIMD vector holds a row of one
    or two JPEG blocks, side by side, which are multiplied at once.
    """
    block_starts = lane_numbers() & ~7
    for row in range(0, 64, 8):
        total = broadcast(1 << (bits - 1))
        left_row = _load_row(scratch, left + row)
        for k in range(8):
            total = total + _load_row(scratch, right + 8 * k) * permute(left_row, block_starts + k)
        _store_row(scratch, out + row, total >> bits)


@allocating_kernel
def jpeg(image: Array, width: int, height: int, table: Array, out: Array) -> None:
    """Give flat packed pixels JPEG's artefacts, in `out`: quantise the DCT of each 8×8 block of Y, Cb and Cr.

    `table` holds 8×8 fixed-point matrices: the DCT's basis and its transpose, and each channel's quantisation
    steps and their reciprocals. The colour coefficients are in 65,536ths. The result matches
    `Jpeg.reference`.
    """
    scratch = np.empty(_SCRATCH_LENGTH * _BLOCKS_AT_ONCE, np.int32)
    for i in range(TABLE_LENGTH * _BLOCKS_AT_ONCE):  # Repeat each row of the table for each block.
        scratch[i] = table[i // LANES * 8 + i % 8]

    last_left = (width - 1) // LANES * LANES
    for top in range(0, height, 8):
        # Go leftwards, because the last vector of a row overruns into the start of the next.
        for left in range(last_left, -1, -LANES):
            # From RGB to YCbCr.
            for y in range(8):
                row_start = min(top + y, height - 1) * width
                red, green, blue = split_channels(_load_replicated(image, width, row_start, left))
                luma = weighted_luma(red, green, blue)
                cb = (HALF * blue - CB_FROM_RED * red - CB_FROM_GREEN * green + HALF) >> 16
                cr = (HALF * red - CR_FROM_GREEN * green - CR_FROM_BLUE * blue + HALF) >> 16
                _store_row(scratch, _LUMA + 8 * y, luma - 128)
                _store_row(scratch, _CB + 8 * y, cb)
                _store_row(scratch, _CR + 8 * y, cr)

            # Transform each channel's block, round it to whole steps, and transform it back.
            for channel_offset in range(0, 3 * 64, 64):
                block = _LUMA + channel_offset
                _matmul(scratch, BASIS, block, _TEMPORARY, 8)
                _matmul(scratch, _TEMPORARY, TRANSPOSED, block, 12)
                for row in range(channel_offset, channel_offset + 64, 8):
                    scaled = _load_row(scratch, _LUMA + row) * _load_row(scratch, RECIPROCALS + row)
                    whole_steps = (scaled + (1 << 19)) >> 20
                    _store_row(scratch, _LUMA + row, whole_steps * _load_row(scratch, STEPS + row))
                _matmul(scratch, TRANSPOSED, block, _TEMPORARY, 8)
                _matmul(scratch, _TEMPORARY, BASIS, block, 16)

            # From YCbCr to RGB.
            for y in range(min(8, height - top)):
                luma = _load_row(scratch, _LUMA + 8 * y) + 128
                cb = _load_row(scratch, _CB + 8 * y)
                cr = _load_row(scratch, _CR + 8 * y)
                red = luma + ((RED_FROM_CR * cr + HALF) >> 16)
                green = luma + ((HALF - GREEN_FROM_CB * cb - GREEN_FROM_CR * cr) >> 16)
                blue = luma + ((BLUE_FROM_CB * cb + HALF) >> 16)
                store(out, (top + y) * width + left, clamp_and_pack(red, green, blue))
