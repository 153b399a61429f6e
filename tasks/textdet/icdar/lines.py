"""What label files and result files share: their names, their lines and their numbers."""

import csv
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nose_core.base.errors import NoseError, some_of
from nose_core.base.files import File, fold
from nose_core.base.lines import Line, read_at_most

from .split_lists import IMAGE_SUFFIX, is_split_list

MAX_TEXT_BYTES = 16 << 20
MAX_CATALOGUE_BYTES = 512 << 20
MAX_POINTS = 10_000  # in one polygon
MAX_BOXES = 20_000  # in one image
MAX_COORDINATE = 1e7

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
SEPARATOR = r"(?:\s*+,\s*+|\s++)"

# Of an image's own label file, with the first preferred. The official script reads res_img_1.txt.bak too.
_SUFFIXES = ("txt", "gt", "xml", "json", "csv")
_NAME = re.compile(r"(.*)\.(?:(txt)(?:\..*)?|(gt|xml|json|csv))")
_IMAGE_SUFFIX = re.compile(rf"{IMAGE_SUFFIX}$")
_BESIDE_LABELS = re.compile(r"readme.*|licen[cs]e|(?:predefined_)?classes")
_STARTS = {
    "xml": re.compile(rb"<annotation[\s>]"),
    "json": re.compile(rb'"shapes"\s*:'),
    "csv": re.compile(rb'\A(?:\xef\xbb\xbf)?\s*+(?:"?[-+.\d]|\Z)'),
    "txt": re.compile(rb"\A(?!(?:\xef\xbb\xbf)?\s*+\{)"),  # SROIE's key fields are JSON in a .txt
}
_PADDLE_LINE = re.compile(rb'\.[A-Za-z]{3,4}"?[ \t]++"?\[\s*+[{\[\]]')


def box_lines(file: File) -> list[Line]:
    lines = read_at_most(MAX_BOXES, "boxes in one image", file, MAX_TEXT_BYTES)
    if format_of(file) != "csv":
        return lines
    return [line._replace(text=text) for line in lines if (text := _as_plain_line(line.text))]


def _as_plain_line(row: str) -> str:
    """From how a spreadsheet saves it: quoted, padded with empty cells, perhaps with semicolons."""
    delimiter = ";" if row.count(";") >= 7 else ","
    [cells] = csv.reader([row[: csv.field_size_limit()].rstrip(f"{delimiter} ")], delimiter=delimiter)
    if len(cells) == 9 and "," in cells[8]:
        cells[8] = f'"{cells[8]}"'
    return ",".join(cells) + "," * (len(cells) == 8)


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
    """The image that a label file is about, such as img_1 for GT_img_1.txt; None for any other file."""
    found = _NAME.fullmatch(fold(file.place.name))
    return found[1].removeprefix(prefix) if found else None


def format_of(file: File) -> str:
    """The suffix of a file that has an `image_key`."""
    found = _NAME.fullmatch(fold(file.place.name))
    return found[2] or found[3] if found else ""


def labels_one_image(file: File) -> bool:
    """Whether it is in a format that we read, at a glance."""
    if not (kind := format_of(file)):
        return False
    return kind not in _STARTS or bool(_STARTS[kind].search(file.read().replace(b"\0", b"")))


def preferred(files: Sequence[File]) -> list[File]:
    """Of one image's label files, those in the first format: a converted set often keeps its source."""
    best = min(map(format_of, files), key=_SUFFIXES.index, default="")
    return [file for file in files if format_of(file) == best]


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
    if (
        files == [File(path)]
        and path.suffix.lower() == ".json"
        and (is_catalogue(files[0]) or not labels_one_image(files[0]))
    ):
        return files[0]
    ordinary = {file for file in files if fold(file.place.name).startswith(prefix)}
    if any(file.place.suffix.lower() == ".txt" and not is_catalogue(file) for file in ordinary):
        return None
    found = list(filter(is_catalogue, files))
    if len(found) > 1:
        raise NoseError(f"{path}: holds {some_of([str(file) for file in found])}; name one of them")
    return found[0] if found else None


def files_by_image(files: Sequence[File], prefix: str) -> dict[str, File]:
    """The label files whose names start with the prefix or, if none does, all of them."""
    keyed = [(key, file) for file in files if (key := image_key(file, prefix)) is not None]
    keyed = [
        pair for pair in keyed if fold(pair[1].place.name).startswith(prefix) and format_of(pair[1]) != "csv"
    ] or [(key, file) for key, file in keyed if not _BESIDE_LABELS.fullmatch(key) and not is_split_list(file)]
    # A damaged file among others of its kind counts too, so that it is reported and not passed over.
    kinds = {(file.place.parent, format_of(file)) for _, file in keyed if labels_one_image(file)}
    namesakes = defaultdict(list)
    for key, file in keyed:
        if (file.place.parent, format_of(file)) in kinds:
            namesakes[_IMAGE_SUFFIX.sub("", key)].append(file)
    by_image: dict[str, File] = {}
    for key, found in namesakes.items():
        by_image[key], *others = preferred(found)
        for file in others:
            if by_image[key].read() != file.read():
                raise NoseError(
                    f"{by_image[key]} and {file} are both for the image {key}; keep one, or name a subfolder"
                )
    return by_image
