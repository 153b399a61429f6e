"""Calling the CPU kernels on NumPy images: once for a batch, on each thread."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial

import numpy as np
from numpy.typing import DTypeLike

from ...base.sample import Size
from ...primitives.mix import NO_MIX, Mix, Mixing
from ...primitives.program import Program
from .interpreter import interpret
from .layouts import GREY, INTERLEAVED, PLANAR
from .normalise import blend_and_normalise, paste_and_normalise, write_greys

_MIN_PIXELS_PER_THREAD = 1 << 18  # Any fewer would not repay waking the thread.

# These tell the kernel which type of plane to work in.
_PACKED = np.empty(0, np.int32)
_FLOATS = np.empty(0, np.float32)


def run(images: np.ndarray | list[np.ndarray], program: Program, threads: int) -> np.ndarray:
    """Apply a batch's pixel operations with the Numba kernels, and return N×C×H×W of the same type.

    Args:
        images: N×3×H×W uint8 or N×C×H×W float32, in any memory layout; or a list of such images, without the
            first axis, whose sizes may differ.
        program: Each image's operations, encoded as integers. Every one of them must have a kernel.
        threads: The most threads to use.
    """
    count = len(images)
    first = images[0]
    out_width, out_height = program.sizes[-1]
    results = np.empty((count, len(first) * out_height * out_width), first.dtype)
    instructions = np.ascontiguousarray(program.instructions)
    max_pixels = program.max_pixels()

    if isinstance(images, list):
        remaining_rows = iter(range(count))  # shared by all threads

        def work() -> None:
            """Augment images of differing sizes by a kernel call each, taking indices until none is left."""
            for row in remaining_rows:
                own = slice(row, row + 1)
                _kernel_call(images[row][None], instructions[own], program.tables, max_pixels, results[own])()

    else:
        work = _kernel_call(images, instructions, program.tables, max_pixels, results)
    _run_on_threads(work, min(threads, count, count * max_pixels // _MIN_PIXELS_PER_THREAD))
    return results.reshape(count, -1, out_height, out_width)


def _kernel_call(
    batch: np.ndarray, instructions: np.ndarray, tables: np.ndarray, max_pixels: int, results: np.ndarray
) -> Callable[[], None]:
    """Return a call of the kernel `interpret` on N×C×H×W images, which fills a row of `results` for each.

    `instructions` and `tables` are their program, and `max_pixels` is the most pixels that any step of it
    gives. Several threads may make the call at once, and then share out the images by its counter.
    """
    _, channels, height, width = batch.shape
    sources, layout = _flatten_images(batch)
    is_packed = batch.itemsize == 1
    return partial(
        interpret,
        sources,
        layout,
        width,
        height,
        instructions,
        tables,
        max(max_pixels, width * height),
        _PACKED if is_packed else _FLOATS,
        1 if is_packed else channels,
        _new_counter(),
        results,
    )


def _flatten_images(batch: np.ndarray) -> tuple[np.ndarray, int]:
    """Return a row of values for each of N×C×H×W images, and their layout, from `layouts.py`."""
    channel_stride = batch.strides[1]
    if channel_stride == 0 and batch.itemsize == 1:  # grey that was expanded to RGB
        layout = GREY
        in_memory_order = batch[:, 0]
    elif channel_stride == batch.itemsize and batch.shape[1] > 1:
        layout = INTERLEAVED
        in_memory_order = batch.transpose(0, 2, 3, 1)
    else:
        layout = PLANAR
        in_memory_order = batch
    rows = np.ascontiguousarray(in_memory_order).reshape(len(batch), -1)
    rows.setflags(write=False)  # Some inputs are read-only, and Numba would compile again for each kind.
    return rows, layout


def normalise(images: np.ndarray, colours: np.ndarray, mixing: Mixing | None, threads: int) -> np.ndarray:
    """Mix and normalise N×C×H×W uint8 or float32 images with the Numba kernels, and return float32.

    Args:
        images: The batch.
        colours: 2×C: the scale of each channel, and the shift that is then added.
        mixing: How to mix the images with each other, if at all. Its layer 0 shows each image itself, and its
            later layers show other images.
        threads: The most threads to use.
    """
    # NumPy asks for huge pages. PyTorch does not, and its page faults take longer than all our work.
    results = np.empty(images.shape, np.float32)
    images = np.ascontiguousarray(images)
    next_row = _new_counter()
    if mixing and mixing.effect in ("tile", "hide"):
        layers = np.array([(*layer.box, *layer.shift) for layer in mixing.layers])
        work = partial(paste_and_normalise, images, mixing.rows, colours, layers, next_row, results)
    else:
        mix = mixing.layers[1] if mixing else NO_MIX
        partners = mixing.rows[1] if mixing else np.arange(len(images))
        box = np.array(mix.box)
        opacity = float(mix.opacity)
        work = partial(blend_and_normalise, images, partners, colours, box, opacity, next_row, results)
    _run_on_threads(work, min(threads, len(images), images.size // (3 * _MIN_PIXELS_PER_THREAD)))
    return results


def to_grey(images: np.ndarray) -> np.ndarray:
    """Convert N×3×H×W uint8 images to N×1×H×W with a Numba kernel."""
    count, _, height, width = images.shape
    results = np.empty((count, 1, height, width), np.uint8)
    planes = np.ascontiguousarray(images).reshape(count, 3, -1)
    write_greys(planes, results.reshape(count, -1))
    return results


def compile_kernels(dtype: DTypeLike = np.uint8) -> None:
    """Compile every kernel for uint8 or float32, by calling it on one pixel. Any error in that is raised."""
    size = Size(1, 1)
    colours = np.ones((2, 3), np.float32)
    mosaic = Mixing.of("tile", [Mix(1, (0, 0, 1, 1))], size, count=1, seed=0)
    images = np.zeros((1, 3, 1, 1), dtype)
    run(images, Program.blank(1, 1, size), threads=1)
    normalise(images, colours, None, threads=1)
    normalise(images, colours, mosaic, threads=1)
    to_grey(images.astype(np.uint8))


def _new_counter() -> np.ndarray:
    """Return the counter from which a kernel's threads take the number of their next image."""
    return np.zeros(1, np.int64)


def _run_on_threads(work: Callable[[], None], threads: int) -> None:
    """Call `work` on this many threads, this one included, and wait for them.

    `work` takes the next image whenever it comes free, since some images need far longer than others.
    """
    if threads <= 1:
        work()
        return
    futures = []
    with suppress(RuntimeError):  # Once the main thread has ended, no pool takes work.
        for _ in range(threads - 1):
            futures.append(_thread_pool(os.getpid()).submit(work))
    work()
    for future in futures:
        # A thread that has not woken yet has nothing left to do, and need not be waited for.
        if not future.cancel():
            future.result()


@cache
def _thread_pool(process_id: int) -> ThreadPoolExecutor:
    """Return this process's pool. Each has its own, since a forked child inherits no threads."""
    return ThreadPoolExecutor(thread_name_prefix="nose")
