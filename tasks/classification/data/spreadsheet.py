"""Labels in a CSV file, as the class folders that they stand for."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from nose_core.base.console import printable, say
from nose_core.base.errors import NoseError, raise_problems
from nose_core.base.files import File, fold
from nose_core.base.spreadsheets import Row, read_rows
from nose_core.data.class_folders import Folder, class_key
from nose_core.data.images import is_image
from nose_core.data.paths import FileFinder
from nose_core.data.splits import TEST, TRAIN, split_of

from ..recipe import DataSettings
from .columns import Columns, names_an_image


class Sheet(NamedTuple):
    splits: dict[str, Folder]  # by the splits' names
    groups: dict[File, int]  # of images that must stay together, if it has any
    group_names: dict[Path, set[str]]  # by the place of each split's folder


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
    """The order of the rows, and the letter case of a label, make no difference."""
    problems: list[str] = []
    entries = list(_entries(path, settings, problems))
    spellings = _usual_spellings(entries)
    by_split, finder = defaultdict(list), FileFinder(path.parent)
    for entry in entries:
        by_split[entry.split].append(entry)
    splits, group_names, located = dict[str, Folder](), {}, list[tuple[File, _Entry]]()
    for split, members in by_split.items():
        place = path.with_name(f"{path.name} ({split})") if split else path
        folder = splits[split or TRAIN] = Folder(place, None)
        group_names[place] = {name for entry in members for name in entry.groups if name}
        found = _located(members, path, finder, split or split_of([path.stem]), problems)
        labelled = {file: spellings[class_key(entry.label)] for file, entry in found}
        for file in sorted(labelled, key=lambda file: file.place.parts):
            folder.children.setdefault(labelled[file], Folder(place, None)).images.append(file)
        located += found
    raise_problems([*problems, *_contradictions(located, path)])
    if not located:
        raise NoseError(f"{path}: lists no labelled image")
    return Sheet(splits, _groups(located), group_names)


def _entries(path: Path, settings: DataSettings, problems: list[str]) -> Iterator[_Entry]:
    rows = list(dropwhile(_is_a_title, read_rows(File(path))))
    has_header = bool(rows) and not any(map(names_an_image, rows[0].cells))
    if len(rows) <= has_header:
        return
    header = rows.pop(0).cells if has_header else [str(number + 1) for number in range(len(rows[0].cells))]
    if short := next((row for row in rows if len(row.cells) < len(header) // 2), None):
        raise NoseError(f"{path}, line {short.line}: has {len(short.cells)} cell(s), not {len(header)}")
    for row in rows:  # some programs leave out the empty cells at a row's end
        row.cells.extend([""] * (len(header) - len(row.cells)))
    columns, unlabelled = Columns(path, header, [row.cells for row in rows], settings), 0
    say(str(columns))
    for line, cells in rows:
        file, label = cells[columns.file], cells[columns.label]
        split = columns.split_of(cells)
        if any(cells[len(header) :]):
            cause = f"has {len(cells)} cells, not {len(header)}; put text with a comma in quotation marks"
        elif "\n" in label + file or "\r" in label + file:
            cause = "a cell runs over several lines; is a quotation mark left open?"
        elif printable(label) != label:
            cause = f"the label {label!r} is not plain text"
        elif columns.split is not None and not split:
            cause = (
                f"the split {cells[columns.split]!r} is none of train, val and test; if the column "
                f"{header[columns.split]!r} means something else, pass --set data.split_column="
            )
        elif not label and split == TEST:
            unlabelled += 1
            continue
        elif not file or not label:
            cause = f"has no {'label' if file else 'file'}"
        else:
            yield _Entry(line, file, label, split, tuple(fold(cells[number]) for number in columns.groups))
            continue
        problems.append(f"{path}, line {line}: {cause}")
    if unlabelled:
        say(f"warning: leaving out {unlabelled:,} test image(s) in {path}, as they have no label")


def _usual_spellings(entries: Sequence[_Entry]) -> dict[str, str]:
    """By `class_key`."""
    counts = Counter(sorted(entry.label for entry in entries))
    return {class_key(label): label for label, _ in reversed(counts.most_common())}


def _is_a_title(row: Row) -> bool:
    return sum(map(bool, row.cells)) == 1 and not any(map(names_an_image, row.cells))


def _located(
    entries: Sequence[_Entry], path: Path, finder: FileFinder, split: str, problems: list[str]
) -> list[tuple[File, _Entry]]:
    """Kaggle's lists often give no suffix."""
    written = {}
    for entry in entries:
        namesakes = [] if names_an_image(entry.path) else finder.with_stem(PureWindowsPath(entry.path).name)
        images = list(filter(is_image, namesakes))
        if len({fold(file.place.suffix) for file in images}) > 1:
            problems.append(f"{path}, line {entry.line}: {entry.path!r} could be {images[0]} or {images[-1]}")
        else:
            written[entry] = entry.path + (images[0].place.suffix if images else "")
    listed = ((name, f"{path}, line {entry.line}") for entry, name in written.items())
    files = finder.find(listed, File(path), problems, split)
    return [(files[name], entry) for entry, name in written.items() if name in files]


def _groups(located: Sequence[tuple[File, _Entry]]) -> dict[File, int]:
    """Images that share a value in any of the group columns are one group. An empty cell joins none."""
    if not located[0][1].groups:
        return {}
    nodes: dict[object, int] = {}
    for file, _ in sorted(located, key=lambda pair: pair[0].place.parts):
        nodes.setdefault(file, len(nodes))
    links = [
        (nodes[file], nodes.setdefault((column, value or file), len(nodes)))
        for file, entry in located
        for column, value in enumerate(entry.groups)
    ]
    graph = coo_array((np.ones(len(links)), tuple(np.transpose(links))), shape=(len(nodes), len(nodes)))
    numbers = connected_components(graph, directed=False)[1].tolist()
    return {file: numbers[nodes[file]] for file, _ in located}


def _contradictions(located: Sequence[tuple[File, _Entry]], path: Path) -> Iterator[str]:
    first: dict[File, _Entry] = {}
    for file, entry in located:
        if class_key((before := first.setdefault(file, entry)).label) != class_key(entry.label):
            yield (
                f"{path}, line {entry.line}: {entry.path!r} is labelled {entry.label!r}, but "
                f"{before.label!r} in line {before.line}; an image can have only one class"
            )
