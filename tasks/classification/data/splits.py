"""Deciding what a run trains on and what it is tested on, with one numbering of the classes."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np

from nose_core.base.console import say
from nose_core.base.errors import NoseError, raise_problems, some_of, suggest
from nose_core.base.rng import Stream
from nose_core.data.class_folders import Folder, class_key, read_tree
from nose_core.data.class_splits import find_splits, only_test_split, train_and_test
from nose_core.data.duplicates import (
    NO_KEYS,
    Keys,
    Names,
    copies_in,
    left_out,
    left_out_of_training,
    refuse_copies,
    with_earlier,
)
from nose_core.data.labelled import Labelled
from nose_core.data.ranges import with_range
from nose_core.data.splits import TRAIN, split_meant_by_val

from ..recipe import IMAGENET_CLASSES, DataSettings, PublicSet
from .download import fetch, unpack_imagenet
from .hold_out import hold_out, places_in_class
from .official import TrainAndTest, find_official
from .spreadsheet import Sheet, is_spreadsheet, read_sheet

_REDUCED = 400  # images of each class in reduced CIFAR-10


@dataclass(frozen=True)
class Splits:
    train: Labelled
    test: Labelled
    description: str
    public_set: str  # its name, if it came in an official format
    settings: DataSettings  # with the range that suits the images


def open_splits(
    settings: DataSettings, data: Path | None, val: Path | None, trained_on: Keys = NO_KEYS
) -> Splits:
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

    public_set, official = ("", None) if is_spreadsheet(data) else _official(data, name)
    train, test, settings, groups = _read(data, val, official, settings)
    is_imagenet = name == "imagenet" and len(train.classes) == IMAGENET_CLASSES
    is_published = not val and bool(official or is_imagenet)
    keep_copies = is_published if settings.keep_copies is None else settings.keep_copies
    if len(train.classes) < 2:
        raise NoseError(
            f"{train.place}: has only the class {train.classes[0]!r}; give each class a folder, or a label"
        )
    if settings.classes:
        train = _numbered_as(
            train,
            settings.classes,
            "the recipe's data.classes",
            'set that to "auto", or use --from and not --extend',
        )
    held_out = test is None
    if test is None:
        train, test, copies = hold_out(train, settings.hold_out, keep_copies, groups, trained_on)
    else:
        test = _numbered_as(test, train.classes, train.place, "rename or remove what does not belong")
    if per_class:
        train = train.only(places_in_class(train, Stream.SUBSET) < per_class)
    if held_out:
        tested = f"there is no validation set, so {len(test):,} others are held out as one"
        tested += "." if groups is None else f", in {len(np.unique(groups[test.rows])):,} whole group(s)."
        tested += left_out_of_training(copies)
        if untested := [repr(train.classes[label]) for label in np.setdiff1d(train.labels, test.labels)]:
            tested += f" None is of {some_of(untested)}."
    else:
        known = with_earlier(train.keys, train.name, trained_on)
        test, note = (test, "") if keep_copies else _without_copies(test, *known)
        tested = f"{len(test):,} test images from {test.place}.{note}"
    classes = f"{len(train.classes):,} classes ({some_of(train.classes)})"
    description = f"{len(train):,} training images of {classes} from {train.place}; {tested}"
    if held_out and groups is not None:  # so that a run never resumes on another split
        test = replace(test, digest=test.digest + hashlib.sha256(test.rows.data).hexdigest())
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


def open_for_scoring(settings: DataSettings, data: Path, run: Path, trained_on: Keys) -> Labelled:
    """The test split, or all the images if there are no splits, less those that the run was trained on."""
    assert settings.classes, "a finished run has them"
    official = [] if is_spreadsheet(data) else list(find_official(data).values())
    if len(official) > 1:
        raise NoseError(f"{data} holds several public sets; pass one's own file")
    if official:
        _, test = official[0]()
    else:
        problems: list[str] = []
        test = _labelled(_test_folder(data, settings, settings.classes)[0], settings, problems)
        raise_problems(problems)
    test = _numbered_as(test, settings.classes, f"the run {run}", "remove them, or train on them with --from")
    test, note = _without_copies(test, trained_on, run)
    if note:
        say(note.strip())
    return test


def _read(
    data: Path, val: Path | None, official: Callable[[], TrainAndTest] | None, settings: DataSettings
) -> tuple[Labelled, Labelled | None, DataSettings, np.ndarray | None]:
    """With the settings that suit the images, and each training image's group, if they have any."""
    problems: list[str] = []
    test: Labelled | None = None
    groups = None
    if official:
        train, test = official()
        test_folder = _test_folder(val, settings, train.classes)[0] if val else None
    else:
        sheet = _splits_in(data, val, settings)
        classes = list(sheet.splits[TRAIN].children) if TRAIN in sheet.splits else []
        val_folder, val_groups = _test_folder(val, settings, classes) if val else (None, set())
        train_folder, test_folder = train_and_test(sheet.splits, val_folder)
        if sheet.groups and test_folder:
            tested = val_groups if val else sheet.group_names[test_folder.place]
            _warn_of_shared_groups(sheet.group_names[train_folder.place] & tested, test_folder.place)
        settings = with_range(settings, train_folder.all_images())
        train = _labelled(train_folder, settings, problems)
        if sheet.groups:
            files = (file for members in train_folder.by_class().values() for file in members)
            groups = np.array([sheet.groups[file] for file in files])
    if test_folder:
        test = _labelled(test_folder, settings, problems)
    raise_problems(problems)
    return train, test, settings, groups


def _splits_in(data: Path, val: Path | None, settings: DataSettings) -> Sheet:
    if is_spreadsheet(data):
        return read_sheet(data, settings)
    return Sheet(find_splits(read_tree(data, apart=val), settings.classes or ()), {}, {})


def _test_folder(val: Path, settings: DataSettings, classes: Sequence[str]) -> tuple[Folder, set[str]]:
    """With the names of its groups."""
    if not is_spreadsheet(val):
        return only_test_split(read_tree(val), classes), set()
    sheet = read_sheet(val, settings)
    folder = split_meant_by_val(sheet.splits, is_labelled=lambda _: True)
    return folder, sheet.group_names[folder.place]


def _warn_of_shared_groups(shared: set[str], place: Path) -> None:
    if shared:
        names = some_of(sorted(map(repr, shared)))
        say(f"warning: {place} has groups that are also trained on, which will flatter the figures: {names}")


def _labelled(folder: Folder, settings: DataSettings, problems: list[str]) -> Labelled:
    return Labelled.of_files(str(folder.place), folder.by_class(), settings.reader(), problems)


def _without_copies(test: Labelled, trained_on: Keys, name: Names | Path) -> tuple[Labelled, str]:
    copies = copies_in(test.keys, trained_on)
    if copies.all():
        raise refuse_copies(test.keys, test.name, trained_on, name)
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
