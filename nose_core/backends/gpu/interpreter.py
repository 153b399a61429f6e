"""The kernel that runs a program: one block of threads takes each image through its instructions.

Each instruction reads one buffer and writes another, and a barrier separates it from the next.
"""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from ...base.devices import Batch, upload
from ...primitives import primitive
from ...primitives.chains import Chains
from ...primitives.program import Program
from .colour import look_up, make_curves, mean_luma, recolour, smooth
from .geometry import crop, warp_affine, warp_perspective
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
from .pixels import (
    BLOCK,
    EACH_CHANNEL,
    GREEN,
    RED_BLUE,
    field,
    image_table_of,
    luma_of,
    pack_weighted_sums,
    table_of,
)
from .quality import add_noise, compress_as_jpeg, convolve

WARPS = 16
_INSTRUCTION_LENGTH = tl.constexpr(primitive.INSTRUCTION_LENGTH)
_NOTHING = tl.constexpr(primitive.NOTHING)
_CURVES_LENGTH = tl.constexpr(3 * 256)

# The fields of the header that tells the kernel about each image.
_ADDRESS = tl.constexpr(0)
_CHANNEL_STRIDE = tl.constexpr(1)
_ROW_STRIDE = tl.constexpr(2)
_COLUMN_STRIDE = tl.constexpr(3)
_SOURCE_HEIGHT = tl.constexpr(4)
_SOURCE_WIDTH = tl.constexpr(5)
_BUFFER_LENGTH = tl.constexpr(6)
_SCRATCH_START = tl.constexpr(7)
_HEADER_LENGTH = tl.constexpr(8)


def run(images: Batch, program: Program) -> Tensor:
    """Apply a program, each image's encoded pixel operations, in one upload and one Triton launch.

    `images` is N×3×H×W uint8 on a GPU, or a list of 3×H×W images. The result is N×3×H×W uint8.
    """
    count, slots = program.opcodes.shape
    first_image = images[0]
    sources = _describe_sources(images)

    # Each image's scratch memory holds its curves, two buffers, and a copy for each of three chains if any.
    max_pixels = program.max_pixels()
    copy_length = max_pixels if Chains.opcode in program.opcodes else 0
    source_pixels = sources[:, _SOURCE_HEIGHT.value] * sources[:, _SOURCE_WIDTH.value]
    buffer_lengths = np.maximum(source_pixels, max_pixels)
    scratch_lengths = _CURVES_LENGTH.value + 2 * buffer_lengths + 3 * copy_length
    scratch_starts = scratch_lengths.cumsum() - scratch_lengths

    headers = np.column_stack([sources, buffer_lengths, scratch_starts])
    payload = np.concatenate([headers.ravel(), program.instructions.ravel(), program.tables])
    uploaded = upload(payload, first_image.device)
    scratch = first_image.new_empty(int(scratch_lengths.sum()), dtype=torch.int32)
    out_width, out_height = program.sizes[-1]
    results = first_image.new_empty((count, 3, out_height, out_width))
    with torch.cuda.device_of(first_image):
        interpret[(count,)](uploaded, scratch, results, slots, copy_length, num_warps=WARPS)
    return results


def _describe_sources(images: Batch) -> np.ndarray:
    """Return what the kernel needs to read N uint8 images, as N×6.

    Each row is an image's address, its channel, row and column strides, its height and its width.
    """
    if isinstance(images, list):
        return np.array([(image.data_ptr(), *image.stride(), *image.shape[1:]) for image in images], np.int64)
    addresses = images.data_ptr() + images.stride(0) * np.arange(len(images))
    layout = [*images.stride()[1:], *images.shape[2:]]
    return np.column_stack([addresses, np.tile(layout, (len(images), 1))])


