"""Which column of a spreadsheet holds what. Where that is in doubt, the run stops."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from nose_core.base.errors import NoseError, some_of
from nose_core.base.files import fold
from nose_core.data.images import IMAGE_SUFFIXES

from ..recipe import DataSettings

# As `_plain` spells them. Of the file's, an earlier one wins.
_FILE = "(file|image|img|photo)?(file)?(path|name)|(file|image|img|photo)(file|id)?", "id(code)?"
_LABEL = "(label|class|category|target)(s|name|id)?|y|diagnosis|dx|species|breed"
_SPLIT = "split|set|subset|partition|usage"
_GROUP = "(group|patient|subject|person|case|study|lesion|video|clip|sequence|session|track)(id|name)?"


class Columns(NamedTuple):
    file: int
    label: int
    split: int | None
    groups: list[int]


def names_an_image(cell: str) -> bool:
    return PurePosixPath(cell).suffix.lower() in IMAGE_SUFFIXES


def find_columns(
    path: Path, header: Sequence[str], first_row: Sequence[str], settings: DataSettings
) -> Columns:
    def named(kind: str, name: str) -> list[int]:
        found = [number for number, title in enumerate(header) if name and fold(title) == fold(name).strip()]
        if len(found) != bool(name):
            raise doubt(kind, f"has {len(found) or 'no'} column{'s' * bool(found)} named {name!r}")
        return found

    def doubt(kind: str, cause: str) -> NoseError:
        titles = some_of([repr(title) for title in header], 12)
        return NoseError(f"{path}: {cause}; name one of {titles} with --set data.{kind}_column=NAME")

    def like(pattern: str, among: Iterable[int]) -> list[int]:
        return [number for number in among if re.fullmatch(pattern, _plain(header[number]))]

    def only(kind: str, found: Sequence[int]) -> int:
        if len(found) != 1:
            raise doubt(kind, f"cannot tell which column holds the {kind}")
        free.difference_update(found)
        return found[0]

    given = {
        kind: named(kind, name)
        for kind in ("file", "label", "split", "group")
        if (name := getattr(settings, f"{kind}_column")) is not None
    }
    # pandas and R write each row's number under no title.
    free = {n for n, title in enumerate(header) if title and [n] not in given.values()}
    images = [number for number in free if number < len(first_row) and names_an_image(first_row[number])]
    by_title = next(filter(None, (like(pattern, images or free) for pattern in _FILE)), images)
    file = only("file", given.get("file", by_title))
    splits, groups = given.get("split", like(_SPLIT, free)), given.get("group", like(_GROUP, free))
    split = only("split", splits) if splits else None
    others = [number for number in free if number not in groups]
    return Columns(file, only("label", given.get("label", like(_LABEL, others) or others)), split, groups)


def _plain(title: str) -> str:
    return re.sub(r"[\W_]", "", fold(title))
