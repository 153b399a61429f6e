"""Verification sets: InsightFace's .bin files, LFW's and CFP's own layouts, and plain lists of pairs."""

import csv
import hashlib
import math
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from nose_core.console import track
from nose_core.data.copies import (
    Keys,
    Names,
    as_keys,
    copies_in,
    file_key,
    left_out,
    pixel_key,
    refuse_copies,
)
from nose_core.data.paths import FileFinder
from nose_core.data.settings import ImageSettings
from nose_core.errors import NoseError, raise_problems, some_of
from nose_core.files import MAX_FILE_BYTES, File, fold, list_files
from nose_core.images import Encoded, Source, is_image
from nose_core.lines import Line, read_at_most
from nose_core.packed import PackedList
from nose_core.pickles import PICKLE_FAULTS, load_plain_pickle

from ..verification import FOLDS, require_scorable, squared_distances
from .aligned import read_aligned

MAX_LIST_BYTES, MAX_PAIRS = 64 << 20, 1_000_000
_BIN_NAMES = {"lfw": "lfw", "agedb_30": "agedb", "cfp_fp": "cfp"}
_SAME = dict.fromkeys(("1", "1.0", "true"), True) | dict.fromkeys(("0", "0.0", "-1", "false"), False)
_EMPTY_CELLS = re.compile(r'(?<![,; \t])(?:[,; \t]|(?<=[,;\t])"")++$')
# In a header, such a word may turn the flags round.
_MEANS_DIFFERENT = re.compile(r"(?<![a-z])(?:is)?(?:diff|not(?![a-z])|mismatch|impost|neg|dissim)")

Pair = tuple[Source, Source, bool]


@dataclass(frozen=True)
class Pairs:
    name: str
    images: PackedList[Source]  # each once, however many pairs it is in
    rows: np.ndarray  # N×2 positions in `images`
    same: np.ndarray

    @classmethod
    def of(cls, name: str, place: object, pairs: Iterable[Pair]) -> Self:
        positions: dict[Source, int] = {}
        listed = list(pairs)
        rows = [[positions.setdefault(image, len(positions)) for image in pair[:2]] for pair in listed]
        same = np.array([pair[2] for pair in listed], bool)
        require_scorable(same, str(place))
        return cls(name, PackedList(positions), np.array(rows), same)

    def distances(self, embeddings: np.ndarray) -> np.ndarray:
        return squared_distances(*embeddings[self.rows.T])

    def only(self, kept: np.ndarray) -> Self:
        """These pairs, and no image that is in none of them."""
        used, rows = np.unique(self.rows[kept], return_inverse=True)
        images = PackedList(self.images[row] for row in used.tolist())
        return replace(self, images=images, rows=rows.reshape(-1, 2), same=self.same[kept])

    def balanced(self) -> Self:
        """Folds are cut in order, so pairs that are sorted by kind are first spread evenly."""
        if len(self.same) < 10 * FOLDS or all(
            0 < part.mean() < 1 for part in np.array_split(self.same, FOLDS)
        ):
            return self
        places = np.where(
            self.same, self.same.cumsum() / self.same.sum(), (~self.same).cumsum() / (~self.same).sum()
        )
        order = places.argsort(kind="stable")
        return replace(self, rows=self.rows[order], same=self.same[order])

    def check(self, settings: ImageSettings) -> tuple[bytes, Keys]:
        """Decode every image. Returns a digest of the set, and the images' keys."""
        digest, keys = hashlib.sha256(self.rows.tobytes() + self.same.tobytes()), []
        for row in track(range(len(self.images)), f"checking {self.name}"):
            face = read_aligned(self.images[row], settings)
            digest.update(face.data)
            keys.append((file_key(self.images[row].read()), pixel_key(face)))
        return digest.digest(), as_keys(keys)

    def without_copies(self, keys: Keys, train: Keys, train_name: Names | Path) -> tuple[Self, str]:
        """The pairs that hold no training image, and a sentence on the others."""
        copies = copies_in(keys, train)
        if not copies.any():
            return self, ""
        kept = ~copies[self.rows].any(axis=1)
        if kept.sum() < FOLDS or len(set(self.same[kept])) < 2:
            raise refuse_copies(keys, self.images.__getitem__, train, train_name)
        note = left_out(copies, self.images.__getitem__)
        return self.only(kept), f"{note} That is {(~kept).sum():,} of {self.name}'s {len(kept):,} pairs."


