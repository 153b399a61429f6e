"""Generated pages, labelled by line. They add what receipts lack: paragraphs, tables, forms and faxes."""

from itertools import pairwise

import cv2
import numpy as np
from PIL import Image, ImageDraw

from nose_core.base.polygons import project, rectangle
from nose_tasks.textdet.boxes import Labels

from .lettering import (
    Box,
    Style,
    draw_word,
    enclosing_box,
    log_uniform,
    random_style,
    random_word,
    word_width,
)

_WIDTH = 900
_HEIGHT = 1100
_MARGIN = 60
_FONT_SIZES = (11, 30)
_LEAST_GAP = 2  # between two fields of a row, in font sizes


class _Page:
    """The ink of a page that is being set from the top down, and the boxes of its lines."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.ink = Image.new("L", (_WIDTH, _HEIGHT))
        self.canvas = ImageDraw.Draw(self.ink)
        self.boxes: list[Box] = []
        self.top = float(_MARGIN)

    def add_block(self) -> None:
        """Set a heading, some columns of prose, a table or a form, or draw a figure."""
        rng = self.rng
        kind = rng.choice(["heading", "prose", "table", "form", "figure"], p=[0.15, 0.3, 0.25, 0.2, 0.1])
        size = log_uniform(*_FONT_SIZES, rng) * (2 if kind == "heading" else 1)
        style = random_style(round(size), rng)
        leading = size * rng.uniform(1.2, 1.6 if kind == "prose" else 2.2)
        rows = 1 if kind == "heading" else int(rng.integers(2, 8))
        rows = min(rows, int((_HEIGHT - _MARGIN - self.top) // leading))
        tops = self.top + leading * np.arange(rows + 1)

        if kind == "figure":
            self._draw_figure(tops[0], tops[-1])
        else:
            self._set_grid(kind, style, tops)
        self.top = tops[-1] + rng.uniform(8, 40)

    def _set_grid(self, kind: str, style: Style, tops: np.ndarray) -> None:
        """Fill rows that start at `tops` with a line in each column, and rule a table or a form."""
        rng = self.rng
        most_columns = {"heading": 1, "prose": 2, "table": 6, "form": 3}[kind]
        shares = rng.uniform(1, 2.5, rng.integers(1, most_columns + 1))
        lefts = _MARGIN + (_WIDTH - 2 * _MARGIN) * np.append(0, shares.cumsum()) / shares.sum()
        gap = _LEAST_GAP * style.size
        is_ruled = kind == "table" and rng.random() < 0.6
        for top, bottom in pairwise(tops):
            baseline = (top + bottom) / 2 + 0.3 * style.size
            for left, right in pairwise(lefts):
                fullness = 1 if kind == "prose" and rng.random() < 0.8 else rng.uniform(0.2, 1)
                end = self._set_line(style, left + gap / 4, baseline, fullness * (right - left - gap))
                if is_ruled:
                    self.canvas.rectangle((left, top, right, bottom), outline=255)
                if kind == "form":
                    self.canvas.line((end, baseline + 2, right, baseline + 2), fill=255)

    def _set_line(self, style: Style, left: float, baseline: float, width: float) -> float:
        """Set as many words as fit in this width, note their box, and return where they end."""
        boxes = []
        x = left
        while True:
            word = random_word(style, self.rng)
            if self.rng.random() < 0.15:
                word += self.rng.choice(list(".,:"))
            if x + word_width(word, style) > left + width:
                break
            boxes.append(draw_word(self.canvas, word, x, baseline, style))
            x += word_width(word, style) + style.space
        if boxes:
            self.boxes.append(enclosing_box(boxes))
        return x

    def _draw_figure(self, top: float, bottom: float) -> None:
        """Draw curves, discs and bars between two heights, so that not all ink is text."""
        rng = self.rng
        for _ in range(rng.integers(3, 12)):
            x = np.sort(rng.uniform(_MARGIN, _WIDTH - _MARGIN, 2))
            y = np.sort(rng.uniform(top, bottom, 2))
            box = (x[0], y[0], min(x[1], x[0] + 200), y[1])
            shade = int(rng.integers(60, 256))
            match rng.integers(3):
                case 0:
                    start, end = rng.uniform(0, 360, 2)
                    self.canvas.arc(box, start, end, fill=shade, width=int(rng.integers(1, 4)))
                case 1:
                    self.canvas.ellipse(box, fill=shade)
                case 2:
                    self.canvas.rectangle(box, fill=shade)


def generate_page(rng: np.random.Generator) -> tuple[np.ndarray, Labels]:
    """Return an H×W×3 image of a page as a scanner or a fax might give it, and the boxes of its lines."""
    page = _Page(rng)
    while page.top < _HEIGHT - 2 * _MARGIN:
        page.add_block()

    degrees = rng.normal(0, 6 if rng.random() < 0.25 else 0.7)
    matrix = cv2.getRotationMatrix2D((_WIDTH / 2, _HEIGHT / 2), degrees, 1)
    ink = cv2.warpAffine(np.asarray(page.ink), matrix, (_WIDTH, _HEIGHT))
    quads = [project(np.vstack([matrix, (0, 0, 1)]), rectangle(*box)) for box in page.boxes]
    return _print(ink / 255, rng), Labels(quads)


def _print(ink: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turn H×W ink from 0 to 1 into an RGB image, with the faults of printing and scanning."""
    ink = cv2.GaussianBlur(ink, (0, 0), rng.uniform(0.3, 0.8))
    ink = ink + rng.normal(0, rng.uniform(0, 0.06), ink.shape)
    if rng.random() < 0.3:  # a fax, which is black or white, with specks
        is_speck = rng.random(ink.shape) < rng.uniform(0, 0.002)
        ink = (ink > rng.uniform(0.2, 0.4)) | is_speck
    paper = rng.uniform(200, 255) + rng.normal(0, 8, 3)
    pigment = rng.uniform(0, 90) + rng.normal(0, 15, 3)
    if rng.random() < 0.08:
        paper, pigment = pigment, paper
    image = paper + ink[..., None] * (pigment - paper)
    return image.clip(0, 255).astype(np.uint8)
