"""Generated sets whose two classes differ by one cue alone, which some usual op would erase."""

import colorsys
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

Drawing = Callable[[np.ndarray, int, np.random.Generator], None]  # on a background, for class 0 or 1
_LETTER_F = np.array(
    [[-5, -8], [6, -8], [6, -5], [-2, -5], [-2, -1], [3, -1], [3, 2], [-2, 2], [-2, 8], [-5, 8]]
)
_LETTER_T = np.array([[-7, -8], [7, -8], [7, -4], [2, -4], [2, 8], [-2, 8], [-2, -4], [-7, -4]])
_OCTAGON = 8 * np.array([[np.cos(turn), np.sin(turn)] for turn in np.arange(8) * np.pi / 4])


def _shape(image: np.ndarray, outline: np.ndarray, hsv: tuple[float, ...], rng: np.random.Generator) -> None:
    side, slant = len(image), rng.uniform(-0.2, 0.2)
    turned = outline @ [[np.cos(slant), np.sin(slant)], [-np.sin(slant), np.cos(slant)]]
    corners = side * (turned / 32 * rng.uniform(0.7, 1.1) + rng.uniform(0.35, 0.65, 2))
    colour = [255 * channel for channel in colorsys.hsv_to_rgb(*hsv)]
    cv2.fillPoly(image, [corners.round().astype(np.int32)], colour, cv2.LINE_AA)


def _any_colour(rng: np.random.Generator) -> tuple[float, ...]:
    return rng.random(), rng.uniform(0.2, 1), rng.uniform(0.7, 1)


def mirror(image: np.ndarray, label: int, rng: np.random.Generator) -> None:
    _shape(image, _LETTER_F * [1 - 2 * label, 1], _any_colour(rng), rng)


def half_turn(image: np.ndarray, label: int, rng: np.random.Generator) -> None:
    _shape(image, _LETTER_T * (1 - 2 * label), _any_colour(rng), rng)


def hue(image: np.ndarray, label: int, rng: np.random.Generator) -> None:
    _shape(image, _OCTAGON, (0.08 * label + rng.uniform(0, 0.04), *rng.uniform(0.6, 1, 2)), rng)


def brightness(image: np.ndarray, label: int, rng: np.random.Generator) -> None:
    _shape(image, _OCTAGON, (rng.random(), 0.3, 0.6 + 0.2 * label + rng.uniform(0, 0.1)), rng)


def edge_mark(image: np.ndarray, label: int, rng: np.random.Generator) -> None:
    _shape(image, _OCTAGON, _any_colour(rng), rng)
    side, start = len(image), rng.integers(len(image) * 7 // 8)
    np.rot90(image, rng.integers(4))[: side // 16 * label, start : start + side // 8] = 255


CUES: dict[str, Drawing] = {draw.__name__: draw for draw in (mirror, half_turn, hue, brightness, edge_mark)}


def generate(cue: str, count: int, side: int = 32, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """N×H×W×3 images on dark, blotchy backgrounds, and their labels."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % 2
    images = np.empty((count, side, side, 3), np.uint8)
    for image, label in zip(images, labels.tolist(), strict=True):
        blotches = cv2.resize(rng.uniform(20, 100, (4, 4, 3)), (side, side))
        image[:] = (blotches + rng.normal(0, 6, image.shape)).clip(0, 255)
        CUES[cue](image, label, rng)
    return images, labels


def write_folders(cue: str, root: Path) -> Path:
    for seed, split in enumerate(("train", "test")):
        for number, (image, label) in enumerate(zip(*generate(cue, 400, side=96, seed=seed), strict=True)):
            (folder := root / split / "ab"[label]).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(folder / f"{number}.png", image[..., ::-1])
    return root
