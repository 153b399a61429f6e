"""DOTA's lines: four corners, a category and perhaps a difficulty."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from nose_core.base.lines import Line

from ..boxes import DONT_CARE
from .lines import NUMBER, QUAD_COORDINATES, SEPARATOR, numbers_pattern, parse_corners
from .reader import LabelFile, Parsed, ReadOptions, first_labelled_place, read_each_file
from .words import ImageLabels, Word

_HEADER = re.compile(r"\s*+(?:imagesource|gsd|acquisition dates):", re.IGNORECASE)
_WITH_DIFFICULTY = re.compile(
    rf"\s*+{numbers_pattern(QUAD_COORDINATES)}{SEPARATOR}"
    rf"(?P<category>[^,\t]*[^,\s]){SEPARATOR}(?P<difficulty>[012])\s*+"
)
_WITHOUT_DIFFICULTY = re.compile(r"\s*+" + f"({NUMBER}) ++" * QUAD_COORDINATES + r"(?P<category>\S++)\s*+")
_STARTS_WITH_NUMBER = re.compile(rf"{NUMBER}(?:\s|$)")


def read(files: Sequence[LabelFile], options: ReadOptions, problems: list[str]) -> Parsed | None:
    """Read a DOTA label file for each image, adding a message to `problems` for each faulty one.

    Return None if the lines have no category names, and so are of another format. ICDAR's lines look alike,
    so the result says whether it is certain, and what to ask the user if both formats fit.
    """
    parser = _Parser()
    images = read_each_file(files, parser.read_file, problems)
    if not (parser.saw_header or _has_category_names(images) or options.format == "dota"):
        return None
    # DOTA itself has no commas, and after them "word,1" may well be ICDAR's text.
    is_certain = parser.saw_header or (parser.all_have_difficulty and not parser.saw_comma)
    question = f"{first_labelled_place(images)}: is the word after the corners a category, or the text?"
    return Parsed(images, is_certain=is_certain, question=question)


@dataclass
class _Parser:
    """A parser of DOTA's files, which notes the signs that tell them from ICDAR's."""

    saw_header: bool = False
    saw_comma: bool = False
    all_have_difficulty: bool = True

    def read_file(self, label_file: LabelFile) -> ImageLabels:
        """Parse one image's label file, and note whether it has DOTA's header lines or any comma."""
        words = []
        for line in label_file.lines:
            if "," in line.text:
                self.saw_comma = True
            if _HEADER.match(line.text):
                self.saw_header = True
            else:
                words.append(self._parse_word(line))
        return ImageLabels(str(label_file.file), name=None, words=words, upright=False)

    def _parse_word(self, line: Line) -> Word:
        """Parse four corners, a category and perhaps a difficulty. A difficult word is don't-care."""
        if match := _WITH_DIFFICULTY.fullmatch(line.text):
            is_difficult = match["difficulty"] != "0"
        elif match := _WITHOUT_DIFFICULTY.fullmatch(line.text):
            is_difficult = False
            self.all_have_difficulty = False
        else:
            raise line.error("expected DOTA's x1 y1 x2 y2 x3 y3 x4 y4 category difficulty")
        corners = parse_corners(line, match.groups()[:QUAD_COORDINATES])
        return Word(corners, ignore=is_difficult, category=match["category"])


def _has_category_names(images: Sequence[ImageLabels]) -> bool:
    """Return whether the field after the corners, which was parsed as a category, can really be one.

    It cannot if any is ###, as in ICDAR's texts, or if all are numbers, as in YOLO's lines or polygons.
    """
    categories = {word.category or "" for image in images for word in image.words}
    return DONT_CARE not in categories and not all(_STARTS_WITH_NUMBER.match(name) for name in categories)
