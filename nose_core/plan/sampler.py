"""Drawing a batch's plans: a pure function of the seed, the place in training and the images' indices."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numba import uint64

from ..base.compiled import compiled
from ..base.rng import Stream, bits_of, nth_uniform
from ..ops.forms import MixOp
from ..ops.op import BASELINE, LEVELS, MIX, Op, Transform
from ..ops.table import TransformTable
from .plans import Plans
from .policies import PolicyTable
from .schedule import Stage
from .sizing import find_active_ops, is_crop_to_size, stand_in_for

Indices = Sequence[int] | np.ndarray  # a number for each image, so that each gets a plan of its own

# Numba takes these only as plain numbers.
_PLANS = int(Stream.PLANS)
_MIXING = int(Stream.MIXING)


class _Slot(NamedTuple):
    """A place in a plan, which holds at most one transform.

    Its op is one of `op_count`, from the number `first_op` on. Baseline ops are numbered before the pool's.
    """

    stream: int  # the part of the random key that keeps the slots' draws apart
    first_op: int
    op_count: int
    probability: float  # that the op is applied


class PlanSampler:
    """A sampler of one stage's plans, which draws for a whole batch at once.

    A plan has a slot for each baseline op, and `stage.ops_per_image` slots that each draw from the pool. In
    a fixed pipeline every op has a slot of its own, as a baseline op does, and the pool is empty.

    Attributes:
        stage: The stage.
        baseline_ops: The ops that have a slot of their own, in order.
        pool: The ops that the other slots draw from.
        mix_ops: The ops that mix the images of a batch.
        table: Every transform that the stage can draw. Their ids count from 1: first each level and sign of
            the baseline ops and of the pool, then a published policy's transforms, then any stand-ins, then
            the mixing ops.
    """

    def __init__(self, stage: Stage, ops: Sequence[Op]) -> None:
        """Prepare to draw each image's augmentations, from these ops, in one stage of training.

        An image has a series of slots, each for at most one op: one for each baseline op (such as a flip,
        which every image may get), and `stage.ops_per_image` that each pick from the pool of the other ops.
        Every transform (an op with a magnitude and sign) that can be drawn gets an integer id, from 1 on.
        """
        self.stage = stage
        active_ops = find_active_ops(ops, stage)
        mix_ops = [op for op in active_ops if isinstance(op, MixOp)]
        image_ops = [op for op in active_ops if not isinstance(op, MixOp)]
        baseline = [op for op in image_ops if stage.is_fixed or op.category == BASELINE]
        pool = [] if stage.is_fixed else [op for op in image_ops if op.category != BASELINE]
        self.baseline_ops = baseline
        self.pool = pool
        self.mix_ops = mix_ops

        # A baseline op that is listed after the pool's first op acts after the drawn ops.
        pool_start = image_ops.index(pool[0]) if pool else len(baseline)
        draw_count = stage.ops_per_image if pool else 0
        self._pool_slots = slice(pool_start, pool_start + draw_count)
        baseline_slots = [
            _Slot(stream=number, first_op=number, op_count=1, probability=op.probability)
            for number, op in enumerate(baseline)
        ]
        pool_slots = [
            _Slot(stream, first_op=len(baseline), op_count=len(pool), probability=stage.probability)
            for stream in range(len(baseline), len(baseline) + draw_count)
        ]
        slots = baseline_slots[:pool_start] + pool_slots + baseline_slots[pool_start:]
        self._slots = np.array([(slot.stream, slot.first_op, slot.op_count) for slot in slots], int).reshape(
            -1, 3
        )
        self._probabilities = np.array([slot.probability for slot in slots], float)

        transforms = []
        for op in baseline + pool:
            transforms += _all_transforms(op, stage)
        self._policy = None
        if stage.policy != "random":
            self._policy = PolicyTable(stage.policy, pool, first_id=1 + len(transforms))
            transforms += self._policy.transforms

        # An image that misses a fixed pipeline's crop must still be resized, by the crop's stand-in.
        self._stand_in_ids: dict[int, int] = {}  # by slot
        for slot, op in enumerate(baseline):
            if stage.is_fixed and op.probability < 1 and is_crop_to_size(op):
                transforms.append(Transform(stand_in_for(op), magnitude=1, sign=1, seed=0))
                self._stand_in_ids[slot] = len(transforms)

        # By id, whether a transform is of the category mix, as AugMix is. An image may get only one of them.
        self._is_mix = np.array([False, *(transform.op.category == MIX for transform in transforms)])
        self._mix_once = stage.mix_once and draw_count > 1 and bool(self._is_mix.any())

        first_mix_id = 1 + len(transforms)
        self._batch_mix_ids = range(first_mix_id, first_mix_id + len(mix_ops))
        self._mix_thresholds = list(accumulate(op.probability for op in mix_ops))  # for a fixed pipeline
        transforms += [Transform(op, magnitude=1, sign=1, seed=0) for op in mix_ops]
        self.table = TransformTable(transforms)

    def draw(self, seed: int, time: int, indices: Indices) -> Plans:
        """Draw each image's transforms, and whether and how the batch is mixed. No state changes.

        Args:
            seed: The run's seed.
            time: The epoch, or the step in a run counted in steps.
            indices: A number for each image, such as its index in the dataset, so that each draws its own.

        Returns:
            The plans: for each image, the id and the seed of the transform in each slot, with id 0 for none.
        """
        numbers = np.asarray(indices).astype(np.uint64, copy=False)
        ids, seeds = _draw_slots(seed, time, numbers, self._slots, self._probabilities)
        for slot, stand_in_id in self._stand_in_ids.items():
            ids[ids[:, slot] == 0, slot] = stand_in_id

        if self._policy is not None:
            # The policy's draws replace those of the pool.
            pool = self._pool_slots
            policy_ids, policy_seeds = self._policy.draw(seeds.T[pool], slot_is_applied=ids.T[pool] > 0)
            ids = np.hstack([ids[:, : pool.start], policy_ids.T, ids[:, pool.stop :]])
            seeds = np.hstack([seeds[:, : pool.start], policy_seeds.T, seeds[:, pool.stop :]])

        if self._mix_once:
            _keep_first_mix(ids, self._is_mix)

        mix_id, mix_seed = self._draw_batch_mix(seed, time, numbers)
        return Plans(self.stage.name, self.table, ids, seeds, mix_id, mix_seed)

    def _draw_batch_mix(self, seed: int, time: int, indices: np.ndarray) -> tuple[int, int]:
        """Draw the op, such as Mixup or CutMix, that mixes a batch. Return its transform's id and its seed.

        The id is 0 if the batch is not mixed. The draw depends only on the run's `seed`, on `time` (the epoch
        or the step), and on the first of the images' `indices`.
        """
        if not self._batch_mix_ids or len(indices) == 0:
            return 0, 0
        mix_seed, op_draw, apply_draw = _draw_mix(seed, time, indices)
        if self.stage.is_fixed:  # each op has its own probability
            choice = bisect_right(self._mix_thresholds, op_draw)
            is_mixed = choice < len(self._batch_mix_ids)
        else:
            choice = int(op_draw * len(self._batch_mix_ids))
            is_mixed = apply_draw < self.stage.mix_probability
        return self._batch_mix_ids[choice] if is_mixed else 0, mix_seed


@compiled
def _draw_slots(
    seed: int, time: int, indices: np.ndarray, slots: np.ndarray, probabilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw a transform (an op, a level of magnitude and a sign) for each slot of each of N images.

    A slot holds at most one of an image's ops. Its seed's first four random numbers give the op, the level,
    the sign, and whether it is applied.

    Args:
        seed: The run's seed.
        time: The epoch, or the step in a run counted in steps.
        indices: A uint64 for each image.
        slots: For each slot: its part of the random key, the number of the first op that it may pick, and how
            many consecutive ops it picks from.
        probabilities: For each slot, the probability that its op is applied.

    Returns:
        The N×slots ids of the transforms, which count from 1, or 0 where none is applied; and their seeds.
    """
    ids = np.empty((len(indices), len(slots)), np.int64)
    seeds = np.empty(ids.shape, np.uint64)
    for slot in range(len(slots)):
        stream, first_op, op_count = slots[slot]
        for image in range(len(indices)):
            own_seed = bits_of((uint64(seed), uint64(_PLANS), uint64(time), indices[image], uint64(stream)))
            op = first_op + int(nth_uniform(own_seed, 0) * op_count)
            level = int(nth_uniform(own_seed, 1) * LEVELS)
            is_positive = nth_uniform(own_seed, 2) >= 0.5
            is_applied = nth_uniform(own_seed, 3) < probabilities[slot]
            # Ids go by op, then level, then sign. The flags are used as numbers, because the processor
            # cannot predict a branch on a random flag.
            transform_id = 1 + 2 * (op * LEVELS + level) + is_positive
            ids[image, slot] = transform_id * is_applied
            seeds[image, slot] = own_seed
    return ids, seeds


