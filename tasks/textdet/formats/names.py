"""Telling label files from other files, and which image each is about."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from pathlib import Path

from nose_core.base.errors import NoseError, join_first_few
from nose_core.base.files import File, normalise_name

from .reader import suffix_of
from .recognise import has_known_signature, read_rough_text
from .split_lists import IMAGE_SUFFIX, is_split_list
from .table import PER_IMAGE_SUFFIXES, find_format

LABEL_PREFIX = "gt_"
RESULT_PREFIX = "res_"

_ENDING_IMAGE_SUFFIX = re.compile(rf"{IMAGE_SUFFIX}$")
_NON_LABEL_NAMES = re.compile(r"readme.*|licen[cs]e|(?:predefined_)?classes")
# A file of lines counts as labels unless it starts like this, so that a faulty one is reported.
_NON_LABEL_STARTS = {
    "txt": re.compile(r"\s*+\{"),  # SROIE's key fields are JSON in .txt files.
    "csv": re.compile(r'\s*+(?!"?[-+.\d]|\Z)'),  # It is not empty, and does not start with a number.
}


def image_key(file: File, prefix: str) -> str | None:
    """Return the name of the image that a label file is for, or None if its suffix is no label file's.

    The name is case-folded and loses `prefix`, so GT_img_1.txt with the prefix "gt_" gives img_1.
    """
    suffix = suffix_of(file)
    name = normalise_name(file.full_path.name)
    if suffix not in PER_IMAGE_SUFFIXES or f".{suffix}" not in name:
        return None
    stem = name.rpartition(f".{suffix}")[0]
    return stem.removeprefix(prefix)


def match_spelling(name: str, known: Container[str]) -> str:
    """Return an image's name as it is in `known`, with or without the prefix gt_, or else unchanged.

    ArT's images are called gt_1.jpg and so on, with the prefix that usually marks a label file.
    """
    spellings = (name, name.removeprefix(LABEL_PREFIX), LABEL_PREFIX + name)
    return next((spelling for spelling in spellings if spelling in known), name)


def has_label_prefix(file: File) -> bool:
    """Return whether the file's name starts with gt_, in any letter case."""
    return _has_prefix(file, LABEL_PREFIX)


def is_per_image_label_file(file: File) -> bool:
    """Return whether the file looks like one image's labels in a format that we read, without parsing it."""
    if non_label_start := _NON_LABEL_STARTS.get(suffix_of(file)):
        return not non_label_start.match(read_rough_text(file))
    return has_known_signature(file, catalogue=False)


def is_catalogue(file: File) -> bool:
    """Return whether the file looks like the labels of many images. A backup of such a file does not."""
    has_plain_suffix = file.full_path.suffix.lower() == f".{suffix_of(file)}"
    return has_plain_suffix and has_known_signature(file, catalogue=True)


def is_catalogue_format(format: str | None) -> bool:
    """Return whether `format` names a label format in which one file labels many images."""
    return bool(format and find_format(format).is_catalogue)


def select_by_suffix(files: Sequence[File], format: str | None = None) -> list[File]:
    """Return those of an image's label files that have the most preferred suffix.

    A converted dataset often keeps its source. If a format is named, its suffixes come first.
    """
    if not files:
        return []
    preference = PER_IMAGE_SUFFIXES
    if format:
        preference = find_format(format).suffixes + preference
    best = min(map(suffix_of, files), key=preference.index)
    return [file for file in files if suffix_of(file) == best]


def find_catalogue(path: Path, files: Sequence[File], prefix: str, format: str | None = None) -> File | None:
    """Return the catalogue (one label file for many images) that `path` is or holds.

    Args:
        path: The file, folder or zip that the user named.
        files: The files at or under it.
        prefix: How a per-image file's name starts: `LABEL_PREFIX` for labels, or `RESULT_PREFIX` for results.
        format: The format that the user chose, if any.

    Returns:
        The catalogue, or None if a file for each image is to be read.

    Raises:
        NoseError: If `path` holds several catalogues.
    """
    named_file = File(path)
    if files == [named_file] and path.suffix.lower() == ".json":
        is_for_one_image = not is_catalogue(named_file) and is_per_image_label_file(named_file)
        return None if is_for_one_image else named_file

    if not is_catalogue_format(format):
        # ICDAR's files come before a catalogue, and so do labels in a per-image format that was chosen.
        has_icdar_files = any(_is_icdar_file(file, prefix) for file in files)
        if has_icdar_files or (format and prefix == LABEL_PREFIX):
            return None

    catalogues = [file for file in files if is_catalogue(file)]
    if len(catalogues) > 1:
        raise NoseError(
            f"{path}: holds {join_first_few([str(file) for file in catalogues])}; name one of them"
        )
    return catalogues[0] if catalogues else None


def files_by_image(files: Sequence[File], prefix: str, format: str | None = None) -> dict[str, File]:
    """Return each image's label or result file among `files`, by the image's name.

    If some files start with `prefix`, such as gt_ or res_, only those count. Of several for one image, the
    suffixes of `format` are preferred, and two with the same suffix must be identical.
    """
    keys = {}
    for file in files:
        key = image_key(file, prefix)
        if key is not None:
            keys[file] = key
    candidates = [file for file in keys if _has_prefix(file, prefix) and suffix_of(file) != "csv"]
    if not candidates:
        candidates = [
            file for file, key in keys.items() if not (_NON_LABEL_NAMES.fullmatch(key) or is_split_list(file))
        ]

    files_by_name = defaultdict(list)
    for file in _keep_label_files(candidates):
        image_name = _ENDING_IMAGE_SUFFIX.sub("", keys[file])  # As in img_1.jpg.txt.
        files_by_name[image_name].append(file)

    by_image = {}
    for image_name, image_files in files_by_name.items():
        first, *others = select_by_suffix(image_files, format)
        for other in others:
            if first.read() != other.read():
                raise NoseError(
                    f"{first} and {other} are both for the image {image_name}; keep one, or name a subfolder"
                )
        by_image[image_name] = first
    return by_image


def _keep_label_files(files: Sequence[File]) -> list[File]:
    """Return the files that look like labels, and all those that share a folder and a suffix with one.

    So a damaged file among sound ones is reported, and not passed over.
    """
    label_groups = set()
    for file in files:
        group = (file.full_path.parent, suffix_of(file))
        if group not in label_groups and is_per_image_label_file(file):
            label_groups.add(group)
    return [file for file in files if (file.full_path.parent, suffix_of(file)) in label_groups]


def _has_prefix(file: File, prefix: str) -> bool:
    return normalise_name(file.full_path.name).startswith(prefix)


def _is_icdar_file(file: File, prefix: str) -> bool:
    """Return whether the file is one such as gt_img_1.txt, and not a catalogue with such a name."""
    return _has_prefix(file, prefix) and file.full_path.suffix.lower() == ".txt" and not is_catalogue(file)
