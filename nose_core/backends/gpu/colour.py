"""Kernels for the primitives that change colours."""

import triton
import triton.language as tl

from .opcodes import (
    AUTO_CONTRAST,
    COLOUR_MATRIX,
    EQUALIZE,
    TONE,
)
from .pixels import BLOCK, GREEN, RED_BLUE, clamped, field, luma_of, read


@triton.jit
def mean_luma(image, count):
    totals = tl.zeros((BLOCK,), tl.int64)
    for start in range(0, count, BLOCK):
        i = start + tl.arange(0, BLOCK)
        totals += luma_of(tl.load(image + i, i < count, 0))
    return ((2 * tl.sum(totals) + count) // (2 * count)).to(tl.int32)


@triton.jit
def smoothed(image, width, height, x, y, pixels):
    red_blue, green = 4 * (pixels & RED_BLUE) + 0x60006, 4 * (pixels & GREEN) + 0x600
    for near in tl.static_range(9):
        neighbours = read(image, width, height, x + (near % 3 - 1), y + (near // 3 - 1))
        red_blue, green = red_blue + (neighbours & RED_BLUE), green + (neighbours & GREEN)
    smooth = (red_blue & 0xFFFF) // 13 | (green >> 8) // 13 << 8 | (red_blue >> 16) // 13 << 16
    return tl.where((x > 0) & (x < width - 1) & (y > 0) & (y < height - 1), smooth, pixels)


@triton.jit
def make_curves(image, count, opcode, curves):
    values = tl.arange(0, 256)
    for channel in range(3):
        counts = tl.zeros_like(values)
        for start in range(0, count, BLOCK):
            i = start + tl.arange(0, BLOCK)
            counts += tl.histogram(tl.load(image + i, i < count, 0) >> 8 * channel & 255, 256)
        counts -= tl.where(values == 0, tl.cdiv(count, BLOCK) * BLOCK - count, 0)  # what lay past the end
        darkest, lightest = tl.min(tl.where(counts > 0, values, 255)), tl.max(tl.where(counts > 0, values, 0))
        above, divisor = (values - darkest) * 255, lightest - darkest
        if opcode == EQUALIZE:
            divisor = tl.sum(tl.where(values < lightest, counts, 0)) // 255
            above = tl.cumsum(counts) - counts + divisor // 2
        table = tl.where(divisor > 0, above // tl.maximum(divisor, 1), values)
        tl.store(curves + 256 * channel + values, table)
    tl.debug_barrier()


@triton.jit
def recolour(pixels, others, curves, instruction):
    opcode, result = field(instruction, 0), tl.zeros_like(pixels)
    for channel in tl.static_range(3):
        value, other = pixels >> 8 * channel & 255, others >> 8 * channel & 255
        if opcode == TONE:
            value = tl.where(value >= field(instruction, 1), 255 - value, value) & field(instruction, 2)
            value += field(instruction, 3 + channel)
        elif (opcode == AUTO_CONTRAST) | (opcode == EQUALIZE):
            value = tl.load(curves + 256 * channel + value)
        elif opcode == COLOUR_MATRIX:
            value = tl.zeros_like(pixels) + 0x8000
            for old in tl.static_range(3):
                value += (pixels >> 8 * old & 255) * field(instruction, 1 + 3 * channel + old)
            value >>= 16
        else:
            value = other + ((value - other) * field(instruction, 1) >> 16)
        result |= clamped(value) << 8 * channel
    return result


@triton.jit
def look_up(pixels, curves):
    result = tl.zeros_like(pixels)
    for channel in tl.static_range(3):
        result |= tl.load(curves + 256 * channel + (pixels >> 8 * channel & 255)).to(tl.int32) << 8 * channel
    return result
