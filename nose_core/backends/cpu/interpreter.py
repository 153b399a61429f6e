"""The kernel that runs a program: it takes each image through all of its instructions."""

import numpy as np

from ...base.compiled import compiled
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
from .lanes import LANES, load, store
from .pixels import GREEN, MARGIN, RED_BLUE, Array, fill_pixels, inner, pack, rounded, unpack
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


@compiled
def interpret(
    sources: Array,
    planar: bool,
    width: int,
    height: int,
    instructions: Array,
    tables: Array,
    most_pixels: int,
    results: Array,
    planar_results: bool,
) -> None:
    """`sources` and `results` have a row of bytes for each image: 3×H×W if planar, and otherwise H×W×3."""
    room = np.empty((5, most_pixels + 2 * MARGIN), np.int32)
    for row in range(len(sources)):
        image, spare = room[0][MARGIN:], room[1][MARGIN:]
        left, top, w, h = 0, 0, width, height
        if instructions[row, 0, 0] == CROP:  # the rest need never be read
            left, top, w, h = instructions[row, 0, 1:5]
        pack(sources[row], planar, width, left, top, w, h, image)
        for slot in range(instructions.shape[1]):
            instruction = instructions[row, slot]
            if instruction[0] == CROP:
                resize_window(
                    image[(instruction[2] * w + instruction[1]) if slot else 0 :], w, instruction, spare
                )
                image, spare, w, h = spare, image, instruction[9], instruction[10]
            elif instruction[0] == CHAINS:
                _chains(image, w, h, instruction, tables[instruction[TABLE] :], spare, room[2:])
            elif instruction[0] != NOTHING and _apply(image, w, h, instruction, tables, spare):
                image, spare = spare, image
        unpack(image[: w * h], results[row], planar_results)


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
    return opcode in (AFFINE, PERSPECTIVE, SHARPNESS, CONVOLVE, JPEG)


@inner
def _chains(
    image: Array, width: int, height: int, instruction: Array, table: Array, spare: Array, room: Array
) -> None:
    copy, red_blue, green, count = room[0][MARGIN:], room[1], room[2], width * height
    own, weights = instruction[2], instruction[3:6]
    for i in range(0, count, LANES):
        store(red_blue, i, (load(image, i) & RED_BLUE) * own)
        store(green, i, (load(image, i) & GREEN) * own)
    for chain in range(3):
        weight = weights[chain]
        if weight:
            for i in range(0, count, LANES):
                store(copy, i, load(image, i))
            for link in range(3 * chain, 3 * chain + 3):
                if _apply(copy, width, height, table[instruction[1] + link * WIDTH :], table, spare):
                    copy, spare = spare, copy
            for i in range(0, count, LANES):
                store(red_blue, i, load(red_blue, i) + (load(copy, i) & RED_BLUE) * weight)
                store(green, i, load(green, i) + (load(copy, i) & GREEN) * weight)
    for i in range(0, count, LANES):
        store(image, i, rounded(load(red_blue, i), load(green, i)))
