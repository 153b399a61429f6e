"""Labelled scenes stored in files."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from nose_core.base.files import Encoded, File
from nose_core.base.packed import PackedList
from nose_core.data.images import read_halved
from nose_core.data.settings import ImageSettings

from ..boxes import Labels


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
