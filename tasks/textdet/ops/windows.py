"""Placing a window on an image so that it cuts few words."""

import math

import numpy as np

from nose_core.base.compiled import compiled
from nose_core.base.polygons import bounds
from nose_core.base.sample import Size

_TRIES = 20


def place_window(
    image: Size,
    words: np.ndarray,
    window: tuple[float, float],
    around: np.ndarray | None,
    rng: np.random.Generator,
) -> tuple[int, int]:
    """Return the left and top of a random crop window that cuts few words.

    Args:
        image: The size of the image.
        words: The N×P×2 polygons that should not be cut.
        window: The window's width and height.
        around: A P×2 polygon that the window must hold, if any.
        rng: The source of randomness.
    """
    width, height = window
    if around is None:
        left_range = (-math.inf, math.inf)
        top_range = (-math.inf, math.inf)
    else:
        word_left, word_top, word_right, word_bottom = bounds(around)
        left_range = (word_right - width, word_left)
        top_range = (word_bottom - height, word_top)
    left_range = _clamp_to_image(left_range, slack=image.width - width)
    top_range = _clamp_to_image(top_range, slack=image.height - height)

    size = (max(round(width), 1), max(round(height), 1))
    tries = rng.random((_TRIES, 2))
    return _corner_with_fewest_cuts(words, size, left_range, top_range, tries)


def _clamp_to_image(offsets: tuple[float, float], slack: float) -> tuple[float, float]:
    """Limit a range of window offsets along an axis, on which the image is `slack` longer than the window.

    The window then leaves the image only if it is the larger of the two.
    """
    lowest, highest = sorted((0.0, slack))
    first, last = offsets
    first = min(max(first, lowest), highest)
    last = min(max(last, lowest), highest)
    # Always floats, so that Numba compiles the function that takes them only once.
    return float(first), float(last)


@compiled
def _corner_with_fewest_cuts(
    words: np.ndarray,
    size: tuple[int, int],
    left_range: tuple[float, float],
    top_range: tuple[float, float],
    tries: np.ndarray,
) -> tuple[int, int]:
    """Try several positions for a crop window, and return the (left, top) that cuts the fewest words.

    Args:
        words: The words' polygons. One is cut if its bounds lie partly in the window.
        size: The window's width and height.
        left_range: The lowest and highest left edge.
        top_range: The lowest and highest top edge.
        tries: N×2 positions, each a fraction of the way along `left_range` and one along `top_range`.
    """
    width, height = size
    first_x, last_x = left_range
    first_y, last_y = top_range
    best_corner = (0, 0)
    fewest_cuts = len(words) + 1
    for i in range(len(tries)):
        x = round(first_x + tries[i, 0] * (last_x - first_x))
        y = round(first_y + tries[i, 1] * (last_y - first_y))
        cuts = 0
        for word in range(len(words)):
            left, top, right, bottom = bounds(words[word])
            touched = left < x + width and right > x and top < y + height and bottom > y
            whole = left >= x and right <= x + width and top >= y and bottom <= y + height
            if touched and not whole:
                cuts += 1
        if cuts < fewest_cuts:
            best_corner = (x, y)
            fewest_cuts = cuts
    return best_corner
