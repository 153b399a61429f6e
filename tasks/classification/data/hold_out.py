"""Taking a validation set out of the training images: the same whatever the seed, so that runs compare."""

import numpy as np

from nose_core.base.errors import NoseError
from nose_core.base.rng import Stream, permutation
from nose_core.data.duplicates import Keys, copies_in, first_of_each, require_enough_unseen
from nose_core.data.labelled import Labelled


def hold_out(
    whole: Labelled, share: float, keep_copies: bool, groups: np.ndarray | None, trained_on: Keys
) -> tuple[Labelled, Labelled, int]:
    """That share of each class, in whole groups, and of images that no earlier run was trained on.

    Copies of them are not trained on, and are counted. To drop them from the test instead would leave
    nothing of a class that was balanced by copying. `groups` has a number for each of `whole.images`.
    """
    distinct = whole if keep_copies else whole.only(first_of_each(whole.keys))
    counts = np.bincount(distinct.labels)
    wanted = np.minimum(np.maximum(1, np.round(share * counts)), counts - 1)
    seen = copies_in(distinct.keys, trained_on) & (not keep_copies)
    if groups is None:
        held = (places_in_class(distinct, Stream.HOLD_OUT, last=seen) < wanted[distinct.labels]) & ~seen
    else:
        held = _whole_groups(groups[distinct.rows], distinct.labels, wanted, seen)
    if seen.any():
        require_enough_unseen(held.sum(), wanted.sum(), whole.place)
    if not held.any():
        unit = "one distinct image of each class is" if groups is None else "its groups are"
        raise NoseError(f"{whole.place}: {unit} too few for a training and a validation set")
    test = distinct.only(held)
    apart = held if keep_copies else copies_in(whole.keys, test.keys)
    train = whole.only(~(apart if groups is None else apart | np.isin(groups[whole.rows], groups[test.rows])))
    return train, test, len(whole) - len(train) - len(test)


def places_in_class(split: Labelled, stream: Stream, last: np.ndarray | None = None) -> np.ndarray:
    """Each image's place, from 0, in a fixed shuffle of its own class, with the flagged ones at its end."""
    flags = np.zeros(len(split)) if last is None else last
    order = np.lexsort((permutation(len(split), stream), flags, split.labels))
    grouped, places = split.labels[order], np.empty(len(split), np.int64)
    places[order] = np.arange(len(split)) - np.searchsorted(grouped, grouped)
    return places


def _whole_groups(groups: np.ndarray, labels: np.ndarray, wanted: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """In a fixed shuffle, each group that brings its classes nearer to the numbers wanted. Then the smallest
    for any class that has none yet. Every class keeps something to train on."""
    order = np.argsort(groups, kind="stable")
    members = np.split(order, 1 + np.flatnonzero(np.diff(groups[order])))
    shuffled = [members[number] for number in permutation(len(members), Stream.HOLD_OUT)]
    free = [rows for rows in shuffled if not seen[rows].any()]
    totals, taken, held = np.bincount(labels), np.zeros(len(wanted)), np.zeros(len(labels), bool)
    for filling_gaps, candidates in ((False, free), (True, sorted(free, key=len))):
        for rows in candidates:
            classes, counts = np.unique(labels[rows], return_counts=True)
            before, after, aim = taken[classes], taken[classes] + counts, wanted[classes]
            nearer = ((abs(after - aim) - abs(before - aim)) / aim.clip(1)).sum() < 0
            helps = (before == 0).any() if filling_gaps else nearer
            if helps and not held[rows[0]] and (after < totals[classes]).all():
                taken[classes], held[rows] = after, True
    return held
