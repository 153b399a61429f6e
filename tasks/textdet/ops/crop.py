"""EAST's baseline augmentation."""

import numpy as np
from pydantic import Field, PositiveFloat

from nose_core import Sample
from nose_core.base.polygons import bounds
from nose_core.base.sample import Size
from nose_core.ops.define import guided_op
from nose_core.primitives.geometry import Crop
from nose_core.settings import Settings

from ..scales import EASY_HEIGHTS, word_heights
from .windows import place_window

_ROOM = 1.1  # the least that a window spans, in the sides of its word


class CropOptions(Settings):
    """The options of `east_crop`."""

    from_recipe = ("size",)
    size: int = Field(default=512, ge=8)
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.5, 3)  # drawn log-uniformly
    aspect: float = Field(default=1.2, ge=1, le=4)  # the most that one side is stretched against the other
    background: float = Field(default=3 / 8, ge=0, le=1)  # share of crops taken anywhere, not around a word
    # Before the zoom, the word is brought as near to an easy height as a scale between these can.
    scales: tuple[PositiveFloat, PositiveFloat] = (1, 1)


@guided_op(category="baseline", options=CropOptions())
def east_crop(sample: Sample, magnitude: float, rng: np.random.Generator, options: CropOptions) -> Crop:
    """Zoom and crop a square, cutting as few words as possible.

    Return the window to crop and its output size. It usually holds one randomly chosen word, and may leave
    the image. `magnitude` is unused.
    """
    zoom = _log_uniform(options.zoom, rng)
    stretch = options.aspect ** (rng.uniform(-0.5, 0.5) * np.array([1, -1]))
    words = sample.polygons[~sample.ignore]
    word = None
    if len(words) and rng.random() >= options.background:
        word = words[rng.integers(len(words))]
    scale = _easy_scale(word, options.scales, rng)
    width, height = (options.size / (zoom * scale * stretch)).tolist()
    if word is not None:
        # A word that is larger than the window could never be learned, so zoom out until it fits.
        left, top, right, bottom = bounds(word)
        word_width = min(right - left, sample.size.width)
        word_height = min(bottom - top, sample.size.height)
        growth = max(1, _ROOM * word_width / width, _ROOM * word_height / height)
        width *= growth
        height *= growth
    left, top = place_window(sample, width, height, word, rng)
    return Crop(left, top, max(round(width), 1), max(round(height), 1), Size(options.size, options.size))


def _easy_scale(word: np.ndarray | None, limits: tuple[float, float], rng: np.random.Generator) -> float:
    """Return the zoom within `limits` that brings a word nearest to a height that is easy to detect.

    `word` is a P×2 polygon, and its target height is drawn from the range `EASY_HEIGHTS`. With no word,
    return a random zoom within the limits.
    """
    least, most = sorted(limits)
    if least == most:
        return least
    if word is None:
        return _log_uniform(limits, rng)
    height = max(word_heights(word[None])[0], 1)
    ideal = _log_uniform(EASY_HEIGHTS, rng) / height
    return min(max(ideal, least), most)


def _log_uniform(limits: tuple[float, float], rng: np.random.Generator) -> float:
    """Draw a number between the two limits, uniformly on a log scale."""
    return np.exp(rng.uniform(*np.log(sorted(limits))))
