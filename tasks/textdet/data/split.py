"""A split's files, and which split a folder's or a file's name stands for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile

from nose_core.files import File, fold

from ..icdar.catalogues import Listed
from ..icdar.lines import image_key

# Whole words of a name, which covers the official ones, such as Challenge4_Test_Task1_GT.
_SPLIT_WORDS = {
    "train": {"train", "training", "trainset"},
    "test": {"test", "testing", "testset"},
    "validation": {"val", "valid", "validation", "eval"},
}


@dataclass
class Split:
    place: str  # for messages
    images: list[File] = field(default_factory=list)
    texts: list[File] = field(default_factory=list)
    # If catalogues label it: what they say of each image, and what is wrong with them.
    listed: dict[File, Listed] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @property
    def catalogued(self) -> bool:
        return bool(self.listed or self.problems)

    @property
    def labelled(self) -> bool:
        if self.catalogued:
            return True
        stems = {fold(image.place.stem) for image in self.images}
        return any(is_label_name(text) or image_key(text, "gt_") in stems for text in self.texts)


def is_label_name(file: File) -> bool:
    return fold(file.place.name).startswith("gt_")


def shared_depth(paths: Sequence[Sequence[str]]) -> int:
    """Of folders that wrap them all, such as my_training_data/. These name a split only as a last resort."""
    return sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False)))


def split_of(names: Sequence[str]) -> str:
    """The split that the first such name stands for, so that test/train_station/ is for testing."""
    return next(filter(None, map(_named, names)), "")


@lru_cache
def _named(name: str) -> str:
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    named = [split for split, names in _SPLIT_WORDS.items() if words & names]
    return named[0] if len(named) == 1 else ""
