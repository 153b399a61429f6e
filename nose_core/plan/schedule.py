"""Schedules: ordered stages as plain data, and which stage an epoch or step falls in."""

import json
import warnings
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from copy import copy
from itertools import accumulate, groupby
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from ..base.errors import NoseError
from ..ops.op import BASELINE, Op
from ..settings import Settings

_STEP_RESTARTS = "with steps=N, `step` counts over the whole run, and does not restart each epoch"

Policy = Literal[
    "random", "trivial", "randaugment", "autoaugment-cifar10", "autoaugment-svhn", "autoaugment-imagenet"
]

# A table, kept as pairs so that a stage can be hashed.
_ByOp = Annotated[
    tuple[tuple[str, Annotated[float, Field(gt=0, le=1)]], ...],
    BeforeValidator(lambda table: tuple(table.items()) if isinstance(table, Mapping) else table),
    PlainSerializer(lambda pairs: dict(pairs)),
]
_Options = Annotated[
    tuple[tuple[str, str], ...],  # each op's table as JSON, for the same reason
    BeforeValidator(lambda table: _as_json(table) if isinstance(table, Mapping) else table),
    PlainSerializer(lambda pairs: {op: json.loads(options) for op, options in pairs}),
]


def _as_json(by_op: Mapping[str, Any]) -> list[tuple[str, str]]:
    if not all(isinstance(options, Mapping) for options in by_op.values()):
        raise ValueError("must hold a table of options for each op")
    return [(op, json.dumps(dict(options), sort_keys=True, default=str)) for op, options in by_op.items()]


class Stage(Settings):
    """A stretch of training. Baseline ops always apply; the other categories form its pool."""

    name: str
    share: float = Field(default=1, gt=0)  # of the run, relative to the other stages' shares
    categories: tuple[str, ...]
    ops_per_image: int = Field(default=2, ge=0, le=16)
    probability: float = Field(default=1, ge=0, le=1)  # that each drawn op is applied
    magnitude: float = Field(default=1, gt=0, le=1)  # the highest of the drawn ops' levels
    mix_probability: float = Field(default=2 / 3, ge=0, le=1)  # that a batch is mixed, given the category mix
    mix_once: bool = True  # an image gets at most one op of the category mix, such as AugMix
    policy: Policy = "random"  # or a published one, which then chooses the pool's ops and magnitudes
    exclude_ops: tuple[str, ...] = ()
    extra_ops: tuple[str, ...] = ()  # that join the recipe's in this stage
    magnitudes: _ByOp = ()  # in place of `magnitude`, for some ops. A crop's is the share of its usual reach
    options: _Options = ()  # by op, over those of the recipe

    @model_validator(mode="before")
    @classmethod
    def _draw_as_published(cls, table: Any) -> Any:
        """TrivialAugment draws one op, and AutoAugment one pair of them."""
        if isinstance(table, Mapping) and table.get("policy", "random") not in ("random", "randaugment"):
            return {"ops_per_image": 1, **table}
        return table

    def draws(self, op: str, category: str) -> bool:
        return category in self.categories and op not in self.exclude_ops

    def highest_magnitude(self, op: Op) -> float:
        return dict(self.magnitudes).get(op.name, 1 if op.category == BASELINE else self.magnitude)

    def options_of(self, op: str) -> dict[str, Any]:
        return json.loads(dict(self.options).get(op, "{}"))

    def __str__(self) -> str:
        """Its categories, and whichever settings are not the usual ones."""
        added = [name for name in self.extra_ops if name not in self.exclude_ops]
        words = {
            "policy": f"by the policy {self.policy}",
            "ops_per_image": f"{self.ops_per_image} op{'s' * (self.ops_per_image != 1)} an image",
            "probability": f"with probability {self.probability:.2g}",
            "magnitude": f"magnitudes up to {self.magnitude:.2g}",
            "mix_probability": f"mixing {self.mix_probability:.0%} of batches",
            "magnitudes": ", ".join(
                f"{'/'.join(op for op, _ in alike)} up to {highest:.2g}"
                for highest, alike in groupby(self.magnitudes, key=lambda pair: pair[1])
            ),
            "options": ", ".join(
                f"{op} {key} {value}" for op, _ in self.options for key, value in self.options_of(op).items()
            ),
            "extra_ops": f"with {', '.join(added)}" if added else "",
            "exclude_ops": f"without {', '.join(self.exclude_ops)}",
        }
        unusual = self.model_dump(exclude_defaults=True)
        parts = [" + ".join(self.categories) or "no ops", *(words[key] for key in words if key in unusual)]
        return f"{self.name} ({', '.join(filter(None, parts))})"


