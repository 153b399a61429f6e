"""The primitive that adds noise. It hashes each value's place, so that every back end adds the same."""

from dataclasses import dataclass

import numpy as np

from ..base.sample import Size
from .primitive import ONE, Arguments, Integers, Primitive, Resample, Tensor, clipped, shifted

FIRST_FACTOR, SECOND_FACTOR = 0x21F0AAAD, 0x735A2D97  # of a 32-bit hash that Chris Wellons's search found
MEAN, _DEVIATION = 510, 147.8  # of the sum of a hash's four bytes, which is close to normal


@dataclass(frozen=True)
class Noise(Primitive):
    """Add noise with this standard deviation, in levels from 0 to 255, to each value of each channel."""

    deviation: np.ndarray
    seed: np.ndarray

    floats = "any"

    def arguments(self, size: Size, resample: Resample) -> tuple[Integers, Integers]:
        return np.round(self.deviation * (ONE / _DEVIATION)), self.seed % 2**31

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        import torch

        gain, seed = arguments.values[:2]
        bits = seed + torch.arange(images[0].numel(), device=images.device).view(images.shape[1:])
        bits = (bits ^ bits >> 16) * FIRST_FACTOR & 0xFFFFFFFF
        bits = (bits ^ bits >> 15) * SECOND_FACTOR & 0xFFFFFFFF
        bits = bits ^ bits >> 15
        noise = (sum(bits >> shift & 255 for shift in (0, 8, 16, 24)) - MEAN) * gain
        if images.is_floating_point():  # it may use little of its range, so its own span stands for that
            span = images.amax((1, 2, 3), keepdim=True) - images.amin((1, 2, 3), keepdim=True)
            noise = noise * (span / 255)
        return clipped(images + shifted(noise, 16), images)
