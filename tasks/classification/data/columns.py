"""Finding a spreadsheet's header, and which column holds what. Where that is in doubt, the run stops."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from nose_core.base.errors import NoseError, join_first_few
from nose_core.base.files import normalise_name
from nose_core.base.spreadsheets import MAX_TITLE_ROWS, Row, as_flag
from nose_core.data.groups import PARTS_OF_A_PERSON, PERSON
from nose_core.data.image_files import has_image_suffix
from nose_core.data.splits import TRAIN, VALIDATION, names_only_a_split, split_named

from ..recipe import DataSettings

# Patterns for the columns' titles, as `_normalise_title` spells them.
_FILE_TITLE = "(file|image|img|photo)?(file)?(path|name)s?|(file|image|img|photo)(file|id|s)?"
_ID_TITLE = "id(code)?"
_LABEL_TITLE = "(label|class|category|target)(s|name|id)?|diagnosis|dx|species|breed"
_SPLIT_TITLE = "split|set|subset|partition|usage"
_IS_VALIDATION_TITLE = "isval(id|idation)?"  # fastai's column of flags
_GROUP_KINDS = "group|patient|subject|person|case|study|lesion|video|clip|sequence|session|track"
_GROUP_TITLE = f"({_GROUP_KINDS}|participant)(id|uid|name|no|nr|num|number|code)?"
_LEGACY_GROUP_TITLE = f"({_GROUP_KINDS})(id|name|no|number)?"  # for run folders of format 2

_WORDS_FOR_A_PERSON = ("patient", "subject", "person", "participant")
_UNLABELLED_TITLE = "unlabeled"  # Roboflow's one-hot column for images of no class
_MAX_TITLES_LOGGED = 8
_MAX_TITLES_IN_AN_ERROR = 12


def split_off_header(rows: Sequence[Row], settings: DataSettings) -> tuple[list[str], Sequence[Row]]:
    """Return the columns' titles, and the rows below them. Without a header, the titles are 1, 2, 3...

    Both lists are empty if the top rows hold neither a header nor an image's file name.
    """
    top_rows = rows[: MAX_TITLE_ROWS + 1]
    first_image_row = _first_row_with_an_image(top_rows)
    # A header lies above the first image, and has several cells. So may a title or a note above it.
    candidates = [index for index, row in enumerate(top_rows[:first_image_row]) if _filled_cells(row) > 1]
    if not candidates:
        if first_image_row is None:
            return [], []
        width = len(rows[first_image_row].cells)
        return [str(number) for number in range(1, width + 1)], rows[first_image_row:]

    with_file_title = [index for index in candidates if _has_file_title(rows[index], settings)]
    with_both_titles = [index for index in with_file_title if _has_title(rows[index], _LABEL_TITLE)]
    if with_both_titles:
        header = with_both_titles[-1]
    elif first_image_row is not None:
        header = candidates[-1]
    elif with_file_title:
        header = with_file_title[-1]
    else:
        header = candidates[0]
    return rows[header].cells, rows[header + 1 :]


def _first_row_with_an_image(rows: Sequence[Row]) -> int | None:
    """Return the index of the first row in which a cell names an image file, or None."""
    for index, row in enumerate(rows):
        if any(has_image_suffix(cell) for cell in row.cells):
            return index
    return None


def _filled_cells(row: Row) -> int:
    """Count the row's cells that are not empty."""
    return len([cell for cell in row.cells if cell])


def _has_title(row: Row, pattern: str) -> bool:
    """Return whether any cell of the row is a column title that matches this regular expression."""
    return any(_title_matches(cell, pattern) for cell in row.cells)


def _has_file_title(row: Row, settings: DataSettings) -> bool:
    """Return whether the row holds the title of the column of image files, and so may be the header."""
    if settings.file_column:
        return any(_is_same_title(cell, settings.file_column) for cell in row.cells)
    return _has_title(row, f"{_FILE_TITLE}|{_ID_TITLE}")


