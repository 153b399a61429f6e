"""Copying an image between the caller's array and the planes that kernels work on."""

from numba import int32, uint64

from .pixels import EACH_CHANNEL, Array, inline_kernel, inner_kernel

# How the caller's values lie in memory.
PLANAR = 0  # C×H×W
INTERLEAVED = 1  # H×W×C
GREY = 2  # H×W bytes, each of which stands for red, green and blue alike


@inner_kernel
def read_packed(image: Array, start: int, end: int, source: Array, layout: int) -> None:
    """Fill pixels `start` to `end` of an image's one plane, each packed into an int32 as 0x00BBGGRR.

    `source` is the flat bytes to read, and `layout` says how they are ordered.
    """
    out = image[0][start:end]
    if layout == PLANAR:
        plane_length = len(source) // 3
        reds = source[start:]
        greens = source[plane_length + start :]
        blues = source[2 * plane_length + start :]
        for i in range(len(out)):
            out[i] = reds[i] | int32(greens[i] << 8) | int32(blues[i] << 16)
    elif layout == GREY:
        greys = source[start:]
        for i in range(len(out)):
            out[i] = greys[i] * EACH_CHANNEL
    else:
        values = source[3 * start :]
        for i in range(len(out)):
            offset = uint64(3 * i)
            red = values[offset]
            green = values[offset + uint64(1)]
            blue = values[offset + uint64(2)]
            out[i] = red | int32(green << 8) | int32(blue << 16)


@inner_kernel
def read_floats(image: Array, start: int, end: int, source: Array, layout: int) -> None:
    """Fill pixels `start` to `end` of each of an image's planes of floats.

    `source` is the flat floats to read, and `layout` says how they are ordered.
    """
    channels = len(image)
    for channel in range(channels):
        out = image[channel][start:end]
        if layout == PLANAR:
            _copy_every(1, source[channel * (len(source) // channels) + start :], out)
        elif channels == 3:  # A step that is known in compiling lets the loop vectorise.
            _copy_every(3, source[3 * start + channel :], out)
        else:
            _copy_every(channels, source[channels * start + channel :], out)


@inline_kernel
def _copy_every(step: int, values: Array, out: Array) -> None:
    """Fill `out` with every `step`-th of the values."""
    for i in range(len(out)):
        out[i] = values[uint64(step * i)]


@inner_kernel
def write_packed(image: Array, count: int, out: Array) -> None:
    """Write an image's one plane of `count` packed pixels (0x00BBGGRR) to the flat bytes `out`, as 3×H×W."""
    pixels = image[0]
    reds = out
    greens = out[count:]
    blues = out[2 * count :]
    for i in range(count):
        pixel = pixels[i]
        reds[i] = pixel  # Storing into a uint8 array keeps only the lowest byte.
        greens[i] = pixel >> 8
        blues[i] = pixel >> 16


@inner_kernel
def write_floats(image: Array, count: int, out: Array) -> None:
    """Write the first `count` floats of each of an image's planes to the flat array `out`, as C×H×W."""
    for channel in range(len(image)):
        values = image[channel]
        results = out[channel * count :]
        for i in range(count):
            results[i] = values[i]
