"""The kernels that finish a batch: they mix N×C×H×W bytes, and normalise them into floats.

`colours` is 2×C: a scale and a shift for each channel. `next_row` is a counter of one int64, at 0. Threads
that share it share out the images.
"""

import numpy as np

from ...base.compiled import compiled_without_gil
from .lanes import fetch_and_increment
from .pixels import Array, inner_kernel


@compiled_without_gil
def blend_and_normalise(  # noqa: PLR0917
    images: Array, partners: Array, colours: Array, box: Array, opacity: float, next_row: Array, out: Array
) -> None:
    """Blend each image with `images[partners[row]]` inside a box, and normalise it into `out`."""
    count, channels, _, width = images.shape
    left, top, right, bottom = box
    in_box = np.zeros((bottom - top, width), np.bool_)
    in_box[:, left:right] = True
    planes = images.reshape(count, channels, -1)
    out_planes = out.reshape(count, channels, -1)
    _blend_planes(planes, partners, colours, top * width, in_box.ravel(), opacity, next_row, out_planes)


@inner_kernel
def _blend_planes(  # noqa: PLR0917
    planes: Array,
    partners: Array,
    colours: Array,
    start: int,
    in_box: Array,
    opacity: float,
    next_row: Array,
    out: Array,
) -> None:
    """Blend and normalise flat planes. `in_box` flags the box's pixels in its rows, from pixel `start` on."""
    end = start + len(in_box)
    row = fetch_and_increment(next_row)
    while row < len(planes):
        for channel in range(planes.shape[1]):
            own = planes[row, channel]
            partner = planes[partners[row], channel]
            result = out[row, channel]
            scale = colours[0, channel]
            shift = colours[1, channel]
            partner_scale = np.float32(opacity * scale)
            # The rows above the box, those that it crosses, and those below it.
            _normalise(own[:start], scale, shift, result)
            _blend(own[start:], partner[start:], in_box, scale, partner_scale, shift, result[start:])
            _normalise(own[end:], scale, shift, result[end:])
        row = fetch_and_increment(next_row)


@compiled_without_gil
def paste_and_normalise(  # noqa: PLR0917
    images: Array, rows: Array, colours: Array, layers: Array, next_row: Array, out: Array
) -> None:
    """Paste opaque layers in order, and normalise them into `out`.

    Each row of `layers` is a box and the shift to the part of an image that it shows. `rows[layer, row]` says
    which image that is.
    """
    count, channels, _, width = images.shape
    planes = images.reshape(count, channels, -1)
    out_planes = out.reshape(count, channels, -1)
    _paste_planes(planes, rows, colours, width, layers, next_row, out_planes)


@inner_kernel
def _paste_planes(  # noqa: PLR0917
    planes: Array, rows: Array, colours: Array, width: int, layers: Array, next_row: Array, out: Array
) -> None:
    """Paste and normalise flat planes, one run of adjacent pixels at a time."""
    row = fetch_and_increment(next_row)
    while row < len(planes):
        for channel in range(planes.shape[1]):
            for layer in range(len(layers)):
                left, top, right, bottom, x_shift, y_shift = layers[layer]
                source = planes[rows[layer, row], channel]
                result = out[row, channel]
                if right - left == width:  # The rows of a full-width box make one run.
                    runs = 1
                    run_length = (bottom - top) * width
                else:
                    runs = bottom - top
                    run_length = right - left
                for run in range(runs):
                    start = (top + run) * width + left
                    source_start = start + y_shift * width + x_shift
                    values = source[source_start:][:run_length]
                    _normalise(values, colours[0, channel], colours[1, channel], result[start:])
        row = fetch_and_increment(next_row)


@inner_kernel
def _normalise(values: Array, scale: float, shift: float, out: Array) -> None:
    for i in range(len(values)):
        out[i] = np.float32(values[i]) * scale + shift


@inner_kernel
def _blend(  # noqa: PLR0917
    own: Array, partner: Array, in_box: Array, scale: float, partner_scale: float, shift: float, out: Array
) -> None:
    """Normalise a run of values. Inside the box, the partner's values take `partner_scale` of the scale."""
    for i in range(len(in_box)):
        share = partner_scale if in_box[i] else np.float32(0)
        out[i] = np.float32(own[i]) * (scale - share) + np.float32(partner[i]) * share + shift
