"""Kernels that change the values of float images, which have a plane for each channel and white at 1.

`count` is the number of pixels in a plane. Factors are in 65,536ths. A primitive that is only for 8 bits, or
for RGB when the image is not, does nothing here, as in the references.
"""

import math

import numpy as np
from numba import float32, int32

from ...primitives.colour import LUMA_BLUE, LUMA_GREEN, LUMA_RED
from ...primitives.primitive import ONE, TABLE_FIELD
from .lanes import LANES, load, store
from .opcodes import BRIGHTNESS, COLOUR_MATRIX, CONTRAST, ERASE, GAMMA, NOISE, SATURATION, SHARPNESS
from .pixels import Array, copy_border, fill_pixels, inline_kernel, inner_kernel, reordering_kernel
from .quality import centred_noise, convolve

Row = tuple[float, float, float]  # of a colour matrix

_LUMA = (LUMA_RED / ONE, LUMA_GREEN / ONE, LUMA_BLUE / ONE)

# The layout of a float32.
_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
_BITS_OF_ROOT_HALF = int(np.float32(0.5**0.5).view(np.int32))
_TINY = np.float32(1e-30)


@inner_kernel
def change_floats(image: Array, width: int, height: int, instruction: Array, tables: Array) -> None:
    """Apply one operation that changes each pixel where it is, to all the float planes of `image`.

    `instruction` holds the operation's opcode (its id) and then its parameters. None of these needs `tables`.
    """
    opcode = instruction[0]
    count = width * height
    is_rgb = len(image) == 3
    if opcode == ERASE:
        _erase(image, width, instruction)
    elif opcode == GAMMA:
        _gamma(image, count, instruction[2] / ONE)
    elif opcode in (BRIGHTNESS, CONTRAST, NOISE) or (is_rgb and opcode in (SATURATION, COLOUR_MATRIX)):
        darkest, lightest = _extremes(image, count)
        _change_colours(image, count, instruction, lightest - darkest)
        _clamp(image, count, darkest, lightest)


@inner_kernel
def filter_floats(  # noqa: PLR0917
    image: Array, width: int, height: int, instruction: Array, tables: Array, out: Array
) -> None:
    """Sharpen or convolve each float plane of `image` into `out`.

    `instruction` holds the operation's opcode (its id) and then its parameters. Its `TABLE_FIELD` is where a
    filter's weights start in `tables`.
    """
    for channel in range(len(image)):
        if instruction[0] == SHARPNESS:
            _sharpen(image[channel], width, height, instruction[1] / ONE, out[channel])
        else:
            kernel_start, kernel_width, kernel_height = instruction[1:4]
            kernel = tables[instruction[TABLE_FIELD] + kernel_start :]
            convolve(image[channel], width, height, kernel, kernel_width, kernel_height, out[channel])
    darkest, lightest = _extremes(image, width * height)
    _clamp(out, width * height, darkest, lightest)


@inner_kernel
def _change_colours(image: Array, count: int, instruction: Array, span: float) -> None:
    """Apply brightness, contrast, saturation, a colour matrix or noise to float planes, without clamping.

    `instruction` holds the opcode and then the parameters. `span` is the image's lightest value less its
    darkest, which stands for 255 levels of noise.
    """
    opcode = instruction[0]
    factor = instruction[1] / ONE
    if opcode == BRIGHTNESS:
        _scale_about(image, count, 0.0, factor)
    elif opcode == CONTRAST:
        _scale_about(image, count, _mean_grey(image, count), factor)
    elif opcode == NOISE:
        _add_noise(image, count, factor * span / 255, instruction[2])
    elif opcode == SATURATION:
        red = (1 - factor) * _LUMA[0]
        green = (1 - factor) * _LUMA[1]
        blue = (1 - factor) * _LUMA[2]
        rows = (red + factor, green, blue), (red, green + factor, blue), (red, green, blue + factor)
        _multiply_colours(image, count, rows)
    else:
        rows = _matrix_row(instruction, 1), _matrix_row(instruction, 4), _matrix_row(instruction, 7)
        _multiply_colours(image, count, rows)


@reordering_kernel
def _extremes(image: Array, count: int) -> tuple[float, float]:
    """Return the least and the greatest of the first `count` values of all the planes."""
    darkest = lightest = image[0, 0]
    for channel in range(len(image)):
        plane = image[channel]
        for i in range(count):
            value = plane[i]
            darkest = value if value < darkest else darkest
            lightest = value if value > lightest else lightest
    return darkest, lightest


@reordering_kernel
def _clamp(image: Array, count: int, darkest: float, lightest: float) -> None:
    """Clamp float planes to 0..1, widened to take in the `darkest` and `lightest` values before the op."""
    lowest = float32(min(darkest, 0))
    highest = float32(max(lightest, 1))
    for channel in range(len(image)):
        plane = image[channel]
        for i in range(count):
            plane[i] = min(max(plane[i], lowest), highest)


