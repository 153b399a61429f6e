"""Lookup table of every (op, magnitude, sign), so that a batch's plans can be stored as integer ids."""

from collections.abc import Iterable
from functools import lru_cache
from typing import cast

import numpy as np

from ..base.errors import NoseError
from ..base.sample import Size
from ..primitives.primitive import WIDTH, Primitive, Resample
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
        self.ops = [op for number in firsts.values() if (op := ops[number])]
        self.amounts = np.array([0, *(transform.amount for transform in self.transforms)], float)
        self.is_fixed = np.array([isinstance(op, FixedOp) for op in ops])
        self.mirrors = np.array([bool(op and op.mirrors) for op in ops])
        self.is_batch_op = np.array([isinstance(op, BatchOp) for op in ops])
        self.is_numpy_op = np.array([not isinstance(op, FixedOp | SeededOp | BatchOp | None) for op in ops])
        self._seeded = {number: op for number in firsts.values() if isinstance(op := ops[number], SeededOp)}
        self.resizes = np.isin(self.op_ids, [number for number, op in self._seeded.items() if op.new_size])

    def transform(self, number: int, seed: int) -> Transform:
        transform = self.transforms[number - 1]
        return Transform(transform.op, transform.magnitude, transform.sign, seed)

    def ids_of(self, ops: Iterable[Op]) -> np.ndarray:
        """By id: whether it is one of these ops'."""
        names = {op.name for op in ops}
        return np.array([False, *(transform.op.name in names for transform in self.transforms)])

    def program(
        self, ids: np.ndarray, seeds: np.ndarray, size: Size, resample: Resample, for_targets: bool = False
    ) -> Program:
        """From N×S ids of primitive ops. One that resizes must take up its whole slot."""
        if len(cuts := 1 + np.flatnonzero(self.resizes[ids[0, :-1]])):
            first = self.program(ids[:, : cuts[0]], seeds[:, : cuts[0]], size, resample, for_targets)
            rest = ids[:, cuts[0] :], seeds[:, cuts[0] :]
            return first.then(self.program(*rest, first.sizes[-1], resample, for_targets))

        program, last = self.fixed_program(ids, size, resample), self.op_ids[ids[0, -1]]
        if program.opcodes.shape != ids.shape:  # each slot has become two
            ids, seeds = ids[..., None] * np.array([0, 1]), seeds.repeat(2, axis=1)
        ids, seeds = ids.ravel(), seeds.ravel()
        op_ids = self.op_ids[ids]
        for number, op in self._seeded.items():
            if len(places := (op_ids == number).nonzero()[0]):
                primitive = op.choose(Params(self.amounts[ids[places]], seeds[places]), size)
                primitive = primitive.for_targets() if for_targets else primitive
                program = program.put(places, _program_of(op, primitive, size, resample, len(places)))
        if self.resizes[last]:
            return program._replace(sizes=(*program.sizes[:-1], cast(Size, self._seeded[last].new_size)))
        return program

    def fixed_program(self, ids: np.ndarray, size: Size, resample: Resample) -> Program:
        """Of the fixed ops, each of which is worked out once for a size. Any other id does nothing.

        If some op is two primitives, every id gets two slots.
        """
        if not self.is_fixed[ids].any():
            return Program.blank(len(ids), ids.shape[1], size)
        [known] = cell = _known_instructions(self, size, resample)
        for number in set(ids[known.opcodes[:, 0][ids] == _UNKNOWN].tolist()):
            transform = self.transforms[number - 1]
            known = known._replace(instructions=known.instructions.copy())  # so that threads see all or none
            for slot, primitive in enumerate(cast(FixedOp, transform.op).primitives(transform, size)):
                known = known.put(2 * number + slot, _program_of(transform.op, primitive, size, resample))
            cell[0] = known
        slots = 2 if known.opcodes[:, 1].any() else 1
        instructions = known.instructions[:, :slots].take(ids, axis=0).reshape(len(ids), -1, WIDTH)
        return Program(instructions, (size,) * instructions.shape[1], known.tables, known.nested)


def _program_of(op: Op, primitive: Primitive, size: Size, resample: Resample, count: int = 1) -> Program:
    """Buffers are sized by what the ops declare, so a primitive must keep to that."""
    if primitive.output_size(size) != (getattr(op, "new_size", None) or size):
        raise NoseError(f"op {op.name!r} resizes, so it must be a seeded op whose option `size` says to what")
    return Program.of(primitive, size, resample, count)


@lru_cache(maxsize=64)
def _known_instructions(table: TransformTable, size: Size, resample: Resample) -> list[Program]:
    known = Program.blank(1 + len(table.transforms), 2, size)
    known.opcodes[table.is_fixed, 0] = _UNKNOWN
    return [known]
