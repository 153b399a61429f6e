"""The kernel that runs a program: it takes each image through all of its instructions.

`instruction[0]` is the opcode. The fields after it are those that the primitive's `arguments` returns.
"""

import numpy as np

from ...base.compiled import compiled_without_gil
from ...primitives.chains import CHAIN_LENGTH
from ...primitives.primitive import INSTRUCTION_LENGTH, NOTHING, TABLE_FIELD
from .colour import (
    auto_contrast,
    blend_with_constant,
    blend_with_luma,
    blend_with_smoothed,
    equalize,
    look_up,
    mean_luma,
    multiply_colours,
    tone,
)
from .crop import resize_window
from .geometry import warp_bilinear, warp_nearest, warp_perspective
from .lanes import LANES, fetch_and_increment, load, store
from .opcodes import (
    AFFINE,
    AUTO_CONTRAST,
    BRIGHTNESS,
    CHAINS,
    COLOUR_MATRIX,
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
    TONE,
)
from .pixels import (
    GREEN,
    MARGIN,
    RED_BLUE,
    Array,
    fill_pixels,
    inline_kernel,
    inner_kernel,
    pack_image,
    pack_weighted_sums,
    unpack_image,
)
from .quality import add_noise, convolve, jpeg

_BUFFERS = 5  # the image, a spare, and a copy for each of three chains


