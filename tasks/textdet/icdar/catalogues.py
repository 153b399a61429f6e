"""Catalogues: files that list the boxes of many images, as PaddleOCR's label files and COCO JSON do."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple, TypeVar

import shapely
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from shapely.affinity import rotate

from nose_core.errors import MOST_LISTED, NoseError
from nose_core.files import File
from nose_core.lines import read_lines, read_text

from .boxes import DONT_CARE, Detections, Labels
from .lines import MAX_BOXES, MAX_CATALOGUE_BYTES, MAX_COORDINATE, MAX_POINTS

T = TypeVar("T")
_List = Annotated[list[T], Field(fail_fast=True)]
_Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
_Outline = Annotated[list[_Coordinate], Field(max_length=2 * MAX_POINTS, fail_fast=True)]
_MAX_COCO_BOXES = 1_000_000
_START_OF_BOXES = re.compile(r'\s"?\[\s*+[{\]]')


class Word(NamedTuple):
    points: Any
    ignore: bool
    score: float | None


class Listed(NamedTuple):
    """One image of a catalogue."""

    place: str  # for messages
    name: str | None  # its path; COCO's result files give only the `id`
    words: Sequence[Word]
    id: str | None = None
    size: tuple[int, int] | None = None  # the width and height that it was labelled at

    def agrees_with(self, other: "Listed") -> bool:
        return self is other or self.labels().content() == other.labels().content()

    def labels(self) -> Labels:
        return Labels([word.points for word in self.words], [word.ignore for word in self.words])

    def detections(self) -> Detections:
        scores = [word.score for word in self.words if word.score is not None]
        return Detections([word.points for word in self.words], scores or None)


class _Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


class _PaddleBox(_Record):
    points: Annotated[
        list[tuple[_Coordinate, _Coordinate]], Field(min_length=3, max_length=MAX_POINTS, fail_fast=True)
    ]
    transcription: str | None = None
    score: float | None = None


class _CocoImage(_Record):
    id: str
    file_name: str = Field(min_length=1)
    width: int | None = None
    height: int | None = None


class _CocoBox(_Record):
    image_id: str
    segmentation: _List[_Outline] | _Outline | dict[str, Any] | None = None  # the last is a mask
    bbox: Annotated[list[_Coordinate], Field(max_length=4)] | None = None
    iscrowd: bool = False
    ignore: bool = False
    score: float | None = None
    # COCO has no key for the text, so each tool has its own.
    transcription: Any = None
    text: Any = None
    utf8_string: Any = None
    attributes: Any = None

    def word(self) -> Word:
        own = self.attributes.values() if isinstance(self.attributes, dict) else ()
        texts = (self.transcription, self.text, self.utf8_string, *own)
        marked = any(isinstance(text, str) and text.strip() == DONT_CARE for text in texts)
        return Word(self._points(), self.iscrowd or self.ignore or marked, self.score)

    def _points(self) -> Any:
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
        if not self.bbox or len(self.bbox) != 4 or min(self.bbox[2:]) < 0:
            raise ValueError(
                "it needs a polygon in `segmentation`, or a `bbox` of left, top, width and height"
            )
        x, y, width, height = self.bbox
        # CVAT turns a box clockwise about its centre.
        degrees = self.attributes.get("rotation") if isinstance(self.attributes, dict) else None
        corners = shapely.linestrings([(x, y), (x + width, y), (x + width, y + height), (x, y + height)])
        if isinstance(degrees, int | float) and 0 < abs(degrees) <= 360:
            corners = rotate(corners, degrees)
        return shapely.get_coordinates(corners)


class _Coco(_Record):
    images: _List[_CocoImage]
    annotations: _List[_CocoBox]


_PADDLE_BOXES = TypeAdapter[list[_PaddleBox]](_List[_PaddleBox])
_COCO, _COCO_RESULTS = TypeAdapter(_Coco), TypeAdapter[list[_CocoBox]](_List[_CocoBox])


def read_catalogue(file: File, problems: list[str]) -> list[Listed]:
    """Its images, adding what is wrong with it to `problems`."""
    images = []
    try:
        is_coco = file.place.suffix.lower() == ".json"
        for image in _coco(file) if is_coco else _paddle(file, problems):
            if len(image.words) > MAX_BOXES:
                raise NoseError(f"{image.place}: over the limit of {MAX_BOXES:,} boxes in one image")
            images.append(image)
    except NoseError as error:
        problems.append(str(error))
    return images


def _paddle(file: File, problems: list[str]) -> Iterator[Listed]:
    for line in read_lines(file, MAX_CATALOGUE_BYTES):
        try:
            if not (found := _START_OF_BOXES.search(line.text)):
                raise line.error('expected an image, a tab, and [{"transcription": ..., "points": ...}, ...]')
            name, text = (
                _unquoted(cell.strip()) for cell in (line.text[: found.start()], line.text[found.start() :])
            )
            boxes = _validated(_PADDLE_BOXES, text, f"{line.place}, in the boxes")
        except NoseError as error:
            if len(problems) >= MOST_LISTED:
                raise
            problems.append(str(error))
            continue
        words = [
            Word(box.points, (box.transcription or "").strip() in (DONT_CARE, "*"), box.score)
            for box in boxes
        ]
        yield Listed(line.place, name, words)


def _unquoted(cell: str) -> str:
    """From how spreadsheets and pandas save it."""
    return cell[1:-1].replace('""', '"') if cell.startswith('"') and cell.endswith('"') else cell


def _coco(file: File) -> Iterator[Listed]:
    text = read_text(file, MAX_CATALOGUE_BYTES)
    if text.count('"image_id"') > _MAX_COCO_BOXES:
        raise NoseError(f"{file}: over the limit of {_MAX_COCO_BOXES:,} boxes")
    if '"data_list"' in text and '"annotations"' not in text:
        raise NoseError(
            f"{file}: is in MMOCR 1's own format; give COCO JSON, or PaddleOCR's or ICDAR's files"
        )
    if is_results := text.lstrip().startswith("["):
        images, boxes = [], _validated(_COCO_RESULTS, text, str(file))
    else:
        coco = _validated(_COCO, text, str(file))
        images, boxes = coco.images, coco.annotations
    ids, words = {image.id for image in images}, defaultdict(list)
    if len(ids) < len(images):
        raise NoseError(f"{file}: two images have the same id, so their boxes cannot be told apart")
    for number, box in enumerate(boxes):
        try:
            if box.image_id not in ids and not is_results:
                raise ValueError(f"no image has the id {box.image_id[:40]}")
            words[box.image_id].append(box.word())
        except ValueError as error:
            raise NoseError(f"{file}: {'' if is_results else 'annotations'}[{number}]: {error}") from None
    for number, image in enumerate(images):
        size = (image.width, image.height) if image.width and image.height else None
        yield Listed(f"{file}: images[{number}]", image.file_name, words[image.id], image.id, size)
    for image_id in words if is_results else ():
        yield Listed(f"{file}: image_id {image_id[:40]}", None, words[image_id], image_id)


def _validated(kind: TypeAdapter[T], text: str, place: str) -> T:
    try:
        return kind.validate_json(text)
    except ValidationError as error:
        fault = max(error.errors(include_input=False), key=lambda fault: len(fault["loc"]))
        # A step that is no key names the member of a union that came nearest.
        steps = (
            f"[{step}]" if isinstance(step, int) else f".{step}" * step.isidentifier()
            for step in fault["loc"]
        )
        key = "".join(steps).lstrip(".")
        raise NoseError(": ".join(filter(None, (place, key, fault["msg"])))) from None
