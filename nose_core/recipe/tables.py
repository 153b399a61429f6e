"""The tables of a recipe, with their defaults and limits. Tasks subclass them."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, ClassVar, Literal, Self

import tomli_w
from pydantic import Field, TypeAdapter, field_validator, model_validator

from ..base.errors import NoseError, unknown_name_error
from ..ops.op import BASELINE, PAPER_OPS, Op
from ..ops.registry import find_known_ops
from ..plan.extra_ops import enable_op, find_undrawn
from ..plan.findings import MIRROR, SYMMETRIES, Findings
from ..plan.schedule import Budget, Stage
from ..primitives.primitive import Resample
from ..settings import AUTO, HeightWidth, MigratableSettings, PerChannel, PerChannelStd, Settings, Table
from .inferred import flatten_sections, with_checksums

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

Fit = Literal["whole", "crop", "pad", "patch"]

_OpenFraction = Annotated[float, Field(gt=0, lt=1)]
_STAGES: TypeAdapter[tuple[Stage, ...]] = TypeAdapter(tuple[Stage, ...])
_OVERRIDES_SOURCE = "the options given"  # which error messages name in place of a file


class AugmentSettings(MigratableSettings):
    """A recipe's `[augment]` table.

    Attributes:
        schedule: The name of a schedule, or a list of stages. "auto" suits the stages to the data and the
            run.
        ops: The baseline ops and the pool of random ops, in the order in which they act.
        extra_ops: Ops to add to `ops`, as `--add-op` and `--plugin` do.
        exclude_ops: Ops to leave out.
        resample: The interpolation of geometric ops: "nearest" or "bilinear".
        options: Each op's options, in a table `[augment.options.NAME]`.
    """

    # A task's subclass sets these, and a recipe cannot.
    targets: ClassVar[str] = "label"  # the kind of a target that comes without a key
    symmetries: ClassVar[tuple[str, ...]] = ()  # flips and turns that `auto` draws if the data allows them
    probed_ops: ClassVar[tuple[str, ...]] = ()  # ops that `auto` tries on the data, and may weaken
    # Maps an op's name to that of a variant which `auto` may draw. Excluding the op excludes its variant too.
    variants: ClassVar[Mapping[str, str]] = {}
    mixes_batches: ClassVar[bool] = False  # or else the task mixes one sample at a time

    schedule: tuple[Stage, ...] | str = AUTO
    ops: tuple[str, ...] = PAPER_OPS
    extra_ops: tuple[str, ...] = ()
    exclude_ops: tuple[str, ...] = ()
    resample: Resample = "nearest"
    options: dict[str, Table] = Field(default_factory=dict)

    migration_only = ("seed_bits",)
    seed_bits: int | None = Field(default=None, ge=1, le=64)  # of a batch op's seeds, in place of 31

    def named_schedules(self) -> dict[str, tuple[Stage, ...]]:
        """Return the augmentation schedules that a user can choose by name, apart from `auto`.

        A schedule is a series of stages, each a stretch of training with the ops that it draws. The only one
        here, "baseline", draws just the basic ops, such as the crop and the flip. Subclasses add more.
        """
        return {"baseline": (Stage(name="base", categories=(BASELINE,)),)}

    def auto_schedule(self, budget: Budget) -> tuple[Stage, ...]:
        """Return the stages of augmentation for `schedule = "auto"`.

        A task may override this to suit the `budget`: the run's epochs, dataset size and pretraining. By
        default it is the schedule named "nose", which is the paper's, or "baseline" if the task has no such
        one.
        """
        named = self.named_schedules()
        return named.get("nose", named["baseline"])

    def extra_ops_for_auto(self, *names: str) -> tuple[str, ...]:
        """Return the names of ops that the automatic schedule would like to add, or none if it may not.

        It may not if the user has narrowed `ops`, so that any of the default ops, `PAPER_OPS`, is missing.
        """
        has_all_paper_ops = set(PAPER_OPS) <= set(self.ops)
        return names if has_all_paper_ops else ()

    def probed_extra_ops(self) -> tuple[str, ...]:
        """Return the names of any ops outside `ops` that `auto` tries on the data, since it may draw them."""
        return ()

    def stages(
        self, epochs: float | None = None, *, pretrained: bool | None = None, findings: Findings | None = None
    ) -> tuple[Stage, ...]:
        """Return the augmentation schedule's stages: each a stretch of training, and the ops that it draws.

        The arguments matter only if the schedule is `auto`.

        Args:
            epochs: The length of the run. By default it is unlimited.
            pretrained: Whether the model starts from pretrained weights.
            findings: The flips and magnitudes that the dataset was found to tolerate, and its size. By
                default, only what is safe on any data is drawn.
        """
        if not isinstance(self.schedule, str):
            return self.schedule
        if self.schedule != AUTO:
            return self.named_schedules()[self.schedule]

        if findings is None:
            findings = Findings()
        budget = Budget(epochs=epochs or math.inf, images=findings.images, pretrained=bool(pretrained))
        stages = self.auto_schedule(budget)
        if self.symmetries:
            user_set_ops = self.user_set_ops()
            stages = tuple(findings.adapt_stage(stage, self.ops, user_set_ops) for stage in stages)
        return self._enable_extra_ops(stages)

    def _enable_extra_ops(self, stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
        """Add to the first stage any op that the user asked for, and that no stage would sample.

        An op whose category the user made up is skipped, since only a stage of the user's can place it.
        """
        first = stages[0]
        for op in self.undrawn_extra_ops(stages):
            if op.category in self.named_categories():
                first = enable_op(first, op, pool=find_known_ops(self.ops))
        return first, *stages[1:]

    @property
    def looks_at_data(self) -> bool:
        """Whether the training set must be analysed first, so that `auto` can choose safe flips and turns."""
        return self.schedule == AUTO and bool(self.symmetries)

    @property
    def patch_size(self) -> tuple[int, int] | None:
        """The height and width of the patches that training takes at the images' own scale, if it does."""
        return None

    @property
    def trims_polygons(self) -> bool:
        """Whether a quad that is cut short becomes the part of it that shows, and not don't-care."""
        return False

    def default_options(self, op: Op) -> Table:
        """Return those of an op's options that have other defaults under these settings than its own."""
        return {}

    def user_set_ops(self) -> set[str]:
        """Return the names of the ops that the user has added, left out or reconfigured.

        The automatic schedule, which limits other ops to suit the data, leaves these alone.
        """
        reconfigured = [op.name for op in find_known_ops(self.options) if self._changes_options_of(op)]
        return {*self.extra_ops, *self.left_out(), *reconfigured}

    def _changes_options_of(self, op: Op) -> bool:
        """Return whether the recipe's options for this op differ from the op's defaults."""
        if op.options is None:
            return False
        source = f"augment.options.{op.name}"
        defaults = op.options.table() | self.default_options(op)
        given = defaults | self.options[op.name]
        return op.options.checked(given, source) != op.options.checked(defaults, source)

    def named_categories(self) -> set[str]:
        """Return every category of op, such as "mix", that a stage of any built-in schedule draws from."""
        categories: set[str] = set()
        for schedule in self.named_schedules().values():
            for stage in schedule:
                categories.update(stage.categories)
        return categories

    def undrawn_extra_ops(self, stages: Sequence[Stage]) -> list[Op]:
        """Return the ops that the user added in `extra_ops`, but that none of these stages can draw."""
        names = [name for name in self.extra_ops if name not in self.left_out()]
        return find_undrawn(find_known_ops(names), stages, mixes_batches=self.mixes_batches)

    def symmetries_drawn(self, stage: Stage) -> tuple[str, ...]:
        """Return the names of the flips and turns that a stage draws."""
        available = {*self.ops, *self.extra_ops, *stage.extra_ops, *stage.listed_ops} - set(self.left_out())
        return tuple(name for name in SYMMETRIES if name in available and stage.draws(name, BASELINE))

    def listed_ops(self) -> list[str]:
        """Return the names of the ops that the schedule's fixed pipelines list, if it has any."""
        return _drop_duplicates([name for stage in self.stages() for name in stage.listed_ops])

    def left_out(self) -> tuple[str, ...]:
        """Return the names of the ops that the recipe turns off, by `exclude_ops` or by another key."""
        variants = [self.variants[name] for name in self.exclude_ops if name in self.variants]
        return (*self.exclude_ops, *variants)

    @field_validator("schedule", mode="before")
    @classmethod
    def _validate_stages(cls, schedule: object) -> str | tuple[Stage, ...]:
        """Parse the `schedule` setting, which is either a schedule's name or a list of training stages.

        Left to the field's union type, pydantic would also report a wrong stage as not being a string.
        """
        if isinstance(schedule, str):
            return schedule
        stages = _STAGES.validate_python(schedule)
        if not stages:  # pydantic's own check would also complain whenever the only stage is wrong
            raise ValueError("must have at least 1 stage")
        return stages

    @model_validator(mode="after")
    def _check_schedule_name(self) -> Self:
        """Refuse a `schedule` that is a name, but neither "auto" nor one of the task's named schedules."""
        names = [AUTO, *self.named_schedules()]
        if isinstance(self.schedule, str) and self.schedule not in names:
            raise unknown_name_error("schedule", self.schedule, names)
        return self


