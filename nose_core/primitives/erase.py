"""The primitive that hides part of an image."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..base.sample import Size
from .primitive import Arguments, Integers, Primitive, Resample, Tensor, as_channels, pixel_grid


@dataclass(frozen=True)
class Erase(Primitive):
    """A box of whole pixels, filled with one colour. It lies within the image, and its ends are exclusive."""

    left: Integers
    top: Integers
    right: Integers
    bottom: Integers
    colour: tuple[int, int, int]

    floats = "any"

    @classmethod
    def of(cls, boxes: np.ndarray, colour: tuple[int, int, int]) -> Self:
        """Return the erasure of 4×N boxes: lefts, tops, rights and bottoms."""
        return cls(boxes[0], boxes[1], boxes[2], boxes[3], colour)

    def arguments(self, size: Size, resample: Resample) -> tuple[Integers, ...]:
        """Return the box's left, top, right and bottom, and then the fill's red, green and blue."""
        return self.left, self.top, self.right, self.bottom, *self.colour

    @classmethod
    def erased(cls, arguments: np.ndarray) -> np.ndarray:
        """Return the K×4 boxes that are hidden: left, top, right and bottom.

        `arguments` has a column of integer parameters for each of K images, which starts with its box.
        """
        return arguments[:4].T

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        """Fill a box in each of K×C×H×W images with one colour.

        Each image's arguments are the box's left, top, right and bottom, and then an RGB colour from 0 to
        255.
        """
        left, top, right, bottom = arguments.values[:4]
        colour = as_channels(arguments.values[4:7])
        if images.is_floating_point():
            # Floats have white at 1. Images that are not RGB get the colour's mean in every channel.
            colour = colour / 255 if images.shape[1] == 3 else colour.sum(1, keepdim=True) / (3 * 255)
        x, y = pixel_grid(images)
        outside = (x < left) | (x >= right) | (y < top) | (y >= bottom)
        return images.where(outside, colour)
