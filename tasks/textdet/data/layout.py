"""Finding the splits of a data set."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nose_core.class_folders import leave_out
from nose_core.console import say
from nose_core.data.paths import FileFinder
from nose_core.data.splits import TRAIN, shared_depth, split_named, split_of
from nose_core.errors import NoseError, raise_problems, some_of
from nose_core.files import File, fold, is_hidden, list_files
from nose_core.images import is_image
from nose_core.lines import read_lines

from ..icdar.lines import MAX_CATALOGUE_BYTES, image_key, is_catalogue, is_split_list
from .catalogued import by_catalogues, by_one_catalogue
from .split import Split, is_label_name


def find_splits(root: Path, outlines: bool = True, lists: bool = True) -> dict[str, Split]:
    """The files below `root`, under "train", "test", "validation" or, where no folder names a split, "".

    With `lists`, files such as train.txt divide what the folders do not.
    """
    everything = list_files(root)
    if everything == [File(root)] and root.suffix.lower() in (".txt", ".json"):
        return by_one_catalogue(root, outlines)
    images = list(filter(is_image, everything))
    stems = {fold(image.place.stem) for image in images}
    strangers = (
        file for file in everything if not is_label_name(file) or image_key(file, "gt_") not in stems
    )
    catalogues = list(filter(is_catalogue, strangers))
    apart = set(catalogues)
    splits = _by_folders(root, [file for file in everything if file not in apart])
    beside = [file for file in everything if not is_image(file)]
    if not catalogues:
        if lists and len(splits) == 1:
            splits = _by_lists(root, next(iter(splits.values())), beside) or splits
        for split in splits.values():
            split.beside = beside
        return splits

    # A converted set often keeps its ICDAR files, and then those count.
    own = {name: split for name, split in splits.items() if split.has_label_lines}
    taken, added = {image for split in own.values() for image in split.images}, {}
    for name, split in by_catalogues(root, images, catalogues, outlines).items():
        if name in own or taken.intersection(split.images):
            say(f"Passing over {split.place}, as each image has a label file of its own.")
        else:
            added[name] = split
    taken.update(*(split.images for split in added.values()))
    own |= {
        name: split
        for name, split in splits.items()
        if name not in added and split.label_files and taken.isdisjoint(split.images)
    }
    taken.update(*(split.images for split in own.values()))
    leave_out([image for image in images if image not in taken], "that no label file lists")
    return own | added


def _by_folders(root: Path, everything: list[File]) -> dict[str, Split]:
    paths = [file.place.relative_to(root).parts[:-1] for file in everything]
    wrappers = shared_depth(paths)
    files: dict[str, list[File]] = defaultdict(list)
    for file, folders in zip(everything, paths, strict=True):
        files[split_of(folders[wrappers:]) or split_of(folders)].append(file)
    if not any(map(is_image, files.get(TRAIN, []))) and files.get(TRAIN) and files.get(""):
        files[TRAIN] += files.pop("")  # only the labels' folder says "train", as in MLT 2019
    for folder in sorted(root.glob("*")):
        if (
            split_of([folder.name])
            and not is_hidden(folder.name)
            and folder.is_dir()
            and not list_files(folder)
        ):
            raise NoseError(f"{folder}: the folder is empty; fill it or remove it")
    splits = {name: _split(root, found) for name, found in files.items()}
    if not any(split.images for split in splits.values()):
        raise NoseError(f"{root}: {'holds no images' if files else 'the folder is empty'}")
    return {name: split for name, split in splits.items() if split.images or split.labelled}


def _by_lists(root: Path, whole: Split, files: list[File]) -> dict[str, Split]:
    """As Pascal VOC's ImageSets and YOLO's train.txt divide one folder of images."""
    lists = list(filter(is_split_list, files))
    lists = [
        file for file in lists if fold(file.place.parent.name) == "main"
    ] or lists  # VOC has other tasks' too
    names = {fold(file.place.stem) for file in lists}
    lists = [file for file in lists if fold(file.place.stem) != "trainval" or "train" not in names]
    if len({split_named(file.place.stem) for file in lists} | {TRAIN}) < 2:
        return {}
    finder, problems, images = FileFinder(root, whole.images), list[str](), defaultdict[str, set[File]](set)
    for file in lists:
        paths = []
        for line in read_lines(file, MAX_CATALOGUE_BYTES):
            found = finder.with_stem(line.text.strip())
            paths.append(
                (os.path.relpath(found[0].place, root) if len(found) == 1 else line.text.strip(), line.place)
            )
        images[split_named(file.place.stem)].update(finder.find(paths, file, problems).values())
    raise_problems(problems)
    unlisted = set(whole.images).difference(*images.values())
    images.setdefault(TRAIN, unlisted)
    leave_out(sorted(unlisted - images[TRAIN], key=str), "that no split lists")
    return {
        name: Split(
            f"{whole.place} ({name})", [image for image in whole.images if image in chosen], whole.others
        )
        for name, chosen in images.items()
    }


def _split(root: Path, files: Sequence[File]) -> Split:
    tops = sorted({file.place.relative_to(root).parts[0] for file in files if file.place.parent != root})
    return Split(
        str(root / tops[0]) if len(tops) == 1 else f"{root} ({some_of(tops)})" if tops else str(root),
        [file for file in files if is_image(file)],
        [file for file in files if not is_image(file)],
    )
