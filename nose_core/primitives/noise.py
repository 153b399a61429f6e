"""The primitive that adds noise. It hashes each value's index, so that every back end adds the same."""

from dataclasses import dataclass

import numpy as np

from ..base.sample import Size
from .primitive import ONE, Arguments, Integers, Primitive, Resample, Tensor, clamp_to_range, shift_right

# The factors of a 32-bit hash that Chris Wellons's search found.
FIRST_FACTOR = 0x21F0AAAD
SECOND_FACTOR = 0x735A2D97
# The sum of a hash's four bytes is close to normally distributed.
BYTE_SUM_MEAN = 510
_BYTE_SUM_DEVIATION = 147.8


@dataclass(frozen=True)
class Noise(Primitive):
    """Nearly Gaussian noise, added to each value of each channel."""

    deviation: np.ndarray  # each image's standard deviation, in levels from 0 to 255
    seed: np.ndarray

    floats = "any"

    def arguments(self, size: Size, resample: Resample) -> tuple[Integers, Integers]:
        """Return each image's gain, in 65,536ths, and its 31-bit seed.

        The noise is a sum of four random bytes, which the gain scales to the standard deviation `deviation`.
        """
        gain = np.round(self.deviation * (ONE / _BYTE_SUM_DEVIATION))
        return gain, self.seed % 2**31

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        """Add nearly Gaussian noise to K×C×H×W images, and clamp the result.

        Each image's arguments are a gain, in 65,536ths, and a seed. A value's noise is the sum of the four
        bytes of a hash of the seed plus the value's index, centred on 0 and multiplied by the gain.
        """
        import torch

        gain, seed = arguments.values[:2]
        indices = torch.arange(images[0].numel(), device=images.device).view(images.shape[1:])
        bits = _hash(seed + indices)
        byte_sum = (bits & 255) + ((bits >> 8) & 255) + ((bits >> 16) & 255) + ((bits >> 24) & 255)
        noise = (byte_sum - BYTE_SUM_MEAN) * gain
        if images.is_floating_point():
            # A high-bit-depth image may use little of its range, so its own span stands for 255 levels.
            span = images.amax((1, 2, 3), keepdim=True) - images.amin((1, 2, 3), keepdim=True)
            noise = noise * (span / 255)
        return clamp_to_range(images + shift_right(noise, 16), images)


def _hash(bits: Tensor) -> Tensor:
    """Scramble 32-bit numbers, which are held as int64."""
    bits = ((bits ^ (bits >> 16)) * FIRST_FACTOR) & 0xFFFFFFFF
    bits = ((bits ^ (bits >> 15)) * SECOND_FACTOR) & 0xFFFFFFFF
    return bits ^ (bits >> 15)
