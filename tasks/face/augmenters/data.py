"""Aligned faces, labelled by age group or by expression."""

import re
from pathlib import Path

from nose_core.base.errors import NoseError, raise_problems, suggest
from nose_core.base.files import File
from nose_core.data.class_folders import class_key, read_tree
from nose_core.data.image_files import images_in
from nose_core.data.labelled import LabelledImages
from nose_core.data.left_out import leave_out
from nose_core.data.ranges import with_range
from nose_core.data.settings import ImageSettings

from ..data.aligned import read_classes
from .conditions import AGE_GROUPS, EXPRESSIONS, Attribute

_MAX_AGE = 125
_EXPRESSIONS_BY_NOUN = {
    "anger": "angry",
    "contempt": "contemptuous",
    "disgust": "disgusted",
    "fear": "fearful",
    "happiness": "happy",
    "sadness": "sad",
    "surprise": "surprised",
}


def open_faces(
    data: Path, attribute: Attribute, settings: ImageSettings
) -> tuple[LabelledImages, ImageSettings]:
    """Read aligned faces, labelled by age group or by expression as `attribute` says.

    Returns:
        The faces, and a copy of the image settings with their range of pixel values filled in.
    """
    by_class = _group_by_age(data) if attribute == "age" else _group_by_expression(data)
    all_files = [file for files in by_class.values() for file in files]
    settings = with_range(settings, all_files)
    return read_classes(data, by_class, settings), settings


def _group_by_age(data: Path) -> dict[str, list[File]]:
    """Return the images of each age group, by the age that starts each file's name."""
    by_group: dict[str, list[File]] = {name: [] for name in AGE_GROUPS}
    too_young = []
    problems = []
    for file in images_in(data):
        age = _age_from_name(file.full_path.name)
        if age is None:
            problems.append(f"{file}: its name must start with the age and an underscore, as in 34_anna.jpg")
            continue
        groups_reached = [name for name, youngest in AGE_GROUPS.items() if age >= youngest]
        if groups_reached:
            by_group[groups_reached[-1]].append(file)
        else:
            too_young.append(file)
    raise_problems(problems)
    leave_out(too_young, "face(s) of children under 10")

    empty = [name for name, files in by_group.items() if not files]
    if empty:
        raise NoseError(f"{data}: every age group needs faces, but none is aged {' or '.join(empty)}")
    return by_group


def _age_from_name(file_name: str) -> int | None:
    """Return the age in a name such as `34_anna.jpg`, or None if it starts with no plausible age."""
    match = re.match(r"\s*([0-9]{1,3})_", file_name)
    if match is None:
        return None
    age = int(match[1])
    return age if age <= _MAX_AGE else None


def _group_by_expression(data: Path) -> dict[str, list[File]]:
    """Return the images of each expression, by the names of their folders."""
    root = read_tree(data).unwrapped()
    by_expression: dict[str, list[File]] = {}
    for folder, files in root.by_class().items():
        key = class_key(folder)
        name = _EXPRESSIONS_BY_NOUN.get(key, key)
        if name not in EXPRESSIONS:
            hint = suggest(name, EXPRESSIONS)
            raise NoseError(f"{root.place / folder}: each folder must be named after an expression; {hint}")
        by_expression.setdefault(name, []).extend(files)

    # No action units come with the faces, so an expression that has no folder cannot be learnt.
    required = [name for name in EXPRESSIONS if name != "contemptuous"]
    missing = [name for name in required if name not in by_expression]
    if missing:
        raise NoseError(f"{root.place}: has no folder of faces that are {' or '.join(missing)}")
    return {name: by_expression[name] for name in EXPRESSIONS if name in by_expression}
