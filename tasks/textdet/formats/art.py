"""The JSON of ICDAR 2019's ArT and LSVT: each image's name, without its suffix, and a list of its words."""

from collections.abc import Sequence

from pydantic import TypeAdapter

from nose_core.base.errors import noting
from nose_core.base.lines import read_text

from ..boxes import DONT_CARE
from .lines import MAX_CATALOGUE_BYTES
from .reader import LabelFile, Options, Parsed
from .records import Many, Polygon, Record, validated
from .words import Listed, Word


class _Word(Record):
    points: Polygon
    transcription: str | None = None
    illegibility: bool = False


_IMAGES = TypeAdapter[dict[str, list[_Word]]](dict[str, Many[_Word]])


def read(files: Sequence[LabelFile], options: Options, problems: list[str]) -> Parsed:
    file = files[0].file
    images = []
    with noting(problems):
        for name, own in validated(_IMAGES, read_text(file, MAX_CATALOGUE_BYTES), str(file)).items():
            words = [Word(each.points, each.illegibility or each.transcription == DONT_CARE) for each in own]
            images.append(Listed(f"{file}: {name[:40]}", name, words))
    return Parsed(images)
