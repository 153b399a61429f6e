"""The text warps of Luo et al. (2020), inside each word's box only. Labels stay as they are.

A warp shifts control points along the top and bottom of a word, and the pixels follow by moving least
squares. Points are complex numbers, x + iy, so that a multiplication rotates and scales them.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from nose_core import Sample, register_op
from nose_core.base.compiled import compiled
from nose_core.base.polygons import bounds, contains

from ..east.rbox import fit_rectangles

_SMALLEST_SIDE = 4  # pixels; a thinner word has no strokes to bend
_SEGMENTS = 4  # between the control points along a word
_VERTICAL_ASPECT = 1.5  # a word whose height is over this many times its width runs downwards

# A function from a word's length and height to the shift of each control point, as a top and a bottom row.
_DrawShifts = Callable[[float, float, np.random.Generator], np.ndarray]


class _WordFrame(NamedTuple):
    """A word's own coordinates. Its point p is at `origin + direction * p` in the image."""

    origin: complex  # the top left corner
    direction: complex  # a unit vector along the text
    length: float
    height: float


@register_op("distort", form="sample")
def distort(sample: Sample, magnitude: float, rng: np.random.Generator) -> Sample:
    """Bend each word, by moving points along its top and bottom."""
    return _warp_words(sample, _draw_distort_shifts, magnitude, rng)


@register_op("stretch", form="sample")
def stretch(sample: Sample, magnitude: float, rng: np.random.Generator) -> Sample:
    """Widen some letters of each word, and narrow others."""
    return _warp_words(sample, _draw_stretch_shifts, magnitude, rng)


@register_op("perspective", form="sample")
def perspective(sample: Sample, magnitude: float, rng: np.random.Generator) -> Sample:
    """Pinch the ends of each word, as if seen from the side."""
    return _warp_words(sample, _draw_perspective_shifts, magnitude, rng)


def _draw_distort_shifts(length: float, height: float, rng: np.random.Generator) -> np.ndarray:
    """Draw random shifts, along both axes, for the control points of a word of this size.

    Return them in pixels as dx + i·dy, with a row for the word's top edge and one for its bottom edge.
    """
    # The height caps the reach, or a long word would leave its box.
    reach = min(length / _SEGMENTS / 3, height / 3)
    dx, dy = rng.uniform(0, reach, (2, 2, _SEGMENTS + 1))
    # The inner points move either way.
    dx[:, 1:-1] -= reach / 2
    dy[:, 1:-1] -= reach / 2
    # The corners move inward: the right ones to the left, and the bottom ones up.
    dx[:, -1] *= -1
    dy[1, [0, -1]] *= -1
    return dx + 1j * dy


def _draw_stretch_shifts(length: float, height: float, rng: np.random.Generator) -> np.ndarray:
    """Draw random shifts along a word of this size for its inner control points, alike on both edges.

    Return them in pixels as dx + i·dy, with a row for the word's top edge and one for its bottom edge.
    """
    reach = min(0.8 * length / _SEGMENTS, height)
    shifts = np.zeros((2, _SEGMENTS + 1), complex)
    shifts[:, 1:-1] = rng.uniform(-reach / 2, reach / 2, _SEGMENTS - 1)
    return shifts


def _draw_perspective_shifts(length: float, height: float, rng: np.random.Generator) -> np.ndarray:
    """Draw random shifts that move a word's top corners down and its bottom corners up.

    Return them in pixels as a 2×2 array of dx + i·dy: the top left and right, then the bottom ones.
    """
    dy = rng.uniform(0, height / 2, (2, 2))
    dy[1] *= -1
    return 1j * dy


def _warp_words(
    sample: Sample, draw_shifts: _DrawShifts, magnitude: float, rng: np.random.Generator
) -> Sample:
    """Return a copy of the sample with each word warped, except the don't-care and the thin ones.

    `draw_shifts` takes a word's length and height, and returns random shifts for the control points along its
    top and bottom edges. `magnitude` scales those shifts.
    """
    image = sample.image.copy()
    words = sample.polygons[~sample.ignore]
    centres, sizes, angles = fit_rectangles(words)
    for word, centre, (width, height), angle in zip(words, centres, sizes, angles, strict=True):
        if magnitude == 0 or min(width, height) < _SMALLEST_SIDE:
            continue
        frame = _word_frame(complex(*centre), width, height, angle)
        shifts = magnitude * draw_shifts(frame.length, frame.height, rng)
        _warp_word(sample.image, word, frame, shifts, out=image)
    return replace(sample, image=image)


def _word_frame(centre: complex, width: float, height: float, angle: float) -> _WordFrame:
    """Return the coordinate frame of the word in a rotated rectangle, with its x axis along the text.

    `centre` is x + iy, and `angle` is in radians, counter-clockwise. In a tall rectangle, the text is taken
    to run downwards.
    """
    direction = np.exp(-1j * angle)
    length = width
    if height > _VERTICAL_ASPECT * width:
        direction = direction * 1j
        length = height
        height = width
    origin = centre - direction * complex(length, height) / 2
    return _WordFrame(origin, direction, length, height)


