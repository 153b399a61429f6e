"""Classification as the training loop sees it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nose_core.data.labelled import fingerprint
from nose_core.task import Heatmap
from nose_core.task.labelled_job import LabelledJob

from .classifier import Classifier, network_for
from .confusion import confusion_matrix
from .data.splits import Splits
from .recipe import ClassRecipe

_PIXELS_IN_A_TEST_BATCH = 32 * 224 * 224


class _Tested(NamedTuple):
    predicted: int
    rank: int  # of the true class, from 0


class ClassJob(LabelledJob):
    recipe: ClassRecipe

    def __init__(self, recipe: ClassRecipe, splits: Splits) -> None:
        super().__init__(splits.train)
        self.recipe, self.held = recipe, splits.test
        self.description = splits.description
        self.fingerprint = fingerprint(splits.train.digest + splits.test.digest, splits.train, splits.test)
        self.test_size = len(splits.test)
        self.test_batch_size = int(
            np.clip(_PIXELS_IN_A_TEST_BATCH // np.prod(recipe.augment.size or 1), 1, 128)
        )

    def build_model(self, fresh: bool) -> nn.Module:
        return network_for(self.recipe, fresh and self.recipe.model.pretrained)

    def losses(self, model: nn.Module, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"cross_entropy": F.cross_entropy(model(batch["inputs"]), batch["targets"])}

    def test(self, model: nn.Module, indices: Sequence[int]) -> list[_Tested]:
        classifier = Classifier(model, self.recipe)
        if isinstance(self.held.images, np.ndarray):
            central = classifier.input.central(self.held.load(indices))
        else:
            with ThreadPoolExecutor(8) as threads:
                central = torch.cat(
                    [*threads.map(lambda index: classifier.central([self.held.image(index)]), indices)]
                )
        probabilities = classifier.of_central(central)
        order = np.argsort(-probabilities, axis=1, kind="stable")
        ranks = (order == self.held.labels[list(indices), None]).argmax(axis=1)
        return list(map(_Tested, order[:, 0].tolist(), ranks.tolist()))

    def score(self, results: Sequence[_Tested]) -> dict[str, float]:
        ranks = np.array([result.rank for result in results])
        top5 = {"top5": float(np.mean(ranks < 5))} if len(self.train.classes) > 5 else {}
        return {"accuracy": float(np.mean(ranks == 0))} | top5

    def illustrate(self, model: nn.Module) -> tuple[str, Heatmap]:
        results = self.test_everything(model)
        return confusion_matrix(
            self.held.labels, np.array([result.predicted for result in results]), self.held.classes
        )
