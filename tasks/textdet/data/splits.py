"""Opening a text dataset's splits."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from nose_core.base.errors import NoseError, noting, raise_problems
from nose_core.base.files import File, real_places
from nose_core.data.images import halvings, read_size
from nose_core.data.left_out import leave_out
from nose_core.data.planner import SplitPlanner, plan_digest
from nose_core.data.ranges import with_range
from nose_core.data.record import NO_RECORD, TrainingRecord
from nose_core.data.splits import TRAIN, split_meant_by_val, split_to_test

from ..boxes import Protocol
from ..formats.reader import Options
from ..formats.words import Listed, text_categories
from ..recipe import DataSettings, TextRecipe
from ..scales import scales_for, word_heights
from .checking import CheckedScenes, check_scenes
from .generated import GeneratedScenes
from .layout import find_splits
from .reading import read_split
from .scenes import Entry, Scenes, StoredScenes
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
    trained_on: TrainingRecord | None = None
    held_out: Scenes | None = None  # from training, to choose thresholds on


def open_splits(
    recipe: TextRecipe, data: Path | None, val: Path | None, earlier: TrainingRecord = NO_RECORD
) -> Splits:
    settings = recipe.data
    if data is None:
        if val is not None:
            raise NoseError("--val needs --data; to score a run on other images, use `nose eval icdar`")
        return _generated(settings)

    problems: list[str] = []
    options = Options(settings.format, outlines=settings.outlines is not False, legacy=settings.legacy)
    train_split, test_split = _choose(data, val, settings, options)
    train_labels = read_split(train_split, replace(options, for_training=True), problems)
    test_labels = read_split(test_split, options, problems) if test_split else train_labels
    every_image = [*train_labels.listed.values(), *test_labels.listed.values()]
    categories = text_categories(
        every_image, settings.categories, data, strict=not (problems or settings.legacy)
    )
    settings = with_range(settings, list(train_labels.listed))
    whole = _check(train_split, train_labels.listed, categories, settings, problems)
    others = _check(test_split, test_labels.listed, categories, settings, problems) if test_split else whole
    raise_problems(problems)
    _require_words(whole.entries, settings, train_split.place)

    planner = SplitPlanner.for_run(settings, earlier)
    if test_split:
        test = others.only(planner.scorable(others.samples, whole.samples))
        train, held_out = _for_thresholds(whole, planner, settings)
        tested = f"{len(held_out.entries):,} others are held out to find thresholds on; " if held_out else ""
        tested += f"{len(test.entries):,} test images from {test_split.place}"
    else:
        division = planner.hold_out_images(whole.samples, settings.hold_out, _needed(whole, settings))
        train = whole.only(division.train)
        test = held_out = whole.only(division.held_out)
        tested = f"there is no validation set, so {len(test.entries):,} others are held out as one"
    _require_words(train.entries, settings, train_split.place)
    if not _have_words(test).any() and settings.finds_its_test_set:
        raise NoseError(
            f"{(test_split or train_split).place}: the test images have no box to find; pass others as --val"
        )

    upright = _is_upright(train_labels.listed, settings)
    test_upright = _is_upright(test_labels.listed, settings)
    chosen = {
        "data.range": settings.range,
        "data.upright": upright if upright == test_upright else None,
        # A network that has seen no sideways photograph must not be shown one.
        "detect.upright": upright or not (whole.any_rotated or settings.upright is False),
        "detect.scales": scales_for(_word_heights(train, settings.longest_side)),
    }
    times_halved = [halvings(side, settings.longest_side) for side in train.longest_sides.tolist()]
    return Splits(
        StoredScenes(train.entries, upright, settings, times_halved),
        StoredScenes(test.entries, test_upright, settings),
        test_labels.protocol,
        f"{len(train.entries):,} training images from {train_split.place}; {tested}.",
        f"{whole.digest}{others.digest}+{plan_digest(train.samples.signatures, test.samples.signatures)}",
        chosen,
        train.samples.record(),
        StoredScenes(held_out.entries, upright, settings) if held_out else None,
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


def _choose(
    data: Path, val: Path | None, settings: DataSettings, options: Options
) -> tuple[Split, Split | None]:
    splits = find_splits(data, options, declared=settings.finds_its_test_set)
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
        test: Split | None = split_meant_by_val(find_splits(val, options), lambda split: split.labelled)
    else:
        test = None if settings.test_on == "held-out" else split_to_test(splits, lambda split: split.labelled)
    if not test and settings.test_on == "split":
        raise NoseError(f"{data}: has no labelled test or validation split, which data.test_on asks for")
    for unused in splits.values():
        if unused is not test and not (test and real_places(unused.images) <= real_places(test.images)):
            which = "is not the one tested on" if unused.labelled else "has no labels"
            leave_out(unused.images, f"image(s) in a split that {which}")
    return train, test


def _is_upright(listed: dict[File, Listed], settings: DataSettings) -> bool:
    return any(each.upright for each in listed.values()) if settings.upright is None else settings.upright


def _check(
    split: Split,
    listed: dict[File, Listed],
    categories: set[str] | None,
    settings: DataSettings,
    problems: list[str],
) -> CheckedScenes:
    upright = _is_upright(listed, settings)
    entries = []
    for image, each in listed.items():
        with noting(problems):
            each = each.in_pixels(read_size(image, upright)) if each.relative else each
            entries.append(Entry(image, each.only(categories).labels(), each.size))
    scenes = check_scenes(split.place, entries, settings, problems, upright=upright)
    return scenes if problems or settings.legacy else scenes.without_misfits()


def _for_thresholds(
    whole: CheckedScenes, planner: SplitPlanner, settings: DataSettings
) -> tuple[CheckedScenes, CheckedScenes | None]:
    """Return the images to train on, and any that are held out to choose thresholds on."""
    distinct = planner.count_distinct(whole.samples)
    usual = min(round(distinct / 10), _MOST_SPARED) if distinct >= _FEWEST_TO_SPARE else 0
    count = min(usual if settings.threshold_images is None else settings.threshold_images, distinct - 1)
    # With fewer, they would be all the images that are new since the run of --from.
    if not 0 < count <= len(planner.unseen_in_order(whole.samples)):
        return whole, None
    division = planner.set_aside(whole.samples, count, _needed(whole, settings))
    return whole.only(division.train), whole.only(division.held_out)


def _needed(scenes: CheckedScenes, settings: DataSettings) -> np.ndarray | None:
    """Flag the images with a word, one of which must be held out even where most show no text."""
    return _have_words(scenes) if settings.finds_its_test_set else None


def _have_words(scenes: CheckedScenes) -> np.ndarray:
    return np.array([not entry.labels.ignore.all() for entry in scenes.entries])


def _word_heights(scenes: CheckedScenes, longest_side: int) -> np.ndarray:
    """Measure the words at working size, in enough of the images to tell their spread."""
    shrinking = np.minimum(1, longest_side / scenes.longest_sides)
    words = (entry.labels.quads[~entry.labels.ignore] for entry in scenes.entries)
    found = [(quads, scale) for quads, scale in zip(words, shrinking, strict=True) if len(quads)]
    some = found[:: 1 + len(found) // _MOST_MEASURED]
    return np.concatenate([scale * word_heights(quads) for quads, scale in some])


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
