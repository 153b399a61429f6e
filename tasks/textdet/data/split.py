"""A split's files."""

from dataclasses import dataclass, field
from functools import cached_property

from nose_core.base.files import File, fold

from ..formats.names import LABEL_PREFIX, image_key, is_label_name, labels_one_image, suffix_of
from ..formats.recognise import unread_export
from ..formats.split_lists import is_split_list
from ..formats.words import Listed

# Of files that may hold labels, whether or not we can read them.
_LABEL_SUFFIXES = (".txt", ".gt", ".xml", ".json", ".jsonl", ".csv", ".tsv", ".mat", ".xlsx", ".parquet")


@dataclass
class Split:
    place: str  # for messages
    images: list[File] = field(default_factory=list)
    others: list[File] = field(default_factory=list)
    # If catalogues label it: what they say of each image, and what is wrong with them.
    listed: dict[File, Listed] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    beside: list[File] = field(default_factory=list)  # the set's files that are no image, in any split

    @property
    def catalogued(self) -> bool:
        return bool(self.listed or self.problems)

    @cached_property
    def label_files(self) -> list[File]:
        """Those, each for one image, that are named as such and are in a format that we read."""
        return [file for file in self._candidates if labels_one_image(file)]

    @property
    def has_label_lines(self) -> bool:
        return any(suffix_of(file) == "txt" for file in self.label_files)

    @property
    def labelled(self) -> bool:
        """Even in a format that we cannot read, which must not pass for having none."""
        return (
            self.catalogued
            or bool(self._candidates)
            or any(
                self.is_about_an_image(file)
                or (self.images and (_is_named_as_labels(file) or unread_export(file)))
                for file in self.others
            )
        )

    def unread(self) -> list[File]:
        read = set(self.label_files)
        return [
            file
            for file in (self.others if read else self.beside or self.others)
            if file not in read
            and (self.is_about_an_image(file) or file.place.suffix.lower() in _LABEL_SUFFIXES)
            and not fold(file.place.name).startswith(("readme", "licen", "classes."))
            and not is_split_list(file)
        ]

    @cached_property
    def _names(self) -> set[str]:
        names = {fold(name) for image in self.images for name in (image.place.stem, image.place.name)}
        return names | {name.removeprefix(LABEL_PREFIX) for name in names}

    @cached_property
    def _candidates(self) -> list[File]:
        return [
            file
            for file in self.others
            if (is_label_name(file) and suffix_of(file) == "txt")
            or image_key(file, LABEL_PREFIX) in self._names
        ]

    def is_about_an_image(self, file: File) -> bool:
        """As Total-Text's poly_gt_img1.mat is."""
        return (
            file.place.suffix.lower() in _LABEL_SUFFIXES
            and fold(file.place.stem).rpartition(LABEL_PREFIX)[2] in self._names
        )


def _is_named_as_labels(file: File) -> bool:
    words = ("annotat", "label", "box", "ground")
    return file.place.suffix.lower() in _LABEL_SUFFIXES and any(
        word in fold(file.place.stem) for word in words
    )
