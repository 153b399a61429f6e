"""EAST's baseline augmentation."""

import math

import numpy as np
from pydantic import Field, PositiveFloat

from nose_core import Sample, register_op
from nose_core.backends.one_image import apply_primitive
from nose_core.base.compiled import compiled
from nose_core.base.polygons import bounds
from nose_core.base.sample import Size
from nose_core.primitives.geometry import Crop
from nose_core.settings import Settings

_TRIES = 20


class CropOptions(Settings):
    from_recipe = ("size",)
    size: int = Field(default=512, ge=8)
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.5, 3)  # drawn log-uniformly
    aspect: float = Field(default=1.2, ge=1, le=4)  # the most that one side is stretched against the other
    background: float = Field(default=3 / 8, ge=0, le=1)  # share of crops taken anywhere, not around a word


@register_op("east_crop", category="baseline", form="sample", limit=None, options=CropOptions())
def east_crop(sample: Sample, magnitude: float, rng: np.random.Generator, options: CropOptions) -> Sample:
    """Zoom and crop a square, cutting as few words as possible."""
    zoom = np.exp(rng.uniform(*np.log(sorted(options.zoom))))
    stretch = options.aspect ** (rng.uniform(-0.5, 0.5) * np.array([1, -1]))
    width, height = (options.size / (zoom * stretch)).tolist()

    size, words = sample.size, sample.polygons[~sample.ignore]
    if len(words) and rng.random() >= options.background:
        left, top, right, bottom = bounds(words[rng.integers(len(words))])
        # A word that is larger than the window could never be learned, so zoom out until it fits.
        across, down = min(right - left, size.width), min(bottom - top, size.height)
        growth = max(1, 1.1 * across / width, 1.1 * down / height)
        width, height = width * growth, height * growth
        lefts, tops = (right - width, left), (bottom - height, top)
    else:
        lefts = tops = -math.inf, math.inf
    lefts, tops = _within(lefts, size.width - width), _within(tops, size.height - height)
    width, height = max(round(width), 1), max(round(height), 1)
    left, top = _least_cutting(words, width, height, *lefts, *tops, rng.random((_TRIES, 2)))
    return apply_primitive(
        sample, Crop(left, top, width, height, Size(options.size, options.size)), "bilinear"
    )


def _within(places: tuple[float, float], slack: float) -> tuple[float, float]:
    """The window leaves the image only where it is the larger of the two."""
    low, high = sorted((0.0, slack))
    return min(max(places[0], low), high), min(max(places[1], low), high)


@compiled
def _least_cutting(
    words: np.ndarray,
    width: int,
    height: int,
    first_x: float,
    last_x: float,
    first_y: float,
    last_y: float,
    tries: np.ndarray,
) -> tuple[int, int]:
    """The corner of the window that cuts the fewest words. Each try is a share of the way along x and y."""
    best, fewest = (0, 0), len(words) + 1
    for i in range(len(tries)):
        x = round(first_x + tries[i, 0] * (last_x - first_x))
        y = round(first_y + tries[i, 1] * (last_y - first_y))
        cut = 0
        for word in range(len(words)):
            left, top, right, bottom = bounds(words[word])
            touched = left < x + width and right > x and top < y + height and bottom > y
            whole = left >= x and right <= x + width and top >= y and bottom <= y + height
            cut += touched and not whole
        if cut < fewest:
            best, fewest = (x, y), cut
    return best
