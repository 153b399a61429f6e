"""Datasets that can only be read through. Workers or processes that would read the same items share them."""

from collections.abc import Iterator, Sized
from itertools import chain, islice

import torch
import torch.distributed as dist
from torch.utils.data import IterableDataset, get_worker_info

from ..base.devices import process_rank
from ..base.errors import NoseError
from ..data.data_sets import AnyData
from ..types import WorkerOptions
from .clock import Clock, Position, batch_bounds, fewest_in_a_step
from .items import ITEMS_FOR_CHANNELS, Entry, ItemReader, Wrapper
from .sharding import Sharding, read_beginnings, seed_alike

_STEPS_SEEN = 3  # the index of `steps_seen` in shared memory, after the epoch, the repeat and the first step

NumberedItem = tuple[int, object]


class StreamReader:
    """Reads a stream in batches, in the main process or in each worker.

    No index goes to a stream's workers, so they read the epoch from shared memory.
    """

    def __init__(
        self,
        source: AnyData,
        reader: ItemReader,
        clock: Clock,
        *,
        batch_size: int,
        drop_last: bool,
        sharding: Sharding,
        workers: WorkerOptions,
    ) -> None:
        """Set up the reading of a stream.

        Args:
            source: The user's iterable dataset.
            reader: What takes each item apart into its image and its targets.
            clock: The present epoch, which the loader shares.
            batch_size: The items in one process's batch.
            drop_last: Whether to drop a last batch that is not full.
            sharding: How the items are divided among the workers.
            workers: The `DataLoader`'s arguments that concern workers.
        """
        self.source = source
        self._reader = reader
        self._clock = clock
        self._batch_size = batch_size
        self._drop_last = drop_last
        self._loader_shards = sharding is Sharding.BY_THE_LOADER
        self._worker_options = workers
        self._has_workers = workers.get("num_workers", 0) > 0
        # Shared with the workers: the epoch, the earlier passes in it, the first step, and `steps_seen`.
        self._shared = torch.zeros(_STEPS_SEEN + 1, dtype=torch.int64)
        self._sharers: int | None = None  # the processes that read the same items, once they have compared
        self._share = 0  # this process's number among them
        self.tell_workers()

    def set_epoch(self, epoch: int, *, may_repeat: bool = True) -> None:
        """Start an epoch, in the workers too. `may_repeat` allows several passes over the stream."""
        self._clock.set_epoch(epoch, may_repeat=may_repeat)
        self.tell_workers()

    def tell_workers(self, first_step: int = 0) -> None:
        """Write to shared memory, for the workers: the epoch, the earlier passes in it, and `first_step`.

        `first_step` is the step at which a resumed pass starts.
        """
        if self._has_workers:
            self._shared.share_memory_()
        self._shared[:_STEPS_SEEN] = torch.tensor([self._clock.epoch, self._clock.repeat, first_step])
        # Workers are in no process group, so they cannot work these out.
        self._processes = self._clock.processes
        self._rank = process_rank(self._clock.augment.rank)

    @property
    def steps_seen(self) -> int:
        """The number of steps in the longest pass over the stream so far, which workers share."""
        return int(self._shared[_STEPS_SEEN])

    @steps_seen.setter
    def steps_seen(self, steps: int) -> None:
        """Record a pass of this many steps in the workers' shared memory, if it is the longest so far."""
        self._shared[_STEPS_SEEN] = max(self.steps_seen, steps)

    def compare_with_other_processes(self) -> None:
        """Find, once, whether all distributed processes read the same items, and so must share them out.

        It compares hashes of their first items, so it waits for every process.
        """
        if self._sharers is not None or self._clock.processes == 1:
            return
        digests: list[bytes | None] = [None] * self._clock.processes
        dist.all_gather_object(digests, read_beginnings(self.source, self._worker_options)[0])
        are_alike = len(set(digests)) == 1
        self._sharers = len(digests) if are_alike else 1
        self._share = dist.get_rank() if are_alike else 0

    def steps_per_epoch(self) -> int | None:
        """Count this process's batches, if the stream or the `Augment` says how many there are."""
        self.compare_with_other_processes()
        return self._steps_among(self._sharers or 1)

    def batches(self, *, for_every_process: bool) -> Iterator[list[Entry]]:
        """Yield this worker's batches, as lists of entries: items with their batch's epoch and step.

        A batch that was served before a resume is empty. With `for_every_process`, a framework deals the
        batches out, so each step has one batch for each process.
        """
        epoch, repeat, first_step, steps_seen = self._shared.tolist()
        info = get_worker_info() if self._has_workers else None
        worker = info.id if info else 0
        workers = info.num_workers if info else 1
        sharers = 1 if for_every_process else self._sharers or 1
        batches_in_a_step = self._processes if for_every_process else 1
        steps = self._steps_among(sharers * batches_in_a_step)
        steps_before = epoch * (steps or steps_seen) if steps or steps_seen or epoch == 0 else None

        if self._has_workers and (self._loader_shards or sharers > 1):
            shard = 0 if self._loader_shards else worker
            # Readers that share items must shuffle alike. The shifts give each pass and shard its own seed.
            seed_alike(self._clock.shuffle_seed + epoch + (repeat << 16) + (shard << 24))
        try:
            items = self._start(epoch)
        except NoseError as error:
            yield [Entry(None, 0, error)]
            return

        step = -1
        for number, chunk in enumerate(self._chunks(items, sharers)):
            batch_number = number if self._loader_shards else number * workers + worker
            step, process = divmod(batch_number, batches_in_a_step)
            if batch_number % workers != worker:
                continue
            position = Position(
                epoch, step, repeat * self._processes + process, steps, self._rank, steps_before
            )
            if sharers > 1:
                chunk = chunk[self._share :: sharers] or chunk[:1]  # a process with no batch would hang
            yield [self._reader.entry(position, *item) for item in chunk if step >= first_step]
        self.steps_seen = step + 1

    def _steps_among(self, processes: int) -> int | None:
        """Count the steps of an epoch in which this many processes share the stream."""
        try:
            count = len(self.source) if isinstance(self.source, Sized) else None
        except TypeError:  # which is how some say that they have no length
            count = None
        if count is None:
            return self._clock.augment.steps_per_epoch
        return len(batch_bounds(count, self._batch_size, processes, drop_last=self._drop_last)) - 1

    def _start(self, epoch: int) -> Iterator[NumberedItem]:
        """Start a pass over the stream, and return its items as (number, item) pairs.

        The first pass also chooses between grey and RGB by its first items, which are still returned.
        """
        if hasattr(self.source, "set_epoch"):
            self.source.set_epoch(epoch)
        items: Iterator[NumberedItem] = enumerate(self.source)
        if self._reader.channels:
            return items
        read_ahead: list[NumberedItem] = []

        def first_items() -> Iterator[NumberedItem]:
            """Yield the stream's first items, and save them in `read_ahead` to be served later."""
            for item in islice(items, ITEMS_FOR_CHANNELS):
                read_ahead.append(item)
                yield item

        self._reader.choose_channels(first_items())
        return chain(iter(read_ahead), items)

    def _chunks(self, items: Iterator[NumberedItem], sharers: int) -> Iterator[list[NumberedItem]]:
        """Cut a stream into each step's items: a batch for each of the `sharers` processes that share it.

        A remainder that is too small to be a step joins the step before, unless `drop_last` drops it.
        """
        length = self._batch_size * sharers
        fewest = fewest_in_a_step(self._batch_size, sharers)
        held = list(islice(items, length + fewest))
        while len(held) == length + fewest:  # enough are left over for another step
            yield held[:length]
            held = held[length:] + list(islice(items, length))
        if not self._drop_last and held:
            yield held
        elif self._drop_last and len(held) >= length:
            yield held[:length]


class Streamed(Wrapper, IterableDataset[object]):
    """The loader's stream: this process's batches or, for Accelerate to deal out, everyone's entries."""

    _stream: StreamReader
    _in_batches: bool

    def __init__(self, stream: StreamReader, *, in_batches: bool) -> None:
        """Wrap a stream's reader as a dataset, which yields whole batches if `in_batches`, or else items."""
        self._set_own(
            source=stream.source, _stream=stream, _in_batches=in_batches, set_epoch=stream.set_epoch
        )

    def __iter__(self) -> Iterator[object]:
        """Yield this process's batches; or every process's items one by one, for Accelerate to deal out."""
        if self._in_batches:
            return self._stream.batches(for_every_process=False)
        return chain.from_iterable(self._stream.batches(for_every_process=True))
