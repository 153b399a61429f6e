"""From stored pixels, which may be 16-bit, float, transparent or sideways, to the ones that ops take."""

from typing import NamedTuple

import cv2
import numpy as np

from ..base.errors import NoseError

Range = tuple[float, float]  # the values that become black and white

LEAST_FULL_16_BIT_PEAK = 1 << 14  # a uint16 image that stays below this may really be of 10 or 12 bits

_NO_DATA_FLOAT = 1e30  # floats beyond this mark missing data
_FAR_OUTSIDE = 0.5  # in widths of a range
_SAMPLE_SIDE = 128  # a sample of about this many rows and columns is enough, and far quicker

_BACKGROUNDS = (255, 0, 128)  # grey levels, in order of preference
_LEAST_VISIBLE_CONTRAST = 48  # grey levels
_NEGLIGIBLE_EDGE_SHARE = 0.005


class UprightSteps(NamedTuple):
    """The steps that turn stored pixels upright, in the order in which they are taken."""

    swap_axes: bool = False
    reverse_rows: bool = False
    reverse_columns: bool = False


_NO_STEPS = UprightSteps()
_STEPS_BY_ORIENTATION = {
    2: UprightSteps(reverse_columns=True),
    3: UprightSteps(reverse_rows=True, reverse_columns=True),
    4: UprightSteps(reverse_rows=True),
    5: UprightSteps(swap_axes=True),
    6: UprightSteps(swap_axes=True, reverse_columns=True),
    7: UprightSteps(swap_axes=True, reverse_rows=True, reverse_columns=True),
    8: UprightSteps(swap_axes=True, reverse_rows=True),
}


def upright_steps(orientation: int) -> UprightSteps:
    """Return the transpose and flips that turn an image upright, for an EXIF orientation from 1 to 8."""
    return _STEPS_BY_ORIENTATION.get(orientation, _NO_STEPS)


def turn_upright(image: np.ndarray, orientation: int) -> np.ndarray:
    """Return a contiguous image, turned as an EXIF orientation asks."""
    steps = upright_steps(orientation)
    if steps.swap_axes:
        image = image.swapaxes(0, 1)
    if steps.reverse_rows:
        image = image[::-1]
    if steps.reverse_columns:
        image = image[:, ::-1]
    return np.ascontiguousarray(image)


def as_floats(image: np.ndarray) -> np.ndarray:
    """Convert to float32 if the values have up to 16 bits, and to float64 otherwise."""
    return image.astype(np.float32 if image.itemsize <= 2 else np.float64)


def full_scale(dtype: np.dtype) -> int:
    """Return the value that stands for white, or for opaque, in this type."""
    return 1 if dtype.kind == "f" else np.iinfo(dtype).max


def to_8_bits(image: np.ndarray, value_range: Range) -> np.ndarray:
    """Scale an image to uint8, given its (black, white) values. Others are clipped, and NaN becomes black."""
    black, white = value_range
    levels = (as_floats(image).clip(black, white) - black) * (255 / (white - black))
    return np.nan_to_num(levels, copy=False).round().astype(np.uint8)


def evident_range(image: np.ndarray, fix: str) -> Range:
    """Return an image's (black, white) values if they are plain: 0 to 1 for floats, or all of 16 bits.

    Otherwise raise a `NoseError` that ends with the advice `fix`.
    """
    lowest = np.nanmin(image)
    highest = np.nanmax(image)
    if image.dtype.kind == "f" and 0 <= lowest <= highest <= 1:
        return 0, 1
    is_uint16 = image.dtype.kind == "u" and image.itemsize == 2  # in either byte order
    if is_uint16 and (highest >= LEAST_FULL_16_BIT_PEAK or highest == 0):
        return 0, 65535
    raise NoseError(
        f"its {image.dtype.name} values run from {lowest:g} to {highest:g}, so white is unknown; {fix}"
    )


