"""Checking that labels fit their images."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nose_core.base.errors import NoseError, noting, some_of
from nose_core.base.sample import Size
from nose_core.data.checker import check_images
from nose_core.data.images import Reader, upright_size
from nose_core.data.left_out import leave_out
from nose_core.data.planner import Samples
from nose_core.data.settings import ImageSettings

from .scenes import Entry

_OVERHANG = 0.05  # how far past the border, as a share of that side, a label still fits


class CheckedScenes(NamedTuple):
    entries: list[Entry]
    samples: Samples
    longest_sides: np.ndarray
    misfits: np.ndarray  # a flag for each image that some word lies wholly outside of
    any_rotated: bool  # by its EXIF data, whether or not that is applied
    digest: str  # of the files and labels

    def only(self, rows: np.ndarray) -> "CheckedScenes":
        return self._replace(
            entries=[self.entries[row] for row in rows.tolist()],
            samples=self.samples.only(rows),
            longest_sides=self.longest_sides[rows],
            misfits=self.misfits[rows],
        )

    def without_misfits(self) -> "CheckedScenes":
        """Leave out the images whose labels cannot all be theirs, so that the others are in doubt too."""
        files = [self.entries[row].file for row in np.flatnonzero(self.misfits)]
        leave_out(files, "image(s) with a label that lies outside them")
        return self.only(np.flatnonzero(~self.misfits))


def check_scenes(
    place: str, entries: list[Entry], settings: ImageSettings, problems: list[str], *, upright: bool
) -> CheckedScenes:
    """Decode every image and hold its labels against it, adding what is wrong to `problems`."""
    checked = check_images(
        [entry.file for entry in entries], Reader(upright, settings.for_pixels()), problems
    )
    misfits = np.zeros(len(entries), bool)
    for row, entry in enumerate(entries):
        stored = Size(*checked.stored_sizes[row].tolist())
        if not stored.width:  # it could not be read
            continue
        turned = upright_size(stored, int(checked.orientations[row]))
        size, other = (turned, stored) if upright else (stored, turned)
        with noting(problems):
            _require_frame(entry, size, other, upright=upright)
            misfits[row] = (entry.labels.quads[~entry.labels.ignore].min(axis=1) >= size).any()
    if 4 * misfits.sum() > len(entries):  # a few stray labels occur in published datasets
        names = some_of([str(entries[row].file) for row in np.flatnonzero(misfits)])
        problems.append(
            f"labels lie outside {misfits.sum()} image(s); were these resized without them? {names}"
        )

    return CheckedScenes(
        entries,
        Samples(place, checked.signatures, lambda row: str(entries[row].file)),
        checked.stored_sizes.max(axis=1),
        misfits,
        bool((checked.orientations > 1).any()),
        _digest(entries, checked.file_digests, settings) if not problems else "",
    )


def _require_frame(entry: Entry, size: Size, other: Size, *, upright: bool) -> None:
    """Refuse labels that are for another size, or for the `other` one that an EXIF rotation gives."""

    def fits(frame: Size) -> bool:
        if entry.size:
            return frame == entry.size
        return bool((entry.labels.quads <= np.multiply(frame, 1 + _OVERHANG)).all())

    if size != other and not fits(size) and fits(other):
        frame, fix = ("stored pixels", "--stored") if upright else ("upright picture", "--upright")
        raise NoseError(
            f"{entry.file}: has an EXIF rotation, and its labels fit only the {frame}; pass {fix}"
        )
    if entry.size and not np.allclose(size, entry.size, rtol=0.01, atol=1):
        raise NoseError(
            f"{entry.file}: is {size.width}×{size.height}, but its labels are for "
            f"{entry.size[0]}×{entry.size[1]}; was it resized without them?"
        )


def _digest(entries: Sequence[Entry], file_digests: np.ndarray, settings: ImageSettings) -> str:
    digest = hashlib.sha256()
    for entry, file_digest in zip(entries, file_digests, strict=True):
        image = entry.file.read() if settings.legacy else file_digest.tobytes()
        digest.update(hashlib.sha256(image + entry.labels.content()).digest())
    return digest.hexdigest()
