"""Text detection as the training loop sees it."""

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
from nose_core.task import Job
from nose_core.task.review import Review, Section

from .data.scenes import Scene
from .data.splits import Splits
from .detector import Detector, network_for
from .east.escore import EScoreSums, e_score_sums
from .east.losses import east_losses
from .east.targets import Targets, encode_batch
from .icdar import Detections, Labels, score_icdar
from .recipe import TextRecipe
from .review import Outcome, review
from .scales import at_working_size
from .thresholds import best_thresholds, in_words


class _Tested(NamedTuple):
    name: str
    labels: Labels
    detections: Detections
    sums: EScoreSums


class TextJob(Job):
    recipe: TextRecipe

    def __init__(self, recipe: TextRecipe, splits: Splits) -> None:
        recipe = recipe.filled(splits.chosen)
        self.recipe, self.splits = recipe.changed({"augment.scales": recipe.detect.scales}), splits
        self.description, self.fingerprint = splits.description, splits.fingerprint
        self.trained_on = splits.trained_on
        self.train_size, self.test_size = len(splits.train), len(splits.test)

    def sample(self, index: int) -> Sample:
        return self._working(self.splits.train[index])

    def batch(self, indices: Sequence[int], plans: Plans, augment: Augment) -> dict[str, Tensor]:
        scenes = list(self.splits.train.each(indices))
        samples = augment.each(list(map(self._working, scenes)), plans, [scene.name for scene in scenes])
        if len({sample.size for sample in samples}) > 1:
            raise NoseError("a batch needs images of one size; keep east_crop in augment.ops")
        targets = self._targets(samples)._asdict()
        return {
            "images": torch.from_numpy(np.stack([sample.image for sample in samples])).permute(0, 3, 1, 2),
            **{name: torch.from_numpy(maps) for name, maps in targets.items()},
        }

    def build_model(self, fresh: bool) -> nn.Module:
        return network_for(self.recipe, fresh and self.recipe.model.pretrained)

    def losses(self, model: nn.Module, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        targets = batch["score"], batch["geometry"], batch["mask"]
        logits, predicted = model(batch["images"])
        return east_losses(logits, predicted, *targets, balance=self.recipe.train.balance_words)

    def test(self, model: nn.Module, indices: Sequence[int]) -> list[_Tested]:
        detector, results = Detector(model, self.recipe), []
        for index in indices:
            scene = self.splits.test[index]
            pyramid = detector.pyramid(Sample(scene.image, scene.labels.quads, scene.labels.ignore))
            detections = detector.boxes(pyramid, Size.of(scene.image))
            sample, logits, predicted = pyramid[len(pyramid) // 2]
            sums = e_score_sums(logits, predicted, *self._targets([sample]))
            results.append(_Tested(scene.name, scene.labels, detections, sums))
        return results

    def score(self, results: Sequence[_Tested]) -> dict[str, float]:
        _, labels, detections, sums = zip(*results, strict=True)
        figures = score_icdar(labels, detections, self.splits.protocol)
        pooled = EScoreSums(*map(sum, zip(*sums, strict=True)))
        figures["e_score"] = pooled.total()
        return {name: figures[name] for name in ("f1", "precision", "recall", "ap", "e_score")}

    def illustrate(self, model: nn.Module) -> Review:
        results = self.test_results
        splits = self.splits
        outcomes = [
            Outcome(name, labels, detections, partial(self._test_image, index))
            for index, (name, labels, detections, _) in enumerate(results)
        ]
        found = review(outcomes, splits.protocol)
        if not splits.held_out:
            return found
        best = best_thresholds(Detector(model, self.recipe), splits.held_out, splits.protocol)
        logger.info(in_words(best))
        sections = [*found.sections, Section("Thresholds", in_words(best))]
        return Review(sections, found.results, {"best_thresholds": best})

    def _test_image(self, index: int) -> np.ndarray:
        return self.splits.test[index].image

    def _working(self, scene: Scene) -> Sample:
        sample = Sample(scene.image, scene.labels.quads, scene.labels.ignore)
        return at_working_size(sample, self.recipe.data.longest_side)

    def _targets(self, samples: Sequence[Sample]) -> Targets:
        quads, ignore = [sample.polygons for sample in samples], [sample.ignore for sample in samples]
        return encode_batch(quads, ignore, samples[0].size, self.recipe.data.smallest_text)
