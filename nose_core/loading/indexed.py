"""Data sets that take indices. Each index carries its batch's moment, so workers hold no changing state."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch.distributed as dist
from torch.utils.data import Dataset, DistributedSampler

from ..base.errors import NoseError
from ..base.rng import Stream, permutation
from ..data.data_sets import item_at
from .clock import Clock, Moment, batch_bounds
from .items import LOOKED_AT, Entry, ItemReader, Wrapper


class Index(int):
    moment: Moment


def _stamped(indices: Iterable[int], moment: Moment) -> list[Index]:
    stamped = list(map(Index, indices))
    for index in stamped:
        index.moment = moment
    return stamped


@dataclass(eq=False)
class Shuffler(DistributedSampler[int]):
    """The loader's sampler. It is a `DistributedSampler` so that Lightning does not put one in its place."""

    clock: Clock
    count: int
    batch_size: int
    drop_last: bool
    shuffle: bool
    own: Any  # the user's sampler, if any, which then does any sharing among processes
    only_its_share: bool = False

    def set_epoch(self, epoch: int, may_repeat: bool = True) -> None:
        self.clock.set_epoch(epoch, may_repeat)
        if hasattr(self.own, "set_epoch"):
            self.own.set_epoch(epoch)

    def __len__(self) -> int:
        return sum(map(len, self.batches())) if self.only_its_share else self._samples

    def __iter__(self) -> Iterator[int]:
        """For Accelerate, which builds its own loader from our parts, and deals out the batches itself."""
        if self.only_its_share:
            yield from (index for batch in self.batches() for index in batch)
            return
        order, processes = self._indices(), self.clock.processes
        whole, left = divmod(len(order), self.batch_size * processes)
        steps = max(1, whole + (left > 0 and not self.drop_last))
        for number, start in enumerate(range(0, len(order), self.batch_size)):
            moment = self.clock.moment(number // processes, steps, number % processes)
            yield from _stamped(order[start : start + self.batch_size], moment)

    def batches(self) -> Iterator[list[Index]]:
        """This process's."""
        order, bounds = self._indices(), self.bounds()
        rank = dist.get_rank() if self._sharers > 1 else 0
        for step, (start, end) in enumerate(pairwise(bounds)):
            yield _stamped(order[start:end][rank :: self._sharers], self.clock.moment(step, len(bounds) - 1))

    def bounds(self) -> list[int]:
        if self._samples < self._sharers:
            raise NoseError(f"{self._samples} sample(s) are too few to share among {self._sharers} processes")
        return batch_bounds(self._samples, self.batch_size, self._sharers, self.drop_last)

    @property
    def _samples(self) -> int:
        return self.count if self.own is None else len(self.own)

    @property
    def _sharers(self) -> int:
        return self.clock.processes if self.own is None else 1

    def _indices(self) -> np.ndarray:
        if self.own is not None:
            return np.fromiter(self.own, np.int64)
        if not self.shuffle:
            return np.arange(self.count)
        clock = self.clock
        return permutation(
            self.count, clock.order_seed, Stream.ORDER, clock.epoch, *[clock.lap] * (clock.lap > 0)
        )


@dataclass(eq=False)
class OwnBatches:
    """A user's batch sampler, in the place of a `Shuffler`."""

    clock: Clock
    own: Any

    def set_epoch(self, epoch: int, may_repeat: bool = True) -> None:
        self.clock.set_epoch(epoch, may_repeat)
        for each in (self.own, getattr(self.own, "sampler", ())):
            if hasattr(each, "set_epoch"):
                each.set_epoch(epoch)

    @property
    def sampler(self) -> "OwnBatches":
        """Where frameworks look for `set_epoch`."""
        return self

    @property
    def batch_size(self) -> int | None:
        return getattr(self.own, "batch_size", None)

    def __len__(self) -> int:
        return len(self.own)

    def __iter__(self) -> Iterator[list[Index]]:
        for step, batch in enumerate(self.own):
            yield _stamped(batch, self.clock.moment(step, len(self)))

    batches = __iter__


@dataclass(eq=False)
class Remaining:
    """The batches of an epoch from a step on."""

    order: Shuffler | OwnBatches
    first: int = 0

    def __iter__(self) -> Iterator[list[Index]]:
        return (batch for step, batch in enumerate(self.order.batches()) if step >= self.first)


class Indexed(Wrapper, Dataset[Any]):
    def __init__(self, source: Any, reader: ItemReader, order: Shuffler | OwnBatches) -> None:
        vars(self).update(source=source, _reader=reader, set_epoch=order.set_epoch)

    def __getstate__(self) -> dict[str, Any]:
        """Workers have no use for the sampler, which may not pickle."""
        return {name: value for name, value in vars(self).items() if name != "set_epoch"}

    def __getitem__(self, index: int) -> Any:
        return self.source[index]

    def __getitems__(self, indices: Sequence[int]) -> list[Entry]:
        try:
            if not self._reader.channels:
                sample = permutation(len(self), Stream.SUBSET)[:LOOKED_AT].tolist()
                self._reader.settle((index, self._item(index)) for index in sample)
        except NoseError as error:
            return [Entry(None, 0, error)]
        return [self._reader.entry(getattr(each, "moment", None), each, self._item(each)) for each in indices]

    def _item(self, index: int) -> Any:
        return item_at(self.source, int(index), self._reader.shorter_side)
