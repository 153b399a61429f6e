"""Converting between users' pixel values and the two forms that ops take: uint8, and floats with white at 1.

On the host, each conversion is one compiled pass over the values, where PyTorch would take several.
"""

import numpy as np
import torch
from torch import Tensor

from ..base.compiled import compiled_without_gil
from ..base.devices import on_host
from .pixels import Range

_LEVEL_TOLERANCE = 1e-4  # how far a float may be from an 8-bit level, and still count as that level
_VALUES_AT_ONCE = 4096  # between the checks for a value that is no level

# The types that the kernels take. A float32 holds every value of each exactly.
_KERNEL_DTYPES = {
    torch.uint8: np.uint8,
    torch.int8: np.int8,
    torch.uint16: np.uint16,
    torch.int16: np.int16,
    torch.float32: np.float32,
}


def extremes(images: Tensor) -> tuple[float, float]:
    """Return the least and the greatest value, which are NaN if any value is. This waits for a device."""
    if _suits_kernels(images):
        values = images.numpy()
        return float(values.min()), float(values.max())
    lowest, highest = torch.stack(images.float().aminmax()).tolist()
    return lowest, highest


def to_levels(floats: Tensor) -> Tensor | None:
    """Convert …×C×H×W floats from 0 to 1 to uint8, or return None unless each is a whole number of 255ths."""
    floats = floats.float()
    if _suits_kernels(floats):
        values, flat_levels, levels = _flat_views(floats, torch.uint8)
        return levels if _round_to_levels(values, flat_levels) else None
    scaled = 255 * floats
    rounded = scaled.round().clamp(0, 255)
    rounding_error = (scaled - rounded).abs().max()
    return rounded.byte() if rounding_error < _LEVEL_TOLERANCE else None


def to_unit_floats(images: Tensor, value_range: Range) -> Tensor:
    """Rescale …×C×H×W images whose black and white are `value_range` to floats from 0 to 1.

    Floats that need no change are not copied.
    """
    black, white = value_range
    dtype = torch.float64 if images.dtype == torch.float64 else torch.float32
    if (black, white) == (0, 1):
        return images.to(dtype)
    if not _suits_kernels(images):
        return (images.to(dtype) - black) / (white - black)
    values, flat_floats, floats = _flat_views(images, dtype)
    _shift_and_divide(values, np.float32(black), np.float32(white - black), flat_floats)
    return floats


def from_unit_floats(floats: Tensor, value_range: Range, dtype: torch.dtype) -> Tensor:
    """Reverse `to_unit_floats`: rescale to `value_range`, and convert to `dtype`, rounding if need be."""
    black, white = value_range
    if dtype.is_floating_point:
        values = floats if (black, white) == (0, 1) else floats * (white - black) + black
        return values.to(dtype)
    limits = torch.iinfo(dtype)
    if not (_suits_kernels(floats) and dtype in _KERNEL_DTYPES):
        return (floats * (white - black) + black).round().clamp(limits.min, limits.max).to(dtype)
    flat_floats, flat_results, results = _flat_views(floats, dtype)
    parameters = np.array([white - black, black, limits.min, limits.max], np.float32)
    _scale_and_round(flat_floats, parameters, flat_results)
    return results


def _suits_kernels(images: Tensor) -> bool:
    """Return whether the images are in the host's memory, and of a type that the kernels take."""
    return images.dtype in _KERNEL_DTYPES and on_host(images)


def _flat_views(images: Tensor, dtype: torch.dtype) -> tuple[np.ndarray, np.ndarray, Tensor]:
    """Prepare to convert …×C×H×W images to `dtype`, in the order in which they lie in memory.

    Returns:
        The images' values as a flat array; a flat array for the results; and that array as a tensor of the
        images' shape. Images whose channels come last in memory keep that layout.
    """
    array = images.numpy()
    is_channels_last = not array.flags.c_contiguous and array.strides[-3] == array.itemsize
    if is_channels_last:
        array = array.swapaxes(-3, -2).swapaxes(-2, -1)
    results = np.empty(array.shape, _KERNEL_DTYPES[dtype])
    shaped = results.swapaxes(-1, -2).swapaxes(-2, -3) if is_channels_last else results
    return array.ravel(), results.ravel(), torch.from_numpy(shaped)


@compiled_without_gil
def _round_to_levels(floats: np.ndarray, out: np.ndarray) -> bool:
    """Write flat floats from 0 to 1 to `out` as uint8. Stop and return False if any is no whole 255th."""
    for start in range(0, len(floats), _VALUES_AT_ONCE):
        values = floats[start : start + _VALUES_AT_ONCE]
        levels = out[start:]
        misses = np.int32(0)
        for i in range(len(values)):
            scaled = np.float32(255) * values[i]
            level = min(max(np.rint(scaled), np.float32(0)), np.float32(255))
            levels[i] = np.int32(level)
            misses |= np.int32(abs(scaled - level) >= np.float32(_LEVEL_TOLERANCE))
        if misses:
            return False
    return True


@compiled_without_gil
def _shift_and_divide(values: np.ndarray, black: np.float32, span: np.float32, out: np.ndarray) -> None:
    """Write `(values - black) / span` to the flat float32 array `out`."""
    for i in range(len(values)):
        out[i] = (np.float32(values[i]) - black) / span


@compiled_without_gil
def _scale_and_round(floats: np.ndarray, parameters: np.ndarray, out: np.ndarray) -> None:
    """Write `floats * span + black`, rounded and clamped, to the flat integer array `out`.

    `parameters` has the span, black, and the least and the greatest value that `out` can hold.
    """
    span, black, lowest, highest = parameters
    for i in range(len(floats)):
        out[i] = np.int32(min(max(np.rint(floats[i] * span + black), lowest), highest))
