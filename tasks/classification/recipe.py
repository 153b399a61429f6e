"""The settings of classification. Those whose default is None come from the data: see `defaults.py`."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat

from nose_core.data.images import Reader
from nose_core.data.settings import ImageSettings
from nose_core.ops.op import PAPER_OPS
from nose_core.plan.findings import SYMMETRIES
from nose_core.plan.schedule import Budget, Stage
from nose_core.recipe import LabelledAugmentSettings, ModelSettings, Recipe, TrainSettings
from nose_core.recipe.augment_table import Fit
from nose_core.settings import AUTO

from .auto import auto_stages, zoomed_auto_stage
from .schedules import named_schedules

SMALL_IMAGE_SIDE = 64  # Images up to this side are treated as CIFAR is, and larger ones as photographs.
IMAGENET_CLASSES = 1000

PublicDataset = Literal["cifar10", "reduced-cifar10", "cifar100", "svhn", "imagenet"]
# In a CSV file without a header, a column's title is its position, counted from 1.
_ColumnTitle = Annotated[str, Field(coerce_numbers_to_str=True)]


def nominal_side(size: Sequence[int], fit: Fit | None) -> float:
    """Return one side length for an image size, by which it counts as small (like CIFAR) or as a photograph.

    If images are cropped to this size (`fit` is "crop"), it is the longer side. If they are resized whole, it
    is the side of a square of the same area, so that a thin strip counts as small too.
    """
    if fit == "crop":
        return max(size)
    return math.sqrt(math.prod(size))


class ClassificationAugment(LabelledAugmentSettings):
    """The recipe's [augment] table.

    Attributes:
        shares: The relative lengths of the paper's three stages, in the named schedules.
        cutout: Whether the named schedules apply `mean_cutout`. `none`, `baseline`, `trivial-wide` and
            `cutout` do not depend on it.
        autoaugment: Whose policy the schedule `autoaugment` uses: "cifar10", "svhn" or "imagenet". "auto" is
            CIFAR-10's up to 64 px, and ImageNet's above that.
    """

    symmetries = SYMMETRIES
    probed_ops = ("crop", *(name for name in PAPER_OPS if name != "invert"))
    variants: ClassVar[Mapping[str, str]] = {"rotate": "wide_rotate"}

    ops: tuple[str, ...] = ("crop", "flip", *PAPER_OPS, "augmix", "mean_cutout", "mixup", "cutmix")
    test_crop: float | None = Field(default=None, gt=0, le=1)
    shares: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (85, 10, 5)
    cutout: bool = True
    autoaugment: Literal["cifar10", "svhn", "imagenet"] | None = None

    def named_schedules(self) -> dict[str, tuple[Stage, ...]]:
        """Return the augmentation schedules that `--augment` can name, each as its stages of training.

        They are those that every task has, and those of classification.
        """
        own = named_schedules(
            self.shares, cutout=self.cutout, autoaugment_dataset=self._autoaugment_dataset()
        )
        return super().named_schedules() | own

    def auto_schedule(self, budget: Budget) -> tuple[Stage, ...]:
        """Return stages of augmentation that suit the run's length, which `budget` gives in epochs.

        If that is unknown, and so infinite, they are the fixed stages of the schedule "nose".
        """
        if not math.isfinite(budget.epochs):
            return self.named_schedules()["nose"]
        if budget.pretrained and self.effective_test_crop < 1:
            return (zoomed_auto_stage(budget, self.probed_extra_ops()),)
        return auto_stages(budget)

    def probed_extra_ops(self) -> tuple[str, ...]:
        """Return the ops that `auto` adds when it fine-tunes for a centre crop. The data may limit them."""
        if self.effective_test_crop == 1:
            return ()
        return self.extra_ops_for_auto("wide_rotate")

    def _autoaugment_dataset(self) -> str:
        """Return the dataset whose AutoAugment policy to use. Unless it is set, the image size decides."""
        if self.autoaugment:
            return self.autoaugment
        if self.size and nominal_side(self.size, self.fit) > SMALL_IMAGE_SIDE:
            return "imagenet"
        return "cifar10"


class ClassificationModel(ModelSettings):
    """The recipe's [model] table."""

    name: str = AUTO


