"""From deep or transparent pixels to the opaque 8-bit ones that ops take."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np

from ..errors import NoseError

Range = tuple[float, float]  # the values that become black and white

_STRAY_PIXELS, _STRAY_IMAGES = 0.001, 0.01  # the shares, at each end, that may be far from the rest
_MARGIN = 0.25  # of the range without them, which is as far as they can widen it
_BACKGROUNDS, _HARD_TO_SEE, _LITTLE = (255, 0, 128), 48, 0.02


class Extent(NamedTuple):
    """The values in one deep image."""

    least: float
    low: float  # these two leave out stray pixels
    high: float
    most: float

    @classmethod
    def of(cls, image: np.ndarray) -> Self | None:
        values = image[np.isfinite(image)]
        if not values.size:
            return None
        # A type's own limits usually mark dead pixels, or places with no data.
        limits = np.finfo(values.dtype) if values.dtype.kind == "f" else np.iinfo(values.dtype)
        usual = values[(values < limits.max) & ((values > limits.min) | (values == 0))]
        low, high = np.quantile(
            usual if usual.size else values, (_STRAY_PIXELS, 1 - _STRAY_PIXELS), method="nearest"
        )
        return cls(*map(float, (values.min(), low, high, values.max())))


def range_of(extents: Sequence[Extent]) -> Range:
    """From the least value of a set to its greatest, unless a few stray ones would leave the rest flat."""
    least, lows, highs, most = np.transpose(extents)
    low = np.quantile(lows, _STRAY_IMAGES, method="lower")
    high = np.quantile(highs, 1 - _STRAY_IMAGES, method="higher")
    margin = _MARGIN * (high - low) or np.inf
    black, white = float(max(least.min(), low - margin)), float(min(most.max(), high + margin))
    return black, white if white > black else black + max(1, abs(black))


def to_8_bits(image: np.ndarray, value_range: Range) -> np.ndarray:
    """What lies outside the range is clipped, and NaN is black."""
    black, white = value_range
    values = image.astype(np.float32 if image.itemsize <= 2 else np.float64)
    levels = (values.clip(black, white) - black) * (255 / (white - black))
    return np.nan_to_num(levels, copy=False).round().astype(np.uint8)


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
