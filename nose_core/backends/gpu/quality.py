"""Kernels for the primitives that degrade an image: blurs, noise and JPEG."""

import triton
import triton.language as tl

from ...primitives import jpeg, noise
from .pixels import HALF, channel_of, clamp_to_byte, field, luma_of

_FIRST_FACTOR = tl.constexpr(noise.FIRST_FACTOR)
_SECOND_FACTOR = tl.constexpr(noise.SECOND_FACTOR)
_BYTE_SUM_MEAN = tl.constexpr(noise.BYTE_SUM_MEAN)

_BASIS = tl.constexpr(jpeg.BASIS)
_TRANSPOSED = tl.constexpr(jpeg.TRANSPOSED)
_STEPS = tl.constexpr(jpeg.STEPS)
_RECIPROCALS = tl.constexpr(jpeg.RECIPROCALS)
_CB_FROM_RED = tl.constexpr(jpeg.CB_FROM_RED)
_CB_FROM_GREEN = tl.constexpr(jpeg.CB_FROM_GREEN)
_CR_FROM_GREEN = tl.constexpr(jpeg.CR_FROM_GREEN)
_CR_FROM_BLUE = tl.constexpr(jpeg.CR_FROM_BLUE)
_RED_FROM_CR = tl.constexpr(jpeg.RED_FROM_CR)
_GREEN_FROM_CB = tl.constexpr(jpeg.GREEN_FROM_CB)
_GREEN_FROM_CR = tl.constexpr(jpeg.GREEN_FROM_CR)
_BLUE_FROM_CB = tl.constexpr(jpeg.BLUE_FROM_CB)
_BLOCKS_AT_ONCE = tl.constexpr(16)  # of JPEG's 8×8 pixels


@triton.jit
def convolve(image, width, height, x, y, instruction, kernel):  # noqa: PLR0917
    """Return the image's filtered pixels at (x, y), packed as 0x00BBGGRR, with the border repeated.

    `kernel` points to the filter's weights, row by row, in 65,536ths. `instruction`, the encoded operation,
    gives the filter's size.
    """
    kernel_width = field(instruction, 2)
    kernel_height = field(instruction, 3)
    result = tl.zeros_like(x)
    for channel in tl.static_range(3):
        total = tl.zeros_like(x) + HALF
        for tap in range(kernel_width * kernel_height):
            if field(kernel, tap) != 0:
                column = tl.minimum(tl.maximum(x + tap % kernel_width - kernel_width // 2, 0), width - 1)
                row = tl.minimum(tl.maximum(y + tap // kernel_width - kernel_height // 2, 0), height - 1)
                pixels = tl.load(image + row * width + column)
                total += channel_of(pixels, channel) * field(kernel, tap)
        result |= clamp_to_byte(total >> 16) << (8 * channel)
    return result


@triton.jit
def add_noise(pixels, indices, count, instruction):
    """Return packed RGB pixels with nearly Gaussian noise added: a hash's byte sum, centred and scaled.

    `indices` are the pixels' flat indices in their image of `count` pixels. `instruction` points to the
    operation's id, the noise's gain in 65,536ths, and its seed.
    """
    result = tl.zeros_like(pixels)
    for channel in tl.static_range(3):
        seed = tl.load(instruction + 2)  # left as int64, so that the hash is not negative
        bits = seed + channel * count + indices
        bits = ((bits ^ (bits >> 16)) * _FIRST_FACTOR) & 0xFFFFFFFF
        bits = ((bits ^ (bits >> 15)) * _SECOND_FACTOR) & 0xFFFFFFFF
        bits ^= bits >> 15
        byte_sum = ((bits & 255) + ((bits >> 8) & 255) + ((bits >> 16) & 255) + (bits >> 24)).to(tl.int32)
        gain = field(instruction, 1)
        change = ((byte_sum - _BYTE_SUM_MEAN) * gain + HALF) >> 16
        result |= clamp_to_byte(channel_of(pixels, channel) + change) << (8 * channel)
    return result


@triton.jit
def compress_as_jpeg(image, out, width, height, table):
    """Give packed pixels JPEG's artefacts, in `out`: quantise the DCT of each 8×8 block of Y, Cb and Cr.

    `table` points to the DCT's basis and to 64 quantisation steps for each channel. The colour coefficients
    are in 65,536ths. The result matches `Jpeg.reference`.
    """
    blocks_per_row = tl.cdiv(width, 8)
    for start in range(0, blocks_per_row * tl.cdiv(height, 8), _BLOCKS_AT_ONCE):
        # Tensors are blocks × 8 × 8.
        block = start + tl.arange(0, _BLOCKS_AT_ONCE)[:, None, None]
        x = block % blocks_per_row * 8 + tl.arange(0, 8)[None, None, :]
        y = block // blocks_per_row * 8 + tl.arange(0, 8)[None, :, None]
        pixels = tl.load(image + tl.minimum(y, height - 1) * width + tl.minimum(x, width - 1))
        red = channel_of(pixels, 0)
        green = channel_of(pixels, 1)
        blue = channel_of(pixels, 2)

        luma = _quantise(luma_of(pixels) - 128, table, 0) + 128
        cb = (HALF * blue - _CB_FROM_RED * red - _CB_FROM_GREEN * green + HALF) >> 16
        cb = _quantise(cb, table, 64)
        cr = (HALF * red - _CR_FROM_GREEN * green - _CR_FROM_BLUE * blue + HALF) >> 16
        cr = _quantise(cr, table, 128)

        red = clamp_to_byte(luma + ((_RED_FROM_CR * cr + HALF) >> 16))
        green = clamp_to_byte(luma + ((HALF - _GREEN_FROM_CB * cb - _GREEN_FROM_CR * cr) >> 16))
        blue = clamp_to_byte(luma + ((_BLUE_FROM_CB * cb + HALF) >> 16))
        tl.store(out + y * width + x, red | (green << 8) | (blue << 16), mask=(x < width) & (y < height))


@triton.jit
def _quantise(blocks, table, channel_offset):
    """Take the DCT of one channel's 8×8 blocks, round it to whole quantisation steps, and invert the DCT.

    `table` points to 8×8 matrices: the DCT's basis and its transpose, in 4,096ths, and each channel's steps
    and their reciprocals, in 65,536ths. `channel_offset` is 0 for Y, 64 for Cb and 128 for Cr.
    """
    entries = 8 * tl.arange(0, 8)[None, :, None] + tl.arange(0, 8)[None, None, :]
    basis = field(table, _BASIS + entries)
    transposed = field(table, _TRANSPOSED + entries)
    coefficients = _matmul(_matmul(basis, blocks, 8), transposed, 12)  # in 16ths
    reciprocals = field(table, _RECIPROCALS + channel_offset + entries)
    whole_steps = (coefficients * reciprocals + (1 << 19)) >> 20
    quantised = whole_steps * field(table, _STEPS + channel_offset + entries)
    return _matmul(_matmul(transposed, quantised, 8), basis, 16)


@triton.jit
def _matmul(left, right, bits: tl.constexpr):
    """Multiply batches of 8×8 fixed-point matrices, and divide the product by 2 ** `bits`, rounding."""
    product = tl.sum(left[:, :, :, None] * right[:, None, :, :], 2)
    return (product + (1 << (bits - 1))) >> bits
