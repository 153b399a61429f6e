"""The primitive that filters an image with a small kernel, as blurs do."""

from dataclasses import dataclass

import numpy as np

from ..base.sample import Size
from .primitive import ONE, Arguments, Integers, Primitive, Resample, Tensor, pixel_grid

_LARGEST_SIDE, _LARGEST_GAIN = 31, 100  # the second keeps sums within 32 bits


@dataclass(frozen=True)
class Convolve(Primitive):
    """Filter each channel as `conv2d` does, with the border repeated. `kernels` is k×k or N×k×k."""

    kernels: np.ndarray

    def __post_init__(self) -> None:
        *_, height, width = self.kernels.shape
        if height != width or width % 2 == 0 or width > _LARGEST_SIDE:
            raise ValueError(f"a kernel must be square, with an odd side of at most {_LARGEST_SIDE}")
        if not np.abs(self.kernels).sum(axis=(-2, -1)).max() <= _LARGEST_GAIN:
            raise ValueError(f"a kernel's absolute weights must add up to at most {_LARGEST_GAIN}")

    def arguments(self, size: Size, resample: Resample) -> tuple[Integers, int]:
        """Where the image's kernel starts in the table, and its side."""
        side = self.kernels.shape[-1]
        return np.arange(0, self.kernels.size, side * side), side

    def table(self) -> np.ndarray:
        """Running totals are rounded, so that a kernel which adds up to 1 keeps a flat image as it is."""
        totals = self.kernels.reshape(-1, self.kernels.shape[-1] ** 2).cumsum(axis=1, dtype=np.float64)
        return np.diff((totals * ONE).round(), prepend=0).ravel()

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        from ..base.devices import upload

        (starts, sides), (height, width) = arguments.as_numpy[:2], images.shape[2:]
        largest = int(sides.max())
        padded = [
            np.pad(arguments.tables[start : start + side * side].reshape(side, side), (largest - side) // 2)
            for start, side in zip(arguments.table_starts + starts, sides, strict=True)
        ]
        weights = upload(np.stack(padded, axis=-1).astype(np.int32), images.device)[..., None, None, None]
        (x, y), total = pixel_grid(images), images.new_full(images.shape, ONE // 2)
        for down in range(largest):
            rows = images[:, :, (y[:, 0] + down - largest // 2).clamp(0, height - 1)]
            for across in range(largest):
                total += rows[..., (x + across - largest // 2).clamp(0, width - 1)] * weights[down, across]
        return (total >> 16).clamp(0, 255)
