"""Files such as train.txt, in which Pascal VOC and YOLO name the images of a split."""

import re
from collections.abc import Sequence

from nose_core.base.files import MAX_FILE_BYTES, File, normalise_name
from nose_core.base.lines import Line, read_lines
from nose_core.data.splits import names_only_a_split, split_named

IMAGE_SUFFIX = r"\.(?:jpe?g|png|bmp|gif|tiff?|webp|avif)"

_LABEL_LINE = re.compile(rb"(?:[-+.\d]++[\s,;]++){4}|\[\s*+[{\[\]]")  # Four numbers, or PaddleOCR's JSON.
_AFTER_THE_IMAGE = re.compile(rf"({IMAGE_SUFFIX})\s.*", re.IGNORECASE)  # PaddleDetection adds its label file.
_MAX_FIRST_LINE_BYTES = 4096


def is_split_list(file: File) -> bool:
    """Return whether the file is named after a split, as train.txt is, and holds names rather than labels."""
    if file.full_path.suffix.lower() != ".txt" or not names_only_a_split(file.full_path.stem):
        return False
    start = file.read()[:_MAX_FIRST_LINE_BYTES]
    first_line = start.strip().partition(b"\n")[0]
    return bool(first_line) and not _LABEL_LINE.search(first_line + b" ")


def split_lists(files: Sequence[File]) -> dict[File, str]:
    """Return the files, such as train.txt, that list a split's images, each with the name of its split."""
    lists = [file for file in files if is_split_list(file)]
    # VOC keeps other tasks' lists beside ImageSets/Main.
    if in_main := [file for file in lists if normalise_name(file.full_path.parent.name) == "main"]:
        lists = in_main
    if any(normalise_name(file.full_path.stem) == "train" for file in lists):
        lists = [file for file in lists if normalise_name(file.full_path.stem) != "trainval"]
    return {file: split_named(file.full_path.stem) for file in lists}


def read_split_list(file: File) -> list[Line]:
    """Return the lines of a file such as train.txt, each cut down to an image's path or bare name."""
    return [
        line._replace(text=_AFTER_THE_IMAGE.sub(r"\1", line.text.strip()))
        for line in read_lines(file, MAX_FILE_BYTES)
    ]
