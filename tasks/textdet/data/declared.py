"""The splits that a set declares in lists or in YOLO's data.yaml, where its folders' names do not."""

import os
from collections import defaultdict
from pathlib import Path

from nose_core.base.errors import raise_problems
from nose_core.base.files import File, fold
from nose_core.data.class_folders import leave_out
from nose_core.data.paths import FileFinder, parts_of
from nose_core.data.splits import TRAIN, split_named

from ..icdar.split_lists import images_listed, split_lists
from ..icdar.yolo import is_yaml, read_yaml
from .split import Split


def declared_splits(root: Path, whole: Split, files: list[File]) -> dict[str, Split]:
    """Empty, unless some of `files` set images apart to test on."""
    images = _by_lists(root, whole.images, split_lists(files)) or _by_yaml(root, whole.images, files)
    if not images:
        return {}
    unlisted = set(whole.images).difference(*images.values())
    images.setdefault(TRAIN, unlisted)
    leave_out(sorted(unlisted - images[TRAIN], key=str), "that no split lists")
    splits = {}
    for name, chosen in images.items():
        own = Split("", [image for image in whole.images if image in chosen])
        others = [
            file for file in whole.others if own.is_about_an_image(file) or not whole.is_about_an_image(file)
        ]
        splits[name] = Split(f"{root} ({name})", own.images, others)
    return splits


def _by_lists(root: Path, images: list[File], lists: dict[File, str]) -> dict[str, set[File]]:
    if set(lists.values()) <= {TRAIN}:
        return {}
    finder, problems, splits = FileFinder(root, images), list[str](), defaultdict[str, set[File]](set)
    for file, split in lists.items():
        paths = []
        for line in images_listed(file):
            # VOC keeps masks under the same names.
            named = [
                each
                for each in finder.with_stem(line.text)
                if "segmentation" not in fold(each.place.parent.name)
            ]
            if len(named) > 1:
                problems.append(str(line.error(f"this could be {named[0]} or {named[1]}")))
            else:
                paths.append(
                    (os.path.relpath(named[0].place, file.place.parent) if named else line.text, line.place)
                )
        splits[split].update(finder.find(paths, file, problems).values())
    raise_problems(problems)
    return dict(splits)


def _by_yaml(root: Path, images: list[File], files: list[File]) -> dict[str, set[File]]:
    """Each of its keys train, val and test names folders or lists, perhaps on another machine."""
    table = next((table for table in map(read_yaml, filter(is_yaml, files)) if "train" in table), None)
    if table is None:
        return {}
    in_folder, lists, splits = defaultdict(set), dict[File, str](), defaultdict[str, set[File]](set)
    for image in images:
        folders = parts_of(image.place.parent.relative_to(root))
        for depth in range(1, len(folders) + 1):
            in_folder[folders[:depth]].add(image)
    for key in ("train", "val", "test"):
        entries = table.get(key) if isinstance(table.get(key), list) else [table.get(key)]
        for parts in (parts_of(entry) for entry in entries or () if isinstance(entry, str) and entry):
            lists |= {file: split_named(key) for file in files if parts_of(file.place)[-1:] == parts[-1:]}
            ends = (in_folder[parts[cut:]] for cut in range(len(parts)))
            splits[split_named(key)].update(next(filter(None, ends), ()))
    # YOLO insists on a val, so a set without one names its training folder again.
    apart = {name: found for name, found in splits.items() if name != TRAIN and found - splits[TRAIN]}
    return {TRAIN: splits[TRAIN], **apart} if splits[TRAIN] and apart else _by_lists(root, images, lists)
