"""Which values are black and white in a user's arrays and tensors, and how those become 8 bits."""

import math

import numpy as np
import torch
from torch import Tensor

from ..base.errors import NoseError, blame_row
from ..base.sample import describe
from .images import scale_by_settings
from .pixels import LEAST_FULL_16_BIT_PEAK, Range
from .scaling import extremes, to_levels
from .settings import TOP_BITS, ImageSettings

_OVERSHOOT = 0.25  # bicubic resizing leaves 0..1 by a little, and normalising by far more
_WHITE_BY_DTYPE = {torch.uint8: 255, torch.uint16: 65535}
_NO_NORMALIZE_HINT = "Normalising comes after augmenting, so leave out Normalize()"


def value_ranges(tensors: list[Tensor], given: Range | None) -> list[Range]:
    """Return the values of black and white for each tensor: `given`, or else those that its dtype implies.

    If there are several tensors, an error says which image of the batch is at fault.
    """
    if len(tensors) == 1:
        return [_value_range(tensors[0], given)]
    ranges = []
    for row, tensor in enumerate(tensors):
        with blame_row(row):
            ranges.append(_value_range(tensor, given))
    return ranges


def _value_range(images: Tensor, given: Range | None) -> Range:
    """Return the pixel values of black and white: `given`, or else those that the images' dtype implies.

    NaN, infinity, and values whose range cannot be told are refused. For floats, this waits for their device.
    """
    if not images.is_floating_point():
        if given:
            return given
        if images.dtype in _WHITE_BY_DTYPE:
            return 0, _WHITE_BY_DTYPE[images.dtype]

    lowest, highest = extremes(images)
    if not math.isfinite(lowest + highest):
        raise NoseError("an image holds NaN or infinity, which would spread; fill those values in first")
    if given:
        return given
    if images.is_floating_point() and _is_near_unit_range(lowest, highest):
        return 0, 1
    raise NoseError(
        f"an image must be uint8, uint16, or floats from 0 to 1, not {describe(images)} with values from "
        f"{lowest:.3g} to {highest:.3g}. {_NO_NORMALIZE_HINT}; "
        "for other units, pass value_range=(black, white)"
    )


def _is_near_unit_range(lowest: float, highest: float) -> bool:
    """Return whether pixel values with these extremes run from 0 to 1, allowing for resizing's overshoot."""
    return -_OVERSHOOT <= lowest <= highest <= 1 + _OVERSHOOT


def require_full_16_bits(tensors: list[Tensor]) -> None:
    """Refuse uint16 images that are so dark that they may really be of 10 or 12 bits."""
    peak = max(extremes(tensor)[1] for tensor in tensors)
    if 0 < peak < LEAST_FULL_16_BIT_PEAK:
        raise NoseError(
            "these uint16 images stay far below 65535, so white is unknown. Pass it to Augment, "
            "as value_range=(0, 4095) for 12 bits, or value_range=(0, 65535) if they are just dark"
        )


def as_levels(tensors: list[Tensor], ranges: list[Range]) -> list[Tensor] | None:
    """Return the tensors as uint8 if that holds them exactly, as it does what `ToTensor()` makes; or None.

    `ranges` has each one's values of black and white.
    """
    results = []
    for tensor, value_range in zip(tensors, ranges, strict=True):
        if tensor.dtype == torch.uint8 and tuple(value_range) == (0, 255):
            results.append(tensor)
            continue
        if not tensor.is_floating_point() or value_range != (0, 1):
            return None
        levels = to_levels(tensor)
        if levels is None:
            return None
        results.append(levels)
    return results


def reduce_to_8_bits(array: np.ndarray, settings: ImageSettings, original: object) -> np.ndarray:
    """Scale an image's float or high-bit-depth pixels to uint8, or raise a `NoseError` if white is unknown.

    Args:
        array: The pixels.
        settings: Their `range` gives the values of black and white that training used, if any.
        original: The user's image that `array` came from, for the error.
    """
    is_unit_floats = array.dtype.kind == "f" and _is_near_unit_range(array.min(), array.max())
    if isinstance(settings.range, tuple):
        # A run's own range holds, but not for floats that were plainly scaled down from it.
        _, white = settings.range
        was_scaled_down = is_unit_floats and white > 2
        if not was_scaled_down:
            return scale_by_settings(array, settings)
    if is_unit_floats:
        return (array.clip(0, 1) * 255).round().astype(np.uint8)
    if array.dtype == np.uint16:
        if settings.range == TOP_BITS:
            return (array >> 8).astype(np.uint8)  # the top 8 of the 16 bits
        fix = "pass floats from 0 to 1, scaled alike for the whole set"
        return scale_by_settings(array, settings, fix=fix)
    raise NoseError(
        f"an image must be uint8, or floats from 0 to 1, not {describe(original)} with values from "
        f"{array.min():.3g} to {array.max():.3g}. {_NO_NORMALIZE_HINT}"
    )
