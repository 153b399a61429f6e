"""How common each class is in the training set, which logit adjustment (Menon et al., 2021) goes by."""

from collections.abc import Sequence

import numpy as np

from nose_core.data.labelled import LabelledImages

_IMBALANCE_RATIO = 2  # the largest class's images, for each of the smallest's


def count_classes(dataset: LabelledImages) -> list[int]:
    """Return the number of images of each class, in the order of the classes' numbers."""
    return np.bincount(dataset.labels, minlength=len(dataset.classes)).tolist()


def is_unbalanced(class_counts: Sequence[int]) -> bool:
    """Return whether the largest class has at least twice the images of the smallest that has any."""
    counts = [count for count in class_counts if count]
    return max(counts) >= _IMBALANCE_RATIO * min(counts)


def log_prior(class_counts: Sequence[int]) -> np.ndarray:
    """Return the logarithm of each class's frequency, relative to the commonest class."""
    counts = np.array(class_counts, np.float32)
    # A class with no images gets no adjustment, or it would be predicted.
    counts[counts == 0] = counts.max()
    return np.log(counts / counts.max())
