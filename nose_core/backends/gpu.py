"""The CUDA back end: one Triton kernel for a whole batch, as there the reference is all launch overhead.

One block of threads runs each image's instructions, on pixels packed as in `cpu/pixels.py`. Each
instruction reads one buffer and writes another, and a barrier parts it from the next.
"""

# Triton reads annotations as types of its own.
# mypy: allow-untyped-defs

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from ..base.devices import upload
from ..base.sample import size_of
from ..primitives import jpeg, noise
from ..primitives.chains import Chains
from ..primitives.colour import (
    AutoContrast,
    Brightness,
    ColourMatrix,
    Contrast,
    Equalize,
    Saturation,
    Sharpness,
    Tone,
)
from ..primitives.convolve import Convolve
from ..primitives.erase import Erase
from ..primitives.geometry import BILINEAR_SHIFT, NEAREST_DEPTH, Affine, Crop, Perspective
from ..primitives.lookup import Gamma, LookUp
from ..primitives.primitive import TABLE, WIDTH
from ..primitives.program import Program

# The primitives that have kernels.
OPCODES = [kind.opcode for kind in (Affine, Crop, Erase, Chains, Tone, AutoContrast, Equalize)]
OPCODES += [kind.opcode for kind in (Brightness, Contrast, Saturation, Sharpness, LookUp, Convolve)]
OPCODES += [kind.opcode for kind in (Perspective, Gamma, ColourMatrix, noise.Noise, jpeg.Jpeg)]
_AFFINE, _CROP, _ERASE, _CHAINS, _TONE, _AUTO_CONTRAST, _EQUALIZE = map(tl.constexpr, OPCODES[:7])
_BRIGHTNESS, _CONTRAST, _SATURATION, _SHARPNESS, _LOOK_UP, _CONVOLVE = map(tl.constexpr, OPCODES[7:13])
_PERSPECTIVE, _GAMMA, _COLOUR_MATRIX, _NOISE, _JPEG = map(tl.constexpr, OPCODES[13:])
_BILINEAR_SHIFT, _NEAREST_DEPTH = tl.constexpr(BILINEAR_SHIFT), tl.constexpr(NEAREST_DEPTH)
_FIRST_FACTOR, _SECOND_FACTOR, _MEAN = map(
    tl.constexpr, (noise.FIRST_FACTOR, noise.SECOND_FACTOR, noise.MEAN)
)
_TRANSPOSED, _STEPS, _RECIPROCALS = map(tl.constexpr, (jpeg.TRANSPOSED, jpeg.STEPS, jpeg.RECIPROCALS))
_WIDTH, _TABLE, _BLOCK, _CURVES = map(tl.constexpr, (WIDTH, TABLE, 1024, 3 * 256))
_RED_BLUE, _GREEN = tl.constexpr(0xFF00FF), tl.constexpr(0xFF00)


def run(images: Tensor, program: Program) -> Tensor:
    (count, slots), size = program.opcodes.shape, size_of(images)
    areas = [width * height for width, height in (size, *program.sizes)]
    pixels, in_a_copy = max(areas), max(areas[1:]) if Chains.opcode in program.opcodes else 0
    numbers = upload(np.concatenate([program.instructions.ravel(), program.tables]), images.device)
    room = images.new_empty((count, 2 * pixels + 3 * in_a_copy + _CURVES.value), dtype=torch.int32)
    results = images.new_empty((count, 3, *reversed(program.sizes[-1])))
    with torch.cuda.device_of(images):
        _run[count,](
            images, numbers, room, results, slots, pixels, in_a_copy, *size, *images.stride(), num_warps=16
        )
    return results


