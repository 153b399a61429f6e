"""Text detection as the training loop sees it."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nose_core import Augment, NoseError, Sample
from nose_core.base.console import logger
from nose_core.base.sample import Size
from nose_core.plan import Plans
from nose_core.settings import AUTO
from nose_core.task import Job
from nose_core.task.review import Review, Section

from .boxes import Outcome
from .data.scenes import Scene
from .data.splits import Splits
from .detector import Detector, build_network, sides_to_detect_at
from .east.escore import EScoreSums, e_score_sums
from .east.losses import east_losses
from .east.targets import Targets, encode_batch, limit_reach, nearest_equivalent
from .icdar import Detections, Labels, score_icdar
from .recipe import CROP, TextRecipe
from .review import review
from .scales import limit_longest_side
from .thresholds import describe_thresholds, find_best_thresholds


class _TestResult(NamedTuple):
    """What is kept of one validation image."""

    name: str
    labels: Labels
    detections: Detections
    e_score_sums: EScoreSums


class TextJob(Job):
    """Trains EAST on a set of scenes, and scores it as ICDAR does."""

    recipe: TextRecipe
    tests_concurrently = True
    tests_in_mixed_precision = True

    def __init__(self, recipe: TextRecipe, splits: Splits) -> None:
        """Take the datasets from `splits`, and fill in the recipe's open settings with what suits them."""
        if recipe.augment.mean or recipe.augment.std:
            raise NoseError(
                "augment.mean and augment.std are for your own loop; EAST normalises its own input"
            )
        recipe = recipe.with_auto_values(splits.inferred_settings)
        self.recipe = _with_crops_to_suit(recipe)
        self.splits = splits
        self.description = splits.description
        self.fingerprint = splits.fingerprint
        self.trained_on = splits.trained_on
        self.train_size = len(splits.train)
        self.test_size = len(splits.test)
        self.test_passes = self._crops_in_a_test_image()

    def sample(self, index: int) -> Sample:
        """Return a training image with its words' quads, before augmentation."""
        return self._training_sample(self.splits.train[index])

    def batch(self, indices: Sequence[int], plans: Plans, augment: Augment) -> dict[str, Tensor]:
        """Load and augment a batch, and encode its words as EAST's target maps.

        Args:
            indices: The training images to load.
            plans: The random augmentations that were drawn for each image, and for the batch.
            augment: The pipeline that applies them.

        Returns:
            The N×3×H×W uint8 `images`, and the `score`, `geometry` and `mask` maps at a quarter of that size.
        """
        scenes = list(self.splits.train.read_many(indices))
        originals = [self._training_sample(scene) for scene in scenes]
        samples = augment.each(originals, plans, names=[scene.name for scene in scenes])
        if len({sample.size for sample in samples}) > 1:
            raise NoseError("a batch needs images of one size; keep east_crop in augment.ops")
        images = np.stack([sample.image for sample in samples])
        batch = {"images": torch.from_numpy(images).permute(0, 3, 1, 2)}
        for name, maps in self._encode_targets(samples)._asdict().items():
            batch[name] = torch.from_numpy(maps)
        return batch

    def build_model(self, *, fresh: bool) -> nn.Module:
        """Build EAST. Unless `fresh`, stored weights will replace its own, so load no pretrained ones."""
        return build_network(self.recipe, pretrained=fresh and self.recipe.model.pretrained)

    def losses(self, model: nn.Module, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """Run the model on a batch, and return EAST's `score`, `box` and `angle` losses."""
        logits, predicted = model(batch["images"])
        targets = batch["score"], self._geometry_to_predict(batch["geometry"], predicted), batch["mask"]
        return east_losses(logits, predicted, *targets, balance=self.recipe.train.balance_words)

    def test(self, model: nn.Module, indices: Sequence[int]) -> list[_TestResult]:
        """Detect the words in these validation images, and return a result for each, for `score` to pool.

        Detection uses every scale. The sums for the E-Score, which compares the network's raw maps with their
        targets, come from the middle scale alone.
        """
        detector = Detector(model, self.recipe)
        results = []
        for index in indices:
            scene = self.splits.test[index]
            pyramid = detector.predict_pyramid(Sample(scene.image, scene.labels.quads, scene.labels.ignore))
            detections = detector.decode_pyramid(pyramid, Size.of(scene.image))
            sample, logits, predicted = pyramid[len(pyramid) // 2]
            targets = self._encode_targets([sample])
            geometry = self._geometry_to_predict(torch.from_numpy(targets.geometry), predicted)
            sums = e_score_sums(logits, predicted, targets.score, geometry, targets.mask)
            results.append(_TestResult(scene.name, scene.labels, detections, sums))
        return results

    def score(self, results: Sequence[_TestResult]) -> dict[str, float]:
        """Compute ICDAR's metrics and the E-Score over all the validation images.

        E-Score is the paper's stand-in for F1, from the network's maps before any box is decoded.
        Higher is better.
        """
        labels = [result.labels for result in results]
        detections = [result.detections for result in results]
        sums = [result.e_score_sums for result in results]
        metrics = score_icdar(labels, detections, self.splits.protocol)
        totals = EScoreSums(*(sum(parts) for parts in zip(*sums, strict=True)))
        metrics["e_score"] = totals.total()
        return {name: metrics[name] for name in ("f1", "precision", "recall", "ap", "e_score")}

    def illustrate(self, model: nn.Module) -> Review:
        """Return the report's sections on the trained model: its mistakes on the validation images.

        If some images were held out of training, add the detection thresholds that score best on those.
        """
        splits = self.splits
        outcomes = [
            Outcome(result.name, result.labels, result.detections, partial(self._test_image, index))
            for index, result in enumerate(self.test_results)
        ]
        mistakes = review(outcomes, splits.protocol)
        if not splits.held_out:
            return mistakes
        best = find_best_thresholds(Detector(model, self.recipe), splits.held_out, splits.protocol)
        logger.info(describe_thresholds(best))
        sections = [*mistakes.sections, Section("Thresholds", describe_thresholds(best))]
        return Review(sections, mistakes.results, {"best_thresholds": best})

    def _geometry_to_predict(self, whole_boxes: Tensor, predicted: Tensor) -> Tensor:
        """Return the N×5×H×W geometry that the model should give, from that of the words' whole boxes."""
        reach = self.recipe.model.reach
        if not reach:
            return whole_boxes
        return nearest_equivalent(limit_reach(whole_boxes, reach), predicted.detach())

    def _crops_in_a_test_image(self) -> int:
        """Return about how many training crops have as many pixels as a test image at all of its scales."""
        recipe = self.recipe
        size = Size.of(self._test_image(0))
        sides = sides_to_detect_at(size, recipe)
        pixels = sum(side**2 for side in sides) * min(size) / max(size)
        return math.ceil(pixels / recipe.augment.size**2)

    def _test_image(self, index: int) -> np.ndarray:
        """Read the validation image at this index."""
        return self.splits.test[index].image

    def _training_sample(self, scene: Scene) -> Sample:
        """Convert an image and its labels to a `Sample`, shrunk if it exceeds `data.longest_side`."""
        sample = Sample(scene.image, scene.labels.quads, scene.labels.ignore)
        return limit_longest_side(sample, self.recipe.data.longest_side)

    def _encode_targets(self, samples: Sequence[Sample]) -> Targets:
        """Return EAST's score, geometry and mask maps for the words of samples that have one size."""
        quads = [sample.polygons for sample in samples]
        ignore = [sample.ignore for sample in samples]
        return encode_batch(quads, ignore, samples[0].size, self.recipe.data.smallest_text)


def _with_crops_to_suit(recipe: TextRecipe) -> TextRecipe:
    """Return the recipe, with crops at the scales that it detects at, and as long as its cells can see."""
    recipe = recipe.changed({"augment.scales": recipe.detect.scales})
    if not recipe.model.reach:
        return recipe
    options = recipe.augment.options
    crop_options = options.get(CROP, {})
    if crop_options.get("part", AUTO) == AUTO:
        options = options | {CROP: crop_options | {"part": 2 * recipe.model.reach}}
    return recipe.changed({"augment.options": options}).with_auto_values({"augment.trim": True})
