"""The files that describe a YOLO dataset: its data.yaml, and lists of its classes' names."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nose_core.base.errors import NoseError
from nose_core.base.files import File, fold
from nose_core.base.lines import read_lines, read_text
from nose_core.data.splits import shared_depth

from .reader import Options

_NAME_FILES = ("classes.txt", "obj.names", "_darknet.labels")
_MOST_BYTES = 1 << 20
_YOLOS_KEYS = re.compile(r"^\s*+[\"']?(?:train|val|names|kpt_shape)[\"']?\s*+[:=]", re.MULTILINE)


def is_yaml(file: File) -> bool:
    return file.place.suffix.lower() in (".yaml", ".yml")


def read_yaml(file: File, options: Options) -> dict[str, Any]:
    """Return its table, with every value as text. Another tool's file that does not parse gives none."""
    import yaml

    text = ""
    try:
        text = read_text(file, _MOST_BYTES)
        table = yaml.load(text, yaml.BaseLoader)  # only text, lists and dicts
        if isinstance(table, dict) or table is None:
            return table or {}
        fault = f"{file}: is not a table of keys, such as `train: images/train`"
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = ". Write a Windows path with / or in 'single quotes'" if "\\" in text else ""
        fault = f"{file}{line}: not valid YAML: {error.problem}{hint}"
    except (yaml.YAMLError, RecursionError):
        fault = f"{file}: not valid YAML"
    except NoseError as error:
        fault = str(error)
    # Of a file that cannot even be read as text, only the name tells.
    is_yolos = fold(file.place.stem) in ("data", "dataset") or _YOLOS_KEYS.search(text)
    if is_yolos and not options.legacy:
        raise NoseError(fault)
    return {}


def class_names(label: File, options: Options) -> dict[str, str]:
    """Return the names by number, from the data.yaml, classes.txt or the like that is nearest the labels."""
    for file in _nearest_first(label, options):
        if names := _read_names(file, options):
            return names
    return {}


def keypoint_shape(label: File, options: Options) -> list[int] | None:
    """Return the `kpt_shape` of the nearest data.yaml, if it has one."""
    for file in filter(is_yaml, _nearest_first(label, options)):
        table = read_yaml(file, options)
        shape = table.get("kpt_shape")
        if shape is None and table.keys() & {"train", "names"}:
            return None
        if shape is None:
            continue
        if not (
            isinstance(shape, list)
            and len(shape) == 2
            and all(re.fullmatch(r"\d{1,4}", str(n)) for n in shape)
        ):
            raise NoseError(
                f"{file}: kpt_shape must be the numbers of keypoints and of their values, as [4, 3]"
            )
        return [int(number) for number in shape]
    return None


def _nearest_first(label: File, options: Options) -> list[File]:
    on_disk = (File(path) for folder in label.path.absolute().parents[:3] for path in _entries(folder))
    parts = label.place.absolute().parts

    def distance(file: File) -> tuple[int, int, str]:
        own = file.place.absolute().parts
        return -shared_depth([own, parts]), len(own), file.place.name

    candidates = {*options.beside, *on_disk}
    return sorted(
        (file for file in candidates if is_yaml(file) or fold(file.place.name) in _NAME_FILES), key=distance
    )


def _entries(folder: Path) -> Iterator[Path]:
    yield from folder.glob("*.y*ml")
    yield from (folder / name for name in _NAME_FILES if (folder / name).is_file())


def _read_names(file: File, options: Options) -> dict[str, str]:
    if not is_yaml(file):
        return {str(number): line.text.strip() for number, line in enumerate(read_lines(file, _MOST_BYTES))}
    names = read_yaml(file, options).get("names")
    pairs = names.items() if isinstance(names, dict) else enumerate(names) if isinstance(names, list) else ()
    return {str(number): name for number, name in pairs if isinstance(name, str)}
