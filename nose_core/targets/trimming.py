"""Trimming a quadrilateral that augmenting has cut, such as a long line of text, to the part that shows."""

import numpy as np

from ..primitives.trace import Trace

_POINTS_ALONG = 257  # at which a quad's centre line is tested
_LEAST_LENGTH = 1.5  # of a part that is worth keeping, in the quad's heights


def trim_to_visible(trace: Trace, quads: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shorten each quad to the stretch of its centre line that still shows.

    Args:
        trace: The record of how the images were moved and cut.
        quads: M×4×2 corners in the original images, in order around each quad.
        rows: The index of each quad's image.

    Returns:
        The M×4×2 parts, still in the original images, and a mask of those that are long enough to keep.
    """
    start_top, end_top, end_bottom, start_bottom = _long_side_first(quads).transpose(1, 0, 2)
    start = (start_top + start_bottom) / 2
    end = (end_top + end_bottom) / 2

    shares = np.linspace(0, 1, _POINTS_ALONG)
    centre_lines = start[:, None] + shares[:, None] * (end - start)[:, None]
    _, shown = trace.points(centre_lines.reshape(-1, 2), rows.repeat(_POINTS_ALONG))
    shown = shown.reshape(len(quads), _POINTS_ALONG)
    first = shares[shown.argmax(axis=1), None]
    last = 1 - shares[shown[:, ::-1].argmax(axis=1), None]

    top = end_top - start_top
    bottom = end_bottom - start_bottom
    corners = [
        start_top + first * top,
        start_top + last * top,
        start_bottom + last * bottom,
        start_bottom + first * bottom,
    ]
    length = np.linalg.norm((last - first) * (end - start), axis=1)
    height = np.linalg.norm(start_bottom - start_top, axis=1)
    is_long_enough = shown.any(axis=1) & (length >= _LEAST_LENGTH * height)
    return np.stack(corners, axis=1), is_long_enough


def _long_side_first(quads: np.ndarray) -> np.ndarray:
    """Renumber the corners of M×4×2 quads, so that the first two are the ends of a long side."""
    sides = np.linalg.norm(np.roll(quads, -1, axis=1) - quads, axis=2)
    starts_short = sides[:, 0] + sides[:, 2] < sides[:, 1] + sides[:, 3]
    return np.where(starts_short[:, None, None], np.roll(quads, -1, axis=1), quads)
