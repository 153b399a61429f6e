"""From labelled quads to the maps that the network learns."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nose_core.base.compiled import compiled
from nose_core.base.polygons import signed_area
from nose_core.base.sample import Size

from .rbox import STRIDE, cells_inside, fit_rectangles, map_shape, shrink


class Targets(NamedTuple):
    score: np.ndarray  # H×W bool: the cell is in a word's core
    geometry: np.ndarray  # 5×H×W float32
    mask: np.ndarray  # H×W bool: the cell is trained on


def encode(quads: np.ndarray, ignore: np.ndarray, size: Size, smallest_text: float) -> Targets:
    """The maps for an image of this size. Don't-care, thin and flat boxes are masked out."""
    return Targets(*(maps[0] for maps in encode_batch([quads], [ignore], size, smallest_text)))


def encode_batch(
    quads: Sequence[np.ndarray], ignore: Sequence[np.ndarray], size: Size, smallest_text: float
) -> Targets:
    """The stacked maps of several images. Their few words each cost less to measure all together."""
    count, shape = len(quads), map_shape(size.height, size.width)
    targets = Targets(
        np.zeros((count, *shape), bool),
        np.zeros((count, 5, *shape), np.float32),
        np.ones((count, *shape), bool),
    )
    images = np.repeat(np.arange(count), [len(each) for each in quads])
    words = _in_standard_order(np.concatenate(quads))
    centres, sizes, angles = fit_rectangles(words)
    areas = np.array([signed_area(word) for word in words])
    masked = np.concatenate(ignore) | (sizes.min(axis=1) < smallest_text) | (areas < 1)

    _mask_out(targets.mask, images[masked], words[masked])
    # Large words first, so that where two overlap, the smaller keeps its few cells.
    order = np.flatnonzero(~masked)[np.argsort(-areas[~masked], kind="stable")]
    _mark_cores(*targets, images[order], words[order], centres[order], sizes[order], angles[order])
    return targets


@compiled
def _mask_out(mask: np.ndarray, images: np.ndarray, quads: np.ndarray) -> None:
    for word in range(len(quads)):
        for row, column in cells_inside(quads[word], mask.shape[1], mask.shape[2]):
            mask[images[word], row, column] = False


@compiled
def _mark_cores(
    score: np.ndarray,
    geometry: np.ndarray,
    mask: np.ndarray,
    images: np.ndarray,
    quads: np.ndarray,
    centres: np.ndarray,
    sizes: np.ndarray,
    angles: np.ndarray,
) -> None:
    for word in range(len(quads)):
        image, cos, sin = images[word], math.cos(angles[word]), math.sin(angles[word])
        half_width, half_height = sizes[word, 0] / 2, sizes[word, 1] / 2
        for row, column in cells_inside(shrink(quads[word]), mask.shape[1], mask.shape[2]):
            x, y = STRIDE * column - centres[word, 0], STRIDE * row - centres[word, 1]
            along, down = x * cos - y * sin, x * sin + y * cos
            sides = half_height + down, half_width - along, half_height - down, half_width + along
            for side in range(4):
                geometry[image, side, row, column] = max(sides[side], 0.0)
            geometry[image, 4, row, column] = angles[word]
            score[image, row, column] = mask[image, row, column] = True


def _in_standard_order(quads: np.ndarray) -> np.ndarray:
    """Clockwise about the centre, which also untangles a quad that crosses itself."""
    points = np.sort(quads[..., 0] + 1j * quads[..., 1], axis=1)
    order = np.angle(points - points.mean(axis=1, keepdims=True)).argsort(axis=1, kind="stable")
    points = np.take_along_axis(points, order, axis=1)
    return np.stack([points.real, points.imag], axis=-1)
