"""Which samples each step of a run trains on, and loading their batches through `Loader`."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import tee
from pathlib import Path
from typing import Unpack, cast

import cv2
import numpy as np
from torch import Tensor

from ..augment import Augment
from ..base.errors import NoseError
from ..base.rng import Stream, permutation
from ..loader import Loader
from ..loading.clock import Position
from ..loading.indexed import BatchSource, PlacedBatch
from ..ops.plugins import load_plugins, loaded_plugins
from ..plan import Plans
from ..task import Job, Order
from ..types import LoaderOptions
from .sharing import SharedPickle
from .workers import start_worker, supervise

JobBatch = dict[str, Tensor]
Batches = Generator[tuple[Order, JobBatch | NoseError], None, None]


@dataclass(frozen=True)
class Epochs:
    """Each epoch is a fresh shuffle, cut into batches of nearly equal size: none is dropped or tiny."""

    count: int
    samples: int
    batch_size: int
    seed: int
    smallest_batch: int = 1  # which may make one batch a little larger than `batch_size`
    cut_at: int | None = None  # steps, if the last epoch is not whole

    @property
    def steps_each(self) -> int:
        """The number of steps in a whole epoch."""
        return min(math.ceil(self.samples / self.batch_size), self.samples // self.smallest_batch)

    @property
    def steps(self) -> int:
        """The number of steps in the run."""
        return self.cut_at or self.count * self.steps_each

    def ending_after(self, steps: int) -> "Epochs":
        """Return a copy for a run of this many steps in all, whose last epoch may be cut short."""
        return replace(self, count=math.ceil(steps / self.steps_each), cut_at=steps)

    def steps_in(self, epoch: int) -> int:
        """Return the number of steps in this epoch, counted from 0. The run's last epoch may be cut short."""
        return min(self.steps_each, self.steps - epoch * self.steps_each)

    def orders(
        self, augment: Augment, first_step: int = 0, rank: int = 0, processes: int = 1
    ) -> Iterator[Order]:
        """Yield an `Order` for each step: which samples this process trains on, and how to augment each.

        Args:
            augment: What draws each sample's random augmentations.
            first_step: The step to start from, counted over the whole run.
            rank: This process's number, from 0.
            processes: The number of processes that share each batch.
        """
        for epoch in range(first_step // self.steps_each, self.count):
            shuffled = permutation(self.samples, self.seed, Stream.ORDER, epoch)
            for step, samples in enumerate(np.array_split(shuffled, self.steps_each)):
                if first_step <= epoch * self.steps_each + step < self.steps:
                    own = samples[rank::processes].tolist()
                    yield Order(epoch, step, own, augment.draw(own, epoch=epoch, step=step))


class _JobData(BatchSource):
    """A job's training set, as a `Loader` takes it."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def __len__(self) -> int:
        return self.job.train_size

    def load_batch(self, indices: Sequence[int], plans: Plans, augment: Augment) -> JobBatch:
        """Have the job load these samples, and apply `plans`: the augmentations that were drawn for each."""
        # A small dataset is repeated within an epoch, so the indices may count on past its end.
        return self.job.batch([index % len(self) for index in indices], plans, augment)

    def __reduce__(self) -> tuple[Callable[..., "_JobData"], tuple[list[Path], SharedPickle[Job]]]:
        """Pickle the dataset so that a worker loads the `--plugin` files before it unpickles the job.

        A worker receives its dataset first, so the plugins' ops exist by the time that anything needs them.
        """
        return _unpickle_with_plugins, (loaded_plugins(), self._pickled_job)

    @cached_property
    def _pickled_job(self) -> SharedPickle[Job]:
        """The job as every spawned worker receives it, with one copy of its decoded images for them all."""
        return SharedPickle(self.job)


def _unpickle_with_plugins(plugins: list[Path], pickled_job: SharedPickle[Job]) -> _JobData:
    """Rebuild the dataset in a spawned worker, after running the `--plugin` files of users' ops."""
    load_plugins(plugins)
    return _JobData(pickled_job.load())


def load_batches(
    job: Job, augment: Augment, orders: Iterator[Order], workers: int, **options: Unpack[LoaderOptions]
) -> Batches:
    """Yield each order with its loaded batch, or with the error that ends the run.

    It is one pass of a `Loader` over the whole run, so that workers start once and read ahead across epochs.
    Close the generator to stop the workers, which ignore signals.

    Args:
        job: The task on its dataset, which loads and augments each batch.
        augment: The run's augmentation.
        orders: For each training step, its epoch, its number in the epoch, and its samples' indices.
        workers: The number of worker processes, or 0 to load in this one.
        **options: More arguments of PyTorch's `DataLoader`, such as `pin_memory`.
    """
    cv2.setNumThreads(0)  # before forking: a child cannot stop threads that it did not inherit
    orders, ahead = tee(orders)
    sampler = (PlacedBatch(order.samples, Position(order.epoch, order.step)) for order in ahead)
    options["num_workers"] = workers
    options["worker_init_fn"] = start_worker
    loader: Loader[JobBatch] = Loader(_JobData(job), augment, batch_sampler=sampler, shrink=False, **options)
    batches = cast(Generator[JobBatch, None, None], iter(loader))
    if workers:
        batches = supervise(batches)
    with closing(batches):
        for order in orders:
            try:
                batch = next(batches)
            except NoseError as error:  # the trainer raises it, in step with its other processes
                yield order, error
                return
            yield order, batch
