"""What every reader of a label format takes and returns."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from nose_core.base.errors import collect_problems
from nose_core.base.files import File, normalise_name
from nose_core.base.lines import Line

from ..boxes import IcdarProtocol
from .lines import read_box_lines
from .words import ImageLabels

_BACKUP = re.compile(r"\.txt\..*")  # The official script reads res_img_1.txt.bak too.


def suffix_of(file: File) -> str:
    """Return the file's extension in lower case, such as "txt". A backup of a text file counts as text."""
    name = normalise_name(file.full_path.name)
    return "txt" if _BACKUP.search(name) else name.rpartition(".")[2]


@dataclass(frozen=True)
class LabelFile:
    """A label file whose lines are read only once, however many readers try it."""

    file: File

    @cached_property
    def suffix(self) -> str:
        """The file's extension in lower case, such as "txt"."""
        return suffix_of(self.file)

    @cached_property
    def lines(self) -> list[Line]:
        """The lines that are not blank."""
        return read_box_lines(self.file, is_spreadsheet=self.suffix == "csv")


@dataclass(frozen=True)
class ReadOptions:
    """How to read label files, or a detector's results.

    Attributes:
        format: The name of the format, if the user chose one.
        for_training: Whether the labels are trained on, rather than scored by the official rules.
        outlines: Whether to read polygons and curves. If not, only a line's first four points count, and
            a curve's bounding box.
        legacy: Whether to read as runs of format 2 did.
        dataset_files: The dataset's other files, such as data.yaml.
        results: Whether the files are a detector's results. If so, the rest describe the ground truth.
        class_names: The ground truth's class names, by number.
        has_two_corners: Whether the ground truth gives boxes by two corners, as ICDAR 2013 does.
        has_polygons: A function that returns whether the ground truth has polygons that are not quads.
    """

    format: str | None = None
    for_training: bool = False
    outlines: bool = True
    legacy: bool = False
    dataset_files: Sequence[File] = ()
    results: bool = False
    class_names: Mapping[str, str] = field(default_factory=dict)
    has_two_corners: bool = False
    has_polygons: Callable[[], bool] = field(default=lambda: False)


@dataclass
class Parsed:
    """What a reader made of some files.

    Attributes:
        images: The labels of each file, in their order, or of all the images that a catalogue lists.
        protocol: The scoring protocol that the labels imply, or None if there is no box to tell by.
        is_certain: Whether the files have a mark of this format alone, so that no other reader counts.
        two_corners: Whether some box is given by two corners, as in ICDAR 2013.
        class_names: The class names, by number.
        warnings: Messages for the user on things that are odd, but allowed.
        question: What to ask the user, with its place, if another reader accepts the files too.
    """

    images: list[ImageLabels]
    protocol: IcdarProtocol | None = "ic15"
    is_certain: bool = False
    two_corners: bool = False
    class_names: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    question: str = ""


# A reader takes the files, the options and a list of problems, to which it adds whatever its format's
# specification does not allow. It returns None if the files are plainly of some other format.
Reader = Callable[[Sequence[LabelFile], ReadOptions, list[str]], Parsed | None]


def first_labelled_place(images: Sequence[ImageLabels]) -> str:
    """Return where the first image with a box is listed, such as its label file, to cite in a message."""
    return next((image.place for image in images if image.words), "the labels")


def read_each_file(
    files: Sequence[LabelFile], read_file: Callable[[LabelFile], ImageLabels], problems: list[str]
) -> list[ImageLabels]:
    """Apply `read_file` to each image's file. A faulty one is added to `problems`, and gives no boxes."""
    images = []
    for label_file in files:
        labels = ImageLabels(str(label_file.file), name=None, words=[], upright=False)
        with collect_problems(problems):
            labels = read_file(label_file)
        images.append(labels)
    return images
