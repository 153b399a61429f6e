"""Finding one value range for all the high-bit-depth images of a dataset.

Scaling each image by its own range would hide its brightness, which may be the label.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from ..base.errors import NoseError
from ..base.files import File, Source
from .cache import disk_cached
from .checker import map_over_images
from .decoding import JPEG_SIGNATURE, decode_values, read_header
from .pixels import Range, as_floats, has_data
from .settings import ImageSettings

_MAX_FILES_MEASURED = 2_000
_OUTLIER_IMAGE_SHARE = 0.01  # the share of images, at each end, that may be far from the rest
# How far outlying images, and then outlying pixels, can widen a range at each end, in widths of it.
_OUTLIER_IMAGE_MARGIN = 3
_OUTLIER_PIXEL_MARGIN = 0.25
_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)

S = TypeVar("S", bound=ImageSettings)


class _Extent(NamedTuple):
    """The span of the values in one image. The robust ends leave out hot and dead pixels and missing data."""

    minimum: float
    robust_minimum: float
    robust_maximum: float
    maximum: float


class _Extents(NamedTuple):
    """The extents of a dataset's high-bit-depth images, in the form that the cache stores."""

    rows: np.ndarray  # N×4, with an `_Extent` in each row


class _Measurement(NamedTuple):
    """What was found in one high-bit-depth file."""

    file: Source
    is_float: bool
    extent: _Extent | None  # None if no value is finite


def with_range(settings: S, files: Sequence[Source]) -> S:
    """Return the settings with `range`, the pixel values of black and white, measured from a sample of files.

    The settings are returned as they are if `range` is set already, or no sampled image is high-bit-depth.
    """
    if settings.range is not None or not files:
        return settings
    sample_size = min(len(files), _MAX_FILES_MEASURED)
    rows = np.linspace(0, len(files) - 1, sample_size, dtype=int)
    sample = [files[row] for row in rows.tolist()]

    measure = partial(_measure_all, sample, settings)
    on_disk = [file for file in sample if isinstance(file, File)]
    if len(on_disk) == len(sample):
        key = (on_disk[0].full_path.resolve(), settings.for_pixels())
        extents = disk_cached(_Extents, measure, key=key, files=on_disk)
    else:
        extents = measure()
    if not len(extents.rows):
        return settings
    return settings.model_copy(update={"range": _common_range(extents)})


def _measure_all(files: Sequence[Source], settings: ImageSettings) -> _Extents:
    """Return the span of the pixel values of each high-bit-depth file. Refuse a mix of floats and integers.

    Each row of the result is one image's minimum, robust minimum, robust maximum and maximum.
    """
    results = map_over_images(partial(_measure_file, settings=settings), files)
    measurements = [result for result in results if result is not None]
    float_files = [each.file for each in measurements if each.is_float]
    integer_files = [each.file for each in measurements if not each.is_float]
    if float_files and integer_files:
        raise NoseError(
            f"{float_files[-1]} holds floats and {integer_files[-1]} whole numbers, which one range "
            "may not suit; save them alike, or set data.range"
        )
    return _Extents(np.array([each.extent for each in measurements if each.extent is not None]))


def _measure_file(file: Source, settings: ImageSettings) -> _Measurement | None:
    """Return the span of a high-bit-depth file's pixel values, and whether they are floats.

    Return None for an 8-bit or unreadable file.
    """
    try:
        data = file.read()
        if data.startswith(JPEG_SIGNATURE):
            return None
        header = read_header(file, data)
        if not header.is_high_bit_depth:
            return None
        colours, _ = decode_values(file, data, header, settings)
    except NoseError:  # the checker will name the file
        return None
    return _Measurement(file, is_float=colours.dtype.kind == "f", extent=_extent_of(colours))


def _extent_of(image: np.ndarray) -> _Extent | None:
    """Return an image's lowest and highest values, or None if none is finite.

    The result also has a robust version of each, which ignores hot and dead pixels and marks for missing
    data.
    """
    values = as_floats(image)
    finite_values = values[np.isfinite(values)]
    if not finite_values.size:
        return None
    minimum = float(finite_values.min())
    maximum = float(finite_values.max())
    is_data = has_data(image)
    robust_minimum = -_max_ignoring_hot_pixels(-values, is_data)
    robust_maximum = _max_ignoring_hot_pixels(values, is_data)
    if robust_minimum > robust_maximum:  # too few pixels are left to tell
        return _Extent(minimum, minimum, maximum, maximum)
    return _Extent(minimum, robust_minimum, robust_maximum, maximum)


def _max_ignoring_hot_pixels(values: np.ndarray, is_data: np.ndarray) -> float:
    """Return the highest value, counting each pixel as no brighter than its brightest neighbour.

    `values` is an H×W×C image. Those that `is_data` does not flag are missing data, and are ignored.
    """
    values = np.where(is_data, values, -np.inf)
    brightest_neighbour = np.atleast_3d(cv2.dilate(values, _NEIGHBOURS))
    return float(np.minimum(values, brightest_neighbour).max())


def _common_range(extents: _Extents) -> Range:
    """Return one (black, white) for a whole dataset, from the span of each image's pixel values.

    It runs from the lowest value to the highest, unless outlying images or pixels would flatten the rest. An
    image's robust minimum and maximum are those without its hot and dead pixels.
    """
    minima, robust_minima, robust_maxima, maxima = extents.rows.T
    most_images = (
        np.quantile(robust_minima, _OUTLIER_IMAGE_SHARE, method="lower"),
        np.quantile(robust_maxima, 1 - _OUTLIER_IMAGE_SHARE, method="higher"),
    )
    all_images = (robust_minima.min(), robust_maxima.max())
    all_pixels = (minima.min(), maxima.max())

    widened = _widen(most_images, towards=all_images, max_widths=_OUTLIER_IMAGE_MARGIN)
    black, white = _widen(widened, towards=all_pixels, max_widths=_OUTLIER_PIXEL_MARGIN)
    if white <= black:  # every value is the same
        white = black + max(1, abs(black))
    return black, white


def _widen(inner: Range, *, towards: Range, max_widths: float) -> Range:
    """Stretch the (low, high) range `inner` towards a wider one, by up to `max_widths` widths each way.

    If `inner` has no width, the result is the wider range.
    """
    low, high = inner
    margin = max_widths * (high - low)
    if margin == 0:
        margin = np.inf
    return float(max(towards[0], low - margin)), float(min(towards[1], high + margin))
