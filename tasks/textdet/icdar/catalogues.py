"""Catalogues: files that list the boxes of many images, as PaddleOCR's, COCO's and COCO-Text's do."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
import shapely
from pydantic import AliasChoices, Field, TypeAdapter
from shapely.affinity import rotate

from nose_core.base.errors import MOST_LISTED, NoseError, noting
from nose_core.base.files import File
from nose_core.base.lines import read_lines, read_text
from nose_core.base.sample import Size
from nose_core.data.splits import split_named

from .boxes import DONT_CARE
from .lines import MAX_BOXES, MAX_CATALOGUE_BYTES
from .records import Coordinate, Many, Outline, Points, Record, validated
from .words import Listed, Word, rectangle

_MAX_COCO_BOXES, _MAX_COCO_TEXT_BOXES = 1_000_000, 2_000_000  # TextOCR has over a million
_START_OF_BOXES = re.compile(r'\s"?\[\s*+[{\[\]]')
_ALONG = np.linspace(0, 1, 10)[:, None]
_BEZIER = np.hstack([math.comb(3, k) * _ALONG**k * (1 - _ALONG) ** (3 - k) for k in range(4)])  # 10×4

_Polygon = Annotated[Points, Field(min_length=3)]


class _PaddleBox(Record):
    points: _Polygon
    transcription: str | None = None
    score: float | None = None


class _CocoImage(Record):
    id: str
    file_name: str = Field(min_length=1, validation_alias=AliasChoices("file_name", "filename"))
    width: int | None = None
    height: int | None = None
    set: Any = None  # COCO-Text's split


class _CocoBox(Record):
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

    def word(self, categories: dict[str, str], outlines: bool) -> Word:
        own = self.attributes.values() if isinstance(self.attributes, dict) else ()
        category = self.category_id and categories.get(self.category_id, self.category_id)
        texts = (self.transcription, self.text, self.utf8_string, category if outlines else None, *own)
        marked = any(isinstance(text, str) and text.strip() == DONT_CARE for text in texts)
        return Word(self._points(outlines), self.iscrowd or self.ignore or marked, self.score, category)

    def _points(self, outlines: bool) -> Any:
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
        if self.bezier_pts and outlines:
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


class _CocoTextBox(_CocoBox):
    """COCO-Text's two versions and TextOCR each have their own key for the polygon."""

    segmentation: Outline | None = Field(None, validation_alias=AliasChoices("points", "mask", "polygon"))
    legibility: Any = None

    def word(self, categories: dict[str, str], outlines: bool) -> Word:
        word = super().word(categories, outlines)
        illegible = self.legibility == "illegible" if self.legibility else self.utf8_string == "."
        return word._replace(ignore=word.ignore or illegible)


class _Category(Record):
    id: str
    name: str | None = None


class _Coco(Record):
    images: Many[_CocoImage]
    annotations: Many[_CocoBox]
    categories: Annotated[Many[_Category] | Any, Field(union_mode="left_to_right")] = None


class _CocoText(Record):
    imgs: dict[str, _CocoImage]
    anns: dict[str, _CocoTextBox]


_PADDLE_BOXES = TypeAdapter[list[_PaddleBox]](Many[_PaddleBox])
_PADDLE_POLYGONS = TypeAdapter[list[Any]](Many[_Polygon])
_COCO, _COCO_TEXT = TypeAdapter(_Coco), TypeAdapter(_CocoText)
_COCO_RESULTS = TypeAdapter[list[_CocoBox]](Many[_CocoBox])


def read_catalogue(
    file: File, problems: list[str], class_names: dict[str, str] | None = None, outlines: bool = True
) -> list[Listed]:
    """Its images, adding what is wrong with it to `problems`.

    `class_names` gets the categories' names by number, or supplies them to results, which have none.
    """
    images, names = [], {} if class_names is None else class_names
    with noting(problems):
        is_coco = file.place.suffix.lower() == ".json"
        for image in _coco(file, names, outlines) if is_coco else _paddle(file, problems):
            if len(image.words) > MAX_BOXES:
                raise NoseError(f"{image.place}: over the limit of {MAX_BOXES:,} boxes in one image")
            images.append(image)
    return images