@dataclass(frozen=True)
class Columns:
    """The indices of the columns that a spreadsheet is read by."""

    header: Sequence[str]
    file: int
    label: int | None  # None if the labels are one-hot
    one_hot: list[int]  # a column for each class; empty if there is a label column
    split: int | None
    groups: list[int]

    def labels_of(self, row: Sequence[str]) -> list[str]:
        """Return a row's labels: its cell in the label column, or the titles of its true one-hot columns."""
        if self.label is not None:
            return [row[self.label]]
        return [self.header[column] for column in self.one_hot if as_flag(row[column])]

    def is_marked_unlabelled(self, row: Sequence[str]) -> bool:
        """Return whether the only one-hot column that the row sets is the one for images of no class."""
        if not self.one_hot:
            return False
        return [normalise_name(label) for label in self.labels_of(row)] == [_UNLABELLED_TITLE]

    def split_of(self, row: Sequence[str]) -> str:
        """Return the split that a row belongs to (training, validation or test), or "" if it names none.

        The split column holds either the splits' names or, as in fastai's `is_valid`, a flag for validation.
        """
        if self.split is None:
            return ""
        cell = row[self.split]
        if not _title_matches(self.header[self.split], _IS_VALIDATION_TITLE):
            return split_named(cell)
        is_validation = as_flag(cell)
        if is_validation is None:
            return ""
        return VALIDATION if is_validation else TRAIN

    def group_kinds(self) -> list[str]:
        """Return what each group column groups the images by, such as "person" or "video"."""
        return [_group_kind(self.header[column]) for column in self.groups]

    def describe(self) -> str:
        """Say which column is used for what, and which are not used."""
        roles = dict.fromkeys(self.groups, "group")
        roles[self.file] = "file"
        if self.label is not None:
            roles[self.label] = "label"
        if self.split is not None:
            roles[self.split] = "split"
        uses = [f"{self.header[column]!r} as the {roles[column]}" for column in sorted(roles)]
        if self.one_hot:
            class_titles = [repr(self.header[column]) for column in self.one_hot]
            uses.append(f"{join_first_few(class_titles, _MAX_TITLES_LOGGED)} as the classes")
        description = f"taking {', '.join(uses)}"

        used = {*roles, *self.one_hot}
        unused = [repr(title) for column, title in enumerate(self.header) if title and column not in used]
        if unused:
            description += f", and passing over {join_first_few(unused, _MAX_TITLES_LOGGED)}"
        return description


class ColumnFinder:
    """The search for a spreadsheet's columns. Each row must have a cell for every title.

    A column that the settings name has that role. The other roles are filled one after another, each from
    the columns that are still free.
    """

    def __init__(
        self, path: Path, header: Sequence[str], rows: Sequence[Sequence[str]], settings: DataSettings
    ) -> None:
        """Look up the columns whose roles the settings give, and mark all the others as free.

        Args:
            path: The CSV file, to name in errors.
            header: The columns' titles.
            rows: The cells of each row below the header.
            settings: The data settings, which may give the title of the file, label, split or group column.
        """
        self._path = path
        self._header = header
        self._rows = rows
        self._legacy = settings.legacy

        titles = {
            "file": settings.file_column,
            "label": settings.label_column,
            "split": settings.split_column,
            "group": settings.group_column,
        }
        # A role's list is empty if the settings say that no column has that role.
        self._named: dict[str, list[int]] = {}
        self._free = set(range(len(header)))
        for role, title in titles.items():
            if title is not None:
                self._named[role] = self._look_up(role, title)
                self._free -= set(self._named[role])

    def find(self) -> Columns:
        """Work out which columns hold the image file, the label, the split and the groups (such as patients).

        Each step claims columns from `_free`, which holds the indices of those that have no role yet. Raise
        `NoseError` if a role is in doubt.
        """
        file = self._take_file()
        # pandas and R write each row's number under no title.
        self._free = {column for column in self._free if self._header[column]}
        # One-hot columns go before the rest, since a class may be called "person", "train" or "target".
        one_hot = self._take_one_hot()
        split = self._take_split()
        groups = self._take_groups()

        label = None
        if not one_hot:
            remaining = sorted(self._free)
            labels = self._named.get("label", self._with_title(_LABEL_TITLE, remaining))
            if not labels and len(remaining) > 1 and _hold_only_flags(remaining, self._rows):
                # Some rows set none or several of these, which is reported later with their lines.
                one_hot = remaining
            else:
                label = self._only("label", labels or remaining)
        return Columns(self._header, file=file, label=label, one_hot=one_hot, split=split, groups=groups)

    def _take_file(self) -> int:
        """Return the index of the column of image files, and remove it from the free (unassigned) columns.

        Unless the settings name it, it is known by its title or by an image's suffix in the first row.
        """
        if "file" in self._named:
            return self._only("file", self._named["file"])
        first_row = self._rows[0]
        with_images = [column for column in self._free if has_image_suffix(first_row[column])]
        if with_images:
            candidates = self._with_title(_FILE_TITLE, with_images) or with_images
        else:
            candidates = self._with_title(_FILE_TITLE, self._free) or self._with_title(_ID_TITLE, self._free)
        column = self._only("file", candidates)
        self._free.remove(column)
        return column

    def _take_one_hot(self) -> list[int]:
        """Claim and return the indices of the one-hot label columns, or an empty list if there are none.

        They are all the free (unassigned) columns but a validation flag, if every row sets exactly one of
        them. `_named` holds the roles that the settings give; runs of older formats never look for one-hot
        labels here.
        """
        if "label" in self._named or self._legacy:
            return []
        validation_flags = self._with_title(_IS_VALIDATION_TITLE, self._free)
        columns = sorted(self._free - set(validation_flags))
        if not _is_one_hot(columns, self._rows):
            return []
        self._free -= set(columns)
        return columns

    def _take_split(self) -> int | None:
        """Return the index of the column that says train, val or test, or None, and mark it as taken.

        Unless the settings name it, it is the free (unassigned) column that has such a title, or that holds
        only names of splits.
        """
        if "split" in self._named:
            candidates = self._named["split"]
        else:
            candidates = self._with_title(f"{_SPLIT_TITLE}|{_IS_VALIDATION_TITLE}", self._free)
            if not candidates:
                candidates = [column for column in self._free if self._holds_only_splits(column)]
        if not candidates:
            return None
        column = self._only("split", candidates)
        self._free.discard(column)
        return column

    def _take_groups(self) -> list[int]:
        """Claim the columns that group images, such as by patient or video, and return the indices to use.

        A group's images stay on one side of a split. Unless the settings name the column, they are found by
        title among the free (unassigned) columns. Runs of older formats (`_legacy`) keep their own rules.
        """
        pattern = _LEGACY_GROUP_TITLE if self._legacy else _GROUP_TITLE
        columns = self._named.get("group", self._with_title(pattern, self._free))
        self._free -= set(columns)

        kinds = {column: _group_kind(self._header[column]) for column in columns}
        if self._legacy or PERSON not in kinds.values():
            return columns
        # Sessions and the like are often numbered afresh for each person, and would join different people.
        return [column for column in columns if kinds[column] not in PARTS_OF_A_PERSON]

    def _holds_only_splits(self, column: int) -> bool:
        """Return whether every cell of this column is the name of a split, such as "train" or "test"."""
        return all(names_only_a_split(row[column]) for row in self._rows)

    def _with_title(self, pattern: str, columns: Iterable[int]) -> list[int]:
        """Return those of the column indices whose titles match a regular expression, from left to right."""
        return [column for column in sorted(columns) if _title_matches(self._header[column], pattern)]

    def _look_up(self, role: str, wanted: str) -> list[int]:
        """Return the index of the column titled `wanted` in a list, which is empty if `wanted` is "".

        Raise `NoseError` unless exactly one column has that title. `role`, such as "label", is for the
        message.
        """
        if not wanted:
            return []
        columns = [column for column, title in enumerate(self._header) if _is_same_title(title, wanted)]
        if len(columns) != 1:
            count = f"{len(columns)} columns" if columns else "no column"
            raise self._error(role, f"has {count} named {wanted!r}")
        return columns

    def _only(self, role: str, candidates: Sequence[int]) -> int:
        """Return the one candidate column for a role such as "label". Raise an error for none or several."""
        if len(candidates) != 1:
            raise self._error(role, f"cannot tell which column holds the {role}")
        return candidates[0]

    def _error(self, role: str, cause: str) -> NoseError:
        """Build an error that gives the cause, and says how to name the column for a role such as "label"."""
        titles = join_first_few([repr(title) for title in self._header], _MAX_TITLES_IN_AN_ERROR)
        return NoseError(
            f"{self._path}: {cause}. If {titles} are no titles, add a header; "
            f"or else name one with --set data.{role}_column=NAME"
        )


