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
from ..base.files import READER_THREADS, Encoded, File, Source, read_ahead
from ..base.sample import Size
from .cache import disk_cached
from .duplicates import HASHED_AT_ONCE, SIGNATURE, digest_key, pixel_key
from .images import Reader, reader_thread_count
from .perceptual import hash_thumbnails, make_thumbnail
from .pixels import turn_upright

_MAX_BYTES_IN_MEMORY = 1 << 30
_MEMORY_HEAD_START = 0.1  # the share of that limit by which the images so far may exceed their fair share
_MIN_SECONDS_FOR_THREADS = 150e-6  # for a file; below this, threads spend longer on passing the GIL round
_SHA256_BYTES = 32

T = TypeVar("T")


class Checked(NamedTuple):
    """What the checker found, with a row for each file. The row of an unreadable file is zeros.

    Attributes:
        signatures: A `SIGNATURE` for each image, by which duplicates are found.
        file_digests: N×32 bytes, with each file's SHA-256.
        stored_sizes: N×2 widths and heights, before any EXIF rotation.
        orientations: EXIF's number for each image.
        pixels: The bytes of one image after another. Empty unless they were wanted and all fit in memory.
        shapes: The height and width of each image in `pixels`.
    """

    signatures: np.ndarray
    file_digests: np.ndarray
    stored_sizes: np.ndarray
    orientations: np.ndarray
    pixels: np.ndarray
    shapes: np.ndarray

    @property
    def digest(self) -> str:
        """One SHA-256, in hex, of the contents of all the image files that were checked."""
        return hashlib.sha256(self.file_digests.tobytes()).hexdigest()


class _Decoded(NamedTuple):
    """What decoding one file found."""

    file_digest: bytes
    pixel_key: int
    thumbnail: np.ndarray
    stored_size: Size
    orientation: int
    image: np.ndarray | None  # as the reader gives it, if the pixels are being kept


def check_images(
    files: Sequence[Source],
    read: Reader,
    problems: list[str],
    *,
    keep_pixels: bool = False,
    stored_in: Sequence[File] | None = None,
) -> Checked:
    """Decode every image, and note what is wrong with any.

    The result is cached on disk for as long as the files stay as they are.

    Args:
        files: The image files.
        read: The reader that training will use on them.
        problems: A list, to which a message is added for each file that cannot be read.
        keep_pixels: Also return the decoded images, if all are readable and they fit in memory.
        stored_in: For images that lie inside other files, those files. Without them nothing is cached.

    Returns:
        Each file's signature (its hashes, for finding duplicates), SHA-256, size and EXIF orientation, and
            the pixels if they were kept.
    """
    check = partial(_check_all, files, read, problems, keep_pixels=keep_pixels)
    if stored_in is None:
        stored_in = [file for file in files if isinstance(file, File)]
        if len(stored_in) < len(files):
            return check()
    if not stored_in:
        return check()
    return disk_cached(
        Checked,
        check,
        key=(stored_in[0].full_path.resolve(), read, keep_pixels),
        files=stored_in,
        problems=problems,
        has_pixels=lambda checked: checked.pixels.size > 0,
    )


