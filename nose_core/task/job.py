"""`Job`: one task on one dataset, as the training loop sees it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ..base.console import logger
from .review import Review

if TYPE_CHECKING:
    import numpy as np
    import torch
    from torch import Tensor, nn

    from ..augment import Augment
    from ..base.sample import Sample
    from ..data.left_out import LeftOut
    from ..data.record import TrainingRecord
    from ..plan import Plans
    from ..plan.findings import Findings
    from ..recipe import Recipe

TestResult = Any  # what a job keeps of one validation sample; only the job looks inside it


class Order(NamedTuple):
    """One training batch, before it is loaded."""

    epoch: int
    step: int  # within the epoch
    samples: list[int]  # indices, which count on past `train_size` where an epoch repeats the dataset
    plans: Plans


class Job(ABC):
    """One task on one dataset, as the training loop sees it. It is pickled to worker processes.

    Attributes:
        recipe: The recipe that it was opened with, with any "auto" settings filled in from the data.
        description: What the data is, for the terminal and the report.
        fingerprint: A text that changes with the data, so that a run never resumes on other data.
        train_size: The number of training images.
        test_size: The number of validation samples, which `test` and `score` are for.
        test_batch_size: How many of those `test` is given at once.
        test_passes: The work of testing each of those, in forward passes of one training image.
        tests_concurrently: Whether several threads may call `test` at once, to keep a GPU busy.
        tests_in_mixed_precision: Whether `test` may run under autocast on a GPU, before the last epoch.
        test_results: What `test` gave for the trained model, in order. The run sets it for `illustrate`.
        trained_on: A record of the training images, so that no later metric counts them.
        left_out: The files that opening the data skipped.
        findings: What `auto` found in the data, in words.
        classes: A name for each row of the tensors that `head` lists.
    """

    recipe: Recipe
    description: str
    fingerprint: str
    train_size: int
    test_size: int
    test_batch_size: int = 1
    test_passes: int = 1
    tests_concurrently: bool = False
    tests_in_mixed_precision: bool = False
    test_results: Sequence[TestResult] = ()
    trained_on: TrainingRecord | None = None
    left_out: Sequence[LeftOut] = ()
    findings: Sequence[str] = ()
    classes: Sequence[str] = ()

    @abstractmethod
    def sample(self, index: int) -> Sample:
        """Return a training image, before augmentation."""

    def caption(self, index: int) -> str:
        """Return the text that a preview writes under this training image. By default, none."""
        return ""

    def changed(self, overrides: Mapping[str, object]) -> Self:
        """Return a copy on the same data, with new values for settings such as {"train.epochs": 10}."""
        job = copy(self)
        job.recipe = self.recipe.changed(overrides)
        return job

    def look(self) -> Findings | None:
        """Analyse the training set for the `auto` schedule, and return which flips and magnitudes it allows.

        Return None if the schedule needs no such analysis. That is the default.
        """
        return None

    def keeping_to(self, findings: Findings | None) -> Self:
        """Return a copy of the job in which the `auto` schedule is replaced by stages that suit the data.

        Args:
            findings: The flips and magnitudes that the data allows, from `look`. With None, the
                schedule stays as it is.
        """
        if not findings:
            return self
        recipe = self.recipe
        stages = recipe.augment.stages(
            recipe.train.epochs, pretrained=recipe.model.pretrained, findings=findings
        )
        job = self.changed({"augment.schedule": stages})
        job.recipe = job.recipe.with_inferred_keys(["augment.schedule"])
        job.findings = findings.lines
        logger.info("\n".join(findings.lines))
        return job

    def keep_on(self, device: torch.device) -> bool:
        """Move the training images to the device until `release_device`, if it can augment them quickly.

        Returns:
            True if they are there, in which case the run starts no loader workers. By default, False.
        """
        return False

    def release_device(self) -> None:  # noqa: B027
        """Free what `keep_on` moved to the device."""

    @abstractmethod
    def batch(self, indices: Sequence[int], plans: Plans, augment: Augment) -> dict[str, Tensor]:
        """Load and augment a batch. A `Loader` calls this, perhaps in a worker.

        Args:
            indices: The training images to load.
            plans: The augmentations that were drawn for each image. The method must use no other
                randomness, or runs will not resume exactly.
            augment: What applies them, with `each`, `apply` or `apply_batch`.

        Returns:
            Tensors by name, which are moved to the device and passed to `on_device`.
        """

    def on_device(self, batch: dict[str, Tensor], order: Order, augment: Augment) -> dict[str, Tensor]:
        """Finish a batch in the training process, and return what `losses` takes. By default it is unchanged.

        Args:
            batch: The tensors that the method `batch` returned, now on the training device.
            order: The batch's epoch, step and sample indices, and its plans: the augmentations that were
                drawn for each image. A job may apply them here, instead of in `batch`.
            augment: What applies the plans.
        """
        return batch

    @abstractmethod
    def build_model(self, *, fresh: bool) -> nn.Module:
        """Build the network.

        Args:
            fresh: True if training starts from this network's own weights. If False, stored weights will
                replace them, so do not download pretrained ones.
        """

    def head(self, model: nn.Module) -> list[str]:
        """Return the state-dict keys of the tensors that have a row for each class, as a classifier's do.

        `--from` matches those rows to the earlier network's by the names of their classes.
        """
        return []

    def introduce(self, model: nn.Module, classes: Sequence[int]) -> None:  # noqa: B027
        """Initialise the head for classes that the weights of `--from` lack. By default they stay random.

        Args:
            model: The network, with those weights loaded, in eval mode and on the training device.
            classes: The indices of the new classes.
        """

    def parameter_count(self, model: nn.Module) -> int:
        """Count the parameters of the network that is used after training."""
        return sum(parameter.numel() for parameter in model.parameters())

    @abstractmethod
    def losses(self, model: nn.Module, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """Run the model on a batch, and return the scalar loss terms by name. Their sum is minimised."""

    @abstractmethod
    def test(self, model: nn.Module, indices: Sequence[int]) -> list[TestResult]:
        """Run the model on these validation samples, and return a small, picklable result for each.

        A result is whatever `score` needs to compute the metrics, such as a predicted class.
        """

    def test_everything(self, model: nn.Module) -> list[TestResult]:
        """Return the results of the whole validation set, in order."""
        indices = range(self.test_size)
        results = []
        for start in range(0, self.test_size, self.test_batch_size):
            results += self.test(model, indices[start : start + self.test_batch_size])
        return results

    @abstractmethod
    def score(self, results: Sequence[TestResult]) -> dict[str, float]:
        """Return the metrics by name, given what `test` returned for every validation sample, in order."""

    @abstractmethod
    def illustrate(self, model: nn.Module) -> Review | tuple[str, np.ndarray]:
        """Return what the report shows of the trained model's work, which may draw on `test_results`.

        That is a caption and an RGB picture, or a `Review` with tables, galleries and a spreadsheet.
        """

    def after_epoch(self, model: nn.Module, epoch: int, folder: Path) -> None:  # noqa: B027
        """Write any files of the job's own into the run folder, after each epoch. By default there are none.

        `epoch` counts from 0. A resumed run may repeat the call for an epoch.
        """
