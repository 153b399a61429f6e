"""Handing a large object to spawned workers, without a copy of its arrays in each."""

import ctypes
import pickle
from multiprocessing.sharedctypes import RawArray
from typing import Generic, TypeVar

T = TypeVar("T")

_SMALLEST_SHARED_BYTES = 1 << 20


class SharedPickle(Generic[T]):
    """A pickled object whose large NumPy arrays lie in memory that processes share.

    It can be passed to a process only as that starts. On Linux, memory that does not fit in /dev/shm is a
    nameless temporary file.
    """

    def __init__(self, value: T) -> None:
        self._buffers: list[ctypes.Array[ctypes.c_ubyte]] = []
        self._content = pickle.dumps(value, protocol=5, buffer_callback=self._share_if_large)

    def load(self) -> T:
        """Rebuild the object, whose large arrays are then views of the shared memory."""
        return pickle.loads(self._content, buffers=self._buffers)

    def _share_if_large(self, buffer: pickle.PickleBuffer) -> bool:
        """Copy a large array's bytes to shared memory. Return True for a small one, to keep in the pickle."""
        content = buffer.raw()
        if content.nbytes < _SMALLEST_SHARED_BYTES:
            return True
        shared = RawArray(ctypes.c_ubyte, content.nbytes)
        memoryview(shared).cast("B")[:] = content
        self._buffers.append(shared)
        return False
