"""Face recognition as the training loop sees it."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from nose_core.base.files import File
from nose_core.data.labelled import fingerprint
from nose_core.ops.apply import apply_transforms
from nose_core.ops.op import Transform
from nose_core.recipe.pool import build_pool
from nose_core.task.labelled_job import LabelledJob

from .augmenters.stored import generator_file
from .curves import draw_roc
from .data.aligned import read_aligned
from .data.splits import Splits
from .recipe import FACE, FaceRecipe, own_generators
from .recogniser import FaceNetwork, Recogniser
from .verification import score_verification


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
        self._starts = np.cumsum([0, *(len(pairs.images) for pairs in self.tests.values())])
        self.test_size = int(self._starts[-1])
        self._last_tested: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self._try_face_ops()
        for path in own_generators(recipe.augment.options).values():
            digest += hashlib.sha256(File(generator_file(path)).read()).hexdigest()
        self.fingerprint = fingerprint(digest, splits.train)

    def _try_face_ops(self) -> None:
        """So that bad weights stop a run, and their terms are stated, before it starts."""
        settings = self.recipe.augment
        for op in build_pool(settings):
            if op.category == FACE and any(stage.draws(op.name, FACE) for stage in self.recipe.stages):
                apply_transforms(self.sample(0), [Transform(op, 1, 1, seed=0)], settings.resample)

    def build_model(self, fresh: bool) -> nn.Module:
        return FaceNetwork(self.recipe)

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
        for (name, pairs), embeddings in zip(
            self.tests.items(), np.split(np.stack(results), self._starts[1:-1]), strict=True
        ):
            self._last_tested[name] = pairs.distances(embeddings), pairs.same
            figures = score_verification(*self._last_tested[name])
            metrics |= {name: figures["accuracy"], f"{name}_tar_at_far": figures["tar_at_far"]}
        return metrics

    def illustrate(self, model: nn.Module) -> tuple[str, np.ndarray]:
        if not self._last_tested:  # the run was resumed after its last test
            self.score(self.test_everything(model))
        caption = "ROC curves over all pairs. The dashed line is a false accept rate of 0.001."
        return caption, draw_roc(self._last_tested)
