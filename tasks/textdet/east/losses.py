"""EAST's loss terms."""

import torch
from torch import Tensor
from torch.nn import functional as F

from .rbox import ANGLE

_ANGLE_WEIGHT = 10


def east_losses(
    logits: Tensor,
    predicted: Tensor,
    score: Tensor,
    geometry: Tensor,
    mask: Tensor,
    *,
    balance: bool = False,
) -> dict[str, Tensor]:
    """Return the `score`, `box` and `angle` losses. A batch without text still learns its background.

    Args:
        logits: The network's N×H×W score logits.
        predicted: The network's N×5×H×W geometry.
        score: The N×H×W target, which is true in the words' cores.
        geometry: The N×5×H×W target.
        mask: N×H×W flags for the cells to train on.
        balance: Weight a word's box by its side and not its area, which helps small words.
    """
    score = score.float()
    mask = mask.float()
    positive = score * mask

    probability = logits.sigmoid() * mask
    cross_entropy = F.binary_cross_entropy_with_logits(logits, score, weight=mask, reduction="sum")
    cross_entropy = cross_entropy / mask.sum().clamp(min=1)
    dice = 1 - 2 * (probability * positive).sum() / (probability.sum() + positive.sum() + 1e-5)

    weights = positive
    if balance:
        weights = weights * _area(geometry).clamp(min=1).rsqrt()
    weights = weights / weights.sum().clamp(min=1e-9)

    intersection, union = intersection_and_union(predicted, geometry)
    iou_loss = -torch.log((intersection + 1) / (union + 1))
    angle_loss = 1 - torch.cos(predicted[:, ANGLE] - geometry[:, ANGLE])
    return {
        "score": cross_entropy + dice,
        "box": (iou_loss * weights).sum(),
        "angle": _ANGLE_WEIGHT * (angle_loss * weights).sum(),
    }


def intersection_and_union(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Return the areas of the intersection and union of the two boxes that `a` and `b` give each cell.

    Both are N×5×…: the distances from a cell to its box's top, right, bottom and left, and an angle, which is
    ignored.
    """
    intersection = _area(torch.minimum(a, b))
    union = _area(a) + _area(b) - intersection
    return intersection, union


def _area(geometry: Tensor) -> Tensor:
    """Return the area of each cell's box, from the distances to its sides in an N×5×… geometry."""
    height = geometry[:, 0] + geometry[:, 2]  # top and bottom
    width = geometry[:, 1] + geometry[:, 3]  # right and left
    return height * width
