"""The text warps of Luo et al. (2020), inside each word's box only. Labels stay as they are."""

import math
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from nose_core import Sample, register_op
from nose_core.base.compiled import compiled
from nose_core.base.polygons import bounds, contains

from ..east.rbox import fit_rectangles

SMALLEST_SIDE = 4  # pixels; a thinner word has no strokes to bend
_SEGMENTS = 4

# From a word's length and height, how far each control point moves: x + iy, as top and bottom rows.
_Moves = Callable[[float, float, np.random.Generator], np.ndarray]


@register_op("distort", form="sample")
def distort(sample: Sample, magnitude: float, rng: np.random.Generator) -> Sample:
    """Bend each word, by moving points along its top and bottom."""
    return _warp_words(sample, _distort_moves, magnitude, rng)


@register_op("stretch", form="sample")
def stretch(sample: Sample, magnitude: float, rng: np.random.Generator) -> Sample:
    """Widen some letters of each word, and narrow others."""
    return _warp_words(sample, _stretch_moves, magnitude, rng)


@register_op("perspective", form="sample")
def perspective(sample: Sample, magnitude: float, rng: np.random.Generator) -> Sample:
    """Pinch the ends of each word, as if seen from the side."""
    return _warp_words(sample, _perspective_moves, magnitude, rng)


def _distort_moves(length: float, height: float, rng: np.random.Generator) -> np.ndarray:
    reach = min(length / _SEGMENTS / 3, height / 3)  # capped, or a long word would leave its box
    x, y = rng.uniform(0, reach, (2, 2, _SEGMENTS + 1))
    x[:, 1:-1] -= reach / 2
    y[:, 1:-1] -= reach / 2
    x[:, -1] *= -1  # corners move inward
    y[1, [0, -1]] *= -1
    return x + 1j * y


def _stretch_moves(length: float, height: float, rng: np.random.Generator) -> np.ndarray:
    reach = min(0.8 * length / _SEGMENTS, height)
    moves = np.zeros((2, _SEGMENTS + 1), complex)
    moves[:, 1:-1] = rng.uniform(-reach / 2, reach / 2, _SEGMENTS - 1)
    return moves


def _perspective_moves(length: float, height: float, rng: np.random.Generator) -> np.ndarray:
    return 1j * rng.uniform(0, height / 2, (2, 2)) * [[1], [-1]]


def _warp_words(sample: Sample, moves: _Moves, magnitude: float, rng: np.random.Generator) -> Sample:
    image = sample.image.copy()
    words = sample.polygons[~sample.ignore]
    boxes = fit_rectangles(words)
    for word, centre, (width, height), angle in zip(words, *boxes, strict=True):
        if magnitude == 0 or min(width, height) < SMALLEST_SIDE:
            continue
        along = np.exp(-1j * angle)
        if height > 1.5 * width:  # a word that runs downwards
            width, height, along = height, width, along * 1j
        shifts = magnitude * moves(width, height, rng)
        points = np.linspace(0, width, shifts.shape[1]) + 1j * np.array([[0], [height]])

        left, top, right, bottom = bounds(word)
        left, right = max(math.floor(left), 0), min(math.ceil(right), sample.size.width)
        top, bottom = max(math.floor(top), 0), min(math.ceil(bottom), sample.size.height)
        if right <= left or bottom <= top:
            continue
        # Rectifying, warping and pasting back are one map, so the word is resampled only once.
        frame = complex(*centre) - along * complex(width, height) / 2, along, width, height
        place = image[top:bottom, left:right]
        source, inside = np.zeros((2, *place.shape[:2]), np.float32), np.zeros(place.shape[:2], np.uint8)
        _map_word(source, inside, left, top, word, frame, (points + shifts).ravel(), points.ravel())
        warped = cv2.remap(
            sample.image, source[0], source[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        cv2.copyTo(warped, inside, place)
    return replace(sample, image=image)


@compiled
def _map_word(
    source: np.ndarray,
    inside: np.ndarray,
    left: int,
    top: int,
    word: np.ndarray,
    frame: tuple[complex, complex, float, float],
    moved: np.ndarray,
    original: np.ndarray,
) -> None:
    """Over a patch of the image, mark the pixels `inside` the word, and the x and y that each reads from."""
    origin, along, width, height = frame
    for row in range(inside.shape[0]):
        for column in range(inside.shape[1]):
            pixel = complex(left + column + 0.5, top + row + 0.5)
            if contains(word, pixel.real, pixel.imag):
                read = _moving_least_squares((pixel - origin) * along.conjugate(), moved, original)
                x, y = min(max(read.real, 0.5), width - 0.5), min(max(read.imag, 0.5), height - 0.5)
                read = origin + along * complex(x, y)
                source[0, row, column], source[1, row, column] = read.real - 0.5, read.imag - 0.5
                inside[row, column] = 1


@compiled
def _moving_least_squares(pixel: complex, moved: np.ndarray, original: np.ndarray) -> complex:
    """Where a pixel reads from, under the similarity that best fits the control points near it."""
    total = spread = 0.0
    gaps = originals = turn = 0j
    for k in range(len(moved)):
        gap = moved[k] - pixel
        squared = gap.real**2 + gap.imag**2
        weight = 1 / (squared + 1e-9)
        weighted = complex(weight * gap.real, weight * gap.imag)
        total += weight
        gaps += weighted
        originals += complex(weight * original[k].real, weight * original[k].imag)
        spread += weight * squared
        turn += weighted.conjugate() * original[k]
    # Sums about the pixel become sums about the weighted means, which saves a second pass.
    mean_gap, mean_original = gaps * (1 / total), originals * (1 / total)
    turn -= gaps.conjugate() * mean_original
    spread -= (gaps.conjugate() * mean_gap).real
    return mean_original - mean_gap * turn * (1 / spread)
