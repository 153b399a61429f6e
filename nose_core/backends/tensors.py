"""Tensors go to the back end that suits their device."""

import warnings
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from ..primitives import Tone
from ..sample import Size
from . import cpu
from .instructions import Program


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


def run(images: Tensor, program: Program) -> Tensor:
    """From N×3×H×W uint8 images to new ones."""
    if on_host(images):
        return torch.from_numpy(cpu.run(images.numpy(), program, torch.get_num_threads()))
    return _back_end(images.device)(images, program)


@cache
def _back_end(device: torch.device) -> Callable[[Tensor, Program], Tensor]:
    """The fused kernel where it can be built, which takes Triton and a C compiler."""
    from .device import run

    if device.type != "cuda" or not find_spec("triton"):
        return run
    try:
        from . import fused

        pixel = torch.zeros(1, 3, 1, 1, dtype=torch.uint8, device=device)
        fused.run(pixel, Program.of(Tone(), Size(1, 1), "nearest"))
    except Exception as error:  # Triton has no one class for what the machine lacks
        warnings.warn(
            f"Triton cannot build our kernel, so batches take longer to augment: {error}", stacklevel=1
        )
        return run
    return fused.run