def open_pairs(path: Path, wanted: str | None = None) -> Pairs:
    """The set that `path` is or holds. Where it holds several, `wanted` chooses by name."""
    source = File(path) if path.is_file() and path.suffix.lower() != ".zip" else _find_set(path, wanted)
    if source.place.suffix.lower() == ".bin":
        return Pairs.of(_name(source), source, _from_bin(source))
    if fold(source.place.name) == "pair_list_f.txt":
        return Pairs.of("cfp", path, _from_cfp(source))
    # A spreadsheet saves its empty cells too.
    lines = [
        line._replace(text=text)
        for line in _lines(source)
        if (text := _EMPTY_CELLS.sub("", line.text).strip())
    ]
    if lines and (_is_lfws_count(lines[0]) or "imagenum1" in fold(lines[0].text)):
        return Pairs.of("lfw", source, _from_lfw(lines))
    return Pairs.of(source.place.stem, source, _from_list(lines, source))


def _finder(source: File, up: int = 0) -> FileFinder:
    return FileFinder(
        source.path if source.member else Path(os.path.normpath(source.place.parent / ("../" * up)))
    )


def _found(finder: FileFinder, listed: Iterable[tuple[str, str]], source: File) -> dict[str, File]:
    files = finder.find(listed, source, problems := list[str]())
    raise_problems(problems)
    return files


def _readings(line: Line) -> Iterator[list[str]]:
    """Its fields, by each separator that it may have."""
    for mark in "\t,; ":
        yield [
            field.strip()
            for field in next(csv.reader([line.text[:9999]], delimiter=mark, skipinitialspace=True))
        ]
    yield line.text.split()


def _lines(file: File) -> list[Line]:
    return read_at_most(MAX_PAIRS, "lines", file, MAX_LIST_BYTES)


def _name(file: File) -> str:
    stem = fold(file.place.stem)
    return {"pair_list_f": "cfp", "pairs": "lfw", **_BIN_NAMES}.get(stem, file.place.stem)


def _find_set(folder: Path, wanted: str | None) -> File:
    found = [
        file
        for file in list_files(folder)
        if fold(file.place.name) in ("pairs.txt", "pairs.csv", "pair_list_f.txt")
        or file.place.suffix.lower() == ".bin"
    ]
    if any(fold(file.place.name) == "pairs.txt" for file in found):
        found = [file for file in found if fold(file.place.name) != "pairs.csv"]
    chosen = found if len(found) == 1 else [file for file in found if _name(file) == wanted]
    if len(chosen) == 1:
        return chosen[0]
    if found:
        raise NoseError(
            f"{folder}: holds {some_of([file.place.name for file in found], 9)}; name one of them"
        )
    raise NoseError(
        f"{folder}: holds no .bin, pairs.txt or Protocol/Pair_list_F.txt; for a list of pairs, name its file"
    )


def _from_bin(file: File) -> Iterator[Pair]:
    content = file.read()
    try:
        images, same = load_plain_pickle(content)
        if len(images) != 2 * len(same) or not all(flag in (0, 1) for flag in same):
            raise ValueError(f"{len(images)} images for {len(same)} flags, which must each be true or false")
        # A pickle can name the same bytes many times.
        if sum(memoryview(image).nbytes for image in images) > 4 * MAX_FILE_BYTES:
            raise ValueError(f"its images add up to over the limit of {4 * MAX_FILE_BYTES >> 30} GiB")
        known: dict[bytes, Encoded] = {}
        sources = [
            known.setdefault(encoded, Encoded(f"{file}, image {number}", encoded))
            for number, encoded in enumerate(memoryview(image).tobytes() for image in images)
        ]
    except PICKLE_FAULTS as error:
        raise NoseError(f"{file}: damaged, or not a verification set: {error}") from None
    return zip(sources[::2], sources[1::2], map(bool, same), strict=True)


def _is_lfws_count(line: Line) -> bool:
    numbers = line.text.replace(",", " ").split()
    return len(numbers) <= 2 and all(map(str.isdecimal, numbers))


