"""Telling label files by their names, and which image each is about."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from pathlib import Path

from nose_core.base.errors import NoseError, some_of
from nose_core.base.files import File, fold

from .reader import LabelFile
from .recognise import has_signature, rough_text
from .split_lists import IMAGE_SUFFIX, is_split_list
from .table import FORMATS, find_format

LABEL_PREFIX = "gt_"
RESULT_PREFIX = "res_"

# Of an image's own label file, with the preferred ones first.
_SUFFIXES = sorted(
    dict.fromkeys(suffix for format in FORMATS if not format.is_catalogue for suffix in format.suffixes),
    key=lambda suffix: suffix == "csv",
)
_IMAGE_SUFFIX = re.compile(rf"{IMAGE_SUFFIX}$")
_BESIDE_LABELS = re.compile(r"readme.*|licen[cs]e|(?:predefined_)?classes")
# Any other file of lines counts as labels, so that a faulty one is reported. SROIE's key fields are JSON.
_NOT_LABELS = {"txt": re.compile(r"\s*+\{"), "csv": re.compile(r'\s*+(?!"?[-+.\d]|\Z)')}


def suffix_of(file: File) -> str:
    return LabelFile(file).suffix


def image_key(file: File, prefix: str) -> str | None:
    """Return the image that a label file is about, as img_1 for GT_img_1.txt; None for another file."""
    suffix = suffix_of(file)
    name = fold(file.place.name)
    if suffix not in _SUFFIXES or f".{suffix}" not in name:
        return None
    return name[: name.rindex(f".{suffix}")].removeprefix(prefix)


def name_among(name: str, known: Container[str]) -> str:
    """Return the name as `known` spells it. ArT's images are called gt_1.jpg, so they share the prefix."""
    spellings = (name, name.removeprefix(LABEL_PREFIX), LABEL_PREFIX + name)
    return next((spelling for spelling in spellings if spelling in known), name)


def is_label_name(file: File) -> bool:
    return fold(file.place.name).startswith(LABEL_PREFIX)


def labels_one_image(file: File) -> bool:
    """Return whether it is in a format that we read, at a glance."""
    if not_labels := _NOT_LABELS.get(suffix_of(file)):
        return not not_labels.match(rough_text(file))
    return has_signature(file, of_catalogue=False)


def is_catalogue(file: File) -> bool:
    return file.place.suffix.lower() == f".{suffix_of(file)}" and has_signature(file, of_catalogue=True)


def preferred(files: Sequence[File], format: str | None = None) -> list[File]:
    """Return those of an image's label files that count. A converted dataset often keeps its source."""
    order = [*(find_format(format).suffixes if format else ()), *_SUFFIXES]
    best = min(map(suffix_of, files), key=order.index, default="")
    return [file for file in files if suffix_of(file) == best]


def wants_a_catalogue(format: str | None) -> bool:
    return bool(format and find_format(format).is_catalogue)


def only_catalogue(path: Path, files: Sequence[File], prefix: str, format: str | None = None) -> File | None:
    """Return the catalogue that `path` is or holds, unless it holds ICDAR's files, which come first."""
    if files == [File(path)] and path.suffix.lower() == ".json":
        return files[0] if is_catalogue(files[0]) or not labels_one_image(files[0]) else None
    ordinary = [file for file in files if fold(file.place.name).startswith(prefix)]
    has_lines = any(file.place.suffix.lower() == ".txt" and not is_catalogue(file) for file in ordinary)
    if not wants_a_catalogue(format) and (has_lines or (format and prefix == LABEL_PREFIX)):
        return None
    found = list(filter(is_catalogue, files))
    if len(found) > 1:
        raise NoseError(f"{path}: holds {some_of([str(file) for file in found])}; name one of them")
    return found[0] if found else None


def files_by_image(files: Sequence[File], prefix: str, format: str | None = None) -> dict[str, File]:
    """Return the label files whose names start with the prefix or, if none does, all of them."""
    keys = {file: key for file in files if (key := image_key(file, prefix)) is not None}
    chosen = [file for file in keys if fold(file.place.name).startswith(prefix) and suffix_of(file) != "csv"]
    if not chosen:
        chosen = [
            file for file in keys if not _BESIDE_LABELS.fullmatch(keys[file]) and not is_split_list(file)
        ]

    # A damaged file among others of its kind counts too, so that it is reported and not passed over.
    kinds = set()
    for file in chosen:
        kind = (file.place.parent, suffix_of(file))
        if kind not in kinds and labels_one_image(file):
            kinds.add(kind)
    namesakes = defaultdict(list)
    for file in chosen:
        if (file.place.parent, suffix_of(file)) in kinds:
            namesakes[_IMAGE_SUFFIX.sub("", keys[file])].append(file)

    by_image: dict[str, File] = {}
    for key, found in namesakes.items():
        by_image[key], *others = preferred(found, format)
        for file in others:
            if by_image[key].read() != file.read():
                raise NoseError(
                    f"{by_image[key]} and {file} are both for the image {key}; keep one, or name a subfolder"
                )
    return by_image
