"""Choosing how to run a program or normalise a batch: by the kernels for its device, or else in PyTorch.

Kernels that cannot be used on this machine are replaced by the PyTorch references, with one warning.
"""

import warnings
from collections.abc import Callable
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
from ..primitives.colour import Contrast, Equalize, Saturation, Sharpness
from ..primitives.geometry import Affine, Crop, matrix
from ..primitives.mix import Mixing
from ..primitives.program import Program
from .cpu.opcodes import OPCODES as CPU_OPCODES


class BackEnd(NamedTuple):
    """A set of kernels that runs programs on one kind of device."""

    name: str
    run: Callable[[Batch, Program], Tensor]
    opcodes: frozenset[int]  # of the primitives that it has kernels for


def run_program(images: Batch, program: Program) -> Tensor:
    """Apply a batch's pixel operations by the fastest means on the images' device, and return new images.

    That is Numba on the CPU and Triton on a GPU. Devices and types without kernels use plain PyTorch.

    Args:
        images: N×3×H×W uint8, or floats with any number of channels. For a list of images, the program must
            start by bringing them to one size.
        program: The pixel operations for each image, encoded as integers.
    """
    image_or_batch = images[0] if isinstance(images, list) else images
    if _suits_numba(image_or_batch):
        back_end = CPU
    elif image_or_batch.is_floating_point():
        back_end = None
    else:
        back_end = _triton_for(image_or_batch.device)
    return run_with(back_end, images, program)


def normalise(images: Tensor, colours: np.ndarray, mixing: Mixing | None) -> Tensor:
    """Mix and normalise a batch on its device, and return it as contiguous float32.

    Args:
        images: N×C×H×W, uint8 or floats.
        colours: 2×C float32: the scale of each channel, and the shift that is then added.
        mixing: How to mix the images with each other, if at all.
    """
    if _suits_numba(images):
        arrays = images.numpy()
        results = _try_numba(
            lambda: launch.normalise(arrays, colours, mixing, torch.get_num_threads()), arrays
        )
        if results is not None:
            return results
    scale, shift = devices.upload(colours[..., None, None], images.device)
    normalised = torch.addcmul(shift, images, scale).float().contiguous()
    return mixing.apply(normalised) if mixing else normalised


def to_grey(images: Tensor) -> Tensor:
    """Convert N×3×H×W uint8 images to N×1×H×W on their device."""
    if _suits_numba(images):
        arrays = images.numpy()
        results = _try_numba(lambda: launch.to_grey(arrays), arrays)
        if results is not None:
            return results
    return Saturation.degenerate(images.int()).byte()


def _suits_numba(images: Tensor) -> bool:
    """Return whether the CPU kernels take these images: uint8 or float32, in the host's memory."""
    return images.dtype in (torch.uint8, torch.float32) and devices.on_host(images)


def back_end_on(device: torch.device) -> BackEnd | None:
    """Return the kernels (Numba's or Triton's) for uint8 images on this device, or None for PyTorch."""
    if device.type != "cpu":
        return _triton_for(device)
    return CPU if _numba_is_usable else None


def run_with(back_end: BackEnd | None, images: Batch, program: Program) -> Tensor:
    """Apply a program, the encoded pixel operations of a batch, with this back end's kernels.

    Operations that it has no kernel for, or all if `back_end` is None, run as their plain PyTorch references.
    """
    if isinstance(images, list):
        return _run_on_list(back_end, images, program)
    if back_end is None:
        return program.run_reference(images)
    unsupported = program.unsupported(back_end.opcodes)
    if unsupported:
        return _run_with_references(back_end, images, program, unsupported)
    return back_end.run(images, program)


def _run_on_list(back_end: BackEnd | None, images: list[Tensor], program: Program) -> Tensor:
    """Apply a program of pixel operations to C×H×W images of different sizes, and return them as one batch.

    The program's first slot, or step, must bring the images to one size. `back_end` holds the kernels to use,
    or is None for plain PyTorch.
    """
    first_slot = program.part(slots=slice(1))
    # Kernels take a list in one call, but only if every image starts with a crop.
    if back_end is not None and (first_slot.opcodes == Crop.opcode).all():
        if not program.unsupported(back_end.opcodes):
            return back_end.run(images, program)
        batch = back_end.run(images, first_slot)
    else:
        resized = []
        for row, image in enumerate(images):
            resized.append(run_with(back_end, image[None], first_slot.part(rows=slice(row, row + 1))))
        batch = torch.cat(resized)
    other_slots = program.part(slots=slice(1, None))
    return run_with(back_end, batch, other_slots) if other_slots.sizes else batch


