"""A long list that forked worker processes can share."""

import pickle
from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")


class PackedList(Sequence[T]):
    """A read-only list whose items are pickled into one buffer.

    Reading a Python list changes reference counts, and so copies its memory into every forked worker, page
    by page. Reading this one does not.
    """

    def __init__(self, items: Iterable[T]) -> None:
        pickles = [pickle.dumps(item) for item in items]
        self._offsets = np.cumsum([0, *map(len, pickles)])
        self._buffer = b"".join(pickles)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> T:  # type: ignore[override]
        """Return one item. Slices and negative indices are not supported."""
        start = self._offsets[index]
        end = self._offsets[index + 1]
        return pickle.loads(self._buffer[start:end])
