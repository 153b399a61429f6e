"""`Mix`: what Mixup and CutMix reduce to. It acts on a batch's floats, after every other primitive."""

from dataclasses import dataclass

import numpy as np

from ..base.rng import Stream, permutation
from ..base.sample import Size
from .primitive import Tensor


@dataclass(frozen=True)
class Mix:
    """The partner shows with this `opacity` inside a box of whole pixels, which lies within the image."""

    opacity: float
    left: int
    top: int
    right: int
    bottom: int

    @property
    def box(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.right, self.bottom

    def share(self, size: Size) -> float:
        """The partner's label weight, which follows the pixels that really change."""
        return self.opacity * (self.right - self.left) * (self.bottom - self.top) / (size.width * size.height)

    def apply(self, inputs: Tensor, partners: Tensor) -> Tensor:
        """To N×C×H×W floats, in place."""
        box = inputs[..., self.top : self.bottom, self.left : self.right]
        box.lerp_(box[partners], self.opacity)
        return inputs


NO_MIX = Mix(0, 0, 0, 0, 0)


def draw_partners(count: int, seed: int) -> np.ndarray:
    """A random ring, so that no image is its own partner, even in a batch of two."""
    ring, partners = permutation(count, seed, Stream.MIXING), np.empty(count, int)
    partners[ring[1:]], partners[ring[0]] = ring[:-1], ring[-1]
    return partners
