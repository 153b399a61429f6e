"""EAST's loss terms."""

import torch
from torch import Tensor
from torch.nn import functional as F

ANGLE_WEIGHT = 10


def east_losses(
    logits: Tensor, predicted: Tensor, score: Tensor, geometry: Tensor, mask: Tensor, balance: bool = False
) -> dict[str, Tensor]:
    """Score maps are N×H×W and geometry N×5×H×W. A batch without text still learns its background.

    With `balance`, a word's box counts in proportion to its size and not its area, which helps small ones.
    """
    truth, trained = score.float(), mask.float()
    positive = truth * trained
    probability = logits.sigmoid() * trained
    entropy = F.binary_cross_entropy_with_logits(logits, truth, trained, reduction="sum")
    entropy = entropy / trained.sum().clamp(min=1)
    dice = 1 - 2 * (probability * positive).sum() / (probability.sum() + positive.sum() + 1e-5)

    shared, union = shared_and_union(predicted, geometry)
    weights = positive * _area(geometry).clamp(min=1).rsqrt() if balance else positive
    weights = weights / weights.sum().clamp(min=1e-9)
    return {
        "score": entropy + dice,
        "box": (-torch.log((shared + 1) / (union + 1)) * weights).sum(),
        "angle": ANGLE_WEIGHT * ((1 - torch.cos(predicted[:, 4] - geometry[:, 4])) * weights).sum(),
    }


def shared_and_union(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The areas of two rectangles about the same point, as if they had the same angle."""
    shared = _area(torch.minimum(a, b))
    return shared, _area(a) + _area(b) - shared


def _area(geometry: Tensor) -> Tensor:
    return (geometry[:, 0] + geometry[:, 2]) * (geometry[:, 1] + geometry[:, 3])
