"""Choosing the shipped detector that a run starts from, by trying each on a few of its training images."""

import math
from collections.abc import Mapping
from pathlib import Path

from nose_core.base.console import logger, silence
from nose_core.base.errors import NoseError
from nose_core.data.left_out import recording_left_out
from nose_core.data.planner import SplitPlanner
from nose_core.run_folder.folder import RunFolder
from nose_core.run_folder.trained_on import trained_on

from .data.scenes import Scenes
from .data.splits import sample_training_split
from .detector import Detector
from .icdar import score_icdar
from .recipe import TextRecipe

_IMAGES_CHECKED = 40  # for being a detector's own training images
_MOST_SEEN = 0.1  # the share of those that may be
_IMAGES_TRIED = 8


def choose_detector(detectors: Mapping[str, Path], recipe: TextRecipe, data: Path) -> str | None:
    """Return the name of the detector that finds most of a dataset's text, or None to start from a backbone.

    Args:
        detectors: The shipped detectors' folders, by name.
        recipe: The run's settings. They must ask for a detector, and name the detectors' network.
        data: The dataset.
    """
    model = recipe.model
    if model.start != "detector" or model.pretrained is False:
        return None
    if any(RunFolder(folder).recipe().model.name != model.name for folder in detectors.values()):
        return None
    try:
        with recording_left_out(), silence():
            scenes, samples = sample_training_split(recipe.data, data, _IMAGES_CHECKED)
    except NoseError:  # Opening the whole dataset will report this fault, together with any others.
        return None

    for name, folder in detectors.items():
        seen = SplitPlanner(earlier=trained_on(RunFolder(folder))).find_leaks(samples)
        if len(seen) > _MOST_SEEN * len(samples):
            logger.info(
                f"{name} was trained on these images, so this run starts from ImageNet's weights. "
                f"To go on from it instead, pass --from {name}."
            )
            return None

    f1_scores = {
        name: _f1_on_a_few(Detector.open(folder, "cpu"), scenes) for name, folder in detectors.items()
    }
    best = max(f1_scores, key=lambda name: f1_scores[name])
    scores = " and ".join(f"{name} {f1:.2f}" for name, f1 in f1_scores.items())
    logger.info(f"On a few training images, F1 is {scores}, so this run fine-tunes {best}.")
    return best


def _f1_on_a_few(detector: Detector, scenes: Scenes) -> float:
    """Return a detector's F1 on `_IMAGES_TRIED` of these images, spread evenly over them."""
    step = math.ceil(len(scenes) / _IMAGES_TRIED)
    tried = list(scenes.read_many(range(0, len(scenes), step)))
    detections = [detector.detect(scene.image) for scene in tried]
    return score_icdar([scene.labels for scene in tried], detections)["f1"]
