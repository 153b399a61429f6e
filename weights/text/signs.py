"""Generated signs, pasted into photographs. They add what ICDAR 2015 lacks: large, sharp and steep words."""

import cv2
import numpy as np
from PIL import Image, ImageDraw

from nose_core.base.polygons import overlap_area, project, rectangle
from nose_tasks.textdet.boxes import Labels

from .lettering import Box, Style, draw_word, log_uniform, random_style, random_word, word_width

_SIGNS_TRIED = 12
_PLACES_TRIED = 10
_FONT_SIZES = (16, 150)
_LEAST_CONTRAST = 50  # grey levels between the letters and their ground
_LUMA = np.array([0.299, 0.587, 0.114])


def add_signs(photograph: np.ndarray, labels: Labels, rng: np.random.Generator) -> tuple[np.ndarray, Labels]:
    """Return an H×W×3 photograph with signs wherever it has no text, and its labels with their words."""
    image = photograph.astype(np.float32)
    occupied = list(labels.quads)
    words = []
    for _ in range(_SIGNS_TRIED):
        style = random_style(round(log_uniform(*_FONT_SIZES, rng)), rng)
        ink, boxes = _set_column(style, rng) if rng.random() < 0.06 else _set_lines(style, rng)
        outline = rectangle(0, 0, ink.shape[1], ink.shape[0])
        matrix = _find_place(outline, image.shape[:2], occupied, rng)
        if matrix is None:
            continue
        _paint(image, ink, matrix, rng)
        occupied.append(project(matrix, outline))
        words += [project(matrix, rectangle(*box)) for box in boxes]
    image += rng.normal(0, rng.uniform(0, 4), image.shape)
    ignore = [*labels.ignore, *np.zeros(len(words), bool)]
    return image.clip(0, 255).astype(np.uint8), Labels([*labels.quads, *words], ignore)


def _set_lines(style: Style, rng: np.random.Generator) -> tuple[np.ndarray, list[Box]]:
    """Set a few centred lines of words, and return their ink as an alpha mask, and each word's box."""
    most = 2 if style.size > 60 else 4
    lines = []
    for _ in range(rng.integers(1, most + 1)):
        lines.append([random_word(style, rng) for _ in range(rng.integers(1, most))])
    widths = [sum(word_width(word, style) + style.space for word in line) - style.space for line in lines]
    leading = style.size * rng.uniform(1.05, 1.6)
    margin = style.size * rng.uniform(0.3, 1)

    size = (round(max(widths) + 2 * margin), round(leading * (len(lines) - 1) + style.size + 2 * margin))
    ink = Image.new("L", size)
    boxes = []
    for number, (line, width) in enumerate(zip(lines, widths, strict=True)):
        x = (ink.width - width) / 2
        baseline = margin + 0.8 * style.size + number * leading
        for word in line:
            boxes.append(draw_word(ImageDraw.Draw(ink), word, x, baseline, style))
            x += word_width(word, style) + style.space
    return np.asarray(ink), boxes


def _set_column(style: Style, rng: np.random.Generator) -> tuple[np.ndarray, list[Box]]:
    """Set one word with its letters under each other, and return its ink as an alpha mask, and its box."""
    word = random_word(style, rng).upper()[:7]
    ink = Image.new("L", (2 * style.size, (len(word) + 1) * style.size))
    for number, letter in enumerate(word):
        x = (ink.width - word_width(letter, style)) / 2
        draw_word(ImageDraw.Draw(ink), letter, x, (number + 1.4) * style.size, style)
    left, top, width, height = cv2.boundingRect(np.asarray(ink))
    margin = 0.1 * style.size
    return np.asarray(ink), [(left - margin, top - margin, left + width + margin, top + height + margin)]


def _find_place(
    outline: np.ndarray, shape: tuple[int, ...], occupied: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray | None:
    """Return a 3×3 matrix that takes a sign's outline to a free place in an image of this shape, or None."""
    height, width = shape
    for _ in range(_PLACES_TRIED):
        corners = _random_view(outline, rng) + rng.uniform(0, (width, height))
        is_inside = (corners >= 0).all() and (corners <= (width, height)).all()
        if is_inside and not any(overlap_area(other, corners) for other in occupied):
            return cv2.getPerspectiveTransform(outline.astype(np.float32), corners.astype(np.float32))
    return None


def _random_view(outline: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a sign's corners about its centre, as a camera might see them: stretched, tapered and turned."""
    corners = outline - outline.mean(axis=0)
    corners[:, 0] *= log_uniform(0.6, 1.25, rng)
    corners[:, 1] *= 1 + rng.normal(0, 0.06) * np.sign(corners[:, 0])

    level = rng.normal(0, 6)
    slanted = rng.uniform(-90, 90)
    vertical = rng.choice([-90, 90]) + rng.normal(0, 5)
    degrees = rng.choice([level, slanted, vertical], p=[0.6, 0.28, 0.12])
    return corners @ cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2].T


def _paint(image: np.ndarray, ink: np.ndarray, matrix: np.ndarray, rng: np.random.Generator) -> None:
    """Paint the ink on a float image in place, through this 3×3 matrix, and usually a board beneath it."""
    softness = rng.uniform(0.3, 1.2)

    def warped(alpha: np.ndarray) -> np.ndarray:
        """Move an alpha mask into the image, and return it as H×W×1 from 0 to 1."""
        moved = cv2.warpPerspective(alpha, matrix, (image.shape[1], image.shape[0]))
        return cv2.GaussianBlur(moved, (0, 0), softness)[..., None] / np.float32(255)

    board = warped(np.full_like(ink, 255))
    opacity = rng.uniform(0.85, 1) if rng.random() < 0.75 else rng.uniform(0.2, 0.6)
    image += opacity * board * (_random_colour(rng) - image)

    ground = image[board[..., 0] > 0.5].mean(axis=0)
    colour = _random_colour(rng)
    while abs((colour - ground) @ _LUMA) < _LEAST_CONTRAST:
        colour = _random_colour(rng)
    if rng.random() < 0.15:  # a shadow
        offset = 1 + len(ink) // 80
        image *= 1 - 0.6 * warped(np.roll(ink, (offset, offset), axis=(0, 1)))
    image += warped(ink) * (colour - image)


def _random_colour(rng: np.random.Generator) -> np.ndarray:
    """Draw an RGB colour, which is often near a grey."""
    grey = rng.uniform(0, 255)
    colour = grey + rng.random() * (rng.uniform(0, 255, 3) - grey)
    return colour.astype(np.float32)
