"""EAST's baseline augmentation."""

import numpy as np
from pydantic import Field, PositiveFloat

from nose_core import Sample
from nose_core.base.polygons import bounds, rectangle
from nose_core.base.sample import Size
from nose_core.ops.define import guided_op
from nose_core.primitives.geometry import Crop
from nose_core.settings import Settings

from ..east.rbox import as_complex, as_pairs, fit_rectangles
from ..scales import EASY_HEIGHTS, word_heights
from .windows import place_window

_ROOM = 1.1  # the least that a window spans, in the sides of its word


class CropOptions(Settings):
    """The options of `east_crop`.

    Attributes:
        size: The side of the result.
        span: The crop's side as a multiple of `augment.size`, at the same zoom.
        zoom: The range of the zoom, which is drawn log-uniformly.
        aspect: The most that one side is stretched relative to the other.
        background: The share of crops that are taken anywhere, and not around a word.
        scales: The scales at which the model detects. Before the zoom, the chosen word is brought as near to
            19–32 px high as a scale between these can. The default schedule sets them.
        part: The length of a long word that must fit the crop, in multiples of its height. With 0, the crop
            zooms out to fit all of it. "auto" is twice `model.reach` in a run, and 0 in your own loop.
    """

    from_recipe = ("size",)
    size: int = Field(default=512, ge=8)
    span: float = Field(default=1, ge=0.25, le=4)
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.5, 3)
    aspect: float = Field(default=1.2, ge=1, le=4)
    background: float = Field(default=3 / 8, ge=0, le=1)
    scales: tuple[PositiveFloat, PositiveFloat] = (1, 1)
    part: float | None = Field(default=None, ge=0)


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
    if options.part:
        if word is not None:
            word = _random_part(word, options.part, rng)
        words = _short_words(words, options.part)
    side = round(options.size * options.span)
    width, height = (side / (zoom * scale * stretch)).tolist()
    if word is not None:
        # A word that is larger than the window could never be learned, so zoom out until it fits.
        left, top, right, bottom = bounds(word)
        word_width = min(right - left, sample.size.width)
        word_height = min(bottom - top, sample.size.height)
        growth = max(1, _ROOM * word_width / width, _ROOM * word_height / height)
        width *= growth
        height *= growth
    left, top = place_window(sample.size, words, (width, height), word, rng)
    return Crop(left, top, max(round(width), 1), max(round(height), 1), Size(side, side))


def _random_part(word: np.ndarray, most_length: float, rng: np.random.Generator) -> np.ndarray:
    """Return the 4×2 corners of a random stretch of a word, `most_length` times as long as it is high.

    A word that is no longer than that is returned whole.
    """
    [centre], [size], [angle] = fit_rectangles(word[None])
    part_size = np.minimum(size, most_length * size.min())
    if (part_size == size).all():
        return word
    offset = rng.uniform(-0.5, 0.5) * (size - part_size)
    corners = rectangle(*(offset - part_size / 2), *(offset + part_size / 2))
    return centre + as_pairs(as_complex(corners) * np.exp(-1j * angle))


def _short_words(words: np.ndarray, most_length: float) -> np.ndarray:
    """Return those of the N×P×2 words that are at most `most_length` times as long as they are high."""
    sizes = fit_rectangles(words).sizes
    return words[sizes.max(axis=1) <= most_length * sizes.min(axis=1)]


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
