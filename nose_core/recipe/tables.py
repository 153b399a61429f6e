"""The tables of a recipe, with their defaults and limits. Tasks subclass them."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

import tomli_w
from pydantic import Field, TypeAdapter, field_validator, model_validator

from ..base.errors import NoseError, unknown
from ..ops.op import BASELINE, PAPER_OPS, Op
from ..ops.registry import registered
from ..plan.extra_ops import also_drawing, undrawn
from ..plan.findings import Findings
from ..plan.schedule import Budget, Stage
from ..primitives.primitive import Resample
from ..settings import AUTO, HeightWidth, PerChannel, Settings
from .inferred import dotted, with_checksums

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
Fit = Literal["whole", "crop"]
_Decay = Annotated[float, Field(gt=0, lt=1)]
_STAGES: TypeAdapter[tuple[Stage, ...]] = TypeAdapter(Annotated[tuple[Stage, ...], Field(min_length=1)])


class AugmentSettings(Settings):
    targets: ClassVar[str] = "label"  # what targets are when they come with no key
    # What `auto` tries on the data: flips and turns, which it draws only if they hold, and ops to hold back.
    symmetries: ClassVar[tuple[str, ...]] = ()
    probed_ops: ClassVar[tuple[str, ...]] = ()

    schedule: tuple[Stage, ...] | str = AUTO
    ops: tuple[str, ...] = PAPER_OPS
    extra_ops: tuple[str, ...] = ()
    exclude_ops: tuple[str, ...] = ()
    resample: Resample = "nearest"
    seed_bits: int | None = Field(default=None, ge=1, le=64)  # of a batch op's seeds; 31 unless given
    options: dict[str, dict[str, Any]] = Field(default_factory=dict)  # by op name

    def named_schedules(self) -> dict[str, tuple[Stage, ...]]:
        return {"baseline": (Stage(name="base", categories=(BASELINE,)),)}

    def auto_schedule(self, budget: Budget) -> tuple[Stage, ...]:
        """Return the stages that suit this run. A task that has measured no better gives the paper's."""
        named = self.named_schedules()
        return named.get("nose", named["baseline"])

    def beyond_the_pool(self, *names: str) -> tuple[str, ...]:
        """Further ops for a stage of `auto`, unless a user has narrowed the list of ops."""
        return names if set(PAPER_OPS) <= set(self.ops) else ()

    def stages(
        self, epochs: float | None = None, pretrained: bool | None = None, findings: Findings | None = None
    ) -> tuple[Stage, ...]:
        """Without `epochs`, those of a run as long as any. Without `findings`, those that suit any data."""
        if self.schedule != AUTO:
            return self.named_schedules()[self.schedule] if isinstance(self.schedule, str) else self.schedule
        findings = findings or Findings()
        stages = self.auto_schedule(Budget(epochs or math.inf, findings.images, bool(pretrained)))
        if self.symmetries:
            users_own = self.users_own()
            stages = tuple(findings.applied_to(stage, self.ops, users_own) for stage in stages)
        first, *others = stages
        for op in self.undrawn_extra_ops(stages):
            if op.category in self.named_categories():
                first = also_drawing(first, op, registered(self.ops))
        return first, *others

    @property
    def looks_at_data(self) -> bool:
        return self.schedule == AUTO and bool(self.symmetries)

    def users_own(self) -> set[str]:
        """The ops that a user has asked for, left out or given other options, which `auto` leaves alone."""
        changed = {
            op.name
            for op in registered(self.options)
            if op.options
            and op.options.checked(op.options.table() | self.options[op.name], f"augment.options.{op.name}")
            != op.options
        }
        return {*self.extra_ops, *self.left_out(), *changed}

    def named_categories(self) -> set[str]:
        return {name for named in self.named_schedules().values() for s in named for name in s.categories}

    def undrawn_extra_ops(self, stages: Sequence[Stage]) -> list[Op]:
        extra = registered(name for name in self.extra_ops if name not in self.left_out())
        return undrawn(extra, stages, batches_mix=isinstance(self, LabelledAugmentSettings))

    def left_out(self) -> tuple[str, ...]:
        return self.exclude_ops

    @field_validator("schedule", mode="before")
    @classmethod
    def _read_stages(cls, schedule: Any) -> Any:
        """By hand, or a fault in a stage would also be reported as not being a name."""
        return schedule if isinstance(schedule, str) else _STAGES.validate_python(schedule)

    @model_validator(mode="after")
    def _know_the_name(self) -> Self:
        names = [AUTO, *self.named_schedules()]
        if isinstance(self.schedule, str) and self.schedule not in names:
            raise unknown("schedule", self.schedule, names)
        return self


