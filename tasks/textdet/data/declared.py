"""Finding the splits that a dataset declares in lists, such as train.txt, or in YOLO's data.yaml."""

import os
from collections import defaultdict
from pathlib import Path

from nose_core.base.errors import NoseError, raise_problems
from nose_core.base.files import File, normalise_name
from nose_core.data.left_out import leave_out
from nose_core.data.paths import FileFinder, Parts, parts_of
from nose_core.data.splits import TRAIN, names_only_a_split, split_named

from ..formats.reader import ReadOptions
from ..formats.split_lists import read_split_list, split_lists
from ..formats.yolo_files import YamlTable, is_yaml, read_yaml
from .split_files import SplitFiles

ImagesBySplit = dict[str, set[File]]


def find_yaml_root(yaml_file: File, options: ReadOptions) -> Path:
    """Return the folder that a data.yaml's `path` names, if that is on this machine, or else its own."""
    own_folder = yaml_file.path.parent
    stated = read_yaml(yaml_file, options).get("path")
    if not isinstance(stated, str):
        return own_folder
    path = stated.strip().replace("\\", "/")
    if path.startswith("//"):  # Even looking for a network path would make Windows connect to it.
        return own_folder

    root = _find_folder(path, own_folder).resolve()
    if root.name == "images":  # YOLO keeps the labels beside that folder.
        root = root.parent
    return own_folder if root == own_folder.resolve() else root


def _find_folder(path: str, yaml_folder: Path) -> Path:
    """Return the folder that a data.yaml's `path` leads to, or `yaml_folder` if there is none."""
    if not path:
        return yaml_folder
    # Ultralytics looks in the working folder, and in `datasets`, which usually lies beside it.
    candidates = (
        yaml_folder / path,
        Path(path),
        yaml_folder / "datasets" / path,
        yaml_folder / ".." / "datasets" / path,
    )
    for candidate in candidates:
        if os.path.isdir(candidate):  # noqa: PTH112 (unlike Path.is_dir, it never raises on an odd name)
            return candidate
    return yaml_folder


def find_declared_splits(root: Path, dataset: SplitFiles, options: ReadOptions) -> dict[str, SplitFiles]:
    """Divide a dataset as its lists say, or else as its data.yaml does. Return {} if neither declares any.

    `dataset` holds all the files under `root`, as one split.
    """
    lists = split_lists(dataset.dataset_files)
    if any(split != TRAIN for split in lists.values()):
        return _divide(root, dataset, _images_in_lists(root, dataset.images, lists))

    for yaml_file in filter(is_yaml, dataset.dataset_files):
        table = read_yaml(yaml_file, options)
        if "train" in table:
            images_by_split = _DataYaml(yaml_file, table, root, dataset, options).images_by_split()
            return _divide(root, dataset, images_by_split) if images_by_split else {}
    return {}


def splits_from_yaml(
    yaml_file: File, root: Path, dataset: SplitFiles, options: ReadOptions
) -> dict[str, SplitFiles]:
    """Divide a dataset as the data.yaml that the user named says, whatever other files declare."""
    table = read_yaml(yaml_file, options)
    if "train" not in table:
        raise NoseError(
            f"{yaml_file}: has no key `train`, which must name the training images' folder or list"
        )
    return _divide(root, dataset, _DataYaml(yaml_file, table, root, dataset, options).images_by_split())


def _divide(root: Path, dataset: SplitFiles, images_by_split: ImagesBySplit) -> dict[str, SplitFiles]:
    """Return the files of each split. Unless some are listed for training, all unlisted images are."""
    unlisted = set(dataset.images).difference(*images_by_split.values())
    if TRAIN in images_by_split:
        leave_out(sorted(unlisted, key=str), "image(s) that no split lists")
    else:
        images_by_split = {**images_by_split, TRAIN: unlisted}

    splits = {}
    for name, members in images_by_split.items():
        split = SplitFiles(f"{root} ({name})", [image for image in dataset.images if image in members])
        # Drop only the label files of other splits' images.
        split.other_files = [
            file
            for file in dataset.other_files
            if split.is_named_after_an_image(file) or not dataset.is_named_after_an_image(file)
        ]
        splits[name] = split
    return splits


def _images_in_lists(root: Path, images: list[File], lists: dict[File, str]) -> ImagesBySplit:
    """Return the images that the lists name. `lists` maps each list to its split."""
    finder = FileFinder(root, images)
    problems: list[str] = []
    images_by_split: ImagesBySplit = defaultdict(set)
    for list_file, split in lists.items():
        paths_and_places = []
        for line in read_split_list(list_file):
            matches = [image for image in finder.with_stem(line.text) if not _is_voc_mask(image)]
            if len(matches) > 1:
                problems.append(str(line.error(f"this could be {matches[0]} or {matches[1]}")))
                continue
            # A line is either an image's name without its suffix, or already a path.
            path = os.path.relpath(matches[0].full_path, list_file.full_path.parent) if matches else line.text
            paths_and_places.append((path, line.location))
        found = finder.find(paths_and_places, list_file, problems)
        images_by_split[split].update(found.values())
    raise_problems(problems)
    return dict(images_by_split)


