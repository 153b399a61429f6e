"""Labelled scenes stored in files, every one of which is checked before training starts."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from nose_core.base.console import say, track
from nose_core.base.errors import NoseError, some_of
from nose_core.base.files import Encoded, File, read_ahead
from nose_core.base.packed import PackedList
from nose_core.base.sample import Size
from nose_core.data.cache import remembered
from nose_core.data.duplicates import Keys, as_keys, file_key, pixel_key
from nose_core.data.images import read_halved, read_stored, readers_for, turn_upright
from nose_core.data.settings import ImageSettings

from ..icdar import Labels

_OVERHANG = 0.05  # how far past the border, as a share of that side, a label still fits


class Scene(NamedTuple):
    name: str
    image: np.ndarray
    labels: Labels


class Scenes(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Scene: ...

    def each(self, indices: Sequence[int]) -> Iterator[Scene]: ...


class Entry(NamedTuple):
    file: File
    labels: Labels
    size: tuple[int, int] | None = None  # the width and height that it was labelled at, if that is known


class StoredScenes:
    def __init__(
        self, entries: list[Entry], upright: bool, settings: ImageSettings, halvings: Sequence[int] = ()
    ) -> None:
        """Each image, and its labels, may be halved some number of times as it is read."""
        self._entries, self._upright, self._settings = PackedList(entries), upright, settings
        self._halvings = np.array(halvings or [0] * len(entries))

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: int) -> Scene:
        return next(self.each([index]))

    def each(self, indices: Sequence[int]) -> Iterator[Scene]:
        """All the files are read first: between decodes, which flush the CPU's cache, that is slower."""
        entries = [self._entries[index] for index in indices]
        contents = [Encoded(str(file), file.read()) for file, *_ in entries]
        for index, (file, labels, _), content in zip(indices, entries, contents, strict=True):
            times = int(self._halvings[index])
            image = read_halved(content, self._upright, self._settings, times)
            yield Scene(str(file), image, Labels(labels.quads / 2**times, labels.ignore) if times else labels)


class Seen(NamedTuple):
    image: np.ndarray
    content: bytes  # of its file
    keys: tuple[int, int]  # see nose_core/data/duplicates.py
    rotated: bool  # by its EXIF data, whether or not that was applied


class Checked(NamedTuple):
    digest: str  # of the files and labels
    keys: Keys
    any_rotated: bool
    longest_sides: np.ndarray
    misfits: np.ndarray  # the rows of the images that some label lies outside of


def read_labelled_image(entry: Entry, upright: bool, settings: ImageSettings) -> Seen:
    """The image in the frame that its labels refer to, once it is clear that they fit it."""
    content = entry.file.read()
    stored, orientation = read_stored(Encoded(str(entry.file), content), settings)
    turned = turn_upright(stored, orientation)
    image, other = (turned, stored) if upright else (stored, turned)
    quads, size = entry.labels.quads, Size.of(image)
    fits, other_fits = (
        each == entry.size if entry.size else _fit(quads, each) for each in (size, Size.of(other))
    )
    if not fits and other_fits:
        frame, fix = ("stored pixels", "--stored") if upright else ("upright picture", "--upright")
        raise NoseError(
            f"{entry.file}: has an EXIF rotation, and its labels fit only the {frame}; pass {fix}"
        )
    if entry.size and not np.allclose(size, entry.size, rtol=0.01, atol=1):
        raise NoseError(
            f"{entry.file}: is {size.width}×{size.height}, but its labels are for "
            f"{entry.size[0]}×{entry.size[1]}; was it resized without them?"
        )
    return Seen(image, content, (file_key(content), pixel_key(turned)), orientation != 1)


def check_images(
    entries: list[Entry], upright: bool, settings: ImageSettings, problems: list[str]
) -> Checked:
    """Decode every image, adding what is wrong to `problems`."""
    labels = hashlib.sha256(repr([(entry.labels.content(), entry.size) for entry in entries]).encode())
    subject = upright, settings.for_pixels(), labels.hexdigest()
    files = (entry.file for entry in entries)
    checked = remembered(
        Checked, lambda: _decoded(entries, upright, settings, problems), subject, files, problems
    )
    if misfits := [str(entries[row].file) for row in checked.misfits]:
        cause = (
            f"labels lie outside {len(misfits)} image(s); were these resized without them? {some_of(misfits)}"
        )
        if 4 * len(misfits) > len(entries):  # a few stray labels occur in published sets
            problems.append(cause)
        else:
            say(f"warning: {cause}")
    return checked


def _decoded(entries: list[Entry], upright: bool, settings: ImageSettings, problems: list[str]) -> Checked:
    def inspect(entry: Entry) -> tuple[bytes, bool, tuple[int, int], bool, int] | NoseError:
        try:
            image, content, keys, rotated = read_labelled_image(entry, upright, settings)
        except NoseError as error:
            return error
        outside = bool((entry.labels.quads.min(axis=1) >= Size.of(image)).any())
        digest = hashlib.sha256(content + entry.labels.content()).digest()
        return digest, outside, keys, rotated, max(Size.of(image))

    digest, misfits, all_keys, any_rotated, sides = hashlib.sha256(), [], [], False, []
    outcomes = read_ahead(inspect, entries, threads=readers_for([entry.file for entry in entries]))
    for row, outcome in enumerate(track(outcomes, "checking images", len(entries))):
        if isinstance(outcome, NoseError):
            problems.append(str(outcome))
            continue
        content, outside, keys, rotated, side = outcome
        digest.update(content)
        all_keys.append(keys)
        sides.append(side)
        any_rotated |= rotated
        if outside:
            misfits.append(row)
    return Checked(
        digest.hexdigest(), as_keys(all_keys), any_rotated, np.array(sides), np.array(misfits, int)
    )


def _fit(quads: np.ndarray, size: Size) -> bool:
    return bool((quads <= np.multiply(size, 1 + _OVERHANG)).all())
