"""Face recognition as the training loop sees it."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from nose_core.base.console import track
from nose_core.base.errors import NoseError
from nose_core.base.files import File
from nose_core.data.labelled import fingerprint
from nose_core.ops.op import Transform
from nose_core.pipeline.samples import apply_transform
from nose_core.recipe.pool import build_pool
from nose_core.task.labelled_job import LabelledJob
from nose_core.task.review import Review

from .augmenters.stored import generator_file
from .data.aligned import read_aligned
from .data.pairs import Pairs
from .data.splits import Splits
from .recipe import FACE, FaceRecipe, own_generators
from .recogniser import FaceNetwork, Recogniser
from .review import review
from .verification import impostors_needed, score_verification, unit_length

_FACES_TO_PLACE_BY = 4


class FaceJob(LabelledJob):
    """Its test samples are the distinct images of all its verification sets, one set after another."""

    recipe: FaceRecipe
    test_batch_size, test_passes, soft_targets = 16, 2, False

    def __init__(self, recipe: FaceRecipe, splits: Splits) -> None:
        super().__init__(splits.train)
        self.recipe = recipe.changed(
            {"augment.num_classes": len(splits.train.classes), "data.range": splits.settings.range}
        )
        self.tests = splits.tests
        self.description, digest = splits.description, splits.digest
        if any((~pairs.same).sum() >= impostors_needed(recipe.data.far) for pairs in self.tests.values()):
            self.description += f" tar_at_far is at a false accept rate of {recipe.data.far:g}."
        self._starts = np.cumsum([0, *(len(pairs.images) for pairs in self.tests.values())])
        self.test_size = int(self._starts[-1])
        # A number stands for the same person only within one set.
        self.classes = [
            f"{name} of {self.train.digest[:12]}" if name.isdecimal() else name for name in self.classes
        ]
        self._try_face_ops()
        for path in own_generators(recipe.augment.options).values():
            digest += hashlib.sha256(File(generator_file(path)).read()).hexdigest()
        self.fingerprint = fingerprint(digest, splits.train)

    def _try_face_ops(self) -> None:
        """So that bad weights stop a run, and their terms are stated, before it starts."""
        settings = self.recipe.augment
        for op in build_pool(settings):
            if op.category == FACE and any(stage.draws(op.name, FACE) for stage in self.recipe.stages):
                apply_transform(self.sample(0), Transform(op, 1, 1, seed=0), settings.resample)

    def build_model(self, fresh: bool) -> nn.Module:
        if fresh and self.recipe.model.pretrained:
            raise NoseError(f"{self.recipe.model.name} has no weights to download; pass a file as --from")
        return FaceNetwork(self.recipe)

    def head(self, model: nn.Module) -> list[str]:
        return ["arcface.weight"]

    def introduce(self, model: Any, classes: Sequence[int]) -> None:
        """Each person starts where the network puts their faces. A random row would pull it apart."""
        weight, recogniser = model.arcface.weight, Recogniser(model.embedder)
        order, typical = np.argsort(self.train.labels, kind="stable"), weight.norm(dim=1).median()
        by_person = np.split(order, np.cumsum(np.bincount(self.train.labels)))
        for person in track(classes, "placing new people"):
            faces = [self.train.image(index) for index in by_person[person][:_FACES_TO_PLACE_BY]]
            centre = unit_length([unit_length(recogniser(faces)).sum(axis=0)])[0]
            weight[person] = typical * weight.new_tensor(centre)

    def parameter_count(self, model: Any) -> int:
        return super().parameter_count(model.embedder)

    def losses(self, model: nn.Module, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"arcface": F.cross_entropy(model(batch["inputs"], batch["targets"]), batch["targets"])}

    def test(self, model: Any, indices: Sequence[int]) -> list[np.ndarray]:
        sets, faces = list(self.tests.values()), []
        for index, number in zip(indices, np.searchsorted(self._starts, indices, "right") - 1, strict=True):
            faces.append(read_aligned(sets[number].images[index - self._starts[number]], self.recipe.data))
        return list(Recogniser(model.embedder).with_mirror(faces))

    def score(self, results: Sequence[np.ndarray]) -> dict[str, float]:
        metrics: dict[str, float] = {}
        for name, (pairs, distances) in self._with_distances(results).items():
            figures = score_verification(distances, pairs.same, self.recipe.data.far)
            metrics[name] = figures["accuracy"]
            if figures["tar_at_far"] is not None:
                metrics[f"{name}_tar_at_far"] = figures["tar_at_far"]
        return metrics

    def illustrate(self, model: nn.Module) -> Review:
        results = self.test_results
        return review(self._with_distances(results), self.recipe.data, self.recipe.data.far)

    def _with_distances(self, results: Sequence[np.ndarray]) -> dict[str, tuple[Pairs, np.ndarray]]:
        by_set = zip(self.tests.items(), np.split(np.stack(results), self._starts[1:-1]), strict=True)
        return {name: (pairs, pairs.distances(embeddings)) for (name, pairs), embeddings in by_set}
