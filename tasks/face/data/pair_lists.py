"""Text files that list pairs of faces: LFW's, CFP's, and anyone's own."""

import csv
import math
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from nose_core.base.errors import NoseError, raise_problems
from nose_core.base.files import File, Source, fold
from nose_core.base.lines import Line, read_at_most
from nose_core.data.images import is_image
from nose_core.data.paths import FileFinder

from ..verification import FOLDS

MAX_LIST_BYTES, MAX_PAIRS = 64 << 20, 1_000_000
_SAME = dict.fromkeys(("1", "1.0", "true"), True) | dict.fromkeys(("0", "0.0", "-1", "false"), False)
_EMPTY_CELLS = re.compile(r'(?<![,; \t])(?:[,; \t]|(?<=[,;\t])"")++$')
# In a header, such a word may turn the flags round.
_MEANS_DIFFERENT = re.compile(r"(?<![a-z])(?:is)?(?:diff|not(?![a-z])|mismatch|impost|neg|dissim)")

Pair = tuple[Source, Source, bool]


def read_list(source: File) -> tuple[str, list[Pair]]:
    """The set's name, and its pairs."""
    lines = [
        line._replace(text=text)
        for line in _lines(source)
        if (text := _EMPTY_CELLS.sub("", line.text).strip())
    ]
    if lines and (_is_lfws_count(lines[0]) or "imagenum1" in fold(lines[0].text)):
        return "lfw", _from_lfw(lines)
    return source.place.stem, _from_list(lines, source)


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


def read_cfp(frontal_list: File) -> Iterator[Pair]:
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
