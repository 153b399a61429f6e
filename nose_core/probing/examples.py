"""`Examples`: the bounded sample of a training set that is looked at, as thumbnails with classes."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..base.rng import Stream, permutation

SIDE = 64  # of a thumbnail
MOST_EXAMPLES = 1200
_MOST_CLASSES = 100
_FEWEST_OF_A_CLASS = 5
_PIXELS_SOON_READ = 3 * 10**8  # in about three seconds, from JPEGs
_SHARE_OF_THE_RUN = 0.04


class Example(NamedTuple):
    """A thumbnail of an image or an object, with its class and, for an object, where it lay."""

    image: np.ndarray
    label: np.ndarray
    place: np.ndarray | None = None


class Examples(NamedTuple):
    """A batch of examples: of whole images, or of the objects in them."""

    images: np.ndarray  # N×SIDE×SIDE×3 uint8
    labels: np.ndarray
    classes: Sequence[str] | None  # their names
    set_size: int | None  # in images
    square: bool  # whether the network's inputs are
    places: np.ndarray | None = None  # N×8×8: where in its image each object lies


def thumbnail(image: np.ndarray, side: int = SIDE) -> np.ndarray:
    """Resize an image to a square of this side."""
    shrinks = image.shape[0] * image.shape[1] > side**2
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def reading_budget(pixels_each: float, set_size: int, epochs: float) -> int:
    """Return how many images to read for the look at a dataset that comes before training.

    That is a few seconds' worth or, if more, a small share of what training will read, up to a fixed limit.

    Args:
        pixels_each: The number of pixels in a typical image.
        set_size: The number of images in the training set.
        epochs: The length of the training run.
    """
    affordable = max(_PIXELS_SOON_READ / pixels_each, _SHARE_OF_THE_RUN * set_size * epochs)
    return int(min(MOST_EXAMPLES, affordable))


def distinct_indices(examples: Examples) -> np.ndarray:
    """Return the indices of the examples that repeat no earlier one.

    Repeats would defeat cross-validation: the probe would know each original by heart, but not its mirror.
    """
    first_index: dict[tuple[bytes, bytes], int] = {}
    for index, image in enumerate(examples.images):
        place = b"" if examples.places is None else examples.places[index].tobytes()
        first_index.setdefault((image.tobytes(), place), index)
    return np.array(list(first_index.values()), dtype=int)


def balanced_sample(labels: np.ndarray, most: int = MOST_EXAMPLES) -> np.ndarray:
    """Return the indices of a fixed random sample of up to `most` images, with one quota for all classes.

    `labels` gives each image's class. Classes too small to judge are left out, and if there are very many
    classes, only some are sampled.
    """
    classes, counts = np.unique(labels, return_counts=True)
    classes = classes[counts >= _FEWEST_OF_A_CLASS]
    class_count = min(_MOST_CLASSES, max(2, most // (2 * _FEWEST_OF_A_CLASS)))
    classes = np.sort(classes[permutation(len(classes), Stream.PROBE)[:class_count]])
    shuffled = permutation(len(labels), Stream.PROBE)
    shuffled_labels = labels[shuffled]
    members = [shuffled[shuffled_labels == each][: most // len(classes)] for each in classes]
    return np.concatenate([np.zeros(0, int), *members])
