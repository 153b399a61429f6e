"""Mixing for text: parts of other images, with the polygons of their words."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise

import cv2
import numpy as np
from pydantic import Field

from nose_core.base.polygons import bounds, clip, rectangle, share_inside, stack_polygons
from nose_core.base.sample import Sample, Size
from nose_core.ops.define import sample_mix_op
from nose_core.ops.forms import NumberedSample
from nose_core.primitives.trace import MOST_CUT
from nose_core.settings import Settings

from ..scales import word_heights
from .windows import place_window

_PLACES_TRIED = 20
_LEAST_CONTRAST = 0.7  # of what inverting the letters would give, below which they are inverted

Place = tuple[int, int]  # a left and a top


class MosaicOptions(Settings):
    """The options of `word_mosaic`.

    Attributes:
        rows: The rows of tiles.
        columns: The columns of tiles. More of them cut long words.
    """

    rows: int = Field(default=2, ge=1, le=8)
    columns: int = Field(default=1, ge=1, le=8)


class PasteOptions(Settings):
    """The options of `word_paste`.

    Attributes:
        words: The most words that are pasted into an image.
        margin: The surroundings that come with a word and fade out, in multiples of its height.
    """

    words: int = Field(default=3, ge=1, le=32)
    margin: float = Field(default=0.6, ge=0.1, le=4)


@sample_mix_op(options=MosaicOptions())
def word_mosaic(
    sample: NumberedSample,
    partners: Iterator[NumberedSample],
    rng: np.random.Generator,
    options: MosaicOptions,
) -> NumberedSample:
    """Tile parts of several images, each around a word.

    The first tile is cropped from `sample`, and each other from the next of `partners`, the images to mix
    with. The result has the size of `sample`, and the words that show in its tiles.
    """
    image = sample.image.copy()
    sources = chain([sample], partners)
    tiles = []
    for top, bottom in _random_spans(sample.size.height, options.rows, rng):
        for left, right in _random_spans(sample.size.width, options.columns, rng):
            tile = _crop_around_a_word(next(sources), right - left, bottom - top, rng)
            image[top:bottom, left:right] = tile.image
            tiles.append((tile, (left, top)))
    return _with_words_of(tiles, image)


@sample_mix_op(options=PasteOptions())
def word_paste(
    sample: NumberedSample,
    partners: Iterator[NumberedSample],
    rng: np.random.Generator,
    options: PasteOptions,
) -> NumberedSample:
    """Paste words of other images into free places, tinted to suit them.

    One word comes from each of the first `options.words` of `partners`, the images to mix with. It goes where
    it covers no word of `sample`, and its polygon joins the labels.
    """
    for partner in islice(partners, options.words):
        words = partner.polygons[~partner.ignore]
        if not len(words):
            continue
        word = words[rng.integers(len(words))]
        margin = 1 + options.margin * word_heights(word[None])[0]
        left, top = np.clip(word.min(axis=0) - margin, 0, partner.size).astype(int)
        right, bottom = np.clip(word.max(axis=0) + margin, 0, partner.size).astype(int)
        patch = _crop(partner, left, top, right - left, bottom - top)
        place = _find_free_place(sample, patch.size, rng) if patch.image.size else None
        if place is not None:
            image = _blend_in(sample, patch, place, margin)
            sample = _with_words_of([(sample, (0, 0)), (patch, place)], image)
    return sample


def _random_spans(side: int, parts: int, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
    """Cut `side` pixels into `parts` spans of roughly equal length, and return each one's start and end."""
    cuts = (np.arange(1, parts) + rng.uniform(-0.25, 0.25, parts - 1)) * side / parts
    return pairwise([0, *cuts.astype(int).tolist(), side])


def _crop_around_a_word(
    sample: NumberedSample, width: int, height: int, rng: np.random.Generator
) -> NumberedSample:
    """Crop a window of this size that holds a random word, if any fits. Pad a smaller image with black."""
    words = sample.polygons[~sample.ignore]
    fitting = words[(np.ptp(words, axis=1) <= (width, height)).all(axis=1)]
    word = rng.choice(fitting) if len(fitting) else None
    left, top = place_window(sample.size, words, (width, height), word, rng)
    part = _crop(sample, max(left, 0), max(top, 0), width, height)
    padding = (0, height - part.size.height), (0, width - part.size.width), (0, 0)
    return replace(part, image=np.pad(part.image, padding))


