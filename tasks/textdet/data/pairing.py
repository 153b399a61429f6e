"""Finding each image's own label file."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from nose_core.console import say
from nose_core.errors import some_of
from nose_core.files import File, fold

from ..icdar.lines import image_key
from .split import Split, is_label_name


def pair_up(split: Split, problems: list[str]) -> dict[File, File]:
    """Each image with its label file: the one of its name whose path is most like the image's own."""
    if not split.images:
        problems.append(f"{split.place}: holds labels, but their images are missing")
    by_name: dict[str | None, _Namesakes] = defaultdict(_Namesakes)
    for text in split.texts:
        by_name[image_key(text, "gt_")].texts.append(text)

    pairs: dict[File, File] = {}
    claimed: dict[File, File] = {}
    for image in split.images:
        namesakes = by_name.get(fold(image.place.stem)) or by_name.get(fold(image.place.name))
        candidates = namesakes.nearest(image) if namesakes else []
        if not candidates:
            problems.append(
                f"{image}: has no labels; add gt_{image.place.stem}.txt (empty, if it shows no text)"
            )
        elif len(candidates) > 1:
            problems.append(f"{image}: its labels could be {candidates[0]} or {candidates[1]}; keep one")
        elif claimed.setdefault(candidates[0], image) != image:
            problems.append(f"{image}: would share {candidates[0]} with {claimed[candidates[0]]}; keep one")
        else:
            pairs[image] = candidates[0]
    if spare := [str(text) for text in split.texts if is_label_name(text) and text not in claimed]:
        say(f"warning: {len(spare)} label file(s) have no image, and are left out: {some_of(spare)}")
    return pairs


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
