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
    """Pair each of a catalogue's entries with its image file. One that is not found goes to `problems`."""
    paths = [_with_image_suffix(labels.name or "", finder) for labels in listed]
    places = [labels.place for labels in listed]
    files = finder.find(zip(paths, places, strict=True), catalogue, problems, split)
    return [(files[path], labels) for path, labels in zip(paths, listed, strict=True) if path in files]


def splits_from_named_catalogue(path: Path, options: ReadOptions) -> dict[str, SplitFiles]:
    """Return the splits of a catalogue that the user named as the dataset.

    Its images are in its folder or, as with annotations/train.json, under the one above.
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
    """Return the splits of the catalogues that were found under `root`."""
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
    """Return the split that a catalogue's name or folders stand for.

    The first `common_depth` folders hold all the catalogues, so they count only as a last resort.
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
    """Read the catalogues, and merge their entries by split.

    `default_splits` maps each catalogue to the split of those entries that do not state their own.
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
    """Return a catalogue's entries, and its problems."""
    problems: list[str] = []
    entries = read_catalogue(catalogue, options, problems).images
    if entries and not entries[0].name:
        return [], [f"{catalogue}: holds results, which name no images; move it away"]
    return entries, problems


def _group_by_split(entries: list[ImageLabels], default_split: str) -> dict[str, list[ImageLabels]]:
    """Return the entries by split. No entries give one empty split, which carries the file's problems."""
    if not entries:
        return {default_split: []}
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.split or default_split].append(entry)
    return groups


def _add_labels(split: SplitFiles, image: File, labels: ImageLabels) -> None:
    """Record an image's labels. It may be listed again, but only with the same boxes."""
    first = split.catalogue_labels.setdefault(image, labels)
    if not first.has_same_boxes(labels):
        split.catalogue_problems.append(f"{labels.place}: {image} has other boxes at {first.place}; keep one")


def _with_image_suffix(name: str, finder: FileFinder) -> str:
    """Return the name with the suffix of the image that has it as its stem. ArT lists them without."""
    if has_image_suffix(name):
        return name
    matches = finder.with_stem(name)
    return name + matches[0].full_path.suffix if matches else name
