"""Data sets that can only be read through. Workers or processes that would read the same items share them."""

import hashlib
import random
import re
from collections.abc import Iterable, Iterator, Sized
from contextlib import suppress
from itertools import chain, islice, tee
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from ..base.devices import process_rank
from ..base.errors import NoseError
from .clock import Clock, Moment, batch_bounds, fewest_in_a_step
from .items import LOOKED_AT, Entry, Item, ItemReader, Wrapper

_COMPARED = 4  # items at the start of a stream
_EPOCH, _LAP, _FIRST_STEP, _STEPS_SEEN = range(4)


class StreamReader:
    def __init__(
        self,
        source: Any,
        reader: ItemReader,
        clock: Clock,
        batch_size: int,
        drop_last: bool,
        options: dict[str, Any],
    ) -> None:
        self.source, self.reader, self.clock = source, reader, clock
        self.batch_size, self.drop_last = batch_size, drop_last
        self._options: Any = {key: options.get(key) for key in ("worker_init_fn", "multiprocessing_context")}
        self._workers = options.get("num_workers", 0)
        # No index goes to a stream's workers, so they read the time from shared memory.
        self._shared = torch.zeros(4, dtype=torch.int64)
        self._beginnings = self._read_beginnings() if self._workers > 1 else []
        self._workers_alike = len({digest for digest, _ in self._beginnings}) == 1
        # One that never asks which worker it is in, and yet differs among them, shuffles in its own way.
        asks = any(asked for _, asked in self._beginnings) or self._options["worker_init_fn"]
        self._one_worker = bool(self._beginnings) and not self._workers_alike and not asks
        self._sharers: int | None = None
        self.tell_workers()

    def set_epoch(self, epoch: int, may_repeat: bool = True) -> None:
        self.clock.set_epoch(epoch, may_repeat)
        self.tell_workers()

    def tell_workers(self, first_step: int = 0) -> None:
        self._shared = self._shared.share_memory_() if self._workers else self._shared
        self._shared[:_STEPS_SEEN] = torch.tensor([self.clock.epoch, self.clock.lap, first_step])
        self._processes, self._rank = self.clock.processes, process_rank(self.clock.augment.rank)

    @property
    def steps_seen(self) -> int:
        """In the longest pass so far."""
        return int(self._shared[_STEPS_SEEN])

    @steps_seen.setter
    def steps_seen(self, steps: int) -> None:
        self._shared[_STEPS_SEEN] = max(self.steps_seen, steps)

    def sharers(self) -> int:
        """How many processes must share this one's stream. The first call under DDP waits for them all."""
        if self._sharers is None and self.clock.processes > 1:
            everyones: list[Any] = [None] * self.clock.processes
            dist.all_gather_object(everyones, (self._beginnings or self._read_beginnings())[0][0])
            self._sharers, self._share = (
                (len(everyones), dist.get_rank()) if len(set(everyones)) == 1 else (1, 0)
            )
        return self._sharers or 1

    def steps_per_epoch(self, processes: int) -> int | None:
        try:
            count = len(self.source) if isinstance(self.source, Sized) else None
        except TypeError:  # as some say that they have no length
            count = None
        if count is None:
            return self.clock.augment.steps_per_epoch
        return len(batch_bounds(count, self.batch_size, processes, self.drop_last)) - 1

    def batches(self, for_every_process: bool) -> Iterator[list[Entry]]:
        """Of this worker. One that has been served before a resume is empty."""
        epoch, lap, first_step, steps_seen = self._shared.tolist()
        worker, workers = (
            (info.id, info.num_workers) if (info := get_worker_info()) and self._workers else (0, 1)
        )
        if self._one_worker:
            if worker:
                return
            workers = 1
        sharers, turns = (1, self._processes) if for_every_process else (self._sharers or 1, 1)
        steps = self.steps_per_epoch(sharers * turns)
        steps_before = epoch * (steps or steps_seen) if steps or steps_seen or not epoch else None
        if self._workers and (self._workers_alike or sharers > 1):
            _shuffle_alike(
                self.clock.order_seed + epoch + (lap << 16) + (0 if self._workers_alike else worker << 24)
            )
        if hasattr(self.source, "set_epoch"):
            self.source.set_epoch(epoch)
        items: Iterable[tuple[int, Any]] = enumerate(self.source)
        try:
            if not self.reader.channels:
                items, ahead = tee(items)
                self.reader.settle(islice(ahead, LOOKED_AT))
                del ahead  # or it would keep every item
        except NoseError as error:
            yield [Entry(None, 0, error)]
        step = -1
        for number, chunk in enumerate(self._chunks(iter(items), sharers)):
            step, turn = divmod(number if self._workers_alike else number * workers + worker, turns)
            if not self._workers_alike or number % workers == worker:
                moment = Moment(epoch, step, lap * self._processes + turn, steps, self._rank, steps_before)
                own = chunk[self._share :: sharers] or chunk[:1] if sharers > 1 else chunk
                yield [self.reader.entry(moment, *pair) for pair in own if step >= first_step]
        self.steps_seen = step + 1

    def _chunks(self, items: Iterator[tuple[int, Any]], sharers: int) -> Iterator[list[tuple[int, Any]]]:
        """Each step's items, for all who share them, cut as `batch_bounds` would."""
        length, fewest = self.batch_size * sharers, fewest_in_a_step(self.batch_size, sharers)
        held = list(islice(items, length + fewest))
        while len(held) == length + fewest:
            yield held[:length]
            held = held[length:] + list(islice(items, length))
        if held and (len(held) >= length or not self.drop_last):
            yield held[:length] if self.drop_last else held

    def _read_beginnings(self) -> list[tuple[bytes, bool]]:
        beginning = _Beginning(self.source, self._workers > 0)
        return list(DataLoader(beginning, None, num_workers=self._workers, collate_fn=tuple, **self._options))


def _shuffle_alike(seed: int) -> None:
    """Each worker's generators start apart, but those who share a stream must see it in one order."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)


class _Beginning(Wrapper, IterableDataset[tuple[bytes, bool]]):
    """Its one item: a digest of a worker's first few, and whether the stream asked which worker it is in."""

    def __init__(self, source: Any, in_workers: bool) -> None:
        vars(self).update(source=source, _in_workers=in_workers)

    def __iter__(self) -> Iterator[tuple[bytes, bool]]:
        digest, asked = hashlib.sha256(), set[str]()
        if self._in_workers:  # which do nothing else, so that nothing need be put back

            def noting(info: object, name: str) -> Any:
                asked.add(name)
                return object.__getattribute__(info, name)

            _shuffle_alike(0)
            type(get_worker_info()).__getattribute__ = noting  # type: ignore[method-assign]
        with suppress(NoseError):  # which the real pass will raise
            for number, given in enumerate(islice(self.source, _COMPARED)):
                image, *others = Item.of(given, number)
                digest.update(image.numpy().tobytes() + re.sub(r"0x\w+", "", repr(others)).encode())
        yield digest.digest(), bool(asked & {"id", "num_workers"})


class Streamed(Wrapper, IterableDataset[Any]):
    """It yields this process's batches; or, for Accelerate, which deals them out itself, everyone's items."""

    def __init__(self, stream: StreamReader, in_batches: bool) -> None:
        vars(self).update(
            source=stream.source, _stream=stream, _in_batches=in_batches, set_epoch=stream.set_epoch
        )

    def __iter__(self) -> Iterator[Any]:
        batches = self._stream.batches(for_every_process=not self._in_batches)
        return batches if self._in_batches else chain.from_iterable(batches)
