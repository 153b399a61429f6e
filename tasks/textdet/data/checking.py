"""Checking that labels fit their images."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nose_core.base.errors import NoseError, collect_problems, join_first_few
from nose_core.base.sample import Size
from nose_core.data.checker import check_images
from nose_core.data.images import Reader, upright_size
from nose_core.data.left_out import leave_out
from nose_core.data.planner import Samples
from nose_core.data.settings import ImageSettings

from ..boxes import Labels
from .scenes import Entry

_MAX_OVERHANG = 0.05  # How far a label may reach past the border, as a share of that side.
_MAX_MISFIT_SHARE = 0.25  # A few stray labels occur even in published datasets.
_NO_EXIF_ROTATION = 1


class CheckedScenes(NamedTuple):
    """Scenes whose images have been decoded once, and what that showed.

    Attributes:
        entries: The files and their labels.
        samples: The same images, as the split planner sees them.
        longest_sides: Each image's longest side, in pixels.
        misfits: A flag for each image that has a word wholly outside it.
        any_rotated: Whether some image has an EXIF rotation, applied or not.
        digest: A hash of the files and labels.
    """

    entries: list[Entry]
    samples: Samples
    longest_sides: np.ndarray
    misfits: np.ndarray
    any_rotated: bool
    digest: str

    def subset(self, rows: np.ndarray) -> "CheckedScenes":
        """Keep only the images at the indices `rows`. `any_rotated` and `digest` still describe them all."""
        return self._replace(
            entries=[self.entries[row] for row in rows.tolist()],
            samples=self.samples.only(rows),
            longest_sides=self.longest_sides[rows],
            misfits=self.misfits[rows],
        )

    def without_misfits(self) -> "CheckedScenes":
        """Drop and report the images with a word wholly outside them, as their other labels are in doubt."""
        files = [self.entries[row].file for row in np.flatnonzero(self.misfits)]
        leave_out(files, "image(s) with a label that lies outside them")
        return self.subset(np.flatnonzero(~self.misfits))


def check_scenes(
    place: str, entries: list[Entry], settings: ImageSettings, problems: list[str], *, upright: bool
) -> CheckedScenes:
    """Decode every image, and check that its labels fit its size and its EXIF rotation.

    Args:
        place: Where the images are, for messages.
        entries: Each image's file and labels.
        settings: How to decode the images.
        problems: A list that gains a message for each fault.
        upright: Whether the labels refer to the images after their EXIF rotation.

    Returns:
        The entries, with what decoding showed: their sizes, which have a word outside them, and their hashes.
    """
    reader = Reader(upright=upright, settings=settings.for_pixels())
    checked = check_images([entry.file for entry in entries], reader, problems)

    misfits = np.zeros(len(entries), bool)
    for row, entry in enumerate(entries):
        stored_size = Size(*checked.stored_sizes[row].tolist())
        if not stored_size.width:  # The image could not be read.
            continue
        rotated_size = upright_size(stored_size, int(checked.orientations[row]))
        size = rotated_size if upright else stored_size
        other_size = stored_size if upright else rotated_size
        with collect_problems(problems):
            _require_right_orientation(entry, size, other_size, upright=upright)
            _require_labelled_size(entry, size)
            misfits[row] = _has_word_outside(entry.labels, size)
    if misfits.sum() > _MAX_MISFIT_SHARE * len(entries):
        names = join_first_few([str(entries[row].file) for row in np.flatnonzero(misfits)])
        problems.append(
            f"labels lie outside {misfits.sum()} image(s); were these resized without them? {names}"
        )

    return CheckedScenes(
        entries=entries,
        samples=Samples(place, checked.signatures, lambda row: str(entries[row].file)),
        longest_sides=checked.stored_sizes.max(axis=1),
        misfits=misfits,
        any_rotated=bool((checked.orientations > _NO_EXIF_ROTATION).any()),
        digest="" if problems else _digest(entries, checked.file_digests, settings),
    )


def _require_right_orientation(entry: Entry, size: Size, other_size: Size, *, upright: bool) -> None:
    """Refuse an image whose labels fit it only with the opposite treatment of its EXIF rotation.

    `size` is the image's size with the rotation applied or not, as `upright` says, and `other_size` is its
    size with the opposite choice.
    """
    if size == other_size or _labels_fit(entry, size) or not _labels_fit(entry, other_size):
        return
    frame = "stored pixels" if upright else "upright picture"
    option = "--stored" if upright else "--upright"
    raise NoseError(f"{entry.file}: has an EXIF rotation, and its labels fit only the {frame}; pass {option}")


def _labels_fit(entry: Entry, size: Size) -> bool:
    """Return whether an image's labels state this image size or, if they state none, lie within it."""
    if entry.size:
        return size == entry.size
    limits = np.multiply(size, 1 + _MAX_OVERHANG)
    return bool((entry.labels.quads <= limits).all())


def _require_labelled_size(entry: Entry, size: Size) -> None:
    """Refuse an image whose real `size` is not, within about 1%, the one that its labels state."""
    if entry.size and not np.allclose(size, entry.size, rtol=0.01, atol=1):
        labelled_width, labelled_height = entry.size
        raise NoseError(
            f"{entry.file}: is {size.width}×{size.height}, but its labels are for "
            f"{labelled_width}×{labelled_height}; was it resized without them?"
        )


def _has_word_outside(labels: Labels, size: Size) -> bool:
    """Return whether a word that is not ignored lies wholly beyond the right or bottom edge."""
    top_lefts = labels.quads[~labels.ignore].min(axis=1)
    return bool((top_lefts >= size).any())


def _digest(entries: Sequence[Entry], file_digests: np.ndarray, settings: ImageSettings) -> str:
    """Return one SHA-256 of all the images and their labels, in order, to tell if a dataset has changed.

    `file_digests` has a hash of each image file. With `settings.legacy`, the files themselves are hashed
    instead, as older runs did.
    """
    digest = hashlib.sha256()
    for entry, file_digest in zip(entries, file_digests, strict=True):
        image_bytes = entry.file.read() if settings.legacy else file_digest.tobytes()
        digest.update(hashlib.sha256(image_bytes + entry.labels.to_bytes()).digest())
    return digest.hexdigest()
