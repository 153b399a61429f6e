"""One image's labels as Pascal VOC, LabelMe and MSRA-TD500 keep them."""

import math
import re
from xml.etree import ElementTree

import numpy as np
from pydantic import TypeAdapter

from nose_core.base.errors import NoseError
from nose_core.base.files import File
from nose_core.base.lines import read_text
from nose_core.base.sample import Size

from .boxes import DONT_CARE
from .lines import (
    MAX_BOXES,
    MAX_CATALOGUE_BYTES,
    MAX_COORDINATE,
    MAX_POINTS,
    MAX_TEXT_BYTES,
    NUMBER,
    SEPARATOR,
    box_lines,
    format_of,
)
from .records import Many, Points, Record, validated
from .words import Listed, Word, rectangle

_MSRA_LINE = re.compile(rf"\s*+\d++{SEPARATOR}([01])" + rf"{SEPARATOR}({NUMBER})" * 5 + r"[\s,]*+")


def read_tool_file(file: File) -> Listed:
    listed = {"xml": _voc, "json": _labelme, "gt": _msra}[format_of(file)](file)
    if len(listed.words) > MAX_BOXES:
        raise NoseError(f"{file}: over the limit of {MAX_BOXES:,} boxes in one image")
    return listed


def _msra(file: File) -> Listed:
    words = []
    for line in box_lines(file):
        found = _MSRA_LINE.fullmatch(line.text)
        numbers = [float(number) for number in found.groups()] if found else []
        if not numbers or max(map(abs, numbers)) > MAX_COORDINATE or min(numbers[3:5]) < 0:
            raise line.error(
                "expected MSRA-TD500's index, difficulty (0 or 1), x, y, width, height and angle"
            )
        if abs(numbers[5]) > 2 * math.pi:
            raise line.error("the angle must be in radians")
        words.append(Word(rectangle(*numbers[1:]), ignore=bool(numbers[0])))
    return Listed(str(file), None, words, upright=False)


def _voc(file: File) -> Listed:
    text = read_text(file, MAX_TEXT_BYTES).strip()
    if "<!ENTITY" in text:
        raise NoseError(f"{file}: declares entities, which no label file needs")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise NoseError(f"{file}: not valid XML: {error}") from None
    if root.tag != "annotation":
        raise NoseError(f"{file}: not Pascal VOC, whose outermost element is <annotation>")
    words = []
    for number, item in enumerate(root.iter("object"), start=1):
        try:
            words.append(_voc_word(item))
        except ValueError as error:
            raise NoseError(f"{file}: object {number}: {error}") from None
    sides = [(root.findtext(f"size/{side}") or "").strip() for side in ("width", "height")]
    width, height = (int(side[:9]) if side.isdecimal() else 0 for side in sides)
    return Listed(str(file), None, words, size=Size(width, height) if width and height else None)


def _voc_word(item: ElementTree.Element) -> Word:
    def numbers(element: ElementTree.Element, *tags: str) -> list[float]:
        texts = [(element.findtext(tag) or "").strip() for tag in tags]
        for tag, text in zip(tags, texts, strict=True):
            if not re.fullmatch(NUMBER, text) or abs(float(text)) > MAX_COORDINATE:
                raise ValueError(f"<{tag}> must be a number within ±{MAX_COORDINATE:,.0f}, not {text[:20]!r}")
        return list(map(float, texts))

    if (polygon := item.find("polygon")) is not None and 6 <= len(polygon) <= 2 * MAX_POINTS:  # Roboflow's
        points = np.array([numbers(polygon, f"x{n}", f"y{n}") for n in range(1, len(polygon) // 2 + 1)])
    elif (box := item.find("robndbox")) is not None:  # roLabelImg's
        x, y, width, height, radians = numbers(box, "cx", "cy", "w", "h", "angle")
        points = rectangle(x - width / 2, y - height / 2, width, height, radians)
    elif (box := item.find("bndbox")) is not None:
        left, top, right, bottom = numbers(box, "xmin", "ymin", "xmax", "ymax")
        rotation = item.find("attributes/attribute[name='rotation']")  # CVAT's
        [degrees] = [0.0] if rotation is None else numbers(rotation, "value")
        points = rectangle(
            min(left, right), min(top, bottom), abs(right - left), abs(bottom - top), math.radians(degrees)
        )
    else:
        raise ValueError("it has no <bndbox>")
    name, difficult = ((item.findtext(tag) or "").strip() for tag in ("name", "difficult"))
    return Word(points, name == DONT_CARE or difficult.lower() in ("1", "true"), category=name or None)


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


def _labelme(file: File) -> Listed:
    page = validated(_LABELME, read_text(file, MAX_CATALOGUE_BYTES), str(file))  # it may hold the image too
    size = Size(page.imageWidth, page.imageHeight) if page.imageWidth and page.imageHeight else None
    return Listed(str(file), None, [shape.word() for shape in page.shapes], size=size)
