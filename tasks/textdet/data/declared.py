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
    """Return a YOLO dataset's root: the folder in its data.yaml's `path`, or else the file's own folder."""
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
    """Divide a dataset into splits as its lists (such as train.txt) say, or else as its data.yaml does.

    `dataset` holds all the files under `root`, undivided. Return each split's files by its name, or {} if
    nothing declares any splits.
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
    """Divide a dataset into splits as the data.yaml that the user named says, whatever other files do.

    `dataset` holds all the files under `root`, undivided. Return each split's files by its name.
    """
    table = read_yaml(yaml_file, options)
    if "train" not in table:
        raise NoseError(
            f"{yaml_file}: has no key `train`, which must name the training images' folder or list"
        )
    return _divide(root, dataset, _DataYaml(yaml_file, table, root, dataset, options).images_by_split())


def _divide(root: Path, dataset: SplitFiles, images_by_split: ImagesBySplit) -> dict[str, SplitFiles]:
    """Divide the files of a whole `dataset` into splits, given the images that each split lists.

    Images that no split lists are left out or, if there is no training split, become that split. `root` is
    for messages.
    """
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
    """Return, by split, those of the `images` under `root` that lists such as train.txt name.

    `lists` maps each list file to its split. A line that fits no image, or several, is an error.
    """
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
        """Index the dataset's folders and lists under `root`. `table` is the parsed content of `file`."""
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
        """Return, by split, the images that the keys train, val and test name. The splits may overlap.

        A train or val path that is not found is an error, except when reading as older runs did (`_legacy`).
        """
        declared: ImagesBySplit = defaultdict(set)
        first_entries: dict[Parts, Parts] = {}
        for key in ("train", "val", "test"):
            split = split_named(key)
            for entry in self._entries(key):
                entry_parts = parts_of(entry)
                location = self._locate(entry_parts)
                if location is not None and not self._legacy:
                    # Two different paths may match one folder by their ends. Only the first gets it.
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
        """Return the paths that the data.yaml gives, alone or in a list, for a key such as "train"."""
        value = self._table.get(key)
        values = value if isinstance(value, list) else [value]
        return [entry for entry in values if isinstance(entry, str) and entry]

    def _locate(self, entry: Parts) -> Parts | None:
        """Find the folder of images, or the list file, that a path in the data.yaml stands for.

        `entry` is that path, as a tuple of names. It may be another machine's, so ever shorter ends of it are
        tried, beside the data.yaml and then under the root. Return the match relative to the root, or None.
        """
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
        """Return the images under the folder at `location`, or those that the list file there names.

        `location` is a path relative to the dataset's root, and `split` is the split that it was given for.
        """
        if location in self._images_under:
            return self._images_under[location]
        return _images_in_lists(self._root, self._images, {self._list_files[location]: split})[split]

    def _relative_parts(self, path: Path) -> Parts:
        """Return a path relative to the dataset's root, as a tuple of normalised names."""
        return parts_of(path.relative_to(self._root))
