"""Reading every file of a set before training, to name what is wrong, tell copies and keep what fits."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median
from timeit import timeit
from typing import NamedTuple, TypeVar

import numpy as np

from ..base.console import track
from ..base.errors import NoseError
from ..base.files import READERS, Encoded, Source, read_ahead
from ..base.rng import Stream, permutation
from .duplicates import Keys, as_keys, file_key, key_of, pixel_key
from .images import Reader, readers_for

MOST_CHECKED = 100_000  # of a larger set, only a sample is decoded before training
_SAMPLED, _HASHED_AT_ONCE = 2_000, 256
_MOST_BYTES_IN_MEMORY = 1 << 30
_QUICK = 150e-6  # seconds for a file, below which threads spend longer on passing the GIL round

T = TypeVar("T")


class Survey(NamedTuple):
    digest: str
    keys: Keys
    pixels: np.ndarray  # of one image after another, if they all fit in memory, and otherwise empty
    shapes: np.ndarray  # the height and width of each of those


def survey(files: Sequence[Source], read: Reader, problems: list[str], keep: bool = True) -> Survey:
    """Decode the files, or a sample of very many, and add what is wrong with them to `problems`."""
    if len(files) <= MOST_CHECKED:
        return _decoded(files, read, problems, keep)
    sample = [files[index] for index in permutation(len(files), Stream.SUBSET)[:_SAMPLED].tolist()]
    found = _decoded(sample, read, problems, keep=False)
    hashes = read_ahead(lambda file: file_key(file.read()), files, _HASHED_AT_ONCE)
    keys = np.fromiter(track(hashes, "reading files", len(files)), np.uint64, len(files))
    return found._replace(keys=np.column_stack([keys, keys]))


def _decoded(files: Sequence[Source], read: Reader, problems: list[str], keep: bool) -> Survey:
    def inspect(file: Source) -> tuple[bytes, int, np.ndarray | None] | NoseError:
        try:
            encoded = Encoded(str(file), file.read())
            whole = read.whole(encoded)
            image = read.shrunk(encoded, whole) if keep else None
        except NoseError as error:
            return error
        return hashlib.sha256(encoded.content).digest(), pixel_key(whole), image

    digest, keys, pixels, shapes = hashlib.sha256(), [], bytearray(), []
    for row, outcome in enumerate(track(inspected(inspect, files), "checking images", len(files))):
        if isinstance(outcome, NoseError):
            problems.append(str(outcome))
            keys.append((0, 0))
            keep = False
            continue
        hashed, key, image = outcome
        digest.update(hashed)
        keys.append((key_of(hashed), key))
        # It gives up as soon as the set is well on its way past the limit.
        room = _MOST_BYTES_IN_MEMORY * min(1, 0.1 + row / len(files))
        keep = keep and image is not None and len(pixels) + image.nbytes <= room
        if keep and image is not None:
            pixels += image.data
            shapes.append(image.shape[:2])
    if not keep:
        pixels, shapes = bytearray(), []
    return Survey(digest.hexdigest(), as_keys(keys), np.frombuffer(pixels, np.uint8), np.array(shapes, int))


def inspected(inspect: Callable[[Source], T], files: Sequence[Source]) -> Iterator[T]:
    """`map`, on as many threads as suit the images. Tiny ones on a local disk are quickest with none."""
    threads = readers_for(files)
    tried = (files[0], files[len(files) // 2], files[-1]) if threads == READERS else ()
    if tried and median(timeit(partial(inspect, file), number=1) for file in tried) < _QUICK:
        return map(inspect, files)
    return read_ahead(inspect, files, threads=threads)
