"""COCO's JSON: a dataset's images and annotations, or a detector's list of results."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import shapely
from pydantic import AliasChoices, Field, TypeAdapter, ValidationError
from shapely.affinity import rotate

from nose_core.base.errors import NoseError, noting
from nose_core.base.files import File
from nose_core.base.lines import read_text
from nose_core.base.sample import Size

from ..boxes import DONT_CARE
from .lines import MAX_CATALOGUE_BYTES
from .reader import LabelFile, Options, Parsed
from .records import Coordinate, Many, Outline, Record, validated
from .run_lengths import outline_of
from .table import find_format
from .words import Listed, Word, rectangle

_MOST_BOXES = 1_000_000
_ALONG = np.linspace(0, 1, 10)[:, None]
_BEZIER = np.hstack([math.comb(3, k) * _ALONG**k * (1 - _ALONG) ** (3 - k) for k in range(4)])  # 10×4


class CocoImage(Record):
    id: str
    file_name: str = Field(min_length=1, validation_alias=AliasChoices("file_name", "filename"))
    width: int | None = None
    height: int | None = None
    set: Any = None  # COCO-Text's split

    def listed(self, place: str, words: Sequence[Word]) -> Listed:
        size = Size(self.width, self.height) if self.width and self.height else None
        return Listed(place, self.file_name, words, self.id, size)


class _Mask(Record):
    size: tuple[int, int]  # the height and width
    counts: Many[int] | str


class CocoBox(Record):
    image_id: str
    category_id: str | None = None
    segmentation: Many[Outline] | Outline | dict[str, Any] | None = None  # the last is a mask
    bezier_pts: Outline | None = None  # ABCNet's: two cubic curves, along the top and back along the bottom
    bbox: Annotated[list[Coordinate], Field(max_length=4)] | None = None
    iscrowd: bool = False
    ignore: bool = False
    score: float | None = None
    # COCO has no key for the text, so each tool has its own.
    transcription: Any = None
    text: Any = None
    utf8_string: Any = None
    attributes: Any = None

    def word(self, categories: Mapping[str, str], options: Options) -> Word:
        own = self.attributes.values() if isinstance(self.attributes, dict) else ()
        category = self.category_id and categories.get(self.category_id, self.category_id)
        texts = (
            self.transcription,
            self.text,
            self.utf8_string,
            category if options.outlines else None,
            *own,
        )
        marked = any(isinstance(text, str) and text.strip() == DONT_CARE for text in texts)
        return Word(self._points(options), self.iscrowd or self.ignore or marked, self.score, category)

    def _points(self, options: Options) -> Any:
        if isinstance(self.segmentation, dict) and "counts" in self.segmentation and not options.legacy:
            outline = _mask_outline(self.segmentation)
            if outline is not None:
                return outline
        given: Any = self.segmentation if isinstance(self.segmentation, list) else []
        parts = [part for part in (given if given and isinstance(given[0], list) else [given]) if part]
        if any(len(part) < 6 or len(part) % 2 for part in parts):
            raise ValueError("a polygon needs the x and y of at least three points")
        if len(parts) == 1:
            return parts[0]
        if parts:  # of a word that something hides in the middle
            points = shapely.multipoints([pair for p in parts for pair in zip(p[::2], p[1::2], strict=True)])
            hull = shapely.get_coordinates(points.convex_hull)
            return hull[:-1] if len(hull) > 3 else parts[0]
        if self.bezier_pts and options.outlines:
            if len(self.bezier_pts) != 16:
                raise ValueError("`bezier_pts` needs the x and y of eight points")
            return (_BEZIER @ np.reshape(self.bezier_pts, (2, 4, 2))).reshape(-1, 2)
        if not self.bbox or len(self.bbox) != 4 or min(self.bbox[2:]) < 0:
            raise ValueError(
                "it needs a polygon in `segmentation`, or a `bbox` of left, top, width and height"
            )
        x, y, width, height = self.bbox
        # CVAT turns a box clockwise about its centre.
        degrees = self.attributes.get("rotation") if isinstance(self.attributes, dict) else None
        corners = shapely.linestrings(rectangle(x, y, width, height))
        if isinstance(degrees, int | float) and 0 < abs(degrees) <= 360:
            corners = rotate(corners, degrees)
        return shapely.get_coordinates(corners)


class _Category(Record):
    id: str
    name: str | None = None


class _Coco(Record):
    images: Many[CocoImage]
    annotations: Many[CocoBox]
    categories: Annotated[Many[_Category] | Any, Field(union_mode="left_to_right")] = None


_DATASET = TypeAdapter(_Coco)
_RESULTS = TypeAdapter[list[CocoBox]](Many[CocoBox])


def read(files: Sequence[LabelFile], options: Options, problems: list[str]) -> Parsed | None:
    file = files[0].file
    with noting(problems):
        text = read_text(file, MAX_CATALOGUE_BYTES)
        if options.format != "coco" and find_format("coco-text").is_in(text):
            return None
        require_at_most(_MOST_BOXES, text, file)
        return (
            _read_results(text, file, options)
            if text.lstrip().startswith("[")
            else _read_dataset(text, file, options)
        )
    return Parsed([])


def require_at_most(most: int, text: str, file: File) -> None:
    if text.count('"image_id"') > most:
        raise NoseError(f"{file}: over the limit of {most:,} boxes")


def distinct_ids(images: Sequence[CocoImage], file: File) -> set[str]:
    ids = {image.id for image in images}
    if len(ids) < len(images):
        raise NoseError(f"{file}: two images have the same id, so their boxes cannot be told apart")
    return ids


def words_by_image(
    boxes: Mapping[Any, CocoBox],
    ids: set[str] | None,
    place: str,
    categories: Mapping[str, str],
    options: Options,
) -> dict[str, list[Word]]:
    """Return the words by their images' ids. `boxes` come by their keys in the list or table at `place`."""
    words = defaultdict(list)
    for key, box in boxes.items():
        try:
            if ids is not None and box.image_id not in ids:
                raise ValueError(f"no image has the id {box.image_id[:40]}")
            words[box.image_id].append(box.word(categories, options))
        except ValueError as error:
            raise NoseError(f"{place}[{key}]: {error}") from None
    return dict(words)


def _read_dataset(text: str, file: File, options: Options) -> Parsed:
    coco = validated(_DATASET, text, str(file))
    listed = coco.categories if isinstance(coco.categories, list) else []
    own_names = {each.id: each.name for each in listed if isinstance(each, _Category) and each.name}
    categories = {**options.class_names, **own_names}
    boxes = dict(enumerate(coco.annotations))
    words = words_by_image(
        boxes, distinct_ids(coco.images, file), f"{file}: annotations", categories, options
    )
    images = [
        image.listed(f"{file}: images[{number}]", words.get(image.id, []))
        for number, image in enumerate(coco.images)
    ]
    return Parsed(images, class_names=categories)


def _read_results(text: str, file: File, options: Options) -> Parsed:
    """Read a list of boxes, which name their images only by id."""
    boxes = dict(enumerate(validated(_RESULTS, text, str(file))))
    words = words_by_image(boxes, None, f"{file}: ", options.class_names, options)
    return Parsed([Listed(f"{file}: image_id {key[:40]}", None, own, key) for key, own in words.items()])


def _mask_outline(segmentation: dict[str, Any]) -> np.ndarray | None:
    try:
        mask = _Mask.model_validate(segmentation)
    except ValidationError:
        raise ValueError("an RLE mask needs `size` as its height and width, and `counts`") from None
    return outline_of(mask.counts, *mask.size)
