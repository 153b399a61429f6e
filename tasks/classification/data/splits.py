"""Opening a classification dataset's splits, with one numbering of the classes."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from nose_core.base.console import logger
from nose_core.base.errors import NoseError, join_first_few, raise_problems, suggest
from nose_core.base.rng import Stream
from nose_core.base.spreadsheets import without_zero_decimals
from nose_core.data.class_folders import Folder, class_key, read_tree
from nose_core.data.class_splits import find_splits, only_test_split, train_and_test
from nose_core.data.hold_out import places_in_class
from nose_core.data.labelled import LabelledImages
from nose_core.data.planner import SplitPlanner
from nose_core.data.ranges import with_range
from nose_core.data.record import NO_RECORD, TrainingRecord
from nose_core.data.splits import TRAIN, split_meant_by_val

from ..recipe import IMAGENET_CLASSES, DataSettings, PublicDataset
from .download import fetch, unpack_imagenet
from .official import OfficialReader, find_official
from .spreadsheet import Groups, is_spreadsheet, leave_out_spreadsheets, read_sheet

_REDUCED_CIFAR_IMAGES_PER_CLASS = 400
_MAX_CLASSES_NAMED = 10  # in one message


@dataclass(frozen=True)
class Splits:
    """The images that a run trains and tests on."""

    train: LabelledImages
    test: LabelledImages
    description: str
    official_name: str  # such as "svhn", if the dataset came in its official format; otherwise ""
    settings: DataSettings  # with the value range that suits the images


class _Dataset(NamedTuple):
    """A dataset as it was read, before any image is held out or left out."""

    train: LabelledImages
    test: LabelledImages | None
    settings: DataSettings  # with the value range that suits the images
    official_name: str = ""


class _Listing(NamedTuple):
    """A split's files, before they are read."""

    folder: Folder
    groups: Groups | None = None

    def read(self, settings: DataSettings, problems: list[str]) -> LabelledImages:
        """Decode a split's image files into a labelled dataset, and add a message to `problems` for bad ones.

        If a CSV file put the images in groups, such as patients, the dataset gets each image's group names,
        and its unit: a number shared by images that must stay on one side of a split.
        """
        files_by_class = self.folder.by_class()
        split = LabelledImages.of_files(str(self.folder.place), files_by_class, settings.reader(), problems)
        if self.groups is None:
            return split
        files = [file for class_files in files_by_class.values() for file in class_files]
        return replace(split, groups=self.groups.columns_for(files), units=self.groups.units_for(files))


def open_splits(
    settings: DataSettings, data: Path | None, val: Path | None, earlier: TrainingRecord = NO_RECORD
) -> Splits:
    """Read a dataset, and decide which of its images to train and test on.

    Args:
        settings: The recipe's [data] table.
        data: Class folders, a zip, a CSV file, or a public dataset's name or official files. None is the
            public dataset that the settings name.
        val: Images to test on, in place of the dataset's own test split.
        earlier: The images that the starting weights were trained on, which must not be tested on.
    """
    data, public_name = _locate(data, settings.name or "")
    per_class = settings.per_class
    if public_name == "reduced-cifar10":
        public_name = "cifar10"
        per_class = per_class or _REDUCED_CIFAR_IMAGES_PER_CLASS

    train, test, settings, official_name = _read_dataset(data, val, public_name, settings)
    if len(train.classes) < 2:
        raise NoseError(
            f"{train.place}: has only the class {train.classes[0]!r}; give each class a folder, or a label"
        )

    planner = SplitPlanner.for_run(settings, earlier)
    is_imagenet = public_name == "imagenet" and len(train.classes) == IMAGENET_CLASSES
    uses_official_split = val is None and (bool(official_name) or is_imagenet)
    if uses_official_split and settings.keep_copies is None:
        # Its duplicates stay, so that the results can be compared with published ones.
        planner = replace(planner, keep_copies=True)

    if settings.classes:
        train = _renumber(train, settings.classes, "the recipe's data.classes", fix='set that to "auto"')
    if test is None:
        train, test = _hold_out(train, settings.hold_out, planner)
        train = _limit_per_class(train, per_class)
        test_description = _describe_held_out(test)
    else:
        test = _renumber(test, train.classes, train.place, fix="rename or remove what does not belong")
        train = _limit_per_class(train, per_class)
        test = test.only(planner.scorable_rows(test.samples(), train.samples()))
        test_description = f"{len(test):,} test images from {test.place}"
    return Splits(train, test, _describe(train, test, test_description), official_name, settings)