class LabelledAugmentSettings(AugmentSettings):
    """For a task whose batches are images of one size, normalised for the network."""

    size: HeightWidth | None = None
    fit: Fit | None = None  # to `size`: the whole image is stretched, or its centre is cropped
    test_crop: float = Field(default=1, gt=0, le=1)  # the share of each side that is kept for testing
    flip: bool | None = None  # unless given: as the schedule has it, which for `auto` is as the data allows
    mean: PerChannel | None = None
    std: PerChannel | None = None
    num_classes: int | None = Field(default=None, ge=1, le=10**7)

    @property
    def fitting(self) -> Fit:
        return self.fit or ("crop" if self.test_crop < 1 else "whole")

    def named_schedules(self) -> dict[str, tuple[Stage, ...]]:
        return super().named_schedules() | {"none": (Stage(name="none", categories=()),)}

    def users_own(self) -> set[str]:
        return super().users_own() | ({"flip"} if self.flip else set())

    def left_out(self) -> tuple[str, ...]:
        return (*self.exclude_ops, "flip") if self.flip is False else self.exclude_ops

    @field_validator("std")
    @classmethod
    def _can_divide_by(cls, std: PerChannel | None) -> PerChannel | None:
        if std and not all(std):
            raise ValueError("must be above 0")
        return std


class ModelSettings(Settings):
    name: str
    pretrained: bool | None = None  # unless given: if the model has published weights


class TrainSettings(Settings):
    epochs: int = Field(default=200, ge=1)
    min_epoch_size: int = Field(default=0, ge=0, le=10**8)  # a smaller data set is repeated within an epoch
    batch_size: int = Field(default=24, ge=2)  # over all processes
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: float = Field(default=1e-3, gt=0)
    betas: tuple[_Decay, _Decay] = (0.9, 0.999)  # AdamW's; SGD takes the first as its momentum
    weight_decay: float = Field(default=0, ge=0)
    warmup: float = Field(default=0, ge=0, lt=1)  # share of the run
    drops: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = ()  # where the rate falls tenfold; else a cosine
    clip_norm: float = Field(default=0, ge=0)  # 0 is off
    test_every: int | None = Field(default=None, ge=1)  # epochs; the last is always tested
    precision: Literal["auto", "mixed", "float32", "bfloat16", "float16"] = "auto"


class Recipe(Settings):
    """A task's recipe type adds its own tables and defaults."""

    task: str
    seed: int = Field(default=0, ge=0, lt=2**63)
    model: ModelSettings
    train: TrainSettings = TrainSettings()
    augment: AugmentSettings
    inferred: tuple[str, ...] = ()  # the dotted keys whose values a run chose for its own data

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.augment.stages(self.train.epochs, self.model.pretrained)

    def changed(self, overrides: Mapping[str, Any]) -> Self:
        """`overrides` has dotted keys, and its None values change nothing."""
        table = self.table()
        for key, value in overrides.items():
            if value is not None:
                table["inferred"] = [other for other in table["inferred"] if other != key]
                _assign(table, key, value)
        return self.checked(table, "the options given")

    def with_ops(self, extra: Sequence[str], excluded: Sequence[str] = ()) -> Self:
        """Adds to the recipe's own lists. An op that is asked for is no longer excluded by the recipe."""
        own = self.augment
        asked = AugmentSettings.checked({"extra_ops": extra, "exclude_ops": excluded}, "the options given")
        still_excluded = [name for name in own.exclude_ops if name not in asked.extra_ops]
        return self.changed(
            {
                "augment.extra_ops": list(dict.fromkeys([*own.extra_ops, *asked.extra_ops])),
                "augment.exclude_ops": list(dict.fromkeys([*still_excluded, *asked.exclude_ops])),
            }
        )

    def filled(self, choices: Mapping[str, Any]) -> Self:
        """As `changed`, but only for the keys that this recipe has, and leaves as "auto"."""
        left_open = self.open_keys()
        return self.changed({key: value for key, value in choices.items() if key in left_open})

    def open_keys(self) -> list[str]:
        """Return the dotted keys that it leaves as "auto"."""
        return [key for key, value in dotted(self.table()).items() if value == AUTO]

    def marking_inferred(self, keys: Collection[str]) -> Self:
        """Record that a run chose the values of these keys. Those that are still "auto" are passed over."""
        marked = {*self.inferred, *keys} - set(self.open_keys())
        return self.model_copy(update={"inferred": tuple(sorted(marked))})

    def reopened(self, among: Collection[str] | None = None) -> Self:
        """Set the inferred keys back to "auto", so that they are inferred again for the data at hand."""
        keys = [key for key in self.inferred if among is None or key in among]
        return self.changed(dict.fromkeys(keys, AUTO)) if keys else self

    def toml(self) -> str:
        return tomli_w.dumps(with_checksums(self.table()))


def _assign(table: dict[str, Any], key: str, value: Any) -> None:
    *sections, name = key.split(".")
    for section in sections:
        if not isinstance(table := table.setdefault(section, {}), dict):
            raise NoseError(f"the options given: {key}: {section} is no table, so give its whole value")
    table[name] = value
