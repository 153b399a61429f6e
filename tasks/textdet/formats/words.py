"""What a label file says of one image, in whichever format."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from nose_core.base.errors import NoseError, some_of, unknown
from nose_core.base.files import fold
from nose_core.base.sample import Size

from ..boxes import DONT_CARE, Detections, Labels

ALL = "all"  # in place of a choice of categories


class Word(NamedTuple):
    points: Any
    ignore: bool = False
    score: float | None = None
    category: str | None = None
    script: str | None = None  # in MLT


class Listed(NamedTuple):
    place: str  # for messages
    name: str | None  # the image's path, in a catalogue; COCO's result files give only the `id`
    words: Sequence[Word]
    id: str | None = None
    size: Size | None = None  # that it was labelled at
    upright: bool = True  # its coordinates refer to the picture after its EXIF rotation
    relative: bool = False  # they run from 0 to 1, as YOLO's do
    split: str = ""  # where one catalogue holds several

    def agrees_with(self, other: "Listed") -> bool:
        return self is other or self.labels().content() == other.labels().content()

    def in_pixels(self, size: Size) -> Self:
        words = [word._replace(points=np.reshape(word.points, (-1, 2)) * size) for word in self.words]
        return self._replace(words=words, relative=False)

    def only(self, categories: set[str] | None) -> Self:
        """The other categories' boxes become background."""
        if categories is None:
            return self
        kept = {None, *categories}
        return self._replace(words=[word for word in self.words if category_key(word.category) in kept])

    def labels(self) -> Labels:
        scripts = [word.script for word in self.words if word.script]
        return Labels(self._polygons(), [word.ignore for word in self.words], scripts)

    def detections(self) -> Detections:
        return Detections(
            self._polygons(), [word.score for word in self.words if word.score is not None] or None
        )

    def _polygons(self) -> list[Any]:
        for word in self.words:
            if word.points is None:
                raise NoseError(
                    f"{self.place}: {word.category!r} is a point or a line, which has no area; "
                    "draw it as a box, or leave its category out with --category"
                )
        return [word.points for word in self.words]


def rectangle(left: float, top: float, width: float, height: float, radians: float = 0) -> np.ndarray:
    """Its corners, once it is turned clockwise about its centre."""
    corners = np.array([(left, top), (left + width, top), (left + width, top + height), (left, top + height)])
    if not radians:
        return corners
    centre, cos, sin = corners.mean(axis=0), np.cos(radians), np.sin(radians)
    return centre + (corners - centre) @ np.array([[cos, sin], [-sin, cos]])


def category_key(name: str | None) -> str | None:
    return None if name is None or name.strip() == DONT_CARE else fold(name).strip()


def categories_in(images: Iterable[Listed]) -> dict[str, str]:
    """Their names, by key."""
    names = {word.category for image in images for word in image.words if word.category is not None}
    return {key: name for name in sorted(names) if (key := category_key(name)) is not None}


def text_categories(
    images: Sequence[Listed], asked: Sequence[str] | None, place: object, *, strict: bool = True
) -> set[str] | None:
    """Return the keys of those that count as text, or None for all.

    It never guesses, as a car is no number plate. If `strict`, it refuses a choice among boxes that have no
    categories, which would choose nothing.
    """
    present = categories_in(images)
    if not asked and len(present) > 1:
        names = [repr(name[:40]) for name in present.values()]
        raise NoseError(
            f"{place}: the labels have {len(names):,} categories: {some_of(names, 30)}. Say which are text, "
            f"as in --category {names[0]} (repeatable, or data.categories in a recipe), or --category {ALL}"
        )
    chosen = {fold(name).strip() for name in asked or ()}
    if strict and chosen - {ALL} and not present and any(image.words for image in images):
        raise NoseError(
            f"{place}: its labels have no categories, so {some_of(sorted(chosen))} cannot be chosen. "
            "Leave out --category or, if the format was mistaken, name it with --format"
        )
    if not chosen or not present or ALL in chosen - present.keys():
        return None
    for name in sorted(chosen - present.keys()):
        raise NoseError(f"{place}: {unknown('category', name, present)}")
    return chosen
