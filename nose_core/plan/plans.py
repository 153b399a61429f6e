"""Plans: everything random about a batch's augmentation, drawn before any pixel is touched."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import overload

import numpy as np

from ..base.compiled import compiled
from ..base.sample import Size
from ..ops.forms import BatchOp
from ..ops.op import Transform
from ..ops.table import TransformTable
from ..primitives.primitive import Resample
from ..primitives.program import Program

_Rows = slice | list[int] | np.ndarray
_Selection = _Rows | tuple[_Rows, slice]  # rows, or rows and slots


@dataclass(frozen=True)
class Plan:
    """What happens to one image. It prints as, for example, "super: crop 0.5, rotate +0.4".

    Attributes:
        stage: The name of the stage that drew it.
        transforms: The ops with their drawn parameters, in the order in which they are applied.
    """

    stage: str
    transforms: tuple[Transform, ...]

    def __str__(self) -> str:
        """Describe one image's stage and drawn ops, as in "super: crop 0.5, rotate +0.4"."""
        transforms = ", ".join(str(transform) for transform in self.transforms)
        return f"{self.stage}: {transforms or 'no ops'}"


@dataclass(frozen=True, eq=False, repr=False)
class Plans(Sequence[Plan]):
    """A `Plan` for each image of a batch, and how the batch is then mixed.

    For speed, the plans are held as arrays. Each image has a row, with one transform or none in each slot.

    Attributes:
        stage: The name of the stage that drew them.
        table: The transforms that the ids stand for.
        ids: The N×slots ids of the transforms. Id 0 is an empty slot.
        seeds: The N×slots uint64 seeds of the transforms.
        mix_id: The id of the transform that mixes the batch, or 0 if it is not mixed.
        mix_seed: The seed of that transform.

    Examples:
        >>> plans = Augment("cifar10").draw(64, epoch=0, step=0)
        >>> first_plan = plans[0]
        >>> first_half = plans[:32]
    """

    stage: str
    table: TransformTable
    ids: np.ndarray
    seeds: np.ndarray
    mix_id: int = 0
    mix_seed: int = 0

    @classmethod
    def of(cls, plans: Sequence[Plan]) -> "Plans":
        """Pack single plans, each the transforms drawn for one image, into a batch's arrays of ids and seeds.

        Args:
            plans: At least one plan.

        Returns:
            `plans` itself if it is a `Plans` already, or else a batch that is not mixed.
        """
        if isinstance(plans, Plans):
            return plans
        slot_count = max(len(plan.transforms) for plan in plans)
        ids = np.zeros((len(plans), slot_count), int)
        seeds = np.zeros((len(plans), slot_count), np.uint64)
        transforms: list[Transform] = []
        for row, plan in enumerate(plans):
            for slot, transform in enumerate(plan.transforms):
                transforms.append(transform)
                ids[row, slot] = len(transforms)  # since ids count from 1
                seeds[row, slot] = transform.seed
        return cls(plans[0].stage, TransformTable(transforms), ids, seeds)

    @classmethod
    def none(cls, count: int) -> "Plans":
        """Return a batch of `count` empty plans, which apply no augmentation to their images."""
        return cls.of([Plan(stage="", transforms=())] * count)

    def __len__(self) -> int:
        """Return the number of images."""
        return len(self.ids)

    @overload
    def __getitem__(self, key: int | np.integer) -> Plan: ...

    @overload
    def __getitem__(self, key: _Selection) -> "Plans": ...

    def __getitem__(self, key: int | np.integer | _Selection) -> "Plan | Plans":
        """Index the drawn transforms as an array, with a row for each image and a slot for each op.

        Args:
            key: One row; or several rows, such as `plans[:8]`; or rows and slots, such as `plans[:, 1:]`.

        Returns:
            For one row, that image's `Plan`, without its empty slots (id 0). Otherwise `Plans` that mix the
            batch as these do.
        """
        ids = self.ids[key]
        seeds = self.seeds[key]
        if ids.ndim == 2:
            return Plans(self.stage, self.table, ids, seeds, self.mix_id, self.mix_seed)

        transforms = []
        for transform_id, seed in zip(ids.tolist(), seeds.tolist(), strict=True):
            if transform_id != 0:
                transforms.append(self.table.transform(transform_id, seed))
        # Batch ops are networks that expect a clean image, so they act first.
        transforms.sort(key=lambda transform: not isinstance(transform.op, BatchOp))
        return Plan(self.stage, tuple(transforms))

    def __eq__(self, other: object) -> bool:
        """Compare each image's drawn transforms and, if `other` is a `Plans` too, how the batch is mixed."""
        if isinstance(other, Plans) and self.mix != other.mix:
            return False
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        """List each image's drawn transforms on a line, and then the op that mixes the batch, if any."""
        lines = [str(plan) for plan in self]
        if self.mix is not None:
            lines.append(f"then {self.mix}")
        return "\n".join(lines)

    @property
    def mix(self) -> Transform | None:
        """The transform that mixes the batch, such as Mixup or CutMix, or None if it is not mixed."""
        if self.mix_id == 0:
            return None
        return self.table.transform(self.mix_id, self.mix_seed)

    @property
    def batch_op_mask(self) -> np.ndarray:
        """An images×slots mask of the drawn transforms whose op takes a whole tensor, as a network does."""
        return self.table.is_batch_op[self.ids]

    def per_image_mask(self) -> np.ndarray:
        """Return a mask of the drawn transforms that the batched kernels cannot run, and so run one by one.

        It is N×slots, with a row for each image and a slot for each op in turn. It marks NumPy ops, and any
        resize in a slot in which the images do not all have the same op.
        """
        table = self.table
        return _per_image_mask(np.ascontiguousarray(self.ids), table.op_ids, table.is_numpy_op, table.resizes)

    def starts_with_shared_resize(self) -> bool:
        """Return whether every image's first transform is a resize, and by the same op."""
        first_image_is_resized = self.table.resizes[self.ids[0, 0]]
        return bool(first_image_is_resized and not self.per_image_mask()[0, 0])

    def without(self, mask: np.ndarray) -> "Plans":
        """Return a copy without the drawn transforms that `mask`, which is shaped as `ids`, marks.

        Their ids become 0, which means no transform.
        """
        return replace(self, ids=np.where(mask, 0, self.ids))

    def program(self, size: Size, resample: Resample, *, for_targets: bool = False) -> Program:
        """Encode the drawn transforms as a program: pixel operations as integers, for the kernels to run.

        Args:
            size: The size of the images that go in.
            resample: The interpolation of geometric ops.
            for_targets: Whether masks, boxes or keypoints will follow the pixels.

        Returns:
            The program. Batch ops and NumPy ops cannot be part of one, and must be applied separately.
        """
        return self.table.program(self.ids, self.seeds, size, resample, for_targets=for_targets)


@compiled
def _per_image_mask(
    ids: np.ndarray, op_ids: np.ndarray, is_numpy_op: np.ndarray, resizes: np.ndarray
) -> np.ndarray:
    """Mark, among N×slots transform ids, the NumPy ops, and each resize whose slot has different ops.

    The other arrays are indexed by id. They say which op it has, and whether that is a NumPy op or resizes.
    """
    count, slots = ids.shape
    mask = np.empty((count, slots), np.bool_)
    for slot in range(slots):
        has_different_ops = False
        for row in range(count):
            has_different_ops |= op_ids[ids[row, slot]] != op_ids[ids[0, slot]]
        for row in range(count):
            transform_id = ids[row, slot]
            mask[row, slot] = is_numpy_op[transform_id] or (has_different_ops and resizes[transform_id])
    return mask
