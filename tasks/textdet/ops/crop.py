"""EAST's baseline augmentation."""

import numpy as np
from pydantic import Field, PositiveFloat

from nose_core import Sample, register_op
from nose_core.primitives import Crop
from nose_core.sample import Size
from nose_core.settings import Settings
from nose_core.single import apply_primitive

_TRIES = 20


class CropOptions(Settings):
    size: int = Field(default=512, ge=8)
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.5, 3)  # drawn log-uniformly
    aspect: float = Field(default=1.2, ge=1, le=4)  # the most that one side is stretched against the other
    background: float = Field(default=3 / 8, ge=0, le=1)  # share of crops taken anywhere, not around a word


@register_op("east_crop", category="baseline", form="sample", limit=None, options=CropOptions())
def east_crop(sample: Sample, magnitude: float, rng: np.random.Generator, options: CropOptions) -> Sample:
    """Zoom and crop a square, cutting as few words as possible."""
    zoom = np.exp(rng.uniform(*np.log(sorted(options.zoom))))
    stretch = options.aspect ** (rng.uniform(-0.5, 0.5) * np.array([1, -1]))
    window = options.size / (zoom * stretch)

    words = sample.polygons[~sample.ignore]
    starts, ends = words.min(axis=1), words.max(axis=1)
    slack = np.subtract(sample.size, window)
    if len(words) and rng.random() >= options.background:
        word = rng.integers(len(words))
        # A word that is larger than the window could never be learned, so zoom out until it fits.
        extent = np.minimum(ends[word] - starts[word], sample.size)
        window = window * max(1, *(1.1 * extent / window))
        slack = np.subtract(sample.size, window)
        first, last = ends[word] - window, starts[word]
    else:
        first, last = np.minimum(slack, 0), np.maximum(slack, 0)
    # Leave the image only where the window is larger than it.
    first, last = (np.clip(bound, np.minimum(slack, 0), np.maximum(slack, 0)) for bound in (first, last))
    corners = np.round(first + rng.random((_TRIES, 1, 2)) * (last - first))
    window = np.maximum(np.round(window), 1)

    touched = ((starts < corners + window) & (ends > corners)).all(axis=2)
    whole = ((starts >= corners) & (ends <= corners + window)).all(axis=2)
    corner = corners[(touched & ~whole).sum(axis=1).argmin(), 0]
    (left, top), (width, height) = corner.astype(int).tolist(), window.astype(int).tolist()
    return apply_primitive(
        sample, Crop(left, top, width, height, Size(options.size, options.size)), "bilinear"
    )
