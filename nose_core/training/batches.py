"""Which samples each step trains on, and the loader that makes their batches."""

import math
import pickle
import signal
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..base.errors import NoseError
from ..base.rng import Stream, permutation
from ..ops.plugins import load_plugins, loaded_plugins
from ..pipeline.augment import Augment
from ..task import Job, Order
from .interrupts import STOP_SIGNALS


@dataclass(frozen=True)
class Epochs:
    """Each epoch is a fresh shuffle, cut into batches of nearly equal size: none is dropped or tiny."""

    count: int
    samples: int
    batch_size: int
    seed: int
    smallest_batch: int = 1  # which may make one batch a little larger than `batch_size`

    @property
    def steps_each(self) -> int:
        return min(math.ceil(self.samples / self.batch_size), self.samples // self.smallest_batch)

    @property
    def steps(self) -> int:
        return self.count * self.steps_each

    def orders(self, first_step: int, rank: int, processes: int) -> Iterator[Order]:
        for epoch in range(first_step // self.steps_each, self.count):
            shuffled = permutation(self.samples, self.seed, Stream.ORDER, epoch)
            for step, samples in enumerate(np.array_split(shuffled, self.steps_each)):
                if epoch * self.steps_each + step >= first_step:
                    yield Order(epoch, step, samples[rank::processes].tolist())


class Batches(Dataset[Any]):
    def __init__(self, job: Job, augment: Augment) -> None:
        self.job, self.augment = job, augment

    def __getitem__(self, order: Order) -> dict[str, Tensor] | NoseError:
        plans = self.augment.draw(order.samples, epoch=order.epoch, step=order.step)
        # A small data set is repeated within an epoch, and each copy has its own plan.
        indices = [sample % self.job.train_size for sample in order.samples]
        try:
            return self.job.batch(indices, plans, self.augment)
        except NoseError as error:
            return error  # raised here, it would reach the user wrapped in a worker's traceback

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (loaded_plugins(), pickle.dumps((self.job, self.augment)))


def _rebuild(plugins: list[Path], pickled: bytes) -> Batches:
    load_plugins(plugins)
    return Batches(*pickle.loads(pickled))


def load_batches(
    batches: Batches,
    orders: Iterator[Order],
    workers: int,
    pin: bool = False,
    start_method: str | None = None,
) -> Generator[dict[str, Tensor] | NoseError, None, None]:
    """One stream for the whole run, so that workers start once and read ahead across epochs.

    Close it to stop the workers, which ignore signals.
    """
    cv2.setNumThreads(0)  # before forking: a child cannot stop threads that it did not inherit
    loader = DataLoader(
        batches,
        batch_size=None,
        sampler=orders,
        num_workers=workers,
        pin_memory=pin,
        worker_init_fn=_start_worker,
        multiprocessing_context=start_method if workers else None,
    )
    try:
        yield from loader
    except (ConnectionError, EOFError) as error:
        if not workers:
            raise
        raise RuntimeError("DataLoader worker died while it handed over a batch") from error


@contextmanager
def naming_dead_workers() -> Iterator[None]:
    """PyTorch raises this from a signal handler, and so at any point of a step."""
    try:
        yield
    except RuntimeError as error:
        if not str(error).startswith("DataLoader worker"):
            raise
        raise NoseError(
            f"{str(error).split('. ')[0].strip()}. It may have run out of memory, or an op may have crashed "
            "it. Add --resume to go on from the last checkpoint, perhaps with fewer --workers"
        ) from None


def _start_worker(number: int) -> None:
    cv2.setNumThreads(0)
    for kind in STOP_SIGNALS:  # they reach the whole process group, and the trainer must save first
        signal.signal(kind, signal.SIG_IGN)
