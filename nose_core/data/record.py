"""`TrainingRecord`: what a model was trained on, which no later metric of it may count."""

from typing import NamedTuple

import numpy as np

from .duplicates import NO_SIGNATURES
from .groups import NO_GROUP_KEYS


class TrainingRecord(NamedTuple):
    """Hashes of training images and of their groups. It holds no pixels and no names.

    Attributes:
        signatures: A `SIGNATURE` for each image.
        groups: A `GROUP_KEY` for each group, such as a person.
    """

    signatures: np.ndarray = NO_SIGNATURES
    groups: np.ndarray = NO_GROUP_KEYS

    def join(self, other: "TrainingRecord") -> "TrainingRecord":
        """Return the hashes of this record's training images and groups, followed by those of `other`."""
        signatures = np.concatenate([self.signatures, other.signatures])
        groups = np.concatenate([self.groups, other.groups])
        return TrainingRecord(signatures, groups)

    def without_repeats(self) -> "TrainingRecord":
        """Return a copy that has the hashes of each training file, and each group of images, only once."""
        _, first_rows = np.unique(self.signatures["file"], return_index=True)
        return TrainingRecord(self.signatures[first_rows], np.unique(self.groups))


NO_RECORD = TrainingRecord()
