"""Which samples each step of a run trains on, and loading their batches through `Loader`."""

import math
import pickle
import signal
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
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
from .interrupts import STOP_SIGNALS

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

    def __reduce__(self) -> tuple[Callable[..., "_JobData"], tuple[list[Path], bytes]]:
        """Pickle the dataset so that a worker loads the `--plugin` files before it unpickles the job.

        A worker receives its dataset first, so the plugins' ops exist by the time that anything needs them.
        """
        return _unpickle_with_plugins, (loaded_plugins(), pickle.dumps(self.job))


def _unpickle_with_plugins(plugins: list[Path], pickled_job: bytes) -> _JobData:
    """Rebuild the dataset in a spawned worker, after running the `--plugin` files of users' ops."""
    load_plugins(plugins)
    return _JobData(pickle.loads(pickled_job))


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
    options["worker_init_fn"] = _start_worker
    loader: Loader[JobBatch] = Loader(_JobData(job), augment, batch_sampler=sampler, shrink=False, **options)
    batches = cast(Generator[JobBatch, None, None], iter(loader))
    with closing(batches), _naming_dead_workers() if workers else nullcontext():
        for number, order in enumerate(orders):
            try:
                # Fetching the first batch starts the workers.
                with _keeping_our_signals() if number == 0 else nullcontext():
                    batch = next(batches)
            except NoseError as error:  # the trainer raises it, in step with its other processes
                yield order, error
                return
            yield order, batch


@contextmanager
def _keeping_our_signals() -> Iterator[None]:
    """Restore the SIGCHLD handler after the block, in which a `DataLoader` starts its workers.

    PyTorch installs a handler that raises as soon as a worker dies, even in the middle of saving a checkpoint
    or of reporting an earlier death. Without it, the loader notices when it next waits for a batch.
    """
    kinds = [signal.SIGCHLD] if hasattr(signal, "SIGCHLD") else []
    before = {kind: signal.getsignal(kind) for kind in kinds}
    try:
        yield
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)


@contextmanager
def _naming_dead_workers() -> Iterator[None]:
    """Turn the errors that a dead worker causes into a message that says what to do."""
    try:
        yield
    except (RuntimeError, ConnectionError, EOFError) as error:
        if isinstance(error, RuntimeError) and not str(error).startswith("DataLoader worker"):
            raise
        raise NoseError(
            "a DataLoader worker died. It may have run out of memory, or an op may have crashed it. "
            "Add --resume to go on from the last checkpoint, perhaps with fewer --workers"
        ) from None


def _start_worker(worker_id: int) -> None:
    """Set up a loader's worker process: turn off OpenCV's threads, and ignore Ctrl-C and SIGTERM."""
    cv2.setNumThreads(0)
    for kind in STOP_SIGNALS:  # they reach the whole process group, and the trainer must save first
        signal.signal(kind, signal.SIG_IGN)
