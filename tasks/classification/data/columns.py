"""Which column of a spreadsheet holds what. Where that is in doubt, the run stops."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from nose_core.base.errors import NoseError, some_of
from nose_core.base.files import fold
from nose_core.data.images import IMAGE_SUFFIXES
from nose_core.data.splits import TRAIN, VALIDATION, names_only_a_split, split_named

from ..recipe import DataSettings

# Titles, as `_plain` spells them.
_FILE = "(file|image|img|photo)?(file)?(path|name)s?|(file|image|img|photo)(file|id|s)?"
_ID = "id(code)?"
_LABEL = "(label|class|category|target)(s|name|id)?|diagnosis|dx|species|breed"
_SPLIT, _IS_VALIDATION = "split|set|subset|partition|usage", "isval(id|idation)?"
_GROUP = (
    "(group|patient|subject|person|case|study|lesion|video|clip|sequence|session|track)(id|name|no|number)?"
)
_FLAGS = {"true": VALIDATION, "1": VALIDATION, "false": TRAIN, "0": TRAIN}


def names_an_image(cell: str) -> bool:
    return PurePosixPath(cell).suffix.lower() in IMAGE_SUFFIXES


class Columns:
    """`file`, `label`, `split` and `groups`, by their numbers. Each row has a cell for every title."""

    def __init__(
        self, path: Path, header: Sequence[str], rows: Sequence[Sequence[str]], settings: DataSettings
    ) -> None:
        self.path, self.header = path, header
        given = {
            kind: self._named(kind, title)
            for kind in ("file", "label", "split", "group")
            if (title := getattr(settings, f"{kind}_column")) is not None
        }
        free = {number for number in range(len(header)) if [number] not in given.values()}

        images = [number for number in free if names_an_image(rows[0][number])]
        files = self._titled(_FILE, images or free) or images or self._titled(_ID, free)
        self.file = self._only("file", given.get("file", files))
        # pandas and R write each row's number under no title.
        free = {number for number in free if header[number] and number != self.file}

        splits = self._titled(f"{_SPLIT}|{_IS_VALIDATION}", free) or [
            number for number in free if all(names_only_a_split(row[number]) for row in rows)
        ]
        splits = given.get("split", splits)
        self.split = self._only("split", splits) if splits else None
        self.groups = given.get("group", self._titled(_GROUP, free))

        others = sorted(free - {*splits, *self.groups})
        self.label = self._only("label", given.get("label", self._titled(_LABEL, others) or others))

    def split_of(self, row: Sequence[str]) -> str:
        """Or "", if it names none."""
        if self.split is None:
            return ""
        if self._titled(_IS_VALIDATION, [self.split]):  # as fastai has it
            return _FLAGS.get(row[self.split].lower(), "")
        return split_named(row[self.split])

    def __str__(self) -> str:
        roles = {self.file: "file", self.label: "label"} | (
            {} if self.split is None else {self.split: "split"}
        )
        roles = dict.fromkeys(self.groups, "group") | roles
        used = ", ".join(f"{self.header[number]!r} as the {roles[number]}" for number in sorted(roles))
        others = [repr(title) for number, title in enumerate(self.header) if title and number not in roles]
        return f"{self.path}: taking {used}{f', and passing over {some_of(others, 8)}' if others else ''}."

    def _titled(self, pattern: str, among: Iterable[int]) -> list[int]:
        return [number for number in sorted(among) if re.fullmatch(pattern, _plain(self.header[number]))]

    def _named(self, kind: str, name: str) -> list[int]:
        found = [
            number for number, title in enumerate(self.header) if name and fold(title) == fold(name).strip()
        ]
        if len(found) != bool(name):
            raise self._doubt(kind, f"has {len(found) or 'no'} column{'s' * bool(found)} named {name!r}")
        return found

    def _only(self, kind: str, found: Sequence[int]) -> int:
        if len(found) != 1:
            raise self._doubt(kind, f"cannot tell which column holds the {kind}")
        return found[0]

    def _doubt(self, kind: str, cause: str) -> NoseError:
        titles = some_of([repr(title) for title in self.header], 12)
        return NoseError(
            f"{self.path}: {cause}. If {titles} are no titles, add a header; "
            f"or else name one with --set data.{kind}_column=NAME"
        )


def _plain(title: str) -> str:
    return re.sub(r"[\W_]", "", fold(title))
