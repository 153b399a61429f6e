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
        """Return, for each image, where its chains' instructions start in `table()`, and its four weights.

        The weights, in 256ths, are those of the image itself and of the results of its three chains.
        """
        starts = len(self.links.tables) + _LENGTH_PER_IMAGE * np.arange(len(self.weights))
        return starts, *_round_to_256ths(self.weights)

    def table(self) -> np.ndarray:
        """Return the chains as one flat array of integers, for the kernels to read.

        `links` holds the pixel operations in the chains. First comes their own extra data, such as tone
        curves, and then their instructions: each one's opcode and arguments.
        """
        return np.concatenate([self.links.tables, self.links.instructions.ravel()])

    def nested_opcodes(self) -> set[int]:
        """Return the opcodes (integer ids) of the links, which are the pixel operations in the chains.

        Raises:
            ValueError: Unless each image has three chains of three links, none a `Crop` or a `Chains`. The
                kernels could not run any others.
        """
        opcodes = self.links.distinct_opcodes()
        expected_shape = (_CHAINS * len(self.weights), _LINKS)
        if self.links.opcodes.shape != expected_shape or opcodes & {Chains.opcode, Crop.opcode}:
            raise ValueError("each image needs 3×3 links, none of which is a crop or a chain")
        return opcodes

    def for_targets(self) -> Self:
        """Return a copy without the links (operations in the chains) that move pixels.

        Masks, boxes and keypoints could not follow a blend of copies that were each moved differently.
        """
        moving_opcodes = [opcode for opcode, primitive in PRIMITIVES.items() if primitive.moves_pixels]
        moves_pixels = np.isin(self.links.opcodes, moving_opcodes)
        return replace(self, links=self.links.keep_only(~moves_pixels))

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        """Put three copies of each image through a chain of operations each, and blend them, as AugMix does.

        Args:
            images: K×C×H×W.
            arguments: For each image, the offset in its table of its 3×3 links (the encoded operations of its
                chains), and then the weights in 256ths of the image itself and of its three copies.
        """
        starts = arguments.as_numpy[0]
        links = arguments.from_tables(starts, _LENGTH_PER_IMAGE).reshape(-1, _LINKS, INSTRUCTION_LENGTH)
        # A link's offset to its own data counts from the start of this primitive's table. Make it count
        # from the start of all the tables.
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
    """Turn N×4 blending weights into 4×N integers, in 256ths.

    Running totals are rounded, so that an image's four weights, if they add up to 1, add up to exactly 256.
    """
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