def map_over_images(function: Callable[[Source], T], files: Sequence[Source]) -> Iterator[T]:
    """Yield `function(file)` for each image file in order, on as many threads as suit the images.

    The function is first timed on three small images. If it is very quick, no threads are used.
    """
    threads = reader_thread_count(files)
    images_are_small = threads == READER_THREADS
    if files and images_are_small:
        rows = (0, len(files) // 2, len(files) - 1)
        seconds = [timeit(partial(function, files[row]), number=1) for row in rows]
        if median(seconds) < _MIN_SECONDS_FOR_THREADS:
            return map(function, files)
    return read_ahead(function, files, threads=threads)


def _check_all(files: Sequence[Source], read: Reader, problems: list[str], *, keep_pixels: bool) -> Checked:
    """Decode every file with `read`, and return each one's hashes, size and EXIF orientation.

    This is `check_images` without the cache. A message is added to `problems` for each unreadable file. With
    `keep_pixels`, the result also holds the decoded images, if all are readable and they fit in memory.
    """
    table = _ResultTable(len(files))
    buffer = _PixelBuffer(len(files), is_keeping=keep_pixels)

    def try_to_decode(file: Source) -> _Decoded | NoseError:
        """Decode and hash one image file. Return any error and do not raise it, so that the rest go on."""
        try:
            return _decode(file, read, keep_pixels=buffer.is_keeping)
        except NoseError as error:
            return error

    outcomes = track(map_over_images(try_to_decode, files), "checking images", len(files))
    for row, outcome in enumerate(outcomes):
        if isinstance(outcome, NoseError):
            problems.append(str(outcome))
            buffer.give_up()
        else:
            table.add(row, outcome)
            buffer.add(outcome.image)
    table.flush()
    return Checked(
        signatures=table.signatures,
        file_digests=table.file_digests,
        stored_sizes=table.stored_sizes,
        orientations=table.orientations,
        pixels=np.frombuffer(buffer.pixels, np.uint8),
        shapes=np.array(buffer.shapes, int),
    )


def _decode(file: Source, read: Reader, *, keep_pixels: bool) -> _Decoded:
    """Decode one image file, and return its hashes, thumbnail, size and EXIF orientation.

    The pixels' hash and the thumbnail are of the upright picture, whether or not the reader turns it. With
    `keep_pixels`, the result also holds the image as `read` would give it to training.
    """
    encoded = Encoded(str(file), file.read())
    stored, orientation = read.read_stored(encoded)
    upright = turn_upright(stored, orientation)
    image = None
    if keep_pixels:
        image = read.shrink(encoded, upright if read.upright else stored)
    return _Decoded(
        file_digest=hashlib.sha256(encoded.content).digest(),
        pixel_key=pixel_key(upright),
        thumbnail=make_thumbnail(upright),
        stored_size=Size.of(stored),
        orientation=orientation,
        image=image,
    )


class _ResultTable:
    """The arrays of `Checked`, filled some hundreds of rows at a time, which is far quicker than singly."""

    def __init__(self, count: int) -> None:
        """Allocate zeroed arrays for the hashes, sizes and EXIF orientations of `count` image files."""
        self.signatures = np.zeros(count, SIGNATURE)
        self.file_digests = np.zeros((count, _SHA256_BYTES), np.uint8)
        self.stored_sizes = np.zeros((count, 2), np.int32)
        self.orientations = np.zeros(count, np.uint8)
        self._pending: dict[int, _Decoded] = {}

    def add(self, row: int, decoded: _Decoded) -> None:
        """Queue what decoding file number `row` found, and write the queue to the arrays once it is full."""
        self._pending[row] = decoded._replace(image=None)  # hundreds of whole images could fill the memory
        if len(self._pending) == HASHED_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        """Write each queued file's hashes, size and orientation to its row of the arrays.

        An image's signature, by which duplicates are found, is three hashes: of its file, of its pixels, and
        a perceptual one of its thumbnail.
        """
        if not self._pending:
            return
        rows = list(self._pending)
        digests, pixel_keys, thumbnails, sizes, orientations, _ = zip(*self._pending.values(), strict=True)
        shorter_sides = [min(size) for size in sizes]
        self.signatures["file"][rows] = np.array([digest_key(digest) for digest in digests], np.uint64)
        self.signatures["pixels"][rows] = np.array(pixel_keys, np.uint64)
        self.signatures["perceptual"][rows] = hash_thumbnails(thumbnails, shorter_sides)
        self.file_digests[rows] = np.frombuffer(b"".join(digests), np.uint8).reshape(-1, _SHA256_BYTES)
        self.stored_sizes[rows] = sizes
        self.orientations[rows] = orientations
        self._pending.clear()


class _PixelBuffer:
    """A split's pixels, which are given up as soon as they are well on their way past the memory limit."""

    def __init__(self, count: int, *, is_keeping: bool) -> None:
        """Start an empty buffer for the pixels of `count` images. It stores none unless `is_keeping`."""
        self.count = count
        self.is_keeping = is_keeping
        self.pixels = bytearray()
        self.shapes: list[tuple[int, ...]] = []

    def add(self, image: np.ndarray | None) -> None:
        """Append a decoded image's bytes, or drop the whole buffer if the image is None or does not fit.

        The allowance grows with the share of images done, so that a dataset too large for memory fails early.
        """
        share_done = len(self.shapes) / self.count
        allowed_bytes = _MAX_BYTES_IN_MEMORY * min(1, _MEMORY_HEAD_START + share_done)
        if not self.is_keeping or image is None or len(self.pixels) + image.nbytes > allowed_bytes:
            self.give_up()
            return
        self.pixels += image.data
        self.shapes.append(image.shape[:2])

    def give_up(self) -> None:
        """Free the pixels that were stored so far, and store no more."""
        self.is_keeping = False
        self.pixels = bytearray()
        self.shapes = []