def _is_one_hot(columns: Sequence[int], rows: Sequence[Sequence[str]]) -> bool:
    """Return whether these are two or more columns of flags, exactly one of which is true in each row."""
    if len(columns) < 2 or not _hold_only_flags(columns, rows):
        return False
    for row in rows:
        set_columns = [column for column in columns if as_flag(row[column])]
        if len(set_columns) != 1:
            return False
    return True


def _hold_only_flags(columns: Sequence[int], rows: Sequence[Sequence[str]]) -> bool:
    """Return whether every cell of these columns is empty, or is a flag such as 1 or "false"."""
    for row in rows:
        for column in columns:
            if row[column] and as_flag(row[column]) is None:
                return False
    return True


def _group_kind(title: str) -> str:
    """Return what a column groups by, so that "Patient No" and "subject_id" are both `PERSON`."""
    kind = _normalise_title(title)
    match = re.fullmatch(_GROUP_TITLE, kind)
    if match:
        kind = match[1]
    return PERSON if kind in _WORDS_FOR_A_PERSON else kind


def _is_same_title(title: str, setting: str) -> bool:
    """Return whether a column's title is the one that a setting gives, whatever the letter case."""
    return normalise_name(title) == normalise_name(setting).strip()


def _title_matches(title: str, pattern: str) -> bool:
    """Return whether a title's letters and digits, in lower case, match a regular expression in full."""
    return re.fullmatch(pattern, _normalise_title(title)) is not None


def _normalise_title(title: str) -> str:
    """Fold the title's case, and keep only its letters and digits."""
    return re.sub(r"[\W_]", "", normalise_name(title))
