"""Scenes, which are images with their labelled words, and the dataset that reads them from files."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from nose_core.base.files import Encoded, File
from nose_core.base.packed import PackedList
from nose_core.data.images import read_halved
from nose_core.data.settings import ImageSettings

from ..boxes import Labels


class Scene(NamedTuple):
    """A decoded image with its labelled words."""

    name: str
    image: np.ndarray
    labels: Labels


class Scenes(Protocol):
    """A dataset of scenes."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Scene: ...

    def read_many(self, indices: Sequence[int]) -> Iterator[Scene]:
        """Yield the labelled images at these indices, which may be faster than asking for one at a time."""


class Entry(NamedTuple):
    """A scene whose image has not been decoded."""

    file: File
    labels: Labels
    size: tuple[int, int] | None = None  # The width and height that it was labelled at, if known.


class StoredScenes:
    """A dataset that decodes each scene from its file when it is asked for.

    Args:
        entries: The files and their labels.
        settings: How to decode the images.
        upright: Whether to apply their EXIF rotation.
        halvings: How many times to halve each image, and its labels, as it is read. By default, never.
    """

    def __init__(
        self, entries: list[Entry], settings: ImageSettings, *, upright: bool, halvings: Sequence[int] = ()
    ) -> None:
        self._entries = PackedList(entries)
        self._settings = settings
        self._upright = upright
        self._halvings = np.array(halvings) if halvings else np.zeros(len(entries), int)

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: int) -> Scene:
        """Read and decode one image, and return it with its labels."""
        return next(self.read_many([index]))

    def read_many(self, indices: Sequence[int]) -> Iterator[Scene]:
        """Decode and yield the images at these indices, with their labels.

        Each image and its boxes are halved in size as many times as `_halvings` says.
        """
        entries = [self._entries[index] for index in indices]
        # Read all the files first. Reading is slower between decodes, which flush the CPU's cache.
        contents = [Encoded(str(entry.file), entry.file.read()) for entry in entries]
        for index, entry, content in zip(indices, entries, contents, strict=True):
            times = int(self._halvings[index])
            image = read_halved(content, upright=self._upright, settings=self._settings, times=times)
            labels = entry.labels
            if times:
                labels = Labels(labels.quads / 2**times, labels.ignore)
            yield Scene(str(entry.file), image, labels)
