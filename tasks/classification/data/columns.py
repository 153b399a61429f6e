"""Where a spreadsheet's header is, and which column holds what. Where that is in doubt, the run stops."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from nose_core.base.errors import NoseError, some_of
from nose_core.base.files import fold
from nose_core.base.spreadsheets import MOST_TITLE_ROWS, Row, as_flag
from nose_core.data.groups import PARTS_OF_A_PERSON, PERSON
from nose_core.data.image_files import has_image_suffix
from nose_core.data.splits import TRAIN, VALIDATION, names_only_a_split, split_named

from ..recipe import DataSettings

# Titles, as `_plain` spells them.
_FILE = "(file|image|img|photo)?(file)?(path|name)s?|(file|image|img|photo)(file|id|s)?"
_ID = "id(code)?"
_LABEL = "(label|class|category|target)(s|name|id)?|diagnosis|dx|species|breed"
_SPLIT = "split|set|subset|partition|usage"
_IS_VALIDATION = "isval(id|idation)?"
_GROUP_KINDS = "group|patient|subject|person|case|study|lesion|video|clip|sequence|session|track"
_GROUP = f"({_GROUP_KINDS}|participant)(id|uid|name|no|nr|num|number|code)?"
_GROUP_IN_FORMAT_2 = f"({_GROUP_KINDS})(id|name|no|number)?"
_PEOPLE = ("patient", "subject", "person", "participant")
_UNLABELLED = "unlabeled"  # Roboflow's one-hot column for images of no class


def split_off_header(rows: Sequence[Row], settings: DataSettings) -> tuple[list[str], Sequence[Row]]:
    """Return the columns' titles, and the rows below them. Without a header, columns go by number."""
    top = rows[: MOST_TITLE_ROWS + 1]
    first_image = next(
        (place for place, row in enumerate(top) if any(map(has_image_suffix, row.cells))), None
    )
    wide = [place for place, row in enumerate(top[:first_image]) if sum(map(bool, row.cells)) > 1]
    titled = [place for place in wide if any(_is_file_title(cell, settings) for cell in top[place].cells)]
    if first_image is not None and not wide:
        return [str(number + 1) for number in range(len(rows[first_image].cells))], rows[first_image:]
    if not wide:
        return [], []
    labelled = [
        place for place in titled if any(re.fullmatch(_LABEL, _plain(cell)) for cell in top[place].cells)
    ]
    likeliest = (titled or wide[:1]) if first_image is None else wide
    header = (labelled or likeliest)[-1]
    return rows[header].cells, rows[header + 1 :]


