"""Images with their classes, held in memory or read from files when asked for."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import torch

from .batch import Batch
from .console import track
from .draws import Stream, permutation
from .errors import NoseError
from .files import File, read_ahead
from .inputs import Images
from .packed import PackedList

MOST_CHECKED = 100_000  # of a larger set, only a sample is decoded before training
_SAMPLED = 2_000
_MOST_BYTES_IN_MEMORY = 1 << 30


Reader = Callable[[File], np.ndarray]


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
    digest: str
    files: PackedList[File] | None = None  # that the images were read from, if they are an array

    @classmethod
    def of_arrays(cls, place: str, images: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> Self:
        images, labels = np.ascontiguousarray(images), labels.astype(np.int64)
        digest = hashlib.sha256(images.data)
        digest.update(labels.data)
        return cls(place, images, np.arange(len(labels)), labels, tuple(classes), digest.hexdigest())

    @classmethod
    def of_files(cls, place: str, by_class: dict[str, list[File]], read: Reader, problems: list[str]) -> Self:
        """Decodes the files, and adds what is wrong with them to `problems`."""
        files = [file for members in by_class.values() for file in members]
        labels = np.repeat(np.arange(len(by_class)), [len(members) for members in by_class.values()])
        decoded, digest = _check(files, read, problems)
        images = StoredImages(files, read) if decoded is None else decoded
        digest += hashlib.sha256(labels.data).hexdigest()
        sources = None if decoded is None else PackedList(files)
        return cls(place, images, np.arange(len(files)), labels, tuple(by_class), digest, sources)

    def __len__(self) -> int:
        return len(self.rows)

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


def _check(files: Sequence[File], read: Reader, problems: list[str]) -> tuple[np.ndarray | None, str]:
    """The images as one array, if they are alike and fit in memory, and a digest of the files."""
    room = _MOST_BYTES_IN_MEMORY // len(files)
    if len(files) > MOST_CHECKED:
        files, room = [files[index] for index in permutation(len(files), Stream.SUBSET)[:_SAMPLED]], 0

    def inspect(file: File) -> tuple[np.ndarray | None, bytes] | NoseError:
        try:
            image = read(file)
            return image if image.nbytes <= room else None, hashlib.sha256(file.read()).digest()
        except NoseError as error:
            return error

    digest, images = hashlib.sha256(), None
    for row, outcome in enumerate(track(read_ahead(inspect, files), "checking images", len(files))):
        if isinstance(outcome, NoseError):
            problems.append(str(outcome))
            images = None
            continue
        image, content = outcome
        digest.update(content)
        if row == 0 and image is not None:  # filled in place, as stacking them would double the peak
            images = np.empty((len(files), *image.shape), image.dtype)
        if images is not None and image is not None and image.shape == images.shape[1:]:
            images[row] = image
        else:
            images = None
    return images, digest.hexdigest()
