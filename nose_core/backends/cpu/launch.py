"""Calling the kernels on NumPy images: once for a batch, or for each thread's share of it."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

import numpy as np

from ...base.sample import size_of
from ...primitives.mix import Mix
from ...primitives.program import Program
from .interpreter import interpret
from .normalise import mix_and_scale

_PIXELS_IN_A_SHARE = 1 << 15  # any less would not repay handing it to another thread


def run(images: np.ndarray, program: Program, threads: int, to_planar: bool = True) -> np.ndarray:
    """From N×3×H×W, in either memory layout, to N×3×H×W if `to_planar`, and otherwise N×H×W×3."""
    size, shape = size_of(images), program.sizes[-1][::-1]
    planar = images.strides[1] != 1
    laid_out = images if planar else images.transpose(0, 2, 3, 1)
    sources = np.ascontiguousarray(laid_out).reshape(len(images), -1)
    sources.flags.writeable = False  # as some are, and Numba would compile for each kind
    results = np.empty((len(images), 3 * shape[0] * shape[1]), np.uint8)
    instructions, tables = np.ascontiguousarray(program.instructions), program.tables
    room = max(width * height for width, height in (size, *program.sizes))

    def work(rows: slice) -> None:
        interpret(sources[rows], planar, *size, instructions[rows], tables, room, results[rows], to_planar)

    _share_out(work, len(images), room, threads)
    return results.reshape(-1, 3, *shape) if to_planar else results.reshape(-1, *shape, 3)


def normalise(
    images: np.ndarray, colours: np.ndarray, mix: Mix, partners: np.ndarray, threads: int
) -> np.ndarray:
    """N×C×H×W floats. `colours` holds a scale and a shift for each channel."""
    # NumPy asks for huge pages. PyTorch does not, and its page faults take longer than all our work.
    inputs = np.empty(images.shape, np.float32)
    images, own, box = np.ascontiguousarray(images), np.arange(len(images)), np.array(mix.box)

    def work(rows: slice) -> None:
        mix_and_scale(images, own[rows], partners[rows], colours, box, float(mix.opacity), inputs[rows])

    _share_out(work, len(images), images.shape[2] * images.shape[3] // 2, threads)
    return inputs


def _share_out(work: Callable[[slice], None], count: int, pixels_each: int, threads: int) -> None:
    """Threads take small shares as they come free, since some images need far longer than others."""
    step = max(1, _PIXELS_IN_A_SHARE // max(1, pixels_each))
    if threads == 1 or count <= step:
        return work(slice(None))
    starts = iter(range(0, count, step))

    def drain() -> None:
        for start in starts:
            work(slice(start, start + step))

    helpers = []
    with suppress(RuntimeError):  # once the main thread has ended, no pool takes work
        for _ in range(min(threads, -(-count // step)) - 1):
            helpers.append(_pool(os.getpid()).submit(drain))
    drain()
    for helper in helpers:
        helper.result()
    return None


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(thread_name_prefix="nose")
