"""Opening a text dataset: choosing its splits, checking them, and holding images out."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nose_core.base.errors import NoseError, collect_problems, raise_problems
from nose_core.base.files import resolved_paths
from nose_core.data.images import halvings, read_size
from nose_core.data.left_out import leave_out
from nose_core.data.planner import Samples, SplitPlanner, plan_digest
from nose_core.data.ranges import with_range
from nose_core.data.record import NO_RECORD, TrainingRecord
from nose_core.data.splits import TRAIN, split_meant_by_val, split_to_test

from ..boxes import IcdarProtocol
from ..formats.reader import ReadOptions
from ..formats.words import text_categories
from ..recipe import DataSettings, TextRecipe
from ..scales import choose_scales, word_heights
from .checking import CheckedScenes, check_scenes
from .generated import GeneratedScenes
from .layout import find_splits
from .reading import SplitLabels, read_split_labels
from .scenes import Entry, Scenes, StoredScenes
from .split_files import NO_SPLIT, SplitFiles

# By default, a tenth of the training images is held out to choose thresholds on, within these limits.
_MIN_IMAGES_TO_HOLD_OUT_FROM = 20
_MAX_THRESHOLD_IMAGES = 100
_MAX_MEASURED_IMAGES = 2000  # Enough to tell the spread of the words' heights.


@dataclass(frozen=True)
class Splits:
    """The data of a run.

    Attributes:
        train: The scenes to train on.
        test: The scenes to score on.
        protocol: The scoring protocol that the test labels' format implies.
        description: A sentence for the user on where the splits come from.
        fingerprint: A digest of the data and its division, so that a run never resumes on others.
        inferred_settings: By dotted key, the values that suit the data, where the recipe leaves them open.
        trained_on: The record of the training images, with which later runs find leaks.
        held_out: Scenes that are not trained on, to choose thresholds on.
    """

    train: Scenes
    test: Scenes
    protocol: IcdarProtocol
    description: str
    fingerprint: str
    inferred_settings: dict[str, object] = field(default_factory=dict)
    trained_on: TrainingRecord | None = None
    held_out: Scenes | None = None


class _LoadedSplit(NamedTuple):
    """A split as it is on disk, read and checked, before any image is held out or dropped as a leak."""

    place: str
    scenes: CheckedScenes
    upright: bool  # Whether its labels refer to the images after their EXIF rotation.
    protocol: IcdarProtocol


class _Partition(NamedTuple):
    """The scenes that a run uses for each purpose."""

    train: CheckedScenes
    test: CheckedScenes
    held_out: CheckedScenes | None  # To choose thresholds on.
    description: str


def open_splits(
    recipe: TextRecipe, data: Path | None, val: Path | None, earlier: TrainingRecord = NO_RECORD
) -> Splits:
    """Find, read and check the data of a run.

    Args:
        recipe: The run's settings.
        data: The dataset, or None for generated scenes.
        val: A dataset to test on, in place of the test split of `data`.
        earlier: What the run that this one starts from was trained on, which must not be tested on.

    Raises:
        NoseError: If the data cannot be used. It lists all the faulty files at once.
    """
    if data is None:
        if val is not None:
            raise NoseError("--val needs --data; to score a run on other images, use `nose eval icdar`")
        return _generated_splits(recipe.data)

    train_split, test_split, settings = _load_splits(data, val, recipe.data)
    _require_trainable_words(train_split.scenes.entries, settings, train_split.place)

    planner = SplitPlanner.for_run(settings, earlier)
    if test_split is None:
        partition = _hold_out_test_images(train_split, planner, settings)
        test_split = train_split
    else:
        partition = _use_test_split(train_split, test_split, planner, settings)
    train, test, held_out, description = partition
    _require_trainable_words(train.entries, settings, train_split.place)
    if settings.finds_its_test_set and not _flag_images_with_words(test).any():
        raise NoseError(f"{test_split.place}: the test images have no box to find; pass others as --val")

    upright = train_split.upright
    train_halvings = [halvings(side, settings.longest_side) for side in train.longest_sides.tolist()]
    partition_digest = plan_digest(train.samples.signatures, test.samples.signatures)
    return Splits(
        train=StoredScenes(train.entries, settings, upright=upright, halvings=train_halvings),
        test=StoredScenes(test.entries, settings, upright=test_split.upright),
        protocol=test_split.protocol,
        description=description,
        fingerprint=f"{train_split.scenes.digest}{test_split.scenes.digest}+{partition_digest}",
        inferred_settings=_infer_settings(
            train, settings, train_upright=upright, test_upright=test_split.upright
        ),
        trained_on=train.samples.record(),
        held_out=None if held_out is None else StoredScenes(held_out.entries, settings, upright=upright),
    )


def sample_training_split(settings: DataSettings, data: Path, count: int) -> tuple[Scenes, Samples]:
    """Read and check up to `count` of a dataset's training images that have text, spread evenly over it.

    Returns:
        The images with their labels, and their hashes.

    Raises:
        NoseError: If there are none, or the labels or those images cannot be used.
    """
    options = _read_options(settings)
    splits = find_splits(data, options, use_declared=settings.finds_its_test_set)
    files = _pop_training_split(splits, data)
    problems: list[str] = []
    labels = read_split_labels(files, replace(options, for_training=True), problems)
    categories = text_categories(list(labels.by_image.values()), settings.categories, data, strict=False)

    with_text = [image for image, own in labels.by_image.items() if own.with_categories(categories).words]
    if not with_text:
        raise NoseError(f"{files.place}: has no labelled text")
    chosen = with_text[:: math.ceil(len(with_text) / count)]
    labels = labels._replace(by_image={image: labels.by_image[image] for image in chosen})
    settings = with_range(settings, chosen)
    split = _check_split(files.place, labels, categories, settings, problems)
    raise_problems(problems)
    return StoredScenes(split.scenes.entries, settings, upright=split.upright), split.scenes.samples


def _read_options(settings: DataSettings) -> ReadOptions:
    """Return how the recipe's data settings have label files read."""
    return ReadOptions(settings.format, outlines=settings.outlines is not False, legacy=settings.legacy)