@compiled_without_gil
def interpret(  # noqa: PLR0917
    sources: Array,
    planar_sources: bool,  # noqa: FBT001
    width: int,
    height: int,
    instructions: Array,
    tables: Array,
    max_pixels: int,
    next_row: Array,
    results: Array,
) -> None:
    """Augment a batch of images: allocate this thread's buffers, and apply each image's pixel operations.

    Args:
        sources: A row of bytes for each image.
        planar_sources: Whether those bytes are 3×H×W, and not H×W×3.
        width: The width of each source.
        height: The height of each source.
        instructions: N×steps×INSTRUCTION_LENGTH integers: each operation's opcode (its id) and parameters.
        tables: The operations' extra data, such as tone curves, end to end.
        max_pixels: The most pixels that an image has at any step.
        next_row: A counter of one int64, at 0. Threads that share it share out the images.
        results: A row of bytes for each image, which is filled in as 3×H×W.
    """
    vectors = -(-max_pixels // LANES)
    buffer_length = vectors * LANES + 2 * MARGIN
    memory = np.empty(_BUFFERS * buffer_length + LANES, np.int32)
    # Align the buffers, since a vector that spans two cache lines takes twice as long.
    start = -np.int64(memory.ctypes.data // 4) % LANES
    buffers = memory[start : start + _BUFFERS * buffer_length].reshape(_BUFFERS, buffer_length)
    _run_images(
        sources,
        planar_sources,
        width,
        height,
        instructions,
        tables,
        buffers,
        next_row,
        results,
    )


@inner_kernel
def _run_images(  # noqa: PLR0917
    sources: Array,
    planar_sources: bool,  # noqa: FBT001
    source_width: int,
    source_height: int,
    instructions: Array,
    tables: Array,
    buffers: Array,
    next_row: Array,
    results: Array,
) -> None:
    """Augment one image of a batch after another, until the threads have taken them all.

    Each image is packed into an int32 for each pixel, put through its operations, and unpacked.

    Args:
        sources: A row of bytes for each image.
        planar_sources: Whether those bytes are 3×H×W, and not H×W×3.
        source_width: The width of each source.
        source_height: The height of each source.
        instructions: N×steps rows of integers: each operation's opcode (its id) and then its parameters.
        tables: The operations' extra data, such as tone curves. `TABLE_FIELD` holds an offset into it.
        buffers: This thread's working memory: the image, a spare, and three copies for AugMix's chains.
        next_row: The counter, shared by the threads, that gives the index of the next image.
        results: A row of bytes for each image, which is filled in as 3×H×W.
    """
    row = fetch_and_increment(next_row)
    while row < len(sources):
        image = buffers[0][MARGIN:]
        spare = buffers[1][MARGIN:]
        width = source_width
        height = source_height

        start, end = _pixels_needed(instructions[row, 0], width, height)
        pack_image(sources[row], planar_sources, start, image[start:end])

        for slot in range(instructions.shape[1]):
            instruction = instructions[row, slot]
            opcode = instruction[0]
            if opcode == CROP:
                left = instruction[1]
                top = instruction[2]
                resize_window(image[top * width + left :], width, instruction, spare)
                image, spare = spare, image
                width = instruction[9]  # the size that the crop resizes to
                height = instruction[10]
            elif opcode == CHAINS:
                table = tables[instruction[TABLE_FIELD] :]
                _mix_chains(image, width, height, instruction, table, spare, buffers[2:])
            elif _is_out_of_place(opcode):
                _apply_out_of_place(image, width, height, instruction, tables, spare)
                image, spare = spare, image
            elif opcode != NOTHING:
                _apply_in_place(image, width, height, instruction, tables)

        unpack_image(image[: width * height], results[row])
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
def _is_out_of_place(opcode: int) -> bool:
    """Return whether the operation of this id reads other pixels than it writes, so needs two buffers."""
    return opcode in (AFFINE, PERSPECTIVE, SHARPNESS, CONVOLVE, JPEG)


@inner_kernel
def _apply_out_of_place(  # noqa: PLR0917
    image: Array, width: int, height: int, instruction: Array, tables: Array, out: Array
) -> None:
    """Apply one warp or filter to the flat packed pixels of `image`, and write the result to `out`.

    `instruction` holds the operation's opcode (its id) and then its parameters. Its `TABLE_FIELD` is where
    the operation's extra data, such as a filter's weights, starts in `tables`.
    """
    opcode = instruction[0]
    if opcode == AFFINE:
        bilinear = instruction[7]
        if bilinear:
            warp_bilinear(image, width, height, instruction, out)
        else:
            warp_nearest(image, width, height, instruction, out)
    elif opcode == PERSPECTIVE:
        warp_perspective(image, width, height, instruction, out)
    elif opcode == SHARPNESS:
        factor = instruction[1]
        blend_with_smoothed(image, width, height, factor, out)
    elif opcode == CONVOLVE:
        kernel_start, kernel_width, kernel_height = instruction[1:4]
        kernel = tables[instruction[TABLE_FIELD] + kernel_start :]
        convolve(image, width, height, kernel, kernel_width, kernel_height, out)
    elif opcode == JPEG:
        jpeg(image, width, height, tables[instruction[TABLE_FIELD] :], out)


@inner_kernel
def _apply_in_place(image: Array, width: int, height: int, instruction: Array, tables: Array) -> None:
    """Apply one operation that changes each of the flat packed pixels of `image` where it is.

    `instruction` holds the operation's opcode (its id) and then its parameters. Its `TABLE_FIELD` is where
    the operation's extra data, such as tone curves, starts in `tables`.
    """
    opcode = instruction[0]
    count = width * height
    if opcode == SATURATION:
        factor = instruction[1]
        blend_with_luma(image, count, factor)
    elif opcode in (BRIGHTNESS, CONTRAST):
        factor = instruction[1]
        grey = mean_luma(image[:count]) if opcode == CONTRAST else 0
        blend_with_constant(image, count, grey, factor)
    elif opcode == TONE:
        tone(image, count, instruction)
    elif opcode == AUTO_CONTRAST:
        auto_contrast(image, count)
    elif opcode == EQUALIZE:
        equalize(image[:count])
    elif opcode in (LOOK_UP, GAMMA):
        curves_start = instruction[TABLE_FIELD] + instruction[1]
        look_up(image[:count], tables[curves_start:])
    elif opcode == COLOUR_MATRIX:
        multiply_colours(image, count, instruction[1:])
    elif opcode == NOISE:
        gain, seed = instruction[1:3]
        add_noise(image, count, gain, seed)
    elif opcode == ERASE:
        _erase(image, width, instruction)


@inline_kernel
def _erase(image: Array, width: int, instruction: Array) -> None:
    """Fill a box of a flat image of packed pixels with one colour. `instruction` gives both, after its id."""
    _, left, top, right, bottom, red, green, blue = instruction[:8]
    colour = red | (green << 8) | (blue << 16)
    for y in range(top, bottom):
        fill_pixels(image, y * width + left, y * width + right, colour)


@inner_kernel
def _mix_chains(  # noqa: PLR0917
    image: Array, width: int, height: int, instruction: Array, table: Array, spare: Array, copies: Array
) -> None:
    """Replace the image by the weighted mean of itself and three augmented copies, as AugMix does.

    Args:
        image: Flat packed pixels, 0x00BBGGRR.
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
    first = _run_chain(image, width, height, table, first_start, weights[0], copies[0][MARGIN:], spare)
    second = _run_chain(image, width, height, table, second_start, weights[1], copies[1][MARGIN:], spare)
    third = _run_chain(image, width, height, table, third_start, weights[2], copies[2][MARGIN:], spare)
    for i in range(0, width * height, LANES):
        pixels = load(image, i)
        red_blue = (pixels & RED_BLUE) * image_weight
        green = (pixels & GREEN) * image_weight
        for result, weight in ((first, weights[0]), (second, weights[1]), (third, weights[2])):
            pixels = load(result, i)
            red_blue = red_blue + (pixels & RED_BLUE) * weight
            green = green + (pixels & GREEN) * weight
        store(image, i, pack_weighted_sums(red_blue, green))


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
        if _is_out_of_place(table[link]):
            current, spare = spare, current

    # A first link that is out of place reads the image itself, and needs no copy.
    if not _is_out_of_place(table[start]):
        for i in range(0, width * height, LANES):
            store(current, i, load(image, i))

    for link in links:
        instruction = table[link:]
        if _is_out_of_place(instruction[0]):
            source = image if link == start else current
            _apply_out_of_place(source, width, height, instruction, table, spare)
            current, spare = spare, current
        else:
            _apply_in_place(current, width, height, instruction, table)
    return out
