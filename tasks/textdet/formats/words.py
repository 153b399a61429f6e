"""What a label file says of one image, in whichever format, and which of its categories are text."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from nose_core.base.errors import NoseError, join_first_few, unknown_name_error
from nose_core.base.files import normalise_name
from nose_core.base.sample import Size

from ..boxes import DONT_CARE, Detections, Labels

ALL = "all"  # In place of a choice of categories.


class Word(NamedTuple):
    """One labelled or detected box.

    Attributes:
        points: Its outline, as N×2 points or as x1, y1, x2, ... None for a shape with no area.
        ignore: Whether it is a don't-care region.
        score: A detector's confidence.
        category: The name of its class, in formats that have classes.
        script: Its writing system, in MLT's labels.
    """

    points: ArrayLike | None
    ignore: bool = False
    score: float | None = None
    category: str | None = None
    script: str | None = None


class ImageLabels(NamedTuple):
    """One image's boxes, as a label file or a result file lists them.

    Attributes:
        place: Where they are listed, for messages.
        name: The image's path, in a catalogue. COCO's result files give only the `id`.
        words: The boxes.
        id: The image's id, in COCO's formats.
        size: The size that the image was labelled at, if the file states it.
        upright: Whether the coordinates refer to the image after its EXIF rotation.
        relative: Whether they run from 0 to 1, as YOLO's do.
        split: The image's split, where one catalogue holds several.
    """

    place: str
    name: str | None
    words: Sequence[Word]
    id: str | None = None
    size: Size | None = None
    upright: bool = True
    relative: bool = False
    split: str = ""

    def has_same_boxes(self, other: "ImageLabels") -> bool:
        """Return whether the other labels have the same boxes and don't-care flags, in the same order."""
        return self is other or self.to_labels().to_bytes() == other.to_labels().to_bytes()

    def in_pixels(self, size: Size) -> Self:
        """Return a copy with the relative coordinates scaled to an image of this size."""
        words = [word._replace(points=np.asarray(word.points).reshape(-1, 2) * size) for word in self.words]
        return self._replace(words=words, relative=False)

    def with_categories(self, categories: set[str] | None) -> Self:
        """Return a copy with only the boxes of these categories, so that the others become background.

        `categories` are normalised names, and None keeps them all. Boxes that have no category are always
        kept.
        """
        if categories is None:
            return self
        kept = {None, *categories}
        return self._replace(words=[word for word in self.words if _category_key(word.category) in kept])

    def to_labels(self) -> Labels:
        """Return the boxes as ground truth."""
        ignore = [word.ignore for word in self.words]
        scripts = [word.script for word in self.words if word.script]
        return Labels(self._polygons(), ignore, scripts)

    def to_detections(self) -> Detections:
        """Return the boxes as a detector's results."""
        scores = [word.score for word in self.words if word.score is not None]
        return Detections(self._polygons(), scores or None)

    def _polygons(self) -> list[ArrayLike]:
        """Return each box's outline, refusing any shape that has no area."""
        polygons = []
        for word in self.words:
            if word.points is None:
                raise NoseError(
                    f"{self.place}: {word.category!r} is a point or a line, which has no area; "
                    "draw it as a box, or leave its category out with --category"
                )
            polygons.append(word.points)
        return polygons


def box_corners(left: float, top: float, width: float, height: float, radians: float = 0) -> np.ndarray:
    """Return the 4×2 corners of a box, once it is rotated clockwise about its centre."""
    right = left + width
    bottom = top + height
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    if not radians:
        return corners
    centre = corners.mean(axis=0)
    cos = np.cos(radians)
    sin = np.sin(radians)
    return centre + (corners - centre) @ np.array([[cos, sin], [-sin, cos]])


def categories_in(images: Iterable[ImageLabels]) -> dict[str, str]:
    """Return the boxes' categories, as a map from each normalised name to its spelling in the labels."""
    names = {word.category for image in images for word in image.words if word.category is not None}
    names_by_key = {}
    for name in sorted(names):
        key = _category_key(name)
        if key is not None:
            names_by_key[key] = name
    return names_by_key


def text_categories(
    images: Sequence[ImageLabels], asked: Sequence[str] | None, place: object, *, strict: bool = True
) -> set[str] | None:
    """Return the normalised names of the categories that count as text, or None if all do.

    Args:
        images: The labels.
        asked: The names that the user chose, if any, or `ALL`.
        place: Where the labels are, for messages.
        strict: Whether to refuse a choice among boxes that have no categories, which would choose nothing.

    Raises:
        NoseError: If a name is unknown, or if there are several categories and none was chosen. It never
            guesses, as a car is no number plate.
    """
    present = categories_in(images)
    if not asked:
        if len(present) > 1:
            names = [repr(name[:40]) for name in present.values()]
            raise NoseError(
                f"{place}: the labels have {len(names):,} categories: {join_first_few(names, most=30)}. "
                f"Say which are text, as in --category {names[0]} "
                f"(repeatable, or data.categories in a recipe), or --category {ALL}"
            )
        return None

    chosen = {normalise_name(name).strip() for name in asked}
    if not present:
        if strict and chosen != {ALL} and any(image.words for image in images):
            raise NoseError(
                f"{place}: its labels have no categories, so {join_first_few(sorted(chosen))} "
                "cannot be chosen. "
                "Leave out --category or, if the format was mistaken, name it with --format"
            )
        return None

    missing = chosen - present.keys()
    if ALL in missing:  # A category that is really called "all" is chosen like any other.
        return None
    if missing:
        raise NoseError(f"{place}: {unknown_name_error('category', min(missing), present)}")
    return chosen


def _category_key(name: str | None) -> str | None:
    """Normalise a category's name for comparing. Return None for no name, or the don't-care mark ###."""
    if name is None or name.strip() == DONT_CARE:
        return None
    return normalise_name(name).strip()