# One build serves every shape.
@triton.jit(do_not_specialize=range(4, 13), do_not_specialize_on_alignment=[0])
def _run(
    images, numbers, room, results, slots, pixels, in_a_copy, width, height, to_row, to_channel, to_y, to_x
):
    row = tl.program_id(0).to(tl.int64)
    curves = room + row * (2 * pixels + 3 * in_a_copy + _CURVES)
    image, spare, copies = curves + _CURVES, curves + _CURVES + pixels, curves + _CURVES + 2 * pixels
    tables = numbers + tl.num_programs(0) * slots * _WIDTH
    for start in range(0, width * height, _BLOCK):
        i = start + tl.arange(0, _BLOCK)
        live, packed = i < width * height, tl.zeros_like(i)
        source = images + row * to_row + (i // width).to(tl.int64) * to_y + (i % width).to(tl.int64) * to_x
        for channel in tl.static_range(3):
            packed |= tl.load(source + channel * to_channel, live).to(tl.int32) << 8 * channel
        tl.store(image + i, packed, live)
    tl.debug_barrier()

    for slot in range(slots):
        instruction = numbers + (row * slots + slot) * _WIDTH
        opcode = _field(instruction, 0)
        if opcode == _CROP:
            _crop(image, spare, width, instruction)
            width, height = _field(instruction, 9), _field(instruction, 10)
        elif opcode == _CHAINS:
            table = tables + tl.load(instruction + _TABLE)
            links = table + tl.load(instruction + 1)
            for link in range(9):  # a chain goes from the image to its copy, to the spare, and back
                copy = copies + link // 3 * in_a_copy
                source, out = image, copy
                if link % 3 == 1:
                    source, out = copy, spare
                elif link % 3 == 2:
                    source = spare
                _apply(source, out, curves, width, height, links + link * _WIDTH, table)
            _weigh(image, copies, in_a_copy, spare, width * height, instruction)
        elif opcode != 0:
            _apply(image, spare, curves, width, height, instruction, tables)
        if opcode != 0:
            image, spare = spare, image

    for start in range(0, width * height, _BLOCK):
        i = start + tl.arange(0, _BLOCK)
        live = i < width * height
        packed = tl.load(image + i, live)
        for channel in tl.static_range(3):
            plane = results + (3 * row + channel) * width * height
            tl.store(plane + i, (packed >> 8 * channel).to(tl.uint8), live)


@triton.jit
def _apply(image, out, curves, width, height, instruction, tables):
    """One instruction that keeps the size."""
    opcode, count, mean = _field(instruction, 0), width * height, tl.zeros((), tl.int32)
    if opcode == _CONTRAST:
        mean = _mean_luma(image, count)
    elif (opcode == _AUTO_CONTRAST) | (opcode == _EQUALIZE):
        _make_curves(image, count, opcode, curves)
    elif opcode == _JPEG:  # it works by blocks, and leaves nothing for the loop over pixels
        _jpeg(image, out, width, height, tables + tl.load(instruction + _TABLE))
        count *= 0
    for start in range(0, count, _BLOCK):
        i = start + tl.arange(0, _BLOCK)
        live, x, y = i < count, i % width, i // width
        pixels = tl.load(image + i, live, 0)
        if opcode == _AFFINE:
            pixels = _warp(image, width, height, x, y, instruction)
        elif opcode == _PERSPECTIVE:
            pixels = _warp_perspective(image, width, height, x, y, instruction)
        elif opcode == _ERASE:
            inside = (x >= _field(instruction, 1)) & (y >= _field(instruction, 2))
            inside &= (x < _field(instruction, 3)) & (y < _field(instruction, 4))
            colour = _field(instruction, 5) | _field(instruction, 6) << 8 | _field(instruction, 7) << 16
            pixels = tl.where(inside, colour, pixels)
        elif (opcode == _LOOK_UP) | (opcode == _GAMMA):
            pixels = _look_up(pixels, _table(instruction, tables))
        elif opcode == _CONVOLVE:
            pixels = _convolve(image, width, height, x, y, instruction, _table(instruction, tables))
        elif opcode == _NOISE:
            pixels = _add_noise(pixels, i, count, instruction)
        elif opcode != 0:
            others = tl.zeros_like(i) + mean * 0x10101  # what a blend moves away from
            if opcode == _SATURATION:
                others = _luma(pixels) * 0x10101
            elif opcode == _SHARPNESS:
                others = _smooth(image, width, height, x, y, pixels)
            pixels = _recolour(pixels, others, curves, instruction)
        tl.store(out + i, pixels, live)
    tl.debug_barrier()


@triton.jit
def _field(instruction, place):
    return tl.load(instruction + place).to(tl.int32)


@triton.jit
def _rounded(red_blue, green):
    return (red_blue + 0x800080) >> 8 & _RED_BLUE | (green + 0x8000) >> 8 & _GREEN


@triton.jit
def _between(first, second, share):
    return _rounded(
        (first & _RED_BLUE) * (256 - share) + (second & _RED_BLUE) * share,
        (first & _GREEN) * (256 - share) + (second & _GREEN) * share,
    )


@triton.jit
def _read(image, width, height, x, y):
    return tl.load(image + y * width + x, (x >= 0) & (x < width) & (y >= 0) & (y < height), 0)


@triton.jit
def _warp(image, width, height, columns, rows, instruction):
    x, y = _dot(instruction + 1, columns, rows), _dot(instruction + 4, columns, rows)
    return _sample(image, width, height, x, y, _field(instruction, 7))


@triton.jit
def _warp_perspective(image, width, height, columns, rows, instruction):
    starts, bilinear = columns - (columns & 7), _field(instruction, 10)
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
    pixels = _read(image, width, height, left, top)
    if bilinear != 0:
        across, down = x.to(tl.int32) >> 8 & 255, y.to(tl.int32) >> 8 & 255
        upper = _between(pixels, _read(image, width, height, left + 1, top), across)
        lower = _read(image, width, height, left, top + 1)
        lower = _between(lower, _read(image, width, height, left + 1, top + 1), across)
        pixels = _between(upper, lower, down)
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
def _crop(image, out, stride, instruction):
    window = image + _field(instruction, 2) * stride + _field(instruction, 1)
    width, height = _field(instruction, 3), _field(instruction, 4)
    new_width, new_height = _field(instruction, 7), _field(instruction, 8)
    across = tl.maximum(width * _field(instruction, 11), new_width)
    down = tl.maximum(height * _field(instruction, 11), new_height)
    count = _field(instruction, 9) * _field(instruction, 10)
    for start in range(0, count, _BLOCK):
        i = start + tl.arange(0, _BLOCK)
        x = i % _field(instruction, 9) - _field(instruction, 5)
        y = i // _field(instruction, 9) - _field(instruction, 6)
        inside = (x >= 0) & (x < new_width) & (y >= 0) & (y < new_height)
        red_blue, green = tl.zeros_like(i), tl.zeros_like(i)
        for column_tap in range(tl.cdiv(across, new_width) + 1):
            column, column_weight = _tap(x, column_tap, width, new_width, across)
            column_red_blue, column_green = tl.zeros_like(i), tl.zeros_like(i)
            for row_tap in range(tl.cdiv(down, new_height) + 1):
                row, weight = _tap(y, row_tap, height, new_height, down)
                pixels = tl.load(window + row * stride + column, inside, 0)
                column_red_blue += (pixels & _RED_BLUE) * weight
                column_green += (pixels & _GREEN) * weight
            mixed = _rounded(column_red_blue, column_green)
            red_blue += (mixed & _RED_BLUE) * column_weight
            green += (mixed & _GREEN) * column_weight
        tl.store(out + i, _rounded(red_blue, green), i < count)
    tl.debug_barrier()


@triton.jit
def _weigh(image, copies, stride, out, count, instruction):
    for start in range(0, count, _BLOCK):
        i = start + tl.arange(0, _BLOCK)
        pixels = tl.load(image + i, i < count, 0)
        red_blue = (pixels & _RED_BLUE) * _field(instruction, 2)
        green = (pixels & _GREEN) * _field(instruction, 2)
        for chain in tl.static_range(3):
            pixels = tl.load(copies + chain * stride + i, i < count, 0)
            red_blue += (pixels & _RED_BLUE) * _field(instruction, 3 + chain)
            green += (pixels & _GREEN) * _field(instruction, 3 + chain)
        tl.store(out + i, _rounded(red_blue, green), i < count)
    tl.debug_barrier()


@triton.jit
def _luma(pixels):
    return 19595 * (pixels & 255) + 38470 * (pixels >> 8 & 255) + 7471 * (pixels >> 16 & 255) + 0x8000 >> 16


@triton.jit
def _mean_luma(image, count):
    totals = tl.zeros((_BLOCK,), tl.int64)
    for start in range(0, count, _BLOCK):
        i = start + tl.arange(0, _BLOCK)
        totals += _luma(tl.load(image + i, i < count, 0))
    return ((2 * tl.sum(totals) + count) // (2 * count)).to(tl.int32)


@triton.jit
def _smooth(image, width, height, x, y, pixels):
    red_blue, green = 4 * (pixels & _RED_BLUE) + 0x60006, 4 * (pixels & _GREEN) + 0x600
    for near in tl.static_range(9):
        neighbours = _read(image, width, height, x + (near % 3 - 1), y + (near // 3 - 1))
        red_blue, green = red_blue + (neighbours & _RED_BLUE), green + (neighbours & _GREEN)
    smooth = (red_blue & 0xFFFF) // 13 | (green >> 8) // 13 << 8 | (red_blue >> 16) // 13 << 16
    return tl.where((x > 0) & (x < width - 1) & (y > 0) & (y < height - 1), smooth, pixels)


@triton.jit
def _make_curves(image, count, opcode, curves):
    values = tl.arange(0, 256)
    for channel in range(3):
        counts = tl.zeros_like(values)
        for start in range(0, count, _BLOCK):
            i = start + tl.arange(0, _BLOCK)
            counts += tl.histogram(tl.load(image + i, i < count, 0) >> 8 * channel & 255, 256)
        counts -= tl.where(values == 0, tl.cdiv(count, _BLOCK) * _BLOCK - count, 0)  # what lay past the end
        darkest, lightest = tl.min(tl.where(counts > 0, values, 255)), tl.max(tl.where(counts > 0, values, 0))
        above, divisor = (values - darkest) * 255, lightest - darkest
        if opcode == _EQUALIZE:
            divisor = tl.sum(tl.where(values < lightest, counts, 0)) // 255
            above = tl.cumsum(counts) - counts + divisor // 2
        table = tl.where(divisor > 0, above // tl.maximum(divisor, 1), values)
        tl.store(curves + 256 * channel + values, table)
    tl.debug_barrier()


@triton.jit
def _recolour(pixels, others, curves, instruction):
    opcode, result = _field(instruction, 0), tl.zeros_like(pixels)
    for channel in tl.static_range(3):
        value, other = pixels >> 8 * channel & 255, others >> 8 * channel & 255
        if opcode == _TONE:
            value = tl.where(value >= _field(instruction, 1), 255 - value, value) & _field(instruction, 2)
            value += _field(instruction, 3 + channel)
        elif (opcode == _AUTO_CONTRAST) | (opcode == _EQUALIZE):
            value = tl.load(curves + 256 * channel + value)
        elif opcode == _COLOUR_MATRIX:
            value = tl.zeros_like(pixels) + 0x8000
            for old in tl.static_range(3):
                value += (pixels >> 8 * old & 255) * _field(instruction, 1 + 3 * channel + old)
            value >>= 16
        else:
            value = other + ((value - other) * _field(instruction, 1) >> 16)
        result |= _clamped(value) << 8 * channel
    return result


@triton.jit
def _clamped(values):
    return tl.minimum(tl.maximum(values, 0), 255)


@triton.jit
def _table(instruction, tables):
    """The image's own part of it."""
    return tables + tl.load(instruction + _TABLE) + tl.load(instruction + 1)


@triton.jit
def _look_up(pixels, curves):
    result = tl.zeros_like(pixels)
    for channel in tl.static_range(3):
        result |= tl.load(curves + 256 * channel + (pixels >> 8 * channel & 255)).to(tl.int32) << 8 * channel
    return result


@triton.jit
def _convolve(image, width, height, x, y, instruction, kernel):
    across, down, result = _field(instruction, 2), _field(instruction, 3), tl.zeros_like(x)
    for channel in tl.static_range(3):
        total = tl.zeros_like(x) + 0x8000
        for tap in range(across * down):
            if _field(kernel, tap) != 0:
                column = tl.minimum(tl.maximum(x + tap % across - across // 2, 0), width - 1)
                row = tl.minimum(tl.maximum(y + tap // across - down // 2, 0), height - 1)
                total += (tl.load(image + row * width + column) >> 8 * channel & 255) * _field(kernel, tap)
        result |= _clamped(total >> 16) << 8 * channel
    return result


@triton.jit
def _add_noise(pixels, places, count, instruction):
    result = tl.zeros_like(pixels)
    for channel in tl.static_range(3):
        bits = tl.load(instruction + 2) + channel * count + places
        bits = (bits ^ bits >> 16) * _FIRST_FACTOR & 0xFFFFFFFF
        bits = (bits ^ bits >> 15) * _SECOND_FACTOR & 0xFFFFFFFF
        bits ^= bits >> 15
        total = ((bits & 255) + (bits >> 8 & 255) + (bits >> 16 & 255) + (bits >> 24)).to(tl.int32)
        change = (total - _MEAN) * _field(instruction, 1) + 0x8000 >> 16
        result |= _clamped((pixels >> 8 * channel & 255) + change) << 8 * channel
    return result


@triton.jit
def _jpeg(image, out, width, height, table):
    """Sixteen blocks at a time."""
    across = tl.cdiv(width, 8)
    for start in range(0, across * tl.cdiv(height, 8), 16):
        block = start + tl.arange(0, 16)[:, None, None]
        x = block % across * 8 + tl.arange(0, 8)[None, None, :]
        y = block // across * 8 + tl.arange(0, 8)[None, :, None]
        pixels = tl.load(image + tl.minimum(y, height - 1) * width + tl.minimum(x, width - 1))
        red, green, blue = pixels & 255, pixels >> 8 & 255, pixels >> 16 & 255
        luma = _quantised(_luma(pixels) - 128, table, 0) + 128
        blueness = _quantised(32768 * blue - 11059 * red - 21709 * green + 0x8000 >> 16, table, 64)
        redness = _quantised(32768 * red - 27439 * green - 5329 * blue + 0x8000 >> 16, table, 128)
        pixels = _clamped(luma + (91881 * redness + 0x8000 >> 16))
        pixels |= _clamped(luma + (0x8000 - 22554 * blueness - 46802 * redness >> 16)) << 8
        pixels |= _clamped(luma + (116130 * blueness + 0x8000 >> 16)) << 16
        tl.store(out + y * width + x, pixels, (x < width) & (y < height))


@triton.jit
def _quantised(blocks, table, channel):
    places = 8 * tl.arange(0, 8)[None, :, None] + tl.arange(0, 8)[None, None, :]
    basis, transposed = _field(table, places), _field(table, _TRANSPOSED + places)
    sixteenths = _product(_product(basis, blocks, 8), transposed, 12)
    steps = sixteenths * _field(table, _RECIPROCALS + channel + places) + (1 << 19) >> 20
    return _product(_product(transposed, steps * _field(table, _STEPS + channel + places), 8), basis, 16)


@triton.jit
def _product(left, right, bits: tl.constexpr):
    return tl.sum(left[:, :, :, None] * right[:, None, :, :], 2) + (1 << bits - 1) >> bits
