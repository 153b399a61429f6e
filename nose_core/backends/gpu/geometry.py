"""Kernels for the primitives that move pixels. Source coordinates are in 65,536ths of a pixel."""

import triton
import triton.language as tl

from ...primitives.geometry import BILINEAR_SHIFT, NEAREST_DEPTH, STRETCH
from .pixels import BLOCK, GREEN, ONE, RED_BLUE, field, lerp, pack_weighted_sums, read_or_black

_BILINEAR_SHIFT = tl.constexpr(BILINEAR_SHIFT)
_NEAREST_DEPTH = tl.constexpr(NEAREST_DEPTH)
_STRETCH = tl.constexpr(STRETCH)


@triton.jit
def warp_affine(image, width, height, columns, rows, instruction):  # noqa: PLR0917
    """Return the pixels of `image` that an affine warp puts at these output columns and rows.

    `instruction` points to the operation's id; two rows of three entries, in 65,536ths, of the matrix from
    output pixels to source points; and whether to interpolate.
    """
    x = _dot(instruction + 1, columns, rows)
    y = _dot(instruction + 4, columns, rows)
    bilinear = field(instruction, 7)
    return _sample(image, width, height, x, y, bilinear)


@triton.jit
def warp_perspective(image, width, height, columns, rows, instruction):  # noqa: PLR0917
    """Return the pixels of `image` that a perspective warp puts at these output columns and rows.

    `instruction` points to the operation's id, the nine entries of its matrix, and whether to interpolate. As
    on the CPU, only the ends of each stretch of eight pixels are projected exactly, and the others are spaced
    evenly between: `>> 3` divides by that eight.
    """
    steps = columns & (_STRETCH - 1)
    stretch_starts = columns - steps
    bilinear = field(instruction, 10)
    x, y = _project(stretch_starts, rows, instruction)
    next_x, next_y = _project(stretch_starts + _STRETCH, rows, instruction)
    x += ((next_x - x) >> 3) * steps + _BILINEAR_SHIFT * bilinear
    y += ((next_y - y) >> 3) * steps + _BILINEAR_SHIFT * bilinear
    return _sample(image, width, height, x, y, bilinear)


@triton.jit
def _dot(matrix_row, columns, rows):
    """Return the dot product of the three values at `matrix_row` with (column, row, 1)."""
    return tl.load(matrix_row) * columns + tl.load(matrix_row + 1) * rows + tl.load(matrix_row + 2)


@triton.jit
def _project(columns, rows, instruction):
    """Return the source x and y, in 65,536ths, that a perspective warp reads for these output pixels.

    `instruction` points to the operation's id, which the warp's 3×3 matrix follows, row by row.
    """
    x = _dot(instruction + 1, columns, rows)
    y = _dot(instruction + 4, columns, rows)
    depth = tl.maximum(_dot(instruction + 7, columns, rows), _NEAREST_DEPTH)
    return x * ONE // depth, y * ONE // depth


@triton.jit
def _sample(image, width, height, x, y, bilinear):  # noqa: PLR0917
    """Return the image's pixels at the points (x, y), by the nearest or bilinearly, with black outside it.

    The points are in 65,536ths of a pixel: `>> 16` gives the whole pixel, and the byte below its fraction.
    """
    left = (x >> 16).to(tl.int32)
    top = (y >> 16).to(tl.int32)
    pixels = read_or_black(image, width, height, left, top)
    if bilinear != 0:
        x_fraction = (x.to(tl.int32) >> 8) & 255
        y_fraction = (y.to(tl.int32) >> 8) & 255
        top_right = read_or_black(image, width, height, left + 1, top)
        upper = lerp(pixels, top_right, x_fraction)
        bottom_left = read_or_black(image, width, height, left, top + 1)
        bottom_right = read_or_black(image, width, height, left + 1, top + 1)
        lower = lerp(bottom_left, bottom_right, x_fraction)
        pixels = lerp(upper, lower, y_fraction)
    return pixels


@triton.jit
def _tap(new_pixel, tap, side, new_side, radius):
    """Return the index of the `tap`th old pixel that a resized pixel averages, and its weight in 256ths.

    `side` old pixels become `new_side` new ones. Pixel number `new_pixel` is the mean of a box that reaches
    `radius` either way from its centre, in units of which an old pixel has 2 × `new_side`. An old pixel's
    weight is the share of that box which it covers.
    """
    # Count from one pixel before the first, since Triton's division rounds towards 0.
    box_start = (2 * new_pixel.to(tl.int64) + 1) * side - radius + 2 * new_side
    old_pixel = box_start // (2 * new_side) + tap
    covered_before = tl.minimum(tl.maximum(old_pixel * 2 * new_side - box_start, 0), 2 * radius).to(tl.int32)
    covered_after = tl.minimum((old_pixel + 1) * 2 * new_side - box_start, 2 * radius).to(tl.int32)
    weight_to_end = (256 * covered_after + radius) // (2 * radius)
    weight = weight_to_end - (256 * covered_before + radius) // (2 * radius)
    index = tl.minimum(tl.maximum(old_pixel - 1, 0), side - 1).to(tl.int32)
    return index, weight


@triton.jit
def crop(image, out, stride, instruction):
    """Resize a window of the image into a box of `out`, and make the rest of `out` black.

    `image` and `out` point to packed pixels (0x00BBGGRR), and `stride` is the image's width. After its id,
    `instruction` holds the left, top, width and height of the window; the same for the box; the width and
    height of `out`; and whether to antialias. A tap is one of the old pixels that a new pixel averages.
    """
    window_top = field(instruction, 2)
    window_left = field(instruction, 1)
    window = image + window_top * stride + window_left
    width = field(instruction, 3)
    height = field(instruction, 4)
    new_width = field(instruction, 7)
    new_height = field(instruction, 8)
    antialias = field(instruction, 11)  # 0 or 1
    x_radius = tl.maximum(width * antialias, new_width)
    y_radius = tl.maximum(height * antialias, new_height)
    count = field(instruction, 9) * field(instruction, 10)  # the result's width and height
    for start in range(0, count, BLOCK):
        i = start + tl.arange(0, BLOCK)
        out_width = field(instruction, 9)
        box_left = field(instruction, 5)
        x = i % out_width - box_left
        box_top = field(instruction, 6)
        y = i // out_width - box_top
        in_box = (x >= 0) & (x < new_width) & (y >= 0) & (y < new_height)
        red_blue = tl.zeros_like(i)
        green = tl.zeros_like(i)
        # Average each column of the box and round it, and then average those, as the other back ends do.
        for x_tap in range(tl.cdiv(x_radius, new_width) + 1):
            column, column_weight = _tap(x, x_tap, width, new_width, x_radius)
            column_red_blue = tl.zeros_like(i)
            column_green = tl.zeros_like(i)
            for y_tap in range(tl.cdiv(y_radius, new_height) + 1):
                row, row_weight = _tap(y, y_tap, height, new_height, y_radius)
                pixels = tl.load(window + row * stride + column, mask=in_box, other=0)
                column_red_blue += (pixels & RED_BLUE) * row_weight
                column_green += (pixels & GREEN) * row_weight
            column_mean = pack_weighted_sums(column_red_blue, column_green)
            red_blue += (column_mean & RED_BLUE) * column_weight
            green += (column_mean & GREEN) * column_weight
        tl.store(out + i, pack_weighted_sums(red_blue, green), mask=i < count)
    tl.debug_barrier()
