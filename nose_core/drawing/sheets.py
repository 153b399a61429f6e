"""Drawing polygons and keypoints on images, and laying images out as captioned sheets."""

import colorsys
import warnings
from collections.abc import Sequence
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw

from ..base.sample import Sample, Size
from ..data.images import resize
from .classes import Colour, ShownClass, draw_legend, with_name_tags
from .fonts import choose_font, font

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GREEN = (0, 230, 70)
GREY = (190, 190, 190)
_BLACK = (0, 0, 0)

# OpenCV draws at fixed-point coordinates, here in sixteenths of a pixel.
_SUBPIXEL_BITS = 4
_SUBPIXELS = 1 << _SUBPIXEL_BITS
_MAX_COORDINATE = 1e6  # in pixels, so that those fit in an int32
_POINT_RADIUS = 30  # in subpixels
_POINT_EDGE_RADIUS = 44

_SIDE_PER_LINE_PIXEL = 700  # lines get one pixel thicker for each such length of the image
_MAX_SMOOTH_ZOOM = 3
_RAINBOW_HUES = 0.8  # the share of the colour wheel that keypoints use, so that the last is unlike the first

# A sheet's layout, in pixels.
_GAP = 10
_TITLE_HEIGHT = 30
_TITLE_FONT_SIZE = 16
_CAPTION_LINE_HEIGHT = 17
_CAPTION_FONT_SIZE = 13


class Tile(NamedTuple):
    """One captioned picture of a `sheet`.

    Attributes:
        sample: The image. Its polygons are drawn in green, and the don't-care ones in grey.
        caption: The lines of text below it.
        points: Keypoints to draw, as P×3: x, y, and a position in the rainbow from 0 to 1 that gives the
            colour. A hidden keypoint has the position −1, and is grey.
        classes: Each polygon's class, if they have any, which gives it a name tag and its colour.
        legend: The classes that the sheet's legend must list for this picture, such as those of its mask.
    """

    sample: Sample
    caption: Sequence[str] = ()
    points: np.ndarray | None = None
    classes: Sequence[ShownClass] = ()
    legend: Sequence[ShownClass] = ()


def sheet(rows: Sequence[tuple[str, Sequence[Tile]]], tile_size: int = 256) -> np.ndarray:
    """Lay out titled rows of captioned tiles as one picture, below a legend if any tile asks for one.

    Args:
        rows: The title and the tiles of each row. There must be at least one row, and a tile in each.
        tile_size: The longest side of each tile's picture, in pixels.

    Returns:
        An H×W×3 uint8 RGB array.

    Examples:
        >>> sample = Sample.of(np.zeros((32, 32, 3), np.uint8))
        >>> picture = sheet([("Mistakes", [Tile(sample, ["cat", "taken for a dog"])])])
    """
    pictures_by_row = [[_render_tile(tile, tile_size) for tile in tiles] for _, tiles in rows]
    row_heights = [
        _row_height(tiles, pictures) for (_, tiles), pictures in zip(rows, pictures_by_row, strict=True)
    ]
    column_count = max(len(tiles) for _, tiles in rows)
    column_width = tile_size + _GAP
    page_width = _GAP + column_count * column_width
    classes = sorted({shown for _, tiles in rows for tile in tiles for shown in tile.legend})
    legend = draw_legend(classes, page_width - 2 * _GAP) if classes else None
    top = _GAP + (legend.height if legend else 0)
    page = Image.new("RGB", (page_width, top + sum(row_heights)), "white")
    if legend:
        page.paste(legend, (_GAP, _GAP))

    draw = ImageDraw.Draw(page)
    for (title, tiles), pictures, row_height in zip(rows, pictures_by_row, row_heights, strict=True):
        _draw_title(draw, title, top=top, max_width=page_width - 2 * _GAP)
        picture_top = top + _TITLE_HEIGHT
        for column, (tile, picture) in enumerate(zip(tiles, pictures, strict=True)):
            left = _GAP + column * column_width
            page.paste(Image.fromarray(picture), (left, picture_top))
            _draw_caption(draw, tile.caption, left=left, top=picture_top + len(picture))
        top += row_height
    return np.asarray(page)


def _render_tile(tile: Tile, longest_side: int) -> np.ndarray:
    """Return one picture of a grid, resized to `longest_side` pixels, with its polygons and keypoints drawn.

    Polygons have their class's colour, or else are green. Those flagged as don't-care are grey.
    """
    sample = tile.sample
    scale = longest_side / max(sample.size)
    image = resize_for_display(sample.image, longest_side)
    image = outline(image, sample.polygons[sample.ignore] * scale, GREY)
    labelled = sample.polygons[~sample.ignore] * scale
    if tile.classes:
        classes = list(compress(tile.classes, ~sample.ignore))
        for shown in sorted(set(classes)):
            image = outline(image, labelled[[own == shown for own in classes]], shown.colour)
        image = with_name_tags(image, labelled, classes)
    else:
        image = outline(image, labelled, GREEN)
    if tile.points is not None:
        _draw_points(image, tile.points * [scale, scale, 1])
    return image


