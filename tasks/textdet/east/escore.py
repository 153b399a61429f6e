"""E-Score (the NOSE paper, Algorithms 1 and 2): a cheap stand-in for F1 that needs no boxes decoded."""

from typing import NamedTuple

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from nose_core.base.errors import NoseError

from .losses import intersection_and_union
from .rbox import ANGLE, GEOMETRY_CHANNELS

Maps = Tensor | ArrayLike


class EScoreSums(NamedTuple):
    """The sums behind an E-Score. Add them up over a dataset, field by field, to score it as a whole."""

    hits: float  # cells that are both labelled and predicted as text
    positives: float  # cells that are labelled as text
    predicted: float  # cells that are predicted as text
    box_quality: float  # IoU × max(0, cos Δθ), summed over the positives

    def total(self) -> float:
        """Return the E-Score, from 0 to 2: the score map's F1, plus the text cells' mean box quality."""
        pixel_f1 = 2 * self.hits / (self.positives + self.predicted + 1e-5)
        if not self.positives:
            return pixel_f1
        return pixel_f1 + self.box_quality / self.positives


def e_score(
    logits: Maps, predicted: Maps, score: Maps, geometry: Maps, mask: Maps, *, threshold: float = 0.5
) -> float:
    """Score EAST's output maps against their targets, without decoding any boxes.

    The maps may be arrays or tensors. The five channels of a geometry are the distances to the top, right,
    bottom and left of the cell's box, and its angle in radians.

    Args:
        logits: The network's N×H×W score logits.
        predicted: The network's N×5×H×W geometry.
        score: The N×H×W target, which is 1 at the positive cells and 0 elsewhere.
        geometry: The N×5×H×W target.
        mask: N×H×W, which is 0 at the cells to leave out and 1 elsewhere.
        threshold: The probability above which a cell counts as predicted text.

    Returns:
        A value from 0 to 2: the pixel F1 of the score map, plus the mean of IoU × max(0, cos Δθ) over the
        positive cells. The second term is 0 if there are no positives.

    Raises:
        NoseError: If the maps do not have these shapes.

    Examples:
        >>> score = mask = torch.ones(1, 8, 8)
        >>> geometry = torch.ones(1, 5, 8, 8)
        >>> round(e_score(score, geometry, score, geometry, mask), 3)
        2.0
    """
    return e_score_sums(logits, predicted, score, geometry, mask, threshold=threshold).total()


def e_score_sums(
    logits: Maps, predicted: Maps, score: Maps, geometry: Maps, mask: Maps, *, threshold: float = 0.5
) -> EScoreSums:
    """Compare EAST's output maps with their targets, and return sums that can be added across images.

    Args:
        logits: The network's N×H×W score logits.
        predicted: The network's N×5×H×W geometry: four distances to the sides of a box, and its angle.
        score: The N×H×W target, which is 1 at the text cells and 0 elsewhere.
        geometry: The N×5×H×W target.
        mask: N×H×W, which is 0 at the cells to leave out and 1 elsewhere.
        threshold: The probability above which a cell counts as predicted text.
    """
    logits = _as_double(logits)
    predicted = _as_double(predicted)
    score = _as_double(score)
    geometry = _as_double(geometry)
    mask = _as_double(mask)
    geometry_shape = (*logits.shape[:1], GEOMETRY_CHANNELS, *logits.shape[1:])
    if not (
        logits.shape == score.shape == mask.shape and predicted.shape == geometry.shape == geometry_shape
    ):
        raise NoseError("E-Score takes N×H×W logits, score and mask, and N×5×H×W geometry")

    positive = score * mask > 0
    detected = (logits.sigmoid() > threshold) & (mask > 0)

    # Each has a row of five values for every positive cell.
    predicted_boxes = predicted.movedim(1, -1)[positive]
    true_boxes = geometry.movedim(1, -1)[positive]
    intersection, union = intersection_and_union(predicted_boxes, true_boxes)
    iou = intersection / union.clamp(min=1e-9)
    alignment = torch.cos(predicted_boxes[:, ANGLE] - true_boxes[:, ANGLE]).relu()
    return EScoreSums(
        hits=float((positive & detected).sum()),
        positives=float(positive.sum()),
        predicted=float(detected.sum()),
        box_quality=float((iou * alignment).sum()),
    )


def _as_double(maps: Maps) -> Tensor:
    return torch.as_tensor(maps).detach().cpu().double()
