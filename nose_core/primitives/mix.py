"""`Mix`: what Mixup and CutMix reduce to. It acts on a batch's floats, so it is part of no program."""

from typing import NamedTuple

import numpy as np

from ..base.rng import Stream, permutation
from ..base.sample import Size
from .primitive import Tensor


class Mix(NamedTuple):
    """The partner shows with this `opacity` inside a box of whole pixels, which lies within the image."""

    opacity: float
    box: tuple[int, int, int, int]  # left, top, right and bottom

    def share(self, size: Size) -> float:
        """The partner's label weight, which follows the pixels that really change."""
        left, top, right, bottom = self.box
        return self.opacity * (right - left) * (bottom - top) / (size.width * size.height)

    def apply(self, inputs: Tensor, partners: Tensor) -> Tensor:
        """To N×C×H×W floats, in place."""
        left, top, right, bottom = self.box
        box = inputs[..., top:bottom, left:right]
        box.lerp_(box[partners], self.opacity)
        return inputs


NO_MIX = Mix(0, (0, 0, 0, 0))


def draw_partners(count: int, seed: int) -> np.ndarray:
    """A random ring, so that no image is its own partner, even in a batch of two."""
    ring, partners = permutation(count, seed, Stream.MIXING), np.empty(count, int)
    partners[ring[1:]], partners[ring[0]] = ring[:-1], ring[-1]
    return partners
