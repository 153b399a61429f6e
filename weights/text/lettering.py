"""Random words, and drawing them in a random style with the boxes around their ink."""

import string
from typing import NamedTuple

import numpy as np
from PIL import ImageDraw, ImageFont

from nose_core.drawing.fonts import font

Box = tuple[float, float, float, float]  # left, top, right and bottom

# These all come with Matplotlib.
_FONTS = (
    "DejaVuSans",
    "DejaVuSans-Bold",
    "DejaVuSans-Oblique",
    "DejaVuSans-BoldOblique",
    "DejaVuSansMono",
    "DejaVuSansMono-Bold",
    "DejaVuSerif",
    "DejaVuSerif-Bold",
    "DejaVuSerif-Italic",
    "STIXGeneral",
    "STIXGeneralBol",
    "STIXGeneralBolIta",
    "STIXGeneralItalic",
    "cmb10",
    "cmr10",
    "cmss10",
    "cmtt10",
)
_LETTERS = list(string.ascii_lowercase + "eeeeetttaaaooiinnsshrrdlu")  # roughly as common as in English
_NUMBER_PROBABILITY = 0.12
_MARGIN = 0.08  # between the ink and its box, in font sizes


class Style(NamedTuple):
    """How a block of text is set."""

    face: ImageFont.FreeTypeFont
    size: int
    spacing: float  # added between letters, in pixels
    space: float  # between words, in pixels
    stroke: int  # added around each letter, in pixels
    casing: str  # the name of a method of `str`


def log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    """Draw a number between the limits, uniformly on a log scale."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_style(size: int, rng: np.random.Generator) -> Style:
    """Choose a font, a spacing, a weight and a letter case for text of this size in pixels."""
    spacing = size * rng.uniform(0, 0.25) if rng.random() < 0.25 else 0
    stroke = round(size * rng.uniform(0, 0.04)) if rng.random() < 0.3 else 0
    return Style(
        face=font(size, str(rng.choice(_FONTS))),
        size=size,
        spacing=spacing + stroke,
        space=size * rng.uniform(0.3, 0.6) + 2 * spacing,
        stroke=stroke,
        casing=str(rng.choice(["upper", "lower", "title"])),
    )


def random_word(style: Style, rng: np.random.Generator) -> str:
    """Return a made-up word or number of 2 to 12 characters."""
    length = round(log_uniform(2, 12, rng))
    if rng.random() < _NUMBER_PROBABILITY:
        return "".join(rng.choice(list(string.digits), min(length, 6)))
    word = "".join(rng.choice(_LETTERS, length))
    return getattr(word, style.casing)()


def word_width(word: str, style: Style) -> float:
    """Return how far the pen moves in drawing a word."""
    return sum(style.face.getlength(letter) + style.spacing for letter in word)


def draw_word(canvas: ImageDraw.ImageDraw, word: str, x: float, baseline: float, style: Style) -> Box:
    """Draw a word in white from this point on its baseline, and return the box around it."""
    boxes = []
    for letter in word:
        origin = (x, baseline)
        canvas.text(origin, letter, fill=255, font=style.face, anchor="ls", stroke_width=style.stroke)
        boxes.append(canvas.textbbox(origin, letter, style.face, anchor="ls", stroke_width=style.stroke))
        x += style.face.getlength(letter) + style.spacing
    left, top, right, bottom = enclosing_box(boxes)
    margin = 1 + _MARGIN * style.size
    return left - margin, top - margin, right + margin, bottom + margin


def enclosing_box(boxes: list[Box]) -> Box:
    """Return the smallest box that holds all of these."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)
