"""Matching the paths that a catalogue lists to those that are here. It was often written somewhere else."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from nose_core.files import fold

T = TypeVar("T")
Parts = tuple[str, ...]
_DEEPEST = 32  # folders that are compared


def parts_of(path: object) -> Parts:
    plain = posixpath.normpath(fold(str(path)).strip().replace("\\", "/"))
    return tuple(part.removesuffix(".zip") for part in plain.split("/") if part not in ("", ".", ".."))[
        -_DEEPEST:
    ]


def name_of(path: object) -> str:
    """An image's path for comparing, without its suffix."""
    return posixpath.splitext("/".join(parts_of(path)))[0]


class PathIndex(Generic[T]):
    def __init__(self, items: Iterable[tuple[object, T]]) -> None:
        """Each item comes with its path, relative to one root."""
        self._at, self._ending = defaultdict[Parts, list[T]](list), defaultdict[Parts, list[T]](list)
        for path, item in items:
            parts = parts_of(path)
            self._at[parts].append(item)
            for start in range(len(parts)):
                self._ending[parts[start:]].append(item)

    def find(self, path: str, beside: object = "") -> list[T]:
        """What is at the path, seen from a folder or from those above it. Or else the best match of its end,
        since its first folders may have been another machine's."""
        return next(filter(None, self._matches(parts_of(path), parts_of(beside))), [])

    def _matches(self, parts: Parts, folder: Parts) -> Iterator[list[T] | None]:
        for depth in range(len(folder), -1, -1):
            yield self._at.get(folder[:depth] + parts)
        yield self._ending.get(parts)
        for end in (parts[cut:] for cut in range(1, len(parts))):
            yield self._at.get(folder + end) or self._at.get(end)
            yield self._ending.get(end) if len(end) > 1 else None  # a bare name could be any folder's
