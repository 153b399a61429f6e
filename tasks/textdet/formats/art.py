"""The JSON of ICDAR 2019's ArT and LSVT: each image's name, without its suffix, and a list of its words."""

from collections.abc import Sequence

from pydantic import TypeAdapter

from nose_core.base.errors import collect_problems
from nose_core.base.lines import read_text

from ..boxes import DONT_CARE
from .lines import MAX_CATALOGUE_BYTES
from .reader import LabelFile, Parsed, ReadOptions
from .records import Many, Polygon, Record, parse_json
from .words import ImageLabels, Word


class _Annotation(Record):
    """One word of an image."""

    points: Polygon
    transcription: str | None = None
    illegibility: bool = False

    def to_word(self) -> Word:
        """Convert the annotation to a word, which is don't-care if it is illegible or its text is ###."""
        return Word(self.points, ignore=self.illegibility or self.transcription == DONT_CARE)


_DATASET = TypeAdapter[dict[str, list[_Annotation]]](dict[str, Many[_Annotation]])


def read(files: Sequence[LabelFile], options: ReadOptions, problems: list[str]) -> Parsed:
    """Read the labels of all the images in one ArT or LSVT JSON file, the only one in `files`.

    A fault in it adds a message to `problems`.
    """
    file = files[0].file
    images = []
    with collect_problems(problems):
        dataset = parse_json(_DATASET, read_text(file, MAX_CATALOGUE_BYTES), str(file))
        for name, annotations in dataset.items():
            words = [annotation.to_word() for annotation in annotations]
            images.append(ImageLabels(f"{file}: {name[:40]}", name, words))
    return Parsed(images)