@triton.jit(do_not_specialize=[3, 4])  # so that one build serves every shape
def interpret(payload, scratch, results, slots, copy_length):
    """Augment the one image of a batch that this Triton program id names, by applying its pixel operations.

    Args:
        payload: Int64s: a header for each image, which says where it and its scratch memory are; then every
            image's instructions, each an operation's opcode (its id) and parameters; then the tables, which
            are the operations' extra data, such as tone curves.
        scratch: Int32 working memory: for each image, tone curves, two buffers, and three copies for AugMix.
        results: The N×3×H×W uint8 output.
        slots: The number of instructions for each image.
        copy_length: The number of pixels in each of those copies, or 0 if none is needed.
    """
    row = tl.program_id(0).to(tl.int64)
    header = payload + row * _HEADER_LENGTH
    instructions = payload + tl.num_programs(0) * _HEADER_LENGTH
    tables = instructions + tl.num_programs(0) * slots * _INSTRUCTION_LENGTH

    buffer_length = field(header, _BUFFER_LENGTH)
    curves = scratch + tl.load(header + _SCRATCH_START)
    image = curves + _CURVES_LENGTH
    spare = image + buffer_length
    copies = image + 2 * buffer_length

    height = field(header, _SOURCE_HEIGHT)
    width = field(header, _SOURCE_WIDTH)
    _pack_image(header, width, height, image)

    for slot in range(slots):
        instruction = instructions + (row * slots + slot) * _INSTRUCTION_LENGTH
        opcode = field(instruction, 0)
        if opcode == CROP:
            crop(image, spare, width, instruction)
            width = field(instruction, 9)  # the size that the crop resizes to
            height = field(instruction, 10)
        elif opcode == CHAINS:
            table = table_of(instruction, tables)
            links = table + tl.load(instruction + 1)  # the instructions in this image's AugMix chains
            _run_chains(image, copies, copy_length, spare, curves, width, height, links, table)
            _mix_chains(image, copies, copy_length, spare, width * height, instruction)
        elif opcode != _NOTHING:
            _apply(image, spare, curves, width, height, instruction, tables)
        if opcode != _NOTHING:
            image, spare = spare, image

    _unpack_image(image, width, height, results, row)


@triton.jit
def _pack_image(header, width, height, out):
    """Copy a uint8 RGB image to `out`, with each pixel packed into an int32 as 0x00BBGGRR.

    `header` points to the image's address and strides.
    """
    source = tl.load(header + _ADDRESS).to(tl.pointer_type(tl.uint8))
    channel_stride = tl.load(header + _CHANNEL_STRIDE)
    row_stride = tl.load(header + _ROW_STRIDE)
    column_stride = tl.load(header + _COLUMN_STRIDE)
    for start in range(0, width * height, BLOCK):
        i = start + tl.arange(0, BLOCK)
        in_image = i < width * height
        pixels = tl.zeros_like(i)
        reds = source + i // width * row_stride + i % width * column_stride
        for channel in tl.static_range(3):
            values = tl.load(reds + channel * channel_stride, mask=in_image)
            pixels |= values.to(tl.int32) << (8 * channel)
        tl.store(out + i, pixels, mask=in_image)
    tl.debug_barrier()


@triton.jit
def _unpack_image(image, width, height, results, row):
    """Write an image of packed pixels (0x00BBGGRR) to `results[row]` of the batch, as 3×H×W uint8."""
    for start in range(0, width * height, BLOCK):
        i = start + tl.arange(0, BLOCK)
        in_image = i < width * height
        pixels = tl.load(image + i, mask=in_image)
        for channel in tl.static_range(3):
            plane = results + (3 * row + channel) * width * height
            tl.store(plane + i, (pixels >> (8 * channel)).to(tl.uint8), mask=in_image)


@triton.jit
def _apply(image, out, curves, width, height, instruction, tables):  # noqa: PLR0917
    """Apply one pixel operation that keeps the size to the packed pixels at `image`, and write them to `out`.

    `instruction` points to the operation's opcode (its id) and parameters, and `tables` to the operations'
    extra data, such as filters' weights. `curves` is scratch memory for 3×256 values of tone curves.
    """
    opcode = field(instruction, 0)
    count = width * height
    mean = tl.zeros((), tl.int32)
    # Some primitives first need a pass over the whole image.
    if opcode == CONTRAST:
        mean = mean_luma(image, count)
    elif (opcode == AUTO_CONTRAST) | (opcode == EQUALIZE):
        make_curves(image, count, opcode, curves)
    elif opcode == JPEG:
        compress_as_jpeg(image, out, width, height, table_of(instruction, tables))
        count *= 0  # It works by blocks, and leaves nothing for the loop over pixels.
    for start in range(0, count, BLOCK):
        i = start + tl.arange(0, BLOCK)
        pixels = _new_pixels(opcode, image, width, height, i, count, mean, curves, instruction, tables)
        tl.store(out + i, pixels, mask=i < count)
    tl.debug_barrier()


