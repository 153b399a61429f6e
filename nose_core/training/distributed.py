"""The device, and the other processes of a run under `torchrun`."""

import gc
import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from ..base.devices import pick_device
from ..base.errors import NoseError


@dataclass(frozen=True)
class World:
    """Its methods, `wrap` aside, return once every process has called them."""

    device: torch.device
    rank: int = 0
    size: int = 1
    # Only this refers to DDP's wrapper, so that `join_world` can free it. It is for the latest model.
    wrappers: dict[nn.Module, nn.Module] = field(default_factory=dict, compare=False, repr=False)

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def wrap(self, model: nn.Module) -> nn.Module:
        """Return the model as training must call it. Do not keep the result."""
        if self.size == 1:
            return model
        if model not in self.wrappers:
            self.wrappers.clear()
            wrapper = DistributedDataParallel(model)
            if self.device.type == "cpu":
                wrapper.register_comm_hook(self.size, _average_in_rank_order)
            self.wrappers[model] = wrapper
        return self.wrappers[model]

    def mean(self, values: list[float]) -> list[float]:
        if self.size == 1:
            return values
        total = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(total)
        return (total / self.size).tolist()

    def any(self, flag: bool) -> bool:
        return self.mean([float(flag)])[0] > 0

    def gather(self, value: Any) -> list[Any]:
        if self.size == 1:
            return [value]
        values = [None] * self.size
        dist.all_gather_object(values, value)
        return values

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """Raise any process's `NoseError` in all of them, or the others would die of a broken connection."""
        try:
            yield
        except NoseError as error:
            self.any(True)
            self.gather(str(error))
            raise
        if self.any(False):
            raise NoseError(next(filter(None, self.gather(None))))

    def share_buffers(self, model: nn.Module) -> None:
        """Give every process the first one's batch-norm statistics, which are the ones that get saved."""
        if self.size > 1:
            for buffer in model.buffers():
                dist.broadcast(buffer, src=0)


@contextmanager
def join_world(device_name: str) -> Iterator[World]:
    device = pick_device(device_name)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield World(device)
        return
    # DDP imports this module, whose default arguments would keep the group alive if it already existed.
    importlib.import_module("torch.distributed.nn")
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    world = World(device, dist.get_rank(), dist.get_world_size())
    try:
        yield world
    finally:
        # A live wrapper keeps Gloo's threads running after the group is destroyed. If one of them frees a
        # tensor while Python is shutting down, it cannot take the GIL, and the process aborts.
        world.wrappers.clear()
        gc.collect()
        dist.destroy_process_group()


def _average_in_rank_order(size: int, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """DDP regroups gradients after its first step, which reorders a ring sum: a resumed run would differ."""
    parts = [torch.empty_like(bucket.buffer()) for _ in range(size)]
    gathering = dist.all_gather(parts, bucket.buffer(), async_op=True)
    return gathering.get_future().then(lambda _: sum(parts[1:], parts[0]) / size)
