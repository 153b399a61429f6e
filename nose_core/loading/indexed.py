"""Datasets that take indices. Each index carries its batch's position, so workers hold no changing state."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import cast

import numpy as np
import torch.distributed as dist
from torch.utils.data import Dataset, DistributedSampler

from ..augment import Augment
from ..base.errors import NoseError
from ..base.rng import Stream, permutation
from ..data.data_sets import AnyData, item_at
from ..plan import Plans
from .clock import Clock, Position, batch_bounds
from .items import ITEMS_FOR_CHANNELS, Entry, ItemReader, Wrapper


class Index(int):
    """An item's index, which tells a worker where in training its batch is."""

    position: Position


def at_position(indices: Iterable[int], position: Position) -> list[Index]:
    """Return a batch's indices as ints that also carry `position`, the batch's epoch and step, to workers."""
    batch = [Index(index) for index in indices]
    for index in batch:
        index.position = position
    return batch


@dataclass(eq=False)
class EpochSampler(DistributedSampler[int]):
    """The loader's sampler. It is a `DistributedSampler` so that Lightning does not put one in its place."""

    clock: Clock
    count: int
    batch_size: int
    drop_last: bool
    shuffle: bool
    users_sampler: Iterable[int] | None  # which then does any sharing among processes
    only_its_share: bool = False  # whether iterating it leaves out the other processes' indices

    def set_epoch(self, epoch: int, *, may_repeat: bool = True) -> None:
        """Start an epoch, in the user's sampler too. `may_repeat` allows several passes over the data."""
        self.clock.set_epoch(epoch, may_repeat=may_repeat)
        _pass_on_epoch(self.users_sampler, epoch)

    def __len__(self) -> int:
        """Count the indices that iterating yields: this process's alone, or else those of all processes."""
        if self.only_its_share:
            return sum(len(batch) for batch in self.batches())
        return self._sample_count()

    def __iter__(self) -> Iterator[int]:
        """Yield the epoch's dataset indices, each of which carries its batch's epoch and step.

        They are those of every process, for Accelerate, which deals out the batches itself. With
        `only_its_share`, they are this process's alone.
        """
        if self.only_its_share:
            for batch in self.batches():
                yield from batch
            return
        order = self._order()
        processes = self.clock.processes
        steps, left_over = divmod(len(order), self.batch_size * processes)
        if left_over and not self.drop_last:
            steps += 1
        for number, start in enumerate(range(0, len(order), self.batch_size)):
            step, process = divmod(number, processes)
            position = self.clock.position(step, max(1, steps), process)
            yield from at_position(order[start : start + self.batch_size], position)

    def batches(self) -> Iterator[list[Index]]:
        """Yield this process's batches, as dataset indices that carry their batch's epoch and step."""
        order = self._order()
        bounds = self._bounds()
        sharers = self._sharers()
        rank = dist.get_rank() if sharers > 1 else 0
        for step, (start, end) in enumerate(pairwise(bounds)):
            yield at_position(order[start:end][rank::sharers], self.clock.position(step, len(bounds) - 1))

    def steps_per_epoch(self) -> int:
        """Count this process's batches."""
        return len(self._bounds()) - 1

    def _bounds(self) -> list[int]:
        """Return the offset in the epoch's samples at which each step starts, and where the last ends."""
        count = self._sample_count()
        sharers = self._sharers()
        if count < sharers:
            raise NoseError(f"{count} sample(s) are too few to share among {sharers} processes")
        return batch_bounds(count, self.batch_size, sharers, drop_last=self.drop_last)

    def _sample_count(self) -> int:
        """Count an epoch's samples: those of the user's sampler, or else the whole dataset."""
        return self.count if self.users_sampler is None else len(cast(Sized, self.users_sampler))

    def _sharers(self) -> int:
        """Count the processes among which to share out the samples: 1 if the user's sampler does that."""
        return self.clock.processes if self.users_sampler is None else 1

    def _order(self) -> np.ndarray:
        """Return the indices of this pass over the data, in order."""
        if self.users_sampler is not None:
            return np.fromiter(self.users_sampler, np.int64)
        if not self.shuffle:
            return np.arange(self.count)
        key = [self.clock.shuffle_seed, Stream.ORDER, self.clock.epoch]
        if self.clock.repeat:
            key.append(self.clock.repeat)
        return permutation(self.count, *key)


