"""From the boxes found at several scales to one for each word."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nose_core.base.compiled import compiled
from nose_core.base.polygons import signed_area

from .decode import iou, shared_area

_SECOND_OPINION = 0.2  # its share of a box's confidence. A texture seldom looks like a word at two scales


class Found(NamedTuple):
    """At one scale, in the pixels of the image."""

    quads: np.ndarray
    confidences: np.ndarray
    reliable: np.ndarray  # the others only lend support


def merge_scales(found: Sequence[Found]) -> tuple[np.ndarray, np.ndarray]:
    """The quads that no surer one of another scale stands for, and their confidences."""
    quads, confidences, reliable = map(np.concatenate, zip(*found, strict=True))
    if len(found) == 1:
        return quads, confidences
    scales = np.repeat(np.arange(len(found)), [len(each.quads) for each in found])
    confidences += _SECOND_OPINION * (_support(quads, confidences, scales) - confidences)
    order = np.flatnonzero(reliable)[np.argsort(-confidences[reliable], kind="stable")]
    kept = order[_uncovered(quads[order], scales[order])]
    return quads[kept], confidences[kept]


@compiled
def _support(quads: np.ndarray, confidences: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """For each box, the highest confidence times IoU among its matches at other scales."""
    support = np.zeros(len(quads))
    for box in range(len(quads)):
        for other in range(len(quads)):
            overlap = iou(quads[box], quads[other]) if scales[other] != scales[box] else 0.0
            if overlap > 0.5:
                support[box] = max(support[box], overlap * confidences[other])
    return support


@compiled
def _uncovered(quads: np.ndarray, scales: np.ndarray) -> list[int]:
    """Overlap is a share of the smaller box, since one scale may find in pieces what another finds whole."""
    kept = [0][:0]  # empty, but with a type that Numba can infer
    for candidate in range(len(quads)):
        for other in kept:
            a, b = quads[other], quads[candidate]
            apart = scales[other] != scales[candidate]
            if apart and shared_area(a, b) > min(signed_area(a), signed_area(b)) / 2:
                break
        else:
            kept.append(candidate)
    return kept
