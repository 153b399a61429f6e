"""The device, and the other processes of a run under `torchrun`."""

import gc
import importlib
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import NoReturn, TypeVar

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from ..base.device_choice import pick_device
from ..base.errors import NoseError

T = TypeVar("T")


@dataclass(frozen=True)
class World:
    """The processes that train one run, as one of them sees it. Without `torchrun`, there is only one.

    Every method but `wrap` and `keeping_gradients_local` is collective: it returns once all the processes
    have called it.

    Attributes:
        device: This process's device.
        rank: This process's number, from 0.
        size: The number of processes.
        wrappers: The latest model's DDP wrapper. Nothing else refers to it, so `join_world` can free it.
    """

    device: torch.device
    rank: int = 0
    size: int = 1
    wrappers: dict[nn.Module, nn.Module] = field(default_factory=dict, compare=False, repr=False)

    @property
    def is_first(self) -> bool:
        """True in the process of rank 0, which writes the run's files."""
        return self.rank == 0

    def wrap(self, model: nn.Module) -> nn.Module:
        """Return the model, wrapped in DDP if there are several processes.

        The wrapper is cached here. Keep no other reference to it, since it must be freed before the process
        group is destroyed.
        """
        if self.size == 1:
            return model
        if model not in self.wrappers:
            self.wrappers.clear()
            wrapper = DistributedDataParallel(model)
            if self.device.type == "cpu":
                wrapper.register_comm_hook(self.size, _average_in_rank_order)
            self.wrappers[model] = wrapper
        return self.wrappers[model]

    def keeping_gradients_local(self, model: nn.Module) -> AbstractContextManager[object]:
        """Return a context in which backward passes only add to this process's own gradients."""
        wrapper = self.wrap(model)
        return wrapper.no_sync() if isinstance(wrapper, DistributedDataParallel) else nullcontext()

    def mean(self, values: list[float]) -> list[float]:
        """Return the mean of each value over the processes."""
        if self.size == 1:
            return values
        total = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(total)
        return (total / self.size).tolist()

    def any(self, condition: bool, /) -> bool:  # noqa: FBT001 (it is the value to reduce, not a flag)
        """Return whether the condition is true in any process."""
        [is_true] = self.any_of_each([condition])
        return is_true

    def any_of_each(self, conditions: Sequence[bool]) -> list[bool]:
        """Return, for each condition, whether it is true in any process. It takes one exchange in all."""
        shares_true = self.mean([float(condition) for condition in conditions])
        return [share > 0 for share in shares_true]

    def gather(self, value: T) -> list[T]:
        """Return every process's value, in the order of their ranks. The values must be picklable."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def from_first(self, value: T) -> T:
        """Return the first process's value, in every process."""
        return self.gather(value)[0]

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """Raise in every process a `NoseError` that any of them raises inside the block.

        Otherwise one process would exit, and the others would die of a broken connection.
        """
        own_error = None
        try:
            yield
        except NoseError as error:
            own_error = error
        if self.any(own_error is not None):
            self.fail_together(own_error)

    def fail_together(self, own_error: NoseError | None) -> NoReturn:
        """Raise this process's error, or else that of the first process which has one."""
        messages = self.gather(None if own_error is None else str(own_error))
        raise own_error or NoseError(next(message for message in messages if message is not None))

    def share_buffers(self, model: nn.Module) -> None:
        """Copy the model's buffers, such as batch-norm statistics, from rank 0 to the other processes."""
        if self.size > 1:
            for buffer in model.buffers():
                dist.broadcast(buffer, src=0)


@contextmanager
def join_world(device_name: str) -> Iterator[World]:
    """Pick this process's device and, under `torchrun`, join the process group until the block ends."""
    device = pick_device(device_name)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield World(device)
        return
    backend = _backend_for(device)
    # DDP imports this module, whose default arguments would keep the group alive if it already existed.
    importlib.import_module("torch.distributed.nn")
    dist.init_process_group(backend)
    world = World(device, dist.get_rank(), dist.get_world_size())
    try:
        yield world
    finally:
        # A live wrapper keeps Gloo's threads running after the group is destroyed. If one of them frees a
        # tensor while Python is shutting down, it cannot take the GIL, and the process aborts.
        world.wrappers.clear()
        gc.collect()
        dist.destroy_process_group()


def _backend_for(device: torch.device) -> str:
    """Return the name of the library through which processes on this device exchange tensors."""
    if not dist.is_available():
        raise NoseError("this build of PyTorch has no torch.distributed, so run nose without torchrun")
    if device.type not in ("cpu", "cuda"):
        raise NoseError(f"several processes cannot train on {device.type}, so run nose without torchrun")
    if device.type == "cuda" and dist.is_nccl_available():
        return "cpu:gloo,cuda:nccl"
    return "gloo"  # It serves CUDA too, more slowly. Windows has no NCCL.


# DDP refuses a hook whose annotations are strings, and `dist.GradBucket` may not exist. So it has none.
def _average_in_rank_order(world_size: int, bucket) -> torch.futures.Future[torch.Tensor]:  # type: ignore[no-untyped-def]
    """Average a bucket of gradients over the processes, always adding them in the order of their ranks.

    DDP regroups its buckets after its first step. That reorders its usual ring sum and changes the rounding,
    so a resumed run would differ from an unbroken one.
    """
    gradients = [torch.empty_like(bucket.buffer()) for _ in range(world_size)]
    gathering = dist.all_gather(gradients, bucket.buffer(), async_op=True)
    return gathering.get_future().then(lambda _: sum(gradients[1:], start=gradients[0]) / world_size)
