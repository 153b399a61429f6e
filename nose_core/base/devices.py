"""Choosing a device, and what is safe to do on it."""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional as F

from .errors import NoseError

Batch = Tensor | list[Tensor]  # N×C×H×W, or images of C×H×W while their sizes differ


def pick_device(name: str) -> torch.device:
    counts = {kind: getattr(torch, kind).device_count() for kind in ("cuda", "xpu", "mps")}
    try:
        device = torch.device(next(filter(counts.get, counts), "cpu") if name == "auto" else name)
    except RuntimeError:
        raise NoseError(f"--device {name}: not a device; use auto, cpu, cuda, cuda:N or mps") from None
    if device.type == "cpu":
        return device
    index = int(os.environ.get("LOCAL_RANK", device.index or 0))
    if index >= counts.get(device.type, 0):
        raise NoseError(f"--device {name}: PyTorch finds no {device.type}:{index} here; use --device cpu")
    return torch.device(device.type, index)


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels last is faster. On MPS, up to torch 2.13, batch norm's backward pass gets it wrong."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def laid_out(images: Tensor) -> Tensor:
    """N×C×H×W, as a network on their device should get them."""
    return images.contiguous(memory_format=memory_format(images.device))


def move(tensor: Tensor, device: torch.device) -> Tensor:
    """Only CUDA is not waited for: MPS would read the host's buffer later, when it may have been freed."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def autocast(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[Any]:
    """With float32, it turns mixed precision off."""
    if dtype != torch.float32:
        return torch.autocast(device.type, dtype)
    available = torch.amp.is_autocast_available(device.type)  # torch 2.4 cannot even turn it off for MPS
    return torch.autocast(device.type, enabled=False) if available else nullcontext()


def grid_sample(images: Tensor, points: Tensor, mode: str) -> Tensor:
    """With the border repeated. MPS lacks that, bicubic sampling and the backward pass in most versions of
    torch that we support, so there the CPU does it."""
    place = "cpu" if images.device.type == "mps" else images.device
    sampled = F.grid_sample(
        images.to(place), points.to(place), mode, padding_mode="border", align_corners=False
    )
    return sampled.to(images.device)


def on_host(tensor: Tensor) -> bool:
    return tensor.is_cpu


def from_numpy(array: np.ndarray) -> Tensor:
    """A copy only of what PyTorch cannot share: an array that is read-only, or runs backwards."""
    return torch.from_numpy(array if array.flags.writeable and min(array.strides) >= 0 else array.copy())


def upload(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Without waiting for the device: only a copy from pinned memory is sure not to."""
    tensor = from_numpy(values) if isinstance(values, np.ndarray) else values
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def process_rank(given: int | None) -> int:
    if given is not None:
        return given
    # A spawned worker is in no process group, but inherits its launcher's variables.
    return dist.get_rank() if dist.is_initialized() else int(os.environ.get("RANK", 0))
