"""Pascal VOC's XML for one image, with the rotated boxes and polygons that labelling tools add to it."""

import math
import re
from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from nose_core.base.errors import NoseError
from nose_core.base.files import File
from nose_core.base.lines import read_text
from nose_core.base.sample import Size

from ..boxes import DONT_CARE
from .lines import MAX_COORDINATE, MAX_POINTS, MAX_TEXT_BYTES, NUMBER
from .reader import LabelFile, Parsed, ReadOptions, read_each_file
from .words import ImageLabels, Word, box_corners

_SIDES = ("xmin", "ymin", "xmax", "ymax")
_POSITIVE_INTEGER = re.compile(r"\s*+0*+[1-9]\d*+\s*+")
# What turns the numbers of a box's corner pixels into its outer corners, clockwise from the top left.
_TO_OUTER_EDGES = np.array([(-1, -1), (0, -1), (0, 0), (-1, 0)])
_MAX_SIDE_DIGITS = 9


def read(files: Sequence[LabelFile], options: ReadOptions, problems: list[str]) -> Parsed:
    """Read a Pascal VOC file for each image, adding a message to `problems` for each faulty one.

    A <bndbox> gives the numbers of its first and last pixels, counted from 1, so its left and top move out by
    a pixel. Some tools write plain coordinates instead, which a 0 or a decimal point in any box shows.
    """
    parser = _Parser()
    images = read_each_file(files, parser.read_file, problems)
    if parser.counts_from_1 and not options.legacy:
        for corners in parser.plain_boxes:
            corners += _TO_OUTER_EDGES  # In place, as the words hold these arrays.
    return Parsed(images)


class _Parser:
    """A parser of VOC's files, which collects the boxes whose meaning depends on the whole dataset.

    Attributes:
        plain_boxes: The corners of every object that has just a <bndbox>, with no rotation.
        counts_from_1: Whether all their coordinates are positive integers.
    """

    def __init__(self) -> None:
        self.plain_boxes: list[np.ndarray] = []
        self.counts_from_1 = True

    def read_file(self, label_file: LabelFile) -> ImageLabels:
        """Parse one image's XML file into a word for each <object>, and the image's size if it is stated."""
        root = _parse_xml(label_file.file)
        words = []
        for number, item in enumerate(root.iter("object"), start=1):
            try:
                words.append(self._parse_word(item))
            except ValueError as error:
                raise NoseError(f"{label_file.file}: object {number}: {error}") from None
        return ImageLabels(str(label_file.file), name=None, words=words, size=_image_size(root))

    def _parse_word(self, item: Element) -> Word:
        """Convert an <object> element to a word, which is don't-care if it is difficult or is named ###."""
        name = _text(item, "name")
        is_difficult = _text(item, "difficult").lower() in ("1", "true")
        return Word(
            self._parse_outline(item), ignore=name == DONT_CARE or is_difficult, category=name or None
        )

    def _parse_outline(self, item: Element) -> np.ndarray:
        """Return an object's points, from Roboflow's <polygon>, roLabelImg's <robndbox>, or its <bndbox>.

        An unrotated <bndbox> is also noted in `plain_boxes` and `counts_from_1`, since only the whole dataset
        shows whether its pixels are counted from 1.
        """
        polygon = item.find("polygon")
        if polygon is not None and 6 <= len(polygon) <= 2 * MAX_POINTS:
            point_numbers = range(1, len(polygon) // 2 + 1)
            return np.array([_numbers(polygon, f"x{n}", f"y{n}") for n in point_numbers])

        rotated_box = item.find("robndbox")
        if rotated_box is not None:
            x, y, width, height, radians = _numbers(rotated_box, "cx", "cy", "w", "h", "angle")
            return box_corners(x - width / 2, y - height / 2, width, height, radians)

        box = item.find("bndbox")
        if box is None:
            raise ValueError("it has no <bndbox>")
        x1, y1, x2, y2 = _numbers(box, *_SIDES)
        degrees = _cvat_rotation(item)
        corners = box_corners(min(x1, x2), min(y1, y2), abs(x2 - x1), abs(y2 - y1), math.radians(degrees))
        if not degrees:
            self.plain_boxes.append(corners)
            if not all(_POSITIVE_INTEGER.fullmatch(box.findtext(side) or "") for side in _SIDES):
                self.counts_from_1 = False
        return corners


def _parse_xml(file: File) -> Element:
    """Return the file's <annotation> element."""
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


def _image_size(root: Element) -> Size | None:
    """Return the image size in a VOC <annotation>, or None if it is missing, 0 or not in whole numbers."""
    width = _text(root, "size/width")
    height = _text(root, "size/height")
    if not (width.isdecimal() and height.isdecimal()):
        return None
    size = Size(int(width[:_MAX_SIDE_DIGITS]), int(height[:_MAX_SIDE_DIGITS]))
    return size if size.width and size.height else None


def _cvat_rotation(item: Element) -> float:
    """Return the degrees by which the labelling tool CVAT has rotated an <object>'s box, or 0."""
    rotation = item.find("attributes/attribute[name='rotation']")
    return 0.0 if rotation is None else _numbers(rotation, "value")[0]


def _numbers(element: Element, *tags: str) -> list[float]:
    """Return the numbers in these children of the element, or raise a `ValueError`."""
    numbers = []
    for tag in tags:
        text = _text(element, tag)
        if not re.fullmatch(NUMBER, text) or abs(float(text)) > MAX_COORDINATE:
            raise ValueError(f"<{tag}> must be a number within ±{MAX_COORDINATE:,.0f}, not {text[:20]!r}")
        numbers.append(float(text))
    return numbers


def _text(element: Element, path: str) -> str:
    """Return the stripped text of a child of the element, or "" if it is missing."""
    return (element.findtext(path) or "").strip()
