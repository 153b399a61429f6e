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
    clipped,
    shifted,
)


@dataclass(frozen=True)
class Tone(Primitive):
    """Invert the values from a threshold up, drop their lowest bits, and add a tint to each channel."""

    invert_from: int = 256
    dropped_bits: int = 0
    tint: tuple[Integers, Integers, Integers] = (0, 0, 0)

    def arguments(self, size: Size, resample: Resample) -> tuple[Integers, ...]:
        return self.invert_from, 255 >> self.dropped_bits << self.dropped_bits, *self.tint

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        threshold, mask = arguments.values[:2].int()
        inverted = images.where(images < threshold, 255 - images)
        return ((inverted & mask) + as_channels(arguments.values[2:5])).clamp(0, 255)


class AutoContrast(Primitive):
    """Stretch each channel's values to span black to white."""

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        darkest = images.amin((2, 3), keepdim=True)
        span = images.amax((2, 3), keepdim=True) - darkest
        return images.where(span == 0, (images - darkest) * 255 // span.clamp(min=1))


class Equalize(Primitive):
    """Flatten each channel's histogram."""

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        values = images.flatten(2).long()
        counts = values.new_zeros(len(images), 3, 256).scatter_add_(2, values, values.new_ones(values.shape))
        per_level = (values.shape[2] - counts.gather(2, values.amax(2, keepdim=True))) // 255
        tables = ((counts.cumsum(2) - counts + per_level // 2) // per_level.clamp(min=1)).clamp(max=255)
        return values.where(per_level == 0, tables.gather(2, values)).view_as(images)


@dataclass(frozen=True)
class Blend(Primitive):
    """Move away from a degenerate image: factor 0 gives that image, and 1 the original."""

    factor: float

    floats: ClassVar[Floats] = "any"

    def arguments(self, size: Size, resample: Resample) -> tuple[int]:
        return (round(self.factor * ONE),)

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        degenerate = cls.degenerate(images)
        change = shifted((images - degenerate) * arguments.values[0].int(), 16, rounded=False)
        return clipped(degenerate + change, images)

    @staticmethod
    @abstractmethod
    def degenerate(images: Tensor) -> Tensor: ...


class Brightness(Blend):
    @staticmethod
    def degenerate(images: Tensor) -> Tensor:
        return images.new_zeros(())


class Saturation(Blend):
    floats = "rgb"

    @staticmethod
    def degenerate(images: Tensor) -> Tensor:
        red, green, blue = images.split(1, dim=1)
        return shifted(19595 * red + 38470 * green + 7471 * blue, 16)


class Contrast(Blend):
    @staticmethod
    def degenerate(images: Tensor) -> Tensor:
        """The mean grey."""
        grey = Saturation.degenerate(images) if images.shape[1] == 3 else images
        if images.is_floating_point():
            return grey.mean((1, 2, 3), keepdim=True)
        total, pixels = grey.sum((2, 3), keepdim=True), images[0, 0].numel()
        return ((2 * total + pixels) // (2 * pixels)).int()


class Sharpness(Blend):
    @staticmethod
    def degenerate(images: Tensor) -> Tensor:
        """A 3×3 mean whose centre counts five times. The border stays as it is."""
        rows, smooth = images[:, :, :-2] + images[:, :, 1:-1] + images[:, :, 2:], images.clone()
        centre = smooth[:, :, 1:-1, 1:-1]
        total = rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:] + 4 * centre
        centre.copy_(total / 13 if images.is_floating_point() else (total + 6) // 13)
        return smooth


@dataclass(frozen=True)
class ColourMatrix(Primitive):
    """Multiply each pixel's red, green and blue by a 3×3 matrix."""

    matrix: np.ndarray

    floats = "rgb"

    def arguments(self, size: Size, resample: Resample) -> np.ndarray:
        return (self.matrix * ONE).round().astype(np.int64).ravel()

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        red, green, blue = (images[:, n, None] * as_channels(arguments.values[n:9:3]) for n in range(3))
        return clipped(shifted(red + green + blue, 16), images)
