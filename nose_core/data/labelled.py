"""Images with their classes, held in memory or read from files when asked for."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import torch

from ..base.devices import Batch
from ..base.files import File, read_ahead
from ..base.packed import PackedList
from .cache import remembered
from .duplicates import Keys, as_keys, pixel_key
from .images import Reader
from .in_memory import stack_if_alike
from .survey import Survey, survey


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


class KeptImages:
    """Of mixed sizes, in one buffer that forked workers share."""

    def __init__(self, files: Sequence[File], found: Survey) -> None:
        self.files, self.pixels, self.shapes = PackedList(files), found.pixels, found.shapes
        self.starts = np.cumsum([0, *3 * found.shapes.prod(axis=1)])

    def __getitem__(self, row: int) -> np.ndarray:
        return self.pixels[self.starts[row] : self.starts[row + 1]].reshape(*self.shapes[row], 3)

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
        subject = Path(place).resolve(), read
        found = remembered(Survey, lambda: survey(files, read, problems), subject, files, problems)
        images: np.ndarray | OnDemand
        if not found.shapes.size:
            images, sources = StoredImages(files, read), None
        elif (found.shapes == found.shapes[0]).all():
            images, sources = found.pixels.reshape(-1, *found.shapes[0], 3), PackedList(files)
        else:
            images, sources = KeptImages(files, found), None
        digest = found.digest + hashlib.sha256(labels.data).hexdigest()
        return cls(place, images, np.arange(len(files)), labels, tuple(by_class), digest, found.keys, sources)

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
        if isinstance(self.images, KeptImages):
            images: Iterator[np.ndarray] = map(self.images.__getitem__, rows.tolist())
        else:  # on as many threads as the network has, which is waiting for them
            images = read_ahead(
                self.images.__getitem__, rows.tolist(), -(-len(rows) // torch.get_num_threads())
            )
        return stack_if_alike([torch.from_numpy(image).permute(2, 0, 1) for image in images])

    def only(self, chosen: np.ndarray) -> Self:
        return replace(self, rows=self.rows[chosen], labels=self.labels[chosen])


def fingerprint(digest: str, *sets: Labelled) -> str:
    """A digest that covers the images which were decoded, followed by one of every file."""
    return f"{digest}+{hashlib.sha256(b''.join(each.all_keys[:, 0].tobytes() for each in sets)).hexdigest()}"