@compiled
def _keep_first_mix(ids: np.ndarray, is_mix: np.ndarray) -> None:
    """Clear, in N×slots transform ids, all but each image's first of those that `is_mix` flags by id."""
    for image in range(len(ids)):
        has_mix = False
        for slot in range(ids.shape[1]):
            if is_mix[ids[image, slot]]:
                if has_mix:
                    ids[image, slot] = 0
                has_mix = True


@compiled
def _draw_mix(seed: int, time: int, indices: np.ndarray) -> tuple[np.uint64, float, float]:
    """Draw the seed of a batch's mixing, and two numbers in [0, 1): for its op, and for whether it happens.

    They depend on the run's `seed`, the epoch or step `time`, and the first of the images' uint64 `indices`.
    """
    mix_seed = bits_of((uint64(seed), uint64(_MIXING), uint64(time), indices[0]))
    return mix_seed, nth_uniform(mix_seed, 0), nth_uniform(mix_seed, 1)


def _all_transforms(op: Op, stage: Stage) -> list[Transform]:
    """Return every magnitude and sign that the op can be drawn with in this stage of the schedule.

    There are `LEVELS` magnitudes, up to the stage's highest, each with the negative sign and then the
    positive.
    """
    highest = stage.highest_magnitude(op)
    is_weakened_crop = op.limit is None and op.category == BASELINE and highest < 1
    if is_weakened_crop:
        # A crop picks its own shift or zoom. Every level gets one magnitude, which scales their range.
        op = replace(op, limit=1)
        magnitudes = [highest] * LEVELS
    else:
        magnitudes = [level / (LEVELS - 1) * highest for level in range(LEVELS)]
    return [Transform(op, magnitude, sign, seed=0) for magnitude in magnitudes for sign in (-1, 1)]
