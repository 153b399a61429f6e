"""The scoring of ICDAR 2015 task 4.1 and MLT task 1."""

from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import numpy as np
import shapely

from nose_core.base.errors import NoseError, unknown

from ..boxes import Boxes, Detections, Labels, Protocol


def score_icdar(
    labels: Sequence[Labels], detections: Sequence[Detections], protocol: Protocol = "ic15"
) -> dict[str, Any]:
    """Score each image's detections against its labels, as the official script for the protocol does.

    Returns `precision`, `recall`, `f1`, `ap` (None without confidences), `matched`, `gt_care`, `det_care`
    and `self_crossing`; where the labels have scripts, `scripts` holds the figures for each.
    """
    if protocol not in get_args(Protocol):
        raise unknown("protocol", protocol, get_args(Protocol))
    if len(labels) != len(detections):
        raise NoseError(f"there are labels for {len(labels)} images, but detections for {len(detections)}")
    has_confidences = any(found.confidences is not None for found in detections)
    if has_confidences and any(found.confidences is None and len(found.quads) for found in detections):
        raise NoseError("give confidences for every image's detections or for none")

    images = [_Image(*pair, protocol) for pair in zip(labels, detections, strict=True)]
    figures = _totals(images, has_confidences, script=None)
    figures["self_crossing"] = sum(image.self_crossing for image in images)
    if scripts := sorted(
        {
            script
            for image in labels
            for script, ignored in zip(image.scripts, image.ignore, strict=False)
            if not ignored
        }
    ):
        figures["scripts"] = {script: _totals(images, has_confidences, script) for script in scripts}
    return figures


class Matches(NamedTuple):
    """Flags for one image's labels, and for its detections. What is don't-care is neither."""

    found: np.ndarray
    missed: np.ndarray
    right: np.ndarray
    false: np.ndarray


def match_boxes(labels: Labels, detections: Detections, protocol: Protocol) -> Matches:
    image = _Image(labels, detections, protocol)
    matches, as_given = image.match(script=None), np.argsort(image.order)
    return matches._replace(right=matches.right[as_given], false=matches.false[as_given])


class _Image:
    """One image's overlaps, found once and shared by the scores of every script."""

    def __init__(self, labels: Labels, found: Detections, protocol: Protocol) -> None:
        self.labels = labels
        (truths, crossed), (boxes, more) = _polygons(labels), _polygons(found)
        self.self_crossing = crossed + more
        self.confidences = np.zeros(len(boxes)) if found.confidences is None else found.confidences
        # MLT matches in file order, whatever the confidences.
        self.order = np.argsort(-self.confidences * (protocol == "ic15"), kind="stable")
        boxes, self.confidences = boxes[self.order], self.confidences[self.order]

        pairs = shapely.STRtree(boxes).query(truths)
        pairs = pairs[:, np.lexsort(pairs[::-1])]
        truth, box = truths[pairs[0]], boxes[pairs[1]]
        shared = shapely.area(shapely.intersection(truth, box))
        self._mostly_inside = pairs[:, 2 * shared > shapely.area(box)]
        self._over_half_iou = pairs[:, 2 * shared > shapely.area(truth) + shapely.area(box) - shared]

    def match(self, script: str | None) -> Matches:
        """With the detections in `order`."""
        ignore = self.labels.ignore
        if script and self.labels.scripts:
            ignore = ignore | (np.array(self.labels.scripts) != script)
        counted = np.ones(len(self.confidences), bool)
        counted[self._mostly_inside[1, ignore[self._mostly_inside[0]]]] = False
        # First fit, not best fit: each label in file order takes the first detection that is still free.
        taken, matched = ignore.copy(), np.zeros_like(counted)
        for truth, box in self._over_half_iou.T:
            if counted[box] and not taken[truth] and not matched[box]:
                taken[truth] = matched[box] = True
        return Matches(taken & ~ignore, ~taken, matched, counted & ~matched)


def _totals(images: Sequence[_Image], has_confidences: bool, script: str | None) -> dict[str, Any]:
    matches = [image.match(script) for image in images]
    gt_care = sum(int((each.found | each.missed).sum()) for each in matches)
    counted = np.concatenate([np.zeros(0, bool), *(each.right | each.false for each in matches)])
    hits = np.concatenate([np.zeros(0, bool), *(each.right for each in matches)])[counted]
    confidences = np.concatenate([np.zeros(0), *(image.confidences for image in images)])[counted]
    ranks = 1 + np.flatnonzero(hits[np.argsort(-confidences, kind="stable")])
    precision, recall = _ratio(len(ranks), len(hits)), _ratio(len(ranks), gt_care)
    return {
        "precision": precision,
        "recall": recall,
        "f1": _ratio(2 * precision * recall, precision + recall),
        "ap": _ratio((np.arange(1, len(ranks) + 1) / ranks).sum(), gt_care) if has_confidences else None,
        "matched": len(ranks),
        "gt_care": gt_care,
        "det_care": len(hits),
    }


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def _polygons(boxes: Boxes) -> tuple[np.ndarray, int]:
    """Valid polygons, and how many quads crossed themselves and so became their convex hulls."""
    quads, crossing = boxes.quads, 0
    polygons = shapely.polygons(quads) if len(quads) else np.zeros(0, object)
    for index, outline in boxes.outlines.items():  # a curved word's hull would be far larger than the word
        polygons[index] = shapely.make_valid(shapely.polygons(outline)).buffer(0)
    for index in np.flatnonzero(~shapely.is_valid(polygons)).tolist():
        edges = shapely.linestrings(np.stack([quads[index], np.roll(quads[index], -1, axis=0)], axis=1))
        if shapely.crosses(edges[:2], edges[2:]).any():
            polygons[index], crossing = polygons[index].convex_hull, crossing + 1
        else:  # it folds back on itself, which leaves a triangle or nothing
            polygons[index] = polygons[index].buffer(0)
    return polygons, crossing
