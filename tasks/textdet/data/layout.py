"""Finding the splits of a data set."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from nose_core.base.console import logger
from nose_core.base.errors import NoseError, some_of
from nose_core.base.files import File, fold, is_hidden, list_files
from nose_core.data.image_files import image_files
from nose_core.data.left_out import leave_out
from nose_core.data.splits import TRAIN, shared_depth, split_of

from ..formats.names import LABEL_PREFIX, image_key, is_catalogue, is_label_name, wants_a_catalogue
from ..formats.reader import Options
from ..formats.recognise import refuse_unread_exports
from ..formats.yolo_files import is_yaml
from .catalogued import by_catalogues, by_one_catalogue
from .declared import declared_splits, folder_of_yaml
from .split import Split


def find_splits(data: Path, options: Options, *, declared: bool = True) -> dict[str, Split]:
    """Return the files of a dataset under "train", "test", "validation" or, where nothing names a split, "".

    With `declared`, files such as train.txt divide what the folders do not.
    """
    root = data
    named_yaml = None
    if data.is_file() and data.suffix.lower() != ".zip":
        refuse_unread_exports([File(data)])
        if data.suffix.lower() in (".txt", ".json"):
            return by_one_catalogue(data, options)
        if not is_yaml(File(data)):
            raise NoseError(f"{data}: name a folder, a zip, YOLO's data.yaml, or a PaddleOCR or COCO file")
        named_yaml = None if options.legacy else File(data)
        root = folder_of_yaml(named_yaml, options) if named_yaml else data.parent

    everything = list_files(root)
    images = image_files(everything, legacy=options.legacy)
    is_image = set(images).__contains__
    beside = [file for file in everything if not is_image(file)]
    stems = {fold(image.place.stem) for image in images}
    strangers = (
        file for file in beside if not is_label_name(file) or image_key(file, LABEL_PREFIX) not in stems
    )
    catalogues = list(filter(is_catalogue, strangers))
    if named_yaml:  # it describes YOLO's labels, whatever they were converted from
        leave_out(catalogues, f"label file(s) in other formats than that of {named_yaml}")
    apart = set(catalogues)
    others = [file for file in everything if file not in apart]
    splits = _by_folders(root, others, is_image)
    if catalogues and not named_yaml:
        splits = _best_labelled(splits, by_catalogues(root, images, catalogues, options), options)
        used = {image for split in splits.values() for image in split.images}
        leave_out([image for image in images if image not in used], "image(s) that no label file lists")
    elif declared and (named_yaml or len(splits) == 1):
        whole = _split(root, others, is_image) if named_yaml else next(iter(splits.values()))
        splits = declared_splits(root, whole, beside, options, named_yaml) or splits
    if named_yaml:
        beside = [named_yaml, *(file for file in beside if not is_yaml(file))]
    for split in splits.values():
        split.beside = beside
    return splits


def _best_labelled(
    by_folders: dict[str, Split], catalogued: dict[str, Split], options: Options
) -> dict[str, Split]:
    """A converted set often keeps its source. Each image's own .txt comes first, and its other files last."""
    if wants_a_catalogue(options.format):
        chosen = {}
    elif options.format:
        chosen = {name: split for name, split in by_folders.items() if split.label_files}
    else:
        chosen = {name: split for name, split in by_folders.items() if split.has_label_lines}

    def is_new(name: str, split: Split) -> bool:
        return name not in chosen and all(
            set(other.images).isdisjoint(split.images) for other in chosen.values()
        )

    new = {name: split for name, split in catalogued.items() if is_new(name, split)}
    for name in catalogued.keys() - new.keys():
        logger.info(f"Passing over {catalogued[name].place}, as each image has a label file of its own.")
    chosen |= new
    return chosen | {
        name: split for name, split in by_folders.items() if split.label_files and is_new(name, split)
    }


def _by_folders(root: Path, everything: list[File], is_image: Callable[[File], bool]) -> dict[str, Split]:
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
    splits = {name: _split(root, found, is_image) for name, found in files.items()}
    if not any(split.images for split in splits.values()):
        raise NoseError(f"{root}: {'holds no images' if files else 'the folder is empty'}")
    return {name: split for name, split in splits.items() if split.images or split.labelled}


def _split(root: Path, files: Sequence[File], is_image: Callable[[File], bool]) -> Split:
    tops = sorted({file.place.relative_to(root).parts[0] for file in files if file.place.parent != root})
    return Split(
        str(root / tops[0]) if len(tops) == 1 else f"{root} ({some_of(tops)})" if tops else str(root),
        [file for file in files if is_image(file)],
        [file for file in files if not is_image(file)],
    )
