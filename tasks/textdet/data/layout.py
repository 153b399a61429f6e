"""Finding the splits of a data set, and the label file of each image."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from nose_core.console import say
from nose_core.errors import NoseError, some_of
from nose_core.files import File, fold, is_hidden, list_files
from nose_core.images import is_image

from ..icdar.lines import image_key

# Whole words of a folder's name, which covers the official ones, such as Challenge4_Test_Task1_GT.
_SPLIT_WORDS = {
    "train": {"train", "training", "trainset"},
    "test": {"test", "testing", "testset"},
    "validation": {"val", "valid", "validation"},
}


@dataclass
class Split:
    place: str  # for messages
    images: list[File] = field(default_factory=list)
    texts: list[File] = field(default_factory=list)

    @property
    def labelled(self) -> bool:
        stems = {fold(image.place.stem) for image in self.images}
        return any(_is_label_name(text) or image_key(text, "gt_") in stems for text in self.texts)


def find_splits(root: Path) -> dict[str, Split]:
    """The files below `root`, under "train", "test", "validation" or, where no folder names a split, ""."""
    everything = list_files(root)
    paths = [file.place.relative_to(root).parts[:-1] for file in everything]
    # A folder that wraps everything, such as my_training_data/, names a split only if none inside does.
    wrappers = _shared_depth(paths)
    files: dict[str, list[File]] = defaultdict(list)
    for file, folders in zip(everything, paths, strict=True):
        files[_split_of(folders[wrappers:]) or _split_of(folders)].append(file)
    if not any(map(is_image, files.get("train", []))) and files.get("train") and files.get(""):
        files["train"] += files.pop("")  # only the labels' folder says "train", as in MLT 2019
    for folder in sorted(root.glob("*")):
        if (
            _split_of([folder.name])
            and not is_hidden(folder.name)
            and folder.is_dir()
            and not list_files(folder)
        ):
            raise NoseError(f"{folder}: the folder is empty; fill it or remove it")
    splits = {name: _split(root, found) for name, found in files.items()}
    if not any(split.images for split in splits.values()):
        raise NoseError(f"{root}: {'holds no images' if files else 'the folder is empty'}")
    return {name: split for name, split in splits.items() if split.images or split.labelled}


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
    if spare := [str(text) for text in split.texts if _is_label_name(text) and text not in claimed]:
        say(f"warning: {len(spare)} label file(s) have no image, and are left out: {some_of(spare)}")
    return pairs


def _is_label_name(file: File) -> bool:
    return fold(file.place.name).startswith("gt_")


def _split(root: Path, files: Sequence[File]) -> Split:
    tops = sorted({file.place.relative_to(root).parts[0] for file in files if file.place.parent != root})
    return Split(
        str(root / tops[0]) if len(tops) == 1 else f"{root} ({some_of(tops)})" if tops else str(root),
        [file for file in files if is_image(file)],
        [file for file in files if file.place.suffix.lower() == ".txt"],
    )


def _shared_depth(paths: Sequence[Sequence[str]]) -> int:
    return sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False)))


def _split_of(folders: Sequence[str]) -> str:
    """The split that the outermost such folder names, so that test/train_station/ is for testing."""
    for folder in folders:
        words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", folder)}
        named = [split for split, names in _SPLIT_WORDS.items() if words & names]
        if len(named) == 1:
            return named[0]
    return ""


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
