"""The kernels that finish a batch: they mix N×C×H×W bytes or floats, and normalise them.

`colours` is 2×C: a scale and a shift for each channel. `next_row` is a counter of one int64, at 0. Threads
that share it share out the images.
"""

import numpy as np
from numba import int32

from ...base.compiled import compiled_without_gil
from .colour import weighted_luma
from .lanes import fetch_and_increment
from .pixels import Array, inner_kernel


@compiled_without_gil
def blend_and_normalise(  # noqa: PLR0917
    images: Array, partners: Array, colours: Array, box: Array, opacity: float, next_row: Array, out: Array
) -> None:
    """Blend each of N×C×H×W images with another inside a box, and normalise it into `out`.

    Args:
        images: The batch.
        partners: For each image, the index of the one to blend in.
        colours: 2×C: the scale of each channel, and the shift that is then added.
        box: Left, top, right and bottom: the whole image for Mixup, or a part for CutMix.
        opacity: The partner's weight inside the box.
        next_row: The counter, shared by the threads, that gives the index of the next image.
        out: N×C×H×W float32.
    """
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
    """Blend each image with another inside a box, and normalise it into `out`.

    Args:
        planes: The images, as N×C×(H·W).
        partners: For each image, the index of the one to blend in.
        colours: 2×C: the scale of each channel, and the shift that is then added.
        start: The flat index of the first pixel of the first row that the box crosses.
        in_box: For each pixel of the rows that it crosses, whether it is in the box.
        opacity: The partner's weight inside the box.
        next_row: The counter, shared by the threads, that gives the index of the next image.
        out: Float32, shaped as `planes`.
    """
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
    """Build each result by pasting boxes of a batch's images in turn, as a mosaic does, and normalise it.

    Args:
        images: N×C×H×W uint8 or float32.
        rows: layers×N: the index of the image that each layer of each result shows.
        colours: 2×C: the scale of each channel, and the shift that is then added.
        layers: For each layer, its box in the result (left, top, right and bottom), and the x and y shift
            from there to the part of the image that it shows.
        next_row: The counter, shared by the threads, that gives the index of the next result.
        out: N×C×H×W float32.
    """
    count, channels, _, width = images.shape
    planes = images.reshape(count, channels, -1)
    out_planes = out.reshape(count, channels, -1)
    _paste_planes(planes, rows, colours, width, layers, next_row, out_planes)


@inner_kernel
def _paste_planes(  # noqa: PLR0917
    planes: Array, rows: Array, colours: Array, width: int, layers: Array, next_row: Array, out: Array
) -> None:
    """Paste boxes of a batch's images into each result and normalise them, a run of pixels at a time.

    Args:
        planes: The images, as N×C×(H·W).
        rows: layers×N: the index of the image that each layer of each result shows.
        colours: 2×C: the scale of each channel, and the shift that is then added.
        width: The images' width.
        layers: For each layer, its box in the result, and the shift to the part of the image that it shows.
        next_row: The counter, shared by the threads, that gives the index of the next result.
        out: Float32, shaped as `planes`.
    """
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
    """Write `values * scale + shift`, as float32, to the start of `out`."""
    for i in range(len(values)):
        out[i] = np.float32(values[i]) * scale + shift


@inner_kernel
def _blend(  # noqa: PLR0917
    own: Array, partner: Array, in_box: Array, scale: float, partner_scale: float, shift: float, out: Array
) -> None:
    """Blend a run of one channel's values with another image's where `in_box` is set, and normalise them.

    Outside the box, `out` gets `own * scale + shift`. `partner_scale` is the other image's opacity times
    `scale`: the part of the scale that goes to its values inside the box.
    """
    for i in range(len(in_box)):
        share = partner_scale if in_box[i] else np.float32(0)
        out[i] = np.float32(own[i]) * (scale - share) + np.float32(partner[i]) * share + shift


@compiled_without_gil
def write_greys(planes: Array, out: Array) -> None:
    """Write the grey values of N×3×(H·W) uint8 images to the N×(H·W) `out`."""
    for row in range(len(planes)):
        reds = planes[row, 0]
        greens = planes[row, 1]
        blues = planes[row, 2]
        greys = out[row]
        for i in range(len(greys)):
            greys[i] = weighted_luma(int32(reds[i]), int32(greens[i]), int32(blues[i]))
