"""Text files that list pairs of faces: LFW's, CFP's, and anyone's own."""

import csv
import math
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from nose_core.base.errors import NoseError, raise_problems
from nose_core.base.files import File, Source, normalise_name
from nose_core.base.lines import Line, read_at_most
from nose_core.base.spreadsheets import MAX_TITLE_ROWS, as_flag
from nose_core.data.image_files import has_image_suffix, image_files
from nose_core.data.paths import FileFinder

from ..verification import FOLDS

_MAX_LIST_BYTES = 64 << 20
_MAX_LINES = 1_000_000
_MAX_CSV_LINE_LENGTH = 9999  # the csv module raises an error on a very long field
_MAX_COUNT_DIGITS = 9  # `int` raises an error on a very long number
_SEPARATORS = "\t,; "
# The separators and empty quoted cells with which a spreadsheet pads the end of a line.
_TRAILING_EMPTY_CELLS = re.compile(r'(?<![,; \t])(?:[,; \t]|(?<=[,;\t])"")++$')
# Column titles. Under one that means "different", the flags may be the other way round.
_MEANS_DIFFERENT = re.compile(r"(?<![a-z])(?:is)?(?:diff|not(?![a-z])|mismatch|impost|neg|dissim)")
_MEANS_SAME = re.compile(r"(?:is)?(?:same|match|genuine)(?:person|id|identity|pair)?|label|target|flag|y")
_EXPECTED_ROW = 'expected `path1 path2 1` (the same person) or `path1 path2 0`, with any spaces in "quotes"'


class Pair(NamedTuple):
    """Two faces, and whether they show the same person."""

    first: Source
    second: Source
    same: bool


def read_list(source: File) -> tuple[str, list[Pair]]:
    """Read LFW's list of face pairs or a user's own, and return the dataset's name and its pairs."""
    lines = []
    for line in _read_lines(source):
        text = _TRAILING_EMPTY_CELLS.sub("", line.text).strip()
        if text:
            lines.append(line._replace(text=text))

    for index, line in enumerate(lines[: MAX_TITLE_ROWS + 1]):
        if _parse_row(line) is not None:
            break
        # LFW's pairs.txt starts with counts, and its CSV version has a column titled imagenum1.
        if _is_lfw_count(line) or "imagenum1" in normalise_name(line.text):
            return "lfw", _read_lfw(header=line, rows=lines[index + 1 :])
    return source.full_path.stem, _read_custom_list(lines, source)


# LFW


def _is_lfw_count(line: Line) -> bool:
    """Return whether the line is one or two numbers, like the first line of LFW's pairs.txt."""
    words = _split_numbers(line)
    return len(words) <= 2 and all(word.isdecimal() for word in words)


def _read_lfw(header: Line, rows: list[Line]) -> list[Pair]:
    """Return the pairs of faces that the lines of LFW's list name, and report every image that is missing.

    The header of pairs.txt gives counts, which are checked. That of the CSV version names the columns.
    """
    if _is_lfw_count(header):
        # It gives the number of folds, if there are several, and of genuine pairs in each.
        counts = [int(number[:_MAX_COUNT_DIGITS]) for number in _split_numbers(header)]
        promised = 2 * math.prod(counts)
        if len(rows) != promised:
            raise header.error(f"this promises {promised:,} pairs, but {len(rows):,} follow")

    finder = _finder_beside(header.file)
    pairs = []
    missing: dict[str, str] = {}  # a message for each image, however many pairs it is in
    for line in rows:
        stems, same = _parse_lfw_row(line)
        images = []
        for stem in stems:
            image = _find_lfw_image(finder, stem, line)
            if image is None:
                missing.setdefault(stem, f"{line.location}: there is no image {stem} under {finder.root}")
            else:
                images.append(image)
        if not missing:
            pairs.append(Pair(images[0], images[1], same))
    raise_problems(list(missing.values()))
    return pairs


def _parse_lfw_row(line: Line) -> tuple[tuple[str, str], bool]:
    """Return the file stems of a pair's images, such as `Name_0001`, and whether they show one person."""
    expected = "expected `name 1 2` or `name 1 other_name 2`"
    for fields in _possible_fields(line):
        if len(fields) in (3, 4) and all(fields):
            break
    else:
        raise line.error(expected)

    same = len(fields) == 3
    if same:
        first_name, first_number, second_number = fields
        second_name = first_name
    else:
        first_name, first_number, second_name, second_number = fields
    # pandas saves whole numbers as 1.0.
    first_number = first_number.removesuffix(".0")
    second_number = second_number.removesuffix(".0")
    if not (first_number + second_number).isdecimal():
        raise line.error(expected)
    stems = (f"{first_name}_{first_number:0>4}", f"{second_name}_{second_number:0>4}")
    return stems, same


