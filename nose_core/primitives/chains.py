"""The primitive behind AugMix and colour jitter, which runs other primitives."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..base.compiled import compiled
from ..base.sample import Size, size_of
from .geometry import Crop
from .primitive import (
    INSTRUCTION_LENGTH,
    PRIMITIVES,
    TABLE_FIELD,
    Arguments,
    Integers,
    Primitive,
    Resample,
    Tensor,
    shift_right,
)
from .program import Program

_CHAINS = 3  # for each image
_LINKS = 3  # in each chain
CHAIN_LENGTH = _LINKS * INSTRUCTION_LENGTH  # of one chain's instructions, in the table
_LENGTH_PER_IMAGE = _CHAINS * CHAIN_LENGTH


@dataclass(frozen=True)
class Chains(Primitive):
    """The weighted mean of an image and three copies of it, each put through up to three primitives."""

    links: Program  # a row for each of the 3N chains, of 3 slots
    weights: np.ndarray  # N×4, the image's own first

    floats = "any"

    def arguments(self, size: Size, resample: Resample) -> tuple[Integers, ...]:
        """Return where the image's links start in the table, and the four weights in 256ths."""
        starts = len(self.links.tables) + _LENGTH_PER_IMAGE * np.arange(len(self.weights))
        return starts, *_round_to_256ths(self.weights)

    def table(self) -> np.ndarray:
        """Return the links' own tables, followed by their instructions."""
        return np.concatenate([self.links.tables, self.links.instructions.ravel()])

    def nested_opcodes(self) -> set[int]:
        """Return the links' opcodes, and raise ValueError for links that the kernels could not run."""
        opcodes = self.links.distinct_opcodes()
        expected_shape = (_CHAINS * len(self.weights), _LINKS)
        if self.links.opcodes.shape != expected_shape or opcodes & {Chains.opcode, Crop.opcode}:
            raise ValueError("each image needs 3×3 links, none of which is a crop or a chain")
        return opcodes

    def for_targets(self) -> Self:
        """Leave out the links that move pixels, since targets cannot follow several copies at once."""
        moving_opcodes = [opcode for opcode, primitive in PRIMITIVES.items() if primitive.moves_pixels]
        moves_pixels = np.isin(self.links.opcodes, moving_opcodes)
        return replace(self, links=self.links.keep_only(~moves_pixels))

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        starts = arguments.as_numpy[0]
        links = arguments.from_tables(starts, _LENGTH_PER_IMAGE).reshape(-1, _LINKS, INSTRUCTION_LENGTH)
        # The links count their tables from the start of ours, and not from the start of the program's.
        links[..., TABLE_FIELD] += arguments.table_starts.repeat(_CHAINS)[:, None]
        program = Program(links, (size_of(images),) * _LINKS, arguments.tables)

        originals = images if images.is_floating_point() else images.byte()
        copies = program.run_reference(originals.repeat_interleave(_CHAINS, dim=0))
        copies = copies.unflatten(0, (-1, _CHAINS))

        weights = arguments.values[1:5].int()
        image_weight = weights[0]
        chain_weights = weights[1:].transpose(0, 1)
        return shift_right(images * image_weight + (copies * chain_weights).sum(dim=1), 8)


@compiled
def _round_to_256ths(weights: np.ndarray) -> np.ndarray:
    """Turn N×4 weights into 4×N integers. Running totals are rounded, so that each four add up exactly."""
    count, weights_per_image = weights.shape
    rounded = np.empty((weights_per_image, count), np.int64)
    for row in range(count):
        total = 0.0
        previous_total = 0
        for i in range(weights_per_image):
            total += weights[row, i]
            rounded_total = round(256 * total)
            rounded[i, row] = rounded_total - previous_total
            previous_total = rounded_total
    return rounded