class LabelledAugmentSettings(AugmentSettings):
    """The `[augment]` table of a task whose batches are images of one size, normalised for the network.

    Attributes:
        size: The size of the network's input: a side, or `[height, width]`.
        fit: How an image is brought to `size`. "whole" stretches it, "crop" takes its centre, and "pad"
            letterboxes it. "patch", which only `Augment` takes, trains on random parts of it at its own
            scale. "auto" is "whole", unless you set `test_crop` below 1.
        test_crop: The share of each side that validation and prediction keep, with the fit "whole" or "crop".
            "auto" is 0.875 in a classification run whose last stage zooms, and otherwise 1.
        flip: Whether to mirror images. With "auto", the schedule decides, and the default one goes by the
            data.
        mean: Each channel's mean, for normalising, from 0 to 1.
        std: Each channel's standard deviation, for normalising, from 0 to 1.
        num_classes: The number of classes, for `Augment`. A run takes it from the data.
    """

    mixes_batches = True

    size: HeightWidth | None = None
    fit: Fit | None = None
    test_crop: float | None = Field(default=1, gt=0, le=1)
    flip: bool | None = None
    mean: PerChannel | None = None
    std: PerChannelStd | None = None
    num_classes: int | None = Field(default=None, ge=1, le=10**7)

    @property
    def effective_test_crop(self) -> float:
        """The share of each side that testing keeps, which is all of it while `test_crop` is "auto"."""
        return self.test_crop or 1.0

    @property
    def effective_fit(self) -> Fit:
        """How images are brought to the network's size: `fit`, or else the one that `test_crop` implies."""
        if self.fit is not None:
            return self.fit
        return "crop" if self.effective_test_crop < 1 else "whole"

    @property
    def patch_size(self) -> tuple[int, int] | None:
        """The height and width of the patches that training takes at the images' own scale, if it does."""
        return self.size if self.fit == "patch" else None

    def default_options(self, op: Op) -> Table:
        """Return the defaults that the op's options list for this fit, in their `defaults_by_fit`."""
        return getattr(op.options, "defaults_by_fit", {}).get(self.fit, {})

    def named_schedules(self) -> dict[str, tuple[Stage, ...]]:
        """Return the base class's augmentation schedules by name, plus "none", which draws no ops at all."""
        return super().named_schedules() | {"none": (Stage(name="none", categories=()),)}

    def user_set_ops(self) -> set[str]:
        """Return the names of the ops that the user has decided on, with the mirror op if `flip` is true."""
        names = super().user_set_ops()
        if self.flip:
            names.add(MIRROR)
        return names

    def left_out(self) -> tuple[str, ...]:
        """Return the names of the ops turned off: `exclude_ops`, and the mirror if `flip` is false."""
        if self.flip is False:
            return (*super().left_out(), MIRROR)
        return super().left_out()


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
        extra_ops = _drop_duplicates([*self.augment.extra_ops, *asked.extra_ops])
        exclude_ops = _drop_duplicates([*still_excluded, *asked.exclude_ops])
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


def _drop_duplicates(names: Sequence[str]) -> list[str]:
    """Return the names in their order, with only the first of any that repeat."""
    return list(dict.fromkeys(names))
