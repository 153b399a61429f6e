"""Deciding what a run trains on and what it is tested on, with one numbering of the classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np

from nose_core.class_folders import Folder, class_key
from nose_core.console import say
from nose_core.draws import Stream, permutation
from nose_core.errors import NoseError, raise_problems, some_of, suggest
from nose_core.files import refuse_overlap
from nose_core.images import read_image
from nose_core.labelled import Labelled

from ..recipe import DataSettings, PublicSet
from .download import fetch, unpack_imagenet
from .folders import find_splits
from .official import TrainAndTest, find_official

_REDUCED = 400  # images of each class in reduced CIFAR-10


@dataclass(frozen=True)
class Splits:
    train: Labelled
    test: Labelled
    description: str
    public_set: str  # its name, if it came in an official format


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
    train, test = _read(data, val, official, settings)
    if len(train.classes) < 2:
        raise NoseError(f"{train.place}: has only the class {train.classes[0]!r}; give each class a folder")
    if settings.classes:
        train = _numbered_as(train, settings.classes, "the recipe's data.classes", 'set that to "auto"')
    if test is None:
        train, test = _hold_out(train, settings.hold_out)
        tested = f"there is no test split, so {len(test):,} others are held out to test on"
    else:
        test = _numbered_as(test, train.classes, train.place, "rename or remove what does not belong")
        tested = f"{len(test):,} test images from {test.place}"
    if per_class:
        train = train.only(_places_in_class(train, Stream.SUBSET) < per_class)
    classes = f"{len(train.classes):,} classes ({some_of(train.classes)})"
    return Splits(
        train, test, f"{len(train):,} training images of {classes} from {train.place}; {tested}.", public_set
    )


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
) -> tuple[Labelled, Labelled | None]:
    read = partial(read_image, upright=settings.upright)
    problems: list[str] = []
    test: Labelled | None = None
    if official:
        train, test = official()
        test_folder = _only_test_split(val, train.classes) if val else None
    else:
        train_folder, test_folder = _choose(data, val, settings.classes or ())
        train = Labelled.of_files(str(train_folder.place), train_folder.by_class(), read, problems)
    if test_folder:
        test = Labelled.of_files(str(test_folder.place), test_folder.by_class(), read, problems)
    raise_problems(problems)
    return train, test


def _choose(data: Path, val: Path | None, classes: Sequence[str]) -> tuple[Folder, Folder | None]:
    splits = find_splits(data, classes, apart=val)
    if "train" not in splits:
        raise NoseError(f"{data}: has a {' and a '.join(splits)} split, but nothing to train on")
    train = splits.pop("train")
    classes = list(train.children)
    test = _only_test_split(val, classes) if val else _labelled(splits, classes, "test", "validation")
    for unused in splits.values():
        if unused is not test:
            say(f"warning: leaving out {unused.place}, as it is unlabelled or another split is tested on")
    if val and test:
        refuse_overlap(train.all_images(), test.all_images())
    return train, test


def _labelled(splits: dict[str, Folder], classes: Sequence[str], *names: str) -> Folder | None:
    """A published test split is often one folder such as unknown/, which leaves the validation split."""
    for split in (splits[name] for name in names if name in splits):
        if len(split.children) > 1 or {*map(class_key, split.children)} & {*map(class_key, classes)}:
            return split
    return None


def _only_test_split(val: Path, classes: Sequence[str]) -> Folder:
    splits = find_splits(val, classes)
    return _labelled(splits, classes, "test", "validation", "train") or next(iter(splits.values()))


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


def _hold_out(whole: Labelled, share: float) -> tuple[Labelled, Labelled]:
    """That share of each class, and the same images whatever the seed, so that runs can be compared."""
    counts = np.bincount(whole.labels)
    wanted = np.minimum(np.maximum(1, np.round(share * counts)), counts - 1)
    held = _places_in_class(whole, Stream.HOLD_OUT) < wanted[whole.labels]
    if not held.any():
        raise NoseError(f"{whole.place}: one image of each class is too few to both train and test on")
    return whole.only(~held), whole.only(held)


def _places_in_class(split: Labelled, stream: Stream) -> np.ndarray:
    """Each image's place, from 0, in a fixed shuffle of its own class."""
    order = np.lexsort((permutation(len(split), stream), split.labels))
    grouped, places = split.labels[order], np.empty(len(split), np.int64)
    places[order] = np.arange(len(split)) - np.searchsorted(grouped, grouped)
    return places
