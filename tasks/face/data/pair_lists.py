"""Text files that list pairs of faces: LFW's, CFP's, and anyone's own."""

import csv
import math
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from nose_core.base.errors import NoseError, raise_problems
from nose_core.base.files import File, Source, fold
from nose_core.base.lines import Line, read_at_most
from nose_core.base.spreadsheets import MOST_TITLE_ROWS, as_flag
from nose_core.data.image_files import has_image_suffix, image_files
from nose_core.data.paths import FileFinder

from ..verification import FOLDS

MAX_LIST_BYTES, MAX_PAIRS = 64 << 20, 1_000_000
_EMPTY_CELLS = re.compile(r'(?<![,; \t])(?:[,; \t]|(?<=[,;\t])"")++$')
# In a header, such a word may turn the flags round.
_MEANS_DIFFERENT = re.compile(r"(?<![a-z])(?:is)?(?:diff|not(?![a-z])|mismatch|impost|neg|dissim)")
_MEANS_SAME = re.compile(r"(?:is)?(?:same|match|genuine)(?:person|id|identity|pair)?|label|target|flag|y")
_EXPECTED = 'expected `path1 path2 1` (the same person) or `path1 path2 0`, with any spaces in "quotes"'

Pair = tuple[Source, Source, bool]


class _Row(NamedTuple):
    line: Line
    fields: list[str]
    paths: list[str]  # two of the fields


def read_list(source: File) -> tuple[str, list[Pair]]:
    """The set's name, and its pairs."""
    lines = [
        line._replace(text=text)
        for line in _lines(source)
        if (text := _EMPTY_CELLS.sub("", line.text).strip())
    ]
    for number, line in enumerate(lines[: MOST_TITLE_ROWS + 1]):
        if _as_row(line):
            break
        if _is_lfws_count(line) or "imagenum1" in fold(line.text):
            return "lfw", _from_lfw(lines[number:])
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
        found = image_files(finder.with_stem(stem))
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
    """Read two paths and a flag from each line. A title and a header may come first."""
    top = lines[: MOST_TITLE_ROWS + 1]
    start = next((number for number, line in enumerate(top) if _names_an_image(line)), 0)
    rows = []
    for line in lines[start:]:
        if not (row := _as_row(line)):
            raise line.error(_EXPECTED)
        rows.append(row)
    flags = _flags(rows, header=lines[start - 1] if start else None) if rows else []
    listed = ((path, row.line.place) for row in rows for path in row.paths)
    files = _found(_finder(source), listed, source)
    return [(files[row.paths[0]], files[row.paths[1]], same) for row, same in zip(rows, flags, strict=True)]


def _names_an_image(line: Line) -> bool:
    return any(has_image_suffix(field) for fields in _readings(line) for field in fields)


def _as_row(line: Line) -> _Row | None:
    for fields in sorted(_readings(line), key=lambda fields: not all(fields)):  # those with no gap first
        paths = list(filter(has_image_suffix, fields))
        if len(paths) == 2 and any(_same(field) is not None for field in fields):
            return _Row(line, fields, paths)
    return None


def _flags(rows: list[_Row], header: Line | None) -> list[bool]:
    """Return whether each pair is of one person, from the column so titled, or the only one of flags."""
    width = max(len(row.fields) for row in rows)
    for row in rows:  # an empty note at its end was cut off
        row.fields.extend([""] * (width - len(row.fields)))
    columns = [
        number for number in range(width) if all(_same(row.fields[number]) is not None for row in rows)
    ]
    readings = _readings(header) if header else ()
    titles = next((fields for fields in readings if len(fields) >= width), None)
    if titles:
        named = [
            number
            for number in range(width)
            if _MEANS_SAME.fullmatch(re.sub(r"[\W_]", "", fold(titles[number])))
        ]
        is_flag = len(named) == 1 and not has_image_suffix(rows[0].fields[named[0]])
        columns = named if is_flag else columns
    if len(columns) > 1:
        raise rows[0].line.error("several columns hold 0 or 1; add a header that calls the flag `same`")
    if header and titles and columns and _MEANS_DIFFERENT.search(fold(titles[columns[0]])):
        raise header.error("1 must mean the same person, and this header suggests otherwise; call it `same`")

    column = columns[0] if columns else max(n for n in range(width) if _same(rows[0].fields[n]) is not None)
    for row in rows:
        if _same(row.fields[column]) is None:
            raise row.line.error(_EXPECTED)
    return [bool(_same(row.fields[column])) for row in rows]


def _same(field: str) -> bool | None:
    return False if field == "-1" else as_flag(field)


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
