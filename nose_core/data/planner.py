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
from .duplicates import NO_MATCH, duplicated_by, find_duplicates, find_identical, first_of_each
from .groups import GroupColumn, find_known_groups, group_keys
from .left_out import leave_out
from .record import NO_RECORD, TrainingRecord
from .settings import ImageSettings

_DUPLICATE = "test image(s) that duplicate a training image"
_SAME_GROUP = "test image(s) of a person or group that was trained on"


@dataclass(frozen=True)
class Samples:
    """What the planner needs to know of a split."""

    place: str
    signatures: np.ndarray
    name: Callable[[int], str]
    groups: tuple[GroupColumn, ...] = ()  # whose names mean the same in other datasets
    units: np.ndarray | None = None  # a number for each image; those that share one stay together

    def __len__(self) -> int:
        return len(self.signatures)

    def only(self, rows: np.ndarray) -> "Samples":
        return Samples(
            self.place,
            self.signatures[rows],
            lambda row: self.name(int(rows[row])),
            tuple(column.only(rows) for column in self.groups),
            None if self.units is None else self.units[rows],
        )

    def record(self) -> TrainingRecord:
        return TrainingRecord(self.signatures, group_keys(self.groups))


class Division(NamedTuple):
    """Rows of a split, in rising order."""

    train: np.ndarray
    held_out: np.ndarray


class Leak(NamedTuple):
    reason: str
    match: str  # the training image, or the group


