"""The splits that a set declares in lists or in YOLO's data.yaml, where its folders' names do not."""

import os
from collections import defaultdict
from collections.abc import Container
from pathlib import Path
from typing import Any

from nose_core.base.errors import NoseError, raise_problems
from nose_core.base.files import File, fold
from nose_core.data.left_out import leave_out
from nose_core.data.paths import FileFinder, Parts, parts_of
from nose_core.data.splits import TRAIN, names_only_a_split, split_named

from ..formats.reader import Options
from ..formats.split_lists import images_listed, split_lists
from ..formats.yolo_files import is_yaml, read_yaml
from .split import Split


def folder_of_yaml(file: File, options: Options) -> Path:
    """Return the folder that its `path` names, if that is on this machine, and otherwise its own."""
    own = file.path.parent
    given = read_yaml(file, options).get("path")
    if not isinstance(given, str) or given.replace("\\", "/").startswith("//"):  # a look would connect
        return own
    path = given.strip().replace("\\", "/")
    # Ultralytics looks in the working folder, and in `datasets`, which usually lies beside it.
    places = (own / path, Path(path), own / "datasets" / path, own / ".." / "datasets" / path)
    found = next((place for place in places if path and os.path.isdir(place)), own)  # noqa: PTH112 (which takes any text)
    found = found.resolve()
    if found.name == "images":  # YOLO keeps the labels beside that folder
        found = found.parent
    return own if found == own.resolve() else found


def declared_splits(
    root: Path, whole: Split, files: list[File], options: Options, named_yaml: File | None
) -> dict[str, Split]:
    """Return the splits, or none if no file declares any. A YAML file that the user named comes first."""
    images = {} if named_yaml else _by_lists(root, whole.images, split_lists(files))
    for file in [named_yaml] if named_yaml else filter(is_yaml, files):
        if not images and "train" in (table := read_yaml(file, options)):
            images = _by_yaml(file, table, root, whole.images, files, options)
            break
        if named_yaml:
            raise NoseError(
                f"{named_yaml}: has no key `train`, which must name the training images' folder or list"
            )
    if not images:
        return {}
    unlisted = set(whole.images).difference(*images.values())
    images.setdefault(TRAIN, unlisted)
    leave_out(sorted(unlisted - images[TRAIN], key=str), "image(s) that no split lists")
    splits = {}
    for name, chosen in images.items():
        own = Split("", [image for image in whole.images if image in chosen])
        others = [
            file for file in whole.others if own.is_about_an_image(file) or not whole.is_about_an_image(file)
        ]
        splits[name] = Split(f"{root} ({name})", own.images, others)
    return splits


def _by_lists(root: Path, images: list[File], lists: dict[File, str]) -> dict[str, set[File]]:
    return {} if set(lists.values()) <= {TRAIN} else _listed_in(root, images, lists)


def _listed_in(root: Path, images: list[File], lists: dict[File, str]) -> dict[str, set[File]]:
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


def _by_yaml(
    yaml: File, table: dict[str, Any], root: Path, images: list[File], files: list[File], options: Options
) -> dict[str, set[File]]:
    """Find what its keys train, val and test name: folders or lists, perhaps on another machine."""
    places: dict[Parts, set[File] | File] = {parts_of(file.place.relative_to(root)): file for file in files}
    folders: dict[Parts, set[File]] = defaultdict(set)
    for image in images:
        parts = parts_of(image.place.parent.relative_to(root))
        for depth in range(len(parts) + 1):
            folders[parts[:depth]].add(image)
    places |= folders
    path = "" if options.legacy or not isinstance(table.get("path"), str) else table["path"]
    own = parts_of(yaml.place.parent.relative_to(root)) if yaml.place.is_relative_to(root) else ()

    splits: dict[str, set[File]] = defaultdict(set)
    entry_at: dict[Parts, Parts] = {}
    for key in ("train", "val", "test"):
        entries = table.get(key) if isinstance(table.get(key), list) else [table.get(key)]
        for entry in (entry for entry in entries or () if isinstance(entry, str) and entry):
            place = _place_of(entry, path, own, places, options)
            # Two paths that end alike are not one folder, though only that end is here.
            if place is not None and (
                entry_at.setdefault(place, parts_of(entry)) == parts_of(entry) or options.legacy
            ):
                found = places[place]
                split = split_named(key)
                splits[split] |= (
                    _listed_in(root, images, {found: split})[split] if isinstance(found, File) else found
                )
            elif key != "test" and not options.legacy:  # Roboflow names a test folder even if there is none
                raise NoseError(
                    f"{yaml}: {key} is {entry!r}, but {root} has no such folder of images, or list. "
                    "If it lies elsewhere, give `path` as a folder that holds both, or pass it as --val"
                )

    trained = splits.pop(TRAIN, set())
    # YOLO insists on a val, so a dataset without one names its training folder again.
    apart = {name: found for name, found in splits.items() if found and found != trained}
    if options.legacy:
        apart = {name: found for name, found in apart.items() if found - trained}
        return {TRAIN: trained, **apart} if trained and apart else {}
    tested = set[File]().union(*apart.values())
    return {TRAIN: (trained - tested) or trained, **apart}


def _place_of(
    entry: str, path: str, beside: Parts, places: Container[Parts], options: Options
) -> Parts | None:
    """Return the longest end of the entry that is here, since its first folders may be another machine's."""
    own_parts = parts_of(entry)
    parts = (*parts_of(path), *own_parts)
    for cut in range(len(parts) + (not own_parts)):
        for place in ((*beside, *parts[cut:]), parts[cut:]):
            if place in places:
                return place
        if (
            len(parts) > cut >= len(parts) - len(own_parts)
            and names_only_a_split(parts[cut])
            and not options.legacy
        ):
            break  # valid/images is not just any folder called images
    return None