class Budget(NamedTuple):
    """What `auto` suits its strength to."""

    epochs: float
    images: int | None  # in the training set
    pretrained: bool


def stage_lengths(shares: Sequence[float], total: int) -> list[int]:
    """Split `total` by the stages' shares. Each gets at least 1; if that cannot be, the last ones do."""
    whole = sum(shares)
    lengths, start = [], 0
    for number, share_so_far in enumerate(accumulate(shares), start=1):
        latest = total - (len(shares) - number)
        end = max(0, min(max(round(total * share_so_far / whole), start + 1), latest))
        lengths.append(end - start)
        start = end
    return lengths


class Timeline:
    """A schedule laid over one run, so that the stage is a pure function of epoch and step."""

    def __init__(
        self,
        stages: Sequence[Stage],
        *,
        epochs: int | None = None,
        steps: int | None = None,
        steps_per_epoch: int | None = None,
    ) -> None:
        total = epochs if steps is None else steps
        if total is None or (epochs is not None and steps is not None):
            raise NoseError("give the length of training as either epochs=N or steps=N")
        if total < 1:
            raise NoseError(f"training must last at least 1 epoch or step, not {total}")
        self.stages = tuple(stages)
        self.epochs = epochs
        self._ticks_per_epoch = 1
        self.on_steps = epochs is None or epochs < len(stages)
        if epochs is not None and self.on_steps:
            if not steps_per_epoch:
                raise NoseError(
                    f"epochs={epochs} is too few to give each of {len(stages)} stages one; "
                    "pass steps_per_epoch=len(loader), and the stages will change on steps"
                )
            self._ticks_per_epoch = steps_per_epoch
        self.lengths = stage_lengths([stage.share for stage in stages], total * self._ticks_per_epoch)
        self._ends = list(accumulate(self.lengths))

    def laid_on_steps(self, lengths: Sequence[int], steps_per_epoch: int) -> "Timeline":
        """A copy whose stages last these numbers of steps."""
        own = copy(self)
        own.on_steps, own._ticks_per_epoch = True, steps_per_epoch
        own.lengths, own._ends = list(lengths), list(accumulate(lengths))
        return own

    def stage(self, epoch: int | None = None, step: int | None = None) -> Stage:
        """Both count from 0. `step` restarts with each epoch, unless the run is counted in steps."""
        if self.epochs is None:
            tick = _required("step", step)
            if tick < (epoch or 0):
                raise NoseError(_STEP_RESTARTS)
        else:
            tick = _required("epoch", epoch) * self._ticks_per_epoch
            tick += _required("step", step) if self.on_steps else 0
        if tick >= self._ends[-1]:
            warnings.warn(
                "training has outlasted Augment's epochs or steps, so its last stage goes on", stacklevel=1
            )
        return self.stages[min(bisect_right(self._ends, tick), len(self.stages) - 1)]

    def spans(self) -> list[tuple[Stage, float, float]]:
        """Each stage with its start and end, in epochs (in steps for a run counted in steps)."""
        return [
            (stage, (end - length) / self._ticks_per_epoch, end / self._ticks_per_epoch)
            for stage, length, end in zip(self.stages, self.lengths, self._ends, strict=True)
        ]

    def __str__(self) -> str:
        unit = "step" if self.on_steps else "epoch"
        return ", then ".join(
            f"{stage} for {length} {unit}{'s' * (length != 1)}"
            for stage, length in zip(self.stages, self.lengths, strict=True)
        )


class RestartCheck:
    """Notices a `step` that restarts each epoch, which would keep a run counted in steps in its first stage.

    One early restart may follow a trial pass, so it counts only where an epoch must have ended.
    """

    def __init__(self, steps: int, steps_per_epoch: int | None) -> None:
        self.steps = steps
        self._epoch_lengths = (steps_per_epoch, steps / 2)  # a run of two epochs restarts only once
        self._last, self._restarted = -1, False

    def see(self, step: int) -> None:
        last, self._last = self._last, step
        if step > 1 or step >= last:
            return
        if last >= self.steps - 1:  # another run begins
            self._restarted = False
        elif self._restarted or last + 1 - step in self._epoch_lengths:
            raise NoseError(
                f"step went back from {last} to {step}, but {_STEP_RESTARTS}; "
                "to start again, make a new Augment"
            )
        else:
            self._restarted = True


def _required(name: str, count: int | None) -> int:
    if count is None or count < 0:
        raise NoseError(f"the stage depends on the {name}: pass {name}=N, counting from 0")
    return count
