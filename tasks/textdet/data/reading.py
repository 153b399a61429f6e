"""A split's labels, by image."""

from dataclasses import replace
from typing import NamedTuple

from nose_core.base.console import logger
from nose_core.base.files import File
from nose_core.data.left_out import leave_out

from ..boxes import Protocol
from ..formats.names import suffix_of
from ..formats.reader import Options
from ..formats.recognise import read_files
from ..formats.words import Listed
from .pairing import pair_up, without_labels
from .split import Split


class SplitLabels(NamedTuple):
    listed: dict[File, Listed]
    protocol: Protocol = "ic15"


def read_split(split: Split, options: Options, problems: list[str]) -> SplitLabels:
    if split.catalogued:
        problems += split.problems
        return SplitLabels({image: split.listed[image] for image in split.images})
    pairs, unlabelled = pair_up(split, problems, options.format)
    parsed = read_files(list(pairs.values()), replace(options, beside=split.beside), problems)
    for warning in parsed.warnings:
        logger.info(f"warning: {warning}")
    listed = dict(zip(pairs, parsed.images, strict=True))
    if unlabelled and any(each.relative for each in listed.values()) and not _has_spare_labels(split, pairs):
        listed = _with_backgrounds(listed, split)
    else:
        problems += without_labels(unlabelled, split)
    return SplitLabels(listed, parsed.protocol or "ic15")


def _has_spare_labels(split: Split, pairs: dict[File, File]) -> bool:
    """Which may be those of the images without any, misnamed or in another format."""
    folders = {file.place.parent for file in pairs.values()}
    return any(
        split.is_about_an_image(file) or (suffix_of(file) == "txt" and file.place.parent in folders)
        for file in split.unread()
    )


def _with_backgrounds(listed: dict[File, Listed], split: Split) -> dict[File, Listed]:
    """To YOLO, an image without a label file shows nothing, if it lies among labelled ones."""
    folders = {image.place.parent for image in listed}
    images = [image for image in split.images if image.place.parent in folders]
    leave_out(
        [image for image in split.images if image.place.parent not in folders],
        "image(s) in folders with no labels",
    )
    if count := len(images) - len(listed):
        logger.info(f"{count:,} image(s) in {split.place} have no label file, which to YOLO means no text.")
    return {image: listed.get(image, Listed(str(image), None, [])) for image in images}
