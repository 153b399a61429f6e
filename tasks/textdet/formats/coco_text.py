"""The JSON of COCO-Text and TextOCR, which keep their images and annotations in tables by id."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import AliasChoices, Field, TypeAdapter

from nose_core.base.errors import noting
from nose_core.base.files import File
from nose_core.base.lines import read_text
from nose_core.data.splits import split_named

from .coco import CocoBox, CocoImage, distinct_ids, require_at_most, words_by_image
from .lines import MAX_CATALOGUE_BYTES
from .reader import LabelFile, Options, Parsed
from .records import Outline, Record, validated
from .words import Listed, Word

_MOST_BOXES = 2_000_000  # TextOCR has over a million


class _Box(CocoBox):
    """COCO-Text's two versions and TextOCR each have their own key for the polygon."""

    segmentation: Outline | None = Field(None, validation_alias=AliasChoices("points", "mask", "polygon"))
    legibility: Any = None

    def word(self, categories: Mapping[str, str], options: Options) -> Word:
        word = super().word(categories, options)
        illegible = self.legibility == "illegible" if self.legibility else self.utf8_string == "."
        return word._replace(ignore=word.ignore or illegible)


class _CocoText(Record):
    imgs: dict[str, CocoImage]
    anns: dict[str, _Box]


_DATASET = TypeAdapter(_CocoText)


def read(files: Sequence[LabelFile], options: Options, problems: list[str]) -> Parsed:
    images = []
    with noting(problems):
        images = _read_images(files[0].file, options)
    return Parsed(images)


def _read_images(file: File, options: Options) -> list[Listed]:
    text = read_text(file, MAX_CATALOGUE_BYTES)
    require_at_most(_MOST_BOXES, text, file)
    dataset = validated(_DATASET, text, str(file))
    ids = distinct_ids(list(dataset.imgs.values()), file)
    words = words_by_image(dataset.anns, ids, f"{file}: anns", {}, options)
    images = [
        image.listed(f"{file}: imgs[{key}]", words.get(image.id, [])) for key, image in dataset.imgs.items()
    ]
    splits = [split_named(str(image.set)) for image in dataset.imgs.values()]
    if len(set(splits)) < 2:
        return images
    # COCO-Text lists its test images without their boxes.
    labelled = {split for image, split in zip(images, splits, strict=True) if image.words}
    return [
        image._replace(split=split) for image, split in zip(images, splits, strict=True) if split in labelled
    ]