def _crop(sample: NumberedSample, left: int, top: int, width: int, height: int) -> NumberedSample:
    """Crop a window from a sample, keeping the words that show in it.

    A word that the window cuts is marked don't-care. Each don't-care word becomes the upright box around its
    visible part.
    """
    image = sample.image[top : top + height, left : left + width]
    window = rectangle(0, 0, *Size.of(image))
    polygons = sample.polygons - (left, top)
    # Labels may overhang the image, which is no reason to give them up.
    inside_before = share_inside(sample.polygons, rectangle(0, 0, *sample.size))
    inside = share_inside(polygons, window)
    ignore = sample.ignore | (inside < inside_before - MOST_CUT)
    shows = inside > 0
    kept = [
        rectangle(*bounds(clip(polygon, window))) if ignored else polygon
        for polygon, ignored in zip(polygons[shows], ignore[shows], strict=True)
    ]
    return NumberedSample(image, stack_polygons(kept), ignore[shows], sample.numbers[shows])


def _with_words_of(parts: Sequence[tuple[NumberedSample, Place]], image: np.ndarray) -> NumberedSample:
    """Return a sample of a composed `image`, labelled with the words of the parts it was made from.

    Each part is a sample, and the (left, top) at which it was pasted into the image.
    """
    polygons = stack_polygons([polygon + place for part, place in parts for polygon in part.polygons])
    ignore = np.concatenate([part.ignore for part, _ in parts])
    numbers = np.concatenate([part.numbers for part, _ in parts])
    return NumberedSample(image, polygons, ignore, numbers)


def _find_free_place(sample: Sample, size: Size, rng: np.random.Generator) -> Place | None:
    """Return a random (left, top) where a patch of this size covers no word, or None if none is found."""
    slack = np.subtract(sample.size, size)
    if (slack < 0).any():
        return None
    boxes = np.reshape([bounds(polygon) for polygon in sample.polygons], (-1, 4))
    for corner in rng.integers(slack + 1, size=(_PLACES_TRIED, 2)):
        overlaps = ((boxes[:, :2] < np.add(corner, size)) & (boxes[:, 2:] > corner)).all(axis=1)
        if not overlaps.any():
            return corner[0], corner[1]
    return None


def _blend_in(sample: Sample, patch: Sample, place: Place, margin: float) -> np.ndarray:
    """Return the sample's image with the patch pasted at `place`, a (left, top), and tinted to match.

    The patch fades out over `margin` pixels at its edges, except on its words. With a hard edge, the network
    would learn to take any patch for a word.
    """
    left, top = place
    width, height = patch.size
    image = sample.image.copy()
    behind = image[top : top + height, left : left + width]
    from_edge = np.minimum(_distances_from_ends(width), _distances_from_ends(height)[:, None])
    weight = (from_edge / margin).clip(0, 1).astype(np.float32)
    weight[cv2.dilate(_word_mask(patch), np.ones((3, 3))) > 0] = 1
    tinted = _tint(patch.image, behind, rim=weight < 1)
    behind[:] = cv2.blendLinear(tinted, behind, weight, 1 - weight)
    return image


def _distances_from_ends(length: int) -> np.ndarray:
    """Return each pixel's distance from the nearer end of a row this long: 1, 2, 3, ..., 3, 2, 1."""
    indices = np.arange(length)
    return np.minimum(indices, indices[::-1]) + 1


def _tint(patch: np.ndarray, behind: np.ndarray, rim: np.ndarray) -> np.ndarray:
    """Shift a patch's colours so that its rim matches `behind`, the pixels that it will cover.

    `rim` is an H×W mask of the patch's border. Where dark letters would vanish into black, or light ones into
    white, they are inverted.
    """
    if not rim.any():
        return patch
    letters = patch - patch[rim].mean(axis=0)
    ground = behind[rim].mean(axis=0)
    same = (ground + letters).clip(0, 255)
    inverted = (ground - letters).clip(0, 255)
    is_legible = same.std(axis=(0, 1)).sum() >= _LEAST_CONTRAST * inverted.std(axis=(0, 1)).sum()
    return (same if is_legible else inverted).astype(np.uint8)


def _word_mask(sample: Sample) -> np.ndarray:
    """Return an H×W mask that is 1 inside the sample's words, except the don't-care ones."""
    mask = np.zeros(sample.image.shape[:2], np.uint8)
    for polygon in sample.polygons[~sample.ignore]:
        cv2.fillPoly(mask, [polygon.round().astype(np.int32)], 1)
    return mask
