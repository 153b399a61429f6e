"""Generated scene text: words of varied size, angle and colour, over clutter that is not text."""

import string
from collections.abc import Iterator, Sequence
from typing import Literal

import cv2
import numpy as np
from PIL import Image, ImageDraw

from nose_core.base.polygons import overlap_area, rectangle
from nose_core.drawing.fonts import font

from ..boxes import Labels
from .scenes import Scene

SIDE = 256

_SPLIT_SEEDS = {"train": 0, "test": 1, "held-out": 2}
_FONTS = (
    "DejaVuSans",
    "DejaVuSans-Bold",
    "DejaVuSans-Oblique",
    "DejaVuSansMono",
    "DejaVuSansMono-Bold",
    "DejaVuSerif",
    "DejaVuSerif-Bold",
    "STIXGeneralBol",
    "STIXGeneralBolIta",
)
_MIN_FONT_SIZE = 14
_FONT_SIZE_RATIO = 2.8  # The largest size over the smallest.
_LETTERS = string.ascii_lowercase + "aeiou" * 2  # Extra vowels make the words look more like real ones.
_NUMBER_PROBABILITY = 0.1
_INK_MARGIN = 2  # Pixels between a word's ink and its box.
_WORD_GAP = 4  # Pixels kept free around a word's box.
_ANGLE_STD = 15  # Degrees.
_MAX_ANGLE = 35
_PLACEMENT_TRIES = 10
_LUMA = np.array([0.299, 0.587, 0.114])


class GeneratedScenes:
    """A dataset of `count` synthetic scenes.

    Each scene is a pure function of its split and index, so the splits share none.
    """

    def __init__(self, split: Literal["train", "test", "held-out"], count: int) -> None:
        self.split = split
        self.count = count

    def __len__(self) -> int:
        return self.count

    def read_many(self, indices: Sequence[int]) -> Iterator[Scene]:
        """Yield the generated images at these indices, each with its words' boxes."""
        return (self[index] for index in indices)

    def __getitem__(self, index: int) -> Scene:
        """Paint random words on a cluttered background, blur it and add noise. Return it with its boxes."""
        rng = np.random.default_rng([_SPLIT_SEEDS[self.split], index])
        image = _draw_background(rng)
        quads: list[np.ndarray] = []
        for _ in range(rng.integers(3, 8)):
            _add_word(image, quads, rng)
        noise = rng.integers(-6, 7, image.shape, np.int16)
        blurred = cv2.GaussianBlur(image, (3, 3), sigmaX=rng.uniform(0.3, 0.8))
        image = (blurred + noise).clip(0, 255).astype(np.uint8)
        return Scene(f"generated {self.split} scene {index}", image, Labels(quads))