def _is_voc_mask(image: File) -> bool:
    """Return whether the file is in a folder of Pascal VOC's masks, which have their images' names."""
    return "segmentation" in normalise_name(image.full_path.parent.name)


class _DataYaml:
    """A data.yaml, matched against the files under `root`.

    Its keys train, val and test each name folders or lists of images. Their paths may be another machine's,
    so only their ends need to match. Paths are held as tuples of names, relative to `root`.
    """

    def __init__(
        self, file: File, table: YamlTable, root: Path, dataset: SplitFiles, options: ReadOptions
    ) -> None:
        self._file = file
        self._table = table
        self._root = root
        self._images = dataset.images
        self._legacy = options.legacy

        self._list_files = {self._relative_parts(other.full_path): other for other in dataset.dataset_files}
        self._images_under: dict[Parts, set[File]] = defaultdict(set)
        for image in dataset.images:
            folder = self._relative_parts(image.full_path.parent)
            for depth in range(len(folder) + 1):
                self._images_under[folder[:depth]].add(image)

        is_under_root = file.full_path.is_relative_to(root)
        self._own_folder = self._relative_parts(file.full_path.parent) if is_under_root else ()
        path = table.get("path")
        self._path_prefix = parts_of(path) if isinstance(path, str) and not options.legacy else ()

    def images_by_split(self) -> ImagesBySplit:
        """Return the images of each split, with those that are tested on taken out of training."""
        declared = self._declared_images()
        train = declared.pop(TRAIN, set())
        # YOLO insists on a val, so a dataset without one names its training folder again.
        evaluated = {name: images for name, images in declared.items() if images and images != train}
        if self._legacy:
            evaluated = {name: images for name, images in evaluated.items() if images - train}
            return {TRAIN: train, **evaluated} if train and evaluated else {}
        only_train = train.difference(*evaluated.values())
        return {TRAIN: only_train or train, **evaluated}

    def _declared_images(self) -> ImagesBySplit:
        """Return the images that the keys train, val and test name. These may overlap."""
        declared: ImagesBySplit = defaultdict(set)
        first_entries: dict[Parts, Parts] = {}
        for key in ("train", "val", "test"):
            split = split_named(key)
            for entry in self._entries(key):
                entry_parts = parts_of(entry)
                location = self._locate(entry_parts)
                if location is not None and not self._legacy:
                    # Two paths that end alike are not one folder, though only that end is here.
                    first_entry = first_entries.setdefault(location, entry_parts)
                    if first_entry != entry_parts:
                        location = None

                if location is not None:
                    declared[split] |= self._images_at(location, split)
                elif key != "test" and not self._legacy:  # Roboflow names a test folder even if it has none.
                    raise NoseError(
                        f"{self._file}: {key} is {entry!r}, but {self._root} has no such folder of images, "
                        "or list. If it lies elsewhere, give `path` as a folder that holds both, "
                        "or pass it as --val"
                    )
        return declared

    def _entries(self, key: str) -> list[str]:
        """Return the paths under a key, which may hold one or a list."""
        value = self._table.get(key)
        values = value if isinstance(value, list) else [value]
        return [entry for entry in values if isinstance(entry, str) and entry]

    def _locate(self, entry: Parts) -> Parts | None:
        """Return the longest end of an entry's path that is a folder of images or a file here, if any is."""
        full_path = (*self._path_prefix, *entry)
        # Only an entry such as "." may match with no name left at all.
        shortest = 1 if entry else 0
        for length in range(len(full_path), shortest - 1, -1):
            end = full_path[len(full_path) - length :]
            for location in ((*self._own_folder, *end), end):
                if location in self._images_under or location in self._list_files:
                    return location
            # Never cut a split's name off the entry: valid/images is not just any folder called images.
            starts_within_entry = 0 < length <= len(entry)
            if starts_within_entry and names_only_a_split(end[0]) and not self._legacy:
                break
        return None

    def _images_at(self, location: Parts, split: str) -> set[File]:
        """Return the images under a folder, or those that a list names."""
        if location in self._images_under:
            return self._images_under[location]
        return _images_in_lists(self._root, self._images, {self._list_files[location]: split})[split]

    def _relative_parts(self, path: Path) -> Parts:
        return parts_of(path.relative_to(self._root))