def open_for_scoring(settings: DataSettings, data: Path, planner: SplitPlanner) -> LabelledImages:
    """Open the images on which to score a finished run, without those that leak from its training set.

    Args:
        settings: The run's [data] settings, whose `classes` give the labels their numbers.
        data: Class folders, a zip, a CSV file or a public dataset's official files. If it has splits, only
            the test split is used.
        planner: The finder of leaks. Its `earlier` holds the signatures (hashes) of the run's training
            images.
    """
    assert settings.classes, "a finished run has them"
    readers = {} if is_spreadsheet(data) else find_official(data)
    if len(readers) > 1:
        raise NoseError(f"{data} holds several public sets; pass one's own file")
    if readers:
        [read_official] = readers.values()
        train, test = read_official()
        trained_on_official_split = np.isin(
            planner.earlier.signatures["pixels"], train.all_signatures["pixels"]
        ).all()
        if trained_on_official_split:
            # Duplicates stay in the test split, so that the results can be compared with published ones.
            planner = replace(planner, keep_copies=True)
    else:
        test = _read_test_split(data, settings, settings.classes)

    fix = "remove them, or train on them with --from"
    test = _renumber(test, settings.classes, planner.earlier_name, fix)
    return test.only(planner.scorable_rows(test.samples()))


def _locate(data: Path | None, recipe_dataset: str) -> tuple[Path, str]:
    """Return the dataset's path, and its public name or "". Download a public dataset if need be.

    Args:
        data: The value of `--data`: a path, a public dataset's name such as cifar10, or None.
        recipe_dataset: The public dataset that the run's settings name, or "" if they name none.
    """
    public_names = get_args(PublicDataset)
    if data is None:
        name = recipe_dataset
        if name not in public_names:
            raise NoseError(f"pass --data: a folder for each class, or one of {', '.join(public_names)}")
    else:
        is_bare_name = len(data.parts) == 1 and not data.exists()
        if not is_bare_name:
            return data, recipe_dataset
        name = str(data)
        if name not in public_names:
            raise NoseError(
                f"{data}: no such file or folder; for a public dataset, {suggest(name, public_names)}"
            )
    return fetch(name.removeprefix("reduced-")), name


def _read_dataset(data: Path, val: Path | None, public_name: str, settings: DataSettings) -> _Dataset:
    """Read the training split and any test split from a CSV file, official files or class folders.

    Args:
        data: The dataset's file or folder.
        val: Images to test on in place of the dataset's own test split, if any.
        public_name: The public dataset to choose if `data` holds several, such as "cifar10"; or "".
        settings: The run's [data] settings.
    """
    if is_spreadsheet(data):
        sheet = read_sheet(data, settings)
        return _read_image_files(sheet.splits, sheet.groups, val, settings)

    unpack_imagenet(data)
    readers = find_official(data)
    if readers:
        name = _choose_official(data, readers, public_name)
        train, test = readers[name]()
        if val is not None:
            test = _read_test_split(val, settings, train.classes)
        return _Dataset(train, test, settings, official_name=name)

    leave_out_spreadsheets(data, in_use=val)
    root = read_tree(data, val, legacy=settings.legacy)
    folders = find_splits(root, settings.classes or ())
    return _read_image_files(folders, groups=None, val=val, settings=settings)


def _choose_official(data: Path, readers: dict[str, OfficialReader], wanted: str) -> str:
    """Return the name of the dataset to read: the wanted one if `data` holds it, or else its only one."""
    if wanted in readers:
        return wanted
    if len(readers) > 1:
        raise NoseError(f"{data} holds {' and '.join(readers)}; choose with --recipe, or pass one's own file")
    [name] = readers
    if wanted:
        logger.info(f"warning: the recipe is for {wanted}, but {data} is {name}")
    return name


def _read_image_files(
    folders: dict[str, Folder], groups: Groups | None, val: Path | None, settings: DataSettings
) -> _Dataset:
    """Decode the training split and any test split, and report every bad file at once.

    Args:
        folders: Each split's class folders, by the split's name.
        groups: The images' groups, such as patients, if a CSV file gave any.
        val: Images to test on in place of the test split in `folders`, if any.
        settings: The run's [data] settings. The result has a copy with the images' range of pixel values.
    """
    if val is None:
        train_folder, test_folder = train_and_test(folders)
        test_listing = None if test_folder is None else _Listing(test_folder, groups)
    else:
        classes = list(folders[TRAIN].children) if TRAIN in folders else []
        test_listing = _list_test_split(val, settings, classes)
        train_folder, _ = train_and_test(folders, test_listing.folder)

    settings = with_range(settings, train_folder.all_images())
    problems: list[str] = []
    train = _Listing(train_folder, groups).read(settings, problems)
    test = None if test_listing is None else test_listing.read(settings, problems)
    raise_problems(problems)
    return _Dataset(train, test, settings)


