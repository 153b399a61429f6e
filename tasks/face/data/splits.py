"""Deciding which faces a run trains on, and which pairs it is tested on."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from nose_core.base.errors import NoseError, raise_problems, some_of
from nose_core.base.files import Encoded, File
from nose_core.base.rng import Stream, permutation
from nose_core.data.class_folders import Folder, class_key, read_tree
from nose_core.data.class_splits import find_splits, train_and_test
from nose_core.data.duplicates import (
    NO_KEYS,
    Keys,
    copies_in,
    left_out,
    refuse_copies,
    require_enough_unseen,
    with_earlier,
)
from nose_core.data.images import encode_image
from nose_core.data.labelled import Labelled
from nose_core.data.ranges import with_range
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
    settings: DataSettings, data: Path, val: Sequence[Path], trained_on: Keys = NO_KEYS
) -> Splits:
    tests: dict[str, Pairs] = {}
    for number, pairs in enumerate(map(open_pairs, val), start=1):
        tests[f"{pairs.name}_{number}" if pairs.name in (*tests, *_TAKEN) else pairs.name] = pairs
    train, test_folder, settings = _open_faces(data, settings)
    digest, notes = hashlib.sha256(train.digest.encode()), ""
    for pairs in tests.values():
        train, note = _apart_from(pairs, train, settings)
        notes += note
    if len(train.classes) < 2:
        raise NoseError(
            f"{train.place}: has only one person to train on, or none; give each a folder.{notes}"
        )

    for name, pairs in tests.items():
        content, keys = pairs.check(settings)
        digest.update(content)
        if not settings.keep_copies:
            pairs, note = pairs.without_copies(keys, *with_earlier(train.keys, train.name, trained_on))
            notes += note
        tests[name] = pairs if settings.balance_folds is False else pairs.balanced()
    if tests:
        tested = "tested on " + ", ".join(
            f"{name} ({len(pairs.same):,} pairs)" for name, pairs in tests.items()
        )
    elif test_folder:
        others = read_classes(test_folder.place, test_folder.by_class(), settings)
        digest.update(others.digest.encode())
        people = _people(others, _MOST_PEOPLE_TESTED)
        tests["test"], notes = _paired("test", others, people, train, trained_on, settings)
        notes += _note_on_shared(_shared(train, others.classes), "test")
        tested = f"tested on {len(tests['test'].same):,} pairs from {others.place}"
    else:
        # Whole people, since verification is about people never seen.
        wanted = max(2, round(settings.hold_out * len(train.classes)))
        # One face alone may just have been filed under someone else too.
        seen_faces = train.labels[copies_in(train.keys, trained_on) & (not settings.keep_copies)]
        seen = np.flatnonzero(np.bincount(seen_faces) > 1)
        people = _people(train, min(wanted, _MOST_PEOPLE_TESTED), but=seen)
        if len(seen):
            require_enough_unseen(len(people), min(wanted, _MOST_PEOPLE_TESTED), train.place)
        everyone, train = train, _without(train, people)
        tests["held_out"], notes = _paired("held_out", everyone, people, train, trained_on, settings)
        count = len(tests["held_out"].same)
        tested = f"there is no --val, so {len(people)} others are held out, for {count:,} pairs"
    description = (
        f"{len(train):,} faces of {len(train.classes):,} people from {train.place}; {tested}.{notes}"
    )
    return Splits(train, tests, description, digest.hexdigest(), settings)


def _open_faces(data: Path, settings: DataSettings) -> tuple[Labelled, Folder | None, DataSettings]:
    """The training faces, any folder of other people to test on, and the settings that suit them."""
    for file in (data.with_suffix(".rec") if data.suffix == ".idx" else data, data / "train.rec"):
        if file.suffix == ".rec" and file.is_file():
            faces, problems = open_records(file, settings), list[str]()
            records = cast(Records, faces.images)
            keys = records.surveyed(problems).keys
            raise_problems(problems)
            return replace(faces, all_keys=keys), None, cast(DataSettings, records.settings)
    train, test = read_tree(data).unwrapped(), None
    # Someone may be called Val or Dev, so there are splits only if one of them is plainly for training.
    if named := [child for name, child in train.children.items() if _is_training_split(name, child)]:
        train, test = train_and_test(find_splits(train, list(named[0].unwrapped().children)))
    settings = with_range(settings, train.all_images())
    return read_classes(train.place, train.by_class(), settings), test, settings


def _is_training_split(name: str, folder: Folder) -> bool:
    return split_named(name) == TRAIN and (names_only_a_split(name) or bool(folder.children))


def _apart_from(pairs: Pairs, train: Labelled, settings: DataSettings) -> tuple[Labelled, str]:
    """LFW's figure is for people never seen, so they are not trained on. Other lists may differ."""
    shared = _shared(train, [image.place.parent.name for image in pairs.images if isinstance(image, File)])
    if pairs.name != "lfw" or settings.keep_copies or not shared:
        return train, _note_on_shared(shared, pairs.name)
    names = some_of(list(shared.values()))
    return _without(train, list(shared)), f" Not trained on: {len(shared):,} who are also in LFW ({names})."


def _shared(train: Labelled, names: Sequence[str]) -> dict[int, str]:
    """By number, the training people who have one of these names."""
    tested = set(map(class_key, names))
    return {
        n: name for n, name in enumerate(train.classes) if class_key(name) in tested and not name.isdecimal()
    }


def _note_on_shared(shared: dict[int, str], name: str) -> str:
    if not shared:
        return ""
    names = some_of(list(shared.values()))
    return f" {name} tests other images of {len(shared):,} people who are trained on ({names})."


def _people(faces: Labelled, count: int, but: ArrayLike = ()) -> list[int]:
    """That many who have two faces or more, and the same ones whatever the seed."""
    counts = np.bincount(faces.labels)
    order = permutation(len(counts), Stream.HOLD_OUT)
    return order[(counts[order] > 1) & ~np.isin(order, but)][:count].tolist()


def _without(faces: Labelled, people: list[int]) -> Labelled:
    kept = np.setdiff1d(np.arange(len(faces.classes)), people)
    faces = faces.only(np.isin(faces.labels, kept))
    classes = tuple(faces.classes[i] for i in kept)
    return replace(faces, labels=np.searchsorted(kept, faces.labels), classes=classes)


def _paired(
    name: str, faces: Labelled, people: list[int], train: Labelled, trained_on: Keys, settings: DataSettings
) -> tuple[Pairs, str]:
    """Each face of these people with another of theirs, and with someone else's; and a sentence on copies."""
    known, known_name = with_earlier(train.keys, train.name, trained_on)
    copies = copies_in(faces.keys, known) & np.isin(faces.labels, people) & (not settings.keep_copies)
    groups = [np.flatnonzero((faces.labels == person) & ~copies) for person in people]
    groups = [group for group in groups if len(group) > 1]
    groups = [group[permutation(len(group), Stream.HOLD_OUT)[:_MOST_IMAGES_EACH]] for group in groups]
    if len(groups) < 2 or len(train.classes) < 2 or sum(map(len, groups)) < 5:
        if copies.any():
            tested = faces.only(np.isin(faces.labels, people))
            raise refuse_copies(tested.keys, tested.name, known, known_name)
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
    return Pairs.of(name, faces.place, pairs), left_out(copies, faces.name)
