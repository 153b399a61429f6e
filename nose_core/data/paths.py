"""Matching the paths in a list to the files that are here. The list was often written somewhere else."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar
from urllib.parse import unquote

from ..base.files import File, list_files, normalise_name
from .splits import first_split_named, shared_depth

T = TypeVar("T")
Parts = tuple[str, ...]

_MAX_PARTS_COMPARED = 32
_MAX_QUOTED_LENGTH = 200  # of a path in a message


def parts_of(path: object) -> Parts:
    """Split a path into names for comparing, whatever its case or slashes. A zip counts as a folder."""
    text = normalise_name(str(path)).strip().replace("\\", "/")
    names = posixpath.normpath(text).split("/")
    parts = tuple(name.removesuffix(".zip") for name in names if name not in ("", ".", ".."))
    return parts[-_MAX_PARTS_COMPARED:]


def name_of(path: object) -> str:
    """Normalise an image's path for comparing, and drop its suffix."""
    name, _ = posixpath.splitext("/".join(parts_of(path)))
    return name


class PathIndex(Generic[T]):
    """Items that can be looked up by their path, or by its end.

    Args:
        items: Pairs of a path and an item. All paths are relative to one root.
    """

    def __init__(self, items: Iterable[tuple[object, T]]) -> None:
        self._by_path: dict[Parts, list[T]] = defaultdict(list)
        self._by_ending: dict[Parts, list[T]] = defaultdict(list)
        for path, item in items:
            parts = parts_of(path)
            self._by_path[parts].append(item)
            for start in range(len(parts)):
                self._by_ending[parts[start:]].append(item)

    def find(self, path: str, beside: object = "") -> list[T]:
        """Return the items at a path, seen from the folder `beside` or from one above it.

        If there are none, return the best matches of the path's end, since its first folders may have been
        another machine's.
        """
        for items in self._lookups(parts_of(path), parts_of(beside)):
            if items:
                return items
        return []

    def find_by_file_name(self, path: str) -> list[T]:
        """Return the items, in any folder, whose last name is that of this path."""
        return self._by_ending.get(parts_of(path)[-1:], [])

    def _lookups(self, parts: Parts, folder: Parts) -> Iterator[list[T] | None]:
        """Yield what each way to read a path finds, from the most literal way to the least."""
        for depth in range(len(folder), -1, -1):
            yield self._by_path.get(folder[:depth] + parts)
        yield self._by_ending.get(parts)
        for start in range(1, len(parts)):
            ending = parts[start:]
            yield self._by_path.get(folder + ending)
            yield self._by_path.get(ending)
            if len(ending) > 1:  # a bare name could be any folder's
                yield self._by_ending.get(ending)


