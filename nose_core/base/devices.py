"""The operations that need care on some devices."""

import os
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional as F

Batch = Tensor | list[Tensor]  # N×C×H×W, or a list of C×H×W images while their sizes differ


def memory_format(device: torch.device) -> torch.memory_format:
    """Return the fastest memory format that is safe on the device.

    Channels last is faster, but on MPS, up to torch 2.13, batch norm's backward pass gets it wrong.
    """
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def to_memory_format(images: Tensor) -> Tensor:
    """Return N×C×H×W images in the memory format that a network on their device expects."""
    return images.contiguous(memory_format=memory_format(images.device))


def move(tensor: Tensor, device: torch.device) -> Tensor:
    """Move a tensor to the device, asynchronously only for CUDA.

    MPS would read the host's buffer later, when it may have been freed.
    """
    return tensor.to(device, non_blocking=device.type == "cuda")


def autocast(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[object]:
    """Return a context that runs in mixed precision with this type, or turns that off for float32."""
    if dtype != torch.float32:
        return torch.autocast(device.type, dtype)
    if torch.amp.is_autocast_available(device.type):
        return torch.autocast(device.type, enabled=False)
    # torch 2.4 cannot even turn autocast off for MPS.
    return nullcontext()


def grid_sample(images: Tensor, points: Tensor, mode: str) -> Tensor:
    """Sample N×C×H×W images at N×H'×W'×2 points, as `F.grid_sample` does, repeating the border outside.

    The points are (x, y) from −1 to 1, and `mode` is the interpolation. For MPS the work runs on the CPU: in
    most versions of torch that we support, MPS lacks border padding, bicubic sampling and the backward pass.
    """
    device = "cpu" if images.device.type == "mps" else images.device
    sampled = F.grid_sample(
        images.to(device), points.to(device), mode, padding_mode="border", align_corners=False
    )
    return sampled.to(images.device)


def on_host(tensor: Tensor) -> bool:
    """Return whether the tensor is in the CPU's memory."""
    return tensor.is_cpu


def from_numpy(array: np.ndarray) -> Tensor:
    """Convert an array to a tensor, copying it only if it is read-only or has a negative stride."""
    can_share_memory = array.flags.writeable and min(array.strides) >= 0
    return torch.from_numpy(array if can_share_memory else array.copy())


def upload(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Put an array or a tensor on the device, without waiting for a CUDA device's queued work."""
    tensor = from_numpy(values) if isinstance(values, np.ndarray) else values
    if device.type == "cuda" and tensor.is_cpu:
        # Only a copy from pinned memory is sure not to wait.
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def in_process_group() -> bool:
    """Return whether this is one of several processes that train together.

    Some builds of PyTorch have no `torch.distributed`.
    """
    return dist.is_available() and dist.is_initialized()


def process_rank(given: int | None) -> int:
    """Return the given rank, or else this process's rank in a distributed run."""
    if given is not None:
        return given
    if in_process_group():
        return dist.get_rank()
    # A spawned worker is in no process group, but inherits its launcher's environment.
    return int(os.environ.get("RANK", 0))
