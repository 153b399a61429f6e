"""COCO's JSON: a dataset's images and annotations, or a detector's list of results."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, cast

import numpy as np
import shapely
from numpy.typing import ArrayLike
from pydantic import AliasChoices, Field, TypeAdapter, ValidationError
from shapely.affinity import rotate

from nose_core.base.errors import NoseError, collect_problems
from nose_core.base.files import File
from nose_core.base.lines import read_text
from nose_core.base.sample import Size

from ..boxes import DONT_CARE
from .lines import MAX_CATALOGUE_BYTES
from .reader import LabelFile, Parsed, ReadOptions
from .records import Coordinate, FlatPoints, Many, Record, parse_json
from .run_lengths import rle_to_outline
from .table import find_format
from .words import ImageLabels, Word, box_corners

_MAX_ANNOTATIONS = 1_000_000
# The weights of a cubic Bézier curve's four control points, at ten places along it: 10×4.
_CURVE_STEPS = np.linspace(0, 1, 10)[:, None]
_BEZIER_WEIGHTS = np.hstack(
    [math.comb(3, k) * _CURVE_STEPS**k * (1 - _CURVE_STEPS) ** (3 - k) for k in range(4)]
)


class CocoImage(Record):
    """One image of a dataset."""

    id: str
    file_name: str = Field(min_length=1, validation_alias=AliasChoices("file_name", "filename"))
    width: int | None = None
    height: int | None = None
    set: object = None  # COCO-Text's split.

    def with_words(self, words: Sequence[Word], place: str) -> ImageLabels:
        """Return the image's labels, given its words. `place` is its location in the file, for messages."""
        size = Size(self.width, self.height) if self.width and self.height else None
        return ImageLabels(place, self.file_name, words, id=self.id, size=size)


class _Mask(Record):
    """A run-length encoded (RLE) mask."""

    size: tuple[int, int]  # The height and width.
    counts: Many[int] | str


class CocoAnnotation(Record):
    """One labelled or detected object."""

    image_id: str
    category_id: str | None = None
    segmentation: Many[FlatPoints] | FlatPoints | dict[str, object] | None = None  # The dict is a mask.
    bezier_pts: FlatPoints | None = None  # ABCNet's two curves: along the top, and back along the bottom.
    bbox: Annotated[list[Coordinate], Field(max_length=4)] | None = None
    iscrowd: bool = False
    ignore: bool = False
    score: float | None = None
    # COCO has no key for the text, so each tool has its own, which may hold anything.
    transcription: object = None
    text: object = None
    utf8_string: object = None
    attributes: object = None

    def to_word(self, class_names: Mapping[str, str], options: ReadOptions) -> Word:
        """Convert the annotation to a word, or raise a `ValueError` if it has no usable shape.

        `class_names` maps category ids to names. The word is don't-care if it is a crowd, is marked as
        ignored, or has the text ###.
        """
        category = self.category_id
        if category:
            category = class_names.get(category, category)

        texts = [self.transcription, self.text, self.utf8_string]
        if options.outlines:
            texts.append(category)
        if isinstance(self.attributes, dict):
            texts.extend(self.attributes.values())
        is_dont_care = any(isinstance(text, str) and text.strip() == DONT_CARE for text in texts)
        ignore = self.iscrowd or self.ignore or is_dont_care
        return Word(self._outline(options), ignore=ignore, score=self.score, category=category)

    def _outline(self, options: ReadOptions) -> ArrayLike:
        """Return the points of the most exact shape given: a mask, polygons, Bézier curves or the box."""
        if isinstance(self.segmentation, dict) and "counts" in self.segmentation and not options.legacy:
            outline = _mask_outline(self.segmentation)
            if outline is not None:
                return outline
        if polygons := self._polygons():
            return _merge_polygons(polygons)
        if self.bezier_pts and options.outlines:
            return _sample_curves(self.bezier_pts)
        return self._bbox_corners()

    def _polygons(self) -> list[list[float]]:
        """Return the polygons that are not empty. `segmentation` may be a list of them, or just one."""
        if not isinstance(self.segmentation, list) or not self.segmentation:
            return []
        if isinstance(self.segmentation[0], list):
            return [polygon for polygon in self.segmentation if isinstance(polygon, list) and polygon]
        return [cast(list[float], self.segmentation)]

    def _bbox_corners(self) -> np.ndarray:
        """Return the 4×2 corners of `bbox`, rotated if the annotation has CVAT's `rotation` attribute."""
        if not self.bbox or len(self.bbox) != 4 or min(self.bbox[2:]) < 0:
            raise ValueError(
                "it needs a polygon in `segmentation`, or a `bbox` of left, top, width and height"
            )
        left, top, width, height = self.bbox
        corners = shapely.linestrings(box_corners(left, top, width, height))
        # CVAT rotates a box clockwise about its centre.
        degrees = self.attributes.get("rotation") if isinstance(self.attributes, dict) else None
        if isinstance(degrees, int | float) and 0 < abs(degrees) <= 360:
            corners = rotate(corners, degrees)
        return shapely.get_coordinates(corners)


class _Category(Record):
    """One class of objects."""

    id: str
    name: str | None = None


