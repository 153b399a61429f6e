"""The primitive that maps each channel's values through a table, as gamma and other tone curves do."""

from dataclasses import dataclass

import numpy as np

from ..base.sample import Size
from .primitive import Arguments, Integers, Primitive, Resample, Tensor


@dataclass(frozen=True)
class LookUp(Primitive):
    """`curves` gives each value its new one, from 0 to 255. Its shape is 256, 3×256 or N×3×256."""

    curves: np.ndarray

    def arguments(self, size: Size, resample: Resample) -> tuple[Integers]:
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
