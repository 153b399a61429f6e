"""The scales at which a set's words are easy to find.

A small network finds words best at about 19 to 32 pixels high: smaller ones have too few cells, and no cell
sees both ends of a larger one. So it detects at a few scales, and trains on each word at the one that suits.
"""

import math
from collections.abc import Sequence

import numpy as np

from nose_core.base.sample import Sample, Size
from nose_core.data.images import resize

from .east.rbox import fit_rectangles

EASY_HEIGHTS = 19, 32
_WIDEST_STEP = 2.6  # from one scale to the next
_LEAST, _MOST = 0.125, 2.5
_LONGEST_ENLARGED = 2560  # pixels; this bounds the memory that detection needs


def word_heights(polygons: np.ndarray) -> np.ndarray:
    return fit_rectangles(polygons).sizes.min(axis=1)


def scales_for(heights: Sequence[float] | np.ndarray) -> list[float]:
    """Those that make all words easy but the smallest tenth and the largest twentieth."""
    small, large = np.percentile(heights, (10, 95)).clip(min=1)
    most, least = np.clip(np.divide(EASY_HEIGHTS, (small, large)), _LEAST, _MOST)
    if most < 1.5 * least:  # one will do, and it is the images' own if that is nearly as good
        only = math.sqrt(most * least)
        return [1 if 0.8 <= only <= 1.25 else round(only, 2)]
    steps = max(2, math.ceil(math.log(most / least, _WIDEST_STEP)))  # so that most words are seen twice
    return np.geomspace(least, most, 1 + steps).round(2).tolist()


def pyramid_sides(side: int, scales: Sequence[float]) -> list[int]:
    """The longest sides of an image at these scales, in rising order."""
    return sorted({max(1, min(round(side * scale), max(side, _LONGEST_ENLARGED))) for scale in scales})


def at_working_size(sample: Sample, longest_side: int) -> Sample:
    """The sample as training gets it. Scales are relative to this."""
    return with_longest_side(sample, min(longest_side, max(sample.size)))


def with_longest_side(sample: Sample, side: int) -> Sample:
    if side == max(sample.size):
        return sample
    size = Size(*(max(1, round(own * side / max(sample.size))) for own in sample.size))
    return Sample(resize(sample.image, size), sample.polygons * np.divide(size, sample.size), sample.ignore)
