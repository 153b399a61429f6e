"""Choosing how a program runs: by the kernels for its device, or else by its PyTorch reference."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache, reduce
from importlib.util import find_spec
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..base import devices
from ..base.devices import Batch
from ..base.sample import Size
from ..primitives.colour import Contrast, Equalize, Sharpness
from ..primitives.geometry import Affine, Crop, matrix
from ..primitives.program import Program
from .cpu import interpreter, launch


class BackEnd(NamedTuple):
    name: str
    run: Callable[[Batch, Program], Tensor]
    opcodes: Sequence[int]  # of the primitives that it has kernels for


def _run_on_cpu(images: Batch, program: Program) -> Tensor:
    arrays = [image.numpy() for image in images] if isinstance(images, list) else images.numpy()
    return torch.from_numpy(launch.run(arrays, program, torch.get_num_threads()))


CPU = BackEnd("Numba", _run_on_cpu, interpreter.OPCODES)


def run_program(images: Batch, program: Program) -> Tensor:
    """From N×3×H×W uint8 images, or floats with any channels, to new ones.

    For a list, the program must start by bringing them to one size.
    """
    example = images[0] if isinstance(images, list) else images
    if example.is_floating_point():
        return run_with(None, images, program)
    return run_with(CPU if devices.on_host(example) else _triton_for(example.device), images, program)


def back_end_on(device: torch.device) -> BackEnd | None:
    return CPU if device.type == "cpu" else _triton_for(device)


def run_with(back_end: BackEnd | None, images: Batch, program: Program) -> Tensor:
    """Instructions that it has no kernel for go to the reference."""
    missing = program.unsupported(back_end.opcodes) if back_end else set()
    in_one_call = not isinstance(images, list) or (program.opcodes[:, 0] == Crop.opcode).all()
    if back_end and in_one_call and not missing:
        return back_end.run(images, program)
    if isinstance(images, list):
        first, rest = program.part(slots=slice(1)), program.part(slots=slice(1, None))
        if back_end and in_one_call:
            alike = back_end.run(images, first)
        else:
            each = (
                run_with(back_end, image[None], first.part(slice(n, n + 1))) for n, image in enumerate(images)
            )
            alike = torch.cat([*each])
        return run_with(back_end, alike, rest) if rest.sizes else alike
    if not back_end:
        return program.run_reference(images)
    slow = np.isin(program.opcodes, list(missing))
    ends = {*(np.flatnonzero(slow.any(axis=0)) + 1).tolist(), len(program.sizes)}
    for start, end in pairwise([0, *sorted(ends)]):
        part, its_slow = program.part(slots=slice(start, end)), slow[:, start:end]
        if its_slow[:, -1].all():  # it may resize, so the kernels must stop short of it
            images = back_end.run(images, part.part(slots=slice(-1))) if end - start > 1 else images
        else:
            images = back_end.run(images, part.only(~its_slow))
        images = part.only(its_slow).run_reference(images)
    return images


@cache
def _triton_for(device: torch.device) -> BackEnd | None:
    if device.type != "cuda" or not find_spec("triton") or torch.__version__ < "2.6":  # its Triton is too old
        return None
    return _tried_triton(device)


def _tried_triton(device: torch.device) -> BackEnd | None:
    """The kernel is built on the user's machine, so it must first give the CPU's pixels there."""
    size, turn = Size(50, 40), Affine(matrix(0.9, 0.2, -1, -0.2, 0.9, 7))
    primitives = turn, Equalize(), Sharpness(1.5), Contrast(0.7), Crop(3, -2, 44, 37, size)
    program = reduce(Program.then, (Program.of(primitive, size, "bilinear") for primitive in primitives))
    image = torch.from_numpy(np.random.default_rng(0).integers(0, 200, (1, 3, 40, 50), np.uint8))
    try:
        from . import gpu

        if torch.equal(gpu.run(image.to(device), program).cpu(), CPU.run(image, program)):
            return BackEnd("Triton", gpu.run, gpu.OPCODES)
        fault = "it gives other pixels"
    except Exception as error:  # Triton has no one class for what the machine lacks, such as a C compiler
        fault = f"{type(error).__name__}: {error}"
    warnings.warn(f"the Triton kernel cannot be used, so augmenting takes longer: {fault}", stacklevel=1)
    return None
