"""Statistical tests on a probe's scores: whether it separates the classes, and what an op does to that."""

from typing import NamedTuple

import torch
from torch import Tensor

from .edges import edge_scores
from .probe import Probe

_SIGNIFICANT_STANDARD_ERRORS = 3
_TOLERATED_CONFUSION = 0.1  # the rise in mistakes between two classes, as a share of their examples
_TOLERATED_HARM = 0.03  # the rise in squared error, as a share of what it was
_LARGE_REVERSAL = 0.5  # as a share of the margin that the originals have; an exact swap gives 1
# Thousands of pairs of classes may be tested at once, each on a few examples, so this threshold is higher.
_SWAP_STANDARD_ERRORS = 5


class Confusion(NamedTuple):
    """Two classes, such that augmented examples of the `actual` one are taken for the `predicted` one."""

    actual: int
    predicted: int


class _PairMargins(NamedTuple):
    """The mean margin between each two classes, and its error, as symmetric classes×classes matrices."""

    mean: Tensor
    standard_error: Tensor

    def exceeds(self, standard_errors: float) -> Tensor:
        """Return, for each two classes, whether their margin is above this many standard errors."""
        return self.mean > standard_errors * self.standard_error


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

    def find_swap(self, trained_scores: Tensor, originals: Tensor, copies: Tensor) -> Confusion | None:
        """Return two classes that a flip or turn exchanges, if any. A few examples of each can show that.

        By the directions of their edges, the originals must be nearer to their own class, and the copies to
        the other. That is also a little true of an ibis and a revolver that face opposite ways. So the
        reversal must be large, unless the probe cannot tell the two apart once it has learnt from the copies.

        Args:
            trained_scores: The N×classes scores of a probe that learnt from the originals and the copies.
            originals: The N×3×H×W images.
            copies: The same images, flipped or turned.
        """
        original_scores, copy_scores = edge_scores(originals, copies, self._probe.one_hot)
        towards_own = self._pair_margins(original_scores)
        towards_other = self._pair_margins(-copy_scores)

        # Strong evidence: the originals and the copies each lean clearly, in opposite directions.
        is_clear = towards_own.exceeds(_SWAP_STANDARD_ERRORS) & towards_other.exceeds(_SWAP_STANDARD_ERRORS)
        is_large = towards_other.mean > _LARGE_REVERSAL * towards_own.mean
        has_strong_evidence = is_clear & is_large

        # Weak evidence: only the change from each original to its own copy is significant.
        change = self._pair_margins(original_scores - copy_scores)
        is_reversed = (towards_own.mean > 0) & (towards_other.mean > 0)
        has_weak_evidence = is_reversed & change.exceeds(_SWAP_STANDARD_ERRORS)
        probe_tells_apart = self._pair_margins(trained_scores).exceeds(_SIGNIFICANT_STANDARD_ERRORS)

        is_swapped = has_strong_evidence | (has_weak_evidence & ~probe_tells_apart)
        if not is_swapped.any():
            return None
        clearest = torch.where(is_swapped, towards_other.mean, 0).argmax()
        first, second = divmod(int(clearest), len(is_swapped))
        return Confusion(actual=first, predicted=second)

    def indistinct_pairs(self) -> list[Confusion]:
        """Return the pairs of classes that the probe cannot tell apart, the most alike first.

        Nothing here can show that an op keeps such a pair apart.
        """
        margins = self._pair_margins(self._baseline_scores)
        is_indistinct = ~margins.exceeds(_SIGNIFICANT_STANDARD_ERRORS)
        is_indistinct = is_indistinct.triu(diagonal=1)
        most_alike_first = margins.mean[is_indistinct].argsort()
        pairs = is_indistinct.nonzero()[most_alike_first]
        return [Confusion(first, second) for first, second in pairs.tolist()]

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

    def _pair_margins(self, scores: Tensor) -> _PairMargins:
        """Return, for each two classes, by how much their images' own class outscores the other on average.

        `scores` are N×classes. The two classes count equally, whatever their sizes.
        """
        labels = self._probe.labels
        one_hot = self._probe.one_hot
        counts = self._probe.class_counts[:, None]
        margins = scores.gather(1, labels[:, None]) - scores
        means = one_hot.T @ margins / counts
        variances = one_hot.T @ (margins - means[labels]).square() / (counts - 1) / counts  # of the means
        return _PairMargins((means + means.T) / 2, (variances + variances.T).sqrt() / 2)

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
