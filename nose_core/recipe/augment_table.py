"""A recipe's `[augment]` table, and the stages that it gives. Tasks subclass it."""

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal, Self

from pydantic import Field, TypeAdapter, field_validator, model_validator

from ..base.errors import unknown_name_error
from ..ops.op import BASELINE, PAPER_OPS, Op
from ..ops.registry import find_known_ops
from ..plan.extra_ops import enable_op, find_undrawn
from ..plan.findings import MIRROR, SYMMETRIES, Findings
from ..plan.schedule import Budget, Stage
from ..primitives.primitive import Resample
from ..settings import AUTO, HeightWidth, MigratableSettings, PerChannel, PerChannelStd, Table

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

Fit = Literal["whole", "crop", "pad", "patch"]

_STAGES: TypeAdapter[tuple[Stage, ...]] = TypeAdapter(tuple[Stage, ...])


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
        names = [name for stage in self.stages() for name in stage.listed_ops]
        return drop_duplicates(names)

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


def drop_duplicates(names: Sequence[str]) -> list[str]:
    """Return the names in their order, with only the first of any that repeat."""
    return list(dict.fromkeys(names))
