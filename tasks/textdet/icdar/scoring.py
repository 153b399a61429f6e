"""The scoring of ICDAR 2015 task 4.1 and MLT task 1."""

from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import numpy as np
import shapely

from nose_core.base.errors import NoseError, unknown_name_error

from ..boxes import Boxes, Detections, IcdarProtocol, Labels

# A JSON object with the keys that `score_icdar` lists, to which callers add their own.
Metrics = dict[str, Any]


def score_icdar(
    labels: Sequence[Labels], detections: Sequence[Detections], protocol: IcdarProtocol = "ic15"
) -> Metrics:
    """Score each image's detections against its labels, as the official script for the protocol does.

    Args:
        labels: The ground truth of each image.
        detections: The detections in each image, in the same order.
        protocol: "ic15" matches detections in falling confidence, and "mlt" in the order given.

    Returns:
        The metrics of all the images together. `precision`, `recall`, `f1` and `ap` run from 0 to 1, and `ap`
        is None without confidences. `matched` counts the matches, and `gt_care` and `det_care` the labels and
        detections that are not don't-care. `self_crossing` counts the quads that were replaced by their
        convex hulls. Where the labels have scripts, `scripts` holds the first seven metrics for each.

    Raises:
        NoseError: If the protocol is unknown, the two lists differ in length, or only some of the images'
            detections have confidences.

    Examples:
        >>> word = [0, 0, 100, 0, 100, 30, 0, 30]
        >>> score_icdar([Labels([word])], [Detections([word], [0.9])])["f1"]
        1.0
    """
    if protocol not in get_args(IcdarProtocol):
        raise unknown_name_error("protocol", protocol, get_args(IcdarProtocol))
    if len(labels) != len(detections):
        raise NoseError(f"there are labels for {len(labels)} images, but detections for {len(detections)}")
    has_confidences = any(image.confidences is not None for image in detections)
    lacks_confidences = any(image.confidences is None and len(image.quads) > 0 for image in detections)
    if has_confidences and lacks_confidences:
        raise NoseError("give confidences for every image's detections or for none")

    matchers = [
        _ImageMatcher(image_labels, image_detections, protocol)
        for image_labels, image_detections in zip(labels, detections, strict=True)
    ]
    metrics = _pool_metrics(matchers, script=None, with_ap=has_confidences)
    metrics["self_crossing"] = sum(matcher.self_crossing for matcher in matchers)
    scripts = _scripts_in(labels)
    if scripts:
        metrics["scripts"] = {
            script: _pool_metrics(matchers, script=script, with_ap=has_confidences) for script in scripts
        }
    return metrics


class Matches(NamedTuple):
    """The result of matching one image, as flags. A don't-care label or detection has neither of its two."""

    found: np.ndarray  # for each label
    missed: np.ndarray
    true_positive: np.ndarray  # for each detection
    false_positive: np.ndarray


def match_boxes(labels: Labels, detections: Detections, protocol: IcdarProtocol) -> Matches:
    """Match one image's detections to its labels, by the rules of ICDAR 2015 ("ic15") or MLT.

    Return flags for the labels found and missed, and for the true and false detections, in the order given.
    """
    matcher = _ImageMatcher(labels, detections, protocol)
    matches = matcher.match(script=None)
    given_order = np.argsort(matcher.order)
    return matches._replace(
        true_positive=matches.true_positive[given_order],
        false_positive=matches.false_positive[given_order],
    )


class _ImageMatcher:
    """One image's overlaps, which are found once and shared by the scores of every script.

    Attributes:
        order: The indices of the detections, in the order that the protocol matches them.
        confidences: Their confidences in that order, or zeros if they have none.
        self_crossing: How many labels and detections cross themselves.
    """

    def __init__(self, labels: Labels, detections: Detections, protocol: IcdarProtocol) -> None:
        """Order the detections as the protocol matches them, and find which overlap which labels."""
        self._labels = labels
        label_shapes, crossing_labels = _valid_polygons(labels)
        detection_shapes, crossing_detections = _valid_polygons(detections)
        self.self_crossing = crossing_labels + crossing_detections

        confidences = detections.confidences
        if confidences is None:
            confidences = np.zeros(len(detection_shapes))
        if protocol == "ic15":
            self.order = np.argsort(-confidences, kind="stable")
        else:  # MLT matches in file order, whatever the confidences.
            self.order = np.arange(len(confidences))
        self.confidences = confidences[self.order]
        detection_shapes = detection_shapes[self.order]

        # A row for each label and detection whose bounds meet, sorted by label and then by detection.
        pairs = shapely.STRtree(detection_shapes).query(label_shapes).T
        pairs = pairs[np.lexsort((pairs[:, 1], pairs[:, 0]))]
        paired_labels = label_shapes[pairs[:, 0]]
        paired_detections = detection_shapes[pairs[:, 1]]
        intersection = shapely.area(shapely.intersection(paired_labels, paired_detections))
        detection_area = shapely.area(paired_detections)
        union = shapely.area(paired_labels) + detection_area - intersection
        self._pairs_mostly_inside_label = pairs[2 * intersection > detection_area]
        self._pairs_over_half_iou = pairs[2 * intersection > union]

    def match(self, script: str | None) -> Matches:
        """Match labels to detections one to one, and flag the found, missed, true and false ones.

        The detections' flags follow `self.order`. Given a `script`, a writing system such as "Latin", the
        labels of all other scripts are don't-care.
        """
        ignored_labels = self._labels.ignore
        if script and self._labels.scripts:
            ignored_labels = ignored_labels | (np.array(self._labels.scripts) != script)

        # A detection that lies mostly inside a don't-care label is don't-care too.
        label_indices, detection_indices = self._pairs_mostly_inside_label.T
        ignored_detections = np.zeros(len(self.order), bool)
        ignored_detections[detection_indices[ignored_labels[label_indices]]] = True

        # First fit, not best fit: each label in file order takes the first detection that is still free.
        free_labels = ~ignored_labels
        free_detections = ~ignored_detections
        for label, detection in self._pairs_over_half_iou:
            if free_labels[label] and free_detections[detection]:
                free_labels[label] = False
                free_detections[detection] = False
        return Matches(
            found=~(free_labels | ignored_labels),
            missed=free_labels,
            true_positive=~(free_detections | ignored_detections),
            false_positive=free_detections,
        )


