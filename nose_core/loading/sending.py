"""Sending a batch from a worker to the main process, however little shared memory there is.

Left to itself, a worker pickles its batch in a background thread. If that fails, as it does when shared
memory is full, the batch is lost and the main process waits for it for ever.
"""

import pickle
import shutil
import warnings
from collections.abc import Callable
from functools import cache
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import UntypedStorage
from torch.utils.data import get_worker_info

from ..base.errors import NoseError, first_line

_SHARED_MEMORY = Path("/dev/shm")  # Only Linux has it. Other systems set no such limit.
_SHARE_KEPT_FREE = 0.1  # for the semaphores of queues, and for other programs
_SMALLEST_SHARED_BYTES = 32 << 10  # Below this, a copy through the pipe is quicker than passing a file.


class _Pickled:
    """A value that is already pickled. Unpickling this gives the value itself."""

    def __init__(self, content: bytes) -> None:
        self.content = content

    def __reduce__(self) -> tuple[Callable[[bytes], object], tuple[bytes]]:
        """Send the bytes as they are, with the function that turns them back into the value."""
        return pickle.loads, (self.content,)


class _BatchPickler(ForkingPickler):
    """A pickler that puts large tensors in shared memory while there is room, and others in the pickle."""

    def reducer_override(self, value: object) -> Any:
        """Return how to rebuild a tensor's storage from a copy; or `NotImplemented`, to pickle as usual."""
        if not isinstance(value, UntypedStorage) or value.device.type != "cpu" or value.is_shared():
            return NotImplemented
        if value.nbytes() >= _SMALLEST_SHARED_BYTES and _has_room_for(value.nbytes()):
            return NotImplemented
        content = torch.empty(0, dtype=torch.uint8).set_(value)
        return _storage_of, (content.numpy(),)


def ready_to_send(batch: object) -> object:
    """Pickle a batch now, if this is a worker, so that a failure is reported. Otherwise return it as it is.

    If the batch cannot be pickled, the result is a `NoseError`, for the main process to raise.
    """
    if get_worker_info() is None:
        return batch
    try:
        return _Pickled(bytes(_BatchPickler.dumps(batch)))
    except Exception as error:  # Pickling raises many kinds.
        return NoseError(f"a worker cannot send its batch, so try without workers: {first_line(error)}")


def _has_room_for(byte_count: int) -> bool:
    """Return whether shared memory would hold this many more bytes from every worker at once."""
    worker = get_worker_info()
    if worker is None or not _SHARED_MEMORY.is_dir():
        return True
    usage = shutil.disk_usage(_SHARED_MEMORY)
    has_room = byte_count * worker.num_workers <= usage.free - _SHARE_KEPT_FREE * usage.total
    if not has_room and worker.id == 0:
        _warn_once(usage.total)
    return has_room


@cache
def _warn_once(total_bytes: int) -> None:
    """Say that shared memory is too small for the batches, and how to enlarge it."""
    warnings.warn(
        f"the {total_bytes >> 20} MiB of shared memory are too few for the workers' batches, so some take "
        "a slower way. With Docker, pass --shm-size=8g to `docker run`",
        stacklevel=1,
    )


def _storage_of(content: np.ndarray) -> UntypedStorage:
    """Copy bytes into memory of PyTorch's own, which is aligned as its kernels expect."""
    return torch.tensor(content).untyped_storage()
