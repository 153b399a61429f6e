"""The thresholds that give the best F1 on images held out from training."""

from collections import defaultdict
from typing import Any

from nose_core.base.console import track
from nose_core.base.sample import Sample, Size

from .boxes import Protocol
from .data.scenes import Scenes
from .detector import Detector
from .icdar import Detections, score_icdar

_SCORE_THRESHOLDS, _MIN_CONFIDENCES = (0.5, 0.65, 0.8, 0.9, 0.95), (0.2, 0.3, 0.4, 0.5, 0.6, 0.7)
MOST_IMAGES = 100


def best_thresholds(detector: Detector, scenes: Scenes, protocol: Protocol) -> dict[str, Any]:
    """The recipe's own, unless others do better."""
    recipe, labels = detector.recipe, []
    own = recipe.detect.score_threshold, recipe.detect.min_confidence
    detectors = {
        score: Detector(
            detector.model, recipe.changed({"detect.score_threshold": score, "detect.min_confidence": 0})
        )
        for score in (own[0], *_SCORE_THRESHOLDS)
    }
    found: dict[tuple[float, float], list[Detections]] = defaultdict(list)
    for index in track(range(min(len(scenes), MOST_IMAGES)), "trying thresholds"):
        _, image, truth = scenes[index]
        labels.append(truth)
        pyramid = detector.pyramid(Sample.of(image))
        for score, each in detectors.items():
            boxes = each.boxes(pyramid, Size.of(image))
            assert boxes.confidences is not None
            for least in dict.fromkeys((own[1], *_MIN_CONFIDENCES)):
                kept = boxes.confidences > least
                found[score, least].append(Detections(boxes.quads[kept], boxes.confidences[kept]))
    f1 = {pair: score_icdar(labels, detections, protocol)["f1"] for pair, detections in found.items()}
    best = max(f1, key=f1.__getitem__)
    figures = {"f1": f1[best], "f1_as_set": f1[own], "images": len(labels)}
    return {"score_threshold": best[0], "min_confidence": best[1], **figures}


def in_words(best: dict[str, Any]) -> str:
    return (
        f"On {best['images']} images held out from training, --score-threshold {best['score_threshold']} "
        f"--min-confidence {best['min_confidence']} give the best F1: {best['f1']:.3f}, against "
        f"{best['f1_as_set']:.3f} with the recipe's. The run's other figures use the recipe's."
    )