@dataclass(eq=False)
class GivenBatches:
    """A batch sampler that was given to the loader, in the place of an `EpochSampler`."""

    clock: Clock
    batch_sampler: Iterable[Sequence[int]]

    def set_epoch(self, epoch: int, *, may_repeat: bool = True) -> None:
        """Start an epoch, in the batch sampler and its sampler too.

        `may_repeat` allows several passes over the data in this epoch.
        """
        self.clock.set_epoch(epoch, may_repeat=may_repeat)
        _pass_on_epoch(self.batch_sampler, epoch)
        _pass_on_epoch(getattr(self.batch_sampler, "sampler", None), epoch)

    @property
    def sampler(self) -> "GivenBatches":
        """This object itself, since frameworks call `batch_sampler.sampler.set_epoch`."""
        return self

    @property
    def batch_size(self) -> int | None:
        """The wrapped batch sampler's batch size, if it has one. Frameworks read it."""
        return getattr(self.batch_sampler, "batch_size", None)

    def steps_per_epoch(self) -> int | None:
        """Count the wrapped batch sampler's batches, or return None if it has no length."""
        return len(self.batch_sampler) if isinstance(self.batch_sampler, Sized) else None

    def batches(self) -> Iterator[Sequence[int]]:
        """Yield the wrapped batch sampler's batches, as indices that carry their batch's epoch and step.

        A `PlacedBatch` already knows its own, since it comes from a sampler that spans several epochs.
        """
        steps = self.steps_per_epoch()
        for step, batch in enumerate(self.batch_sampler):
            if isinstance(batch, PlacedBatch):
                yield at_position(batch, batch.position)
            else:
                yield at_position(batch, self.clock.position(step, steps))

    def __len__(self) -> int:
        return len(cast(Sized, self.batch_sampler))

    def __iter__(self) -> Iterator[Sequence[int]]:
        return self.batches()


class PlacedBatch(list[int]):
    """A batch's indices, from a batch sampler that knows where in training the batch is."""

    def __init__(self, indices: Iterable[int], position: Position) -> None:
        """Hold a batch's dataset indices, with `position`: its epoch and step in training."""
        super().__init__(indices)
        self.position = position


@dataclass(eq=False)
class RemainingBatches:
    """The batches of an epoch from a step on, for resuming."""

    order: EpochSampler | GivenBatches
    first_step: int = 0

    def __iter__(self) -> Iterator[Sequence[int]]:
        """Yield the epoch's batches of indices, less those before `first_step`."""
        return islice(self.order.batches(), self.first_step, None)


def _pass_on_epoch(sampler: object, epoch: int) -> None:
    """Tell a sampler the epoch, if it has a `set_epoch`."""
    if hasattr(sampler, "set_epoch"):
        sampler.set_epoch(epoch)


class BatchSource(ABC):
    """A dataset that loads whole batches, and chooses where to apply their plans, as a `Job` does.

    Its plans are drawn by the items' indices, so they do not depend on how the items are batched.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def load_batch(self, indices: Sequence[int], plans: Plans, augment: Augment) -> object:
        """Load the items at these indices as one batch.

        `plans` holds the random ops that were drawn for each item, and `augment` can apply them.
        """


class Indexed(Wrapper, Dataset[object]):
    """The loader's dataset, which reads the user's items into entries."""

    _reader: ItemReader

    def __init__(self, source: AnyData, reader: ItemReader, order: EpochSampler | GivenBatches) -> None:
        """Wrap the user's dataset, and expose the `set_epoch` of the sampler `order` to frameworks.

        `reader` takes each item apart into its image and its targets.
        """
        self._set_own(source=source, _reader=reader, set_epoch=order.set_epoch)

    def __getstate__(self) -> dict[str, object]:
        """Pickle without `set_epoch`, whose sampler workers have no use for, and which may not pickle."""
        return {name: value for name, value in vars(self).items() if name != "set_epoch"}

    def __getitem__(self, index: int) -> object:
        return self.source[index]

    def __getitems__(self, indices: Sequence[int]) -> list[Entry]:
        """Read a batch's items. `DataLoader` calls this in place of `__getitem__`.

        The first call also chooses between grey and RGB, from a sample of the dataset.

        Returns:
            An entry for each index: its batch's position in training, the index, and the item. A dataset that
            loads whole batches gives None as the item, and an unusable item gives its error.
        """
        positions = [getattr(index, "position", None) for index in indices]
        if isinstance(self.source, BatchSource):
            return [
                Entry(position, int(index), None) for position, index in zip(positions, indices, strict=True)
            ]
        if not self._reader.channels:
            sample = permutation(len(self), Stream.SUBSET)[:ITEMS_FOR_CHANNELS].tolist()
            try:
                self._reader.choose_channels((index, self._item(index)) for index in sample)
            except NoseError as error:
                return [Entry(None, 0, error)]
        return [
            self._reader.entry(position, index, self._item(index))
            for position, index in zip(positions, indices, strict=True)
        ]

    def _item(self, index: int) -> object:
        """Read one item of the user's dataset, whose photograph may be shrunk as it is decoded."""
        return item_at(self.source, int(index), self._reader.shorter_side)
