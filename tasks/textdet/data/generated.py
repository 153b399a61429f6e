"""Generated scene text: words of varied size, angle and colour, over clutter that is not text."""

import string
from collections.abc import Iterator, Sequence
from typing import Literal

import cv2
import numpy as np
from PIL import Image, ImageDraw

from nose_core.base.polygons import overlap_area, rectangle
from nose_core.drawing.fonts import font

from ..icdar import Labels
from .scenes import Scene

SIDE = 256

_FONTS = (
    *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono", "DejaVuSansMono-Bold"),
    *("DejaVuSerif", "DejaVuSerif-Bold", "STIXGeneralBol", "STIXGeneralBolIta"),
)
_LUMA = np.array([0.299, 0.587, 0.114])


class GeneratedScenes:
    """Each scene is a pure function of its split and index, so the splits share none."""

    def __init__(self, split: Literal["train", "test", "held-out"], count: int) -> None:
        self.split, self.count = split, count

    def __len__(self) -> int:
        return self.count

    def each(self, indices: Sequence[int]) -> Iterator[Scene]:
        return (self[index] for index in indices)

    def __getitem__(self, index: int) -> Scene:
        rng = np.random.default_rng([("train", "test", "held-out").index(self.split), index])
        image = _clutter(rng)
        quads: list[np.ndarray] = []
        for _ in range(rng.integers(3, 8)):
            _add_word(image, quads, rng)
        noise = rng.integers(-6, 7, image.shape, np.int16)
        image = (cv2.GaussianBlur(image, (3, 3), rng.uniform(0.3, 0.8)) + noise).clip(0, 255).astype(np.uint8)
        return Scene(f"generated {self.split} scene {index}", image, Labels(quads))


def _clutter(rng: np.random.Generator) -> np.ndarray:
    """Smooth colour under blocks, rings, lines and railings, which have edges as text has."""
    image = cv2.resize(rng.integers(0, 256, (3, 3, 3), np.uint8), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    for _ in range(rng.integers(8, 18)):
        colour, thickness = rng.integers(0, 256, 3).tolist(), int(rng.integers(1, 4))
        at, extent = rng.integers(0, SIDE, 2), rng.integers(6, 60, 2)
        match rng.integers(5):
            case 0:
                cv2.rectangle(
                    image, at.tolist(), (at + extent).tolist(), colour, int(rng.choice([-1, thickness]))
                )
            case 1:
                filled = int(rng.choice([-1, thickness]))
                cv2.ellipse(
                    image,
                    at.tolist(),
                    (extent // 2).tolist(),
                    rng.uniform(0, 180),
                    0,
                    360,
                    colour,
                    filled,
                    cv2.LINE_AA,
                )
            case 2:
                cv2.line(
                    image, at.tolist(), rng.integers(0, SIDE, 2).tolist(), colour, thickness, cv2.LINE_AA
                )
            case 3:
                cv2.fillPoly(
                    image, [(at + rng.integers(-40, 40, (3, 2))).astype(np.int32)], colour, cv2.LINE_AA
                )
            case 4:
                for x in range(at[0], at[0] + extent[0], int(rng.integers(5, 11))):
                    cv2.line(image, (x, int(at[1])), (x, int(at[1] + extent[1] // 2)), colour, thickness)
    return image


def _add_word(image: np.ndarray, quads: list[np.ndarray], rng: np.random.Generator) -> None:
    """Paint a word where there is room for it, if there is."""
    ink = _render_word(rng)
    height, width = ink.shape
    box = rectangle(0, 0, width, height)
    for _ in range(10):
        placement = cv2.getRotationMatrix2D((width / 2, height / 2), np.clip(rng.normal(0, 15), -35, 35), 1)
        placement[:, 2] += rng.uniform(0, SIDE, 2) - (width / 2, height / 2)
        quad, margin = (
            corners @ placement[:, :2].T + placement[:, 2]
            for corners in (box, rectangle(-4, -4, width + 4, height + 4))
        )
        if quad.min() >= 0 and quad.max() <= SIDE and not any(overlap_area(other, margin) for other in quads):
            break
    else:
        return
    quads.append(quad)
    alpha = cv2.warpAffine(ink, placement, (SIDE, SIDE))
    inked = alpha > 0
    behind = image[inked]
    colours = rng.integers(0, 256, (6, 3))
    colour = colours[np.abs((colours - behind.mean(axis=0)) @ _LUMA).argmax()]  # the most legible of a few
    image[inked] = behind + (colour - behind) * (alpha[inked, None] / 255)


def _render_word(rng: np.random.Generator) -> np.ndarray:
    """The word's coverage of each pixel, with a small margin."""
    alphabet = string.digits if rng.random() < 0.1 else string.ascii_lowercase + "aeiou" * 2
    word = "".join(rng.choice(list(alphabet), rng.integers(3, 8)))
    word = (word, word.upper(), word.title())[rng.integers(3)]
    face = font(round(14 * 2.8 ** rng.random()), _FONTS[rng.integers(len(_FONTS))])
    left, top, right, bottom = face.getbbox(word)
    canvas = Image.new("L", (round(right - left) + 4, round(bottom - top) + 4))
    ImageDraw.Draw(canvas).text((2 - left, 2 - top), word, 255, face)
    return np.asarray(canvas)
