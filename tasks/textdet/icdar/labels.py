"""Reading ground truth, from a file for each image or from a catalogue (one file for many images)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from nose_core.base.errors import NoseError, join_first_few, raise_problems
from nose_core.base.files import File, list_files, normalise_name
from nose_core.base.sample import Size
from nose_core.data.image_files import image_files
from nose_core.data.paths import name_of
from nose_core.data.splits import first_split_named, shared_depth, split_meant_by_val

from ..boxes import Detections, IcdarProtocol, Labels
from ..formats.names import LABEL_PREFIX, files_by_image, find_catalogue, match_spelling
from ..formats.reader import ReadOptions
from ..formats.recognise import read_catalogue, read_files, refuse_unsupported_exports
from ..formats.split_lists import read_split_list, split_lists
from ..formats.table import FORMAT_TITLES
from ..formats.words import ImageLabels, categories_in, text_categories

# Overlaps are the same at any scale, so YOLO's labels and results can be compared without their images.
NOMINAL_SIZE = Size(10_000, 10_000)


@dataclass(frozen=True)
class GroundTruth:
    """The labels of a set of images, with what is needed to read a detector's results for them.

    Attributes:
        listed: What the label files say of each image, by its name. `images` gives the same as `Labels`.
        protocol: The protocol that the labels' format implies, or None if there is no box to tell by.
        two_corners: Whether the boxes are given by two corners, as in ICDAR 2013.
        warnings: What was doubtful in the files.
        catalogue: The one file that holds all of the labels, if there is one.
        class_names: The names of numbered classes, by number.
        categories: The categories that were chosen as text, or None for all.
        other_categories: The categories that were not chosen.
        image_files: The image files of each name, where their sizes may be needed.
    """

    listed: dict[str, ImageLabels]
    protocol: IcdarProtocol | None
    two_corners: bool = False
    warnings: Sequence[str] = ()
    catalogue: File | None = None
    class_names: Mapping[str, str] = field(default_factory=dict)
    categories: set[str] | None = None
    other_categories: set[str] = field(default_factory=set)
    image_files: dict[str, list[File]] = field(default_factory=dict)

    @cached_property
    def images(self) -> dict[str, Labels]:
        """Each image's labels, by its name. YOLO's coordinates from 0 to 1 are scaled to a fixed size."""
        labels = {}
        for name, image in self.listed.items():
            in_pixels = image.in_pixels(NOMINAL_SIZE) if image.relative else image
            labels[name] = in_pixels.to_labels()
        return labels

    def splits_to_score(self, detections: Sequence[Detections]) -> set[str]:
        """Return the names of the dataset splits that have any detections or, if none has, all of them.

        `detections` has an item for each labelled image, in order. Results are usually for one split, though
        a dataset's folder holds the labels of all.
        """
        splits = [image.split for image in self.listed.values()]
        detected = {split for split, found in zip(splits, detections, strict=True) if len(found.quads) > 0}
        return detected or set(splits)

    def image_size(self, name: str) -> Size | None:
        """Return the named image's size as its labels state it, or else from its one image file, or None."""
        labelled_size = self.listed[name].size
        if labelled_size is not None:
            return labelled_size
        files = self.image_files.get(_without_folders(name), [])
        if len(files) != 1:
            return None

        from nose_core.data.images import read_size

        return read_size(files[0], upright=True)  # YOLO applies EXIF rotation


