"""Starting and stopping a run's loader workers, which must neither die of a signal nor outlive the run."""

import multiprocessing
import signal
import sys
import traceback
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from threading import Timer
from typing import TypeVar

import cv2

from ..base.errors import NoseError
from .interrupts import STOP_SIGNALS

T = TypeVar("T")

_SECONDS_TO_EXIT = 3
# How PyTorch's errors begin. Its pinning thread ends if it fetches a batch from a worker that has died.
_DEATH_NOTICES = ("DataLoader worker", "Pin memory thread exited")


def start_worker(worker_id: int) -> None:
    """Set up a loader's worker process: turn off OpenCV's threads, and ignore Ctrl-C and SIGTERM."""
    cv2.setNumThreads(0)
    for kind in STOP_SIGNALS:  # they reach the whole process group, and the trainer must save first
        signal.signal(kind, signal.SIG_IGN)


def supervise(batches: Generator[T, None, None]) -> Generator[T, None, None]:
    """Yield the batches of a loader that has workers. Report a worker's death, and leave none running."""
    earlier_children = set(multiprocessing.active_children())
    try:
        with _naming_dead_workers():
            with _keeping_our_signals():  # Fetching the first batch starts the workers.
                first_batch = next(batches)
            yield first_batch
            for batch in batches:  # noqa: UP028 (`yield from` would close it before the timer below starts)
                yield batch
    finally:
        # A worker that is stuck ignores the SIGTERM with which PyTorch would end it.
        workers = set(multiprocessing.active_children()) - earlier_children
        timer = Timer(_SECONDS_TO_EXIT, _kill, [workers])
        timer.start()
        # PyTorch stops its workers when its iterator is freed, and an error's frames still hold that.
        _, _, frames = sys.exc_info()
        traceback.clear_frames(frames)
        batches.close()
        timer.cancel()
        _kill(workers)


def _kill(workers: Iterable[BaseProcess]) -> None:
    """Kill those of the processes that are still running."""
    for worker in workers:
        worker.kill()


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
        if isinstance(error, RuntimeError) and not str(error).startswith(_DEATH_NOTICES):
            raise
        raise NoseError(
            "a DataLoader worker died. It may have run out of memory, or an op may have crashed it. "
            "Add --resume to go on from the last checkpoint, perhaps with fewer --workers"
        ) from None
