"""Drawing: a pure function of the seed, the moment (epoch or step) and the sample."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..base.rng import Stream, random_bits, uniform_table
from ..ops.forms import MixOp
from ..ops.op import BASELINE, LEVELS, MIX, Op, Step
from ..ops.table import Menu
from .plans import Plans
from .policies import PolicyTable
from .schedule import Stage

Samples = Sequence[int] | np.ndarray  # a number for each sample, which makes its draws its own


class Deck:
    """All that one stage can draw, laid out so that a whole batch draws at once."""

    def __init__(self, stage: Stage, ops: Sequence[Op]) -> None:
        active = [own for op in ops if (own := _in_stage(op, stage))]
        self.stage, self.mixers = stage, [op for op in active if isinstance(op, MixOp)]
        active = [op for op in active if not isinstance(op, MixOp)]
        baseline = [op for op in active if op.category == BASELINE]
        pool = [op for op in active if op.category != BASELINE]
        drawn = stage.ops_per_image if pool else 0
        # A baseline op that is listed after the pool's first op acts after the drawn ops.
        early = active.index(pool[0]) if pool else len(baseline)
        self._drawn = slice(early, early + drawn)

        # For each slot: its number among the draws, its first op, how many it chooses from, and its odds.
        slots = [(number, number, 1, op.probability) for number, op in enumerate(baseline)]
        slots[early:early] = [
            (len(baseline) + number, len(baseline), len(pool), stage.probability) for number in range(drawn)
        ]
        columns = np.array(slots).reshape(-1, 4).T[..., None]
        self._numbers, self._firsts, self._counts = columns[:3].astype(int)
        self._odds = columns[3]

        steps = [
            Step(op, level / (LEVELS - 1) * (1 if op.category == BASELINE else stage.magnitude), sign, seed=0)
            for op in (*baseline, *pool)
            for level in range(LEVELS)
            for sign in (-1, 1)
        ]
        self._policy = None if stage.policy == "random" else PolicyTable(stage.policy, pool, 1 + len(steps))
        self.menu = Menu(steps + (self._policy.steps if self._policy else []))
        mixes = np.array([False, *(step.op.category == MIX for step in self.menu.steps)])  # by pick
        self._only_once = mixes if stage.mix_once and drawn > 1 and mixes.any() else None

    def draw(self, seed: int, moment: int, samples: Samples) -> Plans:
        seeds = random_bits(seed, Stream.PLANS, moment, samples, self._numbers)  # S×N, as is all below
        choice, level, sign, gate = uniform_table(seeds, 0, 4)
        op = self._firsts + (choice * self._counts).astype(int)
        applied = gate < self._odds
        picks = (2 * (op * LEVELS + (level * LEVELS).astype(int)) + (sign >= 0.5) + 1) * applied
        if self._policy:
            drawn = self._drawn
            followed = self._policy.follow(choice[drawn], seeds[drawn], applied[drawn])
            picks, seeds = (
                np.concatenate([whole[: drawn.start], part, whole[drawn.stop :]])
                for whole, part in zip((picks, seeds), followed, strict=True)
            )
        if self._only_once is not None:
            mixes = self._only_once[picks]
            picks = picks * ~(mixes & (mixes.cumsum(axis=0) > 1))
        return Plans(self.stage.name, self.menu, picks.T, seeds.T)

    def draw_mix(self, seed: int, moment: int, samples: Samples) -> Step | None:
        """The op, if any, that mixes the batch of these samples."""
        if not self.mixers:
            return None
        bits = random_bits(seed, Stream.MIXING, moment, samples[0])
        choice, gate = uniform_table(bits, 0, 2)[:, 0].tolist()
        if gate >= self.stage.mix_probability:
            return None
        return Step(self.mixers[int(choice * len(self.mixers))], 1, 1, int(bits[0]))


def _in_stage(op: Op, stage: Stage) -> Op | None:
    if stage.draws(op.name, op.category):
        return op.without(stage.exclude_ops)
    if op.stand_in and op.category in stage.categories:
        return replace(op, name=op.stand_in.__name__, function=op.stand_in)
    return None
