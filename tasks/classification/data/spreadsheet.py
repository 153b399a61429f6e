"""Reading a CSV file of labels as the class folders that it stands for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from nose_core.base.errors import NoseError, raise_problems
from nose_core.base.files import File, is_hidden, normalise_name
from nose_core.data.class_folders import Folder
from nose_core.data.groups import GroupColumn, connected_components
from nose_core.data.image_files import has_image_suffix, image_files
from nose_core.data.left_out import leave_out
from nose_core.data.paths import FileFinder
from nose_core.data.splits import TRAIN, first_split_named

from ..recipe import DataSettings
from .entries import Entry, read_entries

_SUFFIXES = (".csv", ".tsv")


class Groups(NamedTuple):
    """The groups, such as patients or videos, that a spreadsheet's images belong to."""

    kinds: list[str]
    names: dict[File, tuple[str, ...]]  # one of each kind
    units: dict[File, int]  # Images that share any group, directly or through others, share a number.

    def columns_for(self, files: Sequence[File]) -> tuple[GroupColumn, ...]:
        """Return a column for each kind of group, such as patient or video, with each file's group name."""
        columns = []
        for index, kind in enumerate(self.kinds):
            names = [self.names[file][index] for file in files]
            columns.append(GroupColumn.of(kind, names))
        return tuple(columns)

    def units_for(self, files: Sequence[File]) -> np.ndarray:
        """Return each file's unit: a number shared by all files linked by a group, such as a patient."""
        return np.array([self.units[file] for file in files])


class Sheet(NamedTuple):
    """The images that a spreadsheet lists."""

    splits: dict[str, Folder]  # by the splits' names
    groups: Groups | None


class _ListedImage(NamedTuple):
    """An image file, and the row that lists it."""

    file: File
    entry: Entry


def is_spreadsheet(path: Path) -> bool:
    """Return whether the path is a CSV or TSV file. Raise `NoseError` for a workbook."""
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods") and path.is_file():
        raise NoseError(f"{path}: a workbook cannot be read; save it as CSV UTF-8")
    return suffix in _SUFFIXES and not path.is_dir()


def leave_out_spreadsheets(folder: Path, in_use: Path | None = None) -> None:
    """Tell the user of the CSV files directly in a folder whose subfolders will be read as the classes.

    Such a file may hold the real labels. `in_use` is one that the user has named elsewhere, as with --val.
    """
    if not folder.is_dir():
        return
    unused = []
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() not in _SUFFIXES or is_hidden(path.name) or not path.is_file():
            continue
        if in_use is None or path.resolve() != in_use.resolve():
            unused.append(path)
    leave_out(unused, "CSV file(s) beside the images (for its labels, pass the file in place of its folder)")


def read_sheet(path: Path, settings: DataSettings) -> Sheet:
    """Read a CSV file of labels as class folders for each split, with any groups such as patients.

    The order of its rows and the letter case of a label make no difference. All faulty rows are reported at
    once.
    """
    problems: list[str] = []
    entries, group_kinds = read_entries(path, settings, problems)
    entries_by_split = defaultdict(list)
    for entry in entries:
        entries_by_split[entry.split].append(entry)

    finder = FileFinder(path.parent)
    splits: dict[str, Folder] = {}
    all_images: list[_ListedImage] = []
    for split, split_entries in entries_by_split.items():
        # Without a split column, a name such as train.csv still tells which folder's images are meant.
        split_to_search = split or first_split_named([path.stem])
        images = _find_images(split_entries, path, finder, split_to_search, problems)
        if split:
            splits[split] = _as_class_folders(path.with_name(f"{path.name} ({split})"), images)
        else:
            splits[TRAIN] = _as_class_folders(path, images)
        all_images += images

    problems += _conflicting_labels(all_images, path)
    raise_problems(problems)
    if not all_images:
        raise NoseError(f"{path}: lists no labelled image")
    groups = _link_groups(all_images, group_kinds) if group_kinds else None
    return Sheet(splits, groups)


