"""Labels in a CSV file, as the class folders that they stand for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from nose_core.base.console import logger, printable
from nose_core.base.errors import NoseError, raise_problems, some_of
from nose_core.base.files import File, fold
from nose_core.base.spreadsheets import is_missing, read_rows, without_zero_decimals
from nose_core.data.class_folders import Folder
from nose_core.data.groups import GroupColumn, linked_numbers
from nose_core.data.image_files import has_image_suffix, image_files
from nose_core.data.left_out import leave_out
from nose_core.data.paths import FileFinder
from nose_core.data.splits import TEST, TRAIN, split_of

from ..recipe import DataSettings
from .columns import Columns, split_off_header
from .labels import AS_WRITTEN, class_names, doubts_about


class Groups(NamedTuple):
    """The groups of a spreadsheet's images."""

    kinds: list[str]
    names: dict[File, tuple[str, ...]]  # one of each kind
    units: dict[File, int]  # images that share any group, directly or through others, share a number

    def of(self, files: Sequence[File]) -> tuple[tuple[GroupColumn, ...], np.ndarray]:
        columns = tuple(
            GroupColumn.of(kind, [self.names[file][number] for file in files])
            for number, kind in enumerate(self.kinds)
        )
        return columns, np.array([self.units[file] for file in files])


class Sheet(NamedTuple):
    splits: dict[str, Folder]  # by the splits' names
    groups: Groups | None = None


class _Entry(NamedTuple):
    line: int
    path: str
    label: str
    split: str
    groups: tuple[str, ...]


def is_spreadsheet(path: Path) -> bool:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods") and path.is_file():
        raise NoseError(f"{path}: a workbook cannot be read; save it as CSV UTF-8")
    return path.suffix.lower() in (".csv", ".tsv") and not path.is_dir()


def read_sheet(path: Path, settings: DataSettings) -> Sheet:
    """Read it so that the order of the rows, and the letter case of a label, make no difference."""
    problems: list[str] = []
    entries, group_kinds = _read_entries(path, settings, problems)
    by_split = defaultdict(list)
    for entry in _with_class_names(entries, path, settings, problems):
        by_split[entry.split].append(entry)

    finder = FileFinder(path.parent)
    splits: dict[str, Folder] = {}
    located: list[tuple[File, _Entry]] = []
    for split, members in by_split.items():
        found = _located(members, path, finder, split or split_of([path.stem]), problems)
        splits[split or TRAIN] = _as_folder(
            path.with_name(f"{path.name} ({split})") if split else path, found
        )
        located += found
    raise_problems([*problems, *_contradictions(located, path)])
    if not located:
        raise NoseError(f"{path}: lists no labelled image")
    return Sheet(splits, _groups(located, group_kinds) if group_kinds else None)