def _from_lfw(lines: list[Line]) -> list[Pair]:
    """pairs.txt, which starts with a count, or the same as CSV, which starts with the columns' names."""
    header, *rows = lines
    if _is_lfws_count(header):
        promised = 2 * math.prod(int(number[:9]) for number in header.text.replace(",", " ").split())
        if len(rows) != promised:
            raise header.error(f"this promises {promised:,} pairs, but {len(rows):,} follow")
    finder, missing = _finder(header.file), dict[str, str]()

    def image(line: Line, name: str, number: str) -> File:
        stem = f"{name}_{number:0>4}"
        found = list(filter(is_image, finder.with_stem(stem)))
        if len(found) > 1:
            raise NoseError(
                f"{line.place}: {stem} could be {found[0]} or {found[1]}; keep one set beside the list"
            )
        if not found:
            missing.setdefault(stem, f"{line.place}: there is no image {stem} under {finder.root}")
        return found[0] if found else line.file

    pairs: list[Pair] = []
    for line in rows:
        fields = next((fields for fields in _readings(line) if len(fields) in (3, 4) and all(fields)), [])
        if same := len(fields) == 3:
            fields.insert(2, fields[0])
        fields[1::2] = [number.removesuffix(".0") for number in fields[1::2]]  # as pandas saves them
        if not fields or not (fields[1] + fields[3]).isdecimal():
            raise line.error("expected `name 1 2` or `name 1 other_name 2`")
        pairs.append((image(line, *fields[:2]), image(line, *fields[2:]), same))
    raise_problems(list(missing.values()))
    return pairs


def _from_list(lines: list[Line], source: File) -> list[Pair]:
    """Two paths on each line, with a flag before or after them. A first line of names is a header."""
    rows = []
    for line in lines:
        if row := next(filter(None, map(_paths_and_flag, _readings(line))), None):
            rows.append((line.place, *row))
        elif line is not lines[0] or not _is_header(line):
            raise line.error(
                'expected `path1 path2 1` (the same person) or `path1 path2 0`, with any spaces in "quotes"'
            )
        elif _MEANS_DIFFERENT.search(fold(line.text)):
            raise line.error(
                "1 must mean the same person, and this header suggests otherwise; call it `same`"
            )
    files = _found(_finder(source), ((path, place) for place, *paths, _ in rows for path in paths), source)
    return [(files[first], files[second], same) for _, first, second, same in rows]


def _paths_and_flag(fields: list[str]) -> tuple[str, str, bool] | None:
    flags = [place for place in (2, 0) if len(fields) == 3 and fields[place].lower() in _SAME]
    if len(flags) != 1:
        return None
    first, second = fields[1:] if flags == [0] else fields[:2]
    return first, second, _SAME[fields[flags[0]].lower()]


def _is_header(line: Line) -> bool:
    return not any(mark in line.text for mark in "./\\") and any(
        len(fields) == 3 for fields in _readings(line)
    )


def _from_cfp(frontal_list: File) -> Iterator[Pair]:
    """The frontal-profile protocol."""
    finder = _finder(frontal_list, up=1)

    folds = [f"Split/FP/{n:02}/{kind}.txt" for n in range(1, FOLDS + 1) for kind in ("same", "diff")]
    names = ["Pair_list_F.txt", "Pair_list_P.txt", *folds]
    lists = _found(finder, ((name, str(frontal_list)) for name in names), frontal_list)

    def numbered(name: str) -> dict[str, File]:
        listed = {}
        for line in _lines(lists[name]):
            if len(fields := line.text.split(maxsplit=1)) != 2:
                raise line.error("expected a number and a path")
            listed[fields[0]] = fields[1].strip(), line.place
        files = _found(finder, listed.values(), frontal_list)
        return {number: files[path] for number, (path, _) in listed.items()}

    frontal, profile = numbered("Pair_list_F.txt"), numbered("Pair_list_P.txt")
    for name in folds:
        for line in _lines(lists[name]):
            numbers = line.text.replace(",", " ").split()
            if len(numbers) != 2 or numbers[0] not in frontal or numbers[1] not in profile:
                raise line.error("expected a frontal image's number and a profile's")
            yield frontal[numbers[0]], profile[numbers[1]], name.endswith("same.txt")