class _Dataset(Record):
    """A whole file of labels."""

    images: Many[CocoImage]
    annotations: Many[CocoAnnotation]
    # Categories only supply names, so malformed ones are passed over rather than refused.
    categories: Annotated[Many[_Category] | object, Field(union_mode="left_to_right")] = None

    def class_names(self) -> dict[str, str]:
        """Return the categories' names, by id."""
        if not isinstance(self.categories, list):
            return {}
        valid = [category for category in self.categories if isinstance(category, _Category)]
        return {category.id: category.name for category in valid if category.name}


_DATASET = TypeAdapter(_Dataset)
_RESULTS = TypeAdapter[list[CocoAnnotation]](Many[CocoAnnotation])


def read(files: Sequence[LabelFile], options: ReadOptions, problems: list[str]) -> Parsed | None:
    """Read a COCO dataset or list of results from the only file in `files`.

    Return None if it is in COCO-Text's format instead. A fault in it adds a message to `problems`.
    """
    file = files[0].file
    with collect_problems(problems):
        text = read_text(file, MAX_CATALOGUE_BYTES)
        if options.format != "coco" and find_format("coco-text").matches(text):
            return None
        limit_annotations(text, _MAX_ANNOTATIONS, file)
        if text.lstrip().startswith("["):
            return _read_results(text, file, options)
        return _read_dataset(text, file, options)
    return Parsed([])  # The file was faulty.


def limit_annotations(text: str, limit: int, file: File) -> None:
    """Refuse a file whose JSON `text` has over `limit` annotations, before memory is spent parsing it."""
    if text.count('"image_id"') > limit:
        raise NoseError(f"{file}: over the limit of {limit:,} boxes")


def unique_image_ids(images: Sequence[CocoImage], file: File) -> set[str]:
    """Return the images' ids, refusing any that occurs twice."""
    ids = {image.id for image in images}
    if len(ids) < len(images):
        raise NoseError(f"{file}: two images have the same id, so their boxes cannot be told apart")
    return ids


def words_by_image(
    annotations: Iterable[tuple[int | str, CocoAnnotation]],
    image_ids: set[str] | None,
    place: str,
    class_names: Mapping[str, str],
    options: ReadOptions,
) -> dict[str, list[Word]]:
    """Convert annotations to words, grouped by their images' ids.

    Args:
        annotations: Each annotation, after its index or key in the file.
        image_ids: The ids that they may refer to, or None for any.
        place: The list or table that holds them, for messages.
        class_names: The categories' names, by id.
        options: How to read them.
    """
    words = defaultdict(list)
    for key, annotation in annotations:
        if image_ids is not None and annotation.image_id not in image_ids:
            raise NoseError(f"{place}[{key}]: no image has the id {annotation.image_id[:40]}")
        try:
            words[annotation.image_id].append(annotation.to_word(class_names, options))
        except ValueError as error:
            raise NoseError(f"{place}[{key}]: {error}") from None
    return dict(words)


def _read_dataset(text: str, file: File, options: ReadOptions) -> Parsed:
    """Parse the JSON `text` of a COCO dataset into each image's labels and the categories' names."""
    dataset = parse_json(_DATASET, text, str(file))
    class_names = {**options.class_names, **dataset.class_names()}
    image_ids = unique_image_ids(dataset.images, file)
    annotations = enumerate(dataset.annotations)
    words = words_by_image(annotations, image_ids, f"{file}: annotations", class_names, options)
    images = [
        image.with_words(words.get(image.id, []), place=f"{file}: images[{index}]")
        for index, image in enumerate(dataset.images)
    ]
    return Parsed(images, class_names=class_names)


def _read_results(text: str, file: File, options: ReadOptions) -> Parsed:
    """Parse the JSON `text` of COCO's list of detections, and group them by their images' ids."""
    annotations = enumerate(parse_json(_RESULTS, text, str(file)))
    words = words_by_image(annotations, None, f"{file}: ", options.class_names, options)
    images = [
        ImageLabels(f"{file}: image_id {image_id[:40]}", name=None, words=image_words, id=image_id)
        for image_id, image_words in words.items()
    ]
    return Parsed(images)


def _mask_outline(segmentation: dict[str, object]) -> np.ndarray | None:
    """Return the outline of an RLE mask, or None if the mask is empty."""
    try:
        mask = _Mask.model_validate(segmentation)
    except ValidationError:
        raise ValueError("an RLE mask needs `size` as its height and width, and `counts`") from None
    height, width = mask.size
    return rle_to_outline(mask.counts, height, width)


def _merge_polygons(polygons: list[list[float]]) -> ArrayLike:
    """Return one outline for a word's polygons, each a flat x1, y1, x2, ...

    A word that something hides in the middle has several, and gets their convex hull.
    """
    if any(len(polygon) < 6 or len(polygon) % 2 for polygon in polygons):
        raise ValueError("a polygon needs the x and y of at least three points")
    if len(polygons) == 1:
        return polygons[0]
    points = np.concatenate(polygons).reshape(-1, 2)
    hull = shapely.get_coordinates(shapely.multipoints(points).convex_hull)
    has_area = len(hull) > 3  # A closed ring repeats its first point.
    return hull[:-1] if has_area else polygons[0]


def _sample_curves(control_points: list[float]) -> np.ndarray:
    """Return the outline that two cubic Bézier curves make, of four control points each."""
    if len(control_points) != 16:
        raise ValueError("`bezier_pts` needs the x and y of eight points")
    curves = np.reshape(control_points, (2, 4, 2))
    return (_BEZIER_WEIGHTS @ curves).reshape(-1, 2)
