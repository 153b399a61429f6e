"""Sending a batch from a worker to the main process, so that it cannot be lost on the way.

Left to itself, a worker pickles its batch in a background thread, and puts its tensors in shared memory. If
that fails, as it does in a container with little shared memory, the main process waits for ever.
"""

import os
import pickle
import sys
from collections.abc import Callable
from multiprocessing import reduction
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import torch
from torch import UntypedStorage

from ..base.errors import NoseError, first_line


class _Parcel:
    """A batch that is ready to send. It unpickles as `unpack(content)`, which is the batch itself."""

    def __init__(self, unpack: Callable[[Any], object], content: object) -> None:
        self.unpack = unpack
        self.content = content

    def __reduce__(self) -> tuple[Callable[[Any], object], tuple[object]]:
        """Return the call that gives the batch."""
        return self.unpack, (self.content,)


class _CopyingPickler(reduction.ForkingPickler):
    """A pickler that writes the bytes of tensors, unless they are in shared memory already."""

    def reducer_override(self, value: object) -> Any:
        """Return how to rebuild a tensor's storage from its bytes, or `NotImplemented` for anything else."""
        if not isinstance(value, UntypedStorage) or value.device.type != "cpu":
            return NotImplemented
        if value.is_shared() or not value.nbytes():
            return NotImplemented
        content = torch.empty(0, dtype=torch.uint8).set_(value)
        return _storage_of, (content.numpy(),)


def ready_to_send(batch: object) -> object:
    """Pickle a worker's batch now. If that fails, return a `NoseError` for the main process to raise."""
    try:
        if sys.platform == "linux":
            return _write_to_file(batch)
        # Other systems set no small limit on shared memory.
        return _Parcel(pickle.loads, bytes(reduction.ForkingPickler.dumps(batch)))
    except Exception as error:  # Pickling raises many kinds.
        return NoseError(f"a worker cannot send its batch, so try without workers: {first_line(error)}")


def _write_to_file(batch: object) -> _Parcel:
    """Pickle a batch into a file that has no name, and return a parcel of only its descriptor.

    The size of /dev/shm does not limit such a file. And the parcel is so small that it enters the workers'
    pipe in one piece, so a worker that dies cannot leave the main process waiting for the rest.
    """
    with _open_nameless_file() as file:
        _CopyingPickler(file, pickle.HIGHEST_PROTOCOL).dump(batch)
        file.seek(0)
        return _Parcel(_read_from_file, reduction.DupFd(file.fileno()))


def _open_nameless_file() -> IO[bytes]:
    """Open a file that is deleted once every process has closed it. Keep it in memory, if Python can."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("nose-batch"), "w+b")
    return TemporaryFile()


def _read_from_file(descriptor: Any) -> object:
    """Take over a worker's file, given what `DupFd` made of its descriptor, and return the batch in it."""
    with os.fdopen(descriptor.detach(), "rb") as file:
        return pickle.load(file)


def _storage_of(content: np.ndarray) -> UntypedStorage:
    """Return a tensor's storage that holds these bytes."""
    return torch.from_numpy(content).untyped_storage()
