"""YOLO's lines: a class, then a box, an oriented box or an outline, in shares of the image's sides."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from nose_core.base.errors import NoseError
from nose_core.base.files import File, fold
from nose_core.base.lines import Line, read_lines, read_text
from nose_core.data.splits import shared_depth

from .lines import MAX_POINTS, NUMBER, SEPARATOR
from .words import Word, rectangle

_LINE = re.compile(rf"\s*+\d{{1,6}}(?:\.0*)?(?:{SEPARATOR}{NUMBER}){{4,}}+[\s,]*+")
_MOST_OUTSIDE = 1  # sides, by which an oriented box's corner may leave the image
_NAME_FILES, _MAX_NAME_BYTES = ("classes.txt", "obj.names", "_darknet.labels"), 1 << 20


def are_yolos(files: Iterable[Sequence[Line]]) -> bool:
    """By the first line of most files."""
    votes = [_numbers(lines[0]) is not None for lines in files if lines]
    return 2 * sum(votes) > len(votes)


def yolo_word(line: Line, names: dict[str, str], is_result: bool = False) -> Word:
    """`names` are the classes', by number. A result may end in a confidence."""
    if (numbers := _numbers(line)) is None:
        raise line.error("expected a class and coordinates from 0 to 1, as in the other YOLO files")
    number, *values = numbers
    if len(values) % 2 and not is_result:
        raise line.error("a number too many or too few for a YOLO label; is the last one a confidence?")
    if len(values) > 2 * MAX_POINTS:
        raise line.error(f"over the limit of {MAX_POINTS:,} points")
    score, category = values.pop() if len(values) % 2 else None, str(int(number))
    if len(values) > 4:
        return Word(values, False, score, names.get(category, category))
    x, y, width, height = values
    if min(width, height) < 0:
        raise line.error("a YOLO box is its centre, then its width and height, which cannot be negative")
    return Word(
        rectangle(x - width / 2, y - height / 2, width, height), False, score, names.get(category, category)
    )


def class_names(label: File, files: Sequence[File]) -> dict[str, str]:
    """By number, from the data.yaml, classes.txt or the like that is nearest to a label file; else empty."""
    on_disk = (File(path) for folder in label.path.absolute().parents[:3] for path in _entries(folder))
    parts = label.place.absolute().parts

    def distance(file: File) -> tuple[int, int, str]:
        own = file.place.absolute().parts
        return -shared_depth([own, parts]), len(own), file.place.name

    for file in sorted(filter(_may_name_classes, {*files, *on_disk}), key=distance):
        if names := _read_names(file):
            return names
    return {}


def _entries(folder: Path) -> list[Path]:
    return [*folder.glob("*.y*ml"), *(folder / name for name in _NAME_FILES if (folder / name).is_file())]


def _may_name_classes(file: File) -> bool:
    return is_yaml(file) or fold(file.place.name) in _NAME_FILES


def is_yaml(file: File) -> bool:
    return file.place.suffix.lower() in (".yaml", ".yml")


def read_yaml(file: File) -> dict[str, Any]:
    """Empty, if it is some other tool's that cannot be read."""
    import yaml

    try:
        table = yaml.load(read_text(file, _MAX_NAME_BYTES), yaml.BaseLoader)  # only text, lists and dicts
    except (yaml.YAMLError, RecursionError, NoseError):
        return {}
    return table if isinstance(table, dict) else {}


def _read_names(file: File) -> dict[str, str]:
    if not is_yaml(file):
        return {
            str(number): line.text.strip() for number, line in enumerate(read_lines(file, _MAX_NAME_BYTES))
        }
    names = read_yaml(file).get("names")
    pairs = names.items() if isinstance(names, dict) else enumerate(names) if isinstance(names, list) else ()
    return {str(number): name for number, name in pairs if isinstance(name, str)}


def _numbers(line: Line) -> list[float] | None:
    if not _LINE.fullmatch(line.text):
        return None
    numbers = [float(field) for field in line.text.replace(",", " ").split()]
    return numbers if all(-_MOST_OUTSIDE <= value <= 1 + _MOST_OUTSIDE for value in numbers[1:]) else None