@reordering_kernel
def _mean_grey(image: Array, count: int) -> float:
    """Return the mean luma of three float planes, or the plain mean of any other number."""
    channels = len(image)
    mean = 0.0
    for channel in range(channels):
        plane = image[channel]
        total = 0.0
        for i in range(count):
            total += plane[i]
        weight = _LUMA[channel] if channels == 3 else 1 / channels
        mean += weight * total / count
    return mean


@inner_kernel
def _scale_about(image: Array, count: int, grey: float, factor: float) -> None:
    """Multiply each value's distance from `grey` by `factor`, in place, in all the float planes."""
    for channel in range(len(image)):
        plane = image[channel]
        for i in range(0, count, LANES):
            store(plane, i, grey + (load(plane, i) - grey) * factor)


@inline_kernel
def _matrix_row(instruction: Array, start: int) -> Row:
    """Return the three fields of an instruction from `start` on, converted from 65,536ths."""
    return instruction[start] / ONE, instruction[start + 1] / ONE, instruction[start + 2] / ONE


@inner_kernel
def _multiply_colours(image: Array, count: int, rows: tuple[Row, Row, Row]) -> None:
    """Multiply each pixel of three float planes by the 3×3 matrix that has these rows, in place."""
    for i in range(0, count, LANES):
        red = load(image[0], i)
        green = load(image[1], i)
        blue = load(image[2], i)
        for channel in range(3):
            from_red, from_green, from_blue = rows[channel]
            store(image[channel], i, red * from_red + green * from_green + blue * from_blue)


@inner_kernel
def _add_noise(image: Array, count: int, gain: float, seed: int) -> None:
    """Add noise to float planes in place: a hash of the seed plus each value's index, times `gain`."""
    for channel in range(len(image)):
        plane = image[channel]
        for i in range(0, count, LANES):
            store(plane, i, load(plane, i) + centred_noise(seed + channel * count + i) * gain)


@inner_kernel
def _erase(image: Array, width: int, instruction: Array) -> None:
    """Fill a box of float planes with a colour. `instruction` gives both, after its opcode.

    The colour runs from 0 to 255. An image that is not RGB gets its mean in every channel.
    """
    _, left, top, right, bottom, red, green, blue = instruction[:8]
    for channel in range(len(image)):
        level = instruction[5 + channel] if len(image) == 3 else (red + green + blue) / 3
        for y in range(top, bottom):
            fill_pixels(image[channel], y * width + left, y * width + right, level / 255)


@inner_kernel
def _sharpen(plane: Array, width: int, height: int, factor: float, out: Array) -> None:
    """Scale, into `out`, each float's distance from a 3×3 mean whose centre counts 5 times."""
    count = width * height
    for i in range(width + 1, count - width - 1, LANES):
        centre = load(plane, i)
        total = 4 * centre
        for middle in (i - width, i, i + width):
            total = total + load(plane, middle - 1) + load(plane, middle) + load(plane, middle + 1)
        smoothed = total * (1 / 13)
        store(out, i, smoothed + (centre - smoothed) * factor)
    copy_border(plane, width, height, out)


@reordering_kernel
def _gamma(image: Array, count: int, power: float) -> None:
    """Raise each value of the float planes to a power, as a share of the largest in size, in place."""
    darkest, lightest = _extremes(image, count)
    white = max(-darkest, lightest, _TINY)
    for channel in range(len(image)):
        plane = image[channel]
        for i in range(count):
            value = plane[i]
            share = max(abs(value) / white, _TINY)
            result = white * _exp2(float32(power) * _log2(share))
            plane[i] = math.copysign(result, value) if value != 0 else value


# The C library's `pow` takes one number at a time, and twenty times as long as these two, which vectorise.


@inline_kernel
def _log2(value: np.float32) -> np.float32:
    """Return the logarithm to base 2 of a positive float32."""
    # Split the value into a power of two and a mantissa from √½ to √2, for which the series is short.
    bits = np.float32(value).view(np.int32)
    exponent = int32(int32(bits - _BITS_OF_ROOT_HALF) >> _MANTISSA_BITS)
    mantissa = np.int32(bits - (exponent << _MANTISSA_BITS)).view(np.float32)
    ratio = (mantissa - float32(1)) / (mantissa + float32(1))
    series = float32(0)
    for odd in (7, 5, 3, 1):  # ln(mantissa) = 2 (ratio + ratio³/3 + ratio⁵/5 + …)
        series = series * ratio * ratio + float32(1 / odd)
    return float32(exponent) + float32(2 / math.log(2)) * ratio * series


@inline_kernel
def _exp2(power: np.float32) -> np.float32:
    """Return 2 to a float32 power that is at most 0."""
    power = max(power, float32(1 - _EXPONENT_BIAS))
    whole = np.floor(power + float32(0.5))
    rest = (power - whole) * float32(math.log(2))
    series = float32(1)
    for term in (6, 5, 4, 3, 2, 1):  # Taylor's series for e to the power `rest`
        series = float32(1) + series * rest * float32(1 / term)
    two_to_the_whole = np.int32((np.int32(whole) + _EXPONENT_BIAS) << _MANTISSA_BITS).view(np.float32)
    return series * two_to_the_whole
