"""Reading and checking the rows of a CSV file of labels. `spreadsheet.py` then finds their images."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nose_core.base.console import logger, printable
from nose_core.base.errors import NoseError, join_first_few
from nose_core.base.files import File, normalise_name
from nose_core.base.spreadsheets import Row, is_missing, read_rows, without_zero_decimals
from nose_core.data.left_out import leave_out
from nose_core.data.splits import TEST

from ..recipe import DataSettings
from .columns import ColumnFinder, Columns, split_off_header
from .labels import AS_WRITTEN_OPTION, class_names, find_doubtful_classes


class Entry(NamedTuple):
    """One labelled row of a spreadsheet."""

    line: int
    path: str  # of the image, as the row gives it
    label: str
    split: str  # "" if there is no split column
    groups: tuple[str, ...]  # a name from each group column; "" for no group


def read_entries(path: Path, settings: DataSettings, problems: list[str]) -> tuple[list[Entry], list[str]]:
    """Read a CSV file of labels, and add a message to `problems` for each faulty row.

    Returns:
        An `Entry` for each labelled row, and what each group column groups the images by, such as "person".
    """
    header, rows = split_off_header(list(read_rows(File(path))), settings)
    if not rows:
        return [], []
    _pad_rows(rows, len(header), path)
    columns = ColumnFinder(path, header, [row.cells for row in rows], settings).find()
    logger.info(f"{path}: {columns.describe()}.")

    entries = []
    unlabelled_files = []
    for line, cells in rows:
        labels = _labels_in(cells, columns, settings)
        problem = _format_problem(cells, columns, labels) or _missing_value_problem(cells, columns, labels)
        if problem:
            problems.append(f"{path}, line {line}: {problem}")
        elif not labels or columns.is_marked_unlabelled(cells):
            unlabelled_files.append(cells[columns.file])
        else:
            groups = tuple(_group_name(cells[column], settings) for column in columns.groups)
            entries.append(Entry(line, cells[columns.file], labels[0], columns.split_of(cells), groups))
    leave_out(unlabelled_files, f"image(s) that have no label in {path}")

    entries = _with_class_names(entries, settings)
    if not settings.takes_labels_as_written:
        problems += _class_name_problems(entries, path)
    return entries, columns.group_kinds()


def _pad_rows(rows: Sequence[Row], width: int, path: Path) -> None:
    """Add the empty cells that some programs leave off a row's end. Refuse a row that is mostly missing."""
    for row in rows:
        if len(row.cells) < width // 2:
            raise NoseError(f"{path}, line {row.line}: has {len(row.cells)} cell(s), not {width}")
        row.cells.extend([""] * (width - len(row.cells)))


def _labels_in(cells: Sequence[str], columns: Columns, settings: DataSettings) -> list[str]:
    """Return a row's labels, without empty cells or marks for no value, such as #N/A."""
    labels = [label for label in columns.labels_of(cells) if label]
    if columns.one_hot or settings.takes_labels_as_written:
        return labels
    return [label for label in labels if not is_missing(label)]


def _format_problem(cells: Sequence[str], columns: Columns, labels: Sequence[str]) -> str | None:
    """Return a message that says what is malformed in a CSV row, or None if nothing is.

    Args:
        cells: The row's cells.
        columns: The header, and the indices of the file, label and split columns.
        labels: The labels that were read from the row.
    """
    width = len(columns.header)
    if any(cells[width:]):
        return f"has {len(cells)} cells, not {width}; put text with a comma in quotation marks"
    text = cells[columns.file] + "".join(labels)
    if "\n" in text or "\r" in text:
        return "a cell runs over several lines; is a quotation mark left open?"
    if len(labels) > 1:
        quoted = join_first_few([repr(label) for label in labels])
        return f"has several labels, {quoted}, but an image can have only one class"
    if labels and printable(labels[0]) != labels[0]:
        return f"the label {labels[0]!r} is not plain text"
    if columns.split is not None and not columns.split_of(cells):
        return (
            f"the split {cells[columns.split]!r} is none of train, val and test; if the column "
            f"{columns.header[columns.split]!r} means something else, pass --set data.split_column="
        )
    return None


def _missing_value_problem(cells: Sequence[str], columns: Columns, labels: Sequence[str]) -> str | None:
    """Return a message if a CSV row lacks its file or its label, or else None.

    Args:
        cells: The row's cells.
        columns: The indices of the file, label and split columns.
        labels: The labels that were read from the row, without marks for no value, such as #N/A.
    """
    if not labels and columns.split_of(cells) == TEST:
        return None  # A competition's test images have no labels.
    if not cells[columns.file]:
        return "has no file"
    if labels:
        return None
    if columns.label is not None and cells[columns.label]:
        return (
            f"has no label, but {cells[columns.label]!r}; label it or remove the row. "
            f"If that is a class, pass {AS_WRITTEN_OPTION}"
        )
    return "has no label"


def _group_name(cell: str, settings: DataSettings) -> str:
    """Return the name in a group column's cell, such as a patient's id, normalised; or "" for no group.

    Numbers lose their extra zeros, since a spreadsheet turns patient 007 into 7, and pandas into 7.0. Runs of
    older formats (`settings.legacy`) normalise only letter case and Unicode.
    """
    if settings.legacy:
        return normalise_name(cell)
    name = without_zero_decimals(normalise_name(cell))
    if is_missing(name) or name in ("none", "unknown"):
        return ""
    if name.isdecimal():
        return name.lstrip("0") or "0"
    return name


def _with_class_names(entries: Sequence[Entry], settings: DataSettings) -> list[Entry]:
    """Return the CSV file's rows with one spelling for each class, so that "Cat" and "cat" are one label."""
    labels = [entry.label for entry in entries]
    names = class_names(labels, as_written=settings.takes_labels_as_written)
    return [entry._replace(label=names[entry.label]) for entry in entries]


def _class_name_problems(entries: Sequence[Entry], path: Path) -> list[str]:
    """Return a message, with its line in the CSV file, for each label that may not be exactly one class.

    Examples are "cat|dog", which seems to be two labels, and "01" beside "1".
    """
    first_lines: dict[str, int] = {}
    for entry in entries:
        first_lines.setdefault(entry.label, entry.line)
    return [f"{path}, line {line}: {message}" for line, message in find_doubtful_classes(first_lines)]
