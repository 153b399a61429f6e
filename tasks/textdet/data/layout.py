"""Finding the splits of a data set."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nose_core.base.console import say
from nose_core.base.errors import NoseError, some_of
from nose_core.base.files import File, fold, is_hidden, list_files
from nose_core.data.class_folders import leave_out
from nose_core.data.images import is_image
from nose_core.data.splits import TRAIN, shared_depth, split_of

from ..icdar.lines import image_key, is_catalogue
from ..icdar.yolo import is_yaml
from .catalogued import by_catalogues, by_one_catalogue
from .declared import declared_splits
from .split import Split, is_label_name


def find_splits(root: Path, outlines: bool = True, declared: bool = True) -> dict[str, Split]:
    """The files below `root`, under "train", "test", "validation" or, where nothing names a split, "".

    With `declared`, files such as train.txt divide what the folders do not.
    """
    if root.is_file() and root.suffix.lower() != ".zip":
        if root.suffix.lower() in (".txt", ".json"):
            return by_one_catalogue(root, outlines)
        if not is_yaml(File(root)):
            raise NoseError(f"{root}: name a folder, a zip, YOLO's data.yaml, or a PaddleOCR or COCO file")
        root = root.parent
    everything = list_files(root)
    images, beside = list(filter(is_image, everything)), [file for file in everything if not is_image(file)]
    stems = {fold(image.place.stem) for image in images}
    strangers = (file for file in beside if not is_label_name(file) or image_key(file, "gt_") not in stems)
    catalogues = list(filter(is_catalogue, strangers))
    apart = set(catalogues)
    splits = _by_folders(root, [file for file in everything if file not in apart])
    if catalogues:
        splits = _best_labelled(splits, by_catalogues(root, images, catalogues, outlines))
        used = {image for split in splits.values() for image in split.images}
        leave_out([image for image in images if image not in used], "that no label file lists")
    elif declared and len(splits) == 1:
        splits = declared_splits(root, next(iter(splits.values())), beside) or splits
    for split in splits.values():
        split.beside = beside
    return splits


def _best_labelled(by_folders: dict[str, Split], catalogued: dict[str, Split]) -> dict[str, Split]:
    """A converted set often keeps its source. Each image's own .txt comes first, and its other files last."""
    chosen = {name: split for name, split in by_folders.items() if split.has_label_lines}

    def is_new(name: str, split: Split) -> bool:
        return name not in chosen and all(
            set(other.images).isdisjoint(split.images) for other in chosen.values()
        )

    new = {name: split for name, split in catalogued.items() if is_new(name, split)}
    for name in catalogued.keys() - new.keys():
        say(f"Passing over {catalogued[name].place}, as each image has a label file of its own.")
    chosen |= new
    return chosen | {
        name: split for name, split in by_folders.items() if split.label_files and is_new(name, split)
    }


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


def _split(root: Path, files: Sequence[File]) -> Split:
    tops = sorted({file.place.relative_to(root).parts[0] for file in files if file.place.parent != root})
    return Split(
        str(root / tops[0]) if len(tops) == 1 else f"{root} ({some_of(tops)})" if tops else str(root),
        [file for file in files if is_image(file)],
        [file for file in files if not is_image(file)],
    )
