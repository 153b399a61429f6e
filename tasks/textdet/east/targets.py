"""Encoding labelled quads as the maps that the network learns."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nose_core.base.compiled import compiled
from nose_core.base.polygons import signed_area
from nose_core.base.sample import Size

from .rbox import (
    ANGLE,
    GEOMETRY_CHANNELS,
    STRIDE,
    as_complex,
    as_pairs,
    cells_inside,
    fit_rectangles,
    map_shape,
    shrink,
)


class Targets(NamedTuple):
    """The training maps of one image. A batch's have one more leading dimension."""

    score: np.ndarray  # H×W bool: the cell is in a word's core
    geometry: np.ndarray  # 5×H×W float32
    mask: np.ndarray  # H×W bool: the cell is trained on


def encode(quads: np.ndarray, ignore: np.ndarray, size: Size, smallest_text: float) -> Targets:
    """Return EAST's score, geometry and mask maps for one image of this size.

    `quads` are its words' N×4×2 corners. Those that `ignore` flags, and those with a side under
    `smallest_text` pixels, are masked out of the loss.
    """
    batch = encode_batch([quads], [ignore], size, smallest_text)
    return Targets(batch.score[0], batch.geometry[0], batch.mask[0])


def encode_batch(
    quads: Sequence[np.ndarray], ignore: Sequence[np.ndarray], size: Size, smallest_text: float
) -> Targets:
    """Return EAST's stacked score, geometry and mask maps for several images of one size.

    Don't-care, thin and flat boxes are masked out of the loss.

    Args:
        quads: Each image's words, as N×4×2 corners in any order.
        ignore: Each image's N don't-care flags.
        size: The size of every image.
        smallest_text: A box with a shorter side than this, in pixels, is too thin to train on.
    """
    batch_size = len(quads)
    rows, columns = map_shape(size.height, size.width)
    score = np.zeros((batch_size, rows, columns), bool)
    geometry = np.zeros((batch_size, GEOMETRY_CHANNELS, rows, columns), np.float32)
    mask = np.ones((batch_size, rows, columns), bool)

    # An image has few words, so it is faster to measure those of the whole batch together.
    words = _sort_corners(np.concatenate(quads))
    image_indices = np.repeat(np.arange(batch_size), [len(image_quads) for image_quads in quads])
    centres, sizes, angles = fit_rectangles(words)
    areas = np.array([signed_area(word) for word in words])

    too_thin = sizes.min(axis=1) < smallest_text
    flat = areas < 1
    masked = np.concatenate(ignore) | too_thin | flat
    _mask_out(mask, image_indices[masked], words[masked])

    # Large words go first, so that where two overlap, the smaller keeps its few cells.
    trained = np.flatnonzero(~masked)
    order = trained[np.argsort(-areas[trained], kind="stable")]
    _mark_cores(
        score, geometry, mask, image_indices[order], words[order], centres[order], sizes[order], angles[order]
    )
    return Targets(score, geometry, mask)


def _sort_corners(quads: np.ndarray) -> np.ndarray:
    """Order each quad's corners clockwise about its centre, which also untangles one that crosses itself."""
    # Sorting first makes ties and rounding independent of the order that the corners came in.
    corners = np.sort(as_complex(quads), axis=1)
    centres = corners.mean(axis=1, keepdims=True)
    order = np.angle(corners - centres).argsort(axis=1, kind="stable")
    return as_pairs(np.take_along_axis(corners, order, axis=1))


def limit_reach(geometry: Tensor, reach: float) -> Tensor:
    """Shorten each cell's distances, in an N×5×H×W geometry, to `reach` times its box's shorter side.

    A cell cannot see the far end of a long line. It then learns only that the line goes on.
    """
    top, right, bottom, left, angle = geometry.split(1, dim=1)
    shorter_side = torch.minimum(top + bottom, left + right)
    distances = torch.minimum(geometry[:, :ANGLE], reach * shorter_side)
    return torch.cat([distances, angle], dim=1)


def nearest_equivalent(geometry: Tensor, predicted: Tensor) -> Tensor:
    """Describe each cell's box in the way that is nearest to the predicted angle. Both are N×5×H×W.

    A box at 44° is also one at −46° whose sides are named differently. If only one counted as right, a
    network that is unsure of a steep word would learn their mean, which is level.
    """
    distances = geometry[:, :ANGLE]
    angle = geometry[:, ANGLE:]
    excess = angle - predicted[:, ANGLE:]
    turned_back = torch.cat([distances.roll(-1, dims=1), angle - math.pi / 2], dim=1)
    turned_on = torch.cat([distances.roll(1, dims=1), angle + math.pi / 2], dim=1)
    geometry = torch.where(excess > math.pi / 4, turned_back, geometry)
    return torch.where(excess < -math.pi / 4, turned_on, geometry)


@compiled
def _mask_out(mask: np.ndarray, image_indices: np.ndarray, quads: np.ndarray) -> None:
    """Clear the cells inside each quad in a batch's N×H×W mask. `image_indices` gives each quad's image."""
    _, rows, columns = mask.shape
    for word in range(len(quads)):
        for row, column in cells_inside(quads[word], rows, columns):
            mask[image_indices[word], row, column] = False


@compiled
def _mark_cores(  # noqa: PLR0917
    score: np.ndarray,
    geometry: np.ndarray,
    mask: np.ndarray,
    image_indices: np.ndarray,
    quads: np.ndarray,
    centres: np.ndarray,
    sizes: np.ndarray,
    angles: np.ndarray,
) -> None:
    """Write EAST's targets at the cells in each word's core, which is its shrunken quad.

    Later words overwrite earlier ones.

    Args:
        score: The batch's N×H×W map, which is set to true there.
        geometry: The N×5×H×W map, which gets the distances to the top, right, bottom and left, and the angle.
        mask: The N×H×W map of the cells to train on, which is set to true there.
        image_indices: The image that each word is in.
        quads: Each word's 4×2 corners, in pixels.
        centres: The (x, y) centre of the rotated rectangle around each word.
        sizes: The width and height of each rectangle.
        angles: The angle of each rectangle, in radians.
    """
    _, rows, columns = mask.shape
    for word in range(len(quads)):
        image = image_indices[word]
        cos = math.cos(angles[word])
        sin = math.sin(angles[word])
        half_width = sizes[word, 0] / 2
        half_height = sizes[word, 1] / 2
        for row, column in cells_inside(shrink(quads[word]), rows, columns):
            # Find the cell's offset from the word's centre, along the word's own axes.
            dx = STRIDE * column - centres[word, 0]
            dy = STRIDE * row - centres[word, 1]
            along = dx * cos - dy * sin
            down = dx * sin + dy * cos

            distances = (half_height + down, half_width - along, half_height - down, half_width + along)
            for side in range(4):
                geometry[image, side, row, column] = max(distances[side], 0.0)
            geometry[image, ANGLE, row, column] = angles[word]
            score[image, row, column] = True
            mask[image, row, column] = True
