"""E-Score (the NOSE paper, Algorithms 1 and 2): a cheap stand-in for F1 that needs no boxes decoded."""

from typing import NamedTuple

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from nose_core.base.errors import NoseError

from .losses import shared_and_union

Maps = Tensor | ArrayLike


class EScoreSums(NamedTuple):
    """Add these up over a data set, field by field, to score it as a whole."""

    hits: float
    positives: float
    predicted: float
    box_quality: float

    def total(self) -> float:
        pixel_f1 = 2 * self.hits / (self.positives + self.predicted + 1e-5)
        return pixel_f1 + (self.box_quality / self.positives if self.positives else 0)


def e_score(
    logits: Maps, predicted: Maps, score: Maps, geometry: Maps, mask: Maps, threshold: float = 0.5
) -> float:
    """From 0 to 2: the score map's pixel F1, plus the positives' mean of IoU × max(0, cos Δθ).

    Takes arrays or tensors: the network's N×H×W `logits` and N×5×H×W `predicted` geometry, and the targets.
    """
    return e_score_sums(logits, predicted, score, geometry, mask, threshold).total()


def e_score_sums(
    logits: Maps, predicted: Maps, score: Maps, geometry: Maps, mask: Maps, threshold: float = 0.5
) -> EScoreSums:
    raw, guess, labelled, truth, trained = (
        torch.as_tensor(maps).detach().cpu().double() for maps in (logits, predicted, score, geometry, mask)
    )
    if not (
        raw.shape == labelled.shape == trained.shape
        and guess.shape == truth.shape == (len(raw), 5, *raw.shape[1:])
    ):
        raise NoseError("E-Score takes N×H×W logits, score and mask, and N×5×H×W geometry")
    positive = labelled * trained > 0
    detected = (raw.sigmoid() > threshold) & (trained > 0)
    guess, truth = guess.movedim(1, -1)[positive], truth.movedim(1, -1)[positive]
    shared, union = shared_and_union(guess, truth)
    quality = shared / union.clamp(min=1e-9) * torch.cos(guess[:, 4] - truth[:, 4]).relu()
    return EScoreSums(*(float(part.sum()) for part in (positive & detected, positive, detected, quality)))
