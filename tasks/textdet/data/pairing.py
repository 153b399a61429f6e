"""Finding each image's own label file."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from nose_core.base.errors import join_first_few
from nose_core.base.files import File
from nose_core.data.left_out import leave_out

from ..formats.names import LABEL_PREFIX, has_label_prefix, image_key, select_by_suffix
from ..formats.recognise import unsupported_export_message
from ..formats.table import FORMAT_TITLES
from .split_files import SplitFiles, names_of_image


def pair_images_with_labels(
    split: SplitFiles, problems: list[str], format: str | None = None
) -> tuple[dict[File, File], list[File]]:
    """Return a map from each of a split's images to its label file, and the images that have none.

    Where several label files have an image's name, it takes the one whose path is most like its own, and then
    the suffix of `format`, if the user chose one. An image whose label file is ambiguous adds a message to
    `problems`, and is in neither result.
    """
    if not split.images:
        problems.append(f"{split.place}: holds labels, but their images are missing")
    files_by_name: dict[str | None, _SameNameFiles] = defaultdict(_SameNameFiles)
    for label_file in split.label_files:
        files_by_name[image_key(label_file, LABEL_PREFIX)].files.append(label_file)

    image_by_label_file: dict[File, File] = {}
    unlabelled = []
    for image in split.images:
        candidates = select_by_suffix(_nearest_label_files(image, files_by_name), format)
        if not candidates:
            unlabelled.append(image)
        elif len(candidates) > 1:
            problems.append(f"{image}: its labels could be {candidates[0]} or {candidates[1]}; keep one")
        else:
            label_file = candidates[0]
            owner = image_by_label_file.setdefault(label_file, image)
            if owner != image:
                problems.append(f"{image}: would share {label_file} with {owner}; keep one")

    pairs = {image: label_file for label_file, image in image_by_label_file.items()}
    leave_out(_orphaned_label_files(split, pairs), "label file(s) that have no image")
    return pairs, unlabelled


def describe_missing_labels(images: list[File], split: SplitFiles) -> list[str]:
    """Return error messages for a split's `images` that have no label file, naming the likeliest cause."""
    if not images:
        return []
    unrecognised = split.unrecognised_label_files()
    for file in unrecognised:
        if message := unsupported_export_message(file):
            return [message]
    if unrecognised:
        file_names = join_first_few([str(file) for file in unrecognised])
        return [
            f"{split.place}: {len(images):,} image(s), such as {images[0].full_path.name}, "
            "have no labels that "
            f"can be read. Are they in {file_names}? Name each after its image, or convert them: "
            f"the formats are {FORMAT_TITLES}"
        ]
    if not split.label_files:
        return [
            f"{split.place}: none of its {len(images):,} images has labels; the formats are {FORMAT_TITLES}"
        ]
    if not split.has_txt_labels:
        return [f"{image}: has no labels; label it as the others are, or move it away" for image in images]
    return [
        f"{image}: has no labels; add gt_{image.full_path.stem}.txt (empty, if it shows no text)"
        for image in images
    ]


@dataclass
class _SameNameFiles:
    """Label files that share a name. They are indexed, as a thousand clips may each have a frame_1.txt."""

    files: list[File] = field(default_factory=list)

    def nearest_to(self, image: File) -> list[File]:
        """Return the label files beside the image, or else those sharing the most folder names with it."""
        if len(self.files) < 2:
            return self.files
        folder = image.full_path.parent
        if folder in self._by_folder:
            return self._by_folder[folder]

        shared_names: Counter[File] = Counter()
        for folder_name in set(folder.parts):
            matching = self._by_folder_name.get(folder_name, [])
            if len(matching) < len(self.files):  # A name that all of them share tells none apart.
                shared_names.update(matching)
        if not shared_names:
            return self.files
        highest = max(shared_names.values())
        return sorted((file for file, count in shared_names.items() if count == highest), key=str)

    @cached_property
    def _by_folder(self) -> dict[Path, list[File]]:
        """The label files, by the folder that holds them."""
        index = defaultdict(list)
        for file in self.files:
            index[file.full_path.parent].append(file)
        return index

    @cached_property
    def _by_folder_name(self) -> dict[str, list[File]]:
        """The files, under the name of every folder in their paths."""
        index = defaultdict(list)
        for file in self.files:
            for folder_name in set(file.full_path.parent.parts):
                index[folder_name].append(file)
        return index


def _nearest_label_files(image: File, files_by_name: dict[str | None, _SameNameFiles]) -> list[File]:
    """Return the label files that are named after the image, and lie nearest to it in the folder tree.

    `files_by_name` groups the label files by the name of the image that they are for.
    """
    for name in names_of_image(image):
        if name in files_by_name:
            return files_by_name[name].nearest_to(image)
    return []


def _orphaned_label_files(split: SplitFiles, pairs: dict[File, File]) -> list[File]:
    """Return the split's gt_* label files that have no image. `pairs` maps images to their label files."""
    paired_names = {image_key(label_file, LABEL_PREFIX) for label_file in pairs.values()}
    return [
        label_file
        for label_file in split.label_files
        if has_label_prefix(label_file) and image_key(label_file, LABEL_PREFIX) not in paired_names
    ]
