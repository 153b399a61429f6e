"""Primitives that change colours. They round as Pillow does, which published policies were tuned on."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..base.sample import Size
from .primitive import (
    ONE,
    Arguments,
    Floats,
    Integers,
    Primitive,
    Resample,
    Tensor,
    as_channels,
    clamp_to_range,
    shift_right,
)

# The weights of grey: 0.299, 0.587 and 0.114, in 65,536ths.
LUMA_RED = 19595
LUMA_GREEN = 38470
LUMA_BLUE = 7471


@dataclass(frozen=True)
class Tone(Primitive):
    """An inversion of the values from a threshold up, then a loss of their lowest bits, and then a tint."""

    invert_from: int = 256
    dropped_bits: int = 0
    tint: tuple[Integers, Integers, Integers] = (0, 0, 0)  # added to red, green and blue

    def arguments(self, size: Size, resample: Resample) -> tuple[Integers, ...]:
        """Return the value from which to invert, a mask of the bits to keep, and the RGB tint to add."""
        bit_mask = (255 >> self.dropped_bits) << self.dropped_bits
        return self.invert_from, bit_mask, *self.tint

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        """Invert the values from a threshold up, mask their bits, and add a tint to K×3×H×W integer images.

        Each image's five arguments are the threshold, the mask, and the tint's red, green and blue.
        """
        threshold, bit_mask = arguments.values[:2].int()
        tint = as_channels(arguments.values[2:5])
        inverted = images.where(images < threshold, 255 - images)
        return ((inverted & bit_mask) + tint).clamp(0, 255)


class AutoContrast(Primitive):
    """A stretch of each channel's values to span black to white. A flat channel stays as it is."""

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        """Stretch each channel of K×3×H×W integer images to span 0 to 255, unless it is flat."""
        darkest = images.amin((2, 3), keepdim=True)
        span = images.amax((2, 3), keepdim=True) - darkest
        stretched = (images - darkest) * 255 // span.clamp(min=1)
        return images.where(span == 0, stretched)


class Equalize(Primitive):
    """Histogram equalisation of each channel."""

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        """Equalise the histogram of each channel of K×3×H×W integer images, as Pillow does."""
        values = images.flatten(2).long()
        histograms = values.new_zeros(len(images), 3, 256)
        histograms.scatter_add_(2, values, values.new_ones(values.shape))
        # As in Pillow, the pixels with the lightest value are not shared out among the levels.
        lightest_count = histograms.gather(2, values.amax(2, keepdim=True))
        pixels_per_level = (values.shape[2] - lightest_count) // 255
        darker_counts = histograms.cumsum(2) - histograms
        curves = (darker_counts + pixels_per_level // 2) // pixels_per_level.clamp(min=1)
        equalised = curves.clamp(max=255).gather(2, values)
        return values.where(pixels_per_level == 0, equalised).view_as(images)


@dataclass(frozen=True)
class Blend(Primitive):
    """A blend with a degenerate image: factor 0 gives that image, 1 the original, and more extrapolates."""

    factor: float

    floats: ClassVar[Floats] = "any"

    def arguments(self, size: Size, resample: Resample) -> tuple[int]:
        """Return the blend's one argument: its factor, in 65,536ths."""
        return (round(self.factor * ONE),)

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        """Return `degenerate + factor * (images - degenerate)`, clamped, as Pillow's `ImageEnhance` does.

        The subclass gives the degenerate image: black, grey or smoothed. Each image's one argument is its
        factor, in 65,536ths.
        """
        factor = arguments.values[0].int()
        degenerate = cls.degenerate(images)
        change = shift_right((images - degenerate) * factor, 16, to_nearest=False)
        return clamp_to_range(degenerate + change, images)

    @staticmethod
    @abstractmethod
    def degenerate(images: Tensor) -> Tensor:
        """Return what a blend of factor 0 gives, such as black, shaped to broadcast over the images."""


class Brightness(Blend):
    """A blend with black."""

    @staticmethod
    def degenerate(images: Tensor) -> Tensor:
        """Return black, as a scalar: what the images become at a brightness factor of 0."""
        return images.new_zeros(())


class Saturation(Blend):
    """A blend with the image in greyscale."""

    floats = "rgb"

    @staticmethod
    def degenerate(images: Tensor) -> Tensor:
        """Return each pixel's grey value, as K×1×H×W: what the images become at a saturation factor of 0."""
        red, green, blue = images.split(1, dim=1)
        return shift_right(LUMA_RED * red + LUMA_GREEN * green + LUMA_BLUE * blue, 16)


class Contrast(Blend):
    """A blend with the image's mean grey."""

    @staticmethod
    def degenerate(images: Tensor) -> Tensor:
        """Return each image's mean grey, as K×1×1×1: what it becomes at a contrast factor of 0.

        For integers, the mean is rounded to the nearest.
        """
        grey = Saturation.degenerate(images) if images.shape[1] == 3 else images
        if images.is_floating_point():
            return grey.mean((1, 2, 3), keepdim=True)
        total = grey.sum((2, 3), keepdim=True)
        pixel_count = images[0, 0].numel()
        return ((2 * total + pixel_count) // (2 * pixel_count)).int()


class Sharpness(Blend):
    """A blend with a smoothed image."""

    @staticmethod
    def degenerate(images: Tensor) -> Tensor:
        """Return the smoothed images, which a sharpness factor of 0 gives.

        Each pixel becomes a 3×3 mean whose centre counts five times. The border stays as it is.
        """
        column_sums = images[:, :, :-2] + images[:, :, 1:-1] + images[:, :, 2:]
        box_sums = column_sums[..., :-2] + column_sums[..., 1:-1] + column_sums[..., 2:]
        totals = box_sums + 4 * images[:, :, 1:-1, 1:-1]
        smoothed = images.clone()
        smoothed[:, :, 1:-1, 1:-1] = totals / 13 if images.is_floating_point() else (totals + 6) // 13
        return smoothed


@dataclass(frozen=True)
class ColourMatrix(Primitive):
    """The product of a 3×3 matrix with each pixel's red, green and blue."""

    matrix: np.ndarray

    floats = "rgb"

    def arguments(self, size: Size, resample: Resample) -> np.ndarray:
        """Return the matrix's nine entries, row by row, in 65,536ths."""
        return (self.matrix * ONE).round().astype(np.int64).ravel()

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        """Multiply each RGB pixel of K×3×H×W images by its image's 3×3 matrix, and clamp the result.

        Each image's nine arguments are that matrix, row by row, in 65,536ths.
        """
        red, green, blue = images.split(1, dim=1)
        # Each input channel is multiplied by its column of the matrix.
        from_red = red * as_channels(arguments.values[0:9:3])
        from_green = green * as_channels(arguments.values[1:9:3])
        from_blue = blue * as_channels(arguments.values[2:9:3])
        return clamp_to_range(shift_right(from_red + from_green + from_blue, 16), images)