@dataclass(frozen=True)
class SplitPlanner:
    keep_copies: bool = False  # count leaks too, as the user has asked
    earlier: TrainingRecord = NO_RECORD  # of the run that is scored, or that this one starts from
    earlier_name: str = "the run of --from"
    identical_only: bool = False  # as runs of format 2 had it: no near-duplicates, and no groups

    @classmethod
    def for_run(cls, settings: ImageSettings, earlier: TrainingRecord) -> "SplitPlanner":
        return cls(bool(settings.keep_copies), earlier, identical_only=settings.legacy)

    def scorable(self, test: Samples, train: Samples | None = None) -> np.ndarray:
        """Return the rows of the test images that do not leak, and list the others. Refuse if all do."""
        leaks = self.find_leaks(test, train)
        if leaks and len(leaks) == len(test):
            raise too_many_leaks(test, leaks)
        return without_leaks(test, leaks)

    def find_leaks(self, test: Samples, train: Samples | None = None) -> dict[int, Leak]:
        """Return, by row, the test images that duplicate a training image or share a group with one."""
        if self.keep_copies or not (train or len(self.earlier.signatures)):
            return {}
        known = train.record().joined(self.earlier) if train else self.earlier
        leaks = {}
        originals = self._originals(test.signatures, known.signatures)
        for row in np.flatnonzero(originals != NO_MATCH).tolist():
            if train and originals[row] < len(train):
                leaks[row] = Leak(_DUPLICATE, train.name(int(originals[row])))
            else:
                leaks[row] = Leak(_DUPLICATE, f"an image that {self.earlier_name} was trained on")
        if self.identical_only:
            return leaks

        for row, group in find_known_groups(test.groups, known.groups).items():
            leaks.setdefault(row, Leak(_SAME_GROUP, group))
        if test.units is not None:  # a patient was trained on if any of their images was
            leaking = {test.units[row]: row for row in leaks}
            for row in np.flatnonzero(np.isin(test.units, list(leaking))).tolist():
                sibling = test.name(leaking[test.units[row]])
                leaks.setdefault(row, Leak(_SAME_GROUP, f"the group of {sibling}"))
        return dict(sorted(leaks.items()))

    def hold_out_by_class(self, whole: Samples, labels: np.ndarray, share: float) -> Division:
        """Hold out this share of each class, in whole groups if there are any."""
        rows = self._distinct(whole)
        counts = np.bincount(labels[rows])
        wanted = np.minimum(np.maximum(1, np.round(share * counts)), counts - 1)
        seen = self._seen_earlier(whole)[rows]
        if whole.units is None:
            places = places_in_class(labels[rows], Stream.HOLD_OUT, last=seen)
            held = rows[(places < wanted[labels[rows]]) & ~seen]
        else:
            held = rows[_whole_groups(whole.units[rows], labels[rows], wanted, seen)]
        if seen.any():
            _require_enough_unseen(len(held), wanted.sum(), whole.place)

        # A class whose images are all one picture cannot be on both sides, and training needs it more.
        untrained = np.setdiff1d(labels[held], labels[self._apart_from(whole, held)])
        if not self.identical_only:
            held = held[~np.isin(labels[held], untrained)]
        if not len(held):
            what = "one distinct image of each class is" if whole.units is None else "its groups are"
            raise NoseError(f"{whole.place}: {what} too few for a training and a validation set")
        return self.dividing(whole, held)

    def hold_out_images(self, whole: Samples, share: float, needed: np.ndarray | None = None) -> Division:
        """Hold out this share of the images, with at least one of those that `needed` flags."""
        distinct = self.count_distinct(whole)
        count = min(max(1, round(share * distinct)), distinct - 1)
        division = self.set_aside(whole, count, needed) if count else None
        if division is None or not len(division.train):
            raise NoseError(
                f"{whole.place}: one distinct image is too few for a training and a validation set"
            )
        _require_enough_unseen(len(division.held_out), count, whole.place)
        return division

    def set_aside(self, whole: Samples, count: int, needed: np.ndarray | None = None) -> Division:
        """Hold out up to this many images, as `hold_out_images` does, but never refuse."""
        order = self.unseen_in_order(whole)
        if needed is not None and needed[order].any() and not needed[order[:count]].any():
            order[0] = order[needed[order].argmax()]
        return self.dividing(whole, np.sort(order[:count]))

    def hold_out_classes(self, whole: Samples, labels: np.ndarray, count: int) -> list[int]:
        """Choose this many whole classes of two images or more, as verification needs unseen people."""
        seen_images = np.bincount(labels[self._seen_earlier(whole)], minlength=labels.max() + 1)
        seen = seen_images > 1  # one face alone may just have been filed under someone else too
        chosen = [label for label in classes_in_order(labels) if not seen[label]][:count]
        if seen.any():
            _require_enough_unseen(len(chosen), count, whole.place)
        return chosen

    def hold_out_evenly(
        self, whole: Samples, labels: np.ndarray, most: int
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return each class's distinct rows to train on, and equally many of each to hold out."""
        order = permutation(len(whole), Stream.HOLD_OUT)
        order = order[np.isin(order, self._distinct(whole))]
        members = [order[labels[order] == label] for label in range(labels.max() + 1)]
        count = min(max(1, min(map(len, members)) // 10), most)
        held = [rows[:count] for rows in members]
        train = self.dividing(whole, np.sort(np.concatenate(held))).train
        trained = [rows[np.isin(rows, train)] for rows in members]
        if not all(map(len, trained)):
            raise NoseError(f"{whole.place}: each class needs two distinct images at the very least")
        return trained, held

    def count_distinct(self, whole: Samples) -> int:
        return len(self._distinct(whole))

    def unseen_in_order(self, whole: Samples) -> np.ndarray:
        """Return the distinct images that no earlier run was trained on, in a fixed shuffle."""
        rows = self._distinct(whole)
        order = rows[permutation(len(rows), Stream.HOLD_OUT)]
        return order[~self._seen_earlier(whole)[order]]

    def dividing(self, whole: Samples, held: np.ndarray) -> Division:
        """Hold out these rows, and list their duplicates as left out of training.

        To drop them from the test instead would leave nothing of a class that was balanced by copying.
        """
        train = self._apart_from(whole, held)
        dropped = np.setdiff1d(np.arange(len(whole)), np.concatenate([train, held]))
        leave_out(map(whole.name, dropped.tolist()), "training image(s) that duplicate a held-out image")
        return Division(train, held)

    def _apart_from(self, whole: Samples, held: np.ndarray) -> np.ndarray:
        """Return the rows that may be trained on while these are held out."""
        barred = np.zeros(len(whole), bool)
        barred[held] = True
        if whole.units is not None:
            barred |= np.isin(whole.units, whole.units[held])
        rest = np.flatnonzero(~barred)
        if self.keep_copies:
            return rest
        barred |= find_identical(whole.signatures, whole.signatures[held]) != NO_MATCH
        if not self.identical_only:
            barred[rest] |= duplicated_by(whole.signatures[held], whole.signatures[rest])
        return np.flatnonzero(~barred)

    def _distinct(self, whole: Samples) -> np.ndarray:
        return np.arange(len(whole)) if self.keep_copies else first_of_each(whole.signatures)

    def _seen_earlier(self, whole: Samples) -> np.ndarray:
        seen = np.zeros(len(whole), bool)
        seen[list(self.find_leaks(whole))] = True
        return seen

    def _originals(self, queries: np.ndarray, known: np.ndarray) -> np.ndarray:
        return find_identical(queries, known) if self.identical_only else find_duplicates(queries, known)


def without_leaks(test: Samples, leaks: Mapping[int, Leak]) -> np.ndarray:
    """Return the rows that do not leak, and list the others as left out."""
    by_reason = defaultdict(list)
    for row, leak in leaks.items():
        by_reason[leak.reason].append(row)
    for reason, rows in by_reason.items():
        leave_out(map(test.name, rows), reason, [leaks[row].match for row in rows])
    return np.setdiff1d(np.arange(len(test)), list(leaks))


def too_many_leaks(test: Samples, leaks: Mapping[int, Leak]) -> NoseError:
    """Return the error for a test set that is too small without its leaks."""
    row, leak = min(leaks.items(), key=lambda item: item[1].reason != _DUPLICATE)
    if leak.reason == _DUPLICATE:
        example = f"{test.name(row)} is the same picture as {leak.match}"
    else:
        example = f"{test.name(row)} is of {leak.match}, which was trained on"
    return NoseError(
        f"{len(leaks):,} of the {len(test):,} test images leak from training, which leaves too few to score: "
        f"{example}. Test on other images, people or patients, or pass --keep-copies to score them anyway"
    )


def places_in_class(labels: np.ndarray, stream: Stream, last: np.ndarray | None = None) -> np.ndarray:
    """Return each image's place, from 0, in a fixed shuffle of its class. Flagged ones come last."""
    flags = np.zeros(len(labels)) if last is None else last
    order = np.lexsort((permutation(len(labels), stream), flags, labels))
    grouped = labels[order]
    places = np.empty(len(labels), np.int64)
    places[order] = np.arange(len(labels)) - np.searchsorted(grouped, grouped)
    return places


def classes_in_order(labels: np.ndarray) -> list[int]:
    """Return the classes that have two images or more, in a fixed shuffle."""
    counts = np.bincount(labels)
    order = permutation(len(counts), Stream.HOLD_OUT)
    return order[counts[order] > 1].tolist()


def plan_digest(*splits: np.ndarray) -> str:
    """Digest the signatures of each split's images, so that a run never resumes on another division."""
    return hashlib.sha256(b"/".join(split["file"].tobytes() for split in splits)).hexdigest()


def _whole_groups(units: np.ndarray, labels: np.ndarray, wanted: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Flag whole groups to hold out, near the number of images wanted of each class.

    In a fixed shuffle, it takes each group that brings its classes nearer to those numbers. Then it takes
    the smallest for any class that has none yet. Every class keeps something to train on.
    """
    order = np.argsort(units, kind="stable")
    members = np.split(order, 1 + np.flatnonzero(np.diff(units[order])))
    shuffled = [members[number] for number in permutation(len(members), Stream.HOLD_OUT)]
    unseen = [rows for rows in shuffled if not seen[rows].any()]
    totals = np.bincount(labels)
    taken = np.zeros(len(wanted))
    held = np.zeros(len(labels), bool)
    for filling_gaps, candidates in ((False, unseen), (True, sorted(unseen, key=len))):
        for rows in candidates:
            classes, counts = np.unique(labels[rows], return_counts=True)
            before = taken[classes]
            after = before + counts
            aim = wanted[classes]
            nearer = ((abs(after - aim) - abs(before - aim)) / aim.clip(1)).sum() < 0
            helps = (before == 0).any() if filling_gaps else nearer
            if helps and not held[rows[0]] and (after < totals[classes]).all():
                taken[classes] = after
                held[rows] = True
    return held


def _require_enough_unseen(held: int, wanted: float, place: str) -> None:
    """Refuse far fewer than wanted. They would be just what was added since, and say nothing of the rest."""
    if 2 * held <= wanted:
        raise NoseError(
            f"{place}: the run of --from was trained on too much of it to hold out a fair validation set; "
            "pass other images as --val"
        )
