"""The kernel that runs a program: one block of threads takes each image through its instructions.

Each instruction reads one buffer and writes another, and a barrier parts it from the next.
"""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from ...base.devices import upload
from ...base.sample import size_of
from ...primitives.chains import Chains
from ...primitives.primitive import TABLE, WIDTH
from ...primitives.program import Program
from .colour import look_up, make_curves, mean_luma, recolour, smoothed
from .geometry import crop, warp, warp_perspective
from .opcodes import (
    AFFINE,
    AUTO_CONTRAST,
    CHAINS,
    CONTRAST,
    CONVOLVE,
    CROP,
    EQUALIZE,
    ERASE,
    GAMMA,
    JPEG,
    LOOK_UP,
    NOISE,
    PERSPECTIVE,
    SATURATION,
    SHARPNESS,
)
from .pixels import BLOCK, GREEN, RED_BLUE, field, luma_of, own_table, rounded
from .quality import add_noise, compress, convolve

_WIDTH, _TABLE, _CURVES = map(tl.constexpr, (WIDTH, TABLE, 3 * 256))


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
    for start in range(0, width * height, BLOCK):
        i = start + tl.arange(0, BLOCK)
        live, packed = i < width * height, tl.zeros_like(i)
        source = images + row * to_row + (i // width).to(tl.int64) * to_y + (i % width).to(tl.int64) * to_x
        for channel in tl.static_range(3):
            packed |= tl.load(source + channel * to_channel, live).to(tl.int32) << 8 * channel
        tl.store(image + i, packed, live)
    tl.debug_barrier()

    for slot in range(slots):
        instruction = numbers + (row * slots + slot) * _WIDTH
        opcode = field(instruction, 0)
        if opcode == CROP:
            crop(image, spare, width, instruction)
            width, height = field(instruction, 9), field(instruction, 10)
        elif opcode == CHAINS:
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

    for start in range(0, width * height, BLOCK):
        i = start + tl.arange(0, BLOCK)
        live = i < width * height
        packed = tl.load(image + i, live)
        for channel in tl.static_range(3):
            plane = results + (3 * row + channel) * width * height
            tl.store(plane + i, (packed >> 8 * channel).to(tl.uint8), live)


@triton.jit
def _apply(image, out, curves, width, height, instruction, tables):
    """One instruction that keeps the size."""
    opcode, count, mean = field(instruction, 0), width * height, tl.zeros((), tl.int32)
    if opcode == CONTRAST:
        mean = mean_luma(image, count)
    elif (opcode == AUTO_CONTRAST) | (opcode == EQUALIZE):
        make_curves(image, count, opcode, curves)
    elif opcode == JPEG:  # it works by blocks, and leaves nothing for the loop over pixels
        compress(image, out, width, height, tables + tl.load(instruction + _TABLE))
        count *= 0
    for start in range(0, count, BLOCK):
        i = start + tl.arange(0, BLOCK)
        live, x, y = i < count, i % width, i // width
        pixels = tl.load(image + i, live, 0)
        if opcode == AFFINE:
            pixels = warp(image, width, height, x, y, instruction)
        elif opcode == PERSPECTIVE:
            pixels = warp_perspective(image, width, height, x, y, instruction)
        elif opcode == ERASE:
            inside = (x >= field(instruction, 1)) & (y >= field(instruction, 2))
            inside &= (x < field(instruction, 3)) & (y < field(instruction, 4))
            colour = field(instruction, 5) | field(instruction, 6) << 8 | field(instruction, 7) << 16
            pixels = tl.where(inside, colour, pixels)
        elif (opcode == LOOK_UP) | (opcode == GAMMA):
            pixels = look_up(pixels, own_table(instruction, tables))
        elif opcode == CONVOLVE:
            pixels = convolve(image, width, height, x, y, instruction, own_table(instruction, tables))
        elif opcode == NOISE:
            pixels = add_noise(pixels, i, count, instruction)
        elif opcode != 0:
            others = tl.zeros_like(i) + mean * 0x10101  # what a blend moves away from
            if opcode == SATURATION:
                others = luma_of(pixels) * 0x10101
            elif opcode == SHARPNESS:
                others = smoothed(image, width, height, x, y, pixels)
            pixels = recolour(pixels, others, curves, instruction)
        tl.store(out + i, pixels, live)
    tl.debug_barrier()


@triton.jit
def _weigh(image, copies, stride, out, count, instruction):
    for start in range(0, count, BLOCK):
        i = start + tl.arange(0, BLOCK)
        pixels = tl.load(image + i, i < count, 0)
        red_blue = (pixels & RED_BLUE) * field(instruction, 2)
        green = (pixels & GREEN) * field(instruction, 2)
        for chain in tl.static_range(3):
            pixels = tl.load(copies + chain * stride + i, i < count, 0)
            red_blue += (pixels & RED_BLUE) * field(instruction, 3 + chain)
            green += (pixels & GREEN) * field(instruction, 3 + chain)
        tl.store(out + i, rounded(red_blue, green), i < count)
    tl.debug_barrier()
