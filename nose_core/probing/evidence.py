"""What a probe's scores show: whether it tells the classes apart, and what learning from copies spoils."""

from typing import NamedTuple

import torch
from torch import Tensor

from .probe import Probe

_SURE = 3  # standard errors
_TOLERATED_CONFUSION = 0.1  # more mistakes between two classes, as a share of their examples
_TOLERATED_HARM = 0.03  # more squared error, as a share of what it was


class Confusion(NamedTuple):
    """Copies of one class were taken for another."""

    of: int
    into: int


class Evidence:
    def __init__(self, probe: Probe) -> None:
        self.probe, self._plain = probe, probe.scores()[0]

    def tells_classes_apart(self) -> bool:
        weights, chance = self.probe.weights, 1 / len(self.probe.counts)
        accuracy = weights @ (self._plain.argmax(dim=1) == self.probe.labels).float()
        return bool(accuracy > chance + _SURE * (chance * (1 - chance)) ** 0.5 * weights.norm())

    def confusion(self, scores: Tensor) -> Confusion | None:
        """The two classes that these scores mix up most, if surely more than the originals' do."""
        before, after = self._mistakes(self._plain), self._mistakes(scores)
        rise, variance = after - before, (after + before) / self.probe.counts[:, None]
        at_least = (rise + rise.T) / 2 - (variance + variance.T).sqrt()  # two standard errors below the mean
        if at_least.max() <= _TOLERATED_CONFUSION:
            return None
        first, second = divmod(int(at_least.argmax()), len(rise))
        return (
            Confusion(first, second)
            if rise[first, second] >= rise[second, first]
            else Confusion(second, first)
        )

    def harms(self, scores: Tensor) -> bool:
        """Whether these scores of the originals are surely worse, over all classes."""
        before, after = ((each - self.probe.targets).square().sum(dim=1) for each in (self._plain, scores))
        weights = self.probe.weights
        rise = weights @ (after - before)
        error = (weights * (after - before - rise)).norm()
        return bool(rise > torch.maximum(_TOLERATED_HARM * weights @ before, _SURE * error))

    def _mistakes(self, scores: Tensor) -> Tensor:
        """The share of each row's class for which each column's class scores higher than its own."""
        beaten = scores > scores.gather(1, self.probe.labels[:, None])
        return self.probe.members.T @ beaten.float() / self.probe.counts[:, None]