def _pop_training_split(splits: dict[str, SplitFiles], data: Path) -> SplitFiles:
    """Remove the split to train on from those of the dataset `data`, and return it."""
    train = splits.pop(TRAIN, None) or splits.pop(NO_SPLIT, None)
    if train is None:
        raise NoseError(f"{data}: has a {' and a '.join(splits)} split, but nothing to train on")
    return train


def _generated_splits(settings: DataSettings) -> Splits:
    """Return datasets of synthetic text images, for a run that was given no data."""
    train_size = settings.generated
    test_size = max(train_size // 10, 1)
    return Splits(
        train=GeneratedScenes("train", train_size),
        test=GeneratedScenes("test", test_size),
        protocol="ic15",
        description=(
            f"Generated scene text, as no --data was given: {train_size:,} images to train on, "
            f"and {test_size:,} others as a validation set."
        ),
        fingerprint="generated",
        inferred_settings={"data.upright": False, "detect.upright": True, "detect.scales": [1]},
        held_out=GeneratedScenes("held-out", test_size),
    )


def _load_splits(
    data: Path, val: Path | None, settings: DataSettings
) -> tuple[_LoadedSplit, _LoadedSplit | None, DataSettings]:
    """Read and check the labels and images of the dataset `data`, and of a separate test set `val`.

    Return the training split, the test split or None, and the settings with the pixel range of high-bit-depth
    images filled in. All faulty files are reported in one error.
    """
    options = _read_options(settings)
    train_files, test_files = _choose_splits(data, val, settings, options)

    problems: list[str] = []
    train_labels = read_split_labels(train_files, replace(options, for_training=True), problems)
    test_labels = read_split_labels(test_files, options, problems) if test_files else SplitLabels({})
    all_labels = [*train_labels.by_image.values(), *test_labels.by_image.values()]
    strict = not problems and not settings.legacy
    categories = text_categories(all_labels, settings.categories, data, strict=strict)
    settings = with_range(settings, list(train_labels.by_image))

    train = _check_split(train_files.place, train_labels, categories, settings, problems)
    test = _check_split(test_files.place, test_labels, categories, settings, problems) if test_files else None
    raise_problems(problems)
    return train, test, settings


def _choose_splits(
    data: Path, val: Path | None, settings: DataSettings, options: ReadOptions
) -> tuple[SplitFiles, SplitFiles | None]:
    """Return the files of the split to train on, and of the one to test on if there is one.

    The test split comes from the separate dataset `val` if that is given, and otherwise from `data`. The
    images of any other split are reported as left out.
    """
    splits = find_splits(data, options, use_declared=settings.finds_its_test_set)
    train = _pop_training_split(splits, data)

    unassigned = splits.get(NO_SPLIT)
    if unassigned and unassigned.is_labelled():
        val_is_inside_data = val is not None and val.resolve().is_relative_to(data.resolve())
        if not val_is_inside_data:  # The word "train" may be an accident, as in train_station/.
            raise NoseError(
                f"{unassigned.place}: labelled, but in no split, while {train.place} is named for training; "
                "rename or move one of them, or name the folders with --data and --val"
            )

    test: SplitFiles | None = None
    if val:
        test = split_meant_by_val(find_splits(val, options), SplitFiles.is_labelled)
    elif settings.test_on != "held-out":
        test = split_to_test(splits, SplitFiles.is_labelled)
    if test is None and settings.test_on == "split":
        raise NoseError(f"{data}: has no labelled test or validation split, which data.test_on asks for")

    for split in splits.values():
        if not _is_tested_on(split, test):
            reason = "is not the one tested on" if split.is_labelled() else "has no labels"
            leave_out(split.images, f"image(s) in a split that {reason}")
    return train, test


def _is_tested_on(split: SplitFiles, test: SplitFiles | None) -> bool:
    """Return whether all of a split's images are in the `test` split, perhaps under other paths."""
    if test is None:
        return False
    return split is test or resolved_paths(split.images) <= resolved_paths(test.images)


def _check_split(
    place: str,
    split_labels: SplitLabels,
    categories: set[str] | None,
    settings: DataSettings,
    problems: list[str],
) -> _LoadedSplit:
    """Convert a split's labels to pixels, keep the text categories, and check them against the images.

    Args:
        place: Where the split is, for messages.
        split_labels: Each image's labels, as read.
        categories: The categories that count as text, or None for all.
        settings: The recipe's data settings.
        problems: A list that gains a message for each fault.
    """
    upright = settings.upright
    if upright is None:  # Follow the labels' format.
        upright = any(labels.upright for labels in split_labels.by_image.values())

    entries = []
    for image, labels in split_labels.by_image.items():
        with collect_problems(problems):
            if labels.relative:
                labels = labels.in_pixels(read_size(image, upright=upright))
            entries.append(Entry(image, labels.with_categories(categories).to_labels(), labels.size))

    scenes = check_scenes(place, entries, settings, problems, upright=upright)
    if not problems and not settings.legacy:
        scenes = scenes.without_misfits()
    return _LoadedSplit(place, scenes, upright, split_labels.protocol)


def _hold_out_test_images(split: _LoadedSplit, planner: SplitPlanner, settings: DataSettings) -> _Partition:
    """Divide a dataset that has no test split, by holding out the share `settings.hold_out` to test on.

    `planner` picks those images, and keeps their duplicates out of training. The held-out images also serve
    to choose the detection thresholds on.
    """
    scenes = split.scenes
    rows = planner.hold_out_images(scenes.samples, settings.hold_out, _needed_in_hold_out(scenes, settings))
    train = scenes.subset(rows.train)
    test = scenes.subset(rows.held_out)
    description = (
        f"{len(train.entries):,} training images from {split.place}; "
        f"there is no validation set, so {len(test.entries):,} others are held out as one."
    )
    return _Partition(train, test, held_out=test, description=description)


def _use_test_split(
    train_split: _LoadedSplit, test_split: _LoadedSplit, planner: SplitPlanner, settings: DataSettings
) -> _Partition:
    """Return the images to train on, to test on and to tune on, for a dataset that has a test split.

    `planner` drops the test images that duplicate a training image, and picks some training images to hold
    out for choosing the detection thresholds.
    """
    test_rows = planner.scorable_rows(test_split.scenes.samples, train_split.scenes.samples)
    test = test_split.scenes.subset(test_rows)
    train, held_out = _hold_out_threshold_images(train_split.scenes, planner, settings)

    description = f"{len(train.entries):,} training images from {train_split.place}; "
    if held_out is not None:
        description += f"{len(held_out.entries):,} others are held out to find thresholds on; "
    description += f"{len(test.entries):,} test images from {test_split.place}."
    return _Partition(train, test, held_out, description)


def _hold_out_threshold_images(
    scenes: CheckedScenes, planner: SplitPlanner, settings: DataSettings
) -> tuple[CheckedScenes, CheckedScenes | None]:
    """Divide the training images into those to train on, and any to choose detection thresholds on.

    Unless `settings.threshold_images` gives the number, a tenth is held out, within limits. `planner` picks
    them, and keeps their duplicates out of training.
    """
    distinct = planner.count_distinct(scenes.samples)
    if settings.threshold_images is not None:
        wanted = settings.threshold_images
    elif distinct >= _MIN_IMAGES_TO_HOLD_OUT_FROM:
        wanted = min(round(distinct / 10), _MAX_THRESHOLD_IMAGES)
    else:
        wanted = 0
    count = min(wanted, distinct - 1)

    # Only images that the starting weights (--from) were not trained on can be held out. If there are too
    # few, hold out none, or training would lose every new image.
    if count <= 0 or len(planner.unseen_in_order(scenes.samples)) < count:
        return scenes, None
    rows = planner.set_aside(scenes.samples, count, _needed_in_hold_out(scenes, settings))
    return scenes.subset(rows.train), scenes.subset(rows.held_out)


def _needed_in_hold_out(scenes: CheckedScenes, settings: DataSettings) -> np.ndarray | None:
    """Flag the images of which at least one must be held out of training: those that have a word.

    Otherwise a dataset that mostly shows no text might be scored on none. Return None, for no such rule, if
    the recipe itself says what to test on.
    """
    return _flag_images_with_words(scenes) if settings.finds_its_test_set else None


def _flag_images_with_words(scenes: CheckedScenes) -> np.ndarray:
    """Flag the images that have a box which is not ignored."""
    return np.array([not entry.labels.ignore.all() for entry in scenes.entries])


def _infer_settings(
    train: CheckedScenes, settings: DataSettings, *, train_upright: bool, test_upright: bool
) -> dict[str, object]:
    """Return the settings that suit the training images, by their dotted keys in a recipe.

    They are the pixel range, whether to apply EXIF rotation, and the scales to detect at. `train_upright` and
    `test_upright` say whether each split's labels refer to the images after that rotation.
    """
    # A network that has seen no sideways photograph must not be shown one.
    trained_sideways = not train_upright and (train.any_rotated or settings.upright is False)
    return {
        "data.range": settings.range,
        "data.upright": train_upright if train_upright == test_upright else None,
        "detect.upright": not trained_sideways,
        "detect.scales": choose_scales(_sample_word_heights(train, settings.longest_side)),
    }


def _sample_word_heights(scenes: CheckedScenes, longest_side: int) -> np.ndarray:
    """Return the words' heights in a sample of the images, once those are shrunk to `longest_side`."""
    scales = np.minimum(1, longest_side / scenes.longest_sides)
    rows_with_words = np.flatnonzero(_flag_images_with_words(scenes))
    stride = 1 + len(rows_with_words) // _MAX_MEASURED_IMAGES
    heights = []
    for row in rows_with_words[::stride]:
        labels = scenes.entries[row].labels
        heights.append(scales[row] * word_heights(labels.quads[~labels.ignore]))
    return np.concatenate(heights)


def _require_trainable_words(entries: list[Entry], settings: DataSettings, place: str) -> None:
    """Refuse a training set in which every word is don't-care or thinner than `settings.smallest_text`.

    Without a positive the loss is tiny, and nothing is learned. `entries` has each image's labels, and
    `place` says where the images are, for the message.
    """
    for entry in entries:
        words = entry.labels.quads[~entry.labels.ignore]
        if (word_heights(words) >= settings.smallest_text).any():
            return
    boxes = sum(len(entry.labels.quads) for entry in entries)
    ignored = sum(int(entry.labels.ignore.sum()) for entry in entries)
    raise NoseError(
        f"{place}: nothing to learn from: of {boxes} boxes in {len(entries)} training images, {ignored} are "
        f"don't-care (###) and {boxes - ignored} are thinner than {settings.smallest_text:g} pixels"
    )
