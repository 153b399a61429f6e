"""Primitives that map each channel's values through a table, as gamma and other tone curves do."""

from dataclasses import dataclass

import numpy as np

from ..base.sample import Size
from .primitive import ONE, Arguments, Integers, Primitive, Resample, Tensor


@dataclass(frozen=True)
class LookUp(Primitive):
    """`curves` gives each value its new one, from 0 to 255. Its shape is 256, 3×256 or N×3×256."""

    curves: np.ndarray

    def arguments(self, size: Size, resample: Resample) -> tuple[Integers, ...]:
        """Where the image's curves start in the table."""
        return (3 * 256 * np.arange(len(self.curves) if self.curves.ndim == 3 else 1),)

    def table(self) -> np.ndarray:
        curves = np.broadcast_to(self.curves, (*self.curves.shape[:-2], 3, 256))
        return curves.round().clip(0, 255).ravel()

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        from ..base.devices import upload

        curves = upload(arguments.from_tables(arguments.as_numpy[0], 3 * 256), images.device)
        return curves.view(-1, 3, 256).gather(2, images.flatten(2).long()).view_as(images)


@dataclass(frozen=True)
class Gamma(LookUp):
    """A `LookUp` that knows its formula, and so can take floats too."""

    power: float

    floats = "any"

    @classmethod
    def of(cls, power: float) -> "Gamma":
        return cls(255 * np.linspace(0, 1, 256) ** power, power)

    def arguments(self, size: Size, resample: Resample) -> tuple[Integers, ...]:
        return 0, round(self.power * ONE)

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        if not images.is_floating_point():
            return super().reference(images, arguments)
        # A deep image may use little of its range, so its own lightest value stands for white.
        white = images.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-30)
        return images.sign() * white * (images.abs() / white) ** (arguments.values[1] / ONE)
