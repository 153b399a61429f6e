"""`Program`: the primitives of a whole batch as one array, which is all that a back end is told."""

from collections.abc import Iterator, Set
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from ..base.compiled import compiled
from ..base.sample import Size
from .primitive import (
    INSTRUCTION_LENGTH,
    MAX_ARGUMENTS,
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
        """Return a program that leaves `count` images of this size unchanged: `slots` no-ops for each."""
        return cls(np.zeros((count, slots, INSTRUCTION_LENGTH), np.int64), (size,) * slots)

    @classmethod
    def of(cls, primitive: Primitive, size: Size, resample: Resample, count: int = 1) -> Self:
        """Return a program of one step, which applies one pixel operation to `count` images of this size.

        Each image gets one instruction: a row of integers that starts with the operation's opcode (its id)
        and its arguments. `resample` says how a warp reads between pixels.
        """
        instructions = np.zeros((count, 1, INSTRUCTION_LENGTH), np.int64)
        fields = instructions.T[:, 0]  # a view, with a row for each field
        fields[0] = primitive.opcode
        arguments = primitive.arguments(size, resample)
        if isinstance(arguments, np.ndarray):
            fields[1 : 1 + len(arguments)] = arguments.reshape(len(arguments), -1)
        else:
            for field, value in enumerate(arguments, start=1):
                fields[field] = value
        table = primitive.table()
        tables = _NO_TABLES if table is None else table.astype(np.int64, copy=False)
        inner_opcodes = primitive.nested_opcodes()
        nested = ((primitive.opcode, inner_opcodes),) if inner_opcodes else ()
        return cls(instructions, (primitive.output_size(size),), tables, nested)

    @property
    def opcodes(self) -> np.ndarray:
        """The id of the pixel operation that each image gets at each step, as an images×steps view."""
        return self.instructions[..., 0]

    def distinct_opcodes(self) -> set[int]:
        """Return the ids (opcodes) of the pixel operations that the program applies.

        The no-op `NOTHING` is left out, as are operations that run only inside another, as AugMix's do.
        """
        return set(_distinct_opcodes(np.ascontiguousarray(self.instructions)).tolist())

    def unsupported(self, known: Set[int]) -> set[int]:
        """Return the program's opcodes (ids of pixel operations) that need a kernel not among the `known`.

        An operation that runs others, as AugMix's does, is unsupported if any of those is.
        """
        missing = self.distinct_opcodes().difference(known)
        for opcode, inner_opcodes in self.nested:
            if not inner_opcodes.issubset(known):
                missing.add(opcode)
        return missing

    def arguments_of(self, opcode: int) -> tuple[np.ndarray, np.ndarray]:
        """Find the K instructions that have this opcode.

        Returns:
            Their flat indices in the images×steps grid, and their 11×K arguments.
        """
        return _arguments_of(self.instructions.reshape(-1, INSTRUCTION_LENGTH), opcode)

    def max_pixels(self) -> int:
        """Return the most pixels that an image has after any step of the program."""
        return max([width * height for width, height in self.sizes])

    def part(self, rows: slice = slice(None), slots: slice = slice(None)) -> Self:
        """Return the program for only some of the batch's images (`rows`) and some of its steps (`slots`)."""
        return self._replace(instructions=self.instructions[rows, slots], sizes=self.sizes[slots])

    def keep_only(self, mask: np.ndarray) -> Self:
        """Return a copy in which each instruction becomes a no-op where the images×steps `mask` is false."""
        return self._replace(instructions=np.where(mask[..., None], self.instructions, NOTHING))

    def overwrite(self, indices: Integers, other: "Program") -> "Program":
        """Overwrite some of this program's instructions, in place, with those of a program of one step.

        An instruction is one pixel operation on one image. Its table, if any, is extra data such as curves.

        Args:
            indices: The instructions to overwrite, as flat indices into the images×steps grid.
            other: A program with a row for each index.

        Returns:
            The program to use from now on, which also has the tables of `other`.
        """
        self.instructions.reshape(-1, 1, INSTRUCTION_LENGTH)[indices] = self._relocate(other)
        if len(other.tables) == 0:
            return self
        return self._join(other, self.instructions, self.sizes)

    def then(self, other: "Program") -> "Program":
        """Return a program that applies this one's pixel operations and then those of `other`."""
        instructions = np.concatenate([self.instructions, self._relocate(other)], axis=1)
        return self._join(other, instructions, self.sizes + other.sizes)

    def _relocate(self, other: "Program") -> np.ndarray:
        """Return the instructions of `other`, adjusted for appending its tables to this program's.

        `tables` is a flat array of the pixel operations' extra data, such as tone curves. An instruction's
        `TABLE_FIELD` is an offset into that array, and so must grow by the length of what now comes first.
        """
        if len(self.tables) == 0 or len(other.tables) == 0:
            return other.instructions
        instructions = other.instructions.copy()
        instructions[..., TABLE_FIELD] += len(self.tables)
        return instructions

    def _join(self, other: "Program", instructions: np.ndarray, sizes: tuple[Size, ...]) -> "Program":
        """Return a program of these instructions, which come from this program and from `other`.

        It gets both programs' tables (extra data, such as tone curves) and their records of which operations
        run others. `sizes` holds the images' size after each step.
        """
        if len(self.tables) and len(other.tables):
            tables = np.concatenate([self.tables, other.tables])
        else:
            tables = self.tables if len(self.tables) else other.tables
        return Program(instructions, sizes, tables, self.nested + other.nested)

    def run_reference(self, images: Tensor) -> Tensor:
        """Apply the program's pixel operations in plain PyTorch, with no kernels, and return new images.

        Args:
            images: N×3×H×W uint8, or floats with any number of channels. Floats skip the operations that do
                not take them.

        Raises:
            ValueError: If an opcode is the id of no known operation.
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
        """Group the images that get the same pixel operation at the same step, so that one call serves each.

        Yields:
            In the order of the steps (slots): the operation's class, the indices in the batch of the images
            that get it, and their arguments. The tensors are on the device of `images`.
        """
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
    """Return each opcode other than the no-op `NOTHING` once. They are few, so a linear search is quickest.

    `instructions` is N×steps×`INSTRUCTION_LENGTH`. Each starts with its opcode: the id of a pixel operation.
    """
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


@compiled
def _arguments_of(instructions: np.ndarray, opcode: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the K rows of `instructions` that have this opcode, and their 11×K arguments."""
    indices = np.flatnonzero(instructions[:, 0] == opcode)
    arguments = np.empty((MAX_ARGUMENTS, len(indices)), np.int64)
    for column, index in enumerate(indices):
        for field in range(MAX_ARGUMENTS):
            arguments[field, column] = instructions[index, 1 + field]
    return indices, arguments
