"""The kernel that runs a program: it takes each image through all of its instructions."""

import numpy as np

from ...base.compiled import in_parallel
from ...primitives.chains import Chains
from ...primitives.colour import (
    AutoContrast,
    Brightness,
    ColourMatrix,
    Contrast,
    Equalize,
    Saturation,
    Sharpness,
    Tone,
)
from ...primitives.convolve import Convolve
from ...primitives.erase import Erase
from ...primitives.geometry import Affine, Crop, Perspective
from ...primitives.jpeg import Jpeg
from ...primitives.lookup import Gamma, LookUp
from ...primitives.noise import Noise
from ...primitives.primitive import NOTHING, TABLE, WIDTH
from .colour import (
    auto_contrast,
    blend_with_flat,
    blend_with_grey,
    blend_with_smooth,
    equalize,
    look_up,
    mean_luma,
    multiply_colours,
    tone,
)
from .geometry import resize_window, warp_bilinear, warp_nearest, warp_perspective
from .lanes import LANES, load, store, take
from .pixels import GREEN, MARGIN, RED_BLUE, Array, fill_pixels, inlined, inner, pack, rounded, unpack
from .quality import add_noise, convolve, jpeg

# The primitives that have kernels. Numba takes their opcodes only as module-level constants.
AFFINE, CROP, ERASE, CHAINS = Affine.opcode, Crop.opcode, Erase.opcode, Chains.opcode
TONE, AUTO_CONTRAST, EQUALIZE = Tone.opcode, AutoContrast.opcode, Equalize.opcode
BRIGHTNESS, CONTRAST = Brightness.opcode, Contrast.opcode
SATURATION, SHARPNESS = Saturation.opcode, Sharpness.opcode
LOOK_UP, GAMMA, COLOUR_MATRIX = LookUp.opcode, Gamma.opcode, ColourMatrix.opcode
PERSPECTIVE, CONVOLVE, NOISE, JPEG = Perspective.opcode, Convolve.opcode, Noise.opcode, Jpeg.opcode
OPCODES = [AFFINE, PERSPECTIVE, CROP, ERASE, CHAINS, TONE, AUTO_CONTRAST, EQUALIZE, CONVOLVE, NOISE, JPEG]
OPCODES += [BRIGHTNESS, CONTRAST, SATURATION, SHARPNESS, LOOK_UP, GAMMA, COLOUR_MATRIX]