def _warp_word(
    image: np.ndarray, word: np.ndarray, frame: _WordFrame, shifts: np.ndarray, *, out: np.ndarray
) -> None:
    """Warp the pixels inside one word's polygon.

    Args:
        image: The image to read from.
        word: The word's P×2 polygon.
        frame: The word's own coordinate frame, with its length and height.
        shifts: How far each control point moves in that frame, as dx + i·dy. The two rows are evenly spaced
            points along the word's top and bottom edges.
        out: The image to write to, of the same size.
    """
    image_height, image_width = image.shape[:2]
    word_left, word_top, word_right, word_bottom = bounds(word)
    left = max(math.floor(word_left), 0)
    top = max(math.floor(word_top), 0)
    right = min(math.ceil(word_right), image_width)
    bottom = min(math.ceil(word_bottom), image_height)
    if right <= left or bottom <= top:
        return

    control_x = np.linspace(0, frame.length, shifts.shape[1])
    control_y = np.array([[0], [frame.height]])
    original = control_x + 1j * control_y
    moved = original + shifts

    # Rectifying, warping and pasting back are one map, so the word is resampled only once.
    patch = out[top:bottom, left:right]
    source = np.zeros((2, *patch.shape[:2]), np.float32)
    inside = np.zeros(patch.shape[:2], np.uint8)
    # Numba is slow to dispatch on a named tuple.
    _fill_source_map(source, inside, left, top, word, tuple(frame), moved.ravel(), original.ravel())
    warped = cv2.remap(image, source[0], source[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    cv2.copyTo(warped, inside, patch)


@compiled
def _fill_source_map(  # noqa: PLR0917
    source: np.ndarray,
    inside: np.ndarray,
    left: int,
    top: int,
    word: np.ndarray,
    frame: tuple[complex, complex, float, float],
    moved: np.ndarray,
    original: np.ndarray,
) -> None:
    """Work out where each of a word's pixels reads from, over an H×W patch of the image.

    Args:
        source: The 2×H×W output: the x and y to read, as `cv2.remap` takes them.
        inside: The H×W output, which is set to 1 inside the word.
        left: The patch's first column in the image.
        top: The patch's first row in the image.
        word: The word's polygon, in the image.
        frame: The fields of its `_WordFrame`.
        moved: The control points after the warp, in that frame.
        original: The control points before the warp, in that frame.
    """
    origin, direction, length, height = frame
    for row in range(inside.shape[0]):
        for column in range(inside.shape[1]):
            pixel = complex(left + column + 0.5, top + row + 0.5)
            if not contains(word, pixel.real, pixel.imag):
                continue
            in_word = (pixel - origin) * direction.conjugate()
            unwarped = _moving_least_squares(in_word, moved, original)
            # Read only from within the word's rectangle.
            x = min(max(unwarped.real, 0.5), length - 0.5)
            y = min(max(unwarped.imag, 0.5), height - 0.5)
            in_image = origin + direction * complex(x, y)
            # OpenCV puts the centres of pixels at whole numbers.
            source[0, row, column] = in_image.real - 0.5
            source[1, row, column] = in_image.imag - 0.5
            inside[row, column] = 1


@compiled
def _moving_least_squares(pixel: complex, moved: np.ndarray, original: np.ndarray) -> complex:
    """Return the point of the unwarped word that a warped pixel reads from. Points are x + iy.

    Fit the similarity that takes the `moved` control points to the `original` ones, each weighted by its
    inverse squared distance from the pixel, and apply it to the pixel.
    """
    total_weight = 0.0
    offset_sum = 0j
    original_sum = 0j
    variance = 0.0
    covariance = 0j
    for k in range(len(moved)):
        offset = moved[k] - pixel
        squared_distance = offset.real**2 + offset.imag**2
        weight = 1 / (squared_distance + 1e-9)
        # Scaling the two parts is cheaper than the complex product that `weight * offset` would be.
        weighted_offset = complex(weight * offset.real, weight * offset.imag)
        total_weight += weight
        offset_sum += weighted_offset
        original_sum += complex(weight * original[k].real, weight * original[k].imag)
        variance += weight * squared_distance
        covariance += weighted_offset.conjugate() * original[k]

    # Sums about the pixel become sums about the weighted means, which saves a second pass.
    mean_offset = offset_sum * (1 / total_weight)
    mean_original = original_sum * (1 / total_weight)
    covariance -= offset_sum.conjugate() * mean_original
    variance -= (offset_sum.conjugate() * mean_offset).real
    # The covariance over the variance is the similarity's rotation and scale.
    return mean_original - mean_offset * covariance * (1 / variance)
