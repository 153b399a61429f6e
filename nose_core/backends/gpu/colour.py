"""Kernels for the primitives that change colours."""

import triton
import triton.language as tl

from .opcodes import AUTO_CONTRAST, COLOUR_MATRIX, EQUALIZE, TONE
from .pixels import BLOCK, GREEN, HALF, RED_BLUE, channel_of, clamp_to_byte, field, luma_of, read_or_black


@triton.jit
def mean_luma(image, count):
    """Return the mean grey value of the `count` packed RGB pixels at `image`, rounded to the nearest."""
    totals = tl.zeros((BLOCK,), tl.int64)
    for start in range(0, count, BLOCK):
        i = start + tl.arange(0, BLOCK)
        totals += luma_of(tl.load(image + i, mask=i < count, other=0))
    return ((2 * tl.sum(totals) + count) // (2 * count)).to(tl.int32)


@triton.jit
def smooth(image, width, height, x, y, pixels):  # noqa: PLR0917
    """Return the 3×3 means about the image's `pixels` at (x, y), with the centre counted five times.

    Pixels are packed as 0x00BBGGRR, so red and blue can be summed together, in 16 bits each. Those on the
    border stay as they are.
    """
    # Adding 6 to each channel makes the division by 13 round to the nearest.
    red_blue_sum = 4 * (pixels & RED_BLUE) + 0x060006
    green_sum = 4 * (pixels & GREEN) + 0x000600
    for tap in tl.static_range(9):
        neighbours = read_or_black(image, width, height, x + (tap % 3 - 1), y + (tap // 3 - 1))
        red_blue_sum += neighbours & RED_BLUE
        green_sum += neighbours & GREEN
    red = (red_blue_sum & 0xFFFF) // 13
    green = (green_sum >> 8) // 13
    blue = (red_blue_sum >> 16) // 13
    is_interior = (x > 0) & (x < width - 1) & (y > 0) & (y < height - 1)
    return tl.where(is_interior, red | (green << 8) | (blue << 16), pixels)


@triton.jit
def make_curves(image, count, opcode, curves):
    """Write a tone curve of 256 new values for each channel to `curves`, from the image's histograms.

    `image` points to `count` packed RGB pixels. The curves equalise if `opcode` is `EQUALIZE`, and otherwise
    stretch each channel to span black to white.
    """
    levels = tl.arange(0, 256)
    for channel in range(3):
        histogram = tl.zeros_like(levels)
        for start in range(0, count, BLOCK):
            i = start + tl.arange(0, BLOCK)
            pixels = tl.load(image + i, mask=i < count, other=0)
            histogram += tl.histogram(channel_of(pixels, channel), 256)
        # What lay past the end of the image was counted as black.
        padding = tl.cdiv(count, BLOCK) * BLOCK - count
        histogram -= tl.where(levels == 0, padding, 0)

        darkest = tl.min(tl.where(histogram > 0, levels, 255))
        lightest = tl.max(tl.where(histogram > 0, levels, 0))
        numerator = (levels - darkest) * 255
        divisor = lightest - darkest
        if opcode == EQUALIZE:
            divisor = tl.sum(tl.where(levels < lightest, histogram, 0)) // 255
            numerator = tl.cumsum(histogram) - histogram + divisor // 2
        curve = tl.where(divisor > 0, numerator // tl.maximum(divisor, 1), levels)
        tl.store(curves + 256 * channel + levels, curve)
    tl.debug_barrier()


@triton.jit
def recolour(pixels, base_pixels, curves, instruction):
    """Apply one colour operation to packed RGB pixels, and return the new ones.

    Args:
        pixels: A block of pixels, each 0x00BBGGRR.
        base_pixels: What a blend gives at factor 0: black for brightness, grey for contrast and saturation,
            or smoothed pixels for sharpness.
        curves: A pointer to 3×256 new values, for auto-contrast and equalising.
        instruction: A pointer to the operation's opcode (its id), which its parameters follow. A colour
            matrix's entries and a blend's factor are in 65,536ths.
    """
    opcode = field(instruction, 0)
    result = tl.zeros_like(pixels)
    for channel in tl.static_range(3):
        value = channel_of(pixels, channel)
        base = channel_of(base_pixels, channel)
        if opcode == TONE:
            threshold = field(instruction, 1)
            bit_mask = field(instruction, 2)
            tint = field(instruction, 3 + channel)
            value = (tl.where(value >= threshold, 255 - value, value) & bit_mask) + tint
        elif (opcode == AUTO_CONTRAST) | (opcode == EQUALIZE):
            value = tl.load(curves + 256 * channel + value)
        elif opcode == COLOUR_MATRIX:
            value = tl.zeros_like(pixels) + HALF
            for source_channel in tl.static_range(3):
                entry = field(instruction, 1 + 3 * channel + source_channel)
                value += channel_of(pixels, source_channel) * entry
            value >>= 16
        else:
            factor = field(instruction, 1)
            value = base + (((value - base) * factor) >> 16)
        result |= clamp_to_byte(value) << (8 * channel)
    return result


@triton.jit
def look_up(pixels, curves):
    """Map each channel of packed RGB pixels through its own tone curve. `curves` points to 3×256 values."""
    result = tl.zeros_like(pixels)
    for channel in tl.static_range(3):
        value = tl.load(curves + 256 * channel + channel_of(pixels, channel)).to(tl.int32)
        result |= value << (8 * channel)
    return result
