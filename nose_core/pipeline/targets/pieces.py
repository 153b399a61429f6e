"""`Pieces`: the parts of images that a batch's results are made of, which every kind of target follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...base.sample import Size
from ...primitives.trace import Trace
from .columns import Path
from .reading import Targets
from .rules import TargetRules
from .values import coordinates_like


@dataclass(frozen=True)
class Pieces:
    """Each result has a piece of its own image and, if it was mixed, one of each partner."""

    targets: Targets
    trace: Trace  # a row for each piece, result after result
    sources: np.ndarray  # the image that each piece shows
    size: Size  # of the results
    rules: TargetRules
    as_tensors: bool  # or else arrays and PIL images stay what they are

    @property
    def in_a_result(self) -> int:
        return len(self.sources) // len(self.targets.sizes)

    def like(self, key: Path, values: Sequence[np.ndarray]) -> list[Any]:
        """Each result's new coordinates, in the type that its image's came in."""
        pairs = zip(self.targets.columns[key], values, strict=True)
        return [coordinates_like(original, value, self.size, self.as_tensors) for original, value in pairs]


def split(values: Any, counts: Sequence[int]) -> list[Any]:
    ends = np.cumsum(counts).tolist()
    return [values[end - count : end] for end, count in zip(ends, counts, strict=True)]
