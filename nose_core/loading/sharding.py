"""Finding out whether a stream splits itself among workers and processes, from what each would read first."""

import hashlib
import random
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from itertools import islice

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from ..base.errors import NoseError
from ..data.data_sets import AnyData
from ..data.items import Item
from ..types import WorkerOptions
from .items import Wrapper

_ITEMS_COMPARED = 4


class Sharding(Enum):
    """How a stream's items are divided among the workers, so that each item comes once."""

    BY_THE_STREAM = auto()  # it splits itself, which is PyTorch's convention
    BY_THE_LOADER = auto()  # every worker reads all of it, and takes its own batches
    NONE = auto()  # one worker reads it


def find_sharding(stream: AnyData, options: WorkerOptions, *, sharded: bool | None) -> Sharding:
    """Decide how to divide a stream among a `DataLoader`'s workers, so that each item comes once.

    It compares the first items that each worker reads. If they are alike, the loader must divide them.

    Args:
        stream: The iterable dataset.
        options: The `DataLoader`'s arguments that concern workers.
        sharded: Whether the user says that the stream splits itself among workers, or None.
    """
    if options.get("num_workers", 0) < 2 or sharded:
        return Sharding.BY_THE_STREAM
    first_reads = read_beginnings(stream, options)
    if len(set(first_reads)) == 1:
        return Sharding.BY_THE_LOADER
    if sharded is not None:
        return Sharding.NONE
    if _is_split_webdataset(stream):
        return Sharding.BY_THE_STREAM
    if read_beginnings(stream, options) == first_reads:  # so the workers differ by design, and not by chance
        return Sharding.BY_THE_STREAM
    doubt = (
        "this stream differs each time that it is read, so the loader cannot tell whether it splits itself"
    )
    advice = "Pass sharded=True if it does, or sharded=False if it does not"
    if options.get("worker_init_fn"):  # which might give a lone worker only its part
        raise NoseError(f"{doubt} among workers. {advice}")
    warnings.warn(f"{doubt} among workers, and uses only one. {advice}", stacklevel=2)
    return Sharding.NONE


def _is_split_webdataset(stream: AnyData) -> bool:
    """Return whether this is a WebDataset pipeline with its stage `split_by_worker`."""
    stages = getattr(stream, "pipeline", None)
    if not isinstance(stages, list):
        return False
    return any(getattr(stage, "__name__", None) == "split_by_worker" for stage in stages)


def read_beginnings(stream: AnyData, options: WorkerOptions) -> list[bytes]:
    """Return, for each `DataLoader` worker, a hash of the first few items that it reads from a stream."""
    loader = DataLoader(
        _Beginning(stream),
        batch_size=None,
        num_workers=options.get("num_workers", 0),
        worker_init_fn=options.get("worker_init_fn"),
        multiprocessing_context=options.get("multiprocessing_context"),
    )
    return list(loader)


def seed_alike(seed: int) -> None:
    """Seed a worker's global generators. They start apart, but workers that share a stream need one order."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)


class _Beginning(Wrapper, IterableDataset[bytes]):
    """A stream whose one item is a digest of another stream's first few."""

    def __init__(self, source: AnyData) -> None:
        self._set_own(source=source)

    def __iter__(self) -> Iterator[bytes]:
        """Yield one hash of the wrapped stream's first few images and targets, to compare workers by."""
        worker = get_worker_info()
        if worker and worker.dataset is self:  # this worker is thrown away, so its seeds can be overwritten
            seed_alike(0)
        digest = hashlib.sha256()
        with suppress(NoseError):  # training will raise it when it reads that item
            for number, given in enumerate(islice(self.source, _ITEMS_COMPARED)):
                image, *targets = Item.of(given, number)
                without_addresses = re.sub(r"0x\w+", "", repr(targets))
                digest.update(image.numpy().tobytes() + without_addresses.encode())
        yield digest.digest()
