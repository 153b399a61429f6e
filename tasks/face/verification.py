"""InsightFace's protocol for verification, as plain functions on arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nose_core.base.errors import NoseError

FOLDS = 10
FAR = 1e-3  # the usual false accept rate
_COARSE, _FINE = np.arange(0, 4, 0.01), np.arange(0, 4, 0.001)


def squared_distances(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Between the rows of two N×D arrays of embeddings, once each row has length 1."""
    return ((unit_length(first) - unit_length(second)) ** 2).sum(axis=1)


def unit_length(embeddings: ArrayLike) -> np.ndarray:
    rows = np.asarray(embeddings, np.float64)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)


def score_verification(distances: ArrayLike, same: ArrayLike, far: float = FAR) -> dict[str, Any]:
    """Score ten folds in the order given, each at thresholds chosen on the other nine.

    `tar_at_far` is the true accept rate at the false accept rate `far`. It is None with fewer than 1 / `far`
    impostor pairs, which cannot show that rate.
    """
    if not 0 < far < 1:
        raise NoseError(f"the false accept rate must be between 0 and 1, such as 0.001, not {far:g}")
    distances, same = np.asarray(distances, np.float64), np.asarray(same, bool)
    if distances.ndim != 1 or distances.shape != same.shape or not np.isfinite(distances).all():
        raise NoseError("give one finite squared distance, and one flag, for each pair")
    require_scorable(same, "the pairs")
    accuracies, thresholds, accepted = [], [], []
    for fold in np.array_split(np.arange(len(same)), FOLDS):
        others = np.delete(distances, fold), np.delete(same, fold)
        genuine, impostors = others[0][others[1]], others[0][~others[1]]
        thresholds.append(_COARSE[(_below(genuine, _COARSE) - _below(impostors, _COARSE)).argmax()])
        accuracies.append(float(np.mean((distances[fold] < thresholds[-1]) == same[fold])))
        if same[fold].any():
            accepted.append(np.mean(distances[fold][same[fold]] < _threshold_at_far(impostors, far)))
    return {
        "accuracy": float(np.mean(accuracies)),
        "std": float(np.std(accuracies)),
        "pairs": len(same),
        "tar_at_far": float(np.mean(accepted)) if (~same).sum() >= impostors_needed(far) else None,
        "far": far,
        "threshold": round(float(np.mean(thresholds)), 3),
        "folds": accuracies,
    }


def impostors_needed(far: float) -> int:
    return math.ceil(round(1 / far, 6))


def require_scorable(same: np.ndarray, source: str) -> None:
    if len(same) < FOLDS or same.all() or not same.any():
        raise NoseError(
            f"{source}: scoring needs at least {FOLDS} pairs, of both kinds, "
            f"not {same.sum()} of the same person and {(~same).sum()} of different people"
        )


def roc(distances: np.ndarray, same: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and true accept rates over all pairs, at each rising threshold."""
    thresholds = np.append(np.unique(distances), np.inf)
    false_accepts, true_accepts = _below(distances[~same], thresholds), _below(distances[same], thresholds)
    return false_accepts / (~same).sum(), true_accepts / same.sum()


def _below(distances: np.ndarray, thresholds: ArrayLike) -> np.ndarray:
    return np.asarray(np.searchsorted(np.sort(distances), np.asarray(thresholds)))


def _threshold_at_far(impostors: np.ndarray, far: float) -> float:
    counts, allowed = _below(impostors, _FINE), far * len(impostors)
    if not len(impostors) or counts[-1] < allowed:
        return 0
    threshold = float(np.interp(allowed, counts, _FINE))
    # Interpolating into a tie accepts all of it: a network that tells nobody apart would score 1.
    return threshold if _below(impostors, threshold) <= allowed + 1 else float(_FINE[counts <= allowed][-1])
