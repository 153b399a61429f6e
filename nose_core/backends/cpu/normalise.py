"""The kernels that finish a batch: from augmented bytes to the floats that a network takes."""

import numpy as np

from ...base.compiled import in_parallel
from .lanes import take
from .pixels import Array, inner


@in_parallel
def blend_and_scale(
    images: Array, partners: Array, colours: Array, box: Array, opacity: float, taken: Array, out: Array
) -> None:
    """Mix N×C×H×W images with their partners inside a box, and scale and shift them.

    Threads that share `taken` share out the images.
    """
    (count, channels, _, width), (left, top, right, bottom) = images.shape, box
    inside = np.zeros((bottom - top, width), np.bool_)
    inside[:, left:right] = True
    planes, floats = images.reshape(count, channels, -1), out.reshape(count, channels, -1)
    _blend_each(planes, partners, colours, top * width, inside.ravel(), opacity, taken, floats)


@in_parallel
def lay_and_scale(
    images: Array, rows: Array, colours: Array, layers: Array, taken: Array, out: Array
) -> None:
    """The same for opaque layers. Each is a box and its shift, and shows the images in its `rows`."""
    count, channels, _, width = images.shape
    planes, floats = images.reshape(count, channels, -1), out.reshape(count, channels, -1)
    _lay_each(planes, rows, colours, width, layers, taken, floats)


@inner
def _lay_each(
    planes: Array, rows: Array, colours: Array, width: int, layers: Array, taken: Array, out: Array
) -> None:
    row = take(taken)
    while row < len(planes):
        for channel in range(planes.shape[1]):
            for layer in range(len(layers)):
                left, top, right, bottom, across, down = layers[layer]
                values, floats = planes[rows[layer, row], channel], out[row, channel]
                lines, length = (
                    (1, (bottom - top) * width) if right - left == width else (bottom - top, right - left)
                )
                for line in range(lines):
                    start = (top + line) * width + left
                    shown = values[start + down * width + across :][:length]
                    _scale(shown, colours[0, channel], colours[1, channel], floats[start:])
        row = take(taken)


@inner
def _blend_each(
    planes: Array,
    partners: Array,
    colours: Array,
    start: int,
    inside: Array,
    opacity: float,
    taken: Array,
    out: Array,
) -> None:
    """`inside` flags the box's pixels, in its rows."""
    end = start + len(inside)
    row = take(taken)
    while row < len(planes):
        for channel in range(planes.shape[1]):
            mine, theirs, floats = planes[row, channel], planes[partners[row], channel], out[row, channel]
            scale, shift = colours[0, channel], colours[1, channel]
            _scale(mine[:start], scale, shift, floats)
            _mix(
                mine[start:],
                theirs[start:],
                inside,
                scale,
                np.float32(opacity * scale),
                shift,
                floats[start:],
            )
            _scale(mine[end:], scale, shift, floats[end:])
        row = take(taken)


@inner
def _scale(values: Array, scale: float, shift: float, out: Array) -> None:
    for i in range(len(values)):
        out[i] = np.float32(values[i]) * scale + shift


@inner
def _mix(
    mine: Array, theirs: Array, inside: Array, scale: float, their_scale: float, shift: float, out: Array
) -> None:
    for i in range(len(inside)):
        share = their_scale if inside[i] else np.float32(0)
        out[i] = np.float32(mine[i]) * (scale - share) + np.float32(theirs[i]) * share + shift
