"""LabelMe's JSON for one image, which X-AnyLabeling writes too."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import TypeAdapter

from nose_core.base.lines import read_text
from nose_core.base.sample import Size

from ..boxes import DONT_CARE
from .lines import MAX_CATALOGUE_BYTES
from .reader import LabelFile, Parsed, ReadOptions, read_each_file
from .records import Many, Points, Record, parse_json
from .words import ImageLabels, Word, box_corners


class _Shape(Record):
    """One shape that was drawn on the image."""

    label: str | None = None
    points: Points
    shape_type: str | None = None
    # X-AnyLabeling adds these.
    description: str | None = None
    difficult: bool | None = None
    score: float | None = None

    def to_word(self) -> Word:
        """Convert the shape to a word, which is don't-care if it is difficult or is labelled ###."""
        texts = [text.strip() for text in (self.label, self.description) if text]
        ignore = bool(self.difficult) or DONT_CARE in texts
        return Word(self._outline(), ignore=ignore, score=self.score, category=self.label or None)

    def _outline(self) -> np.ndarray | None:
        """Return the shape as a polygon, or None if it has no area. A circle gives the square around it."""
        points = np.array(self.points)
        shape_type = (self.shape_type or "").strip().lower()
        if len(points) == 2 and shape_type in ("rectangle", "mask"):
            left, top = points.min(axis=0)  # It may have been dragged from any corner.
            width, height = np.ptp(points, axis=0)
            return box_corners(left, top, width, height)
        if len(points) == 2 and shape_type == "circle":
            centre, on_rim = points
            radius = math.dist(centre, on_rim)
            left, top = centre - radius
            return box_corners(left, top, 2 * radius, 2 * radius)
        if len(points) > 2 and shape_type not in ("linestrip", "points"):
            return points
        return None


class _Document(Record):
    """A whole file."""

    shapes: Many[_Shape]
    imageWidth: int | None = None
    imageHeight: int | None = None


_DOCUMENT = TypeAdapter(_Document)


def read(files: Sequence[LabelFile], options: ReadOptions, problems: list[str]) -> Parsed:
    """Read a LabelMe JSON file for each image, adding a message to `problems` for each faulty one."""
    return Parsed(read_each_file(files, _read_file, problems))


def _read_file(label_file: LabelFile) -> ImageLabels:
    """Parse one image's LabelMe file into its words, and the image's size if the file states it."""
    file = label_file.file
    text = read_text(file, MAX_CATALOGUE_BYTES)  # The limit is high, as the file may hold the image too.
    document = parse_json(_DOCUMENT, text, str(file))
    size = None
    if document.imageWidth and document.imageHeight:
        size = Size(document.imageWidth, document.imageHeight)
    words = [shape.to_word() for shape in document.shapes]
    return ImageLabels(str(file), name=None, words=words, size=size)
