"""Decoding the maps of a network whose cells see only the nearby part of a word, by joining their pieces.

Neighbouring cells form a group, and each corner of its box comes from the cells near that corner. So a line
may be of any length.
"""

import math

import cv2
import numpy as np

from nose_core.base.compiled import compiled
from nose_core.base.polygons import clip, overlap_area, signed_area

from ..recipe import DetectSettings
from .decode import confident_cells, greedy_nms
from .rbox import ANGLE, STRIDE, cells_inside, decode_cell, shrink

_LEAST_WEIGHT = 1e-30  # of a cell in a corner, so that the weights never sum to 0


def join_pieces(
    score: np.ndarray, geometry: np.ndarray, settings: DetectSettings, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """Decode the network's output for one image into N×4×2 quads, in input pixels, and their N confidences.

    Args:
        score: The H×W probabilities that each cell is text.
        geometry: 5×H×W: each cell's distances to the top, right, bottom and left of its piece, and the angle.
        settings: The score at which a cell counts, and the IoU at which the surer of two boxes is kept.
        reach: How far a piece extends from its cell at most, in the word's heights.
    """
    confident = confident_cells(score, geometry, settings.score_threshold)
    score = np.ascontiguousarray(score, np.float32)
    geometry = np.ascontiguousarray(geometry, np.float32)

    count, groups = cv2.connectedComponents(confident.view(np.uint8), connectivity=4, ltype=cv2.CV_32S)
    groups -= 1  # The background, which was 0, is in no group.
    quads = _boxes_of_groups(score, geometry, groups, count - 1)

    # Where the score dips within a word, as at a space, each part's box reaches into the other's cells.
    firsts = _first_of_each_word(quads, groups)
    words, word_of_group = np.unique(firsts, return_inverse=True)
    if len(words) < len(quads):
        groups[confident] = word_of_group[groups[confident]]
        quads = _boxes_of_groups(score, geometry, groups, len(words))

    confidences = np.array([_confidence(quad, score, geometry, reach) for quad in quads], np.float64)
    surest_first = np.argsort(-confidences, kind="stable")[: np.count_nonzero(confidences > 0)]
    kept = surest_first[greedy_nms(quads[surest_first], settings.nms_threshold)]
    return quads[kept], confidences[kept]


def _boxes_of_groups(score: np.ndarray, geometry: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Return the 4×2 quad of each of `count` groups of cells. `groups` has each cell's number, or −1."""
    cells = np.flatnonzero(groups >= 0)
    numbers = groups.ravel()[cells]
    cells = cells[np.argsort(numbers, kind="stable")]
    rows, columns = np.divmod(cells, groups.shape[1])
    ends = np.bincount(numbers, minlength=count).cumsum()

    quads = np.empty((count, 4, 2))
    start = 0
    for group, end in enumerate(ends):
        quads[group] = _box_of_cells(score, geometry, rows[start:end], columns[start:end])
        start = end
    return quads


@compiled
def _box_of_cells(
    score: np.ndarray, geometry: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Return the 4×2 quad of the word that these cells are in.

    Each corner is the mean of that corner of the cells' pieces. A cell's weight falls with its distance from
    that corner of the group, over about the word's height.
    """
    angle, height = _mean_angle_and_height(geometry, rows, columns)
    along = STRIDE * (columns * math.cos(angle) - rows * math.sin(angle)) / height
    down = STRIDE * (columns * math.sin(angle) + rows * math.cos(angle)) / height
    left, right = along.min(), along.max()
    top, bottom = down.min(), down.max()
    extremes = ((left, top), (right, top), (right, bottom), (left, bottom))

    totals = np.zeros((4, 2))
    weights = np.zeros((4, 1))
    piece = np.empty((4, 2))
    for cell in range(len(rows)):
        row, column = rows[cell], columns[cell]
        decode_cell(geometry, row, column, piece)
        # A piece that is described a quarter turn on starts from another corner.
        quarter_turns = round((geometry[ANGLE, row, column] - angle) / (math.pi / 2))
        for corner, (x, y) in enumerate(extremes):
            nearness = math.exp(-((along[cell] - x) ** 2) - (down[cell] - y) ** 2)
            weight = score[row, column] * max(nearness, _LEAST_WEIGHT)
            own_corner = (corner + quarter_turns) % 4
            totals[corner, 0] += weight * piece[own_corner, 0]
            totals[corner, 1] += weight * piece[own_corner, 1]
            weights[corner, 0] += weight
    return totals / weights


@compiled
def _mean_angle_and_height(
    geometry: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> tuple[float, float]:
    """Return the mean angle of these cells' pieces, within ±45°, and their mean shorter side."""
    # Angles that differ by a quarter turn describe one rectangle, and are equal once multiplied by four.
    total_sin = 0.0
    total_cos = 0.0
    total_height = 0.0
    for cell in range(len(rows)):
        top, right, bottom, left, angle = geometry[:, rows[cell], columns[cell]]
        total_sin += math.sin(4 * angle)
        total_cos += math.cos(4 * angle)
        total_height += min(top + bottom, left + right)
    return math.atan2(total_sin, total_cos) / 4, max(total_height / len(rows), 1.0)


@compiled
def _first_of_each_word(quads: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return, for each group of cells, the lowest number among the groups that are parts of its word.

    Two groups are parts of one word if the core of each one's quad holds a cell of the other.
    """
    rows, columns = groups.shape
    reached = set()
    for group in range(len(quads)):
        for row, column in cells_inside(shrink(quads[group]), rows, columns):
            other = np.int64(groups[row, column])
            if other >= 0 and other != group:
                reached.add((group, other))

    firsts = np.arange(len(quads))
    for group, other in reached:
        if (other, group) in reached:
            higher = max(firsts[group], firsts[other])
            firsts[firsts == higher] = min(firsts[group], firsts[other])
    return firsts


@compiled
def _confidence(quad: np.ndarray, score: np.ndarray, geometry: np.ndarray, reach: float) -> float:
    """Return a box's confidence, from how well the cells in its core (its shrunken quad) agree with it.

    That is the mean, over those cells, of the score times the IoU of the cell's piece with the part of the
    box that is within the cell's reach.
    """
    if signed_area(quad) <= 0:
        return 0.0
    rows, columns = score.shape
    cells = cells_inside(shrink(quad), rows, columns)
    piece = np.empty((4, 2))
    within_reach = np.empty((4, 2))
    square = np.empty((5, 1, 1), np.float32)  # the geometry of one cell, at the origin
    total = 0.0
    for row, column in cells:
        top, right, bottom, left, angle = geometry[:, row, column]
        square[:ANGLE] = reach * min(top + bottom, left + right)
        square[ANGLE] = angle
        decode_cell(square, 0, 0, within_reach)
        within_reach[:, 0] += STRIDE * column
        within_reach[:, 1] += STRIDE * row
        expected = clip(quad, within_reach)

        decode_cell(geometry, row, column, piece)
        intersection = overlap_area(expected, piece)
        union = signed_area(expected) + signed_area(piece) - intersection
        if union > 0:  # which NaN is not
            total += score[row, column] * intersection / union
    return total / max(1, len(cells))