def _paddle(file: File, problems: list[str]) -> Iterator[Listed]:
    for line in read_lines(file, MAX_CATALOGUE_BYTES):
        try:
            if not (found := _START_OF_BOXES.search(line.text)):
                raise line.error('expected an image, a tab, and [{"transcription": ..., "points": ...}, ...]')
            name, text = (
                _unquoted(cell.strip()) for cell in (line.text[: found.start()], line.text[found.start() :])
            )
            words = _paddle_words(text, f"{line.place}, in the boxes")
        except NoseError as error:
            if len(problems) >= MOST_LISTED:
                raise
            problems.append(str(error))
            continue
        yield Listed(line.place, name, words)


def _paddle_words(text: str, place: str) -> list[Word]:
    if text[1:].lstrip().startswith("["):  # bare polygons, as in its detector's det_results.txt
        return [Word(points) for points in validated(_PADDLE_POLYGONS, text, place)]
    return [
        Word(box.points, (box.transcription or "").strip() in (DONT_CARE, "*"), box.score)
        for box in validated(_PADDLE_BOXES, text, place)
    ]


def _unquoted(cell: str) -> str:
    """From how spreadsheets and pandas save it."""
    return cell[1:-1].replace('""', '"') if cell.startswith('"') and cell.endswith('"') else cell


def _coco(file: File, categories: dict[str, str], outlines: bool) -> Iterator[Listed]:
    text = read_text(file, MAX_CATALOGUE_BYTES)
    is_results, is_coco_text = text.lstrip().startswith("["), bool(re.search(r'"imgs"\s*:\s*\{', text))
    if text.count('"image_id"') > (most := _MAX_COCO_TEXT_BOXES if is_coco_text else _MAX_COCO_BOXES):
        raise NoseError(f"{file}: over the limit of {most:,} boxes")
    if '"data_list"' in text and '"annotations"' not in text:
        raise NoseError(
            f"{file}: is in MMOCR 1's own format; give COCO JSON, or PaddleOCR's or ICDAR's files"
        )
    images: dict[Any, _CocoImage]
    boxes: Mapping[Any, _CocoBox]
    if is_results:
        keys, images, boxes = ("", ""), {}, dict(enumerate(validated(_COCO_RESULTS, text, str(file))))
    elif is_coco_text:
        coco_text = validated(_COCO_TEXT, text, str(file))
        keys, images, boxes = ("imgs", "anns"), coco_text.imgs, coco_text.anns
    else:
        coco = validated(_COCO, text, str(file))
        keys = ("images", "annotations")
        images, boxes = dict(enumerate(coco.images)), dict(enumerate(coco.annotations))
        listed = coco.categories if isinstance(coco.categories, list) else []
        categories |= {each.id: each.name for each in listed if isinstance(each, _Category) and each.name}
    ids, words = {image.id for image in images.values()}, defaultdict(list)
    if len(ids) < len(images):
        raise NoseError(f"{file}: two images have the same id, so their boxes cannot be told apart")
    for key, box in boxes.items():
        try:
            if box.image_id not in ids and not is_results:
                raise ValueError(f"no image has the id {box.image_id[:40]}")
            words[box.image_id].append(box.word(categories, outlines))
        except ValueError as error:
            raise NoseError(f"{file}: {keys[1]}[{key}]: {error}") from None

    splits = {image.id: split_named(str(image.set)) if is_coco_text else "" for image in images.values()}
    several, labelled = len(set(splits.values())) > 1, {splits.get(image_id) for image_id in words}
    for key, image in images.items():
        if not several or splits[image.id] in labelled:  # COCO-Text lists its test images without their boxes
            size = Size(image.width, image.height) if image.width and image.height else None
            split = splits[image.id] if several else ""
            yield Listed(
                f"{file}: {keys[0]}[{key}]", image.file_name, words[image.id], image.id, size, split=split
            )
    for image_id in words if is_results else ():
        yield Listed(f"{file}: image_id {image_id[:40]}", None, words[image_id], image_id)
