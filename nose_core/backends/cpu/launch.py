"""Calling the kernels on NumPy images: once for a batch, on each thread."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial

import numpy as np

from ...base.sample import size_of
from ...primitives.mix import NO_MIX, Mixing
from ...primitives.program import Program
from .interpreter import interpret
from .normalise import blend_and_scale, lay_and_scale

_PIXELS_FOR_A_THREAD = 1 << 18  # any fewer would not repay waking it


def run(
    images: np.ndarray | list[np.ndarray], program: Program, threads: int, to_planar: bool = True
) -> np.ndarray:
    """From N×3×H×W, in either memory layout, to N×3×H×W if `to_planar`, and otherwise N×H×W×3."""
    shape = program.sizes[-1][::-1]
    results = np.empty((len(images), 3 * shape[0] * shape[1]), np.uint8)
    instructions, tables = np.ascontiguousarray(program.instructions), program.tables
    largest = max(width * height for width, height in program.sizes)

    def kernel_for(batch: np.ndarray, rows: slice) -> Callable[[], None]:
        size, planar = size_of(batch), batch.strides[1] != 1
        laid_out = batch if planar else batch.transpose(0, 2, 3, 1)
        sources = np.ascontiguousarray(laid_out).reshape(len(batch), -1)
        sources.flags.writeable = False  # as some are, and Numba would compile for each kind
        room, taken = max(largest, size.width * size.height), np.zeros(1, np.int64)
        return partial(
            interpret,
            sources,
            planar,
            *size,
            instructions[rows],
            tables,
            room,
            taken,
            results[rows],
            to_planar,
        )

    waiting = iter(range(len(images)))

    def one_by_one() -> None:
        for row in waiting:
            kernel_for(images[row][None], slice(row, row + 1))()

    work = one_by_one if isinstance(images, list) else kernel_for(images, slice(None))
    _on_threads(work, min(threads, len(images), len(images) * largest // _PIXELS_FOR_A_THREAD))
    return results.reshape(-1, 3, *shape) if to_planar else results.reshape(-1, *shape, 3)


def normalise(images: np.ndarray, colours: np.ndarray, mixing: Mixing | None, threads: int) -> np.ndarray:
    """N×C×H×W floats. `colours` holds a scale and a shift for each channel."""
    # NumPy asks for huge pages. PyTorch does not, and its page faults take longer than all our work.
    inputs = np.empty(images.shape, np.float32)
    images, taken = np.ascontiguousarray(images), np.zeros(1, np.int64)
    if mixing and mixing.effect in ("tile", "hide"):
        layers = np.array([(*layer.box, *layer.shift) for layer in mixing.layers])
        work = partial(lay_and_scale, images, mixing.rows, colours, layers, taken, inputs)
    else:
        mix, partners = (mixing.layers[1], mixing.rows[1]) if mixing else (NO_MIX, np.arange(len(images)))
        box, opacity = np.array(mix.box), float(mix.opacity)
        work = partial(blend_and_scale, images, partners, colours, box, opacity, taken, inputs)
    _on_threads(work, min(threads, len(images), images.size // (3 * _PIXELS_FOR_A_THREAD)))
    return inputs


def _on_threads(work: Callable[[], None], threads: int) -> None:
    """Each takes the next image as it comes free, since some need far longer than others."""
    helpers = []
    with suppress(RuntimeError):  # once the main thread has ended, no pool takes work
        for _ in range(threads - 1):
            helpers.append(_pool(os.getpid()).submit(work))
    work()
    for helper in helpers:
        if not helper.cancel():  # as one can be that has not woken yet
            helper.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(thread_name_prefix="nose")