def _scripts_in(labels: Sequence[Labels]) -> list[str]:
    """Return the sorted scripts (writing systems, such as "Latin") of the labels, but for don't-cares."""
    scripts = set()
    for image in labels:
        for script, ignored in zip(image.scripts, image.ignore, strict=False):  # there may be no scripts
            if not ignored:
                scripts.add(script)
    return sorted(scripts)


def _pool_metrics(matchers: Sequence[_ImageMatcher], *, script: str | None, with_ap: bool) -> Metrics:
    """Return precision, recall, F1 and, if `with_ap`, average precision over all the images together.

    There is a matcher for each image. With a `script`, such as "Latin", only the words of that writing system
    count. The result also counts the matches (`matched`), and the labels (`gt_care`) and detections
    (`det_care`) that are not don't-care.
    """
    gt_care = 0
    # These have a value for each detection that is not don't-care.
    hits: list[bool] = []
    confidences: list[float] = []
    for matcher in matchers:
        matches = matcher.match(script)
        gt_care += int((matches.found | matches.missed).sum())
        counted = matches.true_positive | matches.false_positive
        hits += matches.true_positive[counted].tolist()
        confidences += matcher.confidences[counted].tolist()

    matched = hits.count(True)
    det_care = len(hits)
    precision = _ratio(matched, det_care)
    recall = _ratio(matched, gt_care)
    return {
        "precision": precision,
        "recall": recall,
        "f1": _ratio(2 * precision * recall, precision + recall),
        "ap": _average_precision(hits, confidences, gt_care) if with_ap else None,
        "matched": matched,
        "gt_care": gt_care,
        "det_care": det_care,
    }


def _average_precision(hits: Sequence[bool], confidences: Sequence[float], label_count: int) -> float:
    """Return the sum of the precision at each hit, in falling confidence, over the number of labels.

    `hits` says whether each detection matched a label.
    """
    order = np.argsort(-np.array(confidences), kind="stable")
    hit_ranks = 1 + np.flatnonzero(np.array(hits)[order])
    hits_so_far = np.arange(1, len(hit_ranks) + 1)
    precisions = hits_so_far / hit_ranks
    return _ratio(precisions.sum(), label_count)


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def _valid_polygons(boxes: Boxes) -> tuple[np.ndarray, int]:
    """Convert the boxes to valid Shapely polygons. Return those, and how many quads crossed themselves.

    A quad that crosses itself is replaced by its convex hull.
    """
    if len(boxes.quads) == 0:
        return np.zeros(0, object), 0
    polygons = shapely.polygons(boxes.quads)
    for index, outline in boxes.outlines.items():
        # Repair an outline rather than take its hull, which for a curved word is far larger than the word.
        polygons[index] = shapely.make_valid(shapely.polygons(outline)).buffer(0)

    self_crossing = 0
    for index in np.flatnonzero(~shapely.is_valid(polygons)).tolist():
        if _crosses_itself(boxes.quads[index]):
            polygons[index] = polygons[index].convex_hull
            self_crossing += 1
        else:  # It folds back on itself, which leaves a triangle or nothing.
            polygons[index] = polygons[index].buffer(0)
    return polygons, self_crossing


def _crosses_itself(quad: np.ndarray) -> bool:
    """Return whether either pair of a quad's opposite edges cross."""
    next_corners = np.roll(quad, -1, axis=0)
    edges = shapely.linestrings(np.stack([quad, next_corners], axis=1))
    return bool(shapely.crosses(edges[:2], edges[2:]).any())
