"""The kernel that runs a program: it takes each image through all of its instructions.

`instruction[0]` is the opcode. The fields after it are those that the primitive's `arguments` returns. An
image is a row for each of its planes, which `pixels.py` describes. The kernel compiles once for 8-bit images,
and once more when it first meets floats.
"""

import numpy as np

from ...base.compiled import compiled_without_gil
from ...primitives.chains import CHAIN_LENGTH
from ...primitives.primitive import INSTRUCTION_LENGTH, NOTHING, TABLE_FIELD
from .crop import resize_window
from .floats import change_floats, filter_floats
from .geometry import warp_bilinear, warp_nearest, warp_perspective
from .lanes import LANES, fetch_and_increment, load, store
from .layouts import read_floats, read_packed, write_floats, write_packed
from .opcodes import AFFINE, CHAINS, CONVOLVE, CROP, JPEG, PERSPECTIVE, SHARPNESS
from .packed import change_packed, filter_packed
from .pixels import (
    MARGIN,
    Array,
    add_weighted,
    by_pixel_type,
    empty_sum,
    inline_kernel,
    inner_kernel,
    weighted_mean,
)

_BUFFERS = 5  # the image, a spare, and a copy for each of three chains

_read_image = by_pixel_type(packed=read_packed, floats=read_floats)
_write_image = by_pixel_type(packed=write_packed, floats=write_floats)
_apply_in_place = by_pixel_type(packed=change_packed, floats=change_floats)
_apply_filter = by_pixel_type(packed=filter_packed, floats=filter_floats)


