"""Ground truth, from a file for each image or from a catalogue."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from nose_core.base.errors import NoseError, raise_problems, some_of
from nose_core.base.files import File, fold, list_files
from nose_core.base.sample import Size
from nose_core.data.image_files import image_files
from nose_core.data.paths import name_of
from nose_core.data.splits import shared_depth, split_meant_by_val, split_of

from ..boxes import Detections, Labels, Protocol
from ..formats.names import LABEL_PREFIX, files_by_image, name_among, only_catalogue
from ..formats.reader import Options
from ..formats.recognise import read_catalogue, read_files, refuse_unread_exports
from ..formats.split_lists import images_listed, split_lists
from ..formats.table import TITLES
from ..formats.words import Listed, categories_in, text_categories

# Overlaps are the same at any scale, so YOLO's labels and results can be compared without their images.
ANY_SIZE = Size(10_000, 10_000)


@dataclass(frozen=True)
class GroundTruth:
    listed: dict[str, Listed]  # by image name
    protocol: Protocol | None  # None if there is no box to tell by
    two_corners: bool = False  # as in ICDAR 2013
    warnings: Sequence[str] = ()
    catalogue: File | None = None
    class_names: Mapping[str, str] = field(default_factory=dict)  # by number
    categories: set[str] | None = None  # those that were chosen as text
    left_out: set[str] = field(default_factory=set)  # the others
    pictures: dict[str, list[File]] = field(default_factory=dict)  # by name, where their sizes are needed

    @cached_property
    def images(self) -> dict[str, Labels]:
        return {
            name: (each.in_pixels(ANY_SIZE) if each.relative else each).labels()
            for name, each in self.listed.items()
        }

    def splits_detected_on(self, detections: Sequence[Detections]) -> set[str]:
        """Results are usually for one split, though a set's folder holds the labels of all."""
        splits = [each.split for each in self.listed.values()]
        detected = {split for split, found in zip(splits, detections, strict=True) if len(found.quads)}
        return detected or set(splits)

    def size_of(self, name: str) -> Size | None:
        """Of the image, as YOLO sees it."""
        if size := self.listed[name].size:
            return size
        if len(found := self.pictures.get(name.rpartition("/")[2], [])) != 1:
            return None
        from nose_core.data.images import read_size

        return read_size(found[0], upright=True)


def read_labels(
    path: str | Path,
    categories: Sequence[str] | None = None,
    images: str | Path | None = None,
    format: str | None = None,
) -> GroundTruth:
    """The labels in a folder, zip or catalogue, by image name.

    `categories` chooses among several. `images` gives YOLO's coordinates their scale, where they are not
    found beside the labels. `format` names the format, where the files fit more than one.
    """
    path = Path(path)
    everything = list_files(path)
    options = Options(format, beside=everything)
    if catalogue := only_catalogue(path, everything, LABEL_PREFIX, format):
        truth = _from_catalogue(catalogue, options)
    elif files := files_by_image(everything, LABEL_PREFIX, format):
        truth = _with_splits(_from_files(files, options), path, files, everything)
    else:
        refuse_unread_exports(everything)
        others = some_of([file.place.name for file in everything]) or "nothing"
        raise NoseError(
            f"{path}: holds no label files that can be read, but {others}; the formats are {TITLES}"
        )
    is_yolo = any(each.relative for each in truth.listed.values())
    if is_yolo or images:
        truth = _with_pictures(
            truth, list_files(Path(images)) if images else everything + _yolos_images(path), is_yolo
        )
    chosen = text_categories(list(truth.listed.values()), categories, path)
    left_out = categories_in(truth.listed.values()).keys() - chosen if chosen else set()
    listed = {name: each.only(chosen) for name, each in truth.listed.items()}
    return replace(truth, listed=listed, categories=chosen, left_out=left_out)


def _from_files(files: dict[str, File], options: Options) -> GroundTruth:
    problems: list[str] = []
    parsed = read_files(list(files.values()), options, problems)
    raise_problems(problems)
    listed = dict(zip(files, parsed.images, strict=True))
    return GroundTruth(
        listed, parsed.protocol, parsed.two_corners, parsed.warnings, class_names=parsed.class_names
    )


def _with_splits(
    truth: GroundTruth, root: Path, files: dict[str, File], everything: list[File]
) -> GroundTruth:
    """Each image with the split that its label file's folders name, or else a list."""
    folders = {name: file.place.relative_to(root).parts[:-1] for name, file in files.items()}
    wrappers = shared_depth(list(folders.values()))
    by_lists = {
        name: split
        for file, split in split_lists(everything).items()
        for line in images_listed(file)
        for name in (fold(line.text), name_of(line.text).rpartition("/")[2])
    }
    listed = {
        name: each._replace(split=split_of(folders[name][wrappers:]) or by_lists.get(name, ""))
        for name, each in truth.listed.items()
    }
    return replace(truth, listed=listed)


def _yolos_images(path: Path) -> list[File]:
    """It finds images/train from labels/train."""
    parts = list(path.absolute().parts)
    if "labels" not in parts:
        return []
    parts[len(parts) - 1 - parts[::-1].index("labels")] = "images"
    return list_files(Path(*parts)) if Path(*parts).is_dir() else []


def _with_pictures(truth: GroundTruth, files: Sequence[File], is_yolo: bool) -> GroundTruth:
    pictures: dict[str, list[File]] = {}
    for file in image_files(files):
        pictures.setdefault(name_among(fold(file.place.stem), truth.listed), []).append(file)
    truth = replace(truth, pictures=pictures)
    sizes = {name: truth.size_of(name) for name, each in truth.listed.items() if each.relative}
    if not is_yolo or not all(sizes.values()):
        return truth
    listed = truth.listed | {name: truth.listed[name].in_pixels(size) for name, size in sizes.items() if size}
    # To YOLO, an image without a label file shows nothing.
    splits = {pictures[name][0].place.parent: truth.listed[name].split for name in sizes}
    for name, (file, *namesakes) in pictures.items():
        if not namesakes and file.place.parent in splits:
            listed.setdefault(name, Listed(str(file), None, [], split=splits[file.place.parent]))
    return replace(truth, listed=listed)


def _from_catalogue(file: File, options: Options) -> GroundTruth:
    problems: list[str] = []
    warnings = []
    parsed = read_catalogue(file, options, problems)
    images = parsed.images
    if not problems and not (images and images[0].name):
        raise NoseError(f"{file}: lists no images")
    if len(splits := {image.split: image.split for image in images}) > 1:
        split = split_meant_by_val(splits, bool)
        images = [image for image in images if image.split == split]
        warnings.append(f"{file} holds several splits, of which the {split} split is scored")
    # As ICDAR's files would be named and ordered, unless images in different folders share a name.
    images.sort(key=lambda image: f"{name_of(image.name)}.txt")
    names = [name_of(image.name) for image in images]
    if len(set(stems := [name.rpartition("/")[2] for name in names])) == len(set(names)):
        names = stems
    listed: dict[str, Listed] = {}
    for name, image in zip(names, images, strict=True):
        if (first := listed.setdefault(name, image)) is not image:
            problems.append(f"{image.place}: the image {name!r} is also at {first.place}; keep one")
    raise_problems(problems)
    return GroundTruth(listed, "ic15", False, warnings, file, parsed.class_names)
