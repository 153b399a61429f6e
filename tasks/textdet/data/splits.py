"""Deciding what a run trains on and what it is tested on."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nose_core.base.console import say
from nose_core.base.errors import NoseError, noting, raise_problems
from nose_core.base.files import File, real_places
from nose_core.base.rng import Stream, permutation
from nose_core.data.duplicates import (
    NO_KEYS,
    Keys,
    copies_in,
    first_of_each,
    left_out,
    left_out_of_training,
    refuse_copies,
    require_enough_unseen,
    with_earlier,
)
from nose_core.data.images import halvings, read_size
from nose_core.data.ranges import with_range
from nose_core.data.splits import TRAIN, split_meant_by_val, split_to_test

from ..icdar.boxes import Protocol
from ..icdar.words import Listed, text_categories
from ..recipe import DataSettings, TextRecipe
from ..scales import scales_for, word_heights
from .generated import GeneratedScenes
from .layout import find_splits
from .reading import read_split
from .scenes import Checked, Entry, Scenes, StoredScenes, check_images
from .split import Split

_FEWEST_TO_SPARE, _MOST_SPARED = 20, 100  # of the training images, for thresholds
_MOST_MEASURED = 2000


@dataclass(frozen=True)
class Splits:
    train: Scenes
    test: Scenes
    protocol: Protocol
    description: str
    fingerprint: str
    chosen: dict[str, Any] = field(default_factory=dict)  # the settings that suit the data, by dotted key
    train_keys: Keys | None = None
    held_out: Scenes | None = None  # from training, to choose thresholds on


class _Part(NamedTuple):
    entries: list[Entry]
    upright: bool
    checked: Checked

    def only(self, chosen: np.ndarray) -> "_Part":
        keys, sides = self.checked.keys[chosen], self.checked.longest_sides[chosen]
        checked = self.checked._replace(keys=keys, longest_sides=sides)
        return _Part([self.entries[index] for index in chosen.tolist()], self.upright, checked)

    def name(self, index: int) -> File:
        return self.entries[index].file

    def has_words(self) -> bool:
        return not all(entry.labels.ignore.all() for entry in self.entries)

    def halvings(self, longest_side: int) -> list[int]:
        """Of each image, on its way to the working size."""
        return [halvings(side, longest_side) for side in self.checked.longest_sides.tolist()]

    def word_heights(self, longest_side: int) -> np.ndarray:
        """At working size, in enough of the images with words to tell their spread."""
        shrinking = np.minimum(1, longest_side / self.checked.longest_sides)
        words = (labels.quads[~labels.ignore] for _, labels, _ in self.entries)
        found = [(quads, scale) for quads, scale in zip(words, shrinking, strict=True) if len(quads)]
        some = found[:: 1 + len(found) // _MOST_MEASURED]
        return np.concatenate([scale * word_heights(quads) for quads, scale in some])


def open_splits(
    recipe: TextRecipe, data: Path | None, val: Path | None, trained_on: Keys = NO_KEYS
) -> Splits:
    settings, problems = recipe.data, list[str]()
    if data is None:
        if val is not None:
            raise NoseError("--val needs --data; to score a run on other images, use `nose eval icdar`")
        return _generated(settings)

    train_split, test_split = _choose(data, val, settings)
    read = [read_split(train_split, settings, problems, for_training=True)]
    read += [read_split(test_split, settings, problems, for_training=False)] if test_split else []
    categories = text_categories(
        [each for part in read for each in part.listed.values()], settings.categories, data
    )
    settings = with_range(settings, list(read[0].listed))
    parts = [_check(part.listed, categories, settings, problems) for part in read]
    raise_problems(problems)

    whole, others = parts[0], parts[-1]
    _require_words(whole.entries, settings, train_split.place)
    if test_split:
        test, note = _without_copies(others, whole, trained_on, settings)
        train, held_out = _for_thresholds(whole, trained_on, settings)
        tested = f"{len(held_out.entries):,} others are held out to find thresholds on; " if held_out else ""
        tested += f"{len(test.entries):,} test images from {test_split.place}.{note}"
    else:
        train, held_out = _hold_out(whole, trained_on, settings, train_split.place)
        test = held_out
        copies = len(whole.entries) - len(train.entries) - len(test.entries)
        tested = f"there is no validation set, so {len(test.entries):,} others are held out as one."
        tested += left_out_of_training(copies)
    _require_words(train.entries, settings, train_split.place)
    if not test.has_words() and settings.finds_its_test_set:
        raise NoseError(
            f"{(test_split or train_split).place}: the test images have no box to find; pass others as --val"
        )
    chosen = {
        "data.range": settings.range,
        "data.upright": train.upright if train.upright == test.upright else None,
        # A network that has seen no sideways photograph must not be shown one.
        "detect.upright": train.upright or not (whole.checked.any_rotated or recipe.data.upright is False),
        "detect.scales": scales_for(train.word_heights(settings.longest_side)),
    }
    return Splits(
        StoredScenes(train.entries, train.upright, settings, train.halvings(settings.longest_side)),
        StoredScenes(test.entries, test.upright, settings),
        read[-1].protocol,
        f"{len(train.entries):,} training images from {train_split.place}; {tested}",
        whole.checked.digest + others.checked.digest,
        chosen,
        train.checked.keys,
        StoredScenes(held_out.entries, held_out.upright, settings) if held_out else None,
    )


def _generated(settings: DataSettings) -> Splits:
    train = GeneratedScenes("train", settings.generated)
    test = GeneratedScenes("test", settings.generated // 10 or 1)
    description = (
        f"Generated scene text, as no --data was given: {len(train):,} images to train on, "
        f"and {len(test):,} others as a validation set."
    )
    chosen = {"data.upright": False, "detect.upright": True, "detect.scales": [1]}
    held_out = GeneratedScenes("held-out", len(test))
    return Splits(train, test, "ic15", description, "generated", chosen, held_out=held_out)


def _choose(data: Path, val: Path | None, settings: DataSettings) -> tuple[Split, Split | None]:
    outlines = settings.outlines is not False
    splits = find_splits(data, outlines, declared=settings.finds_its_test_set)
    train = splits.pop(TRAIN, None) or splits.pop("", None)
    if train is None:
        raise NoseError(f"{data}: has a {' and a '.join(splits)} split, but nothing to train on")
    if "" in splits and splits[""].labelled and not (val and val.resolve().is_relative_to(data.resolve())):
        # The word "train" may be an accident, as in train_station/.
        raise NoseError(
            f"{splits[''].place}: labelled, but in no split, while {train.place} is named for training; "
            "rename or move one of them, or name the folders with --data and --val"
        )
    if val:
        test: Split | None = split_meant_by_val(find_splits(val, outlines), lambda split: split.labelled)
    else:
        test = None if settings.test_on == "held-out" else split_to_test(splits, lambda split: split.labelled)
    if not test and settings.test_on == "split":
        raise NoseError(f"{data}: has no labelled test or validation split, which data.test_on asks for")
    for unused in splits.values():
        if unused is not test and not (test and real_places(unused.images) <= real_places(test.images)):
            why = "it is not the training or test split" if unused.labelled else "it has no labels"
            say(f"warning: leaving out {len(unused.images):,} image(s) in {unused.place}, as {why}")
    return train, test


def _check(
    listed: dict[File, Listed], categories: set[str] | None, settings: DataSettings, problems: list[str]
) -> _Part:
    upright = any(each.upright for each in listed.values()) if settings.upright is None else settings.upright
    entries = []
    for image, each in listed.items():
        with noting(problems):
            each = each.in_pixels(read_size(image, upright)) if each.relative else each
            entries.append(Entry(image, each.only(categories).labels(), each.size))
    return _Part(entries, upright, check_images(entries, upright, settings, problems))


def _without_copies(test: _Part, train: _Part, trained_on: Keys, settings: DataSettings) -> tuple[_Part, str]:
    known, known_name = with_earlier(train.checked.keys, train.name, trained_on)
    copies = copies_in(test.checked.keys, known) & (not settings.keep_copies)
    if copies.all():
        raise refuse_copies(test.checked.keys, test.name, known, known_name)
    return test.only(np.flatnonzero(~copies)), left_out(copies, test.name)


def _hold_out(whole: _Part, trained_on: Keys, settings: DataSettings, place: str) -> tuple[_Part, _Part]:
    distinct, order = _shuffled(whole, trained_on, settings)
    if distinct < 2:
        raise NoseError(f"{place}: one distinct image is too few for a training and a validation set")
    count = min(max(1, round(settings.hold_out * distinct)), distinct - 1)
    require_enough_unseen(len(order), count, place)
    return _parted(whole, order, count, settings)


def _for_thresholds(whole: _Part, trained_on: Keys, settings: DataSettings) -> tuple[_Part, _Part | None]:
    distinct, order = _shuffled(whole, trained_on, settings)
    usual = min(round(distinct / 10), _MOST_SPARED) if distinct >= _FEWEST_TO_SPARE else 0
    count = min(usual if settings.threshold_images is None else settings.threshold_images, distinct - 1)
    # With fewer, they would be all the images that are new since the run of --from.
    return _parted(whole, order, count, settings) if 0 < count <= len(order) else (whole, None)


def _shuffled(whole: _Part, trained_on: Keys, settings: DataSettings) -> tuple[int, np.ndarray]:
    """The number of distinct images, and those that no earlier run was trained on. Their order is the same
    whatever the seed, so that runs can be compared."""
    keys = whole.checked.keys
    distinct = np.arange(len(keys)) if settings.keep_copies else first_of_each(keys)
    order = distinct[permutation(len(distinct), Stream.HOLD_OUT)]
    return len(distinct), order if settings.keep_copies else order[~copies_in(keys[order], trained_on)]


def _parted(whole: _Part, order: np.ndarray, count: int, settings: DataSettings) -> tuple[_Part, _Part]:
    """The others, and the first `count` in this order. Copies of those are not trained on."""
    keys = whole.checked.keys
    if not whole.only(order[:count]).has_words() and settings.finds_its_test_set:  # most show no text
        with_words = (n for n, index in enumerate(order) if not whole.entries[index].labels.ignore.all())
        first = next(with_words, 0)
        order[[0, first]] = order[[first, 0]]
    held = np.sort(order[:count])
    apart = np.isin(np.arange(len(keys)), held) if settings.keep_copies else copies_in(keys, keys[held])
    return whole.only(np.flatnonzero(~apart)), whole.only(held)


def _require_words(entries: list[Entry], settings: DataSettings, place: str) -> None:
    """Without a positive the loss is tiny, and nothing is learned."""
    for _, labels, _ in entries:
        if (word_heights(labels.quads[~labels.ignore]) >= settings.smallest_text).any():
            return
    boxes = sum(len(entry.labels.quads) for entry in entries)
    ignored = sum(int(entry.labels.ignore.sum()) for entry in entries)
    raise NoseError(
        f"{place}: nothing to learn from: of {boxes} boxes in {len(entries)} training images, {ignored} are "
        f"don't-care (###) and {boxes - ignored} are thinner than {settings.smallest_text:g} pixels"
    )
