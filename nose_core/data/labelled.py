"""Images with their classes, held in memory or read from files when asked for."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
import torch

from ..base.console import track
from ..base.errors import NoseError
from ..base.files import Encoded, File, Source, read_ahead
from ..base.packed import PackedList
from ..base.rng import Stream, permutation
from .duplicates import Keys, as_keys, file_key, key_of, pixel_key
from .in_memory import Batch, Images

MOST_CHECKED = 100_000  # of a larger set, only a sample is decoded before training
_SAMPLED, _HASHED_AT_ONCE = 2_000, 256
_MOST_BYTES_IN_MEMORY = 1 << 30


Reader = Callable[[Source], np.ndarray]


class OnDemand(Protocol):
    def __getitem__(self, row: int) -> np.ndarray: ...

    def name(self, row: int) -> str: ...


class StoredImages:
    def __init__(self, files: Sequence[File], read: Reader) -> None:
        self.files, self.read = PackedList(files), read

    def __getitem__(self, row: int) -> np.ndarray:
        return self.read(self.files[row])

    def name(self, row: int) -> str:
        return str(self.files[row])


@dataclass(frozen=True)
class Labelled:
    place: str
    images: np.ndarray | OnDemand  # N×H×W×3 uint8, if an array
    rows: np.ndarray  # which of them belong to this set
    labels: np.ndarray  # for each row, a position in `classes`
    classes: tuple[str, ...]
    digest: str  # of the labels and of the images that were decoded
    all_keys: Keys  # for each of `images`
    files: PackedList[File] | None = None  # that the images were read from, if they are an array

    @classmethod
    def of_arrays(cls, place: str, images: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> Self:
        images, labels = np.ascontiguousarray(images), labels.astype(np.int64)
        digest = hashlib.sha256(images.data)
        digest.update(labels.data)
        keys = as_keys([(pixel_key(image),) * 2 for image in images])
        return cls(place, images, np.arange(len(labels)), labels, tuple(classes), digest.hexdigest(), keys)

    @classmethod
    def of_files(cls, place: str, by_class: dict[str, list[File]], read: Reader, problems: list[str]) -> Self:
        """Decodes the files, and adds what is wrong with them to `problems`."""
        files = [file for members in by_class.values() for file in members]
        labels = np.repeat(np.arange(len(by_class)), [len(members) for members in by_class.values()])
        decoded, digest, keys = survey(files, read, problems)
        images = StoredImages(files, read) if decoded is None else decoded
        digest += hashlib.sha256(labels.data).hexdigest()
        sources = None if decoded is None else PackedList(files)
        return cls(place, images, np.arange(len(files)), labels, tuple(by_class), digest, keys, sources)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def keys(self) -> Keys:
        return self.all_keys[self.rows]

    def image(self, index: int) -> np.ndarray:
        return self.images[int(self.rows[index])]

    def name(self, index: int) -> str:
        row = int(self.rows[index])
        if not isinstance(self.images, np.ndarray):
            return self.images.name(row)
        return str(self.files[row]) if self.files else f"image {row} of {self.place}"

    def load(self, indices: Sequence[int]) -> Batch:
        rows = self.rows[list(indices)]
        if isinstance(self.images, np.ndarray):
            return torch.from_numpy(self.images[rows]).permute(0, 3, 1, 2)
        return Images.of([self.images[row] for row in rows.tolist()]).batch

    def only(self, chosen: np.ndarray) -> Self:
        return replace(self, rows=self.rows[chosen], labels=self.labels[chosen])


def fingerprint(digest: str, *sets: Labelled) -> str:
    """A digest that covers the images which were decoded, followed by one of every file."""
    return f"{digest}+{hashlib.sha256(b''.join(each.all_keys[:, 0].tobytes() for each in sets)).hexdigest()}"


class Survey(NamedTuple):
    images: np.ndarray | None  # if they are alike and fit in memory
    digest: str
    keys: Keys


def survey(
    files: Sequence[Source], read: Reader, problems: list[str], memory: int = _MOST_BYTES_IN_MEMORY
) -> Survey:
    """Decode the files, or a sample of very many, and add what is wrong with them to `problems`."""
    if len(files) <= MOST_CHECKED:
        return _decoded(files, read, problems, memory // len(files))
    sample = [files[index] for index in permutation(len(files), Stream.SUBSET)[:_SAMPLED].tolist()]
    digest = _decoded(sample, read, problems, room=0).digest

    def hashed(start: int) -> Keys:
        rows = range(start, min(start + _HASHED_AT_ONCE, len(files)))
        return as_keys([(file_key(files[row].read()),) * 2 for row in rows])

    starts = range(0, len(files), _HASHED_AT_ONCE)
    return Survey(
        None, digest, np.concatenate([*track(read_ahead(hashed, starts), "reading files", len(starts))])
    )


def _decoded(files: Sequence[Source], read: Reader, problems: list[str], room: int) -> Survey:
    def inspect(file: Source) -> tuple[np.ndarray | None, bytes, tuple[int, int]] | NoseError:
        try:
            content = file.read()
            image = read(Encoded(str(file), content))
        except NoseError as error:
            return error
        hashed = hashlib.sha256(content).digest()
        return image if image.nbytes <= room else None, hashed, (key_of(hashed), pixel_key(image))

    digest, images, keys = hashlib.sha256(), None, np.zeros((len(files), 2), np.uint64)
    for row, outcome in enumerate(track(read_ahead(inspect, files), "checking images", len(files))):
        if isinstance(outcome, NoseError):
            problems.append(str(outcome))
            images = None
            continue
        image, content, keys[row] = outcome
        digest.update(content)
        if row == 0 and image is not None:  # filled in place, as stacking them would double the peak
            images = np.empty((len(files), *image.shape), image.dtype)
        if images is not None and image is not None and image.shape == images.shape[1:]:
            images[row] = image
        else:
            images = None
    return Survey(images, digest.hexdigest(), keys)
