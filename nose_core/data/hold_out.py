"""The fixed shuffles by which images, classes and groups are chosen to be held out."""

import numpy as np

from ..base.rng import Stream, permutation


def places_in_class(labels: np.ndarray, stream: Stream, last: np.ndarray | None = None) -> np.ndarray:
    """Return each image's rank, from 0, in a fixed shuffle of the images of its class.

    So `ranks < k` picks k images of each class at random, and always the same ones.

    Args:
        labels: Each image's class number.
        stream: The shuffle's purpose, which serves as its seed.
        last: A flag for each image that must come after all the unflagged ones of its class.
    """
    count = len(labels)
    if last is None:
        last = np.zeros(count)
    order = np.lexsort((permutation(count, stream), last, labels))  # by class, then flag, then the shuffle
    sorted_labels = labels[order]
    class_starts = np.searchsorted(sorted_labels, sorted_labels)
    ranks = np.empty(count, np.int64)
    ranks[order] = np.arange(count) - class_starts
    return ranks


def classes_in_order(labels: np.ndarray) -> list[int]:
    """Return the numbers of the classes that `labels` gives two images or more, in a fixed shuffle."""
    class_sizes = np.bincount(labels)
    order = permutation(len(class_sizes), Stream.HOLD_OUT)
    return order[class_sizes[order] > 1].tolist()


def choose_whole_groups(
    units: np.ndarray, labels: np.ndarray, wanted: np.ndarray, is_barred: np.ndarray
) -> np.ndarray:
    """Choose whole groups of images, such as patients, to hold out, and return a flag for each held image.

    Each class comes near its wanted number of images, and keeps something to train on.

    Args:
        units: The number of each image's group.
        labels: Each image's class.
        wanted: The number of images to hold out of each class.
        is_barred: A flag for each image whose group may not be held out.
    """
    groups = [rows for rows in _shuffled_groups(units) if not is_barred[rows].any()]
    class_sizes = np.bincount(labels)
    held_counts = np.zeros(len(wanted))
    is_held = np.zeros(len(labels), bool)

    def hold_unless_a_class_runs_out(rows: np.ndarray, classes: np.ndarray, counts: np.ndarray) -> None:
        """Mark one group of images as held out, unless that leaves a class with nothing to train on.

        `rows` are the indices of the group's images. It has `counts[i]` images of the class `classes[i]`.
        """
        if (held_counts[classes] + counts < class_sizes[classes]).all():
            held_counts[classes] += counts
            is_held[rows] = True

    # Take each group that brings its classes nearer to their wanted numbers.
    for rows in groups:
        classes, counts = np.unique(labels[rows], return_counts=True)
        if _brings_nearer(held_counts[classes], counts, wanted[classes]):
            hold_unless_a_class_runs_out(rows, classes, counts)

    # Then take the smallest group of any class that has none yet.
    for rows in sorted(groups, key=len):
        classes, counts = np.unique(labels[rows], return_counts=True)
        if (held_counts[classes] == 0).any():
            hold_unless_a_class_runs_out(rows, classes, counts)
    return is_held


def _shuffled_groups(units: np.ndarray) -> list[np.ndarray]:
    """Return the image indices of each group, with the groups in a fixed shuffle.

    `units` gives the number of each image's group, such as its patient.
    """
    order = np.argsort(units, kind="stable")
    group_starts = 1 + np.flatnonzero(np.diff(units[order]))
    groups = np.split(order, group_starts)
    return [groups[number] for number in permutation(len(groups), Stream.HOLD_OUT)]


def _brings_nearer(held: np.ndarray, added: np.ndarray, wanted: np.ndarray) -> bool:
    """Return whether holding out more images brings the classes nearer to their wanted numbers, overall.

    Each argument has a count of images for each class: those held out so far, those that would be added, and
    the number to aim for. A class's distance from that number is measured relative to it.
    """
    error_before = np.abs(held - wanted)
    error_after = np.abs(held + added - wanted)
    relative_change = (error_after - error_before) / wanted.clip(1)
    return bool(relative_change.sum() < 0)
