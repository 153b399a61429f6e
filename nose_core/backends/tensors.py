"""Tensors go to the back end that suits their device."""

import warnings
from collections.abc import Callable
from functools import cache, reduce
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from ..base import devices
from ..base.devices import upload
from ..base.sample import Size
from ..primitives import Blend, Crop, Spread, Warp, matrix
from . import cpu
from .instructions import Program


def run(images: Tensor, program: Program) -> Tensor:
    """From N×3×H×W uint8 images to new ones."""
    if devices.on_host(images):
        return torch.from_numpy(cpu.run(images.numpy(), program, torch.get_num_threads()))
    return _back_end(images.device)(images, program)


@cache
def _back_end(device: torch.device) -> Callable[[Tensor, Program], Tensor]:
    has_triton = find_spec("triton") and torch.__version__ >= "2.6"  # earlier ones bring too old a Triton
    fuse = device.type == "cuda" and has_triton and _fusing_works(device)
    return import_module(".fused" if fuse else ".device", __package__).run


def _fusing_works(device: torch.device) -> bool:
    """The kernel is built on the user's machine, so it must first give the CPU's pixels there."""
    size, turn = Size(50, 40), Warp(matrix(0.9, 0.2, -1, -0.2, 0.9, 7))
    primitives = (
        turn,
        Spread(flatten=True),
        Blend("smooth", 1.5),
        Blend("mean", 0.7),
        Crop(3, -2, 44, 37, size),
    )
    program = reduce(Program.then, (Program.of(primitive, size, "bilinear") for primitive in primitives))
    image = np.random.default_rng(0).integers(0, 200, (1, 3, size.height, size.width), np.uint8)
    try:
        result = import_module(".fused", __package__).run(upload(image, device), program).cpu().numpy()
        fault = "" if np.array_equal(result, cpu.run(image, program, threads=1)) else "it gives other pixels"
    except Exception as error:  # Triton has no one class for what the machine lacks, such as a C compiler
        fault = f"{type(error).__name__}: {error}"
    if fault:
        warnings.warn(
            f"the Triton kernel cannot be used, so batches take longer to augment: {fault}", stacklevel=1
        )
    return not fault
