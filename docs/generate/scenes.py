"""Drawn scenes for the manual's pictures, which so need no photograph."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

SIDE = 192
_CANVAS = 768  # Scenes are drawn large and then shrunk, which smooths their edges.

Colour = tuple[int, int, int]


class Scene(NamedTuple):
    """An H×W×3 image, and the quadrilaterals around its words."""

    image: np.ndarray
    words: list[list[tuple[float, float]]]


def all_scenes() -> list[Scene]:
    """Draw the four scenes."""
    return [house(), boat(), balloon(), van()]


def house() -> Scene:
    """Draw a house beside a tree."""
    canvas, draw = _landscape(sky=(84, 148, 214), ground=(96, 150, 78))
    draw.ellipse((590, 60, 700, 170), fill=(240, 214, 110))
    draw.rectangle((622, 420, 652, 600), fill=(98, 70, 48))
    draw.ellipse((545, 280, 730, 480), fill=(52, 110, 66))
    draw.rectangle((110, 320, 500, 640), fill=(226, 196, 150))
    draw.polygon([(70, 325), (305, 140), (540, 325)], fill=(176, 66, 54))
    draw.rectangle((160, 490, 250, 640), fill=(58, 84, 130))
    for left in (300, 390):
        draw.rectangle((left, 490, left + 75, 575), fill=(150, 196, 220), outline=(84, 62, 50), width=7)
    return _finish(canvas, _write(draw, "CAFE", (305, 400), 130, (70, 44, 36)))


def boat() -> Scene:
    """Draw a sailing boat."""
    canvas, draw = _landscape(sky=(226, 150, 104), ground=(38, 100, 150))
    draw.ellipse((70, 110, 190, 230), fill=(244, 226, 160))
    draw.rectangle((394, 100, 408, 540), fill=(80, 56, 44))
    draw.polygon([(418, 110), (418, 500), (650, 500)], fill=(238, 236, 226))
    draw.polygon([(384, 170), (384, 500), (200, 500)], fill=(204, 62, 58))
    draw.polygon([(130, 530), (690, 530), (600, 670), (210, 670)], fill=(40, 46, 66))
    return _finish(canvas, _write(draw, "LUNA", (405, 600), 110, (236, 232, 214)))


def balloon() -> Scene:
    """Draw a hot-air balloon."""
    canvas, draw = _landscape(sky=(110, 176, 206), ground=(170, 160, 84))
    draw.line([(240, 420), (345, 590), (425, 590), (530, 420)], fill=(70, 56, 48), width=6)
    for half_width, colour in ((220, (120, 62, 150)), (150, (232, 176, 60)), (70, (120, 62, 150))):
        draw.ellipse((385 - half_width, 60, 385 + half_width, 500), fill=colour)
    draw.rectangle((335, 580, 435, 660), fill=(120, 80, 48))
    draw.rounded_rectangle((235, 215, 535, 345), 24, fill=(240, 236, 226))
    return _finish(canvas, _write(draw, "SKY", (385, 280), 120, (50, 40, 80)))


def van() -> Scene:
    """Draw a delivery van."""
    canvas, draw = _landscape(sky=(140, 160, 196), ground=(100, 100, 108))
    draw.rounded_rectangle((70, 270, 520, 590), 24, fill=(236, 190, 50))
    draw.polygon([(520, 350), (630, 350), (710, 470), (710, 590), (520, 590)], fill=(220, 168, 40))
    draw.polygon([(545, 375), (617, 375), (675, 465), (545, 465)], fill=(150, 200, 224))
    for left in (130, 530):
        draw.ellipse((left, 530, left + 130, 660), fill=(170, 170, 176), outline=(34, 34, 40), width=34)
    return _finish(canvas, _write(draw, "POST", (295, 410), 140, (170, 44, 44)))


def _landscape(sky: Colour, ground: Colour) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    """Return a canvas with a sky that pales towards the horizon, and a ground that darkens from it."""
    rows = np.arange(_CANVAS)
    heights = (0, 519, 520, _CANVAS)
    colours = np.array([sky, (222, 226, 226), ground, np.multiply(ground, 0.6)])
    column = np.stack([np.interp(rows, heights, channel) for channel in colours.T], axis=1)
    canvas = Image.fromarray(np.repeat(column[:, None], _CANVAS, axis=1).astype(np.uint8))
    return canvas, ImageDraw.Draw(canvas)


def _write(
    draw: ImageDraw.ImageDraw, word: str, centre: tuple[int, int], height: int, colour: Colour
) -> tuple[float, ...]:
    """Write a word, and return its box."""
    style = {"font": ImageFont.load_default(height), "anchor": "mm", "stroke_width": 3}
    draw.text(centre, word, fill=colour, **style)
    return draw.textbbox(centre, word, **style)


def _finish(canvas: Image.Image, box: tuple[float, ...]) -> Scene:
    """Shrink a canvas, and the box of its word with a small margin, to the scene's size."""
    image = canvas.filter(ImageFilter.SMOOTH).resize((SIDE, SIDE), Image.Resampling.LANCZOS)
    left, top, right, bottom = np.multiply(box, SIDE / _CANVAS) + np.array([-3, -3, 3, 3])
    return Scene(np.array(image), [[(left, top), (right, top), (right, bottom), (left, bottom)]])
