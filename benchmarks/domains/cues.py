"""Generated datasets whose two classes differ by one cue alone, which some common op would erase."""

import colorsys
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

# Draws an example of class 0 or 1 on a background, in place.
DrawCue = Callable[[np.ndarray, int, np.random.Generator], None]
Hsv = tuple[float, float, float]

# Outlines are centred on the origin, in the pixels of an image of this side.
_OUTLINE_IMAGE_SIDE = 32
_LETTER_F = np.array(
    [[-5, -8], [6, -8], [6, -5], [-2, -5], [-2, -1], [3, -1], [3, 2], [-2, 2], [-2, 8], [-5, 8]]
)
_LETTER_T = np.array([[-7, -8], [7, -8], [7, -4], [2, -4], [2, 8], [-2, 8], [-2, -4], [-7, -4]])
_OCTAGON = 8 * np.array([[np.cos(angle), np.sin(angle)] for angle in np.arange(8) * np.pi / 4])
_CLASS_NAMES = ("a", "b")


def _draw_shape(image: np.ndarray, outline: np.ndarray, hsv: Hsv, rng: np.random.Generator) -> None:
    """Fill an outline near the middle of the image, at a slightly random angle, scale and position."""
    angle = rng.uniform(-0.2, 0.2)
    scale = rng.uniform(0.7, 1.1)
    centre = rng.uniform(0.35, 0.65, 2)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    corners = len(image) * (outline @ rotation / _OUTLINE_IMAGE_SIDE * scale + centre)
    colour = [255 * channel for channel in colorsys.hsv_to_rgb(*hsv)]
    cv2.fillPoly(image, [corners.round().astype(np.int32)], colour, cv2.LINE_AA)


def _random_bright_colour(rng: np.random.Generator) -> Hsv:
    return rng.random(), rng.uniform(0.2, 1), rng.uniform(0.7, 1)


def _draw_mirror(image: np.ndarray, label: int, rng: np.random.Generator) -> None:
    """Draw an F, which is mirrored in class 1."""
    outline = _LETTER_F * [-1, 1] if label == 1 else _LETTER_F
    _draw_shape(image, outline, _random_bright_colour(rng), rng)


def _draw_half_turn(image: np.ndarray, label: int, rng: np.random.Generator) -> None:
    """Draw a T, which is upside down in class 1."""
    outline = -_LETTER_T if label == 1 else _LETTER_T
    _draw_shape(image, outline, _random_bright_colour(rng), rng)


def _draw_hue(image: np.ndarray, label: int, rng: np.random.Generator) -> None:
    """Draw an octagon, which is red in class 0 and orange in class 1."""
    hue = 0.08 * label + rng.uniform(0, 0.04)
    saturation, value = rng.uniform(0.6, 1, 2)
    _draw_shape(image, _OCTAGON, (hue, saturation, value), rng)


def _draw_brightness(image: np.ndarray, label: int, rng: np.random.Generator) -> None:
    """Draw a pale octagon, which is brighter in class 1."""
    hue = rng.random()
    value = 0.6 + 0.2 * label + rng.uniform(0, 0.1)
    _draw_shape(image, _OCTAGON, (hue, 0.3, value), rng)


def _draw_edge_mark(image: np.ndarray, label: int, rng: np.random.Generator) -> None:
    """Draw an octagon, and in class 1 also a small white mark on one edge of the image."""
    _draw_shape(image, _OCTAGON, _random_bright_colour(rng), rng)
    side = len(image)
    start = rng.integers(side * 7 // 8)
    quarter_turns = int(rng.integers(4))
    if label == 1:
        rotated_view = np.rot90(image, quarter_turns)
        rotated_view[: side // 16, start : start + side // 8] = 255


CUES: dict[str, DrawCue] = {
    "mirror": _draw_mirror,
    "half_turn": _draw_half_turn,
    "hue": _draw_hue,
    "brightness": _draw_brightness,
    "edge_mark": _draw_edge_mark,
}


def generate(cue: str, count: int, side: int = 32, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return N×H×W×3 images of a cue on dark, blotchy backgrounds, and their labels, which alternate."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    images = np.empty((count, side, side, 3), np.uint8)
    for image, label in zip(images, labels.tolist(), strict=True):
        blotches = cv2.resize(rng.uniform(20, 100, (4, 4, 3)), (side, side))
        noise = rng.normal(0, 6, image.shape)
        image[:] = (blotches + noise).clip(0, 255)
        CUES[cue](image, label, rng)
    return images, labels


def write_folders(cue: str, root: Path) -> Path:
    """Write a cue's dataset as class folders in `root`/train and `root`/test, and return `root`."""
    for seed, split in enumerate(("train", "test")):
        images, labels = generate(cue, 400, side=96, seed=seed)
        for index, (image, label) in enumerate(zip(images, labels, strict=True)):
            folder = root / split / _CLASS_NAMES[label]
            folder.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / f"{index}.png"), cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    return root
