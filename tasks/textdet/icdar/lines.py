"""What label files and result files share: their names, their lines and their numbers."""

import re
from collections.abc import Sequence
from pathlib import Path

from nose_core.errors import NoseError, some_of
from nose_core.files import File, fold
from nose_core.lines import Line, read_at_most

MAX_TEXT_BYTES = 16 << 20
MAX_CATALOGUE_BYTES = 256 << 20
MAX_POINTS = 10_000  # in one polygon
MAX_BOXES = 20_000  # in one image
MAX_COORDINATE = 1e7

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
SEPARATOR = r"(?:\s*+,\s*+|\s++)"

# The official script reads res_img_1.txt.bak too.
_NAME = re.compile(r"(.*)\.txt(\..*)?", re.IGNORECASE)
_PADDLE_LINE = re.compile(rb'\.[A-Za-z]{3,4}"?[ \t]++"?\[\s*+[{\[\]]')


def box_lines(file: File) -> list[Line]:
    return read_at_most(MAX_BOXES, "boxes in one image", file, MAX_TEXT_BYTES)


def parse_corners(line: Line, numbers: Sequence[str]) -> list[float]:
    """Eight coordinates, from eight or from the four of two opposite corners."""
    values = [float(number) for number in numbers]
    if max(map(abs, values)) > MAX_COORDINATE:
        raise line.error(f"a coordinate is beyond ±{MAX_COORDINATE:,.0f}")
    if len(values) == 4:
        left, top, right, bottom = values
        if right < left or bottom < top:
            raise line.error("two corners must be left, top, right, bottom")
        return [left, top, right, top, right, bottom, left, bottom]
    return values


def image_key(file: File, prefix: str) -> str | None:
    """The image that a text file is about, such as img_1 for GT_img_1.txt; None for any other file."""
    found = _NAME.fullmatch(file.place.name)
    return fold(found[1]).removeprefix(prefix) if found else None


def is_catalogue(file: File) -> bool:
    """Whether it holds PaddleOCR's or COCO's boxes, at a glance: a damaged one must count too."""
    suffix = file.place.suffix.lower()
    if suffix not in (".txt", ".json"):
        return False
    content = file.read().replace(b"\0", b"")  # and so must one in UTF-16
    if suffix == ".json":
        return (
            b'"image_id"' in content
            or b'"data_list"' in content
            or (b'"annotations"' in content and b'"file_name"' in content)
        )
    return bool(_PADDLE_LINE.search(content[:4096]))


def only_catalogue(path: Path, files: Sequence[File], prefix: str) -> File | None:
    """The catalogue that `path` is or holds, unless it holds ICDAR's files, which come first."""
    if files == [File(path)] and path.suffix.lower() == ".json":
        return files[0]
    ordinary = {file for file in files if fold(file.place.name).startswith(prefix)}
    if any(file.place.suffix.lower() == ".txt" and not is_catalogue(file) for file in ordinary):
        return None
    found = list(filter(is_catalogue, files))
    if len(found) > 1:
        raise NoseError(f"{path}: holds {some_of([str(file) for file in found])}; name one of them")
    return found[0] if found else None


def files_by_image(files: Sequence[File], prefix: str) -> dict[str, File]:
    """The text files whose names start with the prefix or, if none does, all of them."""
    texts = [(key, file) for file in files if (key := image_key(file, prefix)) is not None]
    by_image: dict[str, File] = {}
    for key, file in [pair for pair in texts if fold(pair[1].place.name).startswith(prefix)] or texts:
        first = by_image.setdefault(key, file)
        if first != file and first.read(MAX_TEXT_BYTES) != file.read(MAX_TEXT_BYTES):
            raise NoseError(f"{first} and {file} are both for the image {key}; keep one, or name a subfolder")
    return by_image
