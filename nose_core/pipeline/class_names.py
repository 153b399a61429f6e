"""Which target holds the objects' classes, and what a preview calls each class."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..base.errors import NoseError
from ..base.sample import describe
from ..drawing import ShownClass
from ..targets import Kind, Targets, Value
from ..targets.columns import Path, name_of
from ..types import Classes

_CLASS_FIELDS = re.compile(r"(class_)?labels?|class(es|_ids?)?|categor(y|ies|y_ids?)")


def class_field(targets: Targets) -> Path | None:
    """Return the key of the per-object field whose name says that it holds classes, if there is one."""
    return next((key for key in targets.keys(Kind.FIELD) if _CLASS_FIELDS.fullmatch(name_of(key))), None)


@dataclass(frozen=True)
class ClassNames:
    """Gives each class of a batch one number and one name, whether its labels are numbers or text.

    Attributes:
        names: The name of each number, as far as the user gave them.
        numbers: The number of each class that the objects name by text.
    """

    names: dict[int, str]
    numbers: dict[str, int]

    @classmethod
    def of(cls, classes: Classes | None, targets: Targets) -> Self:
        """Check the user's names, and number any other text that these targets have as a class."""
        names = _by_number(classes)
        numbers = {name: number for number, name in names.items()}
        key = class_field(targets)
        labels = [label for own in targets.columns[key] for label in _as_list(own)] if key else []
        unlisted = {label for label in labels if isinstance(label, str)} - set(numbers)
        for number, name in enumerate(sorted(unlisted), start=max(names, default=-1) + 1):
            numbers[name] = number
        return cls(names, numbers)

    def shown(self, label: int | str) -> ShownClass:
        """Return the class of this number or text. A number that has no name is shown as it is."""
        if isinstance(label, str):
            return ShownClass(self.numbers[label], label)
        return ShownClass(label, self.names.get(label, str(label)))

    def of_objects(self, targets: Targets, row: int) -> list[ShownClass]:
        """Return the class of each object in this row of a batch, or none if they have no single classes."""
        key = class_field(targets)
        labels = _as_list(targets.columns[key][row]) if key else []
        labels = [
            int(label) if isinstance(label, float) and label.is_integer() else label for label in labels
        ]
        if not all(isinstance(label, int | str) for label in labels):
            return []
        return [self.shown(label) for label in labels]

    def name_of_label(self, label: Value) -> str | None:
        """Return the names that a whole image's class number, text or row of flags stands for, if known."""
        plain = _plain(label)
        if isinstance(plain, list) and len(plain) == 1:
            [plain] = plain
        if isinstance(plain, str):
            return plain
        if isinstance(plain, int):
            return self.names.get(plain)
        has_a_flag_for_each = isinstance(plain, list) and set(self.names) == set(range(len(plain)))
        if has_a_flag_for_each and all(_plain(flag) in (0, 1) for flag in plain):
            return ", ".join(self.names[number] for number, flag in enumerate(plain) if flag) or None
        return None


def _by_number(classes: Classes | None) -> dict[int, str]:
    """Return the user's names by class number. They gave a list, a dict from numbers to names, or None."""
    if classes is None:
        return {}
    if isinstance(classes, Sequence | np.ndarray) and not isinstance(classes, str):
        return {number: str(name) for number, name in enumerate(classes)}
    if isinstance(classes, Mapping) and all(isinstance(number, int | np.integer) for number in classes):
        return {int(number): str(name) for number, name in classes.items()}
    raise NoseError(
        f"classes must be a list of names, or a dict from numbers to names, not {describe(classes)}"
    )


def _plain(value: Value) -> Value:
    """Convert a tensor, an array or a NumPy scalar to Python's lists and numbers."""
    return value.tolist() if hasattr(value, "tolist") else value


def _as_list(labels: Value) -> list[Value]:
    """Return one image's labels, one for each object, as plain Python values."""
    return [_plain(label) for label in labels]
