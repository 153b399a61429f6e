"""`Program`: the primitives of a whole batch as one array, which is all that a back end is told."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from ..base.compiled import compiled
from ..base.sample import Size
from .primitive import (
    INSTRUCTION_LENGTH,
    NOTHING,
    PRIMITIVES,
    TABLE_FIELD,
    Arguments,
    Integers,
    Primitive,
    Resample,
    Tensor,
)

_NO_TABLES = np.zeros(0, np.int64)


class Program(NamedTuple):
    """A row of instructions for each of N images. A primitive that resizes fills a whole column, or slot."""

    instructions: np.ndarray  # N×slots×INSTRUCTION_LENGTH, carried out from left to right
    sizes: tuple[Size, ...]  # of the images after each slot
    tables: np.ndarray = _NO_TABLES  # the primitives' tables, end to end
    nested: tuple[tuple[int, set[int]], ...] = ()  # each opcode that runs others, with their opcodes

    @classmethod
    def blank(cls, count: int, slots: int, size: Size) -> Self:
        """Return a program that does nothing to `count` images of this size."""
        return cls(np.zeros((count, slots, INSTRUCTION_LENGTH), np.int64), (size,) * slots)

    @classmethod
    def of(cls, primitive: Primitive, size: Size, resample: Resample, count: int = 1) -> Self:
        """Return a program of one slot, which applies a primitive to `count` images of this size."""
        instructions = np.zeros((count, 1, INSTRUCTION_LENGTH), np.int64)
        instructions[:, 0, 0] = primitive.opcode
        for field, value in enumerate(primitive.arguments(size, resample), start=1):
            instructions[:, 0, field] = value
        table = primitive.table()
        tables = _NO_TABLES if table is None else table.astype(np.int64, copy=False)
        inner_opcodes = primitive.nested_opcodes()
        nested = ((primitive.opcode, inner_opcodes),) if inner_opcodes else ()
        return cls(instructions, (primitive.output_size(size),), tables, nested)

    @property
    def opcodes(self) -> np.ndarray:
        """The opcodes, as an N×slots view of the instructions."""
        return self.instructions[..., 0]

    def distinct_opcodes(self) -> set[int]:
        """Return the opcodes that occur, apart from `NOTHING` and those nested in other primitives."""
        return set(_distinct_opcodes(np.ascontiguousarray(self.instructions)).tolist())

    def unsupported(self, known: Sequence[int]) -> set[int]:
        """Return the opcodes that a back end cannot run, if it has kernels only for the `known` ones."""
        missing = self.distinct_opcodes().difference(known)
        for opcode, inner_opcodes in self.nested:
            if not inner_opcodes.issubset(known):
                missing.add(opcode)
        return missing

    def max_pixels(self) -> int:
        """Return the most pixels that an image has after any slot."""
        return max(width * height for width, height in self.sizes)

    def part(self, rows: slice = slice(None), slots: slice = slice(None)) -> Self:
        """Return the program for only these images and slots."""
        return self._replace(instructions=self.instructions[rows, slots], sizes=self.sizes[slots])

    def keep_only(self, mask: np.ndarray) -> Self:
        """Return a program in which only the instructions that an N×slots mask picks do anything."""
        return self._replace(instructions=np.where(mask[..., None], self.instructions, NOTHING))

    def overwrite(self, indices: Integers, other: "Program") -> "Program":
        """Overwrite instructions in place with those of a one-slot program.

        Args:
            indices: The instructions to overwrite, each as row × slots + slot.
            other: A program with a row for each index.

        Returns:
            The program to use from now on, which also has the other's tables.
        """
        self.instructions.reshape(-1, INSTRUCTION_LENGTH)[indices] = self._relocate(other)[:, 0]
        if len(other.tables) == 0:
            return self
        return self._join(other, self.instructions, self.sizes)

    def then(self, other: "Program") -> "Program":
        """Return a program that runs this one and then the other."""
        instructions = np.concatenate([self.instructions, self._relocate(other)], axis=1)
        return self._join(other, instructions, self.sizes + other.sizes)

    def _relocate(self, other: "Program") -> np.ndarray:
        """Return the other's instructions, changed to find their tables after this program's tables."""
        if len(self.tables) == 0 or len(other.tables) == 0:
            return other.instructions
        instructions = other.instructions.copy()
        instructions[..., TABLE_FIELD] += len(self.tables)
        return instructions

    def _join(self, other: "Program", instructions: np.ndarray, sizes: tuple[Size, ...]) -> "Program":
        """Return a program of these instructions, with the tables and nested opcodes of both programs."""
        tables = np.concatenate([self.tables, other.tables]) if len(self.tables) else other.tables
        return Program(instructions, sizes, tables, self.nested + other.nested)

    def run_reference(self, images: Tensor) -> Tensor:
        """Run the program with the primitives' PyTorch references, and return new images.

        Args:
            images: N×3×H×W uint8, or floats with any number of channels. Floats skip the primitives that do
                not take them.

        Raises:
            ValueError: If an opcode belongs to no primitive.
        """
        unknown = self.distinct_opcodes() - PRIMITIVES.keys()
        if unknown:
            raise ValueError(f"no primitive has the opcode {min(unknown)}")
        is_float = images.is_floating_point()
        images = images.new_empty(images.shape).copy_(images)  # contiguous, and ours to edit
        for primitive, rows, arguments in self._reference_calls(images):
            if is_float and not primitive.takes_floats(images.shape[1]):
                continue
            inputs = images[rows] if is_float else images[rows].int()
            results = primitive.reference(inputs, arguments).to(images.dtype)
            if results.shape[1:] == images.shape[1:]:
                images.index_copy_(0, rows, results)
            else:
                images = results  # A primitive that resizes has been given every image.
        return images

    def _reference_calls(self, images: Tensor) -> Iterator[tuple[type[Primitive], Tensor, Arguments]]:
        """Yield, slot by slot, each primitive with the rows of the images that get it and their arguments."""
        from ..base.devices import upload

        # Sort the instructions that do something by slot and opcode, so that each call's are adjacent.
        slots, rows = np.nonzero(self.opcodes.T)
        sort_keys = (slots << 32) | self.opcodes[rows, slots]
        order = sort_keys.argsort(kind="stable")
        _, group_sizes = np.unique(sort_keys, return_counts=True)
        instructions = self.instructions[rows, slots][order]

        # One upload takes the rows and arguments of every call to the device.
        uploaded = upload(np.column_stack([rows[order], instructions[:, 1:TABLE_FIELD]]), images.device)
        for start, end in pairwise([0, *group_sizes.cumsum().tolist()]):
            group = instructions[start:end]
            arguments = Arguments(
                values=uploaded[start:end, 1:].T[..., None, None, None],
                as_numpy=group[:, 1:TABLE_FIELD].T,
                tables=self.tables,
                table_starts=group[:, TABLE_FIELD],
            )
            yield PRIMITIVES[group[0, 0]], uploaded[start:end, 0], arguments


@compiled
def _distinct_opcodes(instructions: np.ndarray) -> np.ndarray:
    """Return each opcode other than `NOTHING` once. They are few, so a linear search is quickest."""
    found = np.full(1 + instructions.size // INSTRUCTION_LENGTH, NOTHING)
    count = 1  # `found[0]` stays `NOTHING`, so that it is never new.
    for opcode in instructions.ravel()[::INSTRUCTION_LENGTH]:
        found[count] = opcode  # a sentinel, at which the search stops if the opcode is new
        index = 0
        while found[index] != opcode:
            index += 1
        if index == count:
            count += 1
    return found[1:count]
