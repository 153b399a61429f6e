"""`Pieces`: the parts of images that a batch's results are made of, which every kind of target follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..base.sample import Size
from ..primitives.mix import Mixing
from ..primitives.trace import Trace
from .borders import Borders
from .columns import Path, Value
from .polygons import Polygons
from .reading import Targets
from .values import coordinates_like


@dataclass
class Pieces:
    """Each result has a piece of its own image and, if it was mixed, one of each partner."""

    targets: Targets
    unmixed: Trace  # a row for each image
    borders: Borders
    mixing: Mixing | None
    size: Size  # of the results
    polygons: Polygons | None  # the objects, if an op has replaced them
    as_tensors: bool  # or else arrays and PIL images stay what they are
    for_testing: bool  # a metric needs every object that shows at all, with its box and area as labelled

    @property
    def trace(self) -> Trace:
        """The record of how pixels moved, with a row for each piece, in the order of the augmented images.

        A piece is a whole image or, after mixing, the part of one that shows in a mixed image.
        """
        return self._mixed[0]

    @property
    def sources(self) -> np.ndarray:
        """The batch row of the original image that each piece (a part of an augmented image) shows."""
        return self._mixed[1]

    @cached_property
    def _mixed(self) -> tuple[Trace, np.ndarray]:
        """How each piece (a part of an augmented image) was moved, and the row of the image that it shows.

        Without mixing, each image is one piece.
        """
        if self.mixing:
            return self.mixing.pieces(self.unmixed)
        return self.unmixed, np.arange(len(self.targets.sizes))

    @property
    def in_a_result(self) -> int:
        """The number of source images that each augmented image has parts of: 1, or 4 in a mosaic."""
        return len(self.sources) // len(self.targets.sizes)

    def like(self, key: Path, values: Sequence[np.ndarray]) -> list[Value]:
        """Convert each image's new coordinates to the type that the user's target at `key` came in."""
        return [
            coordinates_like(original, value, self.size, as_tensor=self.as_tensors)
            for original, value in zip(self.targets.originals(key), values, strict=True)
        ]