def _read_entries(path: Path, settings: DataSettings, problems: list[str]) -> tuple[list[_Entry], list[str]]:
    """Return the labelled rows, and the kinds of their groups."""
    header, rows = split_off_header(list(read_rows(File(path))), settings)
    if not rows:
        return [], []
    if short := next((row for row in rows if len(row.cells) < len(header) // 2), None):
        raise NoseError(f"{path}, line {short.line}: has {len(short.cells)} cell(s), not {len(header)}")
    for row in rows:  # some programs leave out the empty cells at a row's end
        row.cells.extend([""] * (len(header) - len(row.cells)))
    columns = Columns(path, header, [row.cells for row in rows], settings)
    logger.info(str(columns))

    entries = []
    unlabelled = []
    for line, cells in rows:
        split = columns.split_of(cells)
        labels = [label for label in columns.labels_of(cells) if label]
        if columns.label is not None and not settings.takes_labels_as_written:
            labels = [label for label in labels if not is_missing(label)]
        if cause := _fault_in(cells, columns, labels):
            problems.append(f"{path}, line {line}: {cause}")
        elif not labels or columns.is_marked_unlabelled(cells):
            unlabelled.append(cells[columns.file])
        else:
            groups = tuple(_group_name(cells[number], settings) for number in columns.groups)
            entries.append(_Entry(line, cells[columns.file], labels[0], split, groups))
    leave_out(unlabelled, f"image(s) that have no label in {path}")
    return entries, columns.group_kinds()


def _fault_in(cells: Sequence[str], columns: Columns, labels: Sequence[str]) -> str | None:
    text = cells[columns.file] + "".join(labels)
    if any(cells[len(columns.header) :]):
        return f"has {len(cells)} cells, not {len(columns.header)}; put text with a comma in quotation marks"
    if "\n" in text or "\r" in text:
        return "a cell runs over several lines; is a quotation mark left open?"
    if len(labels) > 1:
        return f"has several labels, {some_of([*map(repr, labels)])}, but an image can have only one class"
    if labels and printable(labels[0]) != labels[0]:
        return f"the label {labels[0]!r} is not plain text"
    if columns.split is not None and not columns.split_of(cells):
        return (
            f"the split {cells[columns.split]!r} is none of train, val and test; if the column "
            f"{columns.header[columns.split]!r} means something else, pass --set data.split_column="
        )
    if not labels and columns.split_of(cells) == TEST:  # as a competition's are
        return None
    if not cells[columns.file]:
        return "has no file"
    if not labels and columns.label is not None and (mark := cells[columns.label]):
        return (
            f"has no label, but {mark!r}; label it or remove the row. If that is a class, pass {AS_WRITTEN}"
        )
    return None if labels else "has no label"


def _group_name(cell: str, settings: DataSettings) -> str:
    """Spell it for comparing: a spreadsheet turns patient 007 into 7, and pandas into 7.0."""
    if settings.legacy:
        return fold(cell)
    name = without_zero_decimals(fold(cell))
    if is_missing(name) or name in ("none", "unknown"):
        return ""
    return (name.lstrip("0") or "0") if name.isdecimal() else name


def _with_class_names(
    entries: Sequence[_Entry], path: Path, settings: DataSettings, problems: list[str]
) -> list[_Entry]:
    names = class_names((entry.label for entry in entries), as_written=settings.takes_labels_as_written)
    named = [entry._replace(label=names[entry.label]) for entry in entries]
    if not settings.takes_labels_as_written:
        first_lines: dict[str, int] = {}
        for entry in named:
            first_lines.setdefault(entry.label, entry.line)
        problems += [f"{path}, line {line}: {cause}" for line, cause in doubts_about(first_lines)]
    return named


def _located(
    entries: Sequence[_Entry], path: Path, finder: FileFinder, split: str, problems: list[str]
) -> list[tuple[File, _Entry]]:
    """Find each row's file. Kaggle's lists often give no suffix."""
    written = {}
    for entry in entries:
        namesakes = [] if has_image_suffix(entry.path) else finder.with_stem(PureWindowsPath(entry.path).name)
        images = image_files(namesakes)
        if len({fold(file.place.suffix) for file in images}) > 1:
            problems.append(f"{path}, line {entry.line}: {entry.path!r} could be {images[0]} or {images[-1]}")
        else:
            written[entry] = entry.path + (images[0].place.suffix if images else "")
    listed = ((name, f"{path}, line {entry.line}") for entry, name in written.items())
    files = finder.find(listed, File(path), problems, split)
    return [(files[name], entry) for entry, name in written.items() if name in files]


def _as_folder(place: Path, located: Sequence[tuple[File, _Entry]]) -> Folder:
    folder = Folder(place, None)
    labels = {file: entry.label for file, entry in located}
    for file in sorted(labels, key=lambda file: file.place.parts):
        folder.children.setdefault(labels[file], Folder(place, None)).images.append(file)
    return folder


def _groups(located: Sequence[tuple[File, _Entry]], kinds: list[str]) -> Groups:
    """Join the images that share a value in any of the group columns. An empty cell joins none."""
    nodes: dict[object, int] = {}
    for file, _ in sorted(located, key=lambda pair: pair[0].place.parts):
        nodes.setdefault(file, len(nodes))
    links = [
        (nodes[file], nodes.setdefault((column, name or file), len(nodes)))
        for file, entry in located
        for column, name in enumerate(entry.groups)
    ]
    numbers = linked_numbers(len(nodes), np.array(links)).tolist()
    names = {file: entry.groups for file, entry in located}
    return Groups(kinds, names, {file: numbers[nodes[file]] for file in names})


def _contradictions(located: Sequence[tuple[File, _Entry]], path: Path) -> Iterator[str]:
    first: dict[File, _Entry] = {}
    for file, entry in located:
        before = first.setdefault(file, entry)
        if before.label != entry.label:
            yield (
                f"{path}, line {entry.line}: {entry.path!r} is labelled {entry.label!r}, but "
                f"{before.label!r} in line {before.line}; an image can have only one class"
            )
