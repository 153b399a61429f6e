"""Finding the thresholds that give the best F1 on images held out from training."""

from collections import defaultdict
from typing import NamedTuple, TypedDict

from nose_core.base.console import track
from nose_core.base.sample import Sample, Size

from .boxes import Detections, IcdarProtocol
from .data.scenes import Scenes
from .detector import Detector
from .icdar import score_icdar

_SCORE_THRESHOLDS = (0.5, 0.65, 0.8, 0.9, 0.95)
_MIN_CONFIDENCES = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7)
_MAX_IMAGES = 100


class BestThresholds(TypedDict):
    """The result of the search, as `summary.json` stores it."""

    score_threshold: float
    min_confidence: float
    f1: float
    f1_as_set: float  # with the recipe's own thresholds
    images: int


class _Thresholds(NamedTuple):
    """One pair of values to try."""

    score_threshold: float
    min_confidence: float


def find_best_thresholds(detector: Detector, scenes: Scenes, protocol: IcdarProtocol) -> BestThresholds:
    """Search a grid of score thresholds and minimum confidences for the pair with the best F1.

    `scenes` are labelled images, of which the first `_MAX_IMAGES` are scored by the rules of `protocol`. The
    detector's own pair wins a tie, and its F1 is returned too, as `f1_as_set`.
    """
    settings = detector.recipe.detect
    configured = _Thresholds(settings.score_threshold, settings.min_confidence)
    # The recipe's values come first, since `max` keeps the first of equals. The dicts drop repeats.
    score_thresholds = dict.fromkeys([configured.score_threshold, *_SCORE_THRESHOLDS])
    min_confidences = dict.fromkeys([configured.min_confidence, *_MIN_CONFIDENCES])
    decoders = {threshold: _unfiltered_detector(detector, threshold) for threshold in score_thresholds}

    labels = []
    detections: dict[_Thresholds, list[Detections]] = defaultdict(list)
    for index in track(range(min(len(scenes), _MAX_IMAGES)), "trying thresholds"):
        scene = scenes[index]
        labels.append(scene.labels)
        # The network runs once for each image, and decoding once for each score threshold.
        pyramid = detector.predict_pyramid(Sample.of(scene.image))
        for score_threshold, decoder in decoders.items():
            boxes = decoder.decode_pyramid(pyramid, Size.of(scene.image))
            for min_confidence in min_confidences:
                pair = _Thresholds(score_threshold, min_confidence)
                detections[pair].append(_keep_confident(boxes, min_confidence))

    f1_scores = {pair: score_icdar(labels, found, protocol)["f1"] for pair, found in detections.items()}
    best = max(f1_scores, key=lambda pair: f1_scores[pair])
    return BestThresholds(
        score_threshold=best.score_threshold,
        min_confidence=best.min_confidence,
        f1=f1_scores[best],
        f1_as_set=f1_scores[configured],
        images=len(labels),
    )


def describe_thresholds(best: BestThresholds) -> str:
    """Say which detection thresholds gave the best F1, and how that compares with the recipe's own."""
    return (
        f"On {best['images']} images held out from training, --score-threshold {best['score_threshold']} "
        f"--min-confidence {best['min_confidence']} give the best F1: {best['f1']:.3f}, against "
        f"{best['f1_as_set']:.3f} with the recipe's. The run's other figures use the recipe's."
    )


def _unfiltered_detector(detector: Detector, score_threshold: float) -> Detector:
    """Return a detector with the same network and this score threshold, but no minimum confidence."""
    recipe = detector.recipe.changed({"detect.score_threshold": score_threshold, "detect.min_confidence": 0})
    return Detector(detector.model, recipe)


def _keep_confident(boxes: Detections, min_confidence: float) -> Detections:
    """Return the detections whose confidence is above `min_confidence`."""
    assert boxes.confidences is not None
    kept = boxes.confidences > min_confidence
    return Detections(boxes.quads[kept], boxes.confidences[kept])
