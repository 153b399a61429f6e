"""Choosing the kernel for an instruction that changes the values of an 8-bit image's packed pixels."""

from ...primitives.primitive import TABLE_FIELD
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
from .opcodes import (
    AUTO_CONTRAST,
    BRIGHTNESS,
    COLOUR_MATRIX,
    CONTRAST,
    CONVOLVE,
    EQUALIZE,
    ERASE,
    GAMMA,
    JPEG,
    LOOK_UP,
    NOISE,
    SATURATION,
    SHARPNESS,
    TONE,
)
from .pixels import Array, fill_pixels, inline_kernel, inner_kernel
from .quality import add_noise, convolve, jpeg


@inner_kernel
def filter_packed(  # noqa: PLR0917
    planes: Array, width: int, height: int, instruction: Array, tables: Array, out_planes: Array
) -> None:
    """Sharpen, convolve or compress the one plane of packed pixels in `planes` into `out_planes`.

    `instruction` holds the operation's opcode (its id) and then its parameters. Its `TABLE_FIELD` is where
    the operation's extra data, such as a filter's weights, starts in `tables`.
    """
    image = planes[0]
    out = out_planes[0]
    opcode = instruction[0]
    if opcode == SHARPNESS:
        factor = instruction[1]
        blend_with_smoothed(image, width, height, factor, out)
    elif opcode == CONVOLVE:
        kernel_start, kernel_width, kernel_height = instruction[1:4]
        kernel = tables[instruction[TABLE_FIELD] + kernel_start :]
        convolve(image, width, height, kernel, kernel_width, kernel_height, out)
    elif opcode == JPEG:
        jpeg(image, width, height, tables[instruction[TABLE_FIELD] :], out)


@inner_kernel
def change_packed(planes: Array, width: int, height: int, instruction: Array, tables: Array) -> None:
    """Apply one operation that changes each pixel where it is, to the one plane of packed pixels in `planes`.

    `instruction` holds the operation's opcode (its id) and then its parameters. Its `TABLE_FIELD` is where
    the operation's extra data, such as tone curves, starts in `tables`.
    """
    image = planes[0]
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
