"""Classification as the training loop sees it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from nose_core.base.devices import upload
from nose_core.data.labelled import fingerprint
from nose_core.task.labelled_job import LabelledJob
from nose_core.task.review import Review

from .classifier import Classifier, network_for, test_batch_size
from .data.splits import Splits
from .models import head_layers
from .recipe import ClassRecipe
from .review import review
from .scoring import Verdict, metrics_of


class ClassJob(LabelledJob):
    recipe: ClassRecipe

    def __init__(self, recipe: ClassRecipe, splits: Splits) -> None:
        super().__init__(splits.train)
        self.recipe, self.held = recipe, splits.test
        self.description = splits.description
        self.fingerprint = fingerprint(splits.train.digest + splits.test.digest, splits.train, splits.test)
        self.test_size = len(splits.test)
        self.test_batch_size = test_batch_size(recipe)

        # Logit adjustment (Menon et al., 2021): with the classes' frequencies added for it in training, the
        # network need not learn them. A class with no images gets no help, or it would be predicted.
        counts = np.bincount(self.train.labels, minlength=len(self.classes))
        self._log_prior = torch.from_numpy(np.log(np.where(counts, counts / counts.max(), 1))).float()
        if recipe.train.balance:
            self.description += (
                f" Classes have from {counts[counts > 0].min():,} to {counts.max():,} images, so it trains "
                "for balanced accuracy, as if they were equally common (train.balance)."
            )

    def build_model(self, fresh: bool) -> nn.Module:
        return network_for(self.recipe, fresh and self.recipe.model.pretrained)

    def head(self, model: nn.Module) -> list[str]:
        layers = head_layers(model)
        prefixes = tuple(f"{name}." for name, module in model.named_modules() if module in layers)
        return [name for name in model.state_dict() if name.startswith(prefixes)]

    def losses(self, model: nn.Module, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        logits = model(batch["inputs"])
        if self.recipe.train.balance:
            logits = logits + upload(self._log_prior, logits.device)
        return {"cross_entropy": F.cross_entropy(logits, batch["targets"])}

    def test(self, model: nn.Module, indices: Sequence[int]) -> list[Verdict]:
        return Classifier(model, self.recipe).judge(self.held, indices)

    def score(self, results: Sequence[Verdict]) -> dict[str, float]:
        return metrics_of(self.held, results)

    def illustrate(self, model: nn.Module) -> Review:
        results = self.test_results
        return review(self.held, results)
