"""The primitive that loses what JPEG loses: it rounds the cosine transform of each block of 8×8 pixels."""

from dataclasses import dataclass

import numpy as np

from .colour import LUMA_BLUE, LUMA_GREEN, LUMA_RED
from .primitive import HALF, ONE, Arguments, Primitive, Tensor, shift_right

# The quantisation steps that the JPEG standard suggests (ITU-T T.81, annex K).
_LUMA_STEPS = [
    [16, 11, 10, 16, 24, 40, 51, 61],
    [12, 12, 14, 19, 26, 58, 60, 55],
    [14, 13, 16, 24, 40, 57, 69, 56],
    [14, 17, 22, 29, 51, 87, 80, 62],
    [18, 22, 37, 56, 68, 109, 103, 77],
    [24, 35, 55, 64, 81, 104, 113, 92],
    [49, 64, 78, 87, 103, 121, 120, 101],
    [72, 92, 95, 98, 112, 100, 103, 99],
]
_CHROMA_STEPS = np.full((8, 8), 99)
_CHROMA_STEPS[:4, :4] = [[17, 18, 24, 47], [18, 21, 26, 66], [24, 26, 56, 99], [47, 66, 99, 99]]
_STANDARD_STEPS = np.array([_LUMA_STEPS, _CHROMA_STEPS, _CHROMA_STEPS])

# The orthonormal basis of the cosine transform, with a row for each frequency, in 4,096ths.
_COSINES = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8)
_NORMS = np.array([8**0.5, 2, 2, 2, 2, 2, 2, 2])
_DCT_BASIS = 4096 * (_COSINES / _NORMS[:, None])

# Where each part of the table starts. Steps and their reciprocals have a block for each of three channels.
BASIS = 0
TRANSPOSED = BASIS + 64
STEPS = TRANSPOSED + 64
RECIPROCALS = STEPS + 3 * 64
TABLE_LENGTH = RECIPROCALS + 3 * 64

# The sizes of the coefficients between RGB and YCbCr, in 65,536ths. Cb from blue and Cr from red are `HALF`.
CB_FROM_RED = 11059
CB_FROM_GREEN = 21709
CR_FROM_GREEN = 27439
CR_FROM_BLUE = 5329
RED_FROM_CR = 91881
GREEN_FROM_CB = 22554
GREEN_FROM_CR = 46802
BLUE_FROM_CB = 116130


@dataclass(frozen=True)
class Jpeg(Primitive):
    """The loss from saving as a JPEG of this quality, from 1 to 100, with the colours at full resolution."""

    quality: int

    def table(self) -> np.ndarray:
        """Return the constants that JPEG compression at this quality needs, as one flat array of 8×8 blocks.

        They are the DCT's basis and its transpose, in 4,096ths; the quantisation steps of Y, Cb and Cr; and
        the reciprocals of those steps, in 65,536ths.
        """
        # The quality scales the standard's steps as it does in libjpeg.
        percent = 5000 // self.quality if self.quality < 50 else 200 - 2 * self.quality
        steps = ((_STANDARD_STEPS * percent + 50) // 100).clip(1, 255)
        return np.concatenate([_DCT_BASIS, _DCT_BASIS.T, steps, ONE / steps], axis=None).round()

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        """Give K×3×H×W integer images JPEG's artefacts: quantise the DCT of each 8×8 block of Y, Cb and Cr.

        Each image's table, in `arguments`, holds eight 8×8 matrices: the DCT's basis and its transpose, in
        4,096ths; three channels' quantisation steps; and their reciprocals, in 65,536ths. Each product drops
        fixed-point bits, so as to stay within int32.
        """
        from ..base.devices import upload

        table = upload(arguments.from_tables(0, TABLE_LENGTH).astype(np.int32), images.device)
        matrices = table.view(-1, 8, 1, 1, 8, 8)  # eight for each image, to broadcast over its blocks
        basis, transposed, steps, reciprocals = matrices.split([1, 1, 3, 3], dim=1)

        planes = _to_ycbcr(_pad_to_whole_blocks(images))
        blocks = planes.unflatten(3, (-1, 8)).unflatten(2, (-1, 8)).transpose(3, 4)  # K×3×rows×columns×8×8
        coefficients = _matmul(_matmul(basis, blocks, 8), transposed, 12)  # in 16ths
        quantised = shift_right(coefficients * reciprocals, 20) * steps
        blocks = _matmul(_matmul(transposed, quantised, 8), basis, 16)
        planes = blocks.transpose(3, 4).reshape(planes.shape)

        height, width = images.shape[2:]
        return _to_rgb(planes[..., :height, :width])


def _pad_to_whole_blocks(images: Tensor) -> Tensor:
    """Repeat the last row and column until each side is a multiple of 8."""
    import torch

    height, width = images.shape[2:]
    rows = torch.arange(height + -height % 8, device=images.device).clamp(max=height - 1)
    columns = torch.arange(width + -width % 8, device=images.device).clamp(max=width - 1)
    return images[:, :, rows][..., columns]


def _to_ycbcr(images: Tensor) -> Tensor:
    """Convert RGB to YCbCr, with all three channels centred on 0."""
    import torch

    red, green, blue = images.unbind(1)
    luma = LUMA_RED * red + LUMA_GREEN * green + LUMA_BLUE * blue - 128 * ONE
    cb = HALF * blue - CB_FROM_RED * red - CB_FROM_GREEN * green
    cr = HALF * red - CR_FROM_GREEN * green - CR_FROM_BLUE * blue
    return shift_right(torch.stack([luma, cb, cr], dim=1), 16)


def _to_rgb(planes: Tensor) -> Tensor:
    """Convert YCbCr that is centred on 0 to RGB from 0 to 255."""
    import torch

    luma, cb, cr = planes.unbind(1)
    red = RED_FROM_CR * cr
    green = -GREEN_FROM_CB * cb - GREEN_FROM_CR * cr
    blue = BLUE_FROM_CB * cb
    differences_from_luma = shift_right(torch.stack([red, green, blue], dim=1), 16)
    return (luma[:, None] + 128 + differences_from_luma).clamp(0, 255)


def _matmul(left: Tensor, right: Tensor, bits: int) -> Tensor:
    """Multiply batches of 8×8 fixed-point matrices, and divide the product by 2 ** `bits`, rounding.

    The product is spelt out, since no GPU multiplies matrices of integers.
    """
    total = left[..., 0, None] * right[..., None, 0, :]
    for k in range(1, 8):
        total = total + left[..., k, None] * right[..., None, k, :]
    return shift_right(total, bits)
