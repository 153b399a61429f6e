"""Finding the splits of a dataset that catalogues label: files, such as COCO's, that list many images."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nose_core.base.errors import NoseError, join_first_few, raise_problems
from nose_core.base.files import File, list_files
from nose_core.data.image_files import has_image_suffix, image_files
from nose_core.data.paths import FileFinder
from nose_core.data.splits import TRAIN, first_split_named, shared_depth

from ..formats.reader import ReadOptions
from ..formats.recognise import read_catalogue
from ..formats.words import ImageLabels
from .split_files import NO_SPLIT, SplitFiles


def find_listed_images(
    listed: Sequence[ImageLabels], catalogue: File, split: str, finder: FileFinder, problems: list[str]
) -> list[tuple[File, ImageLabels]]:
    """Find the image files that a catalogue (one label file for many images) lists.

    Args:
        listed: The labels that it gives each image, with the image's path.
        catalogue: The label file.
        split: The name of the images' dataset split, such as "train", if that is known.
        finder: An index of the dataset's image files.
        problems: A list that gains a message for each path that is missing or ambiguous.

    Returns:
        Each image file that was found, with its labels.
    """
    paths = [_with_image_suffix(labels.name or "", finder) for labels in listed]
    places = [labels.place for labels in listed]
    files = finder.find(zip(paths, places, strict=True), catalogue, problems, split)
    return [(files[path], labels) for path, labels in zip(paths, listed, strict=True) if path in files]


def splits_from_named_catalogue(path: Path, options: ReadOptions) -> dict[str, SplitFiles]:
    """Return the files of each split, by name, where the dataset is given as one label file at `path`.

    That file, a catalogue, lists many images. They are in its folder or, as with annotations/train.json,
    under the one above. If it holds only one split, that is returned under `NO_SPLIT`.
    """
    folder = path.parent.resolve()
    for root in (folder, folder.parent):
        images = image_files(list_files(root), legacy=options.legacy)
        if not images:
            continue
        default_splits = {File(folder / path.name): first_split_named([path.stem, folder.name])}
        splits = _read_splits(default_splits, FileFinder(root, images), options)
        if len(splits) > 1:
            return splits
        # The user chose this file, so it serves as whichever split they gave it for.
        [only_split] = splits.values()
        return {NO_SPLIT: only_split}
    raise NoseError(f"{path}: there are no images in its folder, or in the one above")


def splits_from_catalogues(
    root: Path, images: list[File], catalogues: list[File], options: ReadOptions
) -> dict[str, SplitFiles]:
    """Return the files of each split, by name, from catalogues: label files that each list many images.

    `images` and `catalogues` are the files that were found under the dataset's `root`.
    """
    folder_paths = [file.full_path.relative_to(root).parts[:-1] for file in catalogues]
    common_depth = shared_depth(folder_paths)
    default_splits = {
        file: _split_from_path(file, folders, common_depth)
        for file, folders in zip(catalogues, folder_paths, strict=True)
    }
    splits = _read_splits(default_splits, FileFinder(root, images), options)

    if TRAIN in splits and NO_SPLIT in splits:
        raise_problems(splits[NO_SPLIT].catalogue_problems)
        named_splits = [split for name, split in splits.items() if name != NO_SPLIT]
        assigned_images = {image for split in named_splits for image in split.images}
        if assigned_images.issuperset(splits[NO_SPLIT].images):
            del splits[NO_SPLIT]  # It is just the whole dataset, from before that was split.
    return splits


def _split_from_path(catalogue: File, folders: Sequence[str], common_depth: int) -> str:
    """Return the split, such as "train", that a label file's name or its `folders` stand for, or "".

    The first `common_depth` folders hold all of the dataset's catalogues (label files for many images), so
    they count only as a last resort.
    """
    from_name = first_split_named([catalogue.full_path.stem])
    from_folders = first_split_named(folders[common_depth:])
    # Where the file's name and its folder's disagree, it is safer not to train on it.
    if from_name and from_name != TRAIN:
        return from_name
    return from_folders or from_name or first_split_named(folders)


def _read_splits(
    default_splits: dict[File, str], finder: FileFinder, options: ReadOptions
) -> dict[str, SplitFiles]:
    """Read catalogues (label files that list many images), and return each split's images and labels.

    Args:
        default_splits: Maps each catalogue to the split of the images for which it states none.
        finder: An index of the dataset's image files.
        options: How to read the labels.
    """
    splits: dict[str, SplitFiles] = defaultdict(lambda: SplitFiles(place=""))
    sources = defaultdict(list)
    for catalogue, default_split in default_splits.items():
        entries, problems = _read_entries(catalogue, options)
        for name, split_entries in _group_by_split(entries, default_split).items():
            split = splits[name]
            split.catalogue_problems.extend(problems)
            sources[name].append(str(catalogue))
            found = find_listed_images(split_entries, catalogue, name, finder, split.catalogue_problems)
            for image, labels in found:
                _add_labels(split, image, labels)

    position_on_disk = {image: position for position, image in enumerate(finder.files)}
    for name, split in splits.items():
        split.place = join_first_few(sources[name])
        split.images = sorted(split.catalogue_labels, key=lambda image: position_on_disk.get(image, -1))
        if not split.has_catalogue:
            split.catalogue_problems.append(f"{split.place}: lists no images")
    return dict(splits)


def _read_entries(catalogue: File, options: ReadOptions) -> tuple[list[ImageLabels], list[str]]:
    """Read a label file that lists many images. Return each image's labels, and any error messages."""
    problems: list[str] = []
    entries = read_catalogue(catalogue, options, problems).images
    if entries and not entries[0].name:
        return [], [f"{catalogue}: holds results, which name no images; move it away"]
    return entries, problems


def _group_by_split(entries: list[ImageLabels], default_split: str) -> dict[str, list[ImageLabels]]:
    """Group the images' labels by the split that each states, or else under `default_split`.

    With no images there is still one empty split, so that the label file's problems have a split to go to.
    """
    if not entries:
        return {default_split: []}
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.split or default_split].append(entry)
    return groups


def _add_labels(split: SplitFiles, image: File, labels: ImageLabels) -> None:
    """Record an image's labels in the split. Listing it again with other boxes is recorded as a problem."""
    first = split.catalogue_labels.setdefault(image, labels)
    if not first.has_same_boxes(labels):
        split.catalogue_problems.append(f"{labels.place}: {image} has other boxes at {first.place}; keep one")


def _with_image_suffix(name: str, finder: FileFinder) -> str:
    """Add the suffix of the matching file in `finder` to an image's name that lacks one, as ArT's do."""
    if has_image_suffix(name):
        return name
    matches = finder.with_stem(name)
    return name + matches[0].full_path.suffix if matches else name
