"""Lookup table of every (op, magnitude, sign), so that a batch's plans can be stored as integer ids."""

from collections.abc import Iterable
from functools import lru_cache
from typing import cast

import numpy as np

from ..base.errors import NoseError
from ..base.sample import Size
from ..primitives.primitive import INSTRUCTION_LENGTH, Primitive, Resample
from ..primitives.program import Program
from .forms import BatchOp, FixedOp, SeededOp
from .op import Op, Params, Transform

_NOT_BUILT = -1  # the opcode of a fixed op whose instructions have not been needed yet
_MAX_PRIMITIVES = 2  # that a fixed op may return


class TransformTable:
    """The transforms that plans may hold, by id. Each image's seeds are kept apart from them.

    Id 0 is no transform, and id n is the nth of `transforms`. The arrays are indexed by id.

    Attributes:
        transforms: The transforms, from id 1 on.
        ops: Their distinct ops.
        op_ids: The first id that has the same op, which stands for that op.
        amounts: The magnitude, in the op's own units.
        is_fixed: Whether the op is a `FixedOp`.
        is_batch_op: Whether the op is a `BatchOp`.
        is_numpy_op: Whether the op is neither made of primitives nor a `BatchOp`.
        mirrors: Whether the op mirrors the image.
        resizes: Whether the op brings images to a size of its own.
    """

    def __init__(self, transforms: Iterable[Transform]) -> None:
        self.transforms = tuple(transforms)
        self.ops: list[Op] = []
        self._seeded_ops: dict[int, SeededOp] = {}  # by op id

        op_ids = [0]
        first_ids: dict[int, int] = {}  # by the op's identity
        for transform_id, transform in enumerate(self.transforms, start=1):
            op = transform.op
            if id(op) not in first_ids:
                first_ids[id(op)] = transform_id
                self.ops.append(op)
                if isinstance(op, SeededOp):
                    self._seeded_ops[transform_id] = op
            op_ids.append(first_ids[id(op)])
        self.op_ids = np.array(op_ids)

        ops = [transform.op for transform in self.transforms]
        self.amounts = np.array([0, *(transform.amount for transform in self.transforms)], float)
        self.is_fixed = _flags_by_id(isinstance(op, FixedOp) for op in ops)
        self.is_batch_op = _flags_by_id(isinstance(op, BatchOp) for op in ops)
        self.is_numpy_op = _flags_by_id(not isinstance(op, FixedOp | SeededOp | BatchOp) for op in ops)
        self.mirrors = _flags_by_id(op.mirrors for op in ops)
        self.resizes = np.isin(self.op_ids, [op_id for op_id, op in self._seeded_ops.items() if op.new_size])

    def transform(self, transform_id: int, seed: int) -> Transform:
        """Return the transform with this id, which must not be 0, with an image's own seed."""
        transform = self.transforms[transform_id - 1]
        return Transform(transform.op, transform.magnitude, transform.sign, seed)

    def mask_of_ops(self, ops: Iterable[Op]) -> np.ndarray:
        """Return, for each id, whether its op has the name of one of these."""
        names = {op.name for op in ops}
        return _flags_by_id(transform.op.name in names for transform in self.transforms)

    def program(
        self, ids: np.ndarray, seeds: np.ndarray, size: Size, resample: Resample, *, for_targets: bool = False
    ) -> Program:
        """Return the program for a batch's plans.

        Args:
            ids: N×slots ids of ops that are made of primitives. One that resizes must fill its whole slot.
            seeds: N×slots seeds.
            size: The size of the images before the first slot.
            resample: How warps are to read between pixels.
            for_targets: Whether targets must be able to follow the pixels.
        """
        # The ops after a resize work at the new size, so each part of the program ends at a resize.
        early_resizes = np.flatnonzero(self.resizes[ids[0, :-1]])
        if len(early_resizes) == 0:
            return self._program_at_one_size(ids, seeds, size, resample, for_targets=for_targets)
        cut = early_resizes[0] + 1
        first = self._program_at_one_size(
            ids[:, :cut], seeds[:, :cut], size, resample, for_targets=for_targets
        )
        rest = self.program(ids[:, cut:], seeds[:, cut:], first.sizes[-1], resample, for_targets=for_targets)
        return first.then(rest)

    def _program_at_one_size(
        self, ids: np.ndarray, seeds: np.ndarray, size: Size, resample: Resample, *, for_targets: bool
    ) -> Program:
        """Return the program for ids of which only the last slot may resize."""
        last_op_id = self.op_ids[ids[0, -1]]
        program = self.fixed_program(ids, size, resample)
        if program.opcodes.shape != ids.shape:
            # Each slot has become two. A seeded op takes the second, so that a resize still comes last.
            ids = np.stack([np.zeros_like(ids), ids], axis=-1)
            seeds = seeds.repeat(2, axis=1)

        ids = ids.ravel()
        seeds = seeds.ravel()
        op_ids = self.op_ids[ids]
        for op_id, op in self._seeded_ops.items():
            [indices] = (op_ids == op_id).nonzero()
            if len(indices) == 0:
                continue
            primitive = op.choose(Params(self.amounts[ids[indices]], seeds[indices]), size)
            if for_targets:
                primitive = primitive.for_targets()
            program = program.overwrite(
                indices, _checked_program(op, primitive, size, resample, len(indices))
            )

        if self.resizes[last_op_id]:
            new_size = cast(Size, self._seeded_ops[last_op_id].new_size)
            return program._replace(sizes=(*program.sizes[:-1], new_size))
        return program

    def fixed_program(self, ids: np.ndarray, size: Size, resample: Resample) -> Program:
        """Return the program for the fixed ops among N×slots ids. Any other id does nothing.

        If some fixed op that has been needed at this size is two primitives, every id gets two slots.
        """
        count, slots = ids.shape
        if not self.is_fixed[ids].any():
            return Program.blank(count, slots, size)
        by_id = _fixed_instructions(self, size, resample).covering(ids)
        slots_per_id = 2 if by_id.opcodes[:, 1].any() else 1
        instructions = (
            by_id.instructions[:, :slots_per_id].take(ids, axis=0).reshape(count, -1, INSTRUCTION_LENGTH)
        )
        return Program(instructions, (size,) * (slots * slots_per_id), by_id.tables, by_id.nested)


