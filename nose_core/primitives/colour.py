"""Primitives that change colours. They round as Pillow does, which published policies were tuned on."""

from abc import abstractmethod
from dataclasses import dataclass

from ..base.sample import Size
from .primitive import ONE, Arguments, Integers, Primitive, Resample, Tensor, as_channels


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

    def arguments(self, size: Size, resample: Resample) -> tuple[int]:
        return (round(self.factor * ONE),)

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        degenerate = cls.degenerate(images)
        return (degenerate + ((images - degenerate) * arguments.values[0].int() >> 16)).clamp(0, 255)

    @staticmethod
    @abstractmethod
    def degenerate(images: Tensor) -> Tensor: ...


class Brightness(Blend):
    @staticmethod
    def degenerate(images: Tensor) -> Tensor:
        return images.new_zeros(())


class Saturation(Blend):
    @staticmethod
    def degenerate(images: Tensor) -> Tensor:
        red, green, blue = images.split(1, dim=1)
        return 19595 * red + 38470 * green + 7471 * blue + 0x8000 >> 16


class Contrast(Blend):
    @staticmethod
    def degenerate(images: Tensor) -> Tensor:
        """The mean grey."""
        total, pixels = Saturation.degenerate(images).sum((2, 3), keepdim=True), images[0, 0].numel()
        return ((2 * total + pixels) // (2 * pixels)).int()


class Sharpness(Blend):
    @staticmethod
    def degenerate(images: Tensor) -> Tensor:
        """A 3×3 mean whose centre counts five times. The border stays as it is."""
        rows, smooth = images[:, :, :-2] + images[:, :, 1:-1] + images[:, :, 2:], images.clone()
        centre = smooth[:, :, 1:-1, 1:-1]
        centre.copy_((rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:] + 4 * centre + 6) // 13)
        return smooth
