"""The scales at which a dataset's words are easy to find.

A small network finds words best at about 19 to 32 pixels high: smaller ones have too few cells, and no cell
sees both ends of a larger one. So it detects at a few scales, and trains on each word at the one that suits.
"""

import math
from collections.abc import Sequence

import numpy as np

from nose_core.base.sample import Sample, Size
from nose_core.data.images import resize

from .east.rbox import fit_rectangles

EASY_HEIGHTS = (19, 32)
_MIN_SCALE = 0.125
_MAX_SCALE = 2.5
_MAX_STEP = 2.6  # the ratio of one scale to the one before
_SINGLE_SCALE_RATIO = 1.5  # one scale will do if the largest and smallest needed are closer than this
_MAX_ENLARGED_SIDE = 2560  # pixels; this bounds the memory that detection needs


def word_heights(polygons: np.ndarray) -> np.ndarray:
    """Return the shorter side of the smallest rectangle around each of N×P×2 polygons."""
    return fit_rectangles(polygons).sizes.min(axis=1)


def choose_scales(heights: Sequence[float] | np.ndarray) -> list[float]:
    """Return the factors to resize images by, so that words of these heights are easy to detect.

    A word is easy if some factor brings its height, in pixels, within `EASY_HEIGHTS`. The smallest 10% and
    the largest 5% of the words are not catered for.
    """
    small_word, large_word = np.percentile(heights, (10, 95)).clip(min=1)
    easy_low, easy_high = EASY_HEIGHTS
    scale_for_small = np.clip(easy_low / small_word, _MIN_SCALE, _MAX_SCALE)
    scale_for_large = np.clip(easy_high / large_word, _MIN_SCALE, _MAX_SCALE)

    if scale_for_small < _SINGLE_SCALE_RATIO * scale_for_large:
        scale = math.sqrt(scale_for_small * scale_for_large)
        if 0.8 <= scale <= 1.25:  # the images' own size is nearly as good
            return [1]
        return [round(scale, 2)]

    # With at least two steps, most words are seen at two scales.
    steps = max(2, math.ceil(math.log(scale_for_small / scale_for_large, _MAX_STEP)))
    return np.geomspace(scale_for_large, scale_for_small, steps + 1).round(2).tolist()


def pyramid_sides(side: int, scales: Sequence[float]) -> list[int]:
    """Return the distinct lengths that an image's longest `side` has at these scales, in rising order.

    Enlarging stops at `_MAX_ENLARGED_SIDE` pixels.
    """
    limit = max(side, _MAX_ENLARGED_SIDE)
    sides = set()
    for scale in scales:
        scaled = min(round(side * scale), limit)
        sides.add(max(1, scaled))
    return sorted(sides)


def limit_longest_side(sample: Sample, longest_side: int) -> Sample:
    """Shrink an image and its polygons to `longest_side` pixels, if the image is larger than that."""
    return resize_longest_side(sample, min(longest_side, max(sample.size)))


def resize_longest_side(sample: Sample, side: int) -> Sample:
    """Resize an image and its polygons to have this longest side, keeping the aspect ratio."""
    longest = max(sample.size)
    if side == longest:
        return sample
    width = max(1, round(sample.size.width * side / longest))
    height = max(1, round(sample.size.height * side / longest))
    size = Size(width, height)
    polygons = sample.polygons * np.divide(size, sample.size)
    return Sample(resize(sample.image, size), polygons, sample.ignore)