def read_labels(
    path: str | Path,
    categories: Sequence[str] | None = None,
    images: str | Path | None = None,
    format: str | None = None,
) -> GroundTruth:
    """Read the ground truth for scoring.

    Args:
        path: A folder or zip with a label file for each image, or one file for all of the images.
        categories: The categories that are text, where the labels have several. `["all"]` takes them all.
        images: The images, which give YOLO's coordinates their scale. By default they are looked for beside
            the labels.
        format: The name of the labels' format, where the files fit more than one.

    Returns:
        The ground truth. Its `images` holds each image's `Labels` by name, and `protocol` how to score them.

    Raises:
        NoseError: If there are no labels, a file is malformed, or the format or categories must be chosen.

    Examples:
        >>> truth = read_labels("gt.zip")
        >>> detections = read_results("submission.zip", truth)
        >>> metrics = score_icdar(list(truth.images.values()), detections)
    """
    path = Path(path)
    all_files = list_files(path)
    truth = _read_in_any_layout(path, all_files, format)

    is_yolo = any(image.relative for image in truth.listed.values())
    if images:
        truth = _with_image_files(truth, list_files(Path(images)))
    elif is_yolo:
        truth = _with_image_files(truth, all_files + _files_in_yolo_image_folder(path))
    if is_yolo:
        truth = _scale_yolo_labels(truth)
    return _keep_text_categories(truth, categories, path)


def _read_in_any_layout(path: Path, all_files: list[File], format: str | None) -> GroundTruth:
    """Read the labels at `path`, from one file for all images (a catalogue) or a file for each image.

    `all_files` are the files at or under `path`, and `format` is the label format that the user chose.
    """
    options = ReadOptions(format, dataset_files=all_files)
    catalogue = find_catalogue(path, all_files, LABEL_PREFIX, format)
    if catalogue:
        return _read_label_catalogue(catalogue, options)

    label_files = files_by_image(all_files, LABEL_PREFIX, format)
    if not label_files:
        refuse_unsupported_exports(all_files)
        others = join_first_few([file.full_path.name for file in all_files]) or "nothing"
        raise NoseError(
            f"{path}: holds no label files that can be read, but {others}; the formats are {FORMAT_TITLES}"
        )
    truth = _read_label_files(label_files, options)
    return _assign_splits(truth, path, label_files, all_files)


def _read_label_files(label_files: dict[str, File], options: ReadOptions) -> GroundTruth:
    """Read the ground truth from `label_files`, which maps each image's name to its label file."""
    problems: list[str] = []
    parsed = read_files(list(label_files.values()), options, problems)
    raise_problems(problems)
    return GroundTruth(
        listed=dict(zip(label_files, parsed.images, strict=True)),
        protocol=parsed.protocol,
        two_corners=parsed.two_corners,
        warnings=parsed.warnings,
        class_names=parsed.class_names,
    )


def _assign_splits(
    truth: GroundTruth, root: Path, label_files: dict[str, File], all_files: list[File]
) -> GroundTruth:
    """Return the ground truth with each image assigned to a dataset split, such as "train", or to "".

    The folders between `root` and the image's file in `label_files` name the split. Failing that, a list such
    as train.txt among `all_files` does.
    """
    folders = {name: file.full_path.relative_to(root).parts[:-1] for name, file in label_files.items()}
    common_depth = shared_depth(list(folders.values()))  # folders that hold every file divide nothing
    split_by_name = _read_split_lists(all_files)
    listed = {}
    for name, image in truth.listed.items():
        split = first_split_named(folders[name][common_depth:]) or split_by_name.get(name, "")
        listed[name] = image._replace(split=split)
    return replace(truth, listed=listed)


def _read_split_lists(all_files: list[File]) -> dict[str, str]:
    """Return the split of each image that a list such as train.txt names."""
    split_by_name = {}
    for file, split in split_lists(all_files).items():
        for line in read_split_list(file):
            # A line is either a bare name, which may have dots in it, or a path with a suffix.
            split_by_name[normalise_name(line.text)] = split
            split_by_name[_without_folders(name_of(line.text))] = split
    return split_by_name