def _find_lfw_image(finder: FileFinder, stem: str, line: Line) -> File | None:
    """Return the image with this stem, or None if there is none. Refuse to choose between several.

    A stem is a file name without its suffix, such as `Name_0001`. `line` is where it was listed, for the
    error.
    """
    found = image_files(finder.with_stem(stem))
    if len(found) > 1:
        raise NoseError(
            f"{line.location}: {stem} could be {found[0]} or {found[1]}; keep one set beside the list"
        )
    return found[0] if found else None


# A user's own list


class _Row(NamedTuple):
    """A line that holds two image paths and at least one field that could be the flag."""

    line: Line
    fields: list[str]
    paths: list[str]  # the two fields that name images


def _read_custom_list(lines: list[Line], source: File) -> list[Pair]:
    """Read a user's list of face pairs, with two paths and a flag for "the same person" on each line.

    A title and a header may come first. `source` is the list's file, beside which the images are looked for.
    """
    start = _first_row_index(lines)
    header = lines[start - 1] if start > 0 else None
    rows = []
    for line in lines[start:]:
        row = _parse_row(line)
        if row is None:
            raise line.error(_EXPECTED_ROW)
        rows.append(row)
    flags = _read_flags(rows, header) if rows else []

    listed = ((path, row.line.location) for row in rows for path in row.paths)
    files = _find_files(_finder_beside(source), listed, source)
    pairs = []
    for row, same in zip(rows, flags, strict=True):
        first, second = row.paths
        pairs.append(Pair(files[first], files[second], same))
    return pairs


def _first_row_index(lines: list[Line]) -> int:
    """Return the index of the first line near the top that names an image, or 0 if none does."""
    for index, line in enumerate(lines[: MAX_TITLE_ROWS + 1]):
        for fields in _possible_fields(line):
            if any(has_image_suffix(field) for field in fields):
                return index
    return 0


def _parse_row(line: Line) -> _Row | None:
    """Return the line as a row, or None if no separator splits it into two image paths and a flag."""
    # Prefer a separator that leaves no field empty.
    for fields in sorted(_possible_fields(line), key=lambda fields: "" in fields):
        paths = [field for field in fields if has_image_suffix(field)]
        if len(paths) == 2 and any(_is_flag(field) for field in fields):
            return _Row(line, fields, paths)
    return None


def _read_flags(rows: list[_Row], header: Line | None) -> list[bool]:
    """Return, for each row of a list of face pairs, whether its flag says that both show one person."""
    # Empty cells were stripped from the end of each line, so pad the rows to one width again.
    width = max(len(row.fields) for row in rows)
    for row in rows:
        row.fields.extend([""] * (width - len(row.fields)))

    column = _find_flag_column(rows, header, width)
    flags = []
    for row in rows:
        flag = _parse_flag(row.fields[column])
        if flag is None:
            raise row.line.error(_EXPECTED_ROW)
        flags.append(flag)
    return flags


def _find_flag_column(rows: list[_Row], header: Line | None, width: int) -> int:
    """Return which of a pair list's `width` columns holds the flag for "the same person".

    It is the column with a title such as `same`, or else the only one that holds only flags, such as 0 and 1.
    """
    first_row = rows[0]
    titles = _column_titles(header, width)
    titled = [column for column, title in enumerate(titles) if _title_means_same(title)]
    if len(titled) == 1 and not has_image_suffix(first_row.fields[titled[0]]):
        candidates = titled
    else:
        candidates = [column for column in range(width) if _holds_only_flags(rows, column)]

    if len(candidates) > 1:
        raise first_row.line.error("several columns hold 0 or 1; add a header that calls the flag `same`")
    if not candidates:
        # Some row is wrong. Go by the first row's last flag, so that the caller can name that row.
        return max(column for column in range(width) if _is_flag(first_row.fields[column]))
    [column] = candidates
    if header and titles and _MEANS_DIFFERENT.search(normalise_name(titles[column])):
        raise header.error("1 must mean the same person, and this header suggests otherwise; call it `same`")
    return column


def _column_titles(header: Line | None, width: int) -> list[str]:
    """Return the title of each of `width` columns, or an empty list if the header does not title them all."""
    if header is not None:
        for fields in _possible_fields(header):
            if len(fields) >= width:
                return fields[:width]
    return []


