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
        """Index each (path, item) pair by the whole path, and by every ending of it, such as b/c of a/b/c."""
        self._by_path: dict[Parts, list[T]] = defaultdict(list)
        self._by_ending: dict[Parts, list[T]] = defaultdict(list)
        for path, item in items:
            parts = parts_of(path)
            self._by_path[parts].append(item)
            for start in range(len(parts)):
                self._by_ending[parts[start:]].append(item)

    def find(self, path: str, beside: object = "") -> list[T]:
        """Return the items at `path`, taken as relative to the folder `beside` or to any folder above that.

        If there are none, return the items that best match the path's last parts, since its first folders may
        have been another machine's. The list is empty if nothing matches.
        """
        for items in self._lookups(parts_of(path), parts_of(beside)):
            if items:
                return items
        return []

    def find_by_file_name(self, path: str) -> list[T]:
        """Return the items, in any folder, that have the same file name as this path."""
        return self._by_ending.get(parts_of(path)[-1:], [])

    def _lookups(self, parts: Parts, folder: Parts) -> Iterator[list[T] | None]:
        """Yield the indexed items, or None, for each way to read a path, from the most literal to the least.

        The whole path is tried first, and then ever shorter endings of it.

        Args:
            parts: The path to look up, split into names.
            folder: The folder that the path may be relative to, split likewise.
        """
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
        """Match the paths in a label file to real files, and return each path's file if it has just one.

        Args:
            listed: Pairs of a path as written and, for messages, where it is written, such as a line.
            source: The label file.
            problems: A list, to which a message is added for each path that is missing or ambiguous.
            split: The split that the label file is for, such as "train", if that is known.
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
        """Return the files with this name before their suffix, for labels that give no folder or suffix."""
        return self._by_stem.get(normalise_name(stem), [])

    @cached_property
    def _index(self) -> PathIndex[File]:
        """The files to choose among, indexed by their paths relative to the root."""
        return PathIndex((self._relative_to_root(file.full_path), file) for file in self.files)

    @cached_property
    def _by_stem(self) -> dict[str, list[File]]:
        """The files to choose among, grouped by their normalised names without folder or suffix."""
        by_stem = defaultdict(list)
        for file in self.files:
            by_stem[normalise_name(file.full_path.stem)].append(file)
        return by_stem

    def _find_candidates(self, paths: list[str], source: File, split: str) -> dict[str, list[File]]:
        """Return, for each path in a label file, the real files that it may equally well mean.

        `source` is the label file, and `split` the split that it is for, such as "train", or "" if unknown.
        """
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
        """Return the files that a path written in the label file `source` may mean.

        If exact paths are allowed and this one leads from the label file's folder to a file, that file is the
        only result. Otherwise the path is matched loosely against the files under the root.
        """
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
        """Narrow the files that one listed path may mean to those nearest the label file `source`.

        The nearest share the most leading folders with it. Among those, any in a folder of `split` win, as
        train2017/ does for "train".
        """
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
        """Drop the files that are in the folder of a split other than `split`, such as val/ for "train".

        `files` are the candidates for `path`, as a label file gives it. A split that `path` names is kept
        too.
        """
        listed_folders = parts_of(path)[:-1]
        allowed_splits = (split, "", first_split_named(listed_folders))
        return [file for file in files if self._split_of(file) in allowed_splits]

    def _split_of(self, file: File) -> str:
        """Return the split, such as "train", of the innermost folder around a file that names one, or ""."""
        folders = self._relative_to_root(file.full_path).parts[:-1]
        return first_split_named(folders[::-1])

    def _relative_to_root(self, place: Path) -> Path:
        """Return a path relative to the root, or an empty one if it lies outside."""
        return place.relative_to(self.root) if place.is_relative_to(self.root) else Path()


def _absolute(path: Path) -> str:
    """Return the path as absolute, normalised text, without resolving symlinks."""
    return os.path.normpath(path.absolute())


def _quote(path: str) -> str:
    """Quote a path for an error message, cutting it short if it is very long."""
    return repr(path[:_MAX_QUOTED_LENGTH])


def _may_be_same_file(path: str, other: str) -> bool:
    """Return whether two paths may name one file, because one is the end of the other, as b/c is of a/b/c."""
    shorter, longer = sorted((parts_of(path), parts_of(other)), key=len)
    return longer[len(longer) - len(shorter) :] == shorter
