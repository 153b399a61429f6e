"""DOTA's lines: four corners, a category and perhaps a difficulty."""

import re
from collections.abc import Sequence

from ..boxes import DONT_CARE
from .lines import NUMBER, SEPARATOR, parse_corners
from .reader import LabelFile, Options, Parsed, first_labelled, read_each
from .words import Listed, Word

_HEADER = re.compile(r"\s*+(?:imagesource|gsd|acquisition dates):", re.IGNORECASE)
_WITH_DIFFICULTY = re.compile(
    r"\s*+" + f"({NUMBER}){SEPARATOR}" * 8 + r"([^,\t]*[^,\s])(?:\s*+,\s*+|\s++)([012])\s*+"
)
_WITHOUT = re.compile(r"\s*+" + f"({NUMBER}) ++" * 8 + r"(\S++)()\s*+")


def read(files: Sequence[LabelFile], options: Options, problems: list[str]) -> Parsed | None:
    difficulties: list[str] = []
    headers = []
    lines = []

    def read_file(each: LabelFile) -> Listed:
        words = []
        for line in each.lines:
            lines.append(line)
            if _HEADER.match(line.text):
                headers.append(line)
                continue
            if not (found := _WITH_DIFFICULTY.fullmatch(line.text) or _WITHOUT.fullmatch(line.text)):
                raise line.error("expected DOTA's x1 y1 x2 y2 x3 y3 x4 y4 category difficulty")
            category, difficulty = found.groups()[8:]
            difficulties.append(difficulty)
            corners = parse_corners(line, found.groups()[:8])
            words.append(Word(corners, ignore=difficulty in ("1", "2"), category=category))
        return Listed(str(each.file), None, words, upright=False)

    images = read_each(files, read_file, problems)
    categories = {word.category or "" for image in images for word in image.words}
    # The others are ICDAR's texts, or the last coordinates of YOLO's or of a polygon.
    has_names = DONT_CARE not in categories and any(
        not re.match(rf"{NUMBER}(?:\s|$)", name) for name in categories
    )
    if not (has_names or headers or options.format == "dota"):
        return None
    # DOTA itself has no commas, and after them "word,1" may well be ICDAR's text.
    has_commas = any("," in line.text for line in lines)
    return Parsed(
        images,
        is_certain=bool(headers) or (all(difficulties) and not has_commas),
        doubt=f"{first_labelled(images)}: is the word after the corners a category, or the text?",
    )
