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
        """Give each transform (an op with a magnitude and sign) an id from 1, and build arrays by id.

        Index 0 of each array stands for no transform. An op's own id is that of its first transform.
        """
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
        """Return the op, magnitude and sign that this id stands for, with an image's own seed.

        Ids count from 1, since 0 means no transform.
        """
        transform = self.transforms[transform_id - 1]
        return Transform(transform.op, transform.magnitude, transform.sign, seed)

    def mask_of_ops(self, ops: Iterable[Op]) -> np.ndarray:
        """Return a mask, indexed by transform id, of the transforms whose op has the name of one of `ops`."""
        names = {op.name for op in ops}
        return _flags_by_id(transform.op.name in names for transform in self.transforms)

    def program(
        self, ids: np.ndarray, seeds: np.ndarray, size: Size, resample: Resample, *, for_targets: bool = False
    ) -> Program:
        """Encode a batch's drawn transforms as a program: pixel operations as integers, for the kernels.

        Args:
            ids: N×slots ids of the transforms that each image gets in turn, or 0 for none. An op that resizes
                must be in the same slot (column) for every image.
            seeds: N×slots seeds of those transforms.
            size: The size of the images before the first slot.
            resample: How warps are to read between pixels.
            for_targets: Whether masks, boxes or keypoints must be able to follow the pixels.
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
        """Encode drawn transforms, of which only the last may resize, as a program of pixel operations.

        Fixed ops, which depend only on their magnitude, come from a cache. Each seeded op, which makes random
        choices of its own, is then asked for one primitive (pixel operation) for all the images that drew it.

        Args:
            ids: N×slots ids of the transforms that each image gets in turn, or 0 for none.
            seeds: N×slots seeds of those transforms.
            size: The size of the input images.
            resample: How warps are to read between pixels.
            for_targets: Whether masks, boxes or keypoints must be able to follow the pixels.
        """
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
        """Encode the fixed ops, which depend only on their magnitude, as a program of pixel operations.

        Args:
            ids: N×slots ids of the transforms that each image gets in turn. Those of other ops become no-ops.
            size: The size of the images.
            resample: How warps are to read between pixels.

        Returns:
            A program with one step for each slot; or with two, if any fixed op that has been needed at this
            size is two pixel operations, as a separable blur is.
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
        """Start an empty cache of the encoded pixel operations of each transform in `table`, at this size.

        Only fixed ops, which depend on nothing but their magnitude, are cached. Each is marked as not built.
        """
        self._transforms = table.transforms
        self._size = size
        self._resample = resample
        self._by_id = Program.blank(1 + len(table.transforms), _MAX_PRIMITIVES, size)
        self._by_id.opcodes[table.is_fixed, 0] = _NOT_BUILT

    def covering(self, ids: np.ndarray) -> Program:
        """Encode the pixel operations of any of these transform ids that are not cached yet.

        Returns:
            The whole cache, as a program whose row n holds the one or two operations of transform n.
        """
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
    """Return the shared cache of encoded pixel operations for a table's transforms, at this image size."""
    return _FixedInstructions(table, size, resample)


def _flags_by_id(flags: Iterable[bool]) -> np.ndarray:
    """Return a flag for each transform as an array indexed by its id, with False for id 0, which is none."""
    return np.array([False, *flags], bool)


def _checked_program(op: Op, primitive: Primitive, size: Size, resample: Resample, count: int = 1) -> Program:
    """Encode `primitive`, the pixel operation that an op chose, as a program for `count` images of `size`.

    Raises:
        NoseError: If it gives another size than the op declares. The kernels size their buffers by that.
    """
    declared_size = getattr(op, "new_size", None) or size
    if primitive.output_size(size) != declared_size:
        raise NoseError(f"op {op.name!r} resizes, so it must be a seeded op whose option `size` says to what")
    return Program.of(primitive, size, resample, count)
