"""Deciding what a run trains on and what it is tested on, with one numbering of the classes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np

from nose_core.base.console import say
from nose_core.base.errors import NoseError, raise_problems, some_of, suggest
from nose_core.base.rng import Stream, permutation
from nose_core.data.class_folders import class_key, read_tree
from nose_core.data.class_splits import find_splits, only_test_split, train_and_test
from nose_core.data.duplicates import copies_in, first_of_each, left_out, left_out_of_training, refuse_copies
from nose_core.data.images import read_image, with_range
from nose_core.data.labelled import Labelled
from nose_core.data.splits import TRAIN

from ..recipe import IMAGENET_CLASSES, DataSettings, PublicSet
from .download import fetch, unpack_imagenet
from .official import TrainAndTest, find_official

_REDUCED = 400  # images of each class in reduced CIFAR-10


@dataclass(frozen=True)
class Splits:
    train: Labelled
    test: Labelled
    description: str
    public_set: str  # its name, if it came in an official format
    settings: DataSettings  # with the range that suits the images


def open_splits(settings: DataSettings, data: Path | None, val: Path | None) -> Splits:
    name, per_class = str(settings.name or ""), settings.per_class
    if data is None or (str(data) in get_args(PublicSet) and not data.exists()):
        name = str(data or settings.name)
        if name not in get_args(PublicSet):
            raise NoseError(
                f"pass --data: a folder for each class, or one of {', '.join(get_args(PublicSet))}"
            )
        data = fetch(name.removeprefix("reduced-"))
    elif not data.exists() and len(data.parts) == 1:
        raise NoseError(
            f"{data}: no such file or folder; for a public set, {suggest(str(data), get_args(PublicSet))}"
        )
    if name == "reduced-cifar10":
        name, per_class = "cifar10", per_class or _REDUCED

    public_set, official = _official(data, name)
    train, test, settings = _read(data, val, official, settings)
    is_imagenet = name == "imagenet" and len(train.classes) == IMAGENET_CLASSES
    is_published = not val and bool(official or is_imagenet)
    keep_copies = is_published if settings.keep_copies is None else settings.keep_copies
    if len(train.classes) < 2:
        raise NoseError(f"{train.place}: has only the class {train.classes[0]!r}; give each class a folder")
    if settings.classes:
        train = _numbered_as(train, settings.classes, "the recipe's data.classes", 'set that to "auto"')
    held_out = test is None
    if test is None:
        train, test, copies = _hold_out(train, settings.hold_out, keep_copies)
    else:
        test = _numbered_as(test, train.classes, train.place, "rename or remove what does not belong")
    if per_class:
        train = train.only(_places_in_class(train, Stream.SUBSET) < per_class)
    if held_out:
        tested = f"there is no validation set, so {len(test):,} others are held out as one."
        tested += left_out_of_training(copies)
    else:
        test, note = (test, "") if keep_copies else _without_copies(test, train)
        tested = f"{len(test):,} test images from {test.place}.{note}"
    classes = f"{len(train.classes):,} classes ({some_of(train.classes)})"
    description = f"{len(train):,} training images of {classes} from {train.place}; {tested}"
    return Splits(train, test, description, public_set, settings)


def _official(data: Path, wanted: str) -> tuple[str, Callable[[], TrainAndTest] | None]:
    unpack_imagenet(data)
    found = find_official(data)
    if len(found) > 1 and wanted not in found:
        raise NoseError(f"{data} holds {' and '.join(found)}; choose with --recipe, or pass one's own file")
    name = wanted if wanted in found else next(iter(found), "")
    if name and wanted and name != wanted:
        say(f"warning: the recipe is for {wanted}, but {data} is {name}")
    return name, found.get(name)


def _read(
    data: Path, val: Path | None, official: Callable[[], TrainAndTest] | None, settings: DataSettings
) -> tuple[Labelled, Labelled | None, DataSettings]:
    problems: list[str] = []
    test: Labelled | None = None
    if official:
        train, test = official()
        test_folder = only_test_split(read_tree(val), train.classes) if val else None
    else:
        splits = find_splits(read_tree(data, apart=val), settings.classes or ())
        classes = list(splits[TRAIN].children) if TRAIN in splits else []
        train_folder, test_folder = train_and_test(
            splits, only_test_split(read_tree(val), classes) if val else None
        )
        settings = with_range(settings, train_folder.all_images())
    read = partial(read_image, upright=settings.upright, settings=settings)
    if not official:
        train = Labelled.of_files(str(train_folder.place), train_folder.by_class(), read, problems)
    if test_folder:
        test = Labelled.of_files(str(test_folder.place), test_folder.by_class(), read, problems)
    raise_problems(problems)
    return train, test, settings


def _without_copies(test: Labelled, train: Labelled) -> tuple[Labelled, str]:
    copies = copies_in(test.keys, train.keys)
    if copies.all():
        raise refuse_copies(test.keys, test.name, train.keys, train.name)
    note = left_out(copies, test.name)
    if emptied := [repr(test.classes[label]) for label in np.setdiff1d(test.labels, test.labels[~copies])]:
        note += f" That leaves no test image of {some_of(emptied)}."
    return test.only(~copies), note


def _numbered_as(split: Labelled, classes: tuple[str, ...], source: str, fix: str) -> Labelled:
    """Classes are matched by name, so that a missing folder never shifts the numbers of the rest."""
    numbers = {class_key(name): number for number, name in enumerate(classes)}
    if len(numbers) < len(classes):
        raise NoseError(f"{source} names a class twice")
    if strangers := [repr(name) for name in split.classes if class_key(name) not in numbers]:
        raise NoseError(
            f"{split.place} has classes that are not in {source}: {some_of(strangers, 10)}; {fix}"
        )
    present = {class_key(name) for name in split.classes}
    if absent := [repr(name) for name in classes if class_key(name) not in present]:
        say(f"warning: {split.place} has no images of {some_of(absent, 10)}; every class keeps its number")
    renumbered = np.array([numbers[class_key(name)] for name in split.classes])
    return replace(split, labels=renumbered[split.labels], classes=classes)


def _hold_out(whole: Labelled, share: float, keep_copies: bool) -> tuple[Labelled, Labelled, int]:
    """That share of each class, and the same images whatever the seed, so that runs can be compared.

    Copies of them are not trained on, and are counted. To drop them from the test instead would leave
    nothing of a class that was balanced by copying.
    """
    distinct = whole if keep_copies else whole.only(first_of_each(whole.keys))
    counts = np.bincount(distinct.labels)
    wanted = np.minimum(np.maximum(1, np.round(share * counts)), counts - 1)
    held = _places_in_class(distinct, Stream.HOLD_OUT) < wanted[distinct.labels]
    if not held.any():
        raise NoseError(
            f"{whole.place}: one distinct image of each class is too few for a training and a validation set"
        )
    test = distinct.only(held)
    train = whole.only(~(held if keep_copies else copies_in(whole.keys, test.keys)))
    return train, test, len(whole) - len(train) - len(test)


def _places_in_class(split: Labelled, stream: Stream) -> np.ndarray:
    """Each image's place, from 0, in a fixed shuffle of its own class."""
    order = np.lexsort((permutation(len(split), stream), split.labels))
    grouped, places = split.labels[order], np.empty(len(split), np.int64)
    places[order] = np.arange(len(split)) - np.searchsorted(grouped, grouped)
    return places
