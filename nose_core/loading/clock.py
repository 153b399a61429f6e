"""Where training stands, and how that reaches workers, which see no later change to their loader."""

from dataclasses import dataclass
from typing import NamedTuple

import torch.distributed as dist

from ..augment import Augment
from ..base.devices import process_rank


class Position(NamedTuple):
    """A batch's place in training, which is all that a worker needs to draw its plans."""

    epoch: int
    step: int  # within the epoch
    view: int = 0  # keeps apart batches that share the two above
    steps_per_epoch: int | None = None
    rank: int = 0
    steps_before: int | None = None  # in earlier epochs


@dataclass
class Clock:
    """The epoch, which a loader shares with its sampler and its dataset, as a framework may set any."""

    augment: Augment
    distributed: bool
    epoch: int = 0
    repeat: int = 0  # the passes over the data in this epoch, before the present one
    used: bool = False  # whether such a pass has been made since the epoch was set
    may_repeat: bool = False

    def set_epoch(self, epoch: int, *, may_repeat: bool = True) -> None:
        """Start an epoch. A framework sets every one, so if it reads the data twice in one, it means to."""
        self.epoch = epoch
        self.repeat = 0
        self.used = False
        self.may_repeat = may_repeat

    @property
    def processes(self) -> int:
        """The number of processes that share the data."""
        return dist.get_world_size() if self.distributed and dist.is_initialized() else 1

    @property
    def shuffle_seed(self) -> int:
        """The seed of the order. Processes must shuffle alike, and PyTorch's seed may differ among them."""
        if self.processes > 1 and self.augment._seed_is_torchs:
            return 0
        return self.augment.seed

    def position(self, step: int, steps_per_epoch: int | None, process: int = 0) -> Position:
        """Return the position of a batch of this epoch. `process` is for a framework that deals them out."""
        return Position(
            epoch=self.epoch,
            step=step,
            view=self.repeat * self.processes + process,
            steps_per_epoch=steps_per_epoch,
            rank=process_rank(self.augment.rank),
            steps_before=None if steps_per_epoch is None else self.epoch * steps_per_epoch,
        )


def batch_bounds(count: int, batch_size: int, processes: int, *, drop_last: bool) -> list[int]:
    """Return where each step's samples start, over all processes, and where the last ones end."""
    bounds = list(range(0, count + 1, batch_size * processes))
    left_over = count - bounds[-1]
    if drop_last or not left_over:
        return bounds
    if left_over < fewest_in_a_step(batch_size, processes) and len(bounds) > 1:
        bounds.pop()  # they join the step before
    return [*bounds, count]


def fewest_in_a_step(batch_size: int, processes: int) -> int:
    """Count the samples that a step needs. A process with none would hang, and one breaks batch norm."""
    return min(2, batch_size) * processes
