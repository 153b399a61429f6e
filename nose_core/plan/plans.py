"""Plans: everything random about a batch's augmentation, drawn before any pixel is touched."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..base.sample import Size
from ..ops.forms import BatchOp
from ..ops.op import Transform
from ..ops.table import TransformTable
from ..primitives.primitive import Resample
from ..primitives.program import Program


@dataclass(frozen=True)
class Plan:
    """What happens to one image, in order."""

    stage: str
    transforms: tuple[Transform, ...]

    def __str__(self) -> str:
        return f"{self.stage}: {', '.join(map(str, self.transforms)) or 'no ops'}"


@dataclass(frozen=True, eq=False, repr=False)
class Plans(Sequence[Plan]):
    """A `Plan` for each image of a batch, held as rows of ids in a table, and how the batch is then mixed."""

    stage: str
    table: TransformTable
    ids: np.ndarray  # N×slots
    seeds: np.ndarray  # N×slots uint64
    mix_id: int = 0
    mix_seed: int = 0

    @classmethod
    def of(cls, plans: Sequence[Plan]) -> "Plans":
        if isinstance(plans, Plans):
            return plans
        shape = len(plans), max(len(plan.transforms) for plan in plans)
        ids, seeds = np.zeros(shape, int), np.zeros(shape, np.uint64)
        transforms: list[Transform] = []
        for row, plan in enumerate(plans):
            for slot, transform in enumerate(plan.transforms):
                transforms.append(transform)
                ids[row, slot], seeds[row, slot] = len(transforms), transform.seed
        return cls(plans[0].stage, TransformTable(transforms), ids, seeds)

    @classmethod
    def none(cls, count: int) -> "Plans":
        return cls.of([Plan("", ())] * count)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, key: Any) -> Any:
        """One row's `Plan`, or else the `Plans` of some rows and slots, indexed as an array is."""
        ids, seeds = self.ids[key], self.seeds[key]
        if ids.ndim == 2:
            return Plans(self.stage, self.table, ids, seeds, self.mix_id, self.mix_seed)
        drawn = [
            self.table.transform(*pair) for pair in zip(ids.tolist(), seeds.tolist(), strict=True) if pair[0]
        ]
        # Batch ops are networks that expect a clean image, so they act first.
        return Plan(self.stage, tuple(sorted(drawn, key=lambda each: not isinstance(each.op, BatchOp))))

    def __eq__(self, other: object) -> bool:
        same_mix = self.mix == getattr(other, "mix", self.mix)
        return isinstance(other, Sequence) and list(self) == list(other) and same_mix

    def __repr__(self) -> str:
        return "\n".join([*map(str, self), *([f"then {self.mix}"] if self.mix else [])])

    @property
    def mix(self) -> Transform | None:
        return self.table.transform(self.mix_id, self.mix_seed) if self.mix_id else None

    @property
    def batch_ops(self) -> np.ndarray:
        """N×slots: where they are."""
        return self.table.is_batch_op[self.ids]

    def per_image(self) -> np.ndarray:
        """N×slots: what no program can hold: NumPy ops, and a resize that not all images share."""
        per_image = self.table.is_numpy_op[self.ids]
        if self.table.resizes.any():
            ops = self.table.op_ids[self.ids]
            per_image |= self.table.resizes[self.ids] & (ops != ops[0]).any(axis=0)
        return per_image

    def start_by_resizing(self) -> bool:
        """All of them, and by one op."""
        return bool(self.table.resizes[self.ids[0, 0]] and not self.per_image()[0, 0])

    def without(self, places: np.ndarray) -> "Plans":
        return replace(self, ids=np.where(places, 0, self.ids))

    def program(self, size: Size, resample: Resample, for_targets: bool = False) -> Program:
        return self.table.program(self.ids, self.seeds, size, resample, for_targets)
