"""Kernels for the primitives that move pixels."""

import triton
import triton.language as tl

from ...primitives.geometry import BILINEAR_SHIFT, NEAREST_DEPTH
from .pixels import BLOCK, GREEN, RED_BLUE, between, field, read, rounded

_BILINEAR_SHIFT, _NEAREST_DEPTH = tl.constexpr(BILINEAR_SHIFT), tl.constexpr(NEAREST_DEPTH)


@triton.jit
def warp(image, width, height, columns, rows, instruction):
    x, y = _dot(instruction + 1, columns, rows), _dot(instruction + 4, columns, rows)
    return _sample(image, width, height, x, y, field(instruction, 7))


@triton.jit
def warp_perspective(image, width, height, columns, rows, instruction):
    starts, bilinear = columns - (columns & 7), field(instruction, 10)
    x, y = _projected(starts, rows, instruction)
    next_x, next_y = _projected(starts + 8, rows, instruction)
    x += (next_x - x >> 3) * (columns & 7) + _BILINEAR_SHIFT * bilinear
    y += (next_y - y >> 3) * (columns & 7) + _BILINEAR_SHIFT * bilinear
    return _sample(image, width, height, x, y, bilinear)


@triton.jit
def _dot(entries, columns, rows):
    return tl.load(entries) * columns + tl.load(entries + 1) * rows + tl.load(entries + 2)


@triton.jit
def _projected(columns, rows, instruction):
    x, y = _dot(instruction + 1, columns, rows), _dot(instruction + 4, columns, rows)
    depth = tl.maximum(_dot(instruction + 7, columns, rows), _NEAREST_DEPTH)
    return x * 65536 // depth, y * 65536 // depth


@triton.jit
def _sample(image, width, height, x, y, bilinear):
    left, top = (x >> 16).to(tl.int32), (y >> 16).to(tl.int32)
    pixels = read(image, width, height, left, top)
    if bilinear != 0:
        across, down = x.to(tl.int32) >> 8 & 255, y.to(tl.int32) >> 8 & 255
        upper = between(pixels, read(image, width, height, left + 1, top), across)
        lower = read(image, width, height, left, top + 1)
        lower = between(lower, read(image, width, height, left + 1, top + 1), across)
        pixels = between(upper, lower, down)
    return pixels


@triton.jit
def _tap(place, tap, side, new_side, reach):
    """An old pixel and its weight, as the reference of `Crop` explains."""
    # Counted from one pixel before the first, since Triton's division rounds towards 0.
    start = (2 * place.to(tl.int64) + 1) * side - reach + 2 * new_side
    old = start // (2 * new_side) + tap
    before = tl.minimum(tl.maximum(old * 2 * new_side - start, 0), 2 * reach).to(tl.int32)
    after = tl.minimum((old + 1) * 2 * new_side - start, 2 * reach).to(tl.int32)
    weight = (256 * after + reach) // (2 * reach) - (256 * before + reach) // (2 * reach)
    return tl.minimum(tl.maximum(old - 1, 0), side - 1).to(tl.int32), weight


@triton.jit
def crop(image, out, stride, instruction):
    window = image + field(instruction, 2) * stride + field(instruction, 1)
    width, height = field(instruction, 3), field(instruction, 4)
    new_width, new_height = field(instruction, 7), field(instruction, 8)
    across = tl.maximum(width * field(instruction, 11), new_width)
    down = tl.maximum(height * field(instruction, 11), new_height)
    count = field(instruction, 9) * field(instruction, 10)
    for start in range(0, count, BLOCK):
        i = start + tl.arange(0, BLOCK)
        x = i % field(instruction, 9) - field(instruction, 5)
        y = i // field(instruction, 9) - field(instruction, 6)
        inside = (x >= 0) & (x < new_width) & (y >= 0) & (y < new_height)
        red_blue, green = tl.zeros_like(i), tl.zeros_like(i)
        for column_tap in range(tl.cdiv(across, new_width) + 1):
            column, column_weight = _tap(x, column_tap, width, new_width, across)
            column_red_blue, column_green = tl.zeros_like(i), tl.zeros_like(i)
            for row_tap in range(tl.cdiv(down, new_height) + 1):
                row, weight = _tap(y, row_tap, height, new_height, down)
                pixels = tl.load(window + row * stride + column, inside, 0)
                column_red_blue += (pixels & RED_BLUE) * weight
                column_green += (pixels & GREEN) * weight
            mixed = rounded(column_red_blue, column_green)
            red_blue += (mixed & RED_BLUE) * column_weight
            green += (mixed & GREEN) * column_weight
        tl.store(out + i, rounded(red_blue, green), i < count)
    tl.debug_barrier()
