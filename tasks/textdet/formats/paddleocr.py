"""PaddleOCR's label files: a line for each image, with its path and then its boxes as JSON."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter

from nose_core.base.errors import MOST_LISTED, noting
from nose_core.base.lines import Line, read_lines

from ..boxes import DONT_CARE
from .lines import MAX_CATALOGUE_BYTES
from .reader import LabelFile, Options, Parsed
from .records import Many, Polygon, Record, validated
from .words import Listed, Word

_START_OF_BOXES = re.compile(r'\s"?\[\s*+[{\[\]]')


class _Box(Record):
    points: Polygon
    transcription: str | None = None
    score: float | None = None


_BOXES = TypeAdapter[list[_Box]](Many[_Box])
_POLYGONS = TypeAdapter[list[Any]](Many[Polygon])


def read(files: Sequence[LabelFile], options: Options, problems: list[str]) -> Parsed:
    images = []
    with noting(problems):
        for line in read_lines(files[0].file, MAX_CATALOGUE_BYTES):
            with noting(problems):
                images.append(_read_line(line))
            if len(problems) > MOST_LISTED:
                break
    return Parsed(images)


def _read_line(line: Line) -> Listed:
    if not (found := _START_OF_BOXES.search(line.text)):
        raise line.error('expected an image, a tab, and [{"transcription": ..., "points": ...}, ...]')
    name = _unquoted(line.text[: found.start()].strip())
    boxes = _unquoted(line.text[found.start() :].strip())
    return Listed(line.place, name, _words(boxes, f"{line.place}, in the boxes"))


def _words(text: str, place: str) -> list[Word]:
    if text[1:].lstrip().startswith("["):  # bare polygons, as in its detector's det_results.txt
        return [Word(points) for points in validated(_POLYGONS, text, place)]
    return [
        Word(box.points, (box.transcription or "").strip() in (DONT_CARE, "*"), box.score)
        for box in validated(_BOXES, text, place)
    ]


def _unquoted(cell: str) -> str:
    """Undo the quoting of spreadsheets and pandas."""
    return cell[1:-1].replace('""', '"') if cell.startswith('"') and cell.endswith('"') else cell