def _read_label_catalogue(file: File, options: ReadOptions) -> GroundTruth:
    """Read the ground truth from a catalogue: one file, such as COCO's JSON, that labels many images.

    If it holds several splits, keep only one: the test split by preference, and then the validation one.
    """
    problems: list[str] = []
    parsed = read_catalogue(file, options, problems)
    images = parsed.images
    if not problems and not (images and images[0].name):
        raise NoseError(f"{file}: lists no images")

    warnings = []
    splits = {image.split: image.split for image in images}
    if len(splits) > 1:
        split = split_meant_by_val(splits, bool)
        images = [image for image in images if image.split == split]
        warnings.append(f"{file} holds several splits, of which the {split} split is scored")

    listed = _index_by_name(images, problems)
    raise_problems(problems)
    return GroundTruth(listed, "ic15", warnings=warnings, catalogue=file, class_names=parsed.class_names)


def _index_by_name(images: Sequence[ImageLabels], problems: list[str]) -> dict[str, ImageLabels]:
    """Return the labels of the images that one file lists, keyed by each image's normalised stem.

    They are ordered as ICDAR's per-image .txt files would sort. An image that is listed twice adds a message
    to `problems`.
    """
    images = sorted(images, key=lambda image: f"{name_of(image.name)}.txt")
    paths = [name_of(image.name) for image in images]
    stems = [_without_folders(path) for path in paths]
    # The folders stay in the names only if images in different folders share a stem.
    names = stems if len(set(stems)) == len(set(paths)) else paths

    listed: dict[str, ImageLabels] = {}
    for name, image in zip(names, images, strict=True):
        first = listed.setdefault(name, image)
        if first is not image:
            problems.append(f"{image.place}: the image {name!r} is also at {first.place}; keep one")
    return listed


def _without_folders(name: str) -> str:
    """Return the last part of a path that is written with forward slashes."""
    return name.rpartition("/")[2]


def _files_in_yolo_image_folder(label_folder: Path) -> list[File]:
    """List the folder in which YOLO looks for these labels' images, such as images/train for labels/train."""
    parts = list(label_folder.absolute().parts)
    positions = [index for index, part in enumerate(parts) if part == "labels"]
    if not positions:
        return []
    parts[positions[-1]] = "images"
    image_folder = Path(*parts)
    return list_files(image_folder) if image_folder.is_dir() else []


def _with_image_files(truth: GroundTruth, files: Sequence[File]) -> GroundTruth:
    """Return the ground truth with `image_files` set to the images among `files`, by the labels' names."""
    by_name: dict[str, list[File]] = {}
    for file in image_files(files):
        name = match_spelling(normalise_name(file.full_path.stem), truth.listed)
        by_name.setdefault(name, []).append(file)
    return replace(truth, image_files=by_name)


def _scale_yolo_labels(truth: GroundTruth) -> GroundTruth:
    """Convert YOLO's 0..1 coordinates to pixels, and add its unlabelled images as showing no text.

    If any labelled image's size is unknown, return the ground truth unchanged.
    """
    sizes = {name: truth.image_size(name) for name, image in truth.listed.items() if image.relative}
    listed = dict(truth.listed)
    split_by_folder = {}
    for name, size in sizes.items():
        if size is None:
            return truth
        listed[name] = listed[name].in_pixels(size)
        folder = truth.image_files[name][0].full_path.parent
        split_by_folder[folder] = listed[name].split

    # To YOLO, an image that lies among labelled ones but has no label file shows nothing.
    for name, files in truth.image_files.items():
        folder = files[0].full_path.parent
        if name not in listed and len(files) == 1 and folder in split_by_folder:
            listed[name] = ImageLabels(str(files[0]), name=None, words=[], split=split_by_folder[folder])
    return replace(truth, listed=listed)


def _keep_text_categories(truth: GroundTruth, requested: Sequence[str] | None, path: Path) -> GroundTruth:
    """Drop the boxes whose category is not among those `requested` as text, and record both sets.

    `path` is where the labels are, for messages.
    """
    images = list(truth.listed.values())
    chosen = text_categories(images, requested, path)
    if chosen is None:
        return truth
    others = categories_in(images).keys() - chosen
    listed = {name: image.with_categories(chosen) for name, image in truth.listed.items()}
    return replace(truth, listed=listed, categories=chosen, other_categories=others)