def _draw_background(rng: np.random.Generator) -> np.ndarray:
    """Return an RGB image of smooth colour and random shapes, so that edges alone do not give text away."""
    colour_grid = rng.integers(0, 256, (3, 3, 3), np.uint8)
    image = cv2.resize(colour_grid, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    for _ in range(rng.integers(8, 18)):
        _add_shape(image, rng)
    return image


def _add_shape(image: np.ndarray, rng: np.random.Generator) -> None:
    """Paint a random block, ellipse, line, triangle or railing on the image."""
    colour = rng.integers(0, 256, 3).tolist()
    thickness = int(rng.integers(1, 4))
    x, y = rng.integers(0, SIDE, 2).tolist()
    width, height = rng.integers(6, 60, 2).tolist()
    shapes = ("block", "ellipse", "line", "triangle", "railing")
    match shapes[rng.integers(len(shapes))]:
        case "block":
            stroke = int(rng.choice([cv2.FILLED, thickness]))
            cv2.rectangle(image, (x, y), (x + width, y + height), colour, stroke)
        case "ellipse":
            stroke = int(rng.choice([cv2.FILLED, thickness]))
            degrees = rng.uniform(0, 180)
            radii = (width // 2, height // 2)
            cv2.ellipse(image, (x, y), radii, degrees, 0, 360, colour, stroke, cv2.LINE_AA)
        case "line":
            end = rng.integers(0, SIDE, 2).tolist()
            cv2.line(image, (x, y), end, colour, thickness, cv2.LINE_AA)
        case "triangle":
            corners = np.array([x, y]) + rng.integers(-40, 40, (3, 2))
            cv2.fillPoly(image, [corners.astype(np.int32)], colour, cv2.LINE_AA)
        case "railing":
            spacing = int(rng.integers(5, 11))
            for bar_x in range(x, x + width, spacing):
                cv2.line(image, (bar_x, y), (bar_x, y + height // 2), colour, thickness)


def _add_word(image: np.ndarray, quads: list[np.ndarray], rng: np.random.Generator) -> None:
    """Paint a random word on the image and append its box to `quads`, unless no room is found for it."""
    ink = _render_word(rng)
    height, width = ink.shape
    matrix = _find_placement(width, height, quads, rng)
    if matrix is None:
        return
    quads.append(_transform_points(rectangle(0, 0, width, height), matrix))

    alpha = cv2.warpAffine(ink, matrix, (SIDE, SIDE))
    inked = alpha > 0
    background = image[inked]
    # Take the most legible of a few colours.
    colours = rng.integers(0, 256, (6, 3))
    contrasts = np.abs((colours - background.mean(axis=0)) @ _LUMA)
    colour = colours[contrasts.argmax()]
    image[inked] = background + (colour - background) * (alpha[inked, None] / 255)


def _find_placement(
    width: int, height: int, occupied: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray | None:
    """Return a random 2×3 affine matrix that moves a word's `width`×`height` box to a free spot.

    The box ends up inside the image and clear of the `occupied` quads. Return None if no try succeeds.
    """
    centre = (width / 2, height / 2)
    box = rectangle(0, 0, width, height)
    padded_box = rectangle(-_WORD_GAP, -_WORD_GAP, width + _WORD_GAP, height + _WORD_GAP)
    for _ in range(_PLACEMENT_TRIES):
        degrees = np.clip(rng.normal(0, _ANGLE_STD), -_MAX_ANGLE, _MAX_ANGLE)
        matrix: np.ndarray = cv2.getRotationMatrix2D(centre, degrees, scale=1)
        matrix[:, 2] += rng.uniform(0, SIDE, 2) - centre
        quad = _transform_points(box, matrix)
        padded_quad = _transform_points(padded_box, matrix)
        is_inside = quad.min() >= 0 and quad.max() <= SIDE
        if is_inside and not any(overlap_area(other, padded_quad) for other in occupied):
            return matrix
    return None


def _transform_points(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply a 2×3 affine matrix to N×2 points."""
    return points @ matrix[:, :2].T + matrix[:, 2]


def _render_word(rng: np.random.Generator) -> np.ndarray:
    """Return a random word as an alpha mask, with a small margin."""
    alphabet = string.digits if rng.random() < _NUMBER_PROBABILITY else _LETTERS
    length = rng.integers(3, 8)
    word = "".join(rng.choice(list(alphabet), length))
    casings = (word, word.upper(), word.title())
    word = casings[rng.integers(len(casings))]

    font_size = round(_MIN_FONT_SIZE * _FONT_SIZE_RATIO ** rng.random())
    face = font(font_size, _FONTS[rng.integers(len(_FONTS))])
    left, top, right, bottom = face.getbbox(word)
    width = round(right - left) + 2 * _INK_MARGIN
    height = round(bottom - top) + 2 * _INK_MARGIN
    canvas = Image.new("L", (width, height))
    ImageDraw.Draw(canvas).text((_INK_MARGIN - left, _INK_MARGIN - top), word, fill=255, font=face)
    return np.asarray(canvas)