@triton.jit
def _new_pixels(opcode, image, width, height, i, count, mean, curves, instruction, tables):  # noqa: PLR0917
    """Return a block of the packed pixels that one operation makes of an image.

    Args:
        opcode: The operation's id.
        image: A pointer to the input's packed pixels.
        width: The image's width.
        height: The image's height.
        i: The flat indices of the pixels to compute.
        count: The number of pixels in the image.
        mean: The image's mean grey for `Contrast`, and 0 for any other operation.
        curves: A pointer to the tone curves made for `AutoContrast` or `Equalize`.
        instruction: A pointer to the opcode, which the operation's parameters follow.
        tables: A pointer to the operations' extra data, such as filters' weights.
    """
    x = i % width
    y = i // width
    pixels = tl.load(image + i, mask=i < count, other=0)
    if opcode == AFFINE:
        pixels = warp_affine(image, width, height, x, y, instruction)
    elif opcode == PERSPECTIVE:
        pixels = warp_perspective(image, width, height, x, y, instruction)
    elif opcode == ERASE:
        pixels = _erase(pixels, x, y, instruction)
    elif (opcode == LOOK_UP) | (opcode == GAMMA):
        pixels = look_up(pixels, image_table_of(instruction, tables))
    elif opcode == CONVOLVE:
        pixels = convolve(image, width, height, x, y, instruction, image_table_of(instruction, tables))
    elif opcode == NOISE:
        pixels = add_noise(pixels, i, count, instruction)
    elif opcode != _NOTHING:
        base_pixels = tl.zeros_like(i) + mean * EACH_CHANNEL  # what a blend moves away from
        if opcode == SATURATION:
            base_pixels = luma_of(pixels) * EACH_CHANNEL
        elif opcode == SHARPNESS:
            base_pixels = smooth(image, width, height, x, y, pixels)
        pixels = recolour(pixels, base_pixels, curves, instruction)
    return pixels


@triton.jit
def _erase(pixels, x, y, instruction):
    """Return the packed pixels at (x, y), with one colour in place of those that lie in a box.

    `instruction` points to the operation's id, the box, and the colour's red, green and blue.
    """
    left = field(instruction, 1)
    top = field(instruction, 2)
    right = field(instruction, 3)
    bottom = field(instruction, 4)
    in_box = (x >= left) & (y >= top) & ((x < right) & (y < bottom))
    colour = field(instruction, 5) | (field(instruction, 6) << 8) | (field(instruction, 7) << 16)
    return tl.where(in_box, colour, pixels)


@triton.jit
def _run_chains(image, copies, copy_length, spare, curves, width, height, links, table):  # noqa: PLR0917
    """Put the image through AugMix's three chains of three operations, leaving each result in its own copy.

    Args:
        image: A pointer to the packed pixels, which are not changed.
        copies: A pointer to three buffers, one for each chain's result.
        copy_length: The number of pixels from one of those buffers to the next.
        spare: A buffer to work in.
        curves: Scratch memory for tone curves.
        width: The image's width.
        height: The image's height.
        links: A pointer to the nine encoded operations, chain after chain.
        table: A pointer to those operations' extra data.
    """
    for link in range(9):
        # A chain goes from the image to its copy, to the spare buffer, and back to its copy.
        copy = copies + link // 3 * copy_length
        source = image
        out = copy
        if link % 3 == 1:
            source = copy
            out = spare
        elif link % 3 == 2:
            source = spare
        _apply(source, out, curves, width, height, links + link * _INSTRUCTION_LENGTH, table)


@triton.jit
def _mix_chains(image, copies, copy_length, out, count, instruction):  # noqa: PLR0917
    """Write the weighted mean of an image of `count` packed pixels and AugMix's three copies of it to `out`.

    The augmented `copies` lie `copy_length` pixels apart. Fields 2 to 5 of `instruction` are the weights, in
    256ths, of the image and of each copy.
    """
    for start in range(0, count, BLOCK):
        i = start + tl.arange(0, BLOCK)
        pixels = tl.load(image + i, mask=i < count, other=0)
        weight = field(instruction, 2)
        red_blue = (pixels & RED_BLUE) * weight
        green = (pixels & GREEN) * weight
        for chain in tl.static_range(3):
            pixels = tl.load(copies + chain * copy_length + i, mask=i < count, other=0)
            weight = field(instruction, 3 + chain)
            red_blue += (pixels & RED_BLUE) * weight
            green += (pixels & GREEN) * weight
        tl.store(out + i, pack_weighted_sums(red_blue, green), mask=i < count)
    tl.debug_barrier()
