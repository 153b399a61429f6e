"""Lookup table of every (op, magnitude, sign), so that a batch's plans can be stored as integer ids."""

from collections.abc import Iterable
from functools import lru_cache, reduce
from typing import cast

import numpy as np

from ..base.compiled import compiled
from ..base.errors import NoseError
from ..base.sample import Size
from ..primitives.primitive import INSTRUCTION_LENGTH, Primitive, Resample
from ..primitives.program import Program
from .forms import BatchOp, FixedOp, SeededOp
from .op import Op, Params, Transform

_NOT_BUILT = -1  # the opcode of a fixed op whose instructions have not been needed yet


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
        has_batch_ops: Whether any op is a `BatchOp`.
        has_numpy_ops: Whether any op is neither made of primitives nor a `BatchOp`.
    """

    def __init__(self, transforms: Iterable[Transform]) -> None:
        """Give each transform (an op with a magnitude and sign) an id from 1, and build arrays by id.

        Index 0 of each array stands for no transform. An op's own id is that of its first transform.
        """
        self.transforms = tuple(transforms)
        self.ops: list[Op] = []
        op_ids = [0]
        first_ids: dict[int, int] = {}  # by the op's identity
        for transform_id, transform in enumerate(self.transforms, start=1):
            op = transform.op
            if id(op) not in first_ids:
                first_ids[id(op)] = transform_id
                self.ops.append(op)
            op_ids.append(first_ids[id(op)])
        self.op_ids = np.array(op_ids)

        ops = [transform.op for transform in self.transforms]
        self.amounts = np.array([0, *(transform.amount for transform in self.transforms)], float)
        self.is_fixed = _flags_by_id(isinstance(op, FixedOp) for op in ops)
        self.is_batch_op = _flags_by_id(isinstance(op, BatchOp) for op in ops)
        self.is_numpy_op = _flags_by_id(not isinstance(op, FixedOp | SeededOp | BatchOp) for op in ops)
        self.mirrors = _flags_by_id(op.mirrors for op in ops)
        self.resizes = _flags_by_id(isinstance(op, SeededOp) and bool(op.new_size) for op in ops)
        self.has_batch_ops = bool(self.is_batch_op.any())
        self.has_numpy_ops = bool(self.is_numpy_op.any())

        # By id, the op's position among the seeded ops. Any other op comes after them all.
        self._seeded_ops = [op for op in self.ops if isinstance(op, SeededOp)]
        positions = {id(op): position for position, op in enumerate(self._seeded_ops)}
        not_seeded = len(self._seeded_ops)
        self._seeded_positions = np.array([not_seeded, *(positions.get(id(op), not_seeded) for op in ops)])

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
        # The ops after a resize work at the new size, so each resize is a part of the program by itself.
        parts = []
        start = 0
        for slot, transform_id in enumerate(ids[0].tolist()):
            if not self.resizes[transform_id]:
                continue
            if start < slot:
                before = np.s_[:, start:slot]
                parts.append(
                    self._at_one_size(ids[before], seeds[before], size, resample, for_targets=for_targets)
                )
            op = cast(SeededOp, self.transforms[transform_id - 1].op)
            params = Params(self.amounts[ids[:, slot]], seeds[:, slot])
            parts.append(_seeded_program(op, params, size, resample, for_targets=for_targets))
            size = parts[-1].sizes[0]
            start = slot + 1
        if start < ids.shape[1]:
            parts.append(
                self._at_one_size(ids[:, start:], seeds[:, start:], size, resample, for_targets=for_targets)
            )
        return reduce(Program.then, parts)

    def _at_one_size(
        self, ids: np.ndarray, seeds: np.ndarray, size: Size, resample: Resample, *, for_targets: bool
    ) -> Program:
        """Encode drawn transforms, of which none resizes, as a program of pixel operations.

        Fixed ops, which depend only on their magnitude, come from a cache. Each seeded op, which makes random
        choices of its own, is then asked for one primitive (pixel operation) for all the images that drew it.

        Args:
            ids: N×slots ids of the transforms that each image gets in turn, or 0 for none.
            seeds: N×slots seeds of those transforms.
            size: The size of the input images.
            resample: How warps are to read between pixels.
            for_targets: Whether masks, boxes or keypoints must be able to follow the pixels.
        """
        ids = np.ascontiguousarray(ids)
        program = self.fixed_program(ids, size, resample)
        steps_per_slot = len(program.sizes) // ids.shape[1]
        ends, places, amounts, own_seeds = _sort_by_seeded_op(
            ids, np.ascontiguousarray(seeds), self._seeded_positions, self.amounts, steps_per_slot
        )
        start = 0
        for op, end in zip(self._seeded_ops, ends.tolist(), strict=True):
            if start < end:
                params = Params(amounts[start:end], own_seeds[start:end])
                own_program = _seeded_program(op, params, size, resample, for_targets=for_targets)
                program = program.overwrite(places[start:end], own_program)
            start = end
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
        return _fixed_instructions(self, size, resample).program(ids)


@compiled
def _sort_by_seeded_op(
    ids: np.ndarray, seeds: np.ndarray, positions: np.ndarray, amounts: np.ndarray, steps_per_slot: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Gather the drawn transforms of each seeded op, so that the op can be asked once for all its images.

    Args:
        ids: N×slots ids of the drawn transforms.
        seeds: Their seeds.
        positions: By id, the op's position among the S seeded ops, or S for any other op, as for id 0.
        amounts: By id, the transform's amount.
        steps_per_slot: How many steps of the program a slot becomes. A seeded op takes the last.

    Returns:
        Where each seeded op's transforms end in the other three arrays. Those hold each transform's flat
        index among the program's instructions, its amount and its seed.
    """
    flat_ids = ids.ravel()
    flat_seeds = seeds.ravel()
    op_count = positions[0]
    counts = np.zeros(op_count + 1, np.int64)
    for transform_id in flat_ids:
        counts[positions[transform_id]] += 1
    ends = np.cumsum(counts)

    free = ends - counts  # where each op's next transform goes
    places = np.empty(len(flat_ids), np.int64)
    sorted_amounts = np.empty(len(flat_ids))
    sorted_seeds = np.empty(len(flat_ids), np.uint64)
    for i, transform_id in enumerate(flat_ids):
        index = free[positions[transform_id]]
        free[positions[transform_id]] += 1
        places[index] = (i + 1) * steps_per_slot - 1
        sorted_amounts[index] = amounts[transform_id]
        sorted_seeds[index] = flat_seeds[i]
    return ends[:op_count], places, sorted_amounts, sorted_seeds