@in_parallel
def interpret(
    sources: Array,
    planar: bool,
    width: int,
    height: int,
    instructions: Array,
    tables: Array,
    most_pixels: int,
    taken: Array,
    results: Array,
    planar_results: bool,
) -> None:
    """`sources` and `results` have a row of bytes for each image: 3×H×W if planar, and otherwise H×W×3.

    Threads that share `taken` share out the images.
    """
    length = -(-most_pixels // LANES) * LANES + 2 * MARGIN
    memory = np.empty(5 * length + LANES, np.int32)
    start = (
        -np.int64(memory.ctypes.data // 4) % LANES
    )  # a vector that spans two cache lines takes twice as long
    room = memory[start : start + 5 * length].reshape(5, length)
    _each_image(sources, planar, width, height, instructions, tables, room, taken, results, planar_results)


@inner
def _each_image(
    sources: Array,
    planar: bool,
    width: int,
    height: int,
    instructions: Array,
    tables: Array,
    room: Array,
    taken: Array,
    results: Array,
    planar_results: bool,
) -> None:
    row = take(taken)
    while row < len(sources):
        image, spare, w, h = room[0][MARGIN:], room[1][MARGIN:], width, height
        # Rows that a first crop leaves out need never be read.
        first = instructions[row, 0]
        top, rows = (first[2], first[4]) if first[0] == CROP else (0, height)
        pack(sources[row], planar, top * width, image[top * width : (top + rows) * width])
        for slot in range(instructions.shape[1]):
            instruction = instructions[row, slot]
            if instruction[0] == CROP:
                resize_window(image[instruction[2] * w + instruction[1] :], w, instruction, spare)
                image, spare, w, h = spare, image, instruction[9], instruction[10]
            elif instruction[0] == CHAINS:
                _chains(image, w, h, instruction, tables[instruction[TABLE] :], spare, room[2:])
            elif instruction[0] != NOTHING and _apply(image, w, h, instruction, tables, spare):
                image, spare = spare, image
        unpack(image[: w * h], results[row], planar_results)
        row = take(taken)


@inner
def _apply(image: Array, width: int, height: int, instruction: Array, tables: Array, out: Array) -> bool:
    """One instruction that keeps the size. Returns whether the result is in `out`, and not in place."""
    opcode, count = instruction[0], width * height
    if opcode == AFFINE and instruction[7]:
        warp_bilinear(image, width, height, instruction, out)
    elif opcode == AFFINE:
        warp_nearest(image, width, height, instruction, out)
    elif opcode == PERSPECTIVE:
        warp_perspective(image, width, height, instruction, out)
    elif opcode == SHARPNESS:
        blend_with_smooth(image, width, height, instruction[1], out)
    elif opcode == SATURATION:
        blend_with_grey(image, count, instruction[1])
    elif opcode in (BRIGHTNESS, CONTRAST):
        blend_with_flat(image, count, mean_luma(image[:count]) if opcode == CONTRAST else 0, instruction[1])
    elif opcode == TONE:
        tone(image, count, instruction)
    elif opcode == AUTO_CONTRAST:
        auto_contrast(image, count)
    elif opcode == EQUALIZE:
        equalize(image[:count])
    elif opcode in (LOOK_UP, GAMMA):
        look_up(image[:count], tables[instruction[TABLE] + instruction[1] :])
    elif opcode == COLOUR_MATRIX:
        multiply_colours(image, count, instruction[1:])
    elif opcode == CONVOLVE:
        kernel = tables[instruction[TABLE] + instruction[1] :]
        convolve(image, width, height, kernel, instruction[2], instruction[3], out)
    elif opcode == NOISE:
        add_noise(image, count, instruction[1], instruction[2])
    elif opcode == JPEG:
        jpeg(image, width, height, tables[instruction[TABLE] :], out)
    elif opcode == ERASE:
        _, left, top, right, bottom, red, green, blue = instruction[:8]
        for y in range(top, bottom):
            fill_pixels(image, y * width + left, y * width + right, red | green << 8 | blue << 16)
    return _makes_a_copy(opcode)


@inner
def _chains(
    image: Array, width: int, height: int, instruction: Array, table: Array, spare: Array, room: Array
) -> None:
    count, own, weights = width * height, instruction[2], instruction[3:6]
    first = _chain(image, width, height, table, instruction[1], weights[0], room[0][MARGIN:], spare)
    second = _chain(
        image, width, height, table, instruction[1] + 3 * WIDTH, weights[1], room[1][MARGIN:], spare
    )
    third = _chain(
        image, width, height, table, instruction[1] + 6 * WIDTH, weights[2], room[2][MARGIN:], spare
    )
    for i in range(0, count, LANES):
        red_blue, green = (load(image, i) & RED_BLUE) * own, (load(image, i) & GREEN) * own
        for copy, weight in ((first, weights[0]), (second, weights[1]), (third, weights[2])):
            red_blue, green = (
                red_blue + (load(copy, i) & RED_BLUE) * weight,
                green + (load(copy, i) & GREEN) * weight,
            )
        store(image, i, rounded(red_blue, green))


@inner
def _chain(
    image: Array, width: int, height: int, table: Array, start: int, weight: int, out: Array, spare: Array
) -> Array:
    """A copy after its three links: in `out`, unless it has no weight."""
    if not weight:
        return image
    links = range(start, start + 3 * WIDTH, WIDTH)
    moves = 0
    for link in links:
        moves += _makes_a_copy(table[link])
    # It starts wherever that makes it end in `out`. A first link that copies reads the image itself.
    copy, spare = (spare, out) if moves % 2 else (out, spare)
    if not _makes_a_copy(table[start]):
        for i in range(0, width * height, LANES):
            store(copy, i, load(image, i))
    for link in links:
        source = image if link == start and _makes_a_copy(table[link]) else copy
        if _apply(source, width, height, table[link:], table, spare):
            copy, spare = spare, copy
    return out


@inlined
def _makes_a_copy(opcode: int) -> bool:
    return opcode in (AFFINE, PERSPECTIVE, SHARPNESS, CONVOLVE, JPEG)
