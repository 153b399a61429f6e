"""Choosing a device, and the operations that need care on some devices."""

import os
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional as F

from .errors import NoseError

Batch = Tensor | list[Tensor]  # N×C×H×W, or a list of C×H×W images while their sizes differ

_ACCELERATORS = ("cuda", "xpu", "mps")  # in order of preference


def pick_device(name: str) -> torch.device:
    """Return the device that `--device` names. Under torchrun, each process gets that of its local rank."""
    try:
        device = torch.device(_best_device_type() if name == "auto" else name)
    except RuntimeError:
        raise NoseError(f"--device {name}: not a device; use auto, cpu, cuda, cuda:N or mps") from None
    if device.type == "cpu":
        return device
    index = int(os.environ.get("LOCAL_RANK", device.index or 0))
    if index >= _device_count(device.type):
        raise NoseError(f"--device {name}: PyTorch finds no {device.type}:{index} here; use --device cpu")
    return torch.device(device.type, index)


def _best_device_type() -> str:
    """Return the most preferred type of accelerator that this machine has, or else "cpu"."""
    for device_type in _ACCELERATORS:
        if _device_count(device_type) > 0:
            return device_type
    return "cpu"


def _device_count(device_type: str) -> int:
    """Return how many accelerators of this type there are, or 0 for a type that is not supported."""
    if device_type not in _ACCELERATORS:
        return 0
    return getattr(torch, device_type).device_count()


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


def process_rank(given: int | None) -> int:
    """Return the given rank, or else this process's rank in a distributed run."""
    if given is not None:
        return given
    if dist.is_initialized():
        return dist.get_rank()
    # A spawned worker is in no process group, but inherits its launcher's environment.
    return int(os.environ.get("RANK", 0))
