"""A split's labels, by image."""

from typing import NamedTuple

from nose_core.base.console import say
from nose_core.base.files import File
from nose_core.data.class_folders import leave_out

from ..icdar.boxes import Protocol
from ..icdar.labels import parse_labels
from ..icdar.lines import format_of
from ..icdar.words import Listed
from ..recipe import DataSettings
from .pairing import pair_up, without_labels
from .split import Split


class SplitLabels(NamedTuple):
    listed: dict[File, Listed]
    protocol: Protocol = "ic15"


def read_split(split: Split, settings: DataSettings, problems: list[str], for_training: bool) -> SplitLabels:
    if split.catalogued:
        problems += split.problems
        return SplitLabels({image: split.listed[image] for image in split.images})
    pairs, unlabelled = pair_up(split, problems)
    files = {str(image): file for image, file in pairs.items()}
    truth = parse_labels(files, problems, for_training, settings.outlines is not False, split.beside)
    for warning in truth.warnings:
        say(f"warning: {warning}")
    listed = {image: truth.listed[str(image)] for image in pairs}
    if unlabelled and any(each.relative for each in listed.values()) and not _has_spare_labels(split, pairs):
        listed = _with_backgrounds(listed, split)
    else:
        problems += without_labels(unlabelled, split)
    return SplitLabels(listed, truth.protocol or "ic15")


def _has_spare_labels(split: Split, pairs: dict[File, File]) -> bool:
    """Which may be those of the images without any, misnamed or in another format."""
    folders = {file.place.parent for file in pairs.values()}
    return any(
        split.is_about_an_image(file) or (format_of(file) == "txt" and file.place.parent in folders)
        for file in split.unread()
    )


def _with_backgrounds(listed: dict[File, Listed], split: Split) -> dict[File, Listed]:
    """To YOLO, an image without a label file shows nothing, if it lies among labelled ones."""
    folders = {image.place.parent for image in listed}
    images = [image for image in split.images if image.place.parent in folders]
    leave_out(
        [image for image in split.images if image.place.parent not in folders], "in folders with no labels"
    )
    if count := len(images) - len(listed):
        say(f"{count:,} image(s) in {split.place} have no label file, which to YOLO means no text.")
    return {image: listed.get(image, Listed(str(image), None, [])) for image in images}
