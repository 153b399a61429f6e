"""Ground truth, from a file for each image or from a catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from nose_core.base.errors import NoseError, noting, raise_problems, some_of
from nose_core.base.files import File, fold, list_files
from nose_core.base.lines import Line
from nose_core.base.sample import Size
from nose_core.data.paths import name_of
from nose_core.data.splits import shared_depth, split_meant_by_val, split_of

from .boxes import Detections, Labels, Protocol
from .label_lines import Parsed, parse_label_lines
from .lines import box_lines, files_by_image, format_of, only_catalogue
from .split_lists import images_listed, split_lists
from .words import Listed, categories_in, text_categories
from .yolo import are_yolos, class_names, yolo_word

FORMATS = "ICDAR's, SROIE's, YOLO's, PaddleOCR's, Pascal VOC, LabelMe, MSRA-TD500, COCO, COCO-Text or TextOCR"
# Overlaps are the same at any scale, so YOLO's labels and results can be compared without their images.
ANY_SIZE = Size(10_000, 10_000)


@dataclass(frozen=True)
class GroundTruth:
    listed: dict[str, Listed]  # by image name
    protocol: Protocol | None  # None if there is no box to tell by
    two_corners: bool = False  # as in ICDAR 2013
    warnings: Sequence[str] = ()
    catalogue: File | None = None
    class_names: dict[str, str] = field(default_factory=dict)  # by number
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
    path: str | Path, categories: Sequence[str] | None = None, images: str | Path | None = None
) -> GroundTruth:
    """The labels in a folder, zip or catalogue, by image name.

    `categories` chooses among several. `images` gives YOLO's coordinates their scale, where they are not
    found beside the labels.
    """
    path, problems = Path(path), list[str]()
    everything = list_files(path)
    if catalogue := only_catalogue(path, everything, "gt_"):
        truth = _from_catalogue(catalogue)
    elif files := files_by_image(everything, "gt_"):
        truth = parse_labels(files, problems, beside=everything)
        raise_problems(problems)
        truth = _with_splits(truth, path, files, everything)
    else:
        others = some_of([file.place.name for file in everything]) or "nothing"
        raise NoseError(
            f"{path}: holds no label files that can be read, but {others}; the formats are {FORMATS}"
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


def parse_labels(
    files: dict[str, File],
    problems: list[str],
    for_training: bool = False,
    outlines: bool = True,
    beside: Sequence[File] = (),
) -> GroundTruth:
    """Read one set's files, one for each image, adding what is wrong with them to `problems`.

    The names of YOLO's classes may be among the files `beside` them.
    """
    listed, lines, names = dict[str, Listed](), dict[str, list[Line]](), dict[str, str]()
    for name, file in files.items():
        listed[name] = Listed(str(file), None, [], upright=False)
        with noting(problems):
            if format_of(file) in ("txt", "csv"):
                lines[name] = box_lines(file)
            else:
                from .tools import read_tool_file  # and with it pydantic, which ICDAR's files can do without

                listed[name] = read_tool_file(file)
    if is_yolo := are_yolos(lines.values()):
        names, parsed = class_names(files[next(iter(lines))], beside), Parsed({}, "ic15")
        for name, file_lines in lines.items():
            with noting(problems):
                parsed.words[name] = [yolo_word(line, names) for line in file_lines]
    else:
        parsed = parse_label_lines(lines, problems, for_training, outlines)
    for name, words in parsed.words.items():
        listed[name] = listed[name]._replace(words=words, upright=is_yolo, relative=is_yolo)
    protocol = parsed.protocol or ("ic15" if len(lines) < len(files) else None)
    return GroundTruth(listed, protocol, parsed.two_corners, parsed.warnings, class_names=names)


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
    from nose_core.data.images import is_image

    pictures: dict[str, list[File]] = {}
    for file in filter(is_image, files):
        pictures.setdefault(fold(file.place.stem), []).append(file)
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


def _from_catalogue(file: File) -> GroundTruth:
    from .catalogues import read_catalogue

    problems, categories, warnings = list[str](), dict[str, str](), []
    images = read_catalogue(file, problems, categories)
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
    return GroundTruth(listed, "ic15", False, warnings, file, categories)