def has_data(image: np.ndarray) -> np.ndarray:
    """Return a flag for each pixel value that is a measurement, and not a mark for missing data.

    The marks are NaN, infinity, the limits of the dtype, and a lowest value such as 0 or −9999 that lies
    far below all others.
    """
    if image.dtype.kind == "f":
        is_at_limit = np.abs(image) > np.float32(_NO_DATA_FLOAT)  # which float16 cannot hold
    else:
        limits = np.iinfo(image.dtype)
        is_at_limit = image == limits.max
        if limits.min != 0:
            is_at_limit |= image == limits.min
    is_data = np.isfinite(image) & ~is_at_limit

    values = image[is_data]
    if values.size and _lowest_is_a_fill_value(values):
        is_data &= image != values.min()
    return is_data


def _lowest_is_a_fill_value(values: np.ndarray) -> bool:
    """Return whether the lowest pixel value looks like a mark for missing data, such as −9999.

    It does if it is 0 or less, and further from the other values than those are spread.
    """
    lowest = values.min()
    if lowest > 0:
        return False
    others = values[values > lowest]
    if not others.size:
        return False
    gap = float(others.min()) - float(lowest)
    spread = float(others.max()) - float(others.min())
    return gap > spread > 0


def require_near_range(image: np.ndarray, value_range: Range) -> None:
    """Refuse an image whose values lie so far from (black, white) that it would become plain white or black.

    Such an image is probably in other units than the training images, from which `value_range` came.
    """
    step = max(1, min(image.shape[:2]) // _SAMPLE_SIDE)
    sample = image[::step, ::step]
    values = sample[has_data(sample)]
    if not values.size:
        return
    black, white = value_range
    is_wide_range = white - black > 16
    is_scaled_to_1 = is_wide_range and image.dtype.kind == "f" and 0 <= values.min() < values.max() <= 1
    if is_scaled_to_1 or _is_far_too_bright(values, value_range) or _is_far_too_dark(values, value_range):
        raise NoseError(
            f"its values run from {values.min():g} to {values.max():g}, far outside the run's range of "
            f"{black:g} to {white:g}. Scale it as the training images are. To clip such images instead, "
            "train with --set data.clip=true"
        )


def _is_far_too_bright(values: np.ndarray, value_range: Range) -> bool:
    """Return whether most of the values that are not black, and over 1% of all, lie far above white."""
    black, white = value_range
    lit = values[values > black]  # so that a black background does not outweigh the subject
    far_above = white + _FAR_OUTSIDE * (white - black)
    return bool((lit > far_above).sum() > max(lit.size / 2, values.size / 100))


def _is_far_too_dark(values: np.ndarray, value_range: Range) -> bool:
    """Return whether all the values lie far below black. An image of zeros is accepted."""
    black, white = value_range
    far_below = black - _FAR_OUTSIDE * (white - black)
    if black > 0:  # unsigned values end at 0, so they could never fall below a negative limit
        far_below = max(far_below, black / 2)
    return bool(values.any() and values.max() < far_below)


def composite_on_background(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Lay H×W×C uint8 colours on white, or on black or grey if white would hide the edges of the drawing."""
    is_opaque = alpha.min() == 255
    if is_opaque or not alpha.any():  # some writers leave a fourth channel at 0
        return colours
    opacity = alpha / np.float32(255)
    background = _most_contrasting_background(colours, opacity)
    blended = background + (colours - np.float32(background)) * opacity[..., None]
    return blended.round().astype(np.uint8)


def _most_contrasting_background(colours: np.ndarray, opacity: np.ndarray) -> int:
    """Choose the grey level to put behind a transparent image: the one that hides the least of its outline.

    `colours` is H×W×C uint8, and `opacity` is H×W, from 0 to 1. Ties go to white, then black, then grey.
    """
    least_opacity_nearby = cv2.erode(opacity, np.ones((3, 3), np.uint8))
    edge_strength = opacity * (1 - least_opacity_nearby)
    is_edge = edge_strength > 0
    edge_weights = edge_strength[is_edge]
    edge_colours = colours[is_edge].astype(np.int16)

    hidden_weights = []
    for background in _BACKGROUNDS:
        contrast = np.abs(edge_colours - background).max(axis=1)
        hidden_weights.append(edge_weights[contrast < _LEAST_VISIBLE_CONTRAST].sum())
    negligible = _NEGLIGIBLE_EDGE_SHARE * edge_weights.sum()
    return _BACKGROUNDS[np.maximum(hidden_weights, negligible).argmin()]
