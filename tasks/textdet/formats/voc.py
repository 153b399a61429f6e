"""Pascal VOC's XML for one image, with the turned boxes and polygons that labelling tools add to it."""

import math
import re
from collections.abc import Sequence
from xml.etree import ElementTree

import numpy as np

from nose_core.base.errors import NoseError
from nose_core.base.files import File
from nose_core.base.lines import read_text
from nose_core.base.sample import Size

from ..boxes import DONT_CARE
from .lines import MAX_COORDINATE, MAX_POINTS, MAX_TEXT_BYTES, NUMBER
from .reader import LabelFile, Options, Parsed, read_each
from .words import Listed, Word, rectangle

_SIDES = ("xmin", "ymin", "xmax", "ymax")
_PIXEL_NUMBER = re.compile(r"\s*+0*+[1-9]\d*+\s*+")
_TO_OUTER_EDGES = np.array([(-1, -1), (0, -1), (0, 0), (-1, 0)])  # for each corner, from the top left


def read(files: Sequence[LabelFile], options: Options, problems: list[str]) -> Parsed:
    """Read a <bndbox> as VOC specifies it: the numbers of its first and last pixels, counted from 1.

    Some tools write plain coordinates instead. A 0 or a decimal point anywhere in the dataset shows that.
    """
    counts_from_1 = not options.legacy
    level_boxes: list[np.ndarray] = []

    def read_file(each: LabelFile) -> Listed:
        nonlocal counts_from_1
        root = _parse(each.file)
        words = []
        for number, item in enumerate(root.iter("object"), start=1):
            try:
                words.append(_word(item))
            except ValueError as error:
                raise NoseError(f"{each.file}: object {number}: {error}") from None
            if (box := item.find("bndbox")) is not None and _has_only_a_level_box(item):
                counts_from_1 &= all(_PIXEL_NUMBER.fullmatch(box.findtext(side) or "") for side in _SIDES)
                level_boxes.append(words[-1].points)
        return Listed(str(each.file), None, words, size=_size(root))

    images = read_each(files, read_file, problems)
    if counts_from_1:
        for corners in level_boxes:
            corners += _TO_OUTER_EDGES
    return Parsed(images)


def _parse(file: File) -> ElementTree.Element:
    text = read_text(file, MAX_TEXT_BYTES).strip()
    if "<!ENTITY" in text:
        raise NoseError(f"{file}: declares entities, which no label file needs")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise NoseError(f"{file}: not valid XML: {error}") from None
    if root.tag != "annotation":
        raise NoseError(f"{file}: not Pascal VOC, whose outermost element is <annotation>")
    return root


def _size(root: ElementTree.Element) -> Size | None:
    sides = [(root.findtext(f"size/{side}") or "").strip() for side in ("width", "height")]
    width, height = (int(side[:9]) if side.isdecimal() else 0 for side in sides)
    return Size(width, height) if width and height else None


def _word(item: ElementTree.Element) -> Word:
    name = (item.findtext("name") or "").strip()
    is_difficult = (item.findtext("difficult") or "").strip().lower() in ("1", "true")
    return Word(_points(item), name == DONT_CARE or is_difficult, category=name or None)


def _points(item: ElementTree.Element) -> np.ndarray:
    if (polygon := _polygon(item)) is not None:
        return np.array([_numbers(polygon, f"x{n}", f"y{n}") for n in range(1, len(polygon) // 2 + 1)])
    if (box := item.find("robndbox")) is not None:  # roLabelImg's
        x, y, width, height, radians = _numbers(box, "cx", "cy", "w", "h", "angle")
        return rectangle(x - width / 2, y - height / 2, width, height, radians)
    if (box := item.find("bndbox")) is not None:
        left, top, right, bottom = _numbers(box, *_SIDES)
        radians = math.radians(_degrees(item))
        return rectangle(min(left, right), min(top, bottom), abs(right - left), abs(bottom - top), radians)
    raise ValueError("it has no <bndbox>")


def _has_only_a_level_box(item: ElementTree.Element) -> bool:
    return _polygon(item) is None and item.find("robndbox") is None and not _degrees(item)


def _polygon(item: ElementTree.Element) -> ElementTree.Element | None:
    """Return Roboflow's element, if the object has one."""
    polygon = item.find("polygon")
    return polygon if polygon is not None and 6 <= len(polygon) <= 2 * MAX_POINTS else None


def _degrees(item: ElementTree.Element) -> float:
    """Return how far CVAT has turned the box."""
    rotation = item.find("attributes/attribute[name='rotation']")
    return 0.0 if rotation is None else _numbers(rotation, "value")[0]


def _numbers(element: ElementTree.Element, *tags: str) -> list[float]:
    texts = [(element.findtext(tag) or "").strip() for tag in tags]
    for tag, text in zip(tags, texts, strict=True):
        if not re.fullmatch(NUMBER, text) or abs(float(text)) > MAX_COORDINATE:
            raise ValueError(f"<{tag}> must be a number within ±{MAX_COORDINATE:,.0f}, not {text[:20]!r}")
    return list(map(float, texts))