@compiled_without_gil
def interpret(  # noqa: PLR0917
    sources: Array,
    layout: int,
    width: int,
    height: int,
    instructions: Array,
    tables: Array,
    max_pixels: int,
    plane_type: Array,
    plane_count: int,
    next_row: Array,
    results: Array,
) -> None:
    """Augment a batch of images: allocate this thread's buffers, and apply each image's pixel operations.

    Args:
        sources: A row of bytes or of float32s for each image.
        layout: The order of each row's values, from `layouts.py`.
        width: The width of each source.
        height: The height of each source.
        instructions: N×steps×INSTRUCTION_LENGTH integers: each operation's opcode (its id) and parameters.
        tables: The operations' extra data, such as tone curves, end to end.
        max_pixels: The most pixels that an image has at any step.
        plane_type: Any array of the type to work in: int32 for packed pixels, or float32.
        plane_count: The number of planes in an image: 1 if it is packed, and otherwise its channels.
        next_row: A counter of one int64, at 0. Threads that share it share out the images.
        results: A row for each image, of the sources' type, which is filled in as C×H×W.
    """
    vectors = -(-max_pixels // LANES)
    plane_length = vectors * LANES + 2 * MARGIN  # with its own end's margin, and the next plane's start's
    length = _BUFFERS * plane_count * plane_length
    memory = np.empty(MARGIN + length + LANES, plane_type.dtype)
    # Align the buffers, since a vector that spans two cache lines takes twice as long.
    start = MARGIN + -np.int64(memory.ctypes.data // 4) % LANES
    buffers = memory[start : start + length].reshape(_BUFFERS, plane_count, plane_length)
    _run_images(sources, layout, width, height, instructions, tables, buffers, next_row, results)


@inner_kernel
def _run_images(  # noqa: PLR0917
    sources: Array,
    layout: int,
    source_width: int,
    source_height: int,
    instructions: Array,
    tables: Array,
    buffers: Array,
    next_row: Array,
    results: Array,
) -> None:
    """Augment one image of a batch after another, until the threads have taken them all.

    Each image is copied into planes, put through its operations, and copied out again.

    Args:
        sources: A row of bytes or of float32s for each image.
        layout: The order of each row's values, from `layouts.py`.
        source_width: The width of each source.
        source_height: The height of each source.
        instructions: N×steps rows of integers: each operation's opcode (its id) and then its parameters.
        tables: The operations' extra data, such as tone curves. `TABLE_FIELD` holds an offset into it.
        buffers: This thread's working memory: the image, a spare, and three copies for AugMix's chains.
        next_row: The counter, shared by the threads, that gives the index of the next image.
        results: A row for each image, which is filled in as C×H×W.
    """
    row = fetch_and_increment(next_row)
    while row < len(sources):
        image = buffers[0]
        spare = buffers[1]
        width = source_width
        height = source_height
        start, end = _pixels_needed(instructions[row, 0], width, height)
        _read_image(image, start, end, sources[row], layout)

        for slot in range(instructions.shape[1]):
            instruction = instructions[row, slot]
            opcode = instruction[0]
            if opcode == CROP:
                corner = instruction[2] * width + instruction[1]  # the window's top left
                for plane in range(len(image)):
                    resize_window(image[plane][corner:], width, instruction, spare[plane])
                image, spare = spare, image
                width = instruction[9]  # the size that the crop resizes to
                height = instruction[10]
            elif opcode == CHAINS:
                table = tables[instruction[TABLE_FIELD] :]
                _mix_chains(image, width, height, instruction, table, spare, buffers[2:])
            elif _is_out_of_place(image, opcode):
                _apply_out_of_place(image, width, height, instruction, tables, spare)
                image, spare = spare, image
            elif opcode != NOTHING:
                _apply_in_place(image, width, height, instruction, tables)

        _write_image(image, width * height, results[row])
        row = fetch_and_increment(next_row)


@inline_kernel
def _pixels_needed(first_instruction: Array, width: int, height: int) -> tuple[int, int]:
    """Return the start and end, as flat pixel indices, of the part of a source image that must be read.

    That is all of it, unless its first operation is a crop: then it is only the rows of the crop's window. A
    crop's instruction starts with its opcode, and the window's left, top, width and height.
    """
    if first_instruction[0] != CROP:
        return 0, height * width
    top = first_instruction[2]
    window_height = first_instruction[4]
    return top * width, (top + window_height) * width


@inline_kernel
def _is_out_of_place_if_packed(image: Array, opcode: int) -> bool:
    """Return whether the operation of this id reads other pixels than it writes, so needs two buffers."""
    return opcode in (AFFINE, PERSPECTIVE, SHARPNESS, CONVOLVE, JPEG)


@inline_kernel
def _is_out_of_place_in_floats(image: Array, opcode: int) -> bool:
    """Return whether the operation of this id needs two buffers for floats, which skip JPEG."""
    return opcode != JPEG and _is_out_of_place_if_packed(image, opcode)


_is_out_of_place = by_pixel_type(packed=_is_out_of_place_if_packed, floats=_is_out_of_place_in_floats)


@inner_kernel
def _apply_out_of_place(  # noqa: PLR0917
    image: Array, width: int, height: int, instruction: Array, tables: Array, out: Array
) -> None:
    """Apply one warp or filter to the planes of `image`, and write the result to those of `out`.

    `instruction` holds the operation's opcode (its id) and then its parameters. Its `TABLE_FIELD` is where
    the operation's extra data, such as a filter's weights, starts in `tables`.
    """
    opcode = instruction[0]
    if opcode not in (AFFINE, PERSPECTIVE):
        _apply_filter(image, width, height, instruction, tables, out)
        return
    for plane in range(len(image)):
        if opcode == PERSPECTIVE:
            warp_perspective(image[plane], width, height, instruction, out[plane])
        elif instruction[7]:  # bilinear
            warp_bilinear(image[plane], width, height, instruction, out[plane])
        else:  # It only moves pixels, so it takes floats as their bits.
            warp_nearest(image[plane].view(np.int32), width, height, instruction, out[plane].view(np.int32))


@inner_kernel
def _mix_chains(  # noqa: PLR0917
    image: Array, width: int, height: int, instruction: Array, table: Array, spare: Array, copies: Array
) -> None:
    """Replace the image by the weighted mean of itself and three augmented copies, as AugMix does.

    Args:
        image: The image's flat planes.
        width: The image's width.
        height: The image's height.
        instruction: The operation's id; where the image's first chain starts in `table`; and the weights, in
            256ths, of the image and of its three copies.
        table: The chains, one after another. Each is the three encoded operations that make one copy.
        spare: A buffer to work in.
        copies: A buffer for each copy.
    """
    first_start = instruction[1]
    second_start = first_start + CHAIN_LENGTH
    third_start = second_start + CHAIN_LENGTH
    image_weight = instruction[2]
    weights = instruction[3:6]
    first = _run_chain(image, width, height, table, first_start, weights[0], copies[0], spare)
    second = _run_chain(image, width, height, table, second_start, weights[1], copies[1], spare)
    third = _run_chain(image, width, height, table, third_start, weights[2], copies[2], spare)

    for plane in range(len(image)):
        own = image[plane]
        terms = (first[plane], weights[0]), (second[plane], weights[1]), (third[plane], weights[2])
        for i in range(0, width * height, LANES):
            total = add_weighted(load(own, i), image_weight, empty_sum(own))
            for copy, weight in terms:
                total = add_weighted(load(copy, i), weight, total)
            store(own, i, weighted_mean(own, total))


@inner_kernel
def _run_chain(  # noqa: PLR0917
    image: Array, width: int, height: int, table: Array, start: int, weight: int, out: Array, spare: Array
) -> Array:
    """Apply one of AugMix's chains of three operations to a copy of the image, and return that copy, `out`.

    The chain's links, or encoded operations, are at `table[start:]`, and each starts with its opcode. `spare`
    is a second buffer to work in. If the chain's `weight` in the blend is 0, it is skipped, and `image`
    itself is returned.
    """
    if not weight:
        return image
    links = range(start, start + CHAIN_LENGTH, INSTRUCTION_LENGTH)

    # Each out-of-place link swaps the two buffers, so start in the one that makes the chain end in `out`.
    current = out
    for link in links:
        if _is_out_of_place(image, table[link]):
            current, spare = spare, current

    # A first link that is out of place reads the image itself, and needs no copy.
    if not _is_out_of_place(image, table[start]):
        for plane in range(len(image)):
            for i in range(0, width * height, LANES):
                store(current[plane], i, load(image[plane], i))

    for link in links:
        instruction = table[link:]
        if _is_out_of_place(image, instruction[0]):
            source = image if link == start else current
            _apply_out_of_place(source, width, height, instruction, table, spare)
            current, spare = spare, current
        else:
            _apply_in_place(current, width, height, instruction, table)
    return out
