"""Showing classes: a colour for each, tinted masks, name tags on objects, and a legend."""

import colorsys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from .fonts import choose_font, font

Colour = tuple[int, int, int]

_GOLDEN_RATIO_STEP = 0.618  # between the hues of successive classes, which keeps them far apart
# Saturations and values, taken in turn. Classes that are 5, 8 or 13 apart have like hues, so differ in these.
_SHADES = ((0.9, 1), (0.5, 1), (1, 0.7))
_MASK_OPACITY = 0.4
_LUMA = (0.299, 0.587, 0.114)
_LONGEST_NAME = 24  # characters

_TAG_FONT_SIZE = 10
_TAG_HEIGHT = 12
_LEGEND_FONT_SIZE = 13
_LEGEND_LINE_HEIGHT = 22
_SWATCH_SIDE = 14
_SWATCH_GAP = 5
_ENTRY_GAP = 16
_MOST_IN_A_LEGEND = 150


class ShownClass(NamedTuple):
    """A class as a picture shows it. Its number alone settles its colour."""

    number: int
    name: str

    @property
    def colour(self) -> Colour:
        """The class's 8-bit RGB colour."""
        return class_colour(self.number)

    @property
    def short_name(self) -> str:
        """The name on one line, cut short if it is long."""
        name = " ".join(self.name.split())
        return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"


def class_colour(number: int) -> Colour:
    """Return the 8-bit RGB colour of the class with this number, which is unlike those of its neighbours."""
    saturation, value = _SHADES[number % len(_SHADES)]
    red, green, blue = colorsys.hsv_to_rgb(_GOLDEN_RATIO_STEP * number % 1, saturation, value)
    return round(255 * red), round(255 * green), round(255 * blue)


def overlay_mask(image: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return a copy tinted with a colour for each class of an H×W mask. Negative classes get no tint."""
    present, palette_indices = np.unique(classes, return_inverse=True)
    palette = np.array([class_colour(number) for number in present.tolist()])
    colours = palette[palette_indices.reshape(classes.shape)]
    blended = (1 - _MASK_OPACITY) * image + _MASK_OPACITY * colours
    return np.where(classes[..., None] < 0, image, blended).astype(np.uint8)


def with_name_tags(image: np.ndarray, polygons: np.ndarray, classes: Sequence[ShownClass]) -> np.ndarray:
    """Return a copy with each of N×P×2 polygons' class named above its top left, within the image."""
    picture = Image.fromarray(image)
    draw = ImageDraw.Draw(picture)
    for polygon, shown in zip(polygons, classes, strict=True):
        text, font_file = choose_font(shown.short_name)
        tag_font = font(_TAG_FONT_SIZE, font_file)
        width = draw.textlength(text, tag_font) + 2
        left, top = np.nan_to_num(polygon).min(axis=0).tolist()
        left = max(0, min(left, picture.width - width))
        top = max(0, min(top, picture.height) - _TAG_HEIGHT)
        draw.rectangle((left, top, left + width, top + _TAG_HEIGHT - 1), fill=shown.colour)
        is_light = np.dot(shown.colour, _LUMA) > 128
        draw.text((left + 1, top), text, fill="black" if is_light else "white", font=tag_font)
    return np.array(picture)


def draw_legend(classes: Sequence[ShownClass], width: int) -> Image.Image:
    """Draw each class's colour and name, in lines of at most this width in pixels."""
    entries: list[tuple[str, Colour | None]] = [
        (shown.short_name, shown.colour) for shown in classes[:_MOST_IN_A_LEGEND]
    ]
    if len(classes) > _MOST_IN_A_LEGEND:
        entries.append((f"and {len(classes) - _MOST_IN_A_LEGEND:,} more", None))

    legend = Image.new("RGB", (width, len(entries) * _LEGEND_LINE_HEIGHT), "white")
    draw = ImageDraw.Draw(legend)
    left = 0
    top = 0
    for name, colour in entries:
        text, font_file = choose_font(name)
        name_font = font(_LEGEND_FONT_SIZE, font_file)
        entry_width = _SWATCH_SIDE + _SWATCH_GAP + round(draw.textlength(text, name_font))
        if left > 0 and left + entry_width > width:
            left = 0
            top += _LEGEND_LINE_HEIGHT
        if colour:
            draw.rectangle((left, top, left + _SWATCH_SIDE, top + _SWATCH_SIDE), fill=colour, outline="black")
        draw.text((left + _SWATCH_SIDE + _SWATCH_GAP, top), text, fill="black", font=name_font)
        left += entry_width + _ENTRY_GAP
    return legend.crop((0, 0, width, top + _LEGEND_LINE_HEIGHT))