class Columns:
    """The numbers of the columns that are used. Each row has a cell for every title."""

    def __init__(
        self, path: Path, header: Sequence[str], rows: Sequence[Sequence[str]], settings: DataSettings
    ) -> None:
        self.path = path
        self.header = header
        given = {
            kind: self._named(kind, title)
            for kind in ("file", "label", "split", "group")
            if (title := getattr(settings, f"{kind}_column")) is not None
        }
        free = {number for number in range(len(header)) if [number] not in given.values()}

        images = [number for number in free if has_image_suffix(rows[0][number])]
        files = self._titled(_FILE, images or free) or images or self._titled(_ID, free)
        self.file = self._only("file", given.get("file", files))
        # pandas and R write each row's number under no title.
        free = {number for number in free if header[number] and number != self.file}

        # A class may be called "person", "train" or "target".
        classes = sorted(free - set(self._titled(_IS_VALIDATION, free)))
        is_one_hot = "label" not in given and not settings.legacy and _is_one_hot(classes, rows)
        if is_one_hot:
            free -= set(classes)

        splits = self._titled(f"{_SPLIT}|{_IS_VALIDATION}", free) or [
            number for number in free if all(names_only_a_split(row[number]) for row in rows)
        ]
        splits = given.get("split", splits)
        self.split = self._only("split", splits) if splits else None
        self.groups = given.get(
            "group", self._titled(_GROUP_IN_FORMAT_2 if settings.legacy else _GROUP, free)
        )

        others = sorted(free - {*splits, *self.groups})
        labels = given.get("label", self._titled(_LABEL, others))
        if not is_one_hot:  # or else some rows set none or several, which is reported with their lines
            classes = others if not labels and len(others) > 1 and _hold_flags(others, rows) else []
        self.one_hot = classes
        self.label = None if self.one_hot else self._only("label", labels or others)

        kinds = self.group_kinds()
        if PERSON in kinds and not settings.legacy:
            self.groups = [
                n for n, kind in zip(self.groups, kinds, strict=True) if kind not in PARTS_OF_A_PERSON
            ]

    def labels_of(self, row: Sequence[str]) -> list[str]:
        """Return the row's label cell, or the titles of the one-hot columns that it sets."""
        if self.label is not None:
            return [row[self.label]]
        return [self.header[number] for number in self.one_hot if as_flag(row[number])]

    def is_marked_unlabelled(self, row: Sequence[str]) -> bool:
        return bool(self.one_hot) and [fold(label) for label in self.labels_of(row)] == [_UNLABELLED]

    def split_of(self, row: Sequence[str]) -> str:
        """Return the row's split, or "" if it names none."""
        if self.split is None:
            return ""
        if self._titled(_IS_VALIDATION, [self.split]):  # as fastai has it
            return {True: VALIDATION, False: TRAIN, None: ""}[as_flag(row[self.split])]
        return split_named(row[self.split])

    def group_kinds(self) -> list[str]:
        """Return what each group column groups by, so that "Patient No" and "patient_id" are one kind."""
        kinds = []
        for number in self.groups:
            title = _plain(self.header[number])
            kind = found[1] if (found := re.fullmatch(_GROUP, title)) else title
            kinds.append(PERSON if kind in _PEOPLE else kind)
        return kinds

    def __str__(self) -> str:
        roles = dict.fromkeys(self.groups, "group") | {self.file: "file"}
        if self.label is not None:
            roles[self.label] = "label"
        if self.split is not None:
            roles[self.split] = "split"
        used = [f"{self.header[number]!r} as the {roles[number]}" for number in sorted(roles)]
        if self.one_hot:
            used.append(
                f"{some_of([repr(self.header[number]) for number in self.one_hot], 8)} as the classes"
            )
        taken = {*roles, *self.one_hot}
        others = [repr(title) for number, title in enumerate(self.header) if title and number not in taken]
        passed_over = f", and passing over {some_of(others, 8)}" if others else ""
        return f"{self.path}: taking {', '.join(used)}{passed_over}."

    def _titled(self, pattern: str, among: Iterable[int]) -> list[int]:
        return [number for number in sorted(among) if re.fullmatch(pattern, _plain(self.header[number]))]

    def _named(self, kind: str, name: str) -> list[int]:
        if not name:
            return []
        found = [number for number, title in enumerate(self.header) if fold(title) == fold(name).strip()]
        if len(found) != 1:
            count = f"{len(found)} columns" if found else "no column"
            raise self._doubt(kind, f"has {count} named {name!r}")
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


def _is_one_hot(numbers: Sequence[int], rows: Sequence[Sequence[str]]) -> bool:
    """Return whether each row sets exactly one of these columns."""
    if len(numbers) < 2 or not _hold_flags(numbers, rows):
        return False
    return all(sum(bool(as_flag(row[number])) for number in numbers) == 1 for row in rows)


def _hold_flags(numbers: Sequence[int], rows: Sequence[Sequence[str]]) -> bool:
    return all(as_flag(row[number]) is not None for row in rows for number in numbers if row[number])


def _is_file_title(cell: str, settings: DataSettings) -> bool:
    if settings.file_column:
        return fold(cell) == fold(settings.file_column).strip()
    return bool(re.fullmatch(f"{_FILE}|{_ID}", _plain(cell)))


def _plain(title: str) -> str:
    return re.sub(r"[\W_]", "", fold(title))
