"""Decoding the network's maps into boxes."""

import numpy as np

from nose_core.base.compiled import compiled
from nose_core.base.polygons import bounds, overlap_area, signed_area

from ..recipe import DetectSettings
from .rbox import cells_inside, decode_cell, shrink


def decode(
    score: np.ndarray, geometry: np.ndarray, settings: DetectSettings
) -> tuple[np.ndarray, np.ndarray]:
    """Decode EAST's output for one image into N×4×2 quads, in input pixels, and their N confidences.

    Args:
        score: The H×W probabilities that each cell is text.
        geometry: 5×H×W: each cell's distances to the top, right, bottom and left of its box, and the angle.
        settings: The score at which a cell proposes a box, and the IoU at which boxes merge.
    """
    rows, columns = np.nonzero(confident_cells(score, geometry, settings.score_threshold))

    # With one type and layout, Numba compiles each function below only once.
    score = np.ascontiguousarray(score, np.float64)
    geometry = np.ascontiguousarray(geometry, np.float64)

    proposals = _decode_cells(geometry, rows.copy(), columns.copy())
    quads = locality_aware_nms(proposals, score[rows, columns], settings.nms_threshold)
    confidences = np.array([_box_confidence(quad, score, geometry) for quad in quads], np.float64)
    kept = confidences > 0
    return quads[kept], confidences[kept]


def confident_cells(score: np.ndarray, geometry: np.ndarray, threshold: float) -> np.ndarray:
    """Return H×W flags of the cells whose score is above the threshold, and whose geometry is finite."""
    return (score > threshold) & np.isfinite(geometry).all(axis=0)


def locality_aware_nms(quads: np.ndarray, scores: np.ndarray, threshold: float) -> np.ndarray:
    """Merge the N×4×2 quads that cells propose, row by row, into one for each word, as EAST does.

    Consecutive quads whose IoU is above `threshold` are averaged, weighted by their scores. Ordinary NMS then
    runs on the averages, ranked by their total scores.
    """
    averaged = quads.copy()
    total_scores = scores.copy()
    starts = _merge_runs(averaged, total_scores, threshold)
    strongest_first = np.argsort(-total_scores[starts], kind="stable")
    candidates = averaged[starts][strongest_first]
    return candidates[greedy_nms(candidates, threshold)]


@compiled
def _decode_cells(geometry: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the N×4×2 quads that EAST's 5×H×W geometry map predicts at these N cells."""
    quads = np.empty((len(rows), 4, 2))
    for i in range(len(rows)):
        decode_cell(geometry, rows[i], columns[i], quads[i])
    return quads


@compiled
def _merge_runs(quads: np.ndarray, scores: np.ndarray, threshold: float) -> list[int]:
    """Merge each run of consecutive quads whose IoU is above `threshold`, and return where each starts.

    This works in place. At a run's start index, `quads` then holds the run's score-weighted mean, and
    `scores` its total score.
    """
    starts = []
    start = -1
    for i in range(len(quads)):
        if i > 0 and iou(quads[start], quads[i]) > threshold:
            scores[start] += scores[i]
            _move_towards(quads[start], quads[i], scores[i] / scores[start])
        else:
            start = i
            starts.append(start)
    return starts


@compiled
def _move_towards(quad: np.ndarray, other: np.ndarray, fraction: float) -> None:
    """Move each corner of `quad`, in place, this fraction of the way to the matching corner of `other`."""
    # Corners are paired by nearness: on either side of 45°, one rectangle starts from different corners.
    best_shift = 0
    best_distance = np.inf
    for shift in range(4):
        distance = 0.0
        for corner in range(4):
            dx = quad[corner, 0] - other[corner - shift, 0]
            dy = quad[corner, 1] - other[corner - shift, 1]
            distance += dx**2 + dy**2
        if distance < best_distance:
            best_shift = shift
            best_distance = distance

    for corner in range(4):
        for axis in range(2):
            quad[corner, axis] += fraction * (other[corner - best_shift, axis] - quad[corner, axis])


@compiled
def greedy_nms(quads: np.ndarray, threshold: float) -> np.ndarray:
    """Run NMS at this IoU threshold on quads sorted strongest first, and return the indices kept."""
    kept = np.empty(len(quads), np.int64)
    count = 0
    for candidate in range(len(quads)):
        for stronger in kept[:count]:
            if iou(quads[stronger], quads[candidate]) > threshold:
                break
        else:
            kept[count] = candidate
            count += 1
    return kept[:count]


@compiled
def _box_confidence(quad: np.ndarray, score: np.ndarray, geometry: np.ndarray) -> float:
    """Return a box's confidence, from how well the cells in its core (its shrunken quad) agree with it.

    That is the mean, over those cells, of the H×W `score` times the IoU of `quad` with the box that the 5×H×W
    `geometry` predicts there. Scores alone saturate, and rank a fragment of a word as high as a whole one.
    """
    rows, columns = score.shape
    cells = cells_inside(shrink(quad), rows, columns)
    cell_quad = np.empty((4, 2))
    total = 0.0
    for row, column in cells:
        decode_cell(geometry, row, column, cell_quad)
        total += score[row, column] * iou(cell_quad, quad)
    return total / max(1, len(cells))


@compiled
def iou(a: np.ndarray, b: np.ndarray) -> float:
    """Return the intersection over union of two convex, clockwise quads."""
    intersection = intersection_area(a, b)
    union = signed_area(a) + signed_area(b) - intersection
    return intersection / max(union, 1e-9)


@compiled
def intersection_area(a: np.ndarray, b: np.ndarray) -> float:
    """Return the area that two convex, clockwise quads share."""
    # Most pairs are far apart, and comparing their bounds is much cheaper than clipping.
    a_left, a_top, a_right, a_bottom = bounds(a)
    b_left, b_top, b_right, b_bottom = bounds(b)
    if a_left >= b_right or b_left >= a_right or a_top >= b_bottom or b_top >= a_bottom:
        return 0.0
    return overlap_area(a, b)
