"""Classification as the training loop sees it."""

from collections.abc import Sequence
from copy import copy
from typing import Self

from torch import Tensor, nn
from torch.nn import functional as F

from nose_core.base.devices import upload
from nose_core.data.labelled import fingerprint
from nose_core.plan.findings import Findings
from nose_core.task.labelled_job import LabelledJob
from nose_core.task.review import Review

from .classifier import Classifier, build_network, test_batch_size
from .data.splits import Splits
from .defaults import with_centre_crop, with_test_crop
from .frequencies import count_classes, is_unbalanced, log_prior
from .models import head_layers
from .recipe import ClassificationRecipe
from .review import build_review
from .scoring import Prediction, overall_metrics


class ClassificationJob(LabelledJob):
    """The model, loss and metrics for training a classifier on one dataset."""

    recipe: ClassificationRecipe
    tests_concurrently = True
    tests_in_mixed_precision = True

    def __init__(self, recipe: ClassificationRecipe, splits: Splits) -> None:
        """Set up training on these splits, with the settings in `recipe`.

        The fingerprint is a hash of the data, by which a resumed run notices a change.
        """
        super().__init__(splits.train)
        self.recipe = recipe
        self.description = splits.description
        self.fingerprint = fingerprint(splits.train.digest + splits.test.digest, splits.train, splits.test)
        self.test_split = splits.test
        self.test_size = len(splits.test)
        self.test_batch_size = test_batch_size(recipe)

        class_counts = count_classes(self.train)
        self._log_prior = log_prior(class_counts)
        if is_unbalanced(class_counts) and not recipe.data.legacy:
            fewest = min(count for count in class_counts if count)
            self.description += (
                f" Classes have from {fewest:,} to {max(class_counts):,} images, and predictions follow "
                "those frequencies unless you pass --balanced to eval or predict."
            )

    def look(self) -> Findings | None:
        """Analyse the training set for `auto`, and return which flips and magnitudes it allows."""
        job = copy(self)
        if self.recipe.model.pretrained:
            # The test crop is chosen later. With a centre crop `auto` has more ops, so those are tried too.
            job.recipe = with_centre_crop(self.recipe)
        return super(ClassificationJob, job).look()

    def keeping_to(self, findings: Findings | None) -> Self:
        """Return a copy of the job with its test crop chosen, and then the stages that depend on it."""
        job = copy(self)
        job.recipe = with_test_crop(self.recipe, findings)
        return super(ClassificationJob, job).keeping_to(findings)

    def build_model(self, *, fresh: bool) -> nn.Module:
        """Build the network. Unless `fresh`, stored weights will replace its own, so none are downloaded."""
        return build_network(self.recipe, pretrained=fresh and bool(self.recipe.model.pretrained))

    def head(self, model: nn.Module) -> list[str]:
        """Return the names of the tensors in the layers that give the logits."""
        layers = head_layers(model)
        prefixes = tuple(f"{name}." for name, module in model.named_modules() if module in layers)
        return [name for name in model.state_dict() if name.startswith(prefixes)]

    def losses(self, model: nn.Module, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return the cross-entropy, by name, for a batch of normalised "inputs" and soft "targets"."""
        logits = model(batch["inputs"])
        if self.recipe.train.balance:
            # As the class frequencies are added here, the network need not learn them.
            logits = logits + upload(self._log_prior, logits.device)
        return {"cross_entropy": F.cross_entropy(logits, batch["targets"])}

    def test(self, model: nn.Module, indices: Sequence[int]) -> list[Prediction]:
        """Classify the test images with these indices, and return a prediction for each."""
        return Classifier(model, self.recipe).evaluate_batch(self.test_split, indices)

    def score(self, results: Sequence[Prediction]) -> dict[str, float]:
        """Return the accuracy and the other metrics by name, given every test image's prediction in order."""
        return overall_metrics(self.test_split, results)

    def illustrate(self, model: nn.Module) -> Review:
        """Return the report's mistakes, per-class metrics and confusion matrix, from the last test."""
        return build_review(self.test_split, self.test_results)
