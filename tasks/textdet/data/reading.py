"""Reading the labels of one split."""

from dataclasses import replace
from typing import NamedTuple

from nose_core.base.console import logger
from nose_core.base.files import File
from nose_core.data.left_out import leave_out

from ..boxes import IcdarProtocol
from ..formats.reader import ReadOptions, suffix_of
from ..formats.recognise import read_files
from ..formats.words import ImageLabels
from .pairing import describe_missing_labels, pair_images_with_labels
from .split_files import SplitFiles


class SplitLabels(NamedTuple):
    """Each image's labels, and the scoring protocol that their format implies."""

    by_image: dict[File, ImageLabels]
    protocol: IcdarProtocol = "ic15"


def read_split_labels(split: SplitFiles, options: ReadOptions, problems: list[str]) -> SplitLabels:
    """Return the labels of each image in a split, and the scoring protocol that their format implies.

    They come from a catalogue (one file for many images), which has been read already, or else from a file
    for each image. Each fault adds a message to `problems`.
    """
    if split.has_catalogue:
        problems.extend(split.catalogue_problems)
        return SplitLabels({image: split.catalogue_labels[image] for image in split.images})

    pairs, unlabelled = pair_images_with_labels(split, problems, options.format)
    parsed = read_files(list(pairs.values()), replace(options, dataset_files=split.dataset_files), problems)
    for warning in parsed.warnings:
        logger.info(f"warning: {warning}")
    by_image = dict(zip(pairs, parsed.images, strict=True))

    is_yolo = any(labels.relative for labels in parsed.images)
    if unlabelled and is_yolo and not _has_stray_label_files(split, pairs):
        by_image = _with_background_images(by_image, split)
    else:
        problems.extend(describe_missing_labels(unlabelled, split))
    return SplitLabels(by_image, parsed.protocol or "ic15")


def _has_stray_label_files(split: SplitFiles, pairs: dict[File, File]) -> bool:
    """Return whether a split's unlabelled images may have labels after all, misnamed or in another format.

    `pairs` maps the split's other images to their label files.
    """
    label_folders = {label_file.full_path.parent for label_file in pairs.values()}
    for file in split.unrecognised_label_files():
        is_txt_among_labels = suffix_of(file) == "txt" and file.full_path.parent in label_folders
        if is_txt_among_labels or split.is_named_after_an_image(file):
            return True
    return False


def _with_background_images(by_image: dict[File, ImageLabels], split: SplitFiles) -> dict[File, ImageLabels]:
    """Return `by_image` plus empty labels for the split's unlabelled images that lie among labelled ones.

    In YOLO's format, an image without a label file shows no objects. Images in folders without any labelled
    image are reported as left out.
    """
    labelled_folders = {image.full_path.parent for image in by_image}
    kept = [image for image in split.images if image.full_path.parent in labelled_folders]
    dropped = [image for image in split.images if image.full_path.parent not in labelled_folders]
    leave_out(dropped, "image(s) in folders with no labels")
    if count := len(kept) - len(by_image):
        logger.info(f"{count:,} image(s) in {split.place} have no label file, which to YOLO means no text.")
    return {image: by_image.get(image, ImageLabels(str(image), name=None, words=[])) for image in kept}
