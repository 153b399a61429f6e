"""The primitive that filters an image with a small kernel, as blurs do."""

from dataclasses import dataclass

import numpy as np

from ..base.sample import Size, size_of
from .primitive import (
    ONE,
    Arguments,
    Integers,
    Primitive,
    Resample,
    Tensor,
    clamp_to_range,
    pixel_grid,
    shift_right,
)

LARGEST_SIDE = 31
_LARGEST_GAIN = 100  # which keeps sums within 32 bits


@dataclass(frozen=True)
class Convolve(Primitive):
    """A filter on each channel, as `conv2d` applies it, with the border repeated."""

    kernels: np.ndarray  # h×w for all images, or N×h×w

    floats = "any"

    def __post_init__(self) -> None:
        """Refuse filter kernels that have no centre, are too large, or whose sums could overflow."""
        if any(side % 2 == 0 or side > LARGEST_SIDE for side in self.kernels.shape[-2:]):
            raise ValueError(f"a kernel's sides must be odd, and at most {LARGEST_SIDE}")
        gain = np.abs(self.kernels).sum(axis=(-2, -1)).max()
        if not gain <= _LARGEST_GAIN:  # Written so, it also refuses NaN.
            raise ValueError(f"a kernel's absolute weights must add up to at most {_LARGEST_GAIN}")

    def arguments(self, size: Size, resample: Resample) -> tuple[Integers, int, int]:
        """Return the offset of each image's kernel in the flat weights of `table()`, and its size."""
        width, height = size_of(self.kernels)
        starts = np.arange(0, self.kernels.size, width * height)
        return starts, width, height

    def table(self) -> np.ndarray:
        """Return the weights of all the filter kernels as one flat array, in 65,536ths.

        Running totals are rounded, so that a kernel which adds up to 1 keeps a flat image as it is.
        """
        width, height = size_of(self.kernels)
        totals = self.kernels.reshape(-1, width * height).cumsum(axis=1, dtype=np.float64)
        weights = (totals * ONE).round()
        weights[:, 1:] -= weights[:, :-1].copy()
        return weights.ravel()

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        """Filter each of K×C×H×W images with its own kernel, with the border repeated, and clamp the result.

        `arguments` holds the kernels, whose weights are in 65,536ths. The filter is a sum of shifted images.
        """
        from ..base.devices import upload

        kernels = _stack_kernels(arguments)
        kernel_height, kernel_width, _ = kernels.shape
        weights = upload(kernels, images.device)[..., None, None, None]
        height, width = images.shape[2:]
        x, y = pixel_grid(images)
        total = images.new_zeros(images.shape)
        for kernel_row in range(kernel_height):
            rows = (y[:, 0] + kernel_row - kernel_height // 2).clamp(0, height - 1)
            shifted_images = images[:, :, rows]
            nonzero_columns = np.flatnonzero(kernels[kernel_row].any(axis=1))
            for kernel_column in nonzero_columns.tolist():
                columns = (x + kernel_column - kernel_width // 2).clamp(0, width - 1)
                total += shifted_images[..., columns] * weights[kernel_row, kernel_column]
        return clamp_to_range(shift_right(total, 16), images)


def _stack_kernels(arguments: Arguments) -> np.ndarray:
    """Return the K images' filter kernels as h×w×K, each centred in the largest size and padded with zeros.

    The weights lie flat in `arguments.tables`. Each image's first three arguments are its kernel's offset
    from that image's table start, and the kernel's width and height.
    """
    offsets, widths, heights = arguments.as_numpy[:3]
    starts = arguments.table_starts + offsets
    kernels = np.zeros((heights.max(), widths.max(), len(starts)), np.int32)
    for index, (start, width, height) in enumerate(zip(starts, widths, heights, strict=True)):
        top = (heights.max() - height) // 2
        left = (widths.max() - width) // 2
        kernel = arguments.tables[start : start + width * height].reshape(height, width)
        kernels[top : top + height, left : left + width, index] = kernel
    return kernels
