"""Labels in a CSV file, as the class folders that they stand for."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from nose_core.base.console import say
from nose_core.base.errors import NoseError, raise_problems
from nose_core.base.files import File, fold
from nose_core.base.spreadsheets import Row, read_rows
from nose_core.data.class_folders import Folder, class_key
from nose_core.data.images import is_image
from nose_core.data.paths import FileFinder
from nose_core.data.splits import TEST, TRAIN, split_named, split_of

from ..recipe import DataSettings
from .columns import find_columns, names_an_image


class Sheet(NamedTuple):
    splits: dict[str, Folder]  # by the splits' names
    groups: dict[File, int]  # of images that must stay together, if it has any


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
    spellings: dict[str, str] = {}
    for label, _ in sorted(
        Counter(entry.label for entry in entries).items(), key=lambda pair: (-pair[1], pair[0])
    ):
        spellings.setdefault(class_key(label), label)

    by_split, finder = defaultdict(list), FileFinder(path.parent)
    for entry in entries:
        by_split[entry.split].append(entry)
    splits, located = dict[str, Folder](), list[tuple[File, _Entry]]()
    for split, members in by_split.items():
        place = path.with_name(f"{path.name} ({split})") if split else path
        folder, first = splits.setdefault(split or TRAIN, Folder(place, None)), dict[File, _Entry]()
        found = _located(members, path, finder, split or split_of([path.stem]), problems)
        for file, entry in sorted(found, key=lambda pair: pair[0].place.parts):
            name, before = spellings[class_key(entry.label)], first.setdefault(file, entry)
            if before is entry:
                folder.children.setdefault(name, Folder(place, None)).images.append(file)
            elif class_key(before.label) != class_key(entry.label):
                problems.append(
                    f"{path}, line {entry.line}: {entry.path!r} is labelled {entry.label!r}, but "
                    f"{before.label!r} in line {before.line}; an image can have only one class"
                )
            located.append((file, entry))
    raise_problems(problems)
    if not located:
        raise NoseError(f"{path}: lists no labelled image")
    return Sheet(splits, _groups(located, path))


def _entries(path: Path, settings: DataSettings, problems: list[str]) -> Iterator[_Entry]:
    rows = read_rows(File(path))
    top, second = next(rows, Row(0, [])), next(rows, None)
    if any(map(names_an_image, top.cells)):  # there is no header
        header, listed = [str(number + 1) for number in range(len(top.cells))], [top, *filter(None, [second])]
    elif second:
        header, listed = top.cells, [second]
    else:
        return
    columns, unlabelled = find_columns(path, header, listed[0].cells, settings), 0
    for line, cells in chain(listed, rows):
        cells += [""] * (len(header) - len(cells))
        file, label = cells[columns.file], cells[columns.label]
        split = "" if columns.split is None else split_named(cells[columns.split])
        if any(cells[len(header) :]):
            cause = f"has {len(cells)} cells, not {len(header)}; put text with a comma in quotation marks"
        elif "\n" in label + file or "\r" in label + file:
            cause = "a cell runs over several lines; is a quotation mark left open?"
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


def _groups(located: Sequence[tuple[File, _Entry]], path: Path) -> dict[File, int]:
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
    groups = {file: numbers[nodes[file]] for file, _ in located}
    trained = {groups[file] for file, entry in located if entry.split == TRAIN}
    if shared := [
        entry for file, entry in located if entry.split not in ("", TRAIN) and groups[file] in trained
    ]:
        say(
            f"warning: {path}: {len(shared):,} image(s) that are not for training share a group with one "
            f"that is, as in line {shared[0].line}, which will flatter the figures"
        )
    return groups
