"""Aligned faces, labelled by age group or by expression."""

import re
from bisect import bisect_right
from pathlib import Path

from nose_core.base.errors import NoseError, raise_problems, suggest
from nose_core.base.files import File
from nose_core.data.class_folders import class_key, read_tree
from nose_core.data.image_files import images_in
from nose_core.data.labelled import Labelled
from nose_core.data.left_out import leave_out
from nose_core.data.ranges import with_range
from nose_core.data.settings import ImageSettings

from ..data.aligned import read_classes
from .conditions import AGE_GROUPS, EXPRESSIONS, Attribute

_OLDEST = 125
_NOUNS = {
    "anger": "angry",
    "contempt": "contemptuous",
    "disgust": "disgusted",
    "fear": "fearful",
    "happiness": "happy",
    "sadness": "sad",
    "surprise": "surprised",
}


def open_faces(data: Path, attribute: Attribute, settings: ImageSettings) -> tuple[Labelled, ImageSettings]:
    by_class = _by_age(data) if attribute == "age" else _by_expression(data)
    settings = with_range(settings, [file for files in by_class.values() for file in files])
    return read_classes(data, by_class, settings), settings


def _by_age(data: Path) -> dict[str, list[File]]:
    groups: list[list[File]] = [[] for _ in range(1 + len(AGE_GROUPS))]
    problems = []
    for file in images_in(data):
        if (found := re.match(r"\s*([0-9]{1,3})_", file.place.name)) and int(found[1]) <= _OLDEST:
            groups[bisect_right(list(AGE_GROUPS.values()), int(found[1]))].append(file)
        else:
            problems.append(f"{file}: its name must start with the age and an underscore, as in 34_anna.jpg")
    raise_problems(problems)
    leave_out(groups[0], "face(s) of children under 10")
    by_group = dict(zip(AGE_GROUPS, groups[1:], strict=True))
    if empty := [name for name, files in by_group.items() if not files]:
        raise NoseError(f"{data}: every age group needs faces, but none is aged {' or '.join(empty)}")
    return by_group


def _by_expression(data: Path) -> dict[str, list[File]]:
    root = read_tree(data).unwrapped()
    by_expression: dict[str, list[File]] = {}
    for folder, files in root.by_class().items():
        name = _NOUNS.get(class_key(folder), class_key(folder))
        if name not in EXPRESSIONS:
            raise NoseError(
                f"{root.place / folder}: each folder must be named after an expression; "
                + suggest(name, EXPRESSIONS)
            )
        by_expression.setdefault(name, []).extend(files)
    # No action units come with the faces, so an expression that has no folder cannot be learnt.
    if missing := [name for name in EXPRESSIONS if name not in (*by_expression, "contemptuous")]:
        raise NoseError(f"{root.place}: has no folder of faces that are {' or '.join(missing)}")
    return {name: by_expression[name] for name in EXPRESSIONS if name in by_expression}