class _FixedInstructions:
    """The instructions of a table's fixed ops at one size, each built when it is first needed."""

    def __init__(self, table: TransformTable, size: Size, resample: Resample) -> None:
        self._transforms = table.transforms
        self._size = size
        self._resample = resample
        self._by_id = Program.blank(1 + len(table.transforms), _MAX_PRIMITIVES, size)
        self._by_id.opcodes[table.is_fixed, 0] = _NOT_BUILT

    def covering(self, ids: np.ndarray) -> Program:
        """Return a program with a row for each id of the table, in which these ids' rows are built."""
        by_id = self._by_id
        is_missing = by_id.opcodes[:, 0][ids] == _NOT_BUILT
        for transform_id in set(ids[is_missing].tolist()):
            transform = self._transforms[transform_id - 1]
            primitives = cast(FixedOp, transform.op).primitives(transform, self._size)
            # Edit a copy, so that other threads see all of a transform's instructions or none.
            by_id = by_id._replace(instructions=by_id.instructions.copy())
            for slot, primitive in enumerate(primitives):
                program = _checked_program(transform.op, primitive, self._size, self._resample)
                by_id = by_id.overwrite(_MAX_PRIMITIVES * transform_id + slot, program)
            self._by_id = by_id
        return by_id


@lru_cache(maxsize=64)
def _fixed_instructions(table: TransformTable, size: Size, resample: Resample) -> _FixedInstructions:
    return _FixedInstructions(table, size, resample)


def _flags_by_id(flags: Iterable[bool]) -> np.ndarray:
    """Return a flag for each transform as an array that is indexed by id, with False for id 0."""
    return np.array([False, *flags], bool)


def _checked_program(op: Op, primitive: Primitive, size: Size, resample: Resample, count: int = 1) -> Program:
    """Return the program for an op's primitive, which must give the size that the op declares.

    The back ends size their buffers by those declarations.
    """
    declared_size = getattr(op, "new_size", None) or size
    if primitive.output_size(size) != declared_size:
        raise NoseError(f"op {op.name!r} resizes, so it must be a seeded op whose option `size` says to what")
    return Program.of(primitive, size, resample, count)
