"""From stored pixels, which may be 16-bit, float, transparent or sideways, to the ones that ops take."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np

from ..base.errors import NoseError

Range = tuple[float, float]  # the values that become black and white

_STRAY_IMAGES = 0.01  # the share, at each end, that may be far from the rest
# How far stray images, and then stray pixels, can widen a range at each end, in widths of it.
_IMAGES_MARGIN, _PIXELS_MARGIN = 3, 0.25
_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_BACKGROUNDS, _HARD_TO_SEE, _LITTLE = (255, 0, 128), 48, 0.005
_FAR_OUTSIDE = 0.5  # widths of a range

# By EXIF orientation: whether to swap the axes, then whether to reverse the rows and the columns.
TO_UPRIGHT = {
    2: (0, 0, 1),
    3: (0, 1, 1),
    4: (0, 1, 0),
    5: (1, 0, 0),
    6: (1, 0, 1),
    7: (1, 1, 1),
    8: (1, 1, 0),
}


class Extent(NamedTuple):
    """The values in one deep image."""

    least: float
    low: float  # these two leave out hot and dead pixels, and marks for missing data
    high: float
    most: float

    @classmethod
    def of(cls, image: np.ndarray) -> Self | None:
        values = _as_floats(image)
        finite = np.isfinite(values)
        if not finite.any():
            return None
        least, most = float(values[finite].min()), float(values[finite].max())
        data = finite & ~_marks_no_data(image, finite)
        # A pixel counts only as far as one of its neighbours bears it out.
        low, high = -_highest_borne_out(-values, data), _highest_borne_out(values, data)
        return cls(least, low, high, most) if low <= high else cls(least, least, most, most)


def _marks_no_data(image: np.ndarray, finite: np.ndarray) -> np.ndarray:
    """Where it has its type's limits, or a lowest value such as 0 or −9999 that lies far below all others."""
    if image.dtype.kind == "f":
        marks = np.abs(image) > 1e30
    else:
        limits = np.iinfo(image.dtype)
        marks = (image == limits.max) | ((image == limits.min) & (image != 0))
    rest = image[finite & ~marks]
    if rest.size and (lowest := rest.min()) <= 0 and (others := rest[rest > lowest]).size:
        gap, width = float(others.min()) - float(lowest), float(others.max()) - float(others.min())
        marks |= (image == lowest) & (gap > width > 0)
    return marks


def _highest_borne_out(values: np.ndarray, data: np.ndarray) -> float:
    values = np.where(data, values, -np.inf)
    return float(np.minimum(values, np.atleast_3d(cv2.dilate(values, _NEIGHBOURS))).max())


def range_of(extents: Sequence[Extent]) -> Range:
    """From the least value of a set to its greatest, unless a few stray ones would leave the rest flat."""
    least, lows, highs, most = np.transpose(extents)
    usual = (
        np.quantile(lows, _STRAY_IMAGES, method="lower"),
        np.quantile(highs, 1 - _STRAY_IMAGES, method="higher"),
    )
    every_image = _widened(usual, (lows.min(), highs.max()), _IMAGES_MARGIN)
    black, white = _widened(every_image, (least.min(), most.max()), _PIXELS_MARGIN)
    return black, white if white > black else black + max(1, abs(black))


def _widened(inner: Range, outer: Range, widths: float) -> Range:
    margin = widths * (inner[1] - inner[0]) or np.inf
    return float(max(outer[0], inner[0] - margin)), float(min(outer[1], inner[1] + margin))


def to_8_bits(image: np.ndarray, value_range: Range) -> np.ndarray:
    """What lies outside the range is clipped, and NaN is black."""
    black, white = value_range
    levels = (_as_floats(image).clip(black, white) - black) * (255 / (white - black))
    return np.nan_to_num(levels, copy=False).round().astype(np.uint8)


def require_near_range(image: np.ndarray, value_range: Range) -> None:
    """Refuse an image in other units than the range's, which would come out as plain white or black."""
    black, white = value_range
    margin = _FAR_OUTSIDE * (white - black)
    step = max(1, min(image.shape[:2]) // 128)  # a sample is enough, and far quicker
    sample = image[::step, ::step]
    finite = np.isfinite(sample)
    values = sample[finite & ~_marks_no_data(sample, finite)]
    if not values.size:
        return
    lit = values[values > black]  # so that a black background does not outweigh the subject
    too_bright = (lit > white + margin).sum() > max(lit.size / 2, values.size / 100)
    far_below = max(black - margin, black / 2) if black > 0 else black - margin  # unsigned values end at 0
    too_dark = values.any() and values.max() < far_below
    is_scaled_to_1 = image.dtype.kind == "f" and white - black > 16 and 0 <= values.min() < values.max() <= 1
    if too_bright or too_dark or is_scaled_to_1:
        raise NoseError(
            f"its values run from {values.min():g} to {values.max():g}, far outside the run's range of "
            f"{black:g} to {white:g}. Scale it as the training images are. To clip such images instead, "
            "train with --set data.clip=true"
        )


def turn_upright(image: np.ndarray, orientation: int) -> np.ndarray:
    if orientation not in TO_UPRIGHT:
        return np.ascontiguousarray(image)
    swap, reverse_rows, reverse_columns = TO_UPRIGHT[orientation]
    image = image.swapaxes(0, 1) if swap else image
    return np.ascontiguousarray(image[:: -1 if reverse_rows else 1, :: -1 if reverse_columns else 1])


def _as_floats(image: np.ndarray) -> np.ndarray:
    return image.astype(np.float32 if image.itemsize <= 2 else np.float64)


def evident_range(image: np.ndarray, fix: str) -> Range:
    """For a deep image that comes with no range: its type's, if it plainly uses that."""
    least, most = np.nanmin(image), np.nanmax(image)
    if image.dtype.kind == "f" and 0 <= least <= most <= 1:
        return 0, 1
    if image.dtype.kind == "u" and image.itemsize == 2 and (most >= 1 << 14 or not most):
        return 0, 65535
    raise NoseError(
        f"its {image.dtype.name} values run from {least:g} to {most:g}, so white is unknown; {fix}"
    )


def flatten(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """H×W×C uint8, laid on white, or on black or grey if white would hide the edges of what is drawn."""
    if alpha.min() == 255 or not alpha.any():  # some writers leave a fourth channel at 0
        return colours
    opacity = alpha / np.float32(255)
    edges = opacity * (1 - cv2.erode(opacity, np.ones((3, 3), np.uint8)))
    weights, ink = edges[edges > 0], colours[edges > 0].astype(np.int16)
    hidden = [weights[np.abs(ink - level).max(axis=1) < _HARD_TO_SEE].sum() for level in _BACKGROUNDS]
    background = _BACKGROUNDS[np.maximum(hidden, _LITTLE * weights.sum()).argmin()]
    return (background + (colours - np.float32(background)) * opacity[..., None]).round().astype(np.uint8)
