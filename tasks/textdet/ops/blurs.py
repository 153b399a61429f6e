"""The everyday blurs, held to what leaves an image's smallest labelled word legible."""

import numpy as np

from nose_core import Sample
from nose_core.ops.builtin.quality import gaussian_filters, line_filters, shrink_and_enlarge
from nose_core.ops.define import guided_op
from nose_core.primitives.convolve import Convolve
from nose_core.primitives.geometry import Crop

from ..scales import word_heights

# The strongest blurs that leave letters apart, in the heights of a word's box.
_MOST_DEVIATION = 1 / 12
_LONGEST_SMEAR = 1 / 3
_LEAST_HEIGHT = 9  # pixels, to which `legible_low_resolution` may shrink a word
_TALLEST_WORD = 36  # pixels; an image whose words are all taller is blurred no more than for this


@guided_op(limit=1)
def legible_blur(sample: Sample, magnitude: float, rng: np.random.Generator) -> tuple[Convolve, Convolve]:
    """Blur by a Gaussian. At 1 its deviation is a twelfth of the smallest word's height."""
    return gaussian_filters(magnitude * _MOST_DEVIATION * _smallest_height(sample))


@guided_op(limit=1)
def legible_motion_blur(sample: Sample, magnitude: float, rng: np.random.Generator) -> Convolve:
    """Smear along a line at a random angle. At 1 it is a third of the smallest word's height."""
    length = magnitude * _LONGEST_SMEAR * _smallest_height(sample)
    return line_filters(np.array([length / 2]), rng.uniform(0, np.pi, 1))


@guided_op(limit=1)
def legible_low_resolution(sample: Sample, magnitude: float, rng: np.random.Generator) -> tuple[Crop, Crop]:
    """Shrink, and enlarge again. At 1 the smallest word shrinks to 9 pixels high."""
    largest_factor = max(_smallest_height(sample) / _LEAST_HEIGHT, 1)
    return shrink_and_enlarge(1 + magnitude * (largest_factor - 1), sample.size)


def _smallest_height(sample: Sample) -> float:
    """Return the height in pixels of the smallest word that is not don't-care, up to `_TALLEST_WORD`."""
    heights = word_heights(sample.polygons[~sample.ignore])
    return float(heights.min(initial=_TALLEST_WORD))
