"""The settings of classification. Those whose default is None come from the data: see `defaults.py`."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat

from nose_core.data.images import Reader
from nose_core.data.settings import ImageSettings
from nose_core.ops.op import PAPER_OPS
from nose_core.plan.findings import SYMMETRIES
from nose_core.plan.schedule import Budget, Stage
from nose_core.recipe import LabelledAugmentSettings, ModelSettings, Recipe, TrainSettings
from nose_core.recipe.tables import Fit
from nose_core.settings import AUTO

from .auto import auto_stages
from .schedules import named_schedules

SMALL = 64  # images up to this side are treated as CIFAR is, and larger ones as photographs
IMAGENET_CLASSES = 1000
PublicSet = Literal["cifar10", "reduced-cifar10", "cifar100", "svhn", "imagenet"]
_Title = Annotated[str, Field(coerce_numbers_to_str=True)]  # without a header, its place from 1


def side_of(size: Sequence[int], fit: Fit | None) -> float:
    """What is held against `SMALL`. A whole image goes by its area, so that a thin strip is small too."""
    return max(size) if fit == "crop" else math.sqrt(math.prod(size))


class ClassAugment(LabelledAugmentSettings):
    symmetries = SYMMETRIES
    probed_ops = ("crop", *(name for name in PAPER_OPS if name != "invert"))

    ops: tuple[str, ...] = ("crop", "flip", *PAPER_OPS, "augmix", "mean_cutout", "mixup", "cutmix")
    # These three shape the named schedules.
    shares: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (85, 10, 5)
    cutout: bool = True
    autoaugment: Literal["cifar10", "svhn", "imagenet"] | None = None

    def named_schedules(self) -> dict[str, tuple[Stage, ...]]:
        searched_on = self.autoaugment or (
            "imagenet" if self.size and side_of(self.size, self.fit) > SMALL else "cifar10"
        )
        return super().named_schedules() | named_schedules(self.shares, self.cutout, searched_on)

    def auto_schedule(self, budget: Budget) -> tuple[Stage, ...]:
        """With no length to suit, the paper's."""
        return auto_stages(budget) if math.isfinite(budget.epochs) else self.named_schedules()["nose"]


class ClassModel(ModelSettings):
    name: str = AUTO


class ClassTrain(TrainSettings):
    epochs: int | None = Field(default=None, ge=1)  # type: ignore[assignment]
    batch_size: int | None = Field(default=None, ge=2)  # type: ignore[assignment]
    learning_rate: float | None = Field(default=None, gt=0)  # type: ignore[assignment]
    balance: bool | None = None  # train as if the classes were equally common


class DataSettings(ImageSettings):
    name: PublicSet | None = None  # what to train on without --data
    classes: tuple[str, ...] | None = None  # in the order of their numbers
    per_class: int = Field(default=0, ge=0)  # train on at most this many of each; 0 is all
    hold_out: float = Field(default=0.1, gt=0, lt=1)  # share tested on, where there is no test split
    upright: bool = True  # apply EXIF rotations
    shorter_side: int | None = Field(
        default=None, ge=0
    )  # a photograph is halved while it keeps this; 0 is never
    # Of a CSV file. Unless given, they are found by their names; "" is for none.
    file_column: _Title | None = None
    label_column: _Title | None = None
    split_column: _Title | None = None
    group_column: _Title | None = None
    labels_as_written: bool | None = None  # each distinct text in the label column is a class, even #N/A

    @property
    def takes_labels_as_written(self) -> bool:
        return bool(self.labels_as_written) or self.legacy

    def reader(self) -> Reader:
        return Reader(self.upright, self.for_pixels(), self.shorter_side or 0)


class ClassRecipe(Recipe):
    model: ClassModel = ClassModel()
    train: ClassTrain = ClassTrain()
    augment: ClassAugment = ClassAugment()
    data: DataSettings = DataSettings()

    def changed(self, overrides: Mapping[str, Any]) -> Self:
        """With a larger size, as when a run is extended at one, photographs are kept larger in proportion."""
        new, side = super().changed(overrides), self.data.shorter_side
        if side and self.augment.size and new.augment.size and overrides.get("data.shorter_side") is None:
            growth = max(new.augment.size) / max(self.augment.size)
            return new.changed({"data.shorter_side": math.ceil(side * growth)}) if growth > 1 else new
        return new