def _list_test_split(path: Path, settings: DataSettings, classes: Sequence[str]) -> _Listing:
    """List the files of the test split of a folder or a CSV file, or all its images if it has no splits.

    `classes` are the known class names, which help to tell class folders from the folders of splits.
    """
    if is_spreadsheet(path):
        sheet = read_sheet(path, settings)
        folder = split_meant_by_val(sheet.splits, is_labelled=lambda _: True)
        return _Listing(folder, sheet.groups)
    leave_out_spreadsheets(path)
    root = read_tree(path, legacy=settings.legacy)
    return _Listing(only_test_split(root, classes))


def _read_test_split(path: Path, settings: DataSettings, classes: Sequence[str]) -> LabelledImages:
    """Decode the test split at `path`, or all its images if it has no splits, and report every bad file."""
    problems: list[str] = []
    test = _list_test_split(path, settings, classes).read(settings, problems)
    raise_problems(problems)
    return test


def _hold_out(
    dataset: LabelledImages, share: float, planner: SplitPlanner
) -> tuple[LabelledImages, LabelledImages]:
    """Divide a dataset into a training split, and a test split with this share of each class."""
    division = planner.hold_out_by_class(dataset.samples(), dataset.labels, share)
    train = dataset.only(division.train)
    test = dataset.only(division.held_out)
    if dataset.units is not None:
        # Groups, such as patients, decide which images are held out. The dataset's hash, by which a resumed
        # run notices other data, does not cover the groups, so the held-out rows are added to it.
        rows_digest = hashlib.sha256(test.rows.data).hexdigest()
        test = replace(test, digest=test.digest + rows_digest)
    return train, test


def _limit_per_class(train: LabelledImages, per_class: int) -> LabelledImages:
    """Keep a fixed random choice of at most `per_class` images of each class, or all of them for 0."""
    if not per_class:
        return train
    return train.only(places_in_class(train.labels, Stream.SUBSET) < per_class)


def _renumber(split: LabelledImages, classes: tuple[str, ...], source: str, fix: str) -> LabelledImages:
    """Return the split with its labels renumbered as indices into `classes`, matched by class name.

    A class folder that the split lacks then shifts no label. A class that is not in `classes` is an error.

    Args:
        split: The labelled images.
        classes: The class names, in the order to number them.
        source: Where `classes` came from, for that error.
        fix: What that error tells the user to do.
    """
    numbers = {class_key(name): number for number, name in enumerate(classes)}
    if len(numbers) < len(classes):
        raise NoseError(f"{source} names a class twice")
    # One spreadsheet may have 1 where another has 1.0.
    whole_number_keys = {without_zero_decimals(key): number for key, number in numbers.items()}
    numbers = whole_number_keys | numbers

    new_numbers = []
    unknown = []
    for name in split.classes:
        key = class_key(name)
        if key not in numbers:
            key = without_zero_decimals(key)
        if key in numbers:
            new_numbers.append(numbers[key])
        else:
            unknown.append(repr(name))
    if unknown:
        names = join_first_few(unknown, _MAX_CLASSES_NAMED)
        raise NoseError(f"{split.place} has classes that are not in {source}: {names}; {fix}")

    absent = [repr(classes[number]) for number in np.setdiff1d(range(len(classes)), new_numbers)]
    if absent:
        names = join_first_few(absent, _MAX_CLASSES_NAMED)
        logger.info(f"{split.place} has no images of {names}; every class keeps its number.")
    return replace(split, labels=np.array(new_numbers)[split.labels], classes=classes)


def _describe_held_out(test: LabelledImages) -> str:
    """Say, for the log, how many images are held out to test on, and in how many groups such as patients."""
    description = f"there is no validation set, so {len(test):,} others are held out as one"
    if test.units is not None:
        num_groups = len(np.unique(test.units[test.rows]))
        description += f", in {num_groups:,} whole group(s)"
    return description


def _describe(train: LabelledImages, test: LabelledImages, test_description: str) -> str:
    """Describe the splits for the terminal and the report, naming any class that has no test image."""
    classes = f"{len(train.classes):,} classes ({join_first_few(train.classes)})"
    description = f"{len(train):,} training images of {classes} from {train.place}; {test_description}."
    untested = [repr(train.classes[label]) for label in np.setdiff1d(train.labels, test.labels)]
    if untested:
        description += f" None of them is of {join_first_few(untested)}."
    return description
