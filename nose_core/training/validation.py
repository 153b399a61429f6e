"""Running a model on one process's share of the validation set."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext

import torch
from torch import nn

from ..base.devices import autocast
from ..base.errors import is_out_of_memory
from ..base.files import read_ahead
from ..task import Job
from ..task.job import TestResult
from .distributed import World
from .interrupts import StopRequest

_THREADS_FOR_A_GPU = 2  # One decodes images or boxes while the other waits for the GPU.


def test_in_batches(
    job: Job, model: nn.Module, world: World, dtype: torch.dtype, stop: StopRequest
) -> Iterator[dict[int, TestResult]]:
    """Yield the results of this process's validation samples by index, a batch at a time.

    Batches for which the GPU runs out of memory are tested last, one sample at a time.

    Args:
        job: The task on its dataset.
        model: The network, in evaluation mode.
        world: This process's device and rank.
        dtype: The type to run the network in, if the job allows another than float32.
        stop: A request which, once it is set, makes the remaining batches empty.
    """

    def test(indices: Sequence[int]) -> dict[int, TestResult]:
        """Test one batch. The modes are set here, because each thread has its own."""
        if stop.is_set:
            return {}
        precision = autocast(world.device, dtype) if job.tests_in_mixed_precision else nullcontext()
        with torch.no_grad(), precision:
            return dict(zip(indices, job.test(model, indices), strict=True))

    postponed: list[int] = []

    def test_or_postpone(indices: Sequence[int]) -> dict[int, TestResult]:
        """Test one batch, or note its samples for later if it does not fit."""
        try:
            return test(indices)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        postponed.extend(indices)
        return {}

    own_indices = range(world.rank, job.test_size, world.size)
    starts = range(0, len(own_indices), job.test_batch_size)
    batches = [own_indices[start : start + job.test_batch_size] for start in starts]
    if job.tests_concurrently and world.device.type == "cuda":
        yield from read_ahead(test_or_postpone, batches, threads=_THREADS_FOR_A_GPU)
    else:
        yield from map(test_or_postpone, batches)
    for index in postponed:
        yield test([index])