def _row_height(tiles: Sequence[Tile], pictures: Sequence[np.ndarray]) -> int:
    """Return the height in pixels of one row of a grid: its title, its tallest captioned picture, and a gap.

    `tiles` hold the captions, and `pictures` are the same tiles' images as they will be drawn.
    """
    tile_heights = [
        len(picture) + _CAPTION_LINE_HEIGHT * len(tile.caption)
        for tile, picture in zip(tiles, pictures, strict=True)
    ]
    return _TITLE_HEIGHT + max(tile_heights) + _GAP


def _draw_title(draw: ImageDraw.ImageDraw, title: str, *, top: int, max_width: int) -> None:
    """Draw a row's title, dropping comma-separated parts from its end until it fits."""
    text, font_file = choose_font(title, "DejaVuSans-Bold")
    title_font = font(_TITLE_FONT_SIZE, font_file)
    while ", " in text and draw.textlength(text, title_font) > max_width:
        text = text.rpartition(", ")[0] + "…"
    draw.text((_GAP, top + 4), text, fill="black", font=title_font)


def _draw_caption(draw: ImageDraw.ImageDraw, lines: Sequence[str], *, left: int, top: int) -> None:
    """Draw a picture's caption, one line below another, from this top left corner in pixels."""
    for number, line in enumerate(lines):
        text, font_file = choose_font(line)
        line_top = top + 2 + number * _CAPTION_LINE_HEIGHT
        draw.text((left, line_top), text, fill="#333", font=font(_CAPTION_FONT_SIZE, font_file))


def _draw_points(image: np.ndarray, points: np.ndarray) -> None:
    """Draw keypoints on the image in place, as coloured dots with black edges.

    Each row of `points` is x, y, and a value from 0 to 1 that picks a colour of the rainbow. That value is
    negative for a hidden keypoint, which is drawn in grey.
    """
    is_finite = np.isfinite(points).all(axis=1)
    for x, y, rainbow_position in points[is_finite]:
        centre = _to_subpixels(np.array([x, y])).tolist()
        is_hidden = rainbow_position < 0
        colour = GREY if is_hidden else _bright_colour(_RAINBOW_HUES * rainbow_position)
        cv2.circle(image, centre, _POINT_EDGE_RADIUS, _BLACK, cv2.FILLED, cv2.LINE_AA, shift=_SUBPIXEL_BITS)
        cv2.circle(image, centre, _POINT_RADIUS, colour, cv2.FILLED, cv2.LINE_AA, shift=_SUBPIXEL_BITS)


def outline(image: np.ndarray, polygons: np.ndarray, colour: Colour, thinnest: int = 1) -> np.ndarray:
    """Return a copy with the polygons drawn on it, edged in black so that they show on any background.

    The lines are `thinnest` pixels wide on a small image, and wider on a large one.
    """
    image = image.copy()
    thickness = thinnest + max(image.shape) // _SIDE_PER_LINE_PIXEL
    corners = list(_to_subpixels(polygons))
    for line_colour, line_thickness in ((_BLACK, thickness + 1), (colour, thickness)):
        cv2.polylines(
            image,
            corners,
            isClosed=True,
            color=line_colour,
            thickness=line_thickness,
            lineType=cv2.LINE_AA,
            shift=_SUBPIXEL_BITS,
        )
    return image


def _to_subpixels(points: np.ndarray) -> np.ndarray:
    """Convert (x, y) points in pixels to the int32 fixed-point coordinates at which OpenCV draws.

    A pixel's centre lies at 0.5 in the input, and at a whole number of pixels for OpenCV.
    """
    centred = points.clip(-_MAX_COORDINATE, _MAX_COORDINATE) - 0.5
    return np.round(centred * _SUBPIXELS).astype(np.int32)


def resize_for_display(image: np.ndarray, longest_side: int) -> np.ndarray:
    """Resize an image for display, keeping its aspect ratio."""
    height, width = image.shape[:2]
    scale = longest_side / max(height, width)
    size = Size(width=max(1, round(width * scale)), height=max(1, round(height * scale)))
    if scale > _MAX_SMOOTH_ZOOM:
        # A tiny image shows its pixels, since smoothing would hide what the ops did to them.
        return cv2.resize(image, size, interpolation=cv2.INTER_NEAREST)
    return resize(image, size)


def _bright_colour(hue: float) -> Colour:
    """Return a vivid 8-bit RGB colour of this hue, which runs from 0 to 1 round the colour wheel."""
    red, green, blue = colorsys.hsv_to_rgb(hue, s=0.9, v=1)
    return round(255 * red), round(255 * green), round(255 * blue)


def figure_pixels(figure: "Figure") -> np.ndarray:
    """Render a Matplotlib figure as an H×W×3 uint8 RGB array."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(figure)
    # Matplotlib warns if its font lacks the script of a name that the user gave.
    with warnings.catch_warnings(action="ignore"):
        canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
