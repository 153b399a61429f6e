"""Text detection as the training loop sees it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nose_core import Augment, NoseError, Sample
from nose_core.base.sample import Size
from nose_core.drawing import Tile, sheet
from nose_core.plan import Plan
from nose_core.task import Job

from .data.scenes import Scene
from .data.splits import Splits
from .detector import Detector, at_working_size, network_for
from .east.escore import EScoreSums, e_score_sums
from .east.losses import east_losses
from .east.targets import Targets, encode_batch
from .icdar import Detections, Labels, score_icdar
from .recipe import TextRecipe


class _Tested(NamedTuple):
    labels: Labels
    detections: Detections
    sums: EScoreSums


class TextJob(Job):
    recipe: TextRecipe

    def __init__(self, recipe: TextRecipe, splits: Splits) -> None:
        self.recipe, self.splits = recipe.filled(splits.chosen), splits
        self.description, self.fingerprint = splits.description, splits.fingerprint
        self.train_keys = splits.train_keys
        self.train_size, self.test_size = len(splits.train), len(splits.test)

    def sample(self, index: int) -> Sample:
        return self._working(self.splits.train[index])

    def batch(self, indices: Sequence[int], plans: Sequence[Plan], augment: Augment) -> dict[str, Tensor]:
        samples = []
        for scene, plan in zip(self.splits.train.each(indices), plans, strict=True):
            try:
                samples.append(augment.apply(self._working(scene), plan))
            except NoseError as error:
                raise NoseError(f"{scene.name} ({plan}): {error}") from error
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
        logits, predicted = model(batch["images"])
        return east_losses(logits, predicted, batch["score"], batch["geometry"], batch["mask"])

    def test(self, model: nn.Module, indices: Sequence[int]) -> list[_Tested]:
        detector, results = Detector(model, self.recipe), []
        for index in indices:
            scene = self.splits.test[index]
            sample = self._working(scene)
            logits, predicted = detector.maps(sample.image)
            score, geometry, mask = self._targets([sample])
            detections = detector.boxes(logits, predicted, np.divide(Size.of(scene.image), sample.size))
            sums = e_score_sums(logits, predicted, score, geometry, mask)
            results.append(_Tested(scene.labels, detections, sums))
        return results

    def score(self, results: Sequence[_Tested]) -> dict[str, float]:
        labels, detections, sums = zip(*results, strict=True)
        figures = score_icdar(labels, detections, self.splits.protocol)
        pooled = EScoreSums(*map(sum, zip(*sums, strict=True)))
        figures["e_score"] = pooled.total()
        return {name: figures[name] for name in ("f1", "precision", "recall", "ap", "e_score")}

    def illustrate(self, model: nn.Module) -> tuple[str, np.ndarray]:
        detector = Detector(model, self.recipe)
        rows = []
        for index in range(min(4, self.test_size)):
            name, image, labels = self.splits.test[index]
            truth = Tile(Sample.of(image, labels.polygons(), labels.ignore), ["labelled (grey: don't-care)"])
            rows.append((name, [truth, Tile(Sample.of(image, detector(image).quads), ["detected"])]))
        return "The first test images: their labels, and what the model detects.", sheet(rows, tile_size=590)

    def _working(self, scene: Scene) -> Sample:
        sample = Sample(scene.image, scene.labels.quads, scene.labels.ignore)
        return at_working_size(sample, self.recipe.data.longest_side)

    def _targets(self, samples: Sequence[Sample]) -> Targets:
        quads, ignore = [sample.polygons for sample in samples], [sample.ignore for sample in samples]
        return encode_batch(quads, ignore, samples[0].size, self.recipe.data.smallest_text)
