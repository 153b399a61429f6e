"""Matching the paths that a catalogue lists to those that are here. It was often written somewhere else."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, TypeVar

from nose_core.files import fold

T = TypeVar("T")
Parts = tuple[str, ...]
_DEEPEST = 32  # folders that are compared


def parts_of(path: object) -> Parts:
    plain = posixpath.normpath(fold(str(path)).strip().replace("\\", "/"))
    return tuple(part for part in plain.split("/") if part not in ("", ".", ".."))[-_DEEPEST:]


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
        """What is at the path, seen from a folder or from the root; or else what ends in it; or else what is
        at its end, since its first folders may have been another machine's."""
        parts, starts = parts_of(path), (parts_of(beside), ())
        ends = [self._at.get(start + parts[cut:]) for cut in range(len(parts)) for start in starts]
        return next(filter(None, (*ends[:2], self._ending.get(parts), *ends[2:])), [])
