"""Opening a classification dataset's splits, with one numbering of the classes."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from nose_core.base.console import logger
from nose_core.base.errors import NoseError, raise_problems, some_of, suggest
from nose_core.base.rng import Stream
from nose_core.base.spreadsheets import without_zero_decimals
from nose_core.data.class_folders import Folder, class_key, read_tree
from nose_core.data.class_splits import find_splits, only_test_split, train_and_test
from nose_core.data.labelled import Labelled
from nose_core.data.planner import SplitPlanner, places_in_class
from nose_core.data.ranges import with_range
from nose_core.data.record import NO_RECORD, TrainingRecord
from nose_core.data.splits import TRAIN, split_meant_by_val

from ..recipe import IMAGENET_CLASSES, DataSettings, PublicSet
from .download import fetch, unpack_imagenet
from .official import TrainAndTest, find_official
from .spreadsheet import Groups, Sheet, is_spreadsheet, read_sheet

_REDUCED = 400  # images of each class in reduced CIFAR-10


@dataclass(frozen=True)
class Splits:
    train: Labelled
    test: Labelled
    description: str
    public_set: str  # its name, if it came in an official format
    settings: DataSettings  # with the range that suits the images


class _Listing(NamedTuple):
    """A split's files, before they are read."""

    folder: Folder
    groups: Groups | None = None

    def read(self, settings: DataSettings, problems: list[str]) -> Labelled:
        by_class = self.folder.by_class()
        split = Labelled.of_files(str(self.folder.place), by_class, settings.reader(), problems)
        if not self.groups:
            return split
        columns, units = self.groups.of([file for members in by_class.values() for file in members])
        return replace(split, groups=columns, units=units)


def open_splits(
    settings: DataSettings, data: Path | None, val: Path | None, earlier: TrainingRecord = NO_RECORD
) -> Splits:
    data, name = _locate(data, str(settings.name or ""))
    per_class = settings.per_class
    if name == "reduced-cifar10":
        name = "cifar10"
        per_class = per_class or _REDUCED

    public_set, official = ("", None) if is_spreadsheet(data) else _official(data, name)
    train, test, settings = _read(data, val, official, settings)
    if len(train.classes) < 2:
        raise NoseError(
            f"{train.place}: has only the class {train.classes[0]!r}; give each class a folder, or a label"
        )
    planner = SplitPlanner.for_run(settings, earlier)
    is_imagenet = name == "imagenet" and len(train.classes) == IMAGENET_CLASSES
    if settings.keep_copies is None and not val and (official or is_imagenet):
        planner = replace(planner, keep_copies=True)  # so that its results stand beside published ones
    if settings.classes:
        train = _numbered_as(train, settings.classes, "the recipe's data.classes", 'set that to "auto"')

    if test is None:
        train, test = _hold_out(train, settings.hold_out, planner)
        train = _at_most(per_class, train)
        tested = f"there is no validation set, so {len(test):,} others are held out as one"
        if test.units is not None:
            tested += f", in {len(np.unique(test.units[test.rows])):,} whole group(s)"
    else:
        test = _numbered_as(test, train.classes, train.place, "rename or remove what does not belong")
        train = _at_most(per_class, train)
        test = test.only(planner.scorable(test.samples(), train.samples()))
        tested = f"{len(test):,} test images from {test.place}"
    classes = f"{len(train.classes):,} classes ({some_of(train.classes)})"
    description = f"{len(train):,} training images of {classes} from {train.place}; {tested}."
    if untested := [repr(train.classes[label]) for label in np.setdiff1d(train.labels, test.labels)]:
        description += f" None of them is of {some_of(untested)}."
    return Splits(train, test, description, public_set, settings)


def open_for_scoring(settings: DataSettings, data: Path, planner: SplitPlanner) -> Labelled:
    """Return the test split, or all the images if there are no splits, less those that leak from training."""
    assert settings.classes, "a finished run has them"
    official = [] if is_spreadsheet(data) else list(find_official(data).values())
    if len(official) > 1:
        raise NoseError(f"{data} holds several public sets; pass one's own file")
    if official:
        train, test = official[0]()
        if np.isin(planner.earlier.signatures["pixels"], train.all_signatures["pixels"]).all():
            planner = replace(planner, keep_copies=True)  # it kept to the official split
    else:
        problems: list[str] = []
        test = _test_listing(data, settings, settings.classes).read(settings, problems)
        raise_problems(problems)
    fix = "remove them, or train on them with --from"
    test = _numbered_as(test, settings.classes, planner.earlier_name, fix)
    return test.only(planner.scorable(test.samples()))


