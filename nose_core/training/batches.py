"""Which samples each step trains on, and the loader that makes their batches."""

import math
import pickle
import signal
from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import tee
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..base.errors import NoseError
from ..base.rng import Stream, permutation
from ..ops.plugins import load_plugins, loaded_plugins
from ..ops.table import TransformTable
from ..pipeline.augment import Augment
from ..task import Job, Order
from .interrupts import STOP_SIGNALS

_NO_TABLE = TransformTable([])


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
        return min(math.ceil(self.samples / self.batch_size), self.samples // self.smallest_batch)

    @property
    def steps(self) -> int:
        return self.cut_at or self.count * self.steps_each

    def ending_after(self, steps: int) -> "Epochs":
        return replace(self, count=math.ceil(steps / self.steps_each), cut_at=steps)

    def steps_in(self, epoch: int) -> int:
        return min(self.steps_each, self.steps - epoch * self.steps_each)

    def orders(
        self, augment: Augment, first_step: int = 0, rank: int = 0, processes: int = 1
    ) -> Iterator[Order]:
        for epoch in range(first_step // self.steps_each, self.count):
            shuffled = permutation(self.samples, self.seed, Stream.ORDER, epoch)
            for step, samples in enumerate(np.array_split(shuffled, self.steps_each)):
                if first_step <= epoch * self.steps_each + step < self.steps:
                    own = samples[rank::processes].tolist()
                    yield Order(epoch, step, own, augment.draw(own, epoch=epoch, step=step))


class _Batches(Dataset[Any]):
    def __init__(self, job: Job, augment: Augment) -> None:
        self.job, self.augment = job, augment

    def __getitem__(self, order: Order) -> dict[str, Tensor] | NoseError:
        table = self.augment.sampler(self.augment.stage(order.epoch, order.step)).table
        # A small data set is repeated within an epoch, and each copy has its own plan.
        indices = [sample % self.job.train_size for sample in order.samples]
        try:
            return self.job.batch(indices, replace(order.plans, table=table), self.augment)
        except NoseError as error:
            return error  # raised here, it would reach the user wrapped in a worker's traceback

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (loaded_plugins(), pickle.dumps((self.job, self.augment)))


def _rebuild(plugins: list[Path], pickled: bytes) -> _Batches:
    load_plugins(plugins)
    return _Batches(*pickle.loads(pickled))


def load_batches(
    job: Job, augment: Augment, orders: Iterator[Order], workers: int, **options: Any
) -> Generator[tuple[Order, dict[str, Tensor] | NoseError], None, None]:
    """One stream for the whole run, so that workers start once and read ahead across epochs.

    Close it to stop the workers, which ignore signals. `options` go to the `DataLoader`.
    """
    cv2.setNumThreads(0)  # before forking: a child cannot stop threads that it did not inherit
    orders, ahead = tee(orders)
    # Plans travel without their table of ops, which each worker has, and which may not pickle.
    sampler = (order._replace(plans=replace(order.plans, table=_NO_TABLE)) for order in ahead)
    options |= {"sampler": sampler, "num_workers": workers, "worker_init_fn": _start_worker}
    with _naming_dead_workers() if workers else nullcontext():
        with _keeping_our_signals():
            batches = iter(DataLoader(_Batches(job, augment), batch_size=None, **options))
        yield from zip(orders, batches, strict=True)


@contextmanager
def _keeping_our_signals() -> Iterator[None]:
    """PyTorch's handler raises for each dead worker, wherever this process then is: in a save, or in
    reporting the first. Without it, the loader notices when it next waits for a batch."""
    kinds = [signal.SIGCHLD] if hasattr(signal, "SIGCHLD") else []
    before = {kind: signal.getsignal(kind) for kind in kinds}
    try:
        yield
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)


@contextmanager
def _naming_dead_workers() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ConnectionError, EOFError) as error:
        if isinstance(error, RuntimeError) and not str(error).startswith("DataLoader worker"):
            raise
        raise NoseError(
            "a DataLoader worker died. It may have run out of memory, or an op may have crashed it. "
            "Add --resume to go on from the last checkpoint, perhaps with fewer --workers"
        ) from None


def _start_worker(number: int) -> None:
    cv2.setNumThreads(0)
    for kind in STOP_SIGNALS:  # they reach the whole process group, and the trainer must save first
        signal.signal(kind, signal.SIG_IGN)
