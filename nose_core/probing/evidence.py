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
        self._probe = probe
        self._baseline_scores = probe.scores()[0]

    def tells_classes_apart(self) -> bool:
        """Return whether the baseline's balanced accuracy is significantly above chance."""
        weights = self._probe.example_weights
        is_correct = self._baseline_scores.argmax(dim=1) == self._probe.labels
        accuracy = weights @ is_correct.float()

        chance = 1 / len(self._probe.class_counts)
        deviation = (chance * (1 - chance)) ** 0.5
        margin = _SIGNIFICANT_STANDARD_ERRORS * deviation * weights.norm()
        return bool(accuracy > chance + margin)

    def find_confusion(self, scores: Tensor) -> Confusion | None:
        """Return the two classes whose confusion rises most over the baseline, if that is significant."""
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
        """Return whether these scores of the originals are significantly worse than the baseline overall."""
        weights = self._probe.example_weights
        before = self._squared_errors(self._baseline_scores)
        rises = self._squared_errors(scores) - before
        mean_rise = weights @ rises
        standard_error = (weights * (rises - mean_rise)).norm()

        tolerated = _TOLERATED_HARM * weights @ before
        significant = _SIGNIFICANT_STANDARD_ERRORS * standard_error
        return bool(mean_rise > torch.maximum(tolerated, significant))

    def _squared_errors(self, scores: Tensor) -> Tensor:
        return (scores - self._probe.targets).square().sum(dim=1)

    def _confusion_rates(self, scores: Tensor) -> Tensor:
        """Return a matrix whose entry (i, j) is the share of class i for which class j outscores class i."""
        own_scores = scores.gather(1, self._probe.labels[:, None])
        outscores_own = (scores > own_scores).float()
        counts = self._probe.one_hot.T @ outscores_own
        return counts / self._probe.class_counts[:, None]
