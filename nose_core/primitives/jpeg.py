"""The primitive that loses what JPEG loses: it rounds the cosine transform of each block of 8×8 pixels."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from .primitive import ONE, Arguments, Primitive, Tensor, shifted

# The steps that the JPEG standard suggests (ITU-T T.81, annex K), for luma and for chroma.
_STEPS = np.full((2, 8, 8), 99)
_STEPS[0] = [
    [16, 11, 10, 16, 24, 40, 51, 61],
    [12, 12, 14, 19, 26, 58, 60, 55],
    [14, 13, 16, 24, 40, 57, 69, 56],
    [14, 17, 22, 29, 51, 87, 80, 62],
    [18, 22, 37, 56, 68, 109, 103, 77],
    [24, 35, 55, 64, 81, 104, 113, 92],
    [49, 64, 78, 87, 103, 121, 120, 101],
    [72, 92, 95, 98, 112, 100, 103, 99],
]
_STEPS[1, :4, :4] = [[17, 18, 24, 47], [18, 21, 26, 66], [24, 26, 56, 99], [47, 66, 99, 99]]
_COSINES = np.cos(np.outer(range(8), np.arange(0.5, 8)) * np.pi / 8) / np.c_[[8**0.5, *[2] * 7]]
# Where each part of the table starts. Steps and their reciprocals have a block for each of three channels.
BASIS, TRANSPOSED, STEPS, RECIPROCALS, LENGTH = 0, 64, 128, 320, 512


@dataclass(frozen=True)
class Jpeg(Primitive):
    """As saving at this quality, from 1 to 100, with the colours at full resolution."""

    quality: int

    def table(self) -> np.ndarray:
        percent = 5000 // self.quality if self.quality < 50 else 200 - 2 * self.quality
        steps = ((_STEPS[[0, 1, 1]] * percent + 50) // 100).clip(1, 255)
        return np.concatenate([4096 * _COSINES, 4096 * _COSINES.T, steps, ONE / steps], axis=None).round()

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        import torch

        from ..base.devices import upload

        table = upload(arguments.from_tables(0, LENGTH).astype(np.int32), images.device)
        basis, transposed, steps, reciprocals = table.view(-1, 8, 1, 1, 8, 8).split([1, 1, 3, 3], dim=1)
        height, width = images.shape[2:]
        rows, columns = (
            torch.arange(side + -side % 8, device=images.device).clamp(max=side - 1)
            for side in (height, width)
        )
        red, green, blue = images[:, :, rows][..., columns].unbind(1)
        luma = 19595 * red + 38470 * green + 7471 * blue - 128 * ONE
        blueness = 32768 * blue - 11059 * red - 21709 * green
        redness = 32768 * red - 27439 * green - 5329 * blue
        planes = shifted(torch.stack([luma, blueness, redness], dim=1), 16)

        blocks = planes.unflatten(3, (-1, 8)).unflatten(2, (-1, 8)).transpose(3, 4)
        sixteenths = _product(_product(basis, blocks, 8), transposed, 12)
        kept = shifted(sixteenths * reciprocals, 20) * steps
        blocks = _product(_product(transposed, kept, 8), basis, 16)

        luma, blueness, redness = blocks.transpose(3, 4).reshape(planes.shape)[..., :height, :width].unbind(1)
        tints = torch.stack([91881 * redness, -22554 * blueness - 46802 * redness, 116130 * blueness], dim=1)
        return (luma[:, None] + 128 + shifted(tints, 16)).clamp(0, 255)


def _product(left: Tensor, right: Tensor, bits: int) -> Tensor:
    """Of 8×8 matrices, spelt out since no GPU multiplies matrices of integers."""
    return shifted(reduce(add, (left[..., n, None] * right[..., None, n, :] for n in range(8))), bits)
