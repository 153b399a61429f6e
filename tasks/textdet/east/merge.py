"""Merging the boxes found at several scales into one for each word."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nose_core.base.compiled import compiled
from nose_core.base.polygons import signed_area

from .decode import intersection_area, iou

# This share of a box's confidence comes from other scales, as a texture seldom looks like a word at two.
_SUPPORT_WEIGHT = 0.2
_MATCH_IOU = 0.5  # above this, boxes of two scales support each other


class ScaleBoxes(NamedTuple):
    """The boxes found at one scale, in the pixels of the original image."""

    quads: np.ndarray
    confidences: np.ndarray
    reliable: np.ndarray  # flags; an unreliable box may support others, but is never kept


def merge_scales(scales: Sequence[ScaleBoxes]) -> tuple[np.ndarray, np.ndarray]:
    """Return the quads that no more confident one of another scale covers, and their new confidences."""
    quads = np.concatenate([scale.quads for scale in scales])
    confidences = np.concatenate([scale.confidences for scale in scales])
    if len(scales) == 1:
        return quads, confidences

    scale_indices = np.repeat(np.arange(len(scales)), [len(scale.quads) for scale in scales])
    support = _support_from_other_scales(quads, confidences, scale_indices)
    confidences += _SUPPORT_WEIGHT * (support - confidences)

    reliable = np.flatnonzero(np.concatenate([scale.reliable for scale in scales]))
    candidates = reliable[np.argsort(-confidences[reliable], kind="stable")]
    kept = candidates[_nms_across_scales(quads[candidates], scale_indices[candidates])]
    return quads[kept], confidences[kept]


@compiled
def _support_from_other_scales(
    quads: np.ndarray, confidences: np.ndarray, scale_indices: np.ndarray
) -> np.ndarray:
    """Return, for each box, the highest confidence times IoU among its matches at other scales."""
    support = np.zeros(len(quads))
    for box in range(len(quads)):
        for other in range(len(quads)):
            if scale_indices[other] == scale_indices[box]:
                continue
            overlap = iou(quads[box], quads[other])
            if overlap > _MATCH_IOU:
                support[box] = max(support[box], overlap * confidences[other])
    return support


@compiled
def _nms_across_scales(quads: np.ndarray, scale_indices: np.ndarray) -> np.ndarray:
    """Return the indices of the quads that mostly overlap no earlier, kept one of another scale."""
    kept = np.empty(len(quads), np.int64)
    count = 0
    for candidate in range(len(quads)):
        for earlier in kept[:count]:
            same_scale = scale_indices[earlier] == scale_indices[candidate]
            if not same_scale and _mostly_overlap(quads[earlier], quads[candidate]):
                break
        else:
            kept[count] = candidate
            count += 1
    return kept[:count]


@compiled
def _mostly_overlap(a: np.ndarray, b: np.ndarray) -> bool:
    """Return whether over half of the smaller quad lies in the other.

    IoU would not do, since one scale may find in pieces what another finds whole.
    """
    smaller_area = min(signed_area(a), signed_area(b))
    return intersection_area(a, b) > smaller_area / 2
