"""Plans: everything random about an image's augmentation, drawn before any pixel is touched."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..base.sample import Size
from ..ops.forms import BatchOp
from ..ops.op import Step
from ..ops.table import Menu
from ..primitives.primitive import Resample
from ..primitives.program import Program


@dataclass(frozen=True)
class Plan:
    stage: str
    steps: tuple[Step, ...]

    def __str__(self) -> str:
        return f"{self.stage}: {', '.join(map(str, self.steps)) or 'no ops'}"


@dataclass(frozen=True, eq=False, repr=False)
class Plans(Sequence[Plan]):
    """A batch's plans, as arrays with a row for each image. A row becomes a `Plan` on demand."""

    stage: str
    menu: Menu
    picks: np.ndarray  # N×S
    seeds: np.ndarray  # N×S uint64

    @classmethod
    def of(cls, plans: Sequence[Plan]) -> "Plans":
        if isinstance(plans, Plans):
            return plans
        shape = len(plans), max((len(plan.steps) for plan in plans), default=0)
        picks, seeds = np.zeros(shape, int), np.zeros(shape, np.uint64)
        steps: list[Step] = []
        for row, plan in enumerate(plans):
            for slot, step in enumerate(plan.steps):
                steps.append(step)
                picks[row, slot], seeds[row, slot] = len(steps), step.seed
        return cls(plans[0].stage if plans else "", Menu(steps), picks, seeds)

    def __len__(self) -> int:
        return len(self.picks)

    def __getitem__(self, key: Any) -> Any:
        """One row's `Plan`, or else the `Plans` of some rows and slots, indexed as an array is."""
        picks, seeds = self.picks[key], self.seeds[key]
        if picks.ndim == 2:
            return Plans(self.stage, self.menu, picks, seeds)
        steps = [
            self.menu.step(*drawn) for drawn in zip(picks.tolist(), seeds.tolist(), strict=True) if drawn[0]
        ]
        # Batch ops are networks that expect a clean image, so they act first.
        return Plan(self.stage, tuple(sorted(steps, key=lambda step: not isinstance(step.op, BatchOp))))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(map(str, self)))

    @property
    def slots(self) -> int:
        return self.picks.shape[1]

    @property
    def batched(self) -> np.ndarray:
        """N×S: the steps of batch ops."""
        return self.menu.batched[self.picks]

    def alone(self) -> np.ndarray:
        """N×S: the steps that no program can hold: NumPy ops, and a resize that not all images share."""
        alone = self.menu.on_host[self.picks]
        if self.menu.resizes.any():
            ops = self.menu.op_numbers[self.picks]
            alone |= self.menu.resizes[self.picks] & (ops != ops[0]).any(axis=0)
        return alone

    def step(self, row: int, slot: int) -> Step:
        return self.menu.step(int(self.picks[row, slot]), int(self.seeds[row, slot]))

    def without(self, steps: np.ndarray) -> "Plans":
        return replace(self, picks=np.where(steps, 0, self.picks))

    def program(self, size: Size, resample: Resample) -> Program:
        return self.menu.program(self.picks, self.seeds, size, resample)
