"""`Job`: one task on one data set, as the training loop sees it."""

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

    from ..base.sample import Sample
    from ..data.left_out import LeftOut
    from ..data.record import TrainingRecord
    from ..pipeline.augment import Augment
    from ..plan import Plans
    from ..plan.findings import Findings
    from ..recipe import Recipe


class Order(NamedTuple):
    """One training batch, before it is loaded. It is all that a worker is told, so workers hold no state."""

    epoch: int
    step: int  # within the epoch
    samples: list[int]  # indices, which count on past `train_size` where an epoch repeats the data
    plans: Plans


class Job(ABC):
    """One task on one data set, as the training loop sees it. It is pickled to worker processes."""

    recipe: Recipe  # the one it was opened with, and in it whatever that left to the data
    description: str  # what the data is, for the terminal and the report
    fingerprint: str  # changes with the data, so that a run never resumes on other data
    train_size: int
    trained_on: TrainingRecord | None = None  # so that no later metric counts its training images
    left_out: Sequence[LeftOut] = ()  # the files that opening the data passed over
    test_size: int  # of the validation set, which `test` and `score` are for
    test_batch_size: int = 1
    test_passes: int = 1  # through the network, for each test sample
    test_results: Sequence[Any] = ()  # what `test` gave for the trained model, in order
    findings: Sequence[str] = ()  # what `auto` found in the data, in words
    classes: Sequence[str] = ()  # one for each row of the tensors that `head` names

    @abstractmethod
    def sample(self, index: int) -> Sample:
        """A training image, before augmentation."""

    def caption(self, index: int) -> str:
        """What a preview writes under that image."""
        return ""

    def changed(self, overrides: Mapping[str, Any]) -> Self:
        """A copy on the same data, whose recipe has these dotted keys changed."""
        job = copy(self)
        job.recipe = self.recipe.changed(overrides)
        return job

    def look(self) -> Findings | None:
        """What the training set allows, if the recipe's schedule depends on that."""
        return None

    def keeping_to(self, findings: Findings | None) -> Self:
        """A copy whose recipe has the stages that suit the data, in place of `auto`."""
        if not findings:
            return self
        recipe = self.recipe
        stages = recipe.augment.stages(recipe.train.epochs, recipe.model.pretrained, findings)
        job = self.changed({"augment.schedule": stages})
        job.recipe = job.recipe.marking_inferred(["augment.schedule"])
        job.findings = findings.lines
        logger.info("\n".join(findings.lines))
        return job

    def keep_on(self, device: torch.device) -> bool:
        """Move the data to the device for the whole run, if it is small. Then no workers are started."""
        return False

    @abstractmethod
    def batch(self, indices: Sequence[int], plans: Plans, augment: Augment) -> dict[str, Tensor]:
        """Load and augment a batch, perhaps in a worker. It must use no randomness beyond the plans."""

    def on_device(self, batch: dict[str, Tensor], order: Order, augment: Augment) -> dict[str, Tensor]:
        """Finish a batch in the training process. It may apply `order.plans` here, on the device."""
        return batch

    @abstractmethod
    def build_model(self, fresh: bool) -> nn.Module:
        """Unless `fresh`, stored weights will replace the initial ones, so none need be downloaded."""

    def head(self, model: nn.Module) -> list[str]:
        """The names of the tensors with a row for each class, so that `--from` can match those by name."""
        return []

    def introduce(self, model: nn.Module, classes: Sequence[int]) -> None:  # noqa: B027
        """After `--from`, give the classes that are new to those weights a better start than a fresh one."""

    def parameter_count(self, model: nn.Module) -> int:
        """Of the network that is used afterwards."""
        return sum(parameter.numel() for parameter in model.parameters())

    @abstractmethod
    def losses(self, model: nn.Module, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """The terms whose sum is minimised."""

    @abstractmethod
    def test(self, model: nn.Module, indices: Sequence[int]) -> list[Any]:
        """A small, picklable result for each of these test samples."""

    def test_everything(self, model: nn.Module) -> list[Any]:
        indices, size = range(self.test_size), self.test_batch_size
        batches = (self.test(model, indices[start : start + size]) for start in indices[::size])
        return [result for batch in batches for result in batch]

    @abstractmethod
    def score(self, results: Sequence[Any]) -> dict[str, float]:
        """The metrics, from every test sample's result in order."""

    @abstractmethod
    def illustrate(self, model: nn.Module) -> Review | tuple[str, np.ndarray]:
        """Return what the report shows of the trained model's work, for which `test_results` is set.

        That is a caption and an RGB picture, or a `Review` with tables, galleries and a spreadsheet.
        """

    def after_epoch(self, model: nn.Module, epoch: int, folder: Path) -> None:  # noqa: B027
        """A callback, to write the job's own files into the run folder. A resumed run may repeat it."""
