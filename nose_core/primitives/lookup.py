"""Primitives that map each channel's values through a table, as gamma and other tone curves do."""

from dataclasses import dataclass

import numpy as np

from ..base.sample import Size
from .primitive import ONE, Arguments, Integers, Primitive, Resample, Tensor

_CURVES_LENGTH = 3 * 256  # of one image's curves, in the table


@dataclass(frozen=True)
class LookUp(Primitive):
    """A lookup table that gives each value its new one.

    Args:
        curves: The new values, which are rounded and clipped to 0..255. The shape is 256 for one curve, 3×256
            for a curve for each channel, or N×3×256 for curves for each image.
    """

    curves: np.ndarray

    def arguments(self, size: Size, resample: Resample) -> tuple[Integers, ...]:
        """Return the offset of each image's three tone curves in the flat array that `table()` gives."""
        count = len(self.curves) if self.curves.ndim == 3 else 1
        return (_CURVES_LENGTH * np.arange(count),)

    def table(self) -> np.ndarray:
        """Return the tone curves as a flat array, with a curve for each channel even if they share one."""
        curves = np.broadcast_to(self.curves, (*self.curves.shape[:-2], 3, 256))
        return curves.round().clip(0, 255).ravel()

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        """Map each channel of K×3×H×W integer images through its own tone curve of 256 values.

        Each image's first argument is the offset of its three curves in its table, a flat array of integers.
        """
        from ..base.devices import upload

        starts = arguments.as_numpy[0]
        curves = upload(arguments.from_tables(starts, _CURVES_LENGTH), images.device)
        values = images.flatten(2).long()
        return curves.view(-1, 3, 256).gather(2, values).view_as(images)


@dataclass(frozen=True)
class Gamma(LookUp):
    """A `LookUp` that knows its formula, and so can take floats too."""

    power: float

    floats = "any"

    @classmethod
    def of(cls, power: float) -> "Gamma":
        """Return the curve that raises each value, as a fraction of white, to this power."""
        return cls(255 * np.linspace(0, 1, 256) ** power, power)

    def arguments(self, size: Size, resample: Resample) -> tuple[Integers, ...]:
        """Return the offset of the tone curves in `table()`, always 0, and the power in 65,536ths."""
        return 0, round(self.power * ONE)

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        """Apply gamma to K×C×H×W images: integers by the lookup table, and floats by the formula.

        Each image's second argument is the power, in 65,536ths.
        """
        if not images.is_floating_point():
            return super().reference(images, arguments)
        power = arguments.values[1] / ONE
        # A high-bit-depth image may use little of its range, so its own lightest value stands for white.
        white = images.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-30)
        return images.sign() * white * (images.abs() / white) ** power
