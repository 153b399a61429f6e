"""Matching the paths in a list to the files that are here. The list was often written somewhere else."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar
from urllib.parse import unquote

from ..base.files import File, fold, list_files
from .splits import shared_depth, split_of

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

    def named(self, path: str) -> list[T]:
        """Whatever has its last name, in any folder."""
        return self._ending.get(parts_of(path)[-1:], [])

    def _matches(self, parts: Parts, folder: Parts) -> Iterator[list[T] | None]:
        for depth in range(len(folder), -1, -1):
            yield self._at.get(folder[:depth] + parts)
        yield self._ending.get(parts)
        for end in (parts[cut:] for cut in range(1, len(parts))):
            yield self._at.get(folder + end) or self._at.get(end)
            yield self._ending.get(end) if len(end) > 1 else None  # a bare name could be any folder's


class FileFinder:
    """Finds listed files under `root`: among `files`, or else among all that are there.

    If `exact`, a path that leads to a file as it is written is taken, wherever that is.
    """

    def __init__(self, root: Path, files: Sequence[File] | None = None, exact: bool = True) -> None:
        self.root, self._given, self._exact = root, files, exact
        self._on_disk = {
            os.path.normpath(file.path.absolute()): file for file in files or () if not file.member
        }

    @cached_property
    def files(self) -> Sequence[File]:
        return list_files(self.root) if self._given is None else self._given

    def find(
        self, listed: Iterable[tuple[str, str]], source: File, problems: list[str], split: str = ""
    ) -> dict[str, File]:
        """By path, the files that `source` lists for this split. Each path comes with its line's place."""
        places: dict[str, str] = {}
        for path, place in listed:
            places.setdefault(path, place)
        matches = {path: self._at(path, source) for path in places}
        if not any(matches.values()):  # an export often moves every file out of its folder
            matches = {path: self._index.named(path) or self._index.named(unquote(path)) for path in places}
        matches = {path: self._nearest(found, source, split) for path, found in matches.items()}
        if split and any(self._split(found[0]) == split for found in matches.values() if found):
            # Then a namesake in another split's folder does not stand in for a missing file.
            matches = {
                path: [
                    file for file in found if self._split(file) in (split, "", split_of(parts_of(path)[:-1]))
                ]
                for path, found in matches.items()
            }
        files, taken = dict[str, File](), dict[File, str]()
        for path, found in matches.items():
            if len(found) != 1:
                cause = f"could be {found[0]} or {found[1]}" if found else f"is not in {self.root}"
            elif not _may_be_one(first := taken.setdefault(found[0], path), path):
                cause = f"and {first[:200]!r} cannot both be {found[0]}"
            else:
                files[path] = found[0]
                continue
            problems.append(f"{places[path]}: the file {path[:200]!r} {cause}")
        return files

    def with_stem(self, stem: str) -> list[File]:
        """For a list that gives neither folders nor suffixes."""
        return self._by_stem.get(fold(stem), [])

    @cached_property
    def _index(self) -> PathIndex[File]:
        return PathIndex((self._relative(file.place), file) for file in self.files)

    @cached_property
    def _by_stem(self) -> dict[str, list[File]]:
        stems = defaultdict(list)
        for file in self.files:
            stems[fold(file.place.stem)].append(file)
        return stems

    def _at(self, path: str, source: File) -> list[File]:
        exact = source.place.parent / path.replace("\\", "/")
        on_a_network = path.replace("\\", "/").startswith("//")  # even a look would make Windows connect
        if self._exact and not on_a_network and os.path.isfile(exact):  # noqa: PTH113 (which takes any text)
            return [self._on_disk.setdefault(os.path.normpath(exact.absolute()), File(exact))]
        return self._index.find(path, self._relative(source.place.parent))

    def _nearest(self, found: list[File], source: File, split: str) -> list[File]:
        """Those nearest the list, and then those of its split, as with train2017/ and val2017/."""
        if len(found) < 2:
            return found
        beside = self._relative(source.place.parent).parts
        ranks = [
            (shared_depth([self._relative(file.place).parts, beside]), self._split(file) == split)
            for file in found
        ]
        best = max(ranks)
        return [file for file, rank in zip(found, ranks, strict=True) if rank == best]

    def _split(self, file: File) -> str:
        return split_of(self._relative(file.place).parts[-2::-1])

    def _relative(self, place: Path) -> Path:
        return place.relative_to(self.root) if place.is_relative_to(self.root) else Path()


def _may_be_one(path: str, other: str) -> bool:
    shorter, longer = sorted((parts_of(path), parts_of(other)), key=len)
    return longer[len(longer) - len(shorter) :] == shorter
