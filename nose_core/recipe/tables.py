"""A recipe, and its `[model]` and `[train]` tables. Tasks subclass them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Literal, Self

import tomli_w
from pydantic import Field

from ..base.errors import NoseError
from ..plan.schedule import Stage
from ..settings import AUTO, Settings, Table
from .augment_table import AugmentSettings, drop_duplicates
from .inferred import flatten_sections, with_checksums

_OpenFraction = Annotated[float, Field(gt=0, lt=1)]
_OVERRIDES_SOURCE = "the options given"  # which error messages name in place of a file


class ModelSettings(Settings):
    """A recipe's `[model]` table.

    Attributes:
        name: The network.
        pretrained: Whether to start from published weights. With "auto", they are used if they exist.
    """

    name: str
    pretrained: bool | None = None


class TrainSettings(Settings):
    """A recipe's `[train]` table.

    Attributes:
        epochs: The length of the run.
        min_epoch_size: The fewest samples in an epoch. A smaller dataset is repeated, and augmented afresh
            each time.
        batch_size: The most images in a step, over all processes. An epoch is cut into nearly equal batches,
            with at least two images for each process, and no image is dropped.
        optimizer: "adamw", or "sgd" with Nesterov momentum.
        learning_rate: The peak learning rate. It falls to 0 along one cosine, across all stages.
        betas: AdamW's betas. SGD takes the first as its momentum.
        weight_decay: The weight decay, which is not applied to norms and biases.
        warmup: The share of the run over which the learning rate rises to its peak.
        drops: The shares of the run at which the learning rate falls tenfold, in place of the cosine.
        clip_norm: The largest norm of the gradient, or 0 for no clipping.
        test_every: The number of epochs between validations, counted back from the last. "auto" holds them to
            about a tenth of the run's time.
        precision: "auto" trains in 16 bits on CUDA. "mixed" also does so on a CPU that has bfloat16 in
            hardware. The others are "float32", "bfloat16" and "float16".
    """

    epochs: int = Field(default=200, ge=1)
    min_epoch_size: int = Field(default=0, ge=0, le=10**8)
    batch_size: int = Field(default=24, ge=2)
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: float = Field(default=1e-3, gt=0)
    betas: tuple[_OpenFraction, _OpenFraction] = (0.9, 0.999)
    weight_decay: float = Field(default=0, ge=0)
    warmup: float = Field(default=0, ge=0, lt=1)
    drops: tuple[_OpenFraction, ...] = ()
    clip_norm: float = Field(default=0, ge=0)
    test_every: int | None = Field(default=None, ge=1)
    precision: Literal["auto", "mixed", "float32", "bfloat16", "float16"] = "auto"


class Recipe(Settings):
    """Every setting of a run. A task's subclass adds its own tables and defaults.

    A recipe is frozen, so its methods return changed copies. They name a setting by its dotted key, such as
    "train.epochs".

    Attributes:
        task: The name of the task.
        seed: The seed of every random draw.
        model: The `[model]` table.
        train: The `[train]` table.
        augment: The `[augment]` table.
        inferred: The dotted keys whose values a run chose for its own data.
        library: The `[library]` table, which `Augment.save` writes, and which only `Augment` reads.

    Examples:
        >>> from nose_core.recipe import load_recipe
        >>> recipe = load_recipe("cifar10").changed({"train.epochs": 30})
        >>> recipe.train.epochs
        30
    """

    task: str
    seed: int = Field(default=0, ge=0, lt=2**63)
    model: ModelSettings
    train: TrainSettings = TrainSettings()
    augment: AugmentSettings
    inferred: tuple[str, ...] = ()
    library: Table = Field(default_factory=dict)

    def table(self) -> Table:
        """Convert the recipe to plain data, which has a `[library]` table only if that holds anything."""
        table = super().table()
        if not self.library:
            del table["library"]
        return table

    @property
    def stages(self) -> tuple[Stage, ...]:
        """The stages of the augmentation schedule, for this run's length and any pretrained weights."""
        return self.augment.stages(self.train.epochs, pretrained=self.model.pretrained)

    def changed(self, overrides: Mapping[str, object]) -> Self:
        """Return a validated copy of these settings, with some values replaced.

        Args:
            overrides: The new values, by dotted key. A value of None changes nothing.

        Returns:
            The copy, in which the changed keys no longer count as inferred.

        Raises:
            NoseError: If a key is unknown, or a value is wrong.
        """
        table = self.table()
        for key, value in overrides.items():
            if value is None:
                continue
            table["inferred"] = [other for other in table["inferred"] if other != key]
            _set_dotted_key(table, key, value)
        return self.checked(table, _OVERRIDES_SOURCE)

    def with_ops(self, extra: Sequence[str], excluded: Sequence[str] = ()) -> Self:
        """Return a copy of these settings with more augmentation ops added or left out.

        Args:
            extra: Names to add to `augment.extra_ops`. The recipe no longer excludes these.
            excluded: Names to add to `augment.exclude_ops`.

        Returns:
            The copy.

        Raises:
            NoseError: If an argument is not a list of names.
        """
        asked = AugmentSettings.checked({"extra_ops": extra, "exclude_ops": excluded}, _OVERRIDES_SOURCE)
        still_excluded = [name for name in self.augment.exclude_ops if name not in asked.extra_ops]
        extra_ops = drop_duplicates([*self.augment.extra_ops, *asked.extra_ops])
        exclude_ops = drop_duplicates([*still_excluded, *asked.exclude_ops])
        return self.changed({"augment.extra_ops": extra_ops, "augment.exclude_ops": exclude_ops})

    def with_auto_values(self, choices: Mapping[str, object]) -> Self:
        """Return a copy with values for the settings that are still "auto".

        Args:
            choices: Values by dotted key. A key that the recipe lacks, or has a value for, is ignored.

        Returns:
            The copy.

        Raises:
            NoseError: If a value is wrong.
        """
        auto_keys = self.auto_keys()
        return self.changed({key: value for key, value in choices.items() if key in auto_keys})

    def auto_keys(self) -> list[str]:
        """Return the dotted keys, such as "augment.size", of the settings still left as "auto" to fill in."""
        return [key for key, value in flatten_sections(self.table()).items() if value == AUTO]

    def with_inferred_keys(self, keys: Collection[str]) -> Self:
        """Return a copy that marks these settings as chosen by a run from its data, and not by the user.

        Args:
            keys: Dotted keys, such as "augment.size", to add to `inferred`.

        Returns:
            The copy. A setting that is still "auto" is not marked.
        """
        inferred = {*self.inferred, *keys} - set(self.auto_keys())
        return self.model_copy(update={"inferred": tuple(sorted(inferred))})

    def with_inferred_reset(self, among: Collection[str] | None = None) -> Self:
        """Set back to "auto" the settings that a run chose from its data, so that they are chosen afresh.

        Args:
            among: The dotted keys to consider. By default, all of them.

        Returns:
            A copy, or the recipe itself if there is nothing to set back.
        """
        keys = [key for key in self.inferred if among is None or key in among]
        if not keys:
            return self
        return self.changed(dict.fromkeys(keys, AUTO))

    def toml(self) -> str:
        """Return the text of a TOML file that `load_recipe` reads back as this recipe."""
        return tomli_w.dumps(with_checksums(self.table()))


def _set_dotted_key(table: Table, key: str, value: object) -> None:
    """Set a key such as "train.epochs" in nested tables, creating any that are missing."""
    *sections, name = key.split(".")
    for section in sections:
        table = table.setdefault(section, {})
        if not isinstance(table, dict):
            raise NoseError(f"{_OVERRIDES_SOURCE}: {key}: {section} is no table, so give its whole value")
    table[name] = value