def _find_images(
    entries: Sequence[Entry], path: Path, finder: FileFinder, split: str, problems: list[str]
) -> list[_ListedImage]:
    """Return each CSV row with its image file, and report missing or ambiguous files in `problems`.

    Args:
        entries: The rows of one split.
        path: The CSV file.
        finder: The search for files in the CSV file's folder.
        split: The split that the rows are for, or "" if unknown. It chooses between files of the same name.
        problems: The list to add messages to.
    """
    image_paths = {}
    for entry in entries:
        image_path = _with_image_suffix(entry, path, finder, problems)
        if image_path is not None:
            image_paths[entry] = image_path

    wanted = [(image_path, f"{path}, line {entry.line}") for entry, image_path in image_paths.items()]
    files = finder.find(wanted, File(path), problems, split)
    images = []
    for entry, image_path in image_paths.items():
        if image_path in files:
            images.append(_ListedImage(files[image_path], entry))
    return images


def _with_image_suffix(entry: Entry, path: Path, finder: FileFinder, problems: list[str]) -> str | None:
    """Return a CSV row's image path with its suffix, such as .jpg, which Kaggle's lists often leave out.

    The suffix is that of the file which `finder` finds under that name. If several suffixes would fit, add a
    message about the CSV file `path` to `problems`, and return None.
    """
    if has_image_suffix(entry.path):
        return entry.path
    stem = PureWindowsPath(entry.path).name  # This splits at both kinds of slash.
    candidates = image_files(finder.with_stem(stem))
    if not candidates:
        return entry.path
    suffixes = {normalise_name(file.full_path.suffix) for file in candidates}
    if len(suffixes) > 1:
        problems.append(
            f"{path}, line {entry.line}: {entry.path!r} could be {candidates[0]} or {candidates[-1]}"
        )
        return None
    return entry.path + candidates[0].full_path.suffix


def _as_class_folders(place: Path, images: Sequence[_ListedImage]) -> Folder:
    """Arrange a CSV file's images as a tree in memory, with a child folder for each class.

    A file that is listed twice is in the tree once. `place` is the path by which messages name the tree.
    """
    labels = {file: entry.label for file, entry in images}
    root = Folder(place, None)
    for file in _sorted_by_path(labels):
        class_folder = root.children.setdefault(labels[file], Folder(place, None))
        class_folder.images.append(file)
    return root


def _link_groups(images: Sequence[_ListedImage], kinds: list[str]) -> Groups:
    """Return each image's groups, and its unit: a number shared by images that must stay in one split.

    Images are in one unit if they share a value in any group column, directly or through other images. So
    files and groups are the nodes of a graph, and each connected component is a unit.

    Args:
        images: Each image file, with its row of the CSV file.
        kinds: What each group column groups by, such as "person" or "video".
    """
    names = {file: entry.groups for file, entry in images}
    file_nodes = {file: node for node, file in enumerate(_sorted_by_path(names))}
    group_nodes: dict[tuple[int, str | File], int] = {}
    edges = []
    for file, entry in images:
        for column, name in enumerate(entry.groups):
            group = (column, name or file)  # With an empty cell, the file is a group of its own.
            if group not in group_nodes:
                group_nodes[group] = len(file_nodes) + len(group_nodes)
            edges.append((file_nodes[file], group_nodes[group]))

    unit_by_node = connected_components(len(file_nodes) + len(group_nodes), np.array(edges)).tolist()
    units = {file: unit_by_node[node] for file, node in file_nodes.items()}
    return Groups(kinds, names, units)


def _conflicting_labels(images: Sequence[_ListedImage], path: Path) -> list[str]:
    """Return a message for each row that gives a file another label than its first row did."""
    first_entries: dict[File, Entry] = {}
    messages = []
    for file, entry in images:
        first = first_entries.setdefault(file, entry)
        if first.label != entry.label:
            messages.append(
                f"{path}, line {entry.line}: {entry.path!r} is labelled {entry.label!r}, but "
                f"{first.label!r} in line {first.line}; an image can have only one class"
            )
    return messages


def _sorted_by_path(files: Iterable[File]) -> list[File]:
    return sorted(files, key=lambda file: file.full_path.parts)
