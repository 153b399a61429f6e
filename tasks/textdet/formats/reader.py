"""What every reader of a label format takes and returns."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from nose_core.base.errors import noting
from nose_core.base.files import File, fold
from nose_core.base.lines import Line

from ..boxes import Protocol
from .lines import box_lines
from .words import Listed

_BACKUP = re.compile(r"\.txt\..*")  # the official script reads res_img_1.txt.bak too


@dataclass(frozen=True)
class LabelFile:
    file: File

    @cached_property
    def suffix(self) -> str:
        """Return the file's extension, such as "txt". A backup copy counts as text."""
        name = fold(self.file.place.name)
        return "txt" if _BACKUP.search(name) else name.rpartition(".")[2]

    @cached_property
    def lines(self) -> list[Line]:
        """Read the lines that are not blank, once, however many readers try the file."""
        return box_lines(self.file, from_a_spreadsheet=self.suffix == "csv")


@dataclass(frozen=True)
class Options:
    format: str | None = None  # the user's choice
    for_training: bool = False
    outlines: bool = True  # or else only a line's first four points count, and a curve's box
    legacy: bool = False  # read as runs of format 2 did
    beside: Sequence[File] = ()  # the dataset's other files, such as data.yaml
    # The rest are for a detector's results, and say what the labels are like.
    results: bool = False
    class_names: Mapping[str, str] = field(default_factory=dict)
    has_two_corners: bool = False
    has_polygons: Callable[[], bool] = bool


@dataclass
class Parsed:
    images: list[Listed]  # one for each file, in their order, or all that a catalogue lists
    protocol: Protocol | None = "ic15"  # None if there is no box to tell by
    is_certain: bool = False  # the files have a mark of this format alone, so no other reader counts
    two_corners: bool = False  # as in ICDAR 2013
    class_names: Mapping[str, str] = field(default_factory=dict)  # by number
    warnings: Sequence[str] = ()
    doubt: str = ""  # what to ask, with its place, if another reader accepts the files too


# It adds what its format's specification does not allow to the problems, or returns None if the files are
# plainly of some other format.
Reader = Callable[[Sequence[LabelFile], Options, list[str]], Parsed | None]


def first_labelled(images: Sequence[Listed]) -> str:
    """Return the place of the first image with a box, for a message about them all."""
    return next((image.place for image in images if image.words), "the labels")


def read_each(
    files: Sequence[LabelFile], read: Callable[[LabelFile], Listed], problems: list[str]
) -> list[Listed]:
    """Read a file for each image. One with a fault gives no boxes."""
    images = []
    for each in files:
        listed = Listed(str(each.file), None, [], upright=False)
        with noting(problems):
            listed = read(each)
        images.append(listed)
    return images
