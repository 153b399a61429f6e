"""Images with their polygons, masks and keypoints drawn, and captioned sheets of them."""

import colorsys
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw

from ..base.sample import Sample, Size
from ..data.images import resize
from .fonts import font, legible

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Colour = tuple[int, int, int]
GREEN, GREY = (0, 230, 70), (190, 190, 190)

_GAP, _TITLE_HEIGHT, _LINE_HEIGHT = 10, 30, 17


class Tile(NamedTuple):
    sample: Sample
    caption: Sequence[str] = ()  # lines
    points: np.ndarray | None = None  # P×3: x, y, and a place from 0 to 1 in the rainbow, or −1 if hidden


def figure_pixels(figure: "Figure") -> np.ndarray:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings(action="ignore"):  # that the font lacks the script of some user's name
        canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def outline(image: np.ndarray, polygons: np.ndarray, colour: Colour, thinnest: int = 1) -> np.ndarray:
    """A copy with the polygons drawn on it, edged in black so that they show on any background."""
    image, thickness = image.copy(), thinnest + max(image.shape) // 700
    sixteenths = list(np.round((polygons.clip(-1e6, 1e6) - 0.5) * 16).astype(np.int32))
    cv2.polylines(image, sixteenths, True, (0, 0, 0), thickness + 1, cv2.LINE_AA, shift=4)
    cv2.polylines(image, sixteenths, True, colour, thickness, cv2.LINE_AA, shift=4)
    return image


def scaled(image: np.ndarray, longest_side: int) -> np.ndarray:
    scale = longest_side / max(image.shape[:2])
    size = Size(*(max(1, round(side * scale)) for side in Size.of(image)))
    # A tiny image shows its pixels, since smoothing would hide what the ops did to them.
    return cv2.resize(image, size, interpolation=cv2.INTER_NEAREST) if scale > 3 else resize(image, size)


def with_boxes(sample: Sample, longest_side: int) -> np.ndarray:
    """The sample at this size, with its polygons in green and the don't-care ones in grey."""
    image, scale = scaled(sample.image, longest_side), longest_side / max(sample.size)
    image = outline(image, sample.polygons[sample.ignore] * scale, GREY)
    return outline(image, sample.polygons[~sample.ignore] * scale, GREEN)


def with_points(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    image = image.copy()
    for x, y, place in points[np.isfinite(points).all(axis=1)].clip(-1e6, 1e6):
        centre = round(16 * (x - 0.5)), round(16 * (y - 0.5))
        for colour, radius in (((0, 0, 0), 44), (GREY if place < 0 else _bright(0.8 * place), 30)):
            cv2.circle(image, centre, radius, colour, cv2.FILLED, cv2.LINE_AA, shift=4)
    return image


def tinted(image: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A copy with each class of an H×W mask in a colour of its own. Negative ones are left as they are."""
    known, numbers = np.unique(classes, return_inverse=True)
    colours = np.array([_bright(0.618 * number % 1) for number in known])[numbers.reshape(classes.shape)]
    return np.where(classes[..., None] < 0, image, 0.6 * image + 0.4 * colours).astype(np.uint8)


def _bright(hue: float) -> Colour:
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.9, 1))
    return red, green, blue


def _picture(tile: Tile, longest_side: int) -> np.ndarray:
    image, scale = with_boxes(tile.sample, longest_side), longest_side / max(tile.sample.size)
    return image if tile.points is None else with_points(image, tile.points * [scale, scale, 1])


def _tile_height(image: np.ndarray, tile: Tile) -> int:
    return len(image) + _LINE_HEIGHT * len(tile.caption)


def sheet(rows: Sequence[tuple[str, Sequence[Tile]]], tile_size: int = 256) -> np.ndarray:
    """Titled rows of captioned tiles."""
    pictures = [[_picture(tile, tile_size) for tile in tiles] for _, tiles in rows]
    heights = [
        _TITLE_HEIGHT + _GAP + max(map(_tile_height, images, tiles))
        for images, (_, tiles) in zip(pictures, rows, strict=True)
    ]
    width = _GAP + max(map(len, pictures)) * (tile_size + _GAP)
    page = Image.new("RGB", (width, sum(heights) + _GAP), "white")
    pen, top = ImageDraw.Draw(page), _GAP
    for (title, tiles), images, height in zip(rows, pictures, heights, strict=True):
        title, file = legible(title, "DejaVuSans-Bold")
        while ", " in title and pen.textlength(title, font(16, file)) > width - 2 * _GAP:
            title = title.rpartition(", ")[0] + "…"
        pen.text((_GAP, top + 4), title, "black", font(16, file))
        for column, (tile, image) in enumerate(zip(tiles, images, strict=True)):
            left = _GAP + column * (tile_size + _GAP)
            page.paste(Image.fromarray(image), (left, top + _TITLE_HEIGHT))
            for number, (line, file) in enumerate(map(legible, tile.caption)):
                below = top + _TITLE_HEIGHT + len(image) + 2 + number * _LINE_HEIGHT
                pen.text((left, below), line, "#333", font(13, file))
        top += height
    return np.asarray(page)
