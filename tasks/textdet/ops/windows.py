"""Placing a window on an image so that it cuts few words."""

import math

import numpy as np

from nose_core.base.compiled import compiled
from nose_core.base.polygons import bounds
from nose_core.base.sample import Sample

_TRIES = 20


def place_window(
    sample: Sample, width: float, height: float, around: np.ndarray | None, rng: np.random.Generator
) -> tuple[int, int]:
    """The left and top of a window that holds the word `around`, if one is given."""
    lefts = tops = -math.inf, math.inf
    if around is not None:
        left, top, right, bottom = bounds(around)
        lefts, tops = (right - width, left), (bottom - height, top)
    lefts, tops = _within(lefts, sample.size.width - width), _within(tops, sample.size.height - height)
    words, tries = sample.polygons[~sample.ignore], rng.random((_TRIES, 2))
    return _least_cutting(words, max(round(width), 1), max(round(height), 1), *lefts, *tops, tries)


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
