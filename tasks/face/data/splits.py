"""Opening the faces that a run trains on, and the pairs that it is tested on."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from nose_core.base.errors import NoseError, raise_problems
from nose_core.base.files import Encoded, File
from nose_core.base.rng import Stream, permutation
from nose_core.data.class_folders import Folder, class_key, read_tree
from nose_core.data.class_splits import find_splits, train_and_test
from nose_core.data.groups import PERSON, GroupColumn, person_key
from nose_core.data.images import encode_image
from nose_core.data.labelled import Labelled
from nose_core.data.left_out import leave_out
from nose_core.data.planner import SplitPlanner, classes_in_order, too_many_leaks, without_leaks
from nose_core.data.ranges import with_range
from nose_core.data.record import NO_RECORD, TrainingRecord
from nose_core.data.splits import TRAIN, names_only_a_split, split_named

from ..recipe import DataSettings
from .aligned import read_classes
from .pair_lists import Pair
from .pairs import Pairs, open_pairs
from .records import Records, open_records

_MOST_PEOPLE_TESTED, _MOST_IMAGES_EACH = 200, 15
_TAKEN = ("epoch", "stage", "loss", "learning_rate", "seconds")  # in each line of metrics.jsonl


@dataclass(frozen=True)
class Splits:
    train: Labelled
    tests: dict[str, Pairs]
    description: str
    digest: str
    settings: DataSettings  # with the range that suits the images


def open_splits(
    settings: DataSettings, data: Path, val: Sequence[Path], earlier: TrainingRecord = NO_RECORD
) -> Splits:
    tests: dict[str, Pairs] = {}
    for number, pairs in enumerate(map(open_pairs, val), start=1):
        tests[f"{pairs.name}_{number}" if pairs.name in (*tests, *_TAKEN) else pairs.name] = pairs
    train, test_folder, settings = _open_faces(data, settings)
    planner = SplitPlanner.for_run(settings, earlier)
    digest = hashlib.sha256(train.digest.encode())
    for pairs in tests.values():
        if pairs.name == "lfw" and not settings.keep_copies:
            train = _apart_from_lfw(pairs, train, settings)
    if len(train.classes) < 2:
        raise NoseError(f"{train.place}: has only one person to train on, or none; give each a folder")

    for name, pairs in tests.items():
        checked = pairs.check(settings)
        digest.update(pairs.digest(checked, settings))
        pairs = pairs.scorable(checked, planner, train.samples())
        tests[name] = pairs if settings.balance_folds is False else pairs.balanced()
    if tests:
        tested = "tested on " + ", ".join(
            f"{name} ({len(pairs.same):,} pairs)" for name, pairs in tests.items()
        )
    elif test_folder:
        others = _read_people(test_folder, settings)
        digest.update(others.digest.encode())
        tests["test"] = _paired("test", others, classes_in_order(others.labels), train, planner)
        tested = f"tested on {len(tests['test'].same):,} pairs from {others.place}"
    else:
        wanted = min(max(2, round(settings.hold_out * len(train.classes))), _MOST_PEOPLE_TESTED)
        everyone = train
        people = planner.hold_out_classes(everyone.samples(), everyone.labels, wanted)
        train = _without(everyone, people)
        tests["held_out"] = _paired("held_out", everyone, people, train, planner)
        count = len(tests["held_out"].same)
        tested = f"there is no --val, so {len(people)} others are held out, for {count:,} pairs"
    description = f"{len(train):,} faces of {len(train.classes):,} people from {train.place}; {tested}."
    return Splits(train, tests, description, digest.hexdigest(), settings)


def _open_faces(data: Path, settings: DataSettings) -> tuple[Labelled, Folder | None, DataSettings]:
    """The training faces, any folder of other people to test on, and the settings that suit them."""
    for file in (data.with_suffix(".rec") if data.suffix == ".idx" else data, data / "train.rec"):
        if file.suffix == ".rec" and file.is_file():
            faces, problems = open_records(file, settings), list[str]()
            records = cast(Records, faces.images)
            signatures = records.check(problems).signatures
            raise_problems(problems)
            return replace(faces, all_signatures=signatures), None, cast(DataSettings, records.settings)
    train, test = read_tree(data, legacy=settings.legacy).unwrapped(), None
    # Someone may be called Val or Dev, so there are splits only if one of them is plainly for training.
    if named := [child for name, child in train.children.items() if _is_training_split(name, child)]:
        train, test = train_and_test(find_splits(train, list(named[0].unwrapped().children)))
    settings = with_range(settings, train.all_images())
    return _read_people(train, settings), test, settings


def _read_people(folder: Folder, settings: DataSettings) -> Labelled:
    """Read a folder for each person, whose name then stands for them in any dataset."""
    faces = read_classes(folder.place, folder.by_class(), settings)
    names = np.array([person_key(name) for name in faces.classes], object)
    return replace(faces, groups=(GroupColumn(PERSON, names[faces.labels]),))


def _is_training_split(name: str, folder: Folder) -> bool:
    return split_named(name) == TRAIN and (names_only_a_split(name) or bool(folder.children))


def _apart_from_lfw(pairs: Pairs, train: Labelled, settings: DataSettings) -> Labelled:
    """Do not train on LFW's people, so that all of its pairs count, as in published results."""
    if settings.legacy:  # such a run went by the exact names of the images' folders
        key = class_key
        in_lfw = {key(image.place.parent.name) for image in pairs.images if isinstance(image, File)}
    else:
        key = person_key
        in_lfw = {name for column in pairs.people() for name in column.names}
    shared = [
        number for number, name in enumerate(train.classes) if key(name) in in_lfw and not name.isdecimal()
    ]
    leave_out([train.classes[number] for number in shared], "people from training who are also in LFW")
    return _without(train, shared) if shared else train


def _without(faces: Labelled, people: list[int]) -> Labelled:
    kept = np.setdiff1d(np.arange(len(faces.classes)), people)
    faces = faces.only(np.isin(faces.labels, kept))
    classes = tuple(faces.classes[i] for i in kept)
    return replace(faces, labels=np.searchsorted(kept, faces.labels), classes=classes)


def _paired(name: str, faces: Labelled, people: list[int], train: Labelled, planner: SplitPlanner) -> Pairs:
    """Pair each face of these people with another of theirs, and with someone else's."""
    people = people[:_MOST_PEOPLE_TESTED]
    faces = faces.only(np.isin(faces.labels, people))
    test = replace(faces.samples(), units=faces.labels)
    leaks = planner.find_leaks(test, train.samples())
    scorable = without_leaks(test, leaks)
    groups = [scorable[faces.labels[scorable] == person] for person in people]
    groups = [group for group in groups if len(group) > 1]
    groups = [group[permutation(len(group), Stream.HOLD_OUT)[:_MOST_IMAGES_EACH]] for group in groups]
    if len(groups) < 2 or len(train.classes) < 2 or sum(map(len, groups)) < 5:
        if leaks:
            raise too_many_leaks(test, leaks)
        raise NoseError(
            f"{faces.place}: too few people for a training and a validation set; pass pairs as --val"
        )
    held = [
        [Encoded(faces.name(i), encode_image(faces.image(i), ".png")) for i in group.tolist()]
        for group in groups
    ]

    pairs: list[Pair] = []
    for person, images in enumerate(held):
        for number, image in enumerate(images):
            other = held[(person + 1 + number % (len(held) - 1)) % len(held)]
            pairs += [(image, images[number - 1], True), (image, other[number % len(other)], False)]
    return Pairs.of(name, faces.place, pairs)
