"""Verification sets: InsightFace's .bin files, LFW's and CFP's own layouts, and plain lists of pairs."""

import csv
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from nose_core.console import say
from nose_core.errors import NoseError, some_of
from nose_core.files import MAX_FILE_BYTES, File, fold, list_files
from nose_core.images import Encoded
from nose_core.lines import Line, read_at_most
from nose_core.packed import PackedList
from nose_core.pickles import PICKLE_FAULTS, load_plain_pickle

from ..verification import FOLDS, require_scorable, squared_distances
from .neighbours import Neighbours

MAX_LIST_BYTES, MAX_PAIRS = 64 << 20, 1_000_000
_BIN_NAMES = {"lfw": "lfw", "agedb_30": "agedb", "cfp_fp": "cfp"}
_SAME = {"1": True, "1.0": True, "0": False, "0.0": False}

Source = File | Encoded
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


def open_pairs(path: Path, wanted: str | None = None) -> Pairs:
    """The set that `path` is or holds. Where it holds several, `wanted` chooses by name."""
    source = File(path) if path.is_file() and path.suffix.lower() != ".zip" else _find_set(path, wanted)
    if source.place.suffix.lower() == ".bin":
        pairs = Pairs.of(_name(source), source, _from_bin(source))
    elif fold(source.place.name) == "pair_list_f.txt":
        pairs = Pairs.of("cfp", path, _from_cfp(source))
    else:
        lines = _lines(source)
        is_lfw = bool(lines) and all(map(str.isdecimal, lines[0].text.split()))
        read = _from_lfw if is_lfw else _from_list
        pairs = Pairs.of("lfw" if is_lfw else source.place.stem, source, read(lines, Neighbours(source)))
    if len(pairs.same) >= 10 * FOLDS and any(
        len(set(part)) == 1 for part in np.array_split(pairs.same, FOLDS)
    ):
        say(f"warning: {source}: a fold has pairs of only one kind, which skews the figures; shuffle them")
    return pairs


def _lines(file: File) -> list[Line]:
    return read_at_most(MAX_PAIRS, "lines", file, MAX_LIST_BYTES)


def _name(file: File) -> str:
    stem = fold(file.place.stem)
    return {"pair_list_f": "cfp", "pairs": "lfw", **_BIN_NAMES}.get(stem, file.place.stem)


def _find_set(folder: Path, wanted: str | None) -> File:
    found = [
        file
        for file in list_files(folder)
        if fold(file.place.name) in ("pairs.txt", "pair_list_f.txt") or file.place.suffix.lower() == ".bin"
    ]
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


def _from_lfw(lines: list[Line], files: Neighbours) -> Iterator[Pair]:
    header, *rows = lines
    if len(rows) != (promised := 2 * math.prod(int(number[:9]) for number in header.text.split())):
        raise header.error(f"this promises {promised:,} pairs, but {len(rows):,} follow")
    for line in rows:
        fields = line.text.split()
        if same := len(fields) == 3:
            fields.insert(2, fields[0])
        if len(fields) != 4 or not (fields[1] + fields[3]).isdecimal():
            raise line.error("expected `name 1 2` or `name 1 other_name 2`")
        first, second = (
            files.called(f"{name}_{number:0>4}", line.place) for name, number in (fields[:2], fields[2:])
        )
        yield first, second, same
    files.finish()


def _from_list(lines: list[Line], files: Neighbours) -> Iterator[Pair]:
    for line in lines:
        if not (text := line.text.strip().rstrip(",; \t")):  # a spreadsheet's empty cells
            continue
        readings = (
            [f.strip() for f in next(csv.reader([text[:9999]], delimiter=mark, skipinitialspace=True))]
            for mark in "\t,; "
        )
        fields = next(
            (fields for fields in (*readings, text.split()) if len(fields) == 3 and fields[2] in _SAME),
            None,
        )
        if not fields:
            raise line.error(
                'expected `path1 path2 1` (the same person) or `path1 path2 0`, with any spaces in "quotes"'
            )
        yield files.at(fields[0], line.place), files.at(fields[1], line.place), _SAME[fields[2]]
    files.finish()


def _from_cfp(frontal_list: File) -> Iterator[Pair]:
    """The frontal-profile protocol."""
    files = Neighbours(frontal_list, up=1)

    def lines_of(name: str) -> list[Line]:
        file = files.at(name, frontal_list)
        files.finish()
        return _lines(file)

    def numbered(name: str) -> dict[str, File]:
        images = {}
        for line in lines_of(name):
            if len(fields := line.text.split(maxsplit=1)) != 2:
                raise line.error("expected a number and a path")
            images[fields[0]] = files.at(fields[1].strip(), line.place)
        return images

    frontal, profile = numbered("Pair_list_F.txt"), numbered("Pair_list_P.txt")
    for split in range(1, FOLDS + 1):
        for kind in ("same", "diff"):
            for line in lines_of(f"Split/FP/{split:02}/{kind}.txt"):
                numbers = line.text.replace(",", " ").split()
                if len(numbers) != 2 or numbers[0] not in frontal or numbers[1] not in profile:
                    raise line.error("expected a frontal image's number and a profile's")
                yield frontal[numbers[0]], profile[numbers[1]], kind == "same"
