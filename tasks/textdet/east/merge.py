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
    """Merge the boxes found at several image scales, and return N×4×2 quads and their confidences.

    A box's confidence is blended with its support: how confidently another scale finds the same box. A box is
    dropped if it is not `reliable`, or mostly overlaps a more confident one of another scale.
    """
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
    """Return, for each box, the highest confidence times IoU among its matches at other scales.

    `scale_indices` says at which image scale each quad was found. A box without a match gets 0.
    """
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
    """Run NMS on quads sorted most confident first, and return the indices kept.

    `scale_indices` says at which image scale each quad was found. Quads of one scale never suppress each
    other.
    """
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
