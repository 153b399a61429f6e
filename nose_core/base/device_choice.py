"""Choosing the device that `--device` names, and making sure that PyTorch can use it."""

import os

import torch
from torch.nn import functional as F

from .console import logger
from .errors import NoseError, first_line

_ACCELERATORS = ("cuda", "xpu", "mps")  # in order of preference
_OLDEST_TORCH_FOR_MPS = "2.8"


def pick_device(name: str) -> torch.device:
    """Return the device that `--device` names. Under torchrun, each process gets that of its local rank.

    If the GPU that "auto" finds does not work, it says why and returns the CPU.
    """
    try:
        device = torch.device(_best_device_type() if name == "auto" else name)
    except RuntimeError:
        raise NoseError(f"--device {name}: not a device; use auto, cpu, cuda, cuda:N or mps") from None
    if device.type == "cpu":
        return device
    index = int(os.environ.get("LOCAL_RANK", device.index or 0))
    if index >= _device_count(device.type):
        raise NoseError(f"--device {name}: PyTorch finds no {device.type}:{index} here; use --device cpu")
    device = torch.device(device.type, index)

    fault = _find_fault(device)
    if fault is None:
        return device
    # The other processes of a distributed run may have working GPUs, and would wait for this one for ever.
    is_alone = os.environ.get("WORLD_SIZE", "1") == "1"
    if name == "auto" and is_alone:
        logger.warning(f"warning: using the CPU, because PyTorch cannot use {device}: {fault}")
        return torch.device("cpu")
    raise NoseError(f"--device {name}: PyTorch cannot use {device}: {fault}. Fix that, or use --device cpu")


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


def _find_fault(device: torch.device) -> str | None:
    """Run a small convolution on the device, and return why that failed, or None if it worked.

    PyTorch also counts a GPU whose driver is too old for it, or for which it has no kernels.
    """
    if device.type == "mps" and torch.__version__ < _OLDEST_TORCH_FOR_MPS:
        return f"before torch {_OLDEST_TORCH_FOR_MPS} it lacks ops that nose needs"
    try:
        ones = torch.ones(2, 2, 3, 3, device=device)
        F.conv2d(ones, ones).sum().item()
    except Exception as error:  # PyTorch has no one class for these.
        return first_line(error).removesuffix(".")
    return None
