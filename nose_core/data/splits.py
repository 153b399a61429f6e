"""Which split a folder's or a file's name stands for, and which one is a run's validation set."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

TRAIN = "train"
VALIDATION = "validation"
TEST = "test"

_SPLIT_BY_WORD = {
    "train": TRAIN,
    "training": TRAIN,
    "trainval": TRAIN,
    "val": VALIDATION,
    "valid": VALIDATION,
    "validation": VALIDATION,
    "eval": VALIDATION,
    "dev": VALIDATION,
    "test": TEST,
    "testing": TEST,
}
_FILLER_WORDS = {"", "data", "images", "list", "split", "autosplit"}
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_LETTERS = re.compile(r"[^\W\d_]+")
_SET_SUFFIX = re.compile(r"(data)?sets?$")  # as in "trainset"

T = TypeVar("T")


@lru_cache
def split_named(name: str) -> str:
    """Return "train", "validation" or "test" if a word of a file's or folder's name stands for that split.

    So Challenge4_Test_Task1_GT gives "test". Return "" if the words name no split, or contradict each other.
    """
    words = _meaningful_words(name)
    if len(words) > 1:  # "dev" names a split only on its own, and not in dev_board
        words = [word for word in words if word != "dev"]
    splits = {_SPLIT_BY_WORD[word] for word in words if word in _SPLIT_BY_WORD}
    if splits == {TRAIN, VALIDATION}:  # as in train_val
        return TRAIN
    return splits.pop() if len(splits) == 1 else ""


def names_only_a_split(name: str) -> bool:
    """Return whether a name says nothing but a split, as test_set does and test_tube does not."""
    return len(_meaningful_words(name)) == 1 and bool(split_named(name))


def first_split_named(names: Sequence[str]) -> str:
    """Return the split, such as "train", of the first of these folder names that stands for one, or "".

    So the folders of test/train_station/ give "test".
    """
    for name in names:
        if split := split_named(name):
            return split
    return ""


def shared_depth(paths: Sequence[Sequence[str]]) -> int:
    """Return how many leading folders all these paths share. Each path is given as its names, in order."""
    depth = 0
    for names_at_depth in zip(*paths, strict=False):
        if len(set(names_at_depth)) > 1:
            break
        depth += 1
    return depth


def split_to_test(splits: Mapping[str, T], is_labelled: Callable[[T], bool]) -> T | None:
    """Return the test split if it has labels, which a published one often lacks, or else the validation one.

    `splits` holds a dataset's splits by name. Return None if neither of the two is there with labels.
    """
    for name in (TEST, VALIDATION):
        if name in splits and is_labelled(splits[name]):
            return splits[name]
    return None


def split_meant_by_val(splits: Mapping[str, T], is_labelled: Callable[[T], bool]) -> T:
    """Return the split to test on, among those found at the path that the user gave as --val.

    `splits` holds them by name, with "" for data that names no split. The result is the first that has
    labels, in the order test, validation, unnamed and train; or just the first, if none has.
    """
    by_preference = [splits[name] for name in (TEST, VALIDATION, "", TRAIN) if name in splits]
    for split in by_preference:
        if is_labelled(split):
            return split
    return by_preference[0]


def _meaningful_words(name: str) -> list[str]:
    """Split a name into lower-case words, without digits and fillers such as "data" or "set"."""
    spaced = _CAMEL_CASE_BOUNDARY.sub(" ", name).casefold()
    stems = [_SET_SUFFIX.sub("", word) for word in _LETTERS.findall(spaced)]
    return [stem for stem in stems if stem not in _FILLER_WORDS]
