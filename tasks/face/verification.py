"""InsightFace's verification protocol, as plain functions on arrays.

A genuine pair shows one person, and an impostor pair shows two. A pair is accepted as genuine if its squared
distance is below a threshold.
"""

import math
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from nose_core.base.errors import NoseError

FOLDS = 10
DEFAULT_FAR = 1e-3  # the usual false accept rate
# The thresholds that InsightFace tries. Squared distances between unit vectors run from 0 to 4.
_ACCURACY_THRESHOLDS = np.arange(0, 4, 0.01)
_FAR_THRESHOLDS = np.arange(0, 4, 0.001)


class VerificationScores(TypedDict):
    """The metrics that `score_verification` returns.

    Attributes:
        accuracy: The mean of the folds' accuracies.
        std: Their population standard deviation.
        pairs: The number of pairs.
        tar_at_far: The true accept rate at the false accept rate `far`. It is None with fewer than 1 / `far`
            impostor pairs, which cannot show that rate.
        far: The false accept rate that was asked for.
        threshold: The mean of the folds' best thresholds on the squared distance.
        folds: Each fold's accuracy.
    """

    accuracy: float
    std: float
    pairs: int
    tar_at_far: float | None
    far: float
    threshold: float
    folds: list[float]


def squared_distances(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Return the squared Euclidean distance of each pair of embeddings, after scaling each to length 1.

    Args:
        first: The N×D embeddings of each pair's first face.
        second: The N×D embeddings of each pair's second face.

    Returns:
        N distances, from 0 for the same direction to 4 for opposite ones.

    Examples:
        >>> squared_distances([[3, 0], [3, 0]], [[9, 0], [0, 2]])
        array([0., 2.])
    """
    differences = l2_normalise(first) - l2_normalise(second)
    return (differences**2).sum(axis=1)


def l2_normalise(embeddings: ArrayLike) -> np.ndarray:
    """Return N×D embeddings as float64, with each row scaled to length 1."""
    rows = np.asarray(embeddings, np.float64)
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / norms.clip(min=1e-12)


def score_verification(distances: ArrayLike, same: ArrayLike, far: float = DEFAULT_FAR) -> VerificationScores:
    """Score pairs in ten folds, each at the thresholds chosen on the other nine.

    The folds are cut in the order given, so genuine and impostor pairs should be spread through it.

    Args:
        distances: Each pair's squared distance, as from `squared_distances`.
        same: For each pair, whether it shows one person.
        far: The false accept rate at which to give the true accept rate.

    Returns:
        A dictionary of `accuracy`, `std`, `pairs`, `tar_at_far`, `far`, `threshold` and `folds`. See
        `VerificationScores`.

    Raises:
        NoseError: If `far` is not between 0 and 1, a pair lacks a flag or a finite distance, there are fewer
            than ten pairs, or the pairs are all genuine or all impostors.

    Examples:
        >>> score_verification([0.5, 1.5] * 10, [True, False] * 10)["accuracy"]
        1.0
    """
    if not 0 < far < 1:
        raise NoseError(f"the false accept rate must be between 0 and 1, such as 0.001, not {far:g}")
    distances = np.asarray(distances, np.float64)
    same = np.asarray(same, bool)
    if distances.ndim != 1 or distances.shape != same.shape or not np.isfinite(distances).all():
        raise NoseError("give one finite squared distance, and one flag, for each pair")
    require_scorable(same, "the pairs")

    accuracies = []
    thresholds = []
    true_accept_rates = []
    for fold in np.array_split(np.arange(len(same)), FOLDS):
        train_distances = np.delete(distances, fold)
        train_same = np.delete(same, fold)
        train_genuine = train_distances[train_same]
        train_impostors = train_distances[~train_same]

        threshold = _most_accurate_threshold(train_genuine, train_impostors)
        accepted = distances[fold] < threshold
        thresholds.append(threshold)
        accuracies.append(float(np.mean(accepted == same[fold])))

        test_genuine = distances[fold][same[fold]]
        if len(test_genuine) > 0:
            true_accept_rates.append(np.mean(test_genuine < _threshold_at_far(train_impostors, far)))

    return {
        "accuracy": float(np.mean(accuracies)),
        "std": float(np.std(accuracies)),
        "pairs": len(same),
        "tar_at_far": float(np.mean(true_accept_rates)) if has_enough_impostors(same, far) else None,
        "far": far,
        "threshold": round(float(np.mean(thresholds)), 3),
        "folds": accuracies,
    }


def impostors_needed(far: float) -> int:
    """Return the fewest impostor pairs (of two different people) that can show this false accept rate."""
    # Rounding first keeps a floating-point error in the division from adding one.
    return math.ceil(round(1 / far, 6))


def has_enough_impostors(same: np.ndarray, far: float) -> bool:
    """Return whether enough of the pairs are impostors to show this false accept rate.

    `same` is True for each pair of one person, and False for an impostor pair, of two.
    """
    return int(np.count_nonzero(~same)) >= impostors_needed(far)


def is_scorable(same: np.ndarray) -> bool:
    """Return whether there is a pair for every cross-validation fold, and pairs of both kinds.

    `same` is True for each pair of one person, and False for a pair of two.
    """
    return len(same) >= FOLDS and bool(same.any()) and not same.all()


def require_scorable(same: np.ndarray, source: str) -> None:
    """Raise an error that names `source` unless there are enough face pairs to score, of both kinds.

    `same` is True for each pair of one person, and False for a pair of two.
    """
    if not is_scorable(same):
        raise NoseError(
            f"{source}: scoring needs at least {FOLDS} pairs, of both kinds, "
            f"not {same.sum()} of the same person and {(~same).sum()} of different people"
        )


def roc_curve(distances: np.ndarray, same: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the false and the true accept rates over all pairs, at each rising threshold.

    `same` is True for each pair of one person. A pair is accepted if its distance is below the threshold.
    """
    thresholds = np.append(np.unique(distances), np.inf)
    genuine = distances[same]
    impostors = distances[~same]
    false_accept_rates = _count_accepted(impostors, thresholds) / len(impostors)
    true_accept_rates = _count_accepted(genuine, thresholds) / len(genuine)
    return false_accept_rates, true_accept_rates


def _count_accepted(distances: np.ndarray, thresholds: ArrayLike) -> np.ndarray:
    """Return, for each threshold, the number of distances below it."""
    return np.asarray(np.searchsorted(np.sort(distances), np.asarray(thresholds)))


def _most_accurate_threshold(genuine: np.ndarray, impostors: np.ndarray) -> float:
    """Return the lowest distance threshold that gets the most face pairs right.

    `genuine` holds the distances of pairs of one person, which should be below it, and `impostors` those of
    pairs of two people.
    """
    true_accepts = _count_accepted(genuine, _ACCURACY_THRESHOLDS)
    false_accepts = _count_accepted(impostors, _ACCURACY_THRESHOLDS)
    best = (true_accepts - false_accepts).argmax()
    return float(_ACCURACY_THRESHOLDS[best])


def _threshold_at_far(impostors: np.ndarray, far: float) -> float:
    """Return the interpolated distance threshold with the false accept rate `far`, or 0 if none has it.

    `impostors` holds the distances of pairs of two different people. One below the threshold is a false
    accept.
    """
    false_accepts = _count_accepted(impostors, _FAR_THRESHOLDS)
    allowed = far * len(impostors)
    if len(impostors) == 0 or false_accepts[-1] < allowed:
        return 0
    threshold = float(np.interp(allowed, false_accepts, _FAR_THRESHOLDS))
    if _count_accepted(impostors, threshold) <= allowed + 1:
        return threshold
    # Many pairs have this same distance, and the threshold accepts them all, so a network that tells nobody
    # apart would score 1. Stay below that distance.
    return float(_FAR_THRESHOLDS[false_accepts <= allowed][-1])
