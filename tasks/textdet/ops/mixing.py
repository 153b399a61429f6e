"""Mixing for text: parts of other images, with the polygons of their words."""

from collections.abc import Iterator
from itertools import chain, islice, pairwise

import cv2
import numpy as np
from pydantic import Field

from nose_core import Sample
from nose_core.base.polygons import bounds, clip, padded, rectangle, share_inside
from nose_core.ops.define import sample_mix_op
from nose_core.primitives.targets import after_move
from nose_core.settings import Settings

from ..scales import word_heights
from .windows import place_window

_PLACES_TRIED = 20


class MosaicOptions(Settings):
    rows: int = Field(default=2, ge=1, le=8)
    columns: int = Field(default=1, ge=1, le=8)  # words are wide, and more columns cut the long ones


class PasteOptions(Settings):
    words: int = Field(default=3, ge=1, le=32)  # the most that an image is given
    margin: float = Field(default=0.6, ge=0.1, le=4)  # that comes with a word and fades out, in its heights


@sample_mix_op(options=MosaicOptions())
def word_mosaic(
    sample: Sample, partners: Iterator[Sample], rng: np.random.Generator, options: MosaicOptions
) -> Sample:
    """Tile parts of several images, each around a word."""
    image, sources, tiles = sample.image.copy(), chain([sample], partners), []
    for top, bottom in _divided(sample.size.height, options.rows, rng):
        for left, right in _divided(sample.size.width, options.columns, rng):
            tile = _around_a_word(next(sources), right - left, bottom - top, rng)
            image[top:bottom, left:right] = tile.image
            tiles.append((tile, left, top))
    return _with_words_of(tiles, image)


@sample_mix_op(options=PasteOptions())
def word_paste(
    sample: Sample, partners: Iterator[Sample], rng: np.random.Generator, options: PasteOptions
) -> Sample:
    """Paste words of other images into free places, tinted to suit them."""
    for partner in islice(partners, options.words):
        if not len(words := partner.polygons[~partner.ignore]):
            continue
        word = words[rng.integers(len(words))]
        margin = 1 + options.margin * word_heights(word[None])[0]
        left, top = np.clip(word.min(axis=0) - margin, 0, partner.size).astype(int)
        right, bottom = np.clip(word.max(axis=0) + margin, 0, partner.size).astype(int)
        patch = _cut_out(partner, left, top, right - left, bottom - top)
        if patch.image.size and (place := _free_place(sample, *patch.size, rng)):
            sample = _with_words_of([(sample, 0, 0), (patch, *place)], _blended(sample, patch, place, margin))
    return sample


def _divided(side: int, parts: int, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
    inner = (np.arange(1, parts) + rng.uniform(-0.25, 0.25, parts - 1)) * side / parts
    return pairwise([0, *inner.astype(int).tolist(), side])


def _around_a_word(sample: Sample, width: int, height: int, rng: np.random.Generator) -> Sample:
    """Of an image that is smaller than this, the rest is black."""
    words = sample.polygons[~sample.ignore]
    words = words[(np.ptp(words, axis=1) <= (width, height)).all(axis=1)]
    left, top = place_window(sample, width, height, rng.choice(words) if len(words) else None, rng)
    part = _cut_out(sample, max(left, 0), max(top, 0), width, height)
    missing = (0, height - part.size.height), (0, width - part.size.width), (0, 0)
    return Sample(np.pad(part.image, missing), part.polygons, part.ignore)


def _cut_out(sample: Sample, left: int, top: int, width: int, height: int) -> Sample:
    """With only the words that show in it. Those that it cuts are don't-care, as boxes within it."""
    image = sample.image[top : top + height, left : left + width]
    part = after_move(sample, image, sample.polygons - (left, top))
    window = rectangle(0, 0, *part.size)
    shows = share_inside(part.polygons, window) > 0
    polygons = [
        rectangle(*bounds(clip(polygon, window))) if ignored else polygon
        for polygon, ignored in zip(part.polygons[shows], part.ignore[shows], strict=True)
    ]
    return Sample(image, padded(polygons), part.ignore[shows])


def _with_words_of(parts: list[tuple[Sample, int, int]], image: np.ndarray) -> Sample:
    polygons = padded([polygon + place for part, *place in parts for polygon in part.polygons])
    return Sample(image, polygons, np.concatenate([part.ignore for part, *_ in parts]))


def _free_place(sample: Sample, width: int, height: int, rng: np.random.Generator) -> tuple[int, int] | None:
    slack = np.subtract(sample.size, (width, height))
    if (slack < 0).any():
        return None
    taken = np.reshape([bounds(polygon) for polygon in sample.polygons], (-1, 4))
    for corner in rng.integers(slack + 1, size=(_PLACES_TRIED, 2)):
        if not ((taken[:, :2] < np.add(corner, (width, height))) & (taken[:, 2:] > corner)).all(axis=1).any():
            return corner[0], corner[1]
    return None


def _blended(sample: Sample, patch: Sample, place: tuple[int, int], margin: float) -> np.ndarray:
    """Softly, or the network would learn that any patch which stands out is a word."""
    (left, top), (width, height), image = place, patch.size, sample.image.copy()
    behind = image[top : top + height, left : left + width]
    across, down = (np.minimum(np.arange(side), np.arange(side)[::-1]) + 1 for side in (width, height))
    weight = (np.minimum(across, down[:, None]) / margin).clip(0, 1).astype(np.float32)
    weight[cv2.dilate(_covered(patch), np.ones((3, 3))) > 0] = 1
    behind[:] = cv2.blendLinear(_tinted(patch.image, behind, weight < 1), behind, weight, 1 - weight)
    return image


def _tinted(patch: np.ndarray, behind: np.ndarray, rim: np.ndarray) -> np.ndarray:
    """With its rim at the colour behind it. Where dark letters would vanish into black, they turn light."""
    if not rim.any():
        return patch
    letters, ground = patch - patch[rim].mean(axis=0), behind[rim].mean(axis=0)
    same, opposite = ((ground + sign * letters).clip(0, 255) for sign in (1, -1))
    spread = [each.std(axis=(0, 1)).sum() for each in (same, opposite)]
    return (same if spread[0] >= 0.7 * spread[1] else opposite).astype(np.uint8)


def _covered(sample: Sample) -> np.ndarray:
    mask = np.zeros(sample.image.shape[:2], np.uint8)
    for polygon in sample.polygons[~sample.ignore]:
        cv2.fillPoly(mask, [polygon.round().astype(np.int32)], 1)
    return mask
