"""Drawing a batch's plans: a pure function of the seed, the place in training and the images' indices."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..base.compiled import compiled
from ..base.rng import Stream, nth_uniform, random_bits, uniform, uniform_table
from ..ops.forms import MixOp
from ..ops.op import BASELINE, LEVELS, MIX, Op, Transform
from ..ops.table import TransformTable
from .plans import Plans
from .policies import PolicyTable
from .schedule import Stage

Indices = Sequence[int] | np.ndarray  # a number for each image, which makes its plan its own


class PlanSampler:
    """Draws the plans of one stage, for a whole batch at once."""

    def __init__(self, stage: Stage, ops: Sequence[Op]) -> None:
        active = [own for op in ops if (own := _in_stage(op, stage))]
        self.stage, mixers = stage, [Transform(op, 1, 1, seed=0) for op in active if isinstance(op, MixOp)]
        active = [op for op in active if not isinstance(op, MixOp)]
        baseline = [op for op in active if op.category == BASELINE]
        pool = [op for op in active if op.category != BASELINE]
        drawn = stage.ops_per_image if pool else 0
        # A baseline op that is listed after the pool's first op acts after the drawn ops.
        early = active.index(pool[0]) if pool else len(baseline)
        self._pool_slots = slice(early, early + drawn)

        # For each slot: its random stream, its first op, how many ops it chooses from, and its probability.
        slots = [(number, number, 1, op.probability) for number, op in enumerate(baseline)]
        slots[early:early] = [
            (len(baseline) + number, len(baseline), len(pool), stage.probability) for number in range(drawn)
        ]
        columns = np.array(slots, float).reshape(-1, 4).T.copy()
        self._streams, self._firsts, self._counts = columns[:3].astype(int)
        self._probabilities = columns[3]

        transforms = [each for op in (*baseline, *pool) for each in _transforms(op, stage)]
        self._policy = (
            None if stage.policy == "random" else PolicyTable(stage.policy, pool, 1 + len(transforms))
        )
        transforms += self._policy.transforms if self._policy else []
        mixes = np.array([False, *(transform.op.category == MIX for transform in transforms)])  # by id
        self._only_once = mixes if stage.mix_once and drawn > 1 and mixes.any() else None
        self._mix_ids = range(1 + len(transforms), 1 + len(transforms) + len(mixers))
        self.table = TransformTable(transforms + mixers)

    def draw(self, seed: int, time: int, indices: Indices) -> Plans:
        """`time` is the epoch, or the step in a run that is counted in steps."""
        seeds = random_bits(
            seed, Stream.PLANS, time, indices, self._streams[:, None]
        )  # slots×N, as is all below
        ids = _ids(seeds, self._firsts, self._counts, self._probabilities)
        if self._policy:
            pool = self._pool_slots
            by_policy = self._policy.draw(uniform(seeds[pool], 0), seeds[pool], ids[pool] > 0)
            ids, seeds = (
                np.concatenate([whole[: pool.start], part, whole[pool.stop :]])
                for whole, part in zip((ids, seeds), by_policy, strict=True)
            )
        if self._only_once is not None:
            mixes = self._only_once[ids]
            ids = ids * ~(mixes & (mixes.cumsum(axis=0) > 1))
        return Plans(self.stage.name, self.table, ids.T, seeds.T, *self._draw_mix(seed, time, indices))

    def _draw_mix(self, seed: int, time: int, indices: Indices) -> tuple[int, int]:
        """The id, or else 0, and the seed of the op that mixes the batch."""
        if not self._mix_ids or not len(indices):
            return 0, 0
        bits = random_bits(seed, Stream.MIXING, time, indices[0])
        choice, chance = uniform_table(bits, 0, 2)[:, 0].tolist()
        chosen = self._mix_ids[int(choice * len(self._mix_ids))]
        return chosen if chance < self.stage.mix_probability else 0, int(bits[0])


@compiled
def _ids(seeds: np.ndarray, firsts: np.ndarray, counts: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """A seed's first four random numbers give its op, its level, its sign, and whether it is applied."""
    ids = np.empty(seeds.shape, np.int64)
    for slot in range(len(seeds)):
        for row in range(seeds.shape[1]):
            seed = seeds[slot, row]
            op = firsts[slot] + int(nth_uniform(seed, 0) * counts[slot])
            level, sign = int(nth_uniform(seed, 1) * LEVELS), nth_uniform(seed, 2) >= 0.5
            ids[slot, row] = (2 * (op * LEVELS + level) + sign + 1) * (
                nth_uniform(seed, 3) < probabilities[slot]
            )
    return ids


def _in_stage(op: Op, stage: Stage) -> Op | None:
    if stage.draws(op.name, op.category):
        return op.without(stage.exclude_ops)
    if op.stand_in and op.category in stage.categories:
        return replace(op, name=op.stand_in.__name__, function=op.stand_in)
    return None


def _transforms(op: Op, stage: Stage) -> list[Transform]:
    """For each level, with each sign."""
    highest, levels = stage.highest_magnitude(op), [level / (LEVELS - 1) for level in range(LEVELS)]
    if op.limit is None and op.category == BASELINE and highest < 1:  # a crop, which draws its own amount
        op, levels = replace(op, limit=1), [1] * LEVELS
    return [Transform(op, level * highest, sign, seed=0) for level in levels for sign in (-1, 1)]
