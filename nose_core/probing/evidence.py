"""Statistical tests on a probe's scores: whether it separates the classes, and what an op does to that."""

from typing import NamedTuple

import torch
from torch import Tensor

from .probe import Probe

_SIGNIFICANT_STANDARD_ERRORS = 3
_TOLERATED_CONFUSION = 0.1  # the rise in mistakes between two classes, as a share of their examples
_TOLERATED_HARM = 0.03  # the rise in squared error, as a share of what it was


class Confusion(NamedTuple):
    """Two classes, such that augmented examples of the `actual` one are taken for the `predicted` one."""

    actual: int
    predicted: int


class Evidence:
    """Tests that compare N×classes scores with the baseline: the probe's scores without augmentation."""

    def __init__(self, probe: Probe) -> None:
        """Keep a probe, which is a quick linear classifier, and its N×classes scores without augmentation."""
        self._probe = probe
        self._baseline_scores = probe.scores()[0]

    def tells_classes_apart(self) -> bool:
        """Return whether the probe, a quick classifier, is significantly better than chance on plain images.

        The measure is its cross-validated balanced accuracy, without any augmentation.
        """
        weights = self._probe.example_weights
        is_correct = self._baseline_scores.argmax(dim=1) == self._probe.labels
        accuracy = weights @ is_correct.float()

        chance = 1 / len(self._probe.class_counts)
        deviation = (chance * (1 - chance)) ** 0.5
        margin = _SIGNIFICANT_STANDARD_ERRORS * deviation * weights.norm()
        return bool(accuracy > chance + margin)

    def find_confusion(self, scores: Tensor) -> Confusion | None:
        """Return the two classes that an augmentation makes a classifier confuse most, if significantly.

        `scores` are the classifier's N×classes scores of the augmented images. The rate at which it takes one
        class for another must rise significantly above that without augmentation, which is the baseline.
        """
        before = self._confusion_rates(self._baseline_scores)
        after = self._confusion_rates(scores)
        rise = after - before
        variance = (after + before) / self._probe.class_counts[:, None]

        # Each pair of classes is judged by the mean of its two directions.
        mean_rise = (rise + rise.T) / 2
        two_standard_errors = (variance + variance.T).sqrt()
        lower_bound = mean_rise - two_standard_errors
        if lower_bound.max() <= _TOLERATED_CONFUSION:
            return None

        first, second = divmod(int(lower_bound.argmax()), len(rise))
        if rise[first, second] >= rise[second, first]:
            return Confusion(actual=first, predicted=second)
        return Confusion(actual=second, predicted=first)

    def is_worse(self, scores: Tensor) -> bool:
        """Return whether training with an augmentation significantly raises a classifier's squared error.

        `scores` are its N×classes scores of the unaugmented images, after such training. They are compared
        with the baseline: its scores after training without augmentation.
        """
        weights = self._probe.example_weights
        before = self._squared_errors(self._baseline_scores)
        rises = self._squared_errors(scores) - before
        mean_rise = weights @ rises
        standard_error = (weights * (rises - mean_rise)).norm()

        tolerated = _TOLERATED_HARM * weights @ before
        significant = _SIGNIFICANT_STANDARD_ERRORS * standard_error
        return bool(mean_rise > torch.maximum(tolerated, significant))

    def _squared_errors(self, scores: Tensor) -> Tensor:
        """Return each image's squared error, between N×classes scores and the centred one-hot labels."""
        return (scores - self._probe.targets).square().sum(dim=1)

    def _confusion_rates(self, scores: Tensor) -> Tensor:
        """Return a classes×classes matrix of confusion rates, from a classifier's N×classes scores.

        Element (i, j) is the share of the images of class i for which class j outscores class i.
        """
        own_scores = scores.gather(1, self._probe.labels[:, None])
        outscores_own = (scores > own_scores).float()
        counts = self._probe.one_hot.T @ outscores_own
        return counts / self._probe.class_counts[:, None]
