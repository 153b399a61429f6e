"""Lookup table of every (op, magnitude, sign), so that a batch's plans can be stored as integer ids."""

from collections.abc import Iterable
from functools import lru_cache
from typing import cast

import numpy as np

from ..base.errors import NoseError
from ..base.sample import Size
from ..primitives.primitive import Primitive, Resample
from ..primitives.program import Program
from .forms import BatchOp, FixedOp, SeededOp
from .op import Op, Params, Transform

_UNKNOWN = -1


class TransformTable:
    """Id 0 is no transform, and id n is the nth of `transforms`, whose seeds are left to each image."""

    def __init__(self, transforms: Iterable[Transform]) -> None:
        self.transforms = tuple(transforms)
        ops: list[Op | None] = [None, *(transform.op for transform in self.transforms)]
        firsts: dict[int, int] = {}
        # These arrays are indexed by id. An op goes by the first of its ids.
        self.op_ids = np.array([firsts.setdefault(id(op), number) for number, op in enumerate(ops)])
        self.amounts = np.array([0, *(transform.amount for transform in self.transforms)], float)
        self.is_fixed = np.array([isinstance(op, FixedOp) for op in ops])
        self.is_batch_op = np.array([isinstance(op, BatchOp) for op in ops])
        self.is_numpy_op = np.array([not isinstance(op, FixedOp | SeededOp | BatchOp | None) for op in ops])
        self._seeded = {number: op for number in firsts.values() if isinstance(op := ops[number], SeededOp)}
        self.resizes = np.isin(self.op_ids, [number for number, op in self._seeded.items() if op.new_size])

    def transform(self, number: int, seed: int) -> Transform:
        transform = self.transforms[number - 1]
        return Transform(transform.op, transform.magnitude, transform.sign, seed)

    def program(self, ids: np.ndarray, seeds: np.ndarray, size: Size, resample: Resample) -> Program:
        """From N×S ids of primitive ops. One that resizes must take up its whole slot."""
        cut = 1 + np.flatnonzero(self.resizes[ids[0, :-1]])
        if len(cut):
            first = self.program(ids[:, : cut[0]], seeds[:, : cut[0]], size, resample)
            return first.then(self.program(ids[:, cut[0] :], seeds[:, cut[0] :], first.sizes[-1], resample))

        program, last = self.fixed_program(ids, size, resample), self.op_ids[ids[0, -1]]
        ids, seeds = ids.ravel(), seeds.ravel()
        op_ids = self.op_ids[ids]
        for number, op in self._seeded.items():
            if len(places := (op_ids == number).nonzero()[0]):
                primitive = op.choose(Params(self.amounts[ids[places]], seeds[places]), size)
                program = program.put(places, _program_of(op, primitive, size, resample, len(places)))
        if self.resizes[last]:
            return program._replace(sizes=(*program.sizes[:-1], cast(Size, self._seeded[last].new_size)))
        return program

    def fixed_program(self, ids: np.ndarray, size: Size, resample: Resample) -> Program:
        """Of the fixed ops, each of which is worked out once for a size. Any other id does nothing."""
        if not self.is_fixed[ids].any():
            return Program.blank(len(ids), ids.shape[1], size)
        [known] = cell = _known_instructions(self, size, resample)
        for number in set(ids[known.opcodes[:, 0][ids] == _UNKNOWN].tolist()):
            transform = self.transforms[number - 1]
            primitive = cast(FixedOp, transform.op).choose(transform.amount, size)
            new = _program_of(transform.op, primitive, size, resample)
            # Into a copy, which other threads see whole or not at all.
            cell[0] = known = known._replace(instructions=known.instructions.copy()).put(number, new)
        instructions = known.instructions[:, 0].take(ids, axis=0)
        return Program(instructions, (size,) * ids.shape[1], known.tables, known.nested)


def _program_of(op: Op, primitive: Primitive, size: Size, resample: Resample, count: int = 1) -> Program:
    """Buffers are sized by what the ops declare, so a primitive must keep to that."""
    if primitive.output_size(size) != (getattr(op, "new_size", None) or size):
        raise NoseError(f"op {op.name!r} resizes, so it must be a seeded op whose option `size` says to what")
    return Program.of(primitive, size, resample, count)


@lru_cache(maxsize=64)
def _known_instructions(table: TransformTable, size: Size, resample: Resample) -> list[Program]:
    known = Program.blank(1 + len(table.transforms), 1, size)
    known.opcodes[table.is_fixed] = _UNKNOWN
    return [known]
