"""PaddleOCR's label files: a line for each image, with its path and then its boxes as JSON."""

import re
from collections.abc import Sequence

from pydantic import TypeAdapter

from nose_core.base.errors import MAX_LISTED_PROBLEMS, collect_problems
from nose_core.base.lines import Line, read_lines

from ..boxes import DONT_CARE
from .lines import MAX_CATALOGUE_BYTES
from .reader import LabelFile, Parsed, ReadOptions
from .records import Many, Polygon, Record, parse_json
from .words import ImageLabels, Word

_START_OF_BOXES = re.compile(r'\s"?\[\s*+[{\[\]]')
_DONT_CARE_MARKS = (DONT_CARE, "*")


class _Box(Record):
    """One labelled or detected word."""

    points: Polygon
    transcription: str | None = None
    score: float | None = None

    def to_word(self) -> Word:
        """Convert the box to a word, which is don't-care if its text is ### or *."""
        text = (self.transcription or "").strip()
        return Word(self.points, ignore=text in _DONT_CARE_MARKS, score=self.score)


_BOXES = TypeAdapter[list[_Box]](Many[_Box])
_POLYGONS = TypeAdapter[list[Polygon]](Many[Polygon])


def read(files: Sequence[LabelFile], options: ReadOptions, problems: list[str]) -> Parsed:
    """Read the labels of all the images in one PaddleOCR file, the only one in `files`.

    Each faulty line adds a message to `problems`, until there are more than would be shown.
    """
    images = []
    with collect_problems(problems):
        for line in read_lines(files[0].file, MAX_CATALOGUE_BYTES):
            with collect_problems(problems):
                images.append(_parse_line(line))
            if len(problems) > MAX_LISTED_PROBLEMS:
                break
    return Parsed(images)


def _parse_line(line: Line) -> ImageLabels:
    """Parse one line, an image's path and then its boxes as JSON, into that image's labels."""
    match = _START_OF_BOXES.search(line.text)
    if not match:
        raise line.error('expected an image, a tab, and [{"transcription": ..., "points": ...}, ...]')
    name = _unquote(line.text[: match.start()].strip())
    boxes = _unquote(line.text[match.start() :].strip())
    return ImageLabels(line.location, name, _parse_words(boxes, f"{line.location}, in the boxes"))


def _parse_words(text: str, place: str) -> list[Word]:
    """Parse a JSON list of boxes, or of bare polygons as in the det_results.txt of PaddleOCR's detector.

    `place` is the location of `text` in its file, for error messages.
    """
    is_list_of_lists = text[1:].lstrip().startswith("[")
    if is_list_of_lists:
        return [Word(points) for points in parse_json(_POLYGONS, text, place)]
    return [box.to_word() for box in parse_json(_BOXES, text, place)]


def _unquote(cell: str) -> str:
    """Undo the quoting of spreadsheets and pandas."""
    if cell.startswith('"') and cell.endswith('"'):
        return cell[1:-1].replace('""', '"')
    return cell
