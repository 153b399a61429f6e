"""Kernels for the primitives that spoil an image: blurs, noise and JPEG."""

import triton
import triton.language as tl

from ...primitives import jpeg, noise
from .pixels import clamped, field, luma_of

_FIRST_FACTOR, _SECOND_FACTOR = tl.constexpr(noise.FIRST_FACTOR), tl.constexpr(noise.SECOND_FACTOR)
_MEAN = tl.constexpr(noise.MEAN)
_TRANSPOSED, _STEPS, _RECIPROCALS = map(tl.constexpr, (jpeg.TRANSPOSED, jpeg.STEPS, jpeg.RECIPROCALS))


@triton.jit
def convolve(image, width, height, x, y, instruction, kernel):
    across, down, result = field(instruction, 2), field(instruction, 3), tl.zeros_like(x)
    for channel in tl.static_range(3):
        total = tl.zeros_like(x) + 0x8000
        for tap in range(across * down):
            if field(kernel, tap) != 0:
                column = tl.minimum(tl.maximum(x + tap % across - across // 2, 0), width - 1)
                row = tl.minimum(tl.maximum(y + tap // across - down // 2, 0), height - 1)
                total += (tl.load(image + row * width + column) >> 8 * channel & 255) * field(kernel, tap)
        result |= clamped(total >> 16) << 8 * channel
    return result


@triton.jit
def add_noise(pixels, places, count, instruction):
    result = tl.zeros_like(pixels)
    for channel in tl.static_range(3):
        bits = tl.load(instruction + 2) + channel * count + places
        bits = (bits ^ bits >> 16) * _FIRST_FACTOR & 0xFFFFFFFF
        bits = (bits ^ bits >> 15) * _SECOND_FACTOR & 0xFFFFFFFF
        bits ^= bits >> 15
        total = ((bits & 255) + (bits >> 8 & 255) + (bits >> 16 & 255) + (bits >> 24)).to(tl.int32)
        change = (total - _MEAN) * field(instruction, 1) + 0x8000 >> 16
        result |= clamped((pixels >> 8 * channel & 255) + change) << 8 * channel
    return result


@triton.jit
def compress(image, out, width, height, table):
    """Sixteen blocks at a time."""
    across = tl.cdiv(width, 8)
    for start in range(0, across * tl.cdiv(height, 8), 16):
        block = start + tl.arange(0, 16)[:, None, None]
        x = block % across * 8 + tl.arange(0, 8)[None, None, :]
        y = block // across * 8 + tl.arange(0, 8)[None, :, None]
        pixels = tl.load(image + tl.minimum(y, height - 1) * width + tl.minimum(x, width - 1))
        red, green, blue = pixels & 255, pixels >> 8 & 255, pixels >> 16 & 255
        luma = _quantised(luma_of(pixels) - 128, table, 0) + 128
        blueness = _quantised(32768 * blue - 11059 * red - 21709 * green + 0x8000 >> 16, table, 64)
        redness = _quantised(32768 * red - 27439 * green - 5329 * blue + 0x8000 >> 16, table, 128)
        pixels = clamped(luma + (91881 * redness + 0x8000 >> 16))
        pixels |= clamped(luma + (0x8000 - 22554 * blueness - 46802 * redness >> 16)) << 8
        pixels |= clamped(luma + (116130 * blueness + 0x8000 >> 16)) << 16
        tl.store(out + y * width + x, pixels, (x < width) & (y < height))


@triton.jit
def _quantised(blocks, table, channel):
    places = 8 * tl.arange(0, 8)[None, :, None] + tl.arange(0, 8)[None, None, :]
    basis, transposed = field(table, places), field(table, _TRANSPOSED + places)
    sixteenths = _product(_product(basis, blocks, 8), transposed, 12)
    steps = sixteenths * field(table, _RECIPROCALS + channel + places) + (1 << 19) >> 20
    return _product(_product(transposed, steps * field(table, _STEPS + channel + places), 8), basis, 16)


@triton.jit
def _product(left, right, bits: tl.constexpr):
    return tl.sum(left[:, :, :, None] * right[:, None, :, :], 2) + (1 << bits - 1) >> bits
