"""A long list that worker processes can share."""

import pickle
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class PackedList(Sequence[T]):
    """Objects in one buffer. Reading a Python list changes reference counts, and so copies its memory
    into every forked worker, page by page; reading this does not."""

    def __init__(self, items: Iterable[T]) -> None:
        pieces = [pickle.dumps(item) for item in items]
        self._bounds = np.cumsum([0, *map(len, pieces)])
        self._buffer = b"".join(pieces)

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, index: Any) -> Any:
        return pickle.loads(self._buffer[self._bounds[index] : self._bounds[index + 1]])
