"""The image checker: it decodes every image of a split before training, for every task.

It names what is wrong, takes the signatures by which duplicates are found, and may keep the pixels.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median
from timeit import timeit
from typing import NamedTuple, TypeVar

import numpy as np

from ..base.console import track
from ..base.errors import NoseError
from ..base.files import READERS, Encoded, File, Source, read_ahead
from ..base.sample import Size
from .cache import disk_cached
from .duplicates import HASHED_AT_ONCE, SIGNATURE, key_of, pixel_key
from .images import Reader, readers_for, turn_upright
from .perceptual import hash_thumbnails, thumbnail

_MOST_BYTES_IN_MEMORY = 1 << 30
_QUICK = 150e-6  # seconds for a file, below which threads spend longer on passing the GIL round

T = TypeVar("T")


class Checked(NamedTuple):
    """A row for each file. That of an unreadable one is zeros."""

    signatures: np.ndarray
    file_digests: np.ndarray  # N×32 bytes of SHA-256
    stored_sizes: np.ndarray  # N×2 widths and heights, before any EXIF rotation
    orientations: np.ndarray  # EXIF's numbers
    pixels: np.ndarray  # of one image after another, if they were wanted and all fit in memory; else empty
    shapes: np.ndarray  # the height and width of each of those

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.file_digests.tobytes()).hexdigest()


class _Decoded(NamedTuple):
    file_digest: bytes
    pixel_key: int
    thumbnail: np.ndarray
    stored_size: Size
    orientation: int
    kept: np.ndarray | None


def check_images(
    files: Sequence[Source],
    read: Reader,
    problems: list[str],
    *,
    keep_pixels: bool = False,
    stored_in: Sequence[File] | None = None,
) -> Checked:
    """Decode every image, and add what is wrong with them to `problems`.

    The result is cached for as long as the files stay as they are. For images that lie inside other files,
    `stored_in` names those.
    """
    work = partial(_check, files, read, problems, keep_pixels)
    if stored_in is None:
        stored_in = [file for file in files if isinstance(file, File)]
        if len(stored_in) < len(files):
            return work()
    if not stored_in:
        return work()
    subject = (stored_in[0].place.resolve(), read, keep_pixels)
    return disk_cached(Checked, work, subject, stored_in, problems, lambda checked: checked.pixels.size > 0)


def inspected(inspect: Callable[[Source], T], files: Sequence[Source]) -> Iterator[T]:
    """Map on as many threads as suit the images. Tiny ones on a local disk are quickest with none."""
    threads = readers_for(files)
    tried = (files[0], files[len(files) // 2], files[len(files) - 1]) if files and threads == READERS else ()
    if tried and median(timeit(partial(inspect, file), number=1) for file in tried) < _QUICK:
        return map(inspect, files)
    return read_ahead(inspect, files, threads=threads)


def _check(files: Sequence[Source], read: Reader, problems: list[str], keep_pixels: bool) -> Checked:
    table = _Table(len(files))
    memory = _Memory(len(files), keep_pixels)

    def decode(file: Source) -> _Decoded | NoseError:
        try:
            return _decode(file, read, memory.is_keeping)
        except NoseError as error:
            return error

    for row, outcome in enumerate(track(inspected(decode, files), "checking images", len(files))):
        if isinstance(outcome, NoseError):
            problems.append(str(outcome))
            memory.give_up()
        else:
            table.add(row, outcome)
            memory.add(outcome.kept)
    table.flush()
    pixels = np.frombuffer(memory.pixels, np.uint8)
    shapes = np.array(memory.shapes, int)
    return Checked(table.signatures, table.file_digests, table.sizes, table.orientations, pixels, shapes)


def _decode(file: Source, read: Reader, keep: bool) -> _Decoded:
    encoded = Encoded(str(file), file.read())
    stored, orientation = read.stored(encoded)
    upright = turn_upright(stored, orientation)
    kept = read.shrunk(encoded, upright if read.upright else stored) if keep else None
    digest = hashlib.sha256(encoded.content).digest()
    return _Decoded(digest, pixel_key(upright), thumbnail(upright), Size.of(stored), orientation, kept)


class _Table:
    """Fills the arrays some hundreds of rows at a time, which is far quicker than one by one."""

    def __init__(self, count: int) -> None:
        self.signatures = np.zeros(count, SIGNATURE)
        self.file_digests = np.zeros((count, 32), np.uint8)
        self.sizes = np.zeros((count, 2), np.int32)
        self.orientations = np.zeros(count, np.uint8)
        self._pending: dict[int, _Decoded] = {}

    def add(self, row: int, decoded: _Decoded) -> None:
        self._pending[row] = decoded._replace(kept=None)
        if len(self._pending) == HASHED_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        if not self._pending:
            return
        rows = list(self._pending)
        digests, pixel_keys, thumbnails, sizes, orientations, _ = zip(*self._pending.values(), strict=True)
        self.signatures["file"][rows] = np.array([key_of(digest) for digest in digests], np.uint64)
        self.signatures["pixels"][rows] = np.array(pixel_keys, np.uint64)
        self.signatures["perceptual"][rows] = hash_thumbnails(thumbnails, [min(size) for size in sizes])
        self.file_digests[rows] = np.frombuffer(b"".join(digests), np.uint8).reshape(-1, 32)
        self.sizes[rows] = sizes
        self.orientations[rows] = orientations
        self._pending.clear()


class _Memory:
    """Keeps a split's pixels, but gives up as soon as it is well on its way past the limit."""

    def __init__(self, count: int, is_keeping: bool) -> None:
        self.count = count
        self.is_keeping = is_keeping
        self.pixels = bytearray()
        self.shapes: list[tuple[int, ...]] = []

    def add(self, image: np.ndarray | None) -> None:
        room = _MOST_BYTES_IN_MEMORY * min(1, 0.1 + len(self.shapes) / self.count)
        if not self.is_keeping or image is None or len(self.pixels) + image.nbytes > room:
            self.give_up()
            return
        self.pixels += image.data
        self.shapes.append(image.shape[:2])

    def give_up(self) -> None:
        self.is_keeping = False
        self.pixels = bytearray()
        self.shapes = []
