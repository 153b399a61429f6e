"""Finding the splits of a data set."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nose_core.class_folders import leave_out
from nose_core.console import say
from nose_core.errors import NoseError, some_of
from nose_core.files import File, fold, is_hidden, list_files
from nose_core.images import is_image

from ..icdar.lines import image_key, is_catalogue
from .catalogued import by_catalogues, by_one_catalogue
from .split import Split, is_label_name, shared_depth, split_of


def find_splits(root: Path) -> dict[str, Split]:
    """The files below `root`, under "train", "test", "validation" or, where no folder names a split, ""."""
    everything = list_files(root)
    if everything == [File(root)] and root.suffix.lower() in (".txt", ".json"):
        return {"": by_one_catalogue(root)}
    images = list(filter(is_image, everything))
    stems = {fold(image.place.stem) for image in images}
    strangers = (
        file for file in everything if not is_label_name(file) or image_key(file, "gt_") not in stems
    )
    catalogues = list(filter(is_catalogue, strangers))
    apart = set(catalogues)
    splits = _by_folders(root, [file for file in everything if file not in apart])
    if not catalogues:
        return splits

    # A converted set often keeps its ICDAR files, and then those count.
    own = {name: split for name, split in splits.items() if split.labelled}
    taken, added = {image for split in own.values() for image in split.images}, {}
    for name, split in by_catalogues(root, images, catalogues).items():
        if name in own or taken.intersection(split.images):
            say(f"Passing over {split.place}, as ICDAR's label files are there too.")
        else:
            added[name] = split
    taken.update(*(split.images for split in added.values()))
    leave_out([image for image in images if image not in taken], "that no label file lists")
    return own | added


def _by_folders(root: Path, everything: list[File]) -> dict[str, Split]:
    paths = [file.place.relative_to(root).parts[:-1] for file in everything]
    wrappers = shared_depth(paths)
    files: dict[str, list[File]] = defaultdict(list)
    for file, folders in zip(everything, paths, strict=True):
        files[split_of(folders[wrappers:]) or split_of(folders)].append(file)
    if not any(map(is_image, files.get("train", []))) and files.get("train") and files.get(""):
        files["train"] += files.pop("")  # only the labels' folder says "train", as in MLT 2019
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


def _split(root: Path, files: Sequence[File]) -> Split:
    tops = sorted({file.place.relative_to(root).parts[0] for file in files if file.place.parent != root})
    return Split(
        str(root / tops[0]) if len(tops) == 1 else f"{root} ({some_of(tops)})" if tops else str(root),
        [file for file in files if is_image(file)],
        [file for file in files if file.place.suffix.lower() == ".txt"],
    )