class _FixedInstructions:
    """The instructions of a table's fixed ops at one size, each built when it is first needed."""

    def __init__(self, table: TransformTable, size: Size, resample: Resample) -> None:
        """Start an empty cache of the encoded pixel operations of each transform in `table`, at this size.

        Only fixed ops, which depend on nothing but their magnitude, are cached. Each is marked as not built.
        """
        self._transforms = table.transforms
        self._size = size
        self._resample = resample
        self._by_id = Program.blank(1 + len(table.transforms), 1, size)
        self._by_id.opcodes[table.is_fixed, 0] = _NOT_BUILT

    def program(self, ids: np.ndarray) -> Program:
        """Return the program for N×slots transform ids, first encoding any that are not cached yet."""
        by_id = self._by_id  # Another thread may replace it, but never changes it.
        instructions, missing_id = _look_up(ids, by_id.instructions)
        if missing_id:
            by_id = self._with_all_of(ids)
            self._by_id = by_id
            instructions, _ = _look_up(ids, by_id.instructions)
        return Program(instructions, (self._size,) * instructions.shape[1], by_id.tables, by_id.nested)

    def _with_all_of(self, ids: np.ndarray) -> Program:
        """Return a copy of the cache that has the pixel operations of all these transform ids.

        It is a program whose row n holds the operations of transform n. It has one step, until some transform
        needs two.
        """
        by_id = self._by_id._replace(instructions=self._by_id.instructions.copy())
        is_missing = by_id.opcodes[:, 0][ids] == _NOT_BUILT
        for transform_id in set(ids[is_missing].tolist()):
            transform = self._transforms[transform_id - 1]
            primitives = cast(FixedOp, transform.op).primitives(transform, self._size)
            while len(by_id.sizes) < len(primitives):
                by_id = by_id.then(Program.blank(len(by_id.instructions), 1, self._size))
            for step, primitive in enumerate(primitives):
                program = _checked_program(transform.op, primitive, self._size, self._resample)
                by_id = by_id.overwrite(len(by_id.sizes) * transform_id + step, program)
        return by_id


@compiled
def _look_up(ids: np.ndarray, by_id: np.ndarray) -> tuple[np.ndarray, int]:
    """Look up the instructions of N×slots transform ids in `by_id`, which has some steps for each id.

    Returns:
        The N×(slots × steps) instructions; and an id whose instructions are not built yet, or 0.
    """
    count, slots = ids.shape
    steps = by_id.shape[1]
    instructions = np.empty((count, slots * steps, INSTRUCTION_LENGTH), np.int64)
    missing_id = 0
    for row in range(count):
        for slot in range(slots):
            transform_id = ids[row, slot]
            if by_id[transform_id, 0, 0] == _NOT_BUILT:
                missing_id = transform_id
            for step in range(steps):
                for field in range(INSTRUCTION_LENGTH):
                    instructions[row, slot * steps + step, field] = by_id[transform_id, step, field]
    return instructions, missing_id


@lru_cache(maxsize=64)
def _fixed_instructions(table: TransformTable, size: Size, resample: Resample) -> _FixedInstructions:
    """Return the shared cache of encoded pixel operations for a table's transforms, at this image size."""
    return _FixedInstructions(table, size, resample)


def _flags_by_id(flags: Iterable[bool]) -> np.ndarray:
    """Return a flag for each transform as an array indexed by its id, with False for id 0, which is none."""
    return np.array([False, *flags], bool)


def _seeded_program(
    op: SeededOp, params: Params, size: Size, resample: Resample, *, for_targets: bool
) -> Program:
    """Ask a seeded op for its pixel operation, and encode that as a program of one step.

    `params` holds the amounts and seeds of the images that drew the op, and `size` is their size. With
    `for_targets`, masks, boxes or keypoints must be able to follow the pixels.
    """
    primitive = op.choose(params, size)
    if for_targets:
        primitive = primitive.for_targets()
    return _checked_program(op, primitive, size, resample, len(params.seeds))


def _checked_program(op: Op, primitive: Primitive, size: Size, resample: Resample, count: int = 1) -> Program:
    """Encode `primitive`, the pixel operation that an op chose, as a program for `count` images of `size`.

    Raises:
        NoseError: If it gives another size than the op declares. The kernels size their buffers by that.
    """
    declared_size = getattr(op, "new_size", None) or size
    if primitive.output_size(size) != declared_size:
        raise NoseError(f"op {op.name!r} resizes, so it must be a seeded op whose option `size` says to what")
    return Program.of(primitive, size, resample, count)
