"""A menu numbers steps, so that a batch's plans are one array of picks, and become a program in bulk."""

from collections.abc import Iterable
from functools import lru_cache
from typing import cast

import numpy as np

from ..base.sample import Size
from ..primitives.primitive import Resample
from ..primitives.program import Program
from .forms import BatchOp, FixedOp, PrimitiveOp, SeededOp
from .op import Op, Step, Steps

_UNKNOWN = -1


class Menu:
    """Pick 0 is no step, and pick n is the nth of `steps`, whose seeds are left to each image."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self.steps = tuple(steps)
        ops: list[Op | None] = [None, *(step.op for step in self.steps)]
        firsts: dict[int, int] = {}
        # These arrays are indexed by pick. An op's number is its first pick.
        self.op_numbers = np.array([firsts.setdefault(id(op), pick) for pick, op in enumerate(ops)])
        self.amounts = np.array([0, *(step.amount for step in self.steps)], float)
        self.fixed = np.array([isinstance(op, FixedOp) for op in ops])
        self.batched = np.array([isinstance(op, BatchOp) for op in ops])
        self.on_host = np.array([not isinstance(op, PrimitiveOp | BatchOp | None) for op in ops])
        self._seeded = {pick: op for pick in firsts.values() if isinstance(op := ops[pick], SeededOp)}
        self.resizes = np.isin(self.op_numbers, [pick for pick, op in self._seeded.items() if op.new_size])

    def step(self, pick: int, seed: int) -> Step:
        step = self.steps[pick - 1]
        return Step(step.op, step.magnitude, step.sign, seed)

    def program(self, picks: np.ndarray, seeds: np.ndarray, size: Size, resample: Resample) -> Program:
        """From N×S picks of primitive ops. One that resizes must take up its whole slot."""
        cut = 1 + np.flatnonzero(self.resizes[picks[0, :-1]])
        if len(cut):
            first = self.program(picks[:, : cut[0]], seeds[:, : cut[0]], size, resample)
            return first.then(self.program(picks[:, cut[0] :], seeds[:, cut[0] :], first.sizes[-1], resample))

        program, last = self.fixed_program(picks, size, resample), self.op_numbers[picks[0, -1]]
        picks, seeds = picks.ravel(), seeds.ravel()
        op_numbers = self.op_numbers[picks]
        for number, op in self._seeded.items():
            if len(places := (op_numbers == number).nonzero()[0]):
                primitive = op.choose(Steps(self.amounts[picks[places]], seeds[places]), size)
                program = program.put(places, Program.of(primitive, size, resample, len(places)))
        if self.resizes[last]:
            return program._replace(sizes=(*program.sizes[:-1], cast(Size, self._seeded[last].new_size)))
        return program

    def fixed_program(self, picks: np.ndarray, size: Size, resample: Resample) -> Program:
        """Of the fixed ops, each of which is worked out once for a size. Any other pick does nothing."""
        if not self.fixed[picks].any():
            return Program.blank(len(picks), picks.shape[1], size)
        [known] = cell = _known_instructions(self, size, resample)
        for pick in set(picks[known.opcodes[:, 0][picks] == _UNKNOWN].tolist()):
            step = self.steps[pick - 1]
            new = Program.of(cast(FixedOp, step.op).choose(step.amount, size), size, resample)
            # Into a copy, which other threads see whole or not at all.
            cell[0] = known = known._replace(instructions=known.instructions.copy()).put(pick, new)
        instructions = known.instructions[:, 0].take(picks, axis=0)
        return Program(instructions, (size,) * picks.shape[1], known.tables, known.nested)


@lru_cache(maxsize=64)
def _known_instructions(menu: Menu, size: Size, resample: Resample) -> list[Program]:
    known = Program.blank(1 + len(menu.steps), 1, size)
    known.opcodes[menu.fixed] = _UNKNOWN
    return [known]
