"""The primitive behind AugMix and colour jitter, which runs other primitives."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..base.compiled import compiled
from ..base.sample import Size, size_of
from .geometry import Crop
from .primitive import PRIMITIVES, TABLE, WIDTH, Arguments, Integers, Primitive, Resample, Tensor, shifted
from .program import Program

CHAINS_LENGTH = 3 * 3 * WIDTH  # of one image's part of the table


@dataclass(frozen=True)
class Chains(Primitive):
    """The weighted mean of an image and three copies of it, each put through up to three primitives."""

    links: Program  # 3N rows of 3 slots
    weights: np.ndarray  # N×4, the image's own first

    floats = "any"

    def arguments(self, size: Size, resample: Resample) -> tuple[Integers, ...]:
        """Where the image's links start in the table, and the four weights in 256ths."""
        starts = len(self.links.tables) + CHAINS_LENGTH * np.arange(len(self.weights))
        return starts, *_in_256ths(self.weights)

    def table(self) -> np.ndarray:
        return np.concatenate([self.links.tables, self.links.instructions.ravel()])

    def nested_opcodes(self) -> set[int]:
        opcodes = self.links.distinct_opcodes()
        if self.links.opcodes.shape != (3 * len(self.weights), 3) or opcodes & {Chains.opcode, Crop.opcode}:
            raise ValueError("each image needs 3×3 links, none of which is a crop or a chain")
        return opcodes

    def for_targets(self) -> Self:
        """Targets cannot follow several copies at once, so the links that move pixels are left out."""
        moving = [opcode for opcode, kind in PRIMITIVES.items() if kind.moves_pixels]
        return replace(self, links=self.links.only(~np.isin(self.links.opcodes, moving)))

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        links = arguments.from_tables(arguments.as_numpy[0], CHAINS_LENGTH).reshape(-1, 3, WIDTH)
        links[..., TABLE] += arguments.table_starts.repeat(3)[:, None]
        program = Program(links, (size_of(images),) * 3, arguments.tables)
        copies = (images if images.is_floating_point() else images.byte()).repeat_interleave(3, 0)
        copies = program.run_reference(copies).unflatten(0, (-1, 3))
        weights = arguments.values[1:5].int()
        return shifted(images * weights[0] + (copies * weights[1:].transpose(0, 1)).sum(1), 8)


@compiled
def _in_256ths(weights: np.ndarray) -> np.ndarray:
    """4×N from N×4. Running totals are rounded, so that each image's weights add up exactly."""
    whole = np.empty(weights.shape[::-1], np.int64)
    for row in range(len(weights)):
        total, before = 0.0, 0
        for i in range(weights.shape[1]):
            total += weights[row, i]
            whole[i, row], before = round(256 * total) - before, round(256 * total)
    return whole
