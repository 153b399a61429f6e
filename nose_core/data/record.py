"""`TrainingRecord`: what a model was trained on, which no later metric of it may count."""

from typing import NamedTuple

import numpy as np

from .duplicates import NO_SIGNATURES
from .groups import NO_GROUP_KEYS


class TrainingRecord(NamedTuple):
    """Hashes of the images and of their groups. It holds no pixels and no names."""

    signatures: np.ndarray = NO_SIGNATURES
    groups: np.ndarray = NO_GROUP_KEYS

    def joined(self, other: "TrainingRecord") -> "TrainingRecord":
        signatures = np.concatenate([self.signatures, other.signatures])
        groups = np.concatenate([self.groups, other.groups])
        return TrainingRecord(signatures, groups)

    def without_repeats(self) -> "TrainingRecord":
        _, firsts = np.unique(self.signatures["file"], return_index=True)
        return TrainingRecord(self.signatures[firsts], np.unique(self.groups))


NO_RECORD = TrainingRecord()
