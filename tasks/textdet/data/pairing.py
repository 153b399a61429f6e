"""Finding each image's own label file."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from nose_core.base.errors import some_of
from nose_core.base.files import File, fold
from nose_core.data.left_out import leave_out

from ..formats.names import LABEL_PREFIX, image_key, is_label_name, preferred
from ..formats.recognise import unread_export
from ..formats.table import TITLES
from .split import Split


def pair_up(
    split: Split, problems: list[str], format: str | None = None
) -> tuple[dict[File, File], list[File]]:
    """Each image with its label file, and the images that have none.

    Of files with its name, it is the one whose path is most like the image's own.
    """
    if not split.images:
        problems.append(f"{split.place}: holds labels, but their images are missing")
    by_name: dict[str | None, _Namesakes] = defaultdict(_Namesakes)
    for text in split.label_files:
        by_name[image_key(text, LABEL_PREFIX)].texts.append(text)

    pairs: dict[File, File] = {}
    claimed: dict[File, File] = {}
    unlabelled = []
    for image in split.images:
        names = [fold(image.place.stem), fold(image.place.name)]
        names += [name.removeprefix(LABEL_PREFIX) for name in names]  # ArT's images have it too
        namesakes = next((by_name[name] for name in names if name in by_name), None)
        candidates = preferred(namesakes.nearest(image), format) if namesakes else []
        if not candidates:
            unlabelled.append(image)
        elif len(candidates) > 1:
            problems.append(f"{image}: its labels could be {candidates[0]} or {candidates[1]}; keep one")
        elif claimed.setdefault(candidates[0], image) != image:
            problems.append(f"{image}: would share {candidates[0]} with {claimed[candidates[0]]}; keep one")
        else:
            pairs[image] = candidates[0]
    used = {image_key(text, LABEL_PREFIX) for text in claimed}
    spare = [
        text
        for text in split.label_files
        if is_label_name(text) and image_key(text, LABEL_PREFIX) not in used
    ]
    leave_out(spare, "label file(s) that have no image")
    return pairs, unlabelled


def without_labels(images: list[File], split: Split) -> list[str]:
    """What to tell the user of images that no label file is for."""
    if not images:
        return []
    if export := next(filter(None, map(unread_export, split.unread())), None):
        return [export]
    if unread := [str(file) for file in split.unread()]:
        return [
            f"{split.place}: {len(images):,} image(s), such as {images[0].place.name}, have no labels that "
            f"can be read. Are they in {some_of(unread)}? Name each after its image, or convert them: "
            f"the formats are {TITLES}"
        ]
    if not split.label_files:
        return [f"{split.place}: none of its {len(images):,} images has labels; the formats are {TITLES}"]
    if not split.has_label_lines:
        return [f"{image}: has no labels; label it as the others are, or move it away" for image in images]
    return [
        f"{image}: has no labels; add gt_{image.place.stem}.txt (empty, if it shows no text)"
        for image in images
    ]


@dataclass
class _Namesakes:
    """Label files of one name. Indexed, since each of a thousand clips may have its frame_1.txt."""

    texts: list[File] = field(default_factory=list)

    def nearest(self, image: File) -> list[File]:
        """Those beside the image or, failing that, those that share the most folder names with it."""
        if len(self.texts) < 2:
            return self.texts
        folder = image.place.parent
        if folder in self._under:
            return self._under[folder]
        groups = (self._under.get(name, []) for name in set(folder.parts))
        # A name that all of them share tells none apart.
        shared = Counter(text for group in groups if len(group) < len(self.texts) for text in group)
        most = max(shared.values(), default=0)
        return sorted((text for text in shared if shared[text] == most), key=str) or self.texts

    @cached_property
    def _under(self) -> dict[Path | str, list[File]]:
        """By the folder that holds them, and by each name in its path."""
        texts: dict[Path | str, list[File]] = defaultdict(list)
        for text in self.texts:
            texts[text.place.parent].append(text)
            for name in set(text.place.parent.parts):
                texts[name].append(text)
        return texts
