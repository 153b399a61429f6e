"""The files that describe a YOLO dataset: its data.yaml, and lists of its classes' names."""

import re
from collections.abc import Iterator
from pathlib import Path

from nose_core.base.errors import NoseError
from nose_core.base.files import File, normalise_name
from nose_core.base.lines import read_lines, read_text
from nose_core.data.splits import shared_depth

from .reader import ReadOptions

YamlTable = dict[str, object]  # Its values are text, or lists and tables of text.

_CLASS_LIST_NAMES = ("classes.txt", "obj.names", "_darknet.labels")
_MAX_BYTES = 1 << 20
_FOLDERS_SEARCHED = 3  # The labels' folder and those above it, as in dataset/labels/train.
_YOLO_KEY = re.compile(r"^\s*+[\"']?(?:train|val|names|kpt_shape)[\"']?\s*+[:=]", re.MULTILINE)
_SMALL_INTEGER = re.compile(r"\d{1,4}")


def is_yaml(file: File) -> bool:
    """Return whether the file's suffix is .yaml or .yml."""
    return file.full_path.suffix.lower() in (".yaml", ".yml")


def read_yaml(file: File, options: ReadOptions) -> YamlTable:
    """Parse a YAML file into a dict. A faulty file is refused if it seems to be YOLO's, and else gives {}."""
    text = ""
    try:
        text = read_text(file, _MAX_BYTES)
        return _parse_yaml(text, file)
    except NoseError:
        # If the file cannot even be read as text, only its name tells.
        is_yolo_file = normalise_name(file.full_path.stem) in ("data", "dataset") or _YOLO_KEY.search(text)
        if is_yolo_file and not options.legacy:
            raise
        return {}


def _parse_yaml(text: str, file: File) -> YamlTable:
    """Parse the YAML `text` into a dict whose scalars stay strings, or raise an error that names `file`."""
    import yaml

    try:
        table = yaml.load(text, yaml.BaseLoader)  # This loader makes only text, lists and dicts.
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = ". Write a Windows path with / or in 'single quotes'" if "\\" in text else ""
        raise NoseError(f"{file}{line}: not valid YAML: {error.problem}{hint}") from None
    except (yaml.YAMLError, RecursionError):
        raise NoseError(f"{file}: not valid YAML") from None
    if table is None:
        return {}
    if not isinstance(table, dict):
        raise NoseError(f"{file}: is not a table of keys, such as `train: images/train`")
    return table


def find_class_names(label_file: File, options: ReadOptions) -> dict[str, str]:
    """Return class names by number, from the data.yaml, classes.txt or the like nearest the label file."""
    for file in _metadata_files(label_file, options):
        if names := _read_class_names(file, options):
            return names
    return {}


def find_keypoint_shape(label_file: File, options: ReadOptions) -> list[int] | None:
    """Return the nearest data.yaml's `kpt_shape`, as [keypoints, values for each], or None without one."""
    for file in filter(is_yaml, _metadata_files(label_file, options)):
        table = read_yaml(file, options)
        if "kpt_shape" in table:
            return _parse_keypoint_shape(table["kpt_shape"], file)
        if "train" in table or "names" in table:  # This is the dataset's own file, so look no further.
            return None
    return None


def _parse_keypoint_shape(shape: object, file: File) -> list[int]:
    """Convert the `kpt_shape` of the data.yaml `file` to two integers, and refuse anything else."""
    numbers = [str(number) for number in shape] if isinstance(shape, list) else []
    if len(numbers) != 2 or not all(_SMALL_INTEGER.fullmatch(number) for number in numbers):
        raise NoseError(f"{file}: kpt_shape must be the numbers of keypoints and of their values, as [4, 3]")
    return [int(number) for number in numbers]


def _metadata_files(label_file: File, options: ReadOptions) -> list[File]:
    """Return the YAML files and class lists in the dataset or just above the label file, nearest first."""
    files = set(options.dataset_files)
    for folder in label_file.path.absolute().parents[:_FOLDERS_SEARCHED]:
        files.update(File(path) for path in _metadata_paths_in(folder))
    label_parts = label_file.full_path.absolute().parts

    def distance(file: File) -> tuple[int, int, str]:
        """Return a sort key: most folders shared with the label file, then least depth, then name."""
        parts = file.full_path.absolute().parts
        return -shared_depth([parts, label_parts]), len(parts), file.full_path.name

    metadata = [
        file for file in files if is_yaml(file) or normalise_name(file.full_path.name) in _CLASS_LIST_NAMES
    ]
    return sorted(metadata, key=distance)


def _metadata_paths_in(folder: Path) -> Iterator[Path]:
    """Yield the YAML files, and the lists of class names such as classes.txt, directly in a folder."""
    yield from folder.glob("*.y*ml")
    for name in _CLASS_LIST_NAMES:
        if (folder / name).is_file():
            yield folder / name


def _read_class_names(file: File, options: ReadOptions) -> dict[str, str]:
    """Return the names by number, from a file with one on each line or from a YAML file's `names`."""
    if not is_yaml(file):
        return {str(number): line.text.strip() for number, line in enumerate(read_lines(file, _MAX_BYTES))}
    names = read_yaml(file, options).get("names")
    if isinstance(names, list):
        names = dict(enumerate(names))
    if not isinstance(names, dict):
        return {}
    return {str(number): name for number, name in names.items() if isinstance(name, str)}
