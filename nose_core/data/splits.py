"""Which split a folder's or a file's name stands for, and which one is a run's validation set."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import TypeVar

TRAIN, VALIDATION, TEST = "train", "validation", "test"

_SPLITS = {
    **dict.fromkeys(("train", "training", "trainval"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "eval", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}
_FILLERS = {"", "data", "images", "list", "split", "autosplit"}
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")

T = TypeVar("T")


@lru_cache
def split_named(name: str) -> str:
    """By its whole words, as in Challenge4_Test_Task1_GT; "" if they name no split, or contradict."""
    words = _words(name)
    named = {_SPLITS[word] for word in words if word in _SPLITS and (word != "dev" or len(words) == 1)}
    return TRAIN if named == {TRAIN, VALIDATION} else named.pop() if len(named) == 1 else ""


def names_only_a_split(name: str) -> bool:
    """As test_set does, and test_tube does not."""
    return len(_words(name)) == 1 and bool(split_named(name))


def split_of(names: Sequence[str]) -> str:
    """The split that the first such name stands for, so that test/train_station/ is for testing."""
    return next(filter(None, map(split_named, names)), "")


def shared_depth(paths: Sequence[Sequence[str]]) -> int:
    """Of folders that wrap them all, such as my_training_data/. These name a split only as a last resort."""
    return sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False)))


def split_to_test(splits: Mapping[str, T], is_labelled: Callable[[T], bool]) -> T | None:
    """A published test split often has no labels, which leaves the validation split."""
    return next(
        (splits[name] for name in (TEST, VALIDATION) if name in splits and is_labelled(splits[name])), None
    )


def split_meant_by_val(splits: Mapping[str, T], is_labelled: Callable[[T], bool]) -> T:
    """Of the splits in a place that the user named as --val."""
    preferred = [splits[name] for name in (TEST, VALIDATION, "", TRAIN) if name in splits]
    return next(filter(is_labelled, preferred), preferred[0])


def _words(name: str) -> list[str]:
    words = re.findall(r"[^\W\d_]+", _CAMEL_HUMP.sub(" ", name).casefold())
    return [stem for word in words if (stem := re.sub(r"(data)?sets?$", "", word)) not in _FILLERS]
