"""The primitive that filters an image with a small kernel, as blurs do."""

import math
from dataclasses import dataclass

import numpy as np

from ..base.sample import Size, size_of
from .primitive import ONE, Arguments, Integers, Primitive, Resample, Tensor, clipped, pixel_grid, shifted

LARGEST_SIDE, _LARGEST_GAIN = 31, 100  # the second keeps sums within 32 bits


@dataclass(frozen=True)
class Convolve(Primitive):
    """Filter each channel as `conv2d` does, with the border repeated. `kernels` is h×w or N×h×w."""

    kernels: np.ndarray

    floats = "any"

    def __post_init__(self) -> None:
        if any(side % 2 == 0 or side > LARGEST_SIDE for side in self.kernels.shape[-2:]):
            raise ValueError(f"a kernel's sides must be odd, and at most {LARGEST_SIDE}")
        if not np.abs(self.kernels).sum(axis=(-2, -1)).max() <= _LARGEST_GAIN:
            raise ValueError(f"a kernel's absolute weights must add up to at most {_LARGEST_GAIN}")

    def arguments(self, size: Size, resample: Resample) -> tuple[Integers, int, int]:
        """Where the image's kernel starts in the table, and its width and height."""
        width, height = size_of(self.kernels)
        return np.arange(0, self.kernels.size, width * height), width, height

    def table(self) -> np.ndarray:
        """Running totals are rounded, so that a kernel which adds up to 1 keeps a flat image as it is."""
        totals = self.kernels.reshape(-1, math.prod(size_of(self.kernels))).cumsum(axis=1, dtype=np.float64)
        return np.diff((totals * ONE).round(), prepend=0).ravel()

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        from ..base.devices import upload

        (starts, widths, heights), (height, width) = arguments.as_numpy[:3], images.shape[2:]
        kernels = np.zeros((heights.max(), widths.max(), len(images)), np.int32)  # each in the middle
        for n, (start, w, h) in enumerate(zip(arguments.table_starts + starts, widths, heights, strict=True)):
            top, left = (heights.max() - h) // 2, (widths.max() - w) // 2
            kernels[top : top + h, left : left + w, n] = arguments.tables[start : start + w * h].reshape(h, w)
        weights = upload(kernels, images.device)[..., None, None, None]
        (x, y), total = pixel_grid(images), images.new_zeros(images.shape)
        for down in range(heights.max()):
            rows = images[:, :, (y[:, 0] + down - heights.max() // 2).clamp(0, height - 1)]
            for across in np.flatnonzero(kernels[down].any(axis=1)).tolist():
                total += (
                    rows[..., (x + across - widths.max() // 2).clamp(0, width - 1)] * weights[down, across]
                )
        return clipped(shifted(total, 16), images)
