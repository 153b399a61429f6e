"""LabelMe's JSON for one image, which X-AnyLabeling writes too."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import TypeAdapter

from nose_core.base.lines import read_text
from nose_core.base.sample import Size

from ..boxes import DONT_CARE
from .lines import MAX_CATALOGUE_BYTES
from .reader import LabelFile, Options, Parsed, read_each
from .records import Many, Points, Record, validated
from .words import Listed, Word, rectangle


class _Shape(Record):
    label: str | None = None
    points: Points
    shape_type: str | None = None
    # X-AnyLabeling adds these.
    description: str | None = None
    difficult: bool | None = None
    score: float | None = None

    def word(self) -> Word:
        ignore = bool(self.difficult) or DONT_CARE in (
            (self.label or "").strip(),
            (self.description or "").strip(),
        )
        return Word(self._outline(), ignore, self.score, self.label or None)

    def _outline(self) -> np.ndarray | None:
        points, kind = np.array(self.points), (self.shape_type or "").strip().lower()
        if len(points) == 2 and kind in ("rectangle", "mask"):  # from either corner
            return rectangle(*points.min(axis=0), *np.ptp(points, axis=0))
        if len(points) == 2 and kind == "circle":
            (x, y), radius = points[0], math.dist(*points)
            return rectangle(x - radius, y - radius, 2 * radius, 2 * radius)
        return points if len(points) > 2 and kind not in ("linestrip", "points") else None


class _LabelMe(Record):
    shapes: Many[_Shape]
    imageWidth: int | None = None
    imageHeight: int | None = None


_LABELME = TypeAdapter(_LabelMe)


def read(files: Sequence[LabelFile], options: Options, problems: list[str]) -> Parsed:
    return Parsed(read_each(files, _read_file, problems))


def _read_file(each: LabelFile) -> Listed:
    file = each.file
    page = validated(_LABELME, read_text(file, MAX_CATALOGUE_BYTES), str(file))  # it may hold the image too
    size = Size(page.imageWidth, page.imageHeight) if page.imageWidth and page.imageHeight else None
    return Listed(str(file), None, [shape.word() for shape in page.shapes], size=size)
