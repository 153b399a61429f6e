"""Files such as train.txt, in which Pascal VOC and YOLO name the images of a split."""

import re
from collections.abc import Sequence

from nose_core.base.files import MAX_FILE_BYTES, File, fold
from nose_core.base.lines import Line, read_lines
from nose_core.data.splits import names_only_a_split, split_named

IMAGE_SUFFIX = r"\.(?:jpe?g|png|bmp|gif|tiff?|webp|avif)"
_LABEL_LINE = re.compile(rb"(?:[-+.\d]++[\s,;]++){4}|\[\s*+[{\[\]]")
_AFTER_THE_IMAGE = re.compile(rf"({IMAGE_SUFFIX})\s.*", re.IGNORECASE)  # PaddleDetection adds its label file


def is_split_list(file: File) -> bool:
    if file.place.suffix.lower() != ".txt" or not names_only_a_split(file.place.stem):
        return False
    first_line = file.read()[:4096].strip().partition(b"\n")[0]
    return bool(first_line) and not _LABEL_LINE.search(first_line + b" ")


def split_lists(files: Sequence[File]) -> dict[File, str]:
    """The lists among these files, each with its split."""
    lists = list(filter(is_split_list, files))
    # VOC keeps other tasks' lists beside ImageSets/Main.
    lists = [file for file in lists if fold(file.place.parent.name) == "main"] or lists
    if any(fold(file.place.stem) == "train" for file in lists):
        lists = [file for file in lists if fold(file.place.stem) != "trainval"]
    return {file: split_named(file.place.stem) for file in lists}


def images_listed(file: File) -> list[Line]:
    """Each line's text is an image's path, or its name without a suffix."""
    return [
        line._replace(text=_AFTER_THE_IMAGE.sub(r"\1", line.text.strip()))
        for line in read_lines(file, MAX_FILE_BYTES)
    ]
