"""`Program`: the primitives of a whole batch as one array, which is all that a back end is told."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from ..base.compiled import compiled
from ..base.sample import Size
from .primitive import NOTHING, PRIMITIVES, TABLE, WIDTH, Arguments, Integers, Primitive, Resample, Tensor

_NO_TABLES = np.zeros(0, np.int64)


class Program(NamedTuple):
    """A row of instructions for each of N images. A primitive that resizes fills a whole column, or slot."""

    instructions: np.ndarray  # N×slots×WIDTH, carried out from left to right
    sizes: tuple[Size, ...]  # of the images after each slot
    tables: np.ndarray = _NO_TABLES
    nested: tuple[tuple[int, set[int]], ...] = ()  # each opcode that runs others, with theirs

    @classmethod
    def blank(cls, count: int, slots: int, size: Size) -> Self:
        return cls(np.zeros((count, slots, WIDTH), np.int64), (size,) * slots)

    @classmethod
    def of(cls, primitive: Primitive, size: Size, resample: Resample, count: int = 1) -> Self:
        instructions, table = np.zeros((count, 1, WIDTH), np.int64), primitive.table()
        for place, value in enumerate((primitive.opcode, *primitive.arguments(size, resample))):
            instructions[:, 0, place] = value
        tables = _NO_TABLES if table is None else table.astype(np.int64, copy=False)
        nested = ((primitive.opcode, inner),) if (inner := primitive.nested_opcodes()) else ()
        return cls(instructions, (primitive.output_size(size),), tables, nested)

    @property
    def opcodes(self) -> np.ndarray:
        return self.instructions[..., 0]

    def distinct_opcodes(self) -> set[int]:
        return set(_distinct_opcodes(np.ascontiguousarray(self.instructions)).tolist())

    def unsupported(self, known: Sequence[int]) -> set[int]:
        """The opcodes that a back end which knows only these cannot run."""
        missing = self.distinct_opcodes().difference(known)
        return missing.union(outer for outer, inner in self.nested if not inner.issubset(known))

    def part(self, rows: slice = slice(None), slots: slice = slice(None)) -> Self:
        return self._replace(instructions=self.instructions[rows, slots], sizes=self.sizes[slots])

    def only(self, kept: np.ndarray) -> Self:
        """The others of its N×slots instructions do nothing."""
        return self._replace(instructions=self.instructions * kept[..., None])

    def put(self, places: Integers, other: "Program") -> "Program":
        """Overwrite these instructions, counted along the rows, with another program's. Use the result."""
        self.instructions.reshape(-1, WIDTH)[places] = self._shifted(other)[:, 0]
        return self._joined(self.instructions, self.sizes, other) if len(other.tables) else self

    def then(self, other: "Program") -> "Program":
        instructions = np.concatenate([self.instructions, self._shifted(other)], axis=1)
        return self._joined(instructions, self.sizes + other.sizes, other)

    def _shifted(self, other: "Program") -> np.ndarray:
        """Its instructions, for when its tables follow these."""
        if not len(self.tables) or not len(other.tables):
            return other.instructions
        return other.instructions + len(self.tables) * (np.arange(WIDTH) == TABLE)

    def _joined(self, instructions: np.ndarray, sizes: tuple[Size, ...], other: "Program") -> "Program":
        tables = np.concatenate([self.tables, other.tables]) if len(self.tables) else other.tables
        return Program(instructions, sizes, tables, self.nested + other.nested)

    def run_reference(self, images: Tensor) -> Tensor:
        """From N×3×H×W uint8 to new images. In each slot, those that share a primitive go together.

        Floats may have any channels, and sit out the primitives that do not take them.
        """
        from ..base.devices import upload

        if unknown := self.distinct_opcodes() - PRIMITIVES.keys():
            raise ValueError(f"no primitive has the opcode {min(unknown)}")
        slots, rows = np.nonzero(self.opcodes.T)
        groups = slots << 32 | self.opcodes[rows, slots]
        order, counts = groups.argsort(kind="stable"), np.unique(groups, return_counts=True)[1]
        instructions = self.instructions[rows, slots][order]
        uploaded = upload(np.column_stack([rows[order], instructions[:, 1:TABLE]]), images.device)
        images = images.new_empty(images.shape).copy_(images)
        for start, end in pairwise([0, *counts.cumsum().tolist()]):
            chosen, values, own = uploaded[start:end, 0], uploaded[start:end, 1:].T, instructions[start:end].T
            arguments = Arguments(values[..., None, None, None], own[1:TABLE], self.tables, own[TABLE])
            kind, deep = PRIMITIVES[own[0, 0]], images.is_floating_point()
            if deep and not kind.takes_floats(images.shape[1]):
                continue
            edited = kind.reference(images[chosen] if deep else images[chosen].int(), arguments).to(
                images.dtype
            )
            images = images.index_copy_(0, chosen, edited) if edited.shape[1:] == images.shape[1:] else edited
        return images


@compiled
def _distinct_opcodes(instructions: np.ndarray) -> np.ndarray:
    found, count = np.full(1 + instructions.size // WIDTH, NOTHING), 1
    for opcode in instructions.ravel()[::WIDTH]:
        found[count], place = opcode, 0
        while found[place] != opcode:
            place += 1
        count += place == count
    return found[1:count]