def _run_with_references(
    back_end: BackEnd, images: Tensor, program: Program, unsupported: set[int]
) -> Tensor:
    """Apply a program of pixel operations with the back end's kernels where it has them, and else in PyTorch.

    `unsupported` holds the opcodes (ids) of the operations that have no kernel, and so need their PyTorch
    reference. A program has a column, or slot, for each step. It is cut after each slot that needs a
    reference, so in each part only the last slot does.
    """
    needs_reference = np.isin(program.opcodes, list(unsupported))  # N×slots
    cuts = np.flatnonzero(needs_reference.any(axis=0)) + 1
    boundaries = sorted({0, *cuts.tolist(), len(program.sizes)})
    for start, end in pairwise(boundaries):
        part = program.part(slots=slice(start, end))
        for_reference = needs_reference[:, start:end]
        if not for_reference[:, -1].all():
            images = back_end.run(images, part.keep_only(~for_reference))
        elif end - start > 1:
            # A primitive that fills its whole slot may resize, so the kernels must stop short of that slot.
            images = back_end.run(images, part.part(slots=slice(-1)))
        images = part.keep_only(for_reference).run_reference(images)
    return images


def _warn_of_fallback(kernels: str, reason: str) -> None:
    """Warn that the named kernels cannot be used, and why. Slower PyTorch code runs instead."""
    warnings.warn(f"{kernels} cannot be used, so augmenting takes longer: {reason}", stacklevel=1)


# The CPU kernels are built on Numba's internals, which a new version may change in any way. So an error of
# any class, in importing or compiling them, turns them off for the rest of the process.

_numba_is_usable = True


def _disable_numba(error: Exception) -> None:
    """Leave all further work on the CPU to PyTorch, and warn of that once."""
    global _numba_is_usable
    if _numba_is_usable:
        _numba_is_usable = False
        _warn_of_fallback("the Numba kernels", f"{type(error).__name__}: {error}")


try:
    from .cpu import launch
except Exception as error:
    _disable_numba(error)


def _try_numba(call_kernels: Callable[[], np.ndarray], image: np.ndarray) -> Tensor | None:
    """Return the result of a call to the Numba kernels, or None if they cannot be imported or compiled.

    `image` has the type of pixel that the call is for.
    """
    if not _numba_is_usable:
        return None
    try:
        return torch.from_numpy(call_kernels())
    except Exception:
        try:
            launch.compile_kernels(image.dtype)
        except Exception as error:
            _disable_numba(error)
            return None
        raise  # The kernels compile, so the fault lies with this call alone.


def _run_on_cpu(images: Batch, program: Program) -> Tensor:
    """Apply a program of pixel operations with the Numba kernels, or in PyTorch if those cannot be used."""
    arrays = [image.numpy() for image in images] if isinstance(images, list) else images.numpy()
    image_or_batch = arrays[0] if isinstance(arrays, list) else arrays
    results = _try_numba(lambda: launch.run(arrays, program, torch.get_num_threads()), image_or_batch)
    return run_with(None, images, program) if results is None else results


CPU = BackEnd("Numba", _run_on_cpu, frozenset(CPU_OPCODES))


@cache
def _triton_for(device: torch.device) -> BackEnd | None:
    """Return the Triton back end, if it works on this device."""
    if device.type != "cuda" or not find_spec("triton"):
        return None
    if torch.__version__ < "2.6":  # The Triton that comes with it is too old.
        return None
    return _load_and_check_triton(device)


def _load_and_check_triton(device: torch.device) -> BackEnd | None:
    """Return the Triton back end if it gives the CPU's pixels on this device, or else warn and return None.

    The check is needed because the kernel is built on the user's machine.
    """
    size = Size(50, 40)
    rotation = Affine(matrix(0.9, 0.2, -1, -0.2, 0.9, 7))
    primitives = [rotation, Equalize(), Sharpness(1.5), Contrast(0.7), Crop(3, -2, 44, 37, size)]
    program = reduce(Program.then, [Program.of(primitive, size, "bilinear") for primitive in primitives])
    pixels = np.random.default_rng(0).integers(0, 200, (1, 3, size.height, size.width), np.uint8)
    image = torch.from_numpy(pixels)
    try:
        from . import gpu

        if torch.equal(gpu.run(image.to(device), program).cpu(), CPU.run(image, program)):
            return BackEnd("Triton", gpu.run, frozenset(gpu.OPCODES))
        reason = "it gives other pixels"
    except Exception as error:  # Triton has no one class for what the machine lacks, such as a C compiler.
        reason = f"{type(error).__name__}: {error}"
    _warn_of_fallback("the Triton kernel", reason)
    return None
