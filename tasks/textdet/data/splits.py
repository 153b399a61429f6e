"""Deciding what a run trains on and what it is tested on."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nose_core.console import say
from nose_core.draws import Stream, permutation
from nose_core.errors import NoseError, raise_problems
from nose_core.files import real_places, refuse_overlap

from ..east.rbox import fit_rectangles
from ..icdar.boxes import Protocol
from ..icdar.labels import parse_labels
from ..recipe import DataSettings, TextRecipe
from .generated import GeneratedScenes
from .layout import find_splits
from .pairing import pair_up
from .scenes import Entry, Scenes, StoredScenes, check_images
from .split import Split


@dataclass(frozen=True)
class Splits:
    train: Scenes
    test: Scenes
    protocol: Protocol
    upright: bool | None  # None if the splits' formats differ in that
    description: str
    fingerprint: str


class _Checked(NamedTuple):
    entries: list[Entry]
    protocol: Protocol
    upright: bool
    digest: str


def open_splits(recipe: TextRecipe, data: Path | None, val: Path | None) -> Splits:
    settings = recipe.data
    if data is None:
        if val is not None:
            raise NoseError("--val needs --data; to score a run on other images, use `nose eval icdar`")
        train, test = (
            GeneratedScenes("train", settings.generated),
            GeneratedScenes("test", settings.generated // 10 or 1),
        )
        description = (
            f"Generated scene text, as no --data was given: {len(train):,} images to train on, "
            f"and {len(test):,} others to test on."
        )
        return Splits(train, test, "ic15", bool(settings.upright), description, "generated")

    train_split, test_split = _choose(data, val)
    problems: list[str] = []
    training = _check(train_split, settings, problems, for_training=True)
    testing = _check(test_split, settings, problems, for_training=False) if test_split else training
    raise_problems(problems)

    if test_split:
        train_entries, test_entries = training.entries, testing.entries
        tested = f"{len(test_entries):,} test images from {test_split.place}"
    else:
        train_entries, test_entries = _hold_out(training.entries, settings.hold_out, train_split.place)
        tested = f"there is no test split, so {len(test_entries):,} others are held out to test on"
    _require_words(train_entries, settings, train_split.place)
    if all(entry.labels.ignore.all() for entry in test_entries):
        say("warning: the test images have no box to find, so their figures will be 0")
    return Splits(
        StoredScenes(train_entries, training.upright),
        StoredScenes(test_entries, testing.upright),
        testing.protocol,
        training.upright if training.upright == testing.upright else None,
        f"{len(train_entries):,} training images from {train_split.place}; {tested}.",
        training.digest + testing.digest,
    )


def _choose(data: Path, val: Path | None) -> tuple[Split, Split | None]:
    splits = find_splits(data)
    train = splits.pop("train", None) or splits.pop("", None)
    if train is None:
        raise NoseError(f"{data}: has a {' and a '.join(splits)} split, but nothing to train on")
    if "" in splits and splits[""].labelled and not (val and val.resolve().is_relative_to(data.resolve())):
        # The word "train" may be an accident, as in train_station/.
        raise NoseError(
            f"{splits[''].place}: labelled, but in no split, while {train.place} is named for training; "
            "rename or move one of them, or name the folders with --data and --val"
        )
    # MLT's test images have no published labels, which leaves its validation split.
    name = next((name for name in ("test", "validation") if name in splits and splits[name].labelled), None)
    test = _only_test_split(val) if val else splits.pop(name) if name else None
    for unused in splits.values():
        if not (test and real_places(unused.images) <= real_places(test.images)):
            why = "it is not the training or test split" if unused.labelled else "it has no labels"
            say(f"warning: leaving out {len(unused.images):,} image(s) in {unused.place}, as {why}")
    if test:
        refuse_overlap(train.images, test.images)
    return train, test


def _only_test_split(val: Path) -> Split:
    splits = find_splits(val)
    preferred = [splits[name] for name in ("test", "validation", "", "train") if name in splits]
    return next((split for split in preferred if split.labelled), preferred[0])


def _check(split: Split, settings: DataSettings, problems: list[str], for_training: bool) -> _Checked:
    # ICDAR's coordinates refer to the stored pixels, and those of other tools to the picture as shown.
    upright = split.catalogued if settings.upright is None else settings.upright
    if split.catalogued:
        problems += split.problems
        entries = [
            Entry(image, split.listed[image].labels(), split.listed[image].size) for image in split.images
        ]
        return _Checked(entries, "ic15", upright, check_images(entries, upright, problems))
    pairs = pair_up(split, problems)
    truth = parse_labels({str(image): text for image, text in pairs.items()}, problems, for_training)
    for warning in truth.warnings:
        say(f"warning: {warning}")
    entries = [Entry(image, truth.images[str(image)]) for image in pairs]
    return _Checked(entries, truth.protocol or "ic15", upright, check_images(entries, upright, problems))


def _hold_out(entries: list[Entry], share: float, place: str) -> tuple[list[Entry], list[Entry]]:
    """The same images whatever the seed, so that runs can be compared."""
    if len(entries) < 2:
        raise NoseError(f"{place}: one image is too few to both train and test on")
    count = min(max(1, round(share * len(entries))), len(entries) - 1)
    order = permutation(len(entries), Stream.HOLD_OUT)
    return [entries[i] for i in sorted(order[count:])], [entries[i] for i in sorted(order[:count])]


def _require_words(entries: list[Entry], settings: DataSettings, place: str) -> None:
    """Without a positive the loss is tiny, and nothing is learned."""
    for _, labels, _ in entries:
        if (fit_rectangles(labels.quads[~labels.ignore]).sizes.min(axis=1) >= settings.smallest_text).any():
            return
    boxes = sum(len(entry.labels.quads) for entry in entries)
    ignored = sum(int(entry.labels.ignore.sum()) for entry in entries)
    raise NoseError(
        f"{place}: nothing to learn from: of {boxes} boxes in {len(entries)} training images, {ignored} are "
        f"don't-care (###) and {boxes - ignored} are thinner than {settings.smallest_text:g} pixels"
    )