class ClassificationTrain(TrainSettings):
    """The recipe's [train] table, in which classification can leave more settings to the data.

    Attributes:
        balance: Whether to train with logit adjustment. "auto" does so if the classes are unbalanced.
    """

    epochs: int | None = Field(default=None, ge=1)  # type: ignore[assignment]
    batch_size: int | None = Field(default=None, ge=2)  # type: ignore[assignment]
    learning_rate: float | None = Field(default=None, gt=0)  # type: ignore[assignment]
    balance: bool | None = None


class DataSettings(ImageSettings):
    """The recipe's [data] table.

    Attributes:
        name: The public dataset to train on without `--data`: "cifar10", "reduced-cifar10", "cifar100",
            "svhn" or "imagenet".
        classes: The class names, in the order of their numbers.
        class_counts: The number of training images in each class, for `--balanced`. A run always counts them
            itself.
        per_class: The most training images to use from each class, or 0 for all.
        hold_out: The share of the images to hold out for validation, if the data has no such split.
        upright: Whether to apply EXIF rotations. `--stored` turns it off.
        shorter_side: A photograph is halved as it is read, for as long as its shorter side stays this long.
            "auto" is about twice `augment.size`, and 0 never shrinks it.
        file_column: The title of a CSV file's column of paths. "auto" recognises the usual titles.
        label_column: The title of its column of labels.
        split_column: The title of its column of splits, or "" for none.
        group_column: The title of its column of groups, such as patients, or "" for none.
        labels_as_written: Whether each distinct text in the label column is a class, even `#N/A` or `cat,
            dog`.
    """

    name: PublicDataset | None = None
    classes: tuple[str, ...] | None = None
    class_counts: tuple[NonNegativeInt, ...] | None = None
    per_class: int = Field(default=0, ge=0)
    hold_out: float = Field(default=0.1, gt=0, lt=1)
    upright: bool = True
    shorter_side: int | None = Field(default=None, ge=0)
    file_column: _ColumnTitle | None = None
    label_column: _ColumnTitle | None = None
    split_column: _ColumnTitle | None = None
    group_column: _ColumnTitle | None = None
    labels_as_written: bool | None = None

    @property
    def takes_labels_as_written(self) -> bool:
        """True if a CSV file's labels are taken literally, as they always were in runs of older formats."""
        return bool(self.labels_as_written) or self.legacy

    def reader(self) -> Reader:
        """Return the function that decodes an image file with these settings."""
        return Reader(upright=self.upright, settings=self.for_pixels(), shorter_side=self.shorter_side or 0)


class ClassificationRecipe(Recipe):
    """Every setting of a classification run."""

    model: ClassificationModel = ClassificationModel()
    train: ClassificationTrain = ClassificationTrain()
    augment: ClassificationAugment = ClassificationAugment()
    data: DataSettings = DataSettings()

    def changed(self, overrides: Mapping[str, object]) -> Self:
        """Return a copy of the settings with new values, given by dotted key such as "train.epochs".

        `data.shorter_side` limits how far photographs are shrunk as they are read. If the image size grows,
        as when a run is extended at a larger one, that limit grows in proportion, unless the overrides set
        it.
        """
        recipe = super().changed(overrides)
        shorter_side = self.data.shorter_side
        if not shorter_side or overrides.get("data.shorter_side") is not None:
            return recipe
        if not self.augment.size or not recipe.augment.size:
            return recipe
        growth = max(recipe.augment.size) / max(self.augment.size)
        if growth <= 1:
            return recipe
        return recipe.changed({"data.shorter_side": math.ceil(shorter_side * growth)})
