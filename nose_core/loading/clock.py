"""Where training stands, and how that reaches workers, which see no later change to their loader."""

from dataclasses import dataclass
from typing import NamedTuple

import torch.distributed as dist

from ..augment import Augment
from ..base.devices import in_process_group, process_rank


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
        """Start an epoch, in which no pass over the data has yet been made.

        `may_repeat` allows several passes in this epoch. It is True for frameworks, which never forget to set
        the epoch, so that a second pass is deliberate.
        """
        self.epoch = epoch
        self.repeat = 0
        self.used = False
        self.may_repeat = may_repeat

    @property
    def processes(self) -> int:
        """The number of processes that share the data."""
        return dist.get_world_size() if self.distributed and in_process_group() else 1

    @property
    def shuffle_seed(self) -> int:
        """The seed of the order. Processes must shuffle alike, and PyTorch's seed may differ among them."""
        if self.processes > 1 and self.augment._seed_is_torchs:
            return 0
        return self.augment.seed

    def position(self, step: int, steps_per_epoch: int | None, process: int = 0) -> Position:
        """Return the place in training of a batch of this epoch, from which its random ops are drawn.

        Args:
            step: The batch's number within the epoch.
            steps_per_epoch: The batches in an epoch, if known.
            process: The process that will get the batch, if a framework deals batches out among them.
        """
        return Position(
            epoch=self.epoch,
            step=step,
            view=self.repeat * self.processes + process,
            steps_per_epoch=steps_per_epoch,
            rank=process_rank(self.augment.rank),
            steps_before=None if steps_per_epoch is None else self.epoch * steps_per_epoch,
        )


def batch_bounds(count: int, batch_size: int, processes: int, *, drop_last: bool) -> list[int]:
    """Cut an epoch of `count` samples into steps, each of which has a batch for every process.

    Returns:
        The offset at which each step's samples start, and then the offset at which the last step ends.
    """
    bounds = list(range(0, count + 1, batch_size * processes))
    left_over = count - bounds[-1]
    if drop_last or not left_over:
        return bounds
    if left_over < fewest_in_a_step(batch_size, processes) and len(bounds) > 1:
        bounds.pop()  # they join the step before
    return [*bounds, count]


def fewest_in_a_step(batch_size: int, processes: int) -> int:
    """Return the fewest samples that a training step may have, over all processes.

    Each needs two, unless `batch_size` is 1: with none it would hang, and one sample breaks batch norm.
    """
    return min(2, batch_size) * processes
