"""Where training stands, and how that reaches workers, which see no later change to their loader."""

from dataclasses import dataclass
from typing import NamedTuple

import torch.distributed as dist

from ..base.devices import process_rank
from ..pipeline.augment import Augment


class Moment(NamedTuple):
    """All that a worker needs to draw one batch's plans."""

    epoch: int
    step: int  # within the epoch
    view: int  # keeps apart batches that share the two above
    steps_per_epoch: int | None
    rank: int
    steps_before: int | None  # in earlier epochs


@dataclass
class Clock:
    """In the main process. A loader, its sampler and its data set share one, as frameworks may set any."""

    augment: Augment
    distributed: bool
    epoch: int = 0
    lap: int = 0  # passes over the data in this epoch, before the present one
    used: bool = False
    may_repeat: bool = False

    def set_epoch(self, epoch: int, may_repeat: bool = True) -> None:
        """A framework sets every epoch, so when it reads the data twice in one, it means to."""
        self.epoch, self.lap, self.used, self.may_repeat = epoch, 0, False, may_repeat

    @property
    def processes(self) -> int:
        return dist.get_world_size() if self.distributed and dist.is_initialized() else 1

    @property
    def order_seed(self) -> int:
        """Processes must shuffle alike to share out the samples, and PyTorch's seed may differ among them."""
        return 0 if self.processes > 1 and self.augment.follows_torch else self.augment.seed

    def moment(self, step: int, steps_per_epoch: int, turn: int = 0) -> Moment:
        view, rank = self.lap * self.processes + turn, process_rank(self.augment.rank)
        return Moment(self.epoch, step, view, steps_per_epoch, rank, self.epoch * steps_per_epoch)


def batch_bounds(count: int, batch_size: int, processes: int, drop_last: bool) -> list[int]:
    """Where each step's samples start, over all processes, and where the last ones end."""
    bounds = list(range(0, count + 1, batch_size * processes))
    left = count - bounds[-1]
    if drop_last or not left:
        return bounds
    if left < fewest_in_a_step(batch_size, processes) and len(bounds) > 1:
        bounds.pop()
    return [*bounds, count]


def fewest_in_a_step(batch_size: int, processes: int) -> int:
    """A process without a batch would hang the others, and one with a lone image would break batch norm."""
    return min(2, batch_size) * processes