class FileFinder:
    """A search for the files that a list names.

    Args:
        root: The folder to search.
        files: The files under `root` to choose among. By default, all that are there.
        exact: Take a path that leads to a file as it is written, even if that is outside `root`.
    """

    def __init__(self, root: Path, files: Sequence[File] | None = None, *, exact: bool = True) -> None:
        self.root = root
        self._given_files = files
        self._exact = exact
        # So that every spelling of a path gives the same `File`.
        self._by_absolute_path = {_absolute(file.path): file for file in files or () if not file.member}

    @cached_property
    def files(self) -> Sequence[File]:
        """The files to choose among."""
        return list_files(self.root) if self._given_files is None else self._given_files

    def find(
        self, listed: Iterable[tuple[str, str]], source: File, problems: list[str], split: str = ""
    ) -> dict[str, File]:
        """Return the file for each listed path that leads to exactly one.

        Args:
            listed: Pairs of a path and the place where it is listed, such as a line.
            source: The file that holds the list.
            problems: A list, to which a message is added for each path that is missing or ambiguous.
            split: The split that the list is for, if that is known.
        """
        first_places: dict[str, str] = {}
        for path, place in listed:
            first_places.setdefault(path, place)

        files: dict[str, File] = {}
        first_paths: dict[File, str] = {}
        for path, candidates in self._find_candidates(list(first_places), source, split).items():
            if not candidates:
                problem = f"is not in {self.root}"
            elif len(candidates) > 1:
                problem = f"could be {candidates[0]} or {candidates[1]}"
            else:
                [file] = candidates
                first_path = first_paths.setdefault(file, path)
                if _may_be_same_file(first_path, path):
                    files[path] = file
                    continue
                problem = f"and {_quote(first_path)} cannot both be {file}"
            problems.append(f"{first_places[path]}: the file {_quote(path)} {problem}")
        return files

    def with_stem(self, stem: str) -> list[File]:
        """Return the files with this stem, for a list that gives neither folders nor suffixes."""
        return self._by_stem.get(normalise_name(stem), [])

    @cached_property
    def _index(self) -> PathIndex[File]:
        return PathIndex((self._relative_to_root(file.full_path), file) for file in self.files)

    @cached_property
    def _by_stem(self) -> dict[str, list[File]]:
        by_stem = defaultdict(list)
        for file in self.files:
            by_stem[normalise_name(file.full_path.stem)].append(file)
        return by_stem

    def _find_candidates(self, paths: list[str], source: File, split: str) -> dict[str, list[File]]:
        """Return, for each path, the files that it may equally well mean."""
        candidates = {path: self._find_by_path(path, source) for path in paths}
        if not any(candidates.values()):  # an export often moves every file out of its folder
            candidates = {path: self._find_by_file_name(path) for path in paths}
        candidates = {path: self._keep_nearest(files, source, split) for path, files in candidates.items()}

        best_files = (files[0] for files in candidates.values() if files)
        if split and any(self._split_of(file) == split for file in best_files):
            # The split has its own folder, so a namesake in another's must not stand in for a missing file.
            return {path: self._drop_other_splits(files, path, split) for path, files in candidates.items()}
        return candidates

    def _find_by_path(self, path: str, source: File) -> list[File]:
        folder = source.full_path.parent
        with_slashes = path.replace("\\", "/")
        is_on_a_network = with_slashes.startswith("//")  # even a look would make Windows connect
        if self._exact and not is_on_a_network:
            as_written = folder / with_slashes
            if os.path.isfile(as_written):  # noqa: PTH113 (unlike `Path.is_file`, it takes any text)
                return [self._by_absolute_path.setdefault(_absolute(as_written), File(as_written))]
        return self._index.find(path, self._relative_to_root(folder))

    def _find_by_file_name(self, path: str) -> list[File]:
        """Return the files in any folder that have this path's last name, which may be URL-encoded."""
        return self._index.find_by_file_name(path) or self._index.find_by_file_name(unquote(path))

    def _keep_nearest(self, files: list[File], source: File, split: str) -> list[File]:
        """Keep the files nearest the list, and of those the ones in its split, as with train2017/."""
        if len(files) < 2:
            return files
        list_folder = self._relative_to_root(source.full_path.parent).parts
        ranks = []
        for file in files:
            shared_folders = shared_depth([self._relative_to_root(file.full_path).parts, list_folder])
            is_in_split = self._split_of(file) == split
            ranks.append((shared_folders, is_in_split))
        best_rank = max(ranks)
        return [file for file, rank in zip(files, ranks, strict=True) if rank == best_rank]

    def _drop_other_splits(self, files: list[File], path: str, split: str) -> list[File]:
        """Drop the files in another split's folder, unless the listed path itself names that split."""
        listed_folders = parts_of(path)[:-1]
        allowed_splits = (split, "", first_split_named(listed_folders))
        return [file for file in files if self._split_of(file) in allowed_splits]

    def _split_of(self, file: File) -> str:
        """Return the split that the innermost such folder around a file names, or ""."""
        folders = self._relative_to_root(file.full_path).parts[:-1]
        return first_split_named(folders[::-1])

    def _relative_to_root(self, place: Path) -> Path:
        """Return a path relative to the root, or an empty one if it lies outside."""
        return place.relative_to(self.root) if place.is_relative_to(self.root) else Path()


def _absolute(path: Path) -> str:
    return os.path.normpath(path.absolute())


def _quote(path: str) -> str:
    return repr(path[:_MAX_QUOTED_LENGTH])


def _may_be_same_file(path: str, other: str) -> bool:
    """Return whether one of two paths is the end of the other."""
    shorter, longer = sorted((parts_of(path), parts_of(other)), key=len)
    return longer[len(longer) - len(shorter) :] == shorter
