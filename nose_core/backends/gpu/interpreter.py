"""The kernel that runs a program: one block of threads takes each image through its instructions.

Each instruction reads one buffer and writes another, and a barrier parts it from the next.
"""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from ...base.devices import Batch, upload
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

WARPS = 16
_WIDTH, _TABLE, _CURVES, _ROW = map(tl.constexpr, (WIDTH, TABLE, 3 * 256, 8))


def run(images: Batch, program: Program) -> Tensor:
    (count, slots), example, sources = program.opcodes.shape, images[0], _sources(images)
    largest = max(width * height for width, height in program.sizes)
    in_a_copy = largest if Chains.opcode in program.opcodes else 0
    pixels = np.maximum(sources[:, 4] * sources[:, 5], largest)
    needs = _CURVES.value + 2 * pixels + 3 * in_a_copy
    rows = np.column_stack([sources, pixels, needs.cumsum() - needs])
    numbers = upload(
        np.concatenate([rows.ravel(), program.instructions.ravel(), program.tables]), example.device
    )
    room = example.new_empty(int(needs.sum()), dtype=torch.int32)
    results = example.new_empty((count, 3, *reversed(program.sizes[-1])))
    with torch.cuda.device_of(example):
        interpret[count,](numbers, room, results, slots, in_a_copy, num_warps=WARPS)
    return results


def _sources(images: Batch) -> np.ndarray:
    """For each image: its address, its three strides, its height and its width."""
    if isinstance(images, list):
        return np.array([(image.data_ptr(), *image.stride(), *image.shape[1:]) for image in images], np.int64)
    addresses = images.data_ptr() + images.stride(0) * np.arange(len(images))
    return np.column_stack([addresses, np.tile([*images.stride()[1:], *images.shape[2:]], (len(images), 1))])


@triton.jit(do_not_specialize=[3, 4])  # one build serves every shape
def interpret(numbers, room, results, slots, in_a_copy):
    """`numbers` holds a row for each image (its source, its buffers' length and where its room starts), and
    then the instructions and the tables."""
    row = tl.program_id(0).to(tl.int64)
    own, instructions = numbers + row * _ROW, numbers + tl.num_programs(0) * _ROW
    tables = instructions + tl.num_programs(0) * slots * _WIDTH
    length, curves = field(own, 6), room + tl.load(own + 7)
    image, spare, copies = curves + _CURVES, curves + _CURVES + length, curves + _CURVES + 2 * length
    corner, height, width = tl.load(own).to(tl.pointer_type(tl.uint8)), field(own, 4), field(own, 5)
    to_channel, to_y, to_x = tl.load(own + 1), tl.load(own + 2), tl.load(own + 3)
    for start in range(0, width * height, BLOCK):
        i = start + tl.arange(0, BLOCK)
        live, packed = i < width * height, tl.zeros_like(i)
        source = corner + i // width * to_y + i % width * to_x
        for channel in tl.static_range(3):
            packed |= tl.load(source + channel * to_channel, live).to(tl.int32) << 8 * channel
        tl.store(image + i, packed, live)
    tl.debug_barrier()

    for slot in range(slots):
        instruction = instructions + (row * slots + slot) * _WIDTH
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
