"""The split planner: which images a run trains on, and which ones a metric may count.

Every task describes its splits as `Samples`, and `SplitPlanner` decides. What it holds out is the same
whatever the seed, so that runs can be compared.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..base.errors import NoseError
from ..base.rng import Stream, permutation
from .duplicates import NO_MATCH, distinct_rows, find_duplicates, find_identical, flag_near_duplicated
from .groups import GroupColumn, find_known_groups, group_keys
from .hold_out import choose_whole_groups, classes_in_order, places_in_class
from .left_out import leave_out
from .record import NO_RECORD, TrainingRecord
from .settings import ImageSettings

_DUPLICATE = "test image(s) that duplicate a training image"
_SAME_GROUP = "test image(s) of a person or group that was trained on"


@dataclass(frozen=True)
class Samples:
    """What the planner needs to know of a split.

    Attributes:
        place: What to call the split in messages.
        signatures: Each image's signature, from `check_images`.
        name: A function that names the image in a row, for messages.
        groups: The images' groups, such as people, whose names mean the same in other datasets.
        units: A number for each image. Images that share one stay on the same side of a split.
    """

    place: str
    signatures: np.ndarray
    name: Callable[[int], str]
    groups: tuple[GroupColumn, ...] = ()
    units: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.signatures)

    def only(self, rows: np.ndarray) -> "Samples":
        """Return the hashes, names and groups of just the images at these indices, renumbered from 0."""
        return Samples(
            place=self.place,
            signatures=self.signatures[rows],
            name=lambda row: self.name(int(rows[row])),
            groups=tuple(column.only(rows) for column in self.groups),
            units=None if self.units is None else self.units[rows],
        )

    def record(self) -> TrainingRecord:
        """Return the hashes of these images and of their groups, such as people.

        A run that trains on the images keeps this record, so that no later test of its model counts them.
        """
        return TrainingRecord(self.signatures, group_keys(self.groups))


class Division(NamedTuple):
    """The rows of a split to train on and to hold out, each in ascending order."""

    train: np.ndarray
    held_out: np.ndarray


class Leak(NamedTuple):
    """The reason why a test image may not be scored."""

    reason: str
    match: str  # the training image, or the group


@dataclass(frozen=True)
class SplitPlanner:
    """The rules that keep training images, their duplicates and their groups out of a run's metrics.

    Its methods take and return rows of `Samples`. They tell the user of whatever they leave out.

    Attributes:
        keep_copies: Score the images that leak too, as the user has asked.
        earlier: What an earlier run was trained on: the one that is scored, or that this one starts from.
        earlier_name: What to call that run in messages.
        identical_only: Ignore near-duplicates and groups, as runs of format 2 did.
    """

    keep_copies: bool = False
    earlier: TrainingRecord = NO_RECORD
    earlier_name: str = "the run of --from"
    identical_only: bool = False

    @classmethod
    def for_run(cls, settings: ImageSettings, earlier: TrainingRecord) -> "SplitPlanner":
        """Return a planner, which holds out images and finds test leaks, for a run with these data settings.

        `earlier` has the hashes of the images that the run's initial weights were already trained on, if any.
        """
        return cls(keep_copies=bool(settings.keep_copies), earlier=earlier, identical_only=settings.legacy)

    def scorable_rows(self, test: Samples, train: Samples | None = None) -> np.ndarray:
        """Return the indices of the test images that do not leak, and report the others as left out.

        An image leaks if it duplicates a training image, or shares a group, such as a patient, with one.

        Args:
            test: The images to score.
            train: This run's training images, if any. Those that the weights saw in an earlier run always
                count.

        Raises:
            NoseError: If every test image leaks.
        """
        leaks = self.find_leaks(test, train)
        if leaks and len(leaks) == len(test):
            raise too_many_leaks_error(test, leaks)
        return without_leaks(test, leaks)

    def find_leaks(self, test: Samples, train: Samples | None = None) -> dict[int, Leak]:
        """Find the test images that duplicate a training image, or share a group (a patient) with one.

        The training images are `train`, and those of any earlier run that the weights came from. Images with
        the same number in `test.units` belong together, so if one leaks, all do. With `keep_copies`, none
        does.

        Returns:
            The reason, and the training image or group that it matches, by each leaking image's index.
        """
        has_training_images = bool(train) or len(self.earlier.signatures) > 0
        if self.keep_copies or not has_training_images:
            return {}
        known = train.record().join(self.earlier) if train else self.earlier
        leaks = self._find_duplicate_leaks(test, train, known)
        if self.identical_only:
            return leaks

        for row, group in find_known_groups(test.groups, known.groups).items():
            leaks.setdefault(row, Leak(_SAME_GROUP, group))
        if test.units is not None:  # a patient was trained on if any of their images was
            leaking_row_by_unit = {test.units[row]: row for row in leaks}
            is_in_leaking_unit = np.isin(test.units, list(leaking_row_by_unit))
            for row in np.flatnonzero(is_in_leaking_unit).tolist():
                leaking_image = test.name(leaking_row_by_unit[test.units[row]])
                leaks.setdefault(row, Leak(_SAME_GROUP, f"the group of {leaking_image}"))
        return dict(sorted(leaks.items()))

    def hold_out_by_class(self, whole: Samples, labels: np.ndarray, share: float) -> Division:
        """Hold out a share of each class for validation, in whole groups, such as patients, if there are any.

        An image that the initial weights saw in an earlier run is not held out, unless `keep_copies` is set.

        Args:
            whole: The images to divide.
            labels: Each image's class number.
            share: The fraction to hold out of each class's distinct images.

        Returns:
            The indices of the images to train on, and of those held out.

        Raises:
            NoseError: If there are too few distinct images or groups, or too few new to the earlier run.
        """
        rows = self._distinct_rows(whole)
        row_labels = labels[rows]
        is_seen = self._flag_seen_earlier(whole)[rows]
        class_sizes = np.bincount(row_labels)
        wanted = np.maximum(1, np.round(share * class_sizes))
        wanted = np.minimum(wanted, class_sizes - 1)  # each class keeps an image to train on
        if whole.units is None:
            ranks_in_class = places_in_class(row_labels, Stream.HOLD_OUT, last=is_seen)
            is_held = (ranks_in_class < wanted[row_labels]) & ~is_seen
        else:
            is_held = choose_whole_groups(whole.units[rows], row_labels, wanted, is_barred=is_seen)
        held = rows[is_held]
        if is_seen.any():
            _require_enough_unseen(len(held), wanted.sum(), whole.place)

        if not self.identical_only:
            # A class whose images are all one picture cannot be on both sides, and training needs it more.
            trained_classes = labels[self._trainable_rows(whole, held)]
            held = held[np.isin(labels[held], trained_classes)]
        if not len(held):
            what = "one distinct image of each class is" if whole.units is None else "its groups are"
            raise NoseError(f"{whole.place}: {what} too few for a training and a validation set")
        return self._divide(whole, held)

    def hold_out_images(self, whole: Samples, share: float, needed: np.ndarray | None = None) -> Division:
        """Hold out a share of the images for validation, whatever their classes.

        An image that the initial weights saw in an earlier run is not held out, unless `keep_copies` is set.

        Args:
            whole: The images to divide.
            share: The fraction of the distinct images to hold out.
            needed: A flag for each image. At least one flagged image is held out, if any can be.

        Returns:
            The indices of the images to train on, and of those held out.

        Raises:
            NoseError: If there is only one distinct image, or too few are new to the earlier run.
        """
        distinct_count = self.count_distinct(whole)
        count = max(1, round(share * distinct_count))
        count = min(count, distinct_count - 1)
        division = self.set_aside(whole, count, needed) if count else None
        if division is None or not len(division.train):
            raise NoseError(
                f"{whole.place}: one distinct image is too few for a training and a validation set"
            )
        _require_enough_unseen(len(division.held_out), count, whole.place)
        return division

    def set_aside(self, whole: Samples, count: int, needed: np.ndarray | None = None) -> Division:
        """Hold out up to `count` distinct images that no earlier run was trained on. Fewer is no error.

        Args:
            whole: The images to divide.
            count: The most images to hold out. They are the first of a fixed shuffle.
            needed: A flag for each image. At least one flagged image is held out, if any can be.

        Returns:
            The indices of the images to train on, and of those held out.
        """
        order = self.unseen_in_order(whole)
        if needed is not None:
            is_needed = needed[order]
            if is_needed.any() and not is_needed[:count].any():
                order[0] = order[is_needed.argmax()]  # the first needed image takes another's place
        return self._divide(whole, np.sort(order[:count]))

    def hold_out_classes(self, whole: Samples, labels: np.ndarray, count: int) -> list[int]:
        """Return up to `count` class numbers to hold out whole, as face verification needs unseen people.

        `labels` gives the class of each image of `whole`. A chosen class has two images or more, and is new
        to any earlier run that the initial weights came from.

        Raises:
            NoseError: If too few classes are new to the earlier run.
        """
        seen_counts = np.bincount(labels[self._flag_seen_earlier(whole)], minlength=labels.max() + 1)
        is_seen = seen_counts > 1  # one face alone may just have been filed under someone else too
        unseen_classes = [label for label in classes_in_order(labels) if not is_seen[label]]
        chosen = unseen_classes[:count]
        if is_seen.any():
            _require_enough_unseen(len(chosen), count, whole.place)
        return chosen

    def hold_out_evenly(
        self, whole: Samples, labels: np.ndarray, most: int
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Hold out equally many images of each class: a tenth of the smallest class, but at most `most`.

        `labels` gives the class number of each image of `whole`.

        Returns:
            Two lists with an array for each class: the indices of its distinct images to train on, and the
                indices of those held out.

        Raises:
            NoseError: If a class has nothing left to train on.
        """
        order = permutation(len(whole), Stream.HOLD_OUT)
        order = order[np.isin(order, self._distinct_rows(whole))]
        rows_by_class = [order[labels[order] == label] for label in range(labels.max() + 1)]
        smallest_class_size = min(len(rows) for rows in rows_by_class)
        count = min(max(1, smallest_class_size // 10), most)

        held_by_class = [rows[:count] for rows in rows_by_class]
        division = self._divide(whole, np.sort(np.concatenate(held_by_class)))
        train_by_class = [rows[np.isin(rows, division.train)] for rows in rows_by_class]
        if any(len(rows) == 0 for rows in train_by_class):
            raise NoseError(f"{whole.place}: each class needs two distinct images at the very least")
        return train_by_class, held_by_class

    def count_distinct(self, whole: Samples) -> int:
        """Return the number of images, counting exact duplicates once unless `keep_copies` is set."""
        return len(self._distinct_rows(whole))

    def unseen_in_order(self, whole: Samples) -> np.ndarray:
        """Return the indices of the images that could be held out for validation, in a fixed shuffle.

        They are the distinct images that the initial weights were not trained on in an earlier run.
        """
        rows = self._distinct_rows(whole)
        order = rows[permutation(len(rows), Stream.HOLD_OUT)]
        is_seen = self._flag_seen_earlier(whole)
        return order[~is_seen[order]]

    def _find_duplicate_leaks(
        self, test: Samples, train: Samples | None, known: TrainingRecord
    ) -> dict[int, Leak]:
        """Return the test images that duplicate a training image, by index, each with its original's name.

        `known` has the hashes of all training images: first those of `train`, which is this run's, and then
        those of any earlier run that the weights came from.
        """
        find = find_identical if self.identical_only else find_duplicates
        originals = find(test.signatures, known.signatures)
        leaks = {}
        for row in np.flatnonzero(originals != NO_MATCH).tolist():
            original = int(originals[row])
            if train and original < len(train):
                leaks[row] = Leak(_DUPLICATE, train.name(original))
            else:
                leaks[row] = Leak(_DUPLICATE, f"an image that {self.earlier_name} was trained on")
        return leaks

    def _divide(self, whole: Samples, held: np.ndarray) -> Division:
        """Return the indices of the images to train on and to hold out, given the held-out indices `held`.

        Duplicates of held-out images are dropped from training, and reported as left out. To drop the
        held-out image instead would leave nothing to test of a class that was balanced by copying.
        """
        train = self._trainable_rows(whole, held)
        dropped = np.setdiff1d(np.arange(len(whole)), np.concatenate([train, held]))
        leave_out(map(whole.name, dropped.tolist()), "training image(s) that duplicate a held-out image")
        return Division(train, held)

    def _trainable_rows(self, whole: Samples, held: np.ndarray) -> np.ndarray:
        """Return the indices of the images that may be trained on, once those at `held` are held out.

        That bars the held-out images, any in the same group (with the same number in `whole.units`), and,
        unless `keep_copies` is set, their duplicates.
        """
        is_barred = np.zeros(len(whole), bool)
        is_barred[held] = True
        if whole.units is not None:
            is_barred |= np.isin(whole.units, whole.units[held])
        rest = np.flatnonzero(~is_barred)
        if self.keep_copies:
            return rest
        held_signatures = whole.signatures[held]
        is_barred |= find_identical(whole.signatures, held_signatures) != NO_MATCH
        if not self.identical_only:
            is_barred[rest] |= flag_near_duplicated(held_signatures, whole.signatures[rest])
        return np.flatnonzero(~is_barred)

    def _distinct_rows(self, whole: Samples) -> np.ndarray:
        """Return the images' indices, with only the first of exact duplicates unless `keep_copies` is set."""
        return np.arange(len(whole)) if self.keep_copies else distinct_rows(whole.signatures)

    def _flag_seen_earlier(self, whole: Samples) -> np.ndarray:
        """Return a flag for each image: whether the initial weights were trained on it in an earlier run.

        Training on a duplicate of the image, or on its group, such as its patient, counts too. With
        `keep_copies`, no image is flagged.
        """
        is_seen = np.zeros(len(whole), bool)
        is_seen[list(self.find_leaks(whole))] = True
        return is_seen


def without_leaks(test: Samples, leaks: Mapping[int, Leak]) -> np.ndarray:
    """Return the indices of the test images that may be scored, and report the others as left out.

    `leaks` holds, by index, each test image that duplicates a training image or shares a group with one.
    """
    rows_by_reason = defaultdict(list)
    for row, leak in leaks.items():
        rows_by_reason[leak.reason].append(row)
    for reason, rows in rows_by_reason.items():
        leave_out(map(test.name, rows), reason, matches=[leaks[row].match for row in rows])
    return np.setdiff1d(np.arange(len(test)), list(leaks))


def too_many_leaks_error(test: Samples, leaks: Mapping[int, Leak]) -> NoseError:
    """Return the error for a test set that is too small without its leaks.

    `leaks` holds, by index, each test image that duplicates a training image or shares a group with one.
    """
    duplicate_rows = [row for row, leak in leaks.items() if leak.reason == _DUPLICATE]
    if duplicate_rows:
        row = duplicate_rows[0]
        example = f"{test.name(row)} is the same picture as {leaks[row].match}"
    else:
        row = next(iter(leaks))
        example = f"{test.name(row)} is of {leaks[row].match}, which was trained on"
    return NoseError(
        f"{len(leaks):,} of the {len(test):,} test images leak from training, which leaves too few to score: "
        f"{example}. Test on other images, people or patients, or pass --keep-copies to score them anyway"
    )


def plan_digest(*splits: np.ndarray) -> str:
    """Hash which images are in which split, so that a run never resumes on another division of its data.

    Each argument is one split's `SIGNATURE` array, whose field "file" has a hash of each image's file.
    """
    return hashlib.sha256(b"/".join(split["file"].tobytes() for split in splits)).hexdigest()


def _require_enough_unseen(found: int, wanted: float, place: str) -> None:
    """Raise a `NoseError` if at most half of the wanted validation set is new to the initial weights.

    So few would be just what was added to the dataset since those were trained, and say nothing of the rest.

    Args:
        found: How many images or classes could be held out, which the run of `--from` was not trained on.
        wanted: How many were to be held out.
        place: What the message calls the dataset.
    """
    if found <= wanted / 2:
        raise NoseError(
            f"{place}: the run of --from was trained on too much of it to hold out a fair validation set; "
            "pass other images as --val"
        )
