"""From the network's maps to boxes."""

import numpy as np

from nose_core.base.compiled import compiled
from nose_core.base.polygons import bounds, overlap_area, signed_area

from ..recipe import DetectSettings
from .rbox import cells_inside, rectangle_at, shrink


def decode(
    score: np.ndarray, geometry: np.ndarray, settings: DetectSettings
) -> tuple[np.ndarray, np.ndarray]:
    """N×4×2 quads and their confidences, from an H×W map of probabilities and the 5×H×W geometry."""
    rows, columns = np.divmod(np.flatnonzero(score > settings.score_threshold), score.shape[1])
    finite = np.isfinite(geometry[:, rows, columns]).all(axis=0)
    rows, columns = rows[finite], columns[finite]
    # One type and layout, so that each kernel is compiled only once.
    score, geometry = (np.ascontiguousarray(maps, np.float64) for maps in (score, geometry))
    quads = locality_aware_nms(
        _proposals(geometry, rows, columns), score[rows, columns], settings.nms_threshold
    )
    confidences = np.array([_confidence(quad, score, geometry) for quad in quads], np.float64)
    return quads[confidences > 0], confidences[confidences > 0]


def locality_aware_nms(quads: np.ndarray, scores: np.ndarray, threshold: float) -> np.ndarray:
    """Average each run of overlapping boxes, which come row by row, and then suppress the weaker runs."""
    merged, weights = quads.copy(), scores.copy()
    runs = _merge_runs(merged, weights, threshold)
    merged = merged[runs][np.argsort(-weights[runs], kind="stable")]
    return merged[_unsuppressed(merged, threshold)]


@compiled
def _proposals(geometry: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    quads = np.empty((len(rows), 4, 2))
    for i in range(len(rows)):
        rectangle_at(geometry, rows[i], columns[i], quads[i])
    return quads


@compiled
def _merge_runs(quads: np.ndarray, weights: np.ndarray, threshold: float) -> list[int]:
    """Gathers each run in the place of its first box, and returns those places."""
    runs = []
    first = -1
    for i in range(len(quads)):
        if i and iou(quads[first], quads[i]) > threshold:
            score = weights[i]
            weights[first] += score
            _pull_towards(quads[first], quads[i], score / weights[first])
        else:
            first = i
            runs.append(i)
    return runs


@compiled
def _unsuppressed(quads: np.ndarray, threshold: float) -> list[int]:
    """Of quads in falling strength, those that overlap no stronger one that is kept."""
    kept = [0][:0]  # empty, but with a type that Numba can infer
    for candidate in range(len(quads)):
        for other in kept:
            if iou(quads[other], quads[candidate]) > threshold:
                break
        else:
            kept.append(candidate)
    return kept


@compiled
def _confidence(quad: np.ndarray, score: np.ndarray, geometry: np.ndarray) -> float:
    """Over the cells in a box's core, the mean of their score times the IoU of their own box with it.

    Scores alone saturate, and rank a fragment of a word as high as a whole one.
    """
    cells = cells_inside(shrink(quad), score.shape[0], score.shape[1])
    total, own = 0.0, np.empty((4, 2))
    for row, column in cells:
        rectangle_at(geometry, row, column, own)
        total += score[row, column] * iou(own, quad)
    return total / max(1, len(cells))


@compiled
def iou(a: np.ndarray, b: np.ndarray) -> float:
    """Of two convex, clockwise quads."""
    shared = shared_area(a, b)
    return shared / max(signed_area(a) + signed_area(b) - shared, 1e-9)


@compiled
def shared_area(a: np.ndarray, b: np.ndarray) -> float:
    (left, top, right, bottom), (other_left, other_top, other_right, other_bottom) = bounds(a), bounds(b)
    if left >= other_right or other_left >= right or top >= other_bottom or other_top >= bottom:
        return 0.0
    return overlap_area(a, b)


@compiled
def _pull_towards(quad: np.ndarray, other: np.ndarray, share: float) -> None:
    """Corners are paired by nearness: on either side of 45°, one rectangle starts from different corners."""
    best_turn, least = 0, np.inf
    for turn in range(4):
        distance = 0.0
        for i in range(4):
            distance += (quad[i, 0] - other[i - turn, 0]) ** 2 + (quad[i, 1] - other[i - turn, 1]) ** 2
        if distance < least:
            best_turn, least = turn, distance
    for i in range(4):
        for axis in range(2):
            quad[i, axis] += share * (other[i - best_turn, axis] - quad[i, axis])