def _title_means_same(title: str) -> bool:
    """Return whether a column's title, such as `is_same` or `label`, marks the flag for "the same person"."""
    letters_and_digits = re.sub(r"[\W_]", "", normalise_name(title))
    return _MEANS_SAME.fullmatch(letters_and_digits) is not None


def _holds_only_flags(rows: list[_Row], column: int) -> bool:
    """Return whether every row has a flag, such as 0 or 1, in this column."""
    return all(_is_flag(row.fields[column]) for row in rows)


def _is_flag(field: str) -> bool:
    """Return whether the field is a flag for "the same person" or its opposite: 1, 0, -1, true or false."""
    return _parse_flag(field) is not None


def _parse_flag(field: str) -> bool | None:
    """Return whether the field says "the same person", or None if it is not a flag."""
    if field == "-1":
        return False
    return as_flag(field)


# CFP


def read_cfp(frontal_list: File) -> list[Pair]:
    """Read the pairs of CFP's frontal-profile protocol, given its Pair_list_F.txt."""
    fold_names = []
    for number in range(1, FOLDS + 1):
        fold_names.append(f"Split/FP/{number:02}/same.txt")
        fold_names.append(f"Split/FP/{number:02}/diff.txt")
    finder = _finder_beside(frontal_list, levels_up=1)
    listed = [(name, str(frontal_list)) for name in ("Pair_list_F.txt", "Pair_list_P.txt", *fold_names)]
    lists = _find_files(finder, listed, frontal_list)

    frontals = _read_cfp_images(lists["Pair_list_F.txt"], finder, frontal_list)
    profiles = _read_cfp_images(lists["Pair_list_P.txt"], finder, frontal_list)
    pairs = []
    for name in fold_names:
        same = name.endswith("same.txt")
        for line in _read_lines(lists[name]):
            numbers = _split_numbers(line)
            if len(numbers) != 2 or numbers[0] not in frontals or numbers[1] not in profiles:
                raise line.error("expected a frontal image's number and a profile's")
            pairs.append(Pair(frontals[numbers[0]], profiles[numbers[1]], same))
    return pairs


def _read_cfp_images(image_list: File, finder: FileFinder, source: File) -> dict[str, File]:
    """Read lines of a number and a path, and return the images by their numbers.

    `image_list` is CFP's list of frontal or of profile images. `source` is the list that the dataset was
    opened by, from which `finder` resolves the paths.
    """
    listed = {}
    for line in _read_lines(image_list):
        fields = line.text.split(maxsplit=1)
        if len(fields) != 2:
            raise line.error("expected a number and a path")
        number, path = fields
        listed[number] = (path.strip(), line.location)
    files = _find_files(finder, listed.values(), source)
    return {number: files[path] for number, (path, _) in listed.items()}


# Shared by all formats


def _finder_beside(source: File, levels_up: int = 0) -> FileFinder:
    """Return a search for the files that the list `source` names.

    It covers the whole zip if the list is inside one, and otherwise the folder `levels_up` above the list's
    own.
    """
    if source.member:
        return FileFinder(source.path)
    folder = source.full_path.parent / ("../" * levels_up)
    return FileFinder(Path(os.path.normpath(folder)))


def _find_files(finder: FileFinder, listed: Iterable[tuple[str, str]], source: File) -> dict[str, File]:
    """Return the file at each listed path, by that path, or report all that are missing.

    Args:
        finder: The search for files in the dataset's folder or zip.
        listed: Each path, with where it was listed (such as a file and line) for the error message.
        source: The file that holds the list.
    """
    problems: list[str] = []
    files = finder.find(listed, source, problems)
    raise_problems(problems)
    return files


def _possible_fields(line: Line) -> Iterator[list[str]]:
    """Yield the line's fields as split by each separator that it may use, and lastly by any white space."""
    text = line.text[:_MAX_CSV_LINE_LENGTH]
    for separator in _SEPARATORS:
        fields = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
        yield [field.strip() for field in fields]
    yield line.text.split()


def _split_numbers(line: Line) -> list[str]:
    """Split a line of numbers at its commas and white space."""
    return line.text.replace(",", " ").split()


def _read_lines(file: File) -> list[Line]:
    """Read the lines of a text file, and refuse one that has too many lines or bytes."""
    return read_at_most(_MAX_LINES, "lines", file, _MAX_LIST_BYTES)