def _locate(data: Path | None, name: str) -> tuple[Path, str]:
    """Return the dataset's place, downloading a public one if need be, and any public name that it has."""
    public = get_args(PublicSet)
    if data is None or (str(data) in public and not data.exists()):
        name = str(data or name)
        if name not in public:
            raise NoseError(f"pass --data: a folder for each class, or one of {', '.join(public)}")
        return fetch(name.removeprefix("reduced-")), name
    if not data.exists() and len(data.parts) == 1:
        raise NoseError(f"{data}: no such file or folder; for a public set, {suggest(str(data), public)}")
    return data, name


def _official(data: Path, wanted: str) -> tuple[str, Callable[[], TrainAndTest] | None]:
    unpack_imagenet(data)
    found = find_official(data)
    if len(found) > 1 and wanted not in found:
        raise NoseError(f"{data} holds {' and '.join(found)}; choose with --recipe, or pass one's own file")
    name = wanted if wanted in found else next(iter(found), "")
    if name and wanted and name != wanted:
        logger.info(f"warning: the recipe is for {wanted}, but {data} is {name}")
    return name, found.get(name)


def _read(
    data: Path, val: Path | None, official: Callable[[], TrainAndTest] | None, settings: DataSettings
) -> tuple[Labelled, Labelled | None, DataSettings]:
    """Return the training split, any test split, and the settings with the range that suits the images."""
    problems: list[str] = []
    test: Labelled | None = None
    if official:
        train, test = official()
        tested = _test_listing(val, settings, train.classes) if val else None
    else:
        if is_spreadsheet(data):
            sheet = read_sheet(data, settings)
        else:
            sheet = Sheet(find_splits(read_tree(data, val, legacy=settings.legacy), settings.classes or ()))
        classes = list(sheet.splits[TRAIN].children) if TRAIN in sheet.splits else []
        tested = _test_listing(val, settings, classes) if val else None
        train_folder, test_folder = train_and_test(sheet.splits, tested.folder if tested else None)
        if test_folder and not tested:
            tested = _Listing(test_folder, sheet.groups)
        settings = with_range(settings, train_folder.all_images())
        train = _Listing(train_folder, sheet.groups).read(settings, problems)
    if tested:
        test = tested.read(settings, problems)
    raise_problems(problems)
    return train, test, settings


def _test_listing(val: Path, settings: DataSettings, classes: Sequence[str]) -> _Listing:
    if not is_spreadsheet(val):
        return _Listing(only_test_split(read_tree(val, legacy=settings.legacy), classes))
    sheet = read_sheet(val, settings)
    return _Listing(split_meant_by_val(sheet.splits, is_labelled=lambda _: True), sheet.groups)


def _hold_out(whole: Labelled, share: float, planner: SplitPlanner) -> tuple[Labelled, Labelled]:
    division = planner.hold_out_by_class(whole.samples(), whole.labels, share)
    test = whole.only(division.held_out)
    if whole.units is not None:  # the groups are not in the digest otherwise
        test = replace(test, digest=test.digest + hashlib.sha256(test.rows.data).hexdigest())
    return whole.only(division.train), test


def _at_most(per_class: int, train: Labelled) -> Labelled:
    return train.only(places_in_class(train.labels, Stream.SUBSET) < per_class) if per_class else train


def _numbered_as(split: Labelled, classes: tuple[str, ...], source: str, fix: str) -> Labelled:
    """Match classes by name, so that a missing folder never shifts the numbers of the rest."""
    numbers = {class_key(name): number for number, name in enumerate(classes)}
    if len(numbers) < len(classes):
        raise NoseError(f"{source} names a class twice")
    # One spreadsheet may have 1 where another has 1.0.
    numbers = {without_zero_decimals(key): number for key, number in numbers.items()} | numbers
    keys = [key if key in numbers else without_zero_decimals(key) for key in map(class_key, split.classes)]
    if strangers := [repr(name) for name, key in zip(split.classes, keys, strict=True) if key not in numbers]:
        raise NoseError(
            f"{split.place} has classes that are not in {source}: {some_of(strangers, 10)}; {fix}"
        )
    renumbered = np.array([numbers[key] for key in keys])
    if absent := [repr(classes[number]) for number in np.setdiff1d(range(len(classes)), renumbered)]:
        logger.info(f"{split.place} has no images of {some_of(absent, 10)}; every class keeps its number.")
    return replace(split, labels=renumbered[split.labels], classes=classes)
