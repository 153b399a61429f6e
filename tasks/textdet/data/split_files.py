"""The files of one split, before any of them is read in full."""

from dataclasses import dataclass, field
from functools import cached_property

from nose_core.base.files import File, normalise_name

from ..formats.names import LABEL_PREFIX, has_label_prefix, image_key, is_per_image_label_file
from ..formats.reader import suffix_of
from ..formats.recognise import unsupported_export_message
from ..formats.split_lists import is_split_list
from ..formats.words import ImageLabels

NO_SPLIT = ""  # In place of a split's name, for files that nothing assigns to one.

# Files with these suffixes may hold labels, whether or not we can read them.
_LABEL_SUFFIXES = (".txt", ".gt", ".xml", ".json", ".jsonl", ".csv", ".tsv", ".mat", ".xlsx", ".parquet")
_WORDS_IN_LABEL_NAMES = ("annotat", "label", "box", "ground")
_NON_LABEL_PREFIXES = ("readme", "licen", "classes.")


@dataclass
class SplitFiles:
    """The images of one split, and the files that may label them.

    The labels come either from catalogues (one file for many images) or from a file for each image.

    Attributes:
        place: Where the split is, for messages.
        images: Its image files.
        other_files: Its files that are not images.
        catalogue_labels: What catalogues say of each image.
        catalogue_problems: What is wrong with those catalogues.
        dataset_files: The files of the whole dataset that are not images, such as data.yaml.
    """

    place: str
    images: list[File] = field(default_factory=list)
    other_files: list[File] = field(default_factory=list)
    catalogue_labels: dict[File, ImageLabels] = field(default_factory=dict)
    catalogue_problems: list[str] = field(default_factory=list)
    dataset_files: list[File] = field(default_factory=list)

    @property
    def has_catalogue(self) -> bool:
        """Whether a catalogue (one label file for many images) covers this split, even a faulty one."""
        return bool(self.catalogue_labels or self.catalogue_problems)

    @cached_property
    def label_files(self) -> list[File]:
        """The files that are named as one image's labels, and are in a format that we read."""
        return [file for file in self._candidate_label_files if is_per_image_label_file(file)]

    @property
    def has_txt_labels(self) -> bool:
        """Whether any of the per-image label files is a .txt file."""
        return any(suffix_of(file) == "txt" for file in self.label_files)

    def is_labelled(self) -> bool:
        """Return whether the split seems to have labels.

        Labels in a format that we cannot read count too, so that they are reported and not taken for none.
        """
        if self.has_catalogue or self._candidate_label_files:
            return True
        for file in self.other_files:
            if self.is_named_after_an_image(file):
                return True
            if self.images and (_has_label_like_name(file) or unsupported_export_message(file)):
                return True
        return False

    def unrecognised_label_files(self) -> list[File]:
        """Return the files that might hold labels, but are not per-image label files that we can read."""
        recognised = set(self.label_files)
        # A split without any labels of its own may have them elsewhere in the dataset.
        searched = self.other_files if recognised or not self.dataset_files else self.dataset_files
        return [file for file in searched if file not in recognised and _might_hold_labels(file)]

    def is_named_after_an_image(self, file: File) -> bool:
        """Return whether the file may label one of the images, as Total-Text's poly_gt_img1.mat does."""
        if not _has_label_suffix(file):
            return False
        name_after_prefix = normalise_name(file.full_path.stem).rpartition(LABEL_PREFIX)[2]
        return name_after_prefix in self._image_names

    @cached_property
    def _image_names(self) -> set[str]:
        """Every name by which a label file may refer to one of the split's images."""
        return {name for image in self.images for name in names_of_image(image)}

    @cached_property
    def _candidate_label_files(self) -> list[File]:
        """The files that are named as one image's labels, whatever they hold."""
        candidates = []
        for file in self.other_files:
            is_gt_txt = has_label_prefix(file) and suffix_of(file) == "txt"
            if is_gt_txt or image_key(file, LABEL_PREFIX) in self._image_names:
                candidates.append(file)
        return candidates


def names_of_image(image: File) -> list[str]:
    """Return the names by which a label file may refer to the image, with the likeliest first."""
    path = image.full_path
    stem = normalise_name(path.stem)
    name = normalise_name(path.name)
    # ArT's images have the label files' prefix too.
    return [stem, name, stem.removeprefix(LABEL_PREFIX), name.removeprefix(LABEL_PREFIX)]


def _has_label_suffix(file: File) -> bool:
    return file.full_path.suffix.lower() in _LABEL_SUFFIXES


def _has_label_like_name(file: File) -> bool:
    """Return whether the file has a name such as annotations.xml or boxes.csv."""
    stem = normalise_name(file.full_path.stem)
    return _has_label_suffix(file) and any(word in stem for word in _WORDS_IN_LABEL_NAMES)


def _might_hold_labels(file: File) -> bool:
    """Return whether the file has a label file's suffix, and is no README, licence, class or split list."""
    return (
        _has_label_suffix(file)
        and not normalise_name(file.full_path.name).startswith(_NON_LABEL_PREFIXES)
        and not is_split_list(file)
    )
