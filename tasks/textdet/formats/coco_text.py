"""The JSON of COCO-Text and TextOCR, which keep their images and annotations in tables by id."""

from collections.abc import Mapping, Sequence

from pydantic import AliasChoices, Field, TypeAdapter

from nose_core.base.errors import collect_problems
from nose_core.base.files import File
from nose_core.base.lines import read_text
from nose_core.data.splits import split_named

from .coco import CocoAnnotation, CocoImage, limit_annotations, unique_image_ids, words_by_image
from .lines import MAX_CATALOGUE_BYTES
from .reader import LabelFile, Parsed, ReadOptions
from .records import FlatPoints, Record, parse_json
from .words import ImageLabels, Word

_MAX_ANNOTATIONS = 2_000_000  # TextOCR has over a million.
_TEXTOCR_ILLEGIBLE = "."


class _Annotation(CocoAnnotation):
    """One labelled word."""

    # COCO-Text's two versions and TextOCR each have their own key for the polygon.
    segmentation: FlatPoints | None = Field(None, validation_alias=AliasChoices("points", "mask", "polygon"))
    legibility: object = None

    def to_word(self, class_names: Mapping[str, str], options: ReadOptions) -> Word:
        """Convert the annotation to a word as COCO's are converted, but make an illegible one don't-care."""
        word = super().to_word(class_names, options)
        return word._replace(ignore=word.ignore or self._is_illegible())

    def _is_illegible(self) -> bool:
        """Return whether COCO-Text's `legibility` or, without it, TextOCR's text marks the word illegible."""
        if self.legibility:
            return self.legibility == "illegible"
        return self.utf8_string == _TEXTOCR_ILLEGIBLE


class _Dataset(Record):
    """A whole file of labels."""

    imgs: dict[str, CocoImage]
    anns: dict[str, _Annotation]


_DATASET = TypeAdapter(_Dataset)


def read(files: Sequence[LabelFile], options: ReadOptions, problems: list[str]) -> Parsed:
    """Read the labels of all the images in one COCO-Text or TextOCR file, the only one in `files`.

    A fault in it adds a message to `problems`.
    """
    images = []
    with collect_problems(problems):
        images = _read_images(files[0].file, options)
    return Parsed(images)


def _read_images(file: File, options: ReadOptions) -> list[ImageLabels]:
    """Return the images' labels. If the file holds several splits, each image says which it is in."""
    text = read_text(file, MAX_CATALOGUE_BYTES)
    limit_annotations(text, _MAX_ANNOTATIONS, file)
    dataset = parse_json(_DATASET, text, str(file))
    image_ids = unique_image_ids(list(dataset.imgs.values()), file)
    words = words_by_image(dataset.anns.items(), image_ids, f"{file}: anns", class_names={}, options=options)

    images = []
    for key, image in dataset.imgs.items():
        labels = image.with_words(words.get(image.id, []), place=f"{file}: imgs[{key}]")
        images.append(labels._replace(split=split_named(str(image.set))))
    if len({image.split for image in images}) < 2:
        return [image._replace(split="") for image in images]
    # COCO-Text lists its test images without their boxes.
    labelled_splits = {image.split for image in images if image.words}
    return [image for image in images if image.split in labelled_splits]
