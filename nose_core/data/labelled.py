"""Images with their classes, held in memory or read from files when asked for."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import torch

from ..base.devices import Batch
from ..base.files import File, read_ahead
from ..base.packed import PackedList
from .checker import Checked, check_images
from .duplicates import signatures_of
from .format_2 import as_in_format_2
from .groups import GroupColumn
from .images import Reader
from .in_memory import stack_if_alike
from .planner import Samples, plan_digest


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

    def __init__(self, files: Sequence[File], found: Checked) -> None:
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
    all_signatures: np.ndarray  # for each of `images`
    files: PackedList[File] | None = None  # that the images were read from, if they are an array
    groups: tuple[GroupColumn, ...] = ()  # with a name for each of `images`
    units: np.ndarray | None = None  # for each of `images`; those that share a number stay together

    @classmethod
    def of_arrays(cls, place: str, images: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> Self:
        images, labels = np.ascontiguousarray(images), labels.astype(np.int64)
        digest = hashlib.sha256(images.data)
        digest.update(labels.data)
        rows = np.arange(len(labels))
        return cls(place, images, rows, labels, tuple(classes), digest.hexdigest(), signatures_of(images))

    @classmethod
    def of_files(cls, place: str, by_class: dict[str, list[File]], read: Reader, problems: list[str]) -> Self:
        """Decode the files, and add what is wrong with them to `problems`."""
        files = [file for members in by_class.values() for file in members]
        labels = np.repeat(np.arange(len(by_class)), [len(members) for members in by_class.values()])
        found = check_images(files, read, problems, keep_pixels=True)
        if read.settings.legacy:
            found = as_in_format_2(found)
        images: np.ndarray | OnDemand
        if not found.shapes.size:
            images, sources = StoredImages(files, read), None
        elif (found.shapes == found.shapes[0]).all():
            images, sources = found.pixels.reshape(-1, *found.shapes[0], 3), PackedList(files)
        else:
            images, sources = KeptImages(files, found), None
        digest = found.digest + hashlib.sha256(labels.data).hexdigest()
        rows = np.arange(len(files))
        return cls(place, images, rows, labels, tuple(by_class), digest, found.signatures, sources)

    def __len__(self) -> int:
        return len(self.rows)

    def samples(self) -> Samples:
        """Describe it for the split planner."""
        return Samples(
            self.place,
            self.all_signatures[self.rows],
            self.name,
            tuple(column.only(self.rows) for column in self.groups),
            None if self.units is None else self.units[self.rows],
        )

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


def fingerprint(digest: str, *splits: Labelled) -> str:
    """Join this digest with one of every file, and one of the images that each split uses.

    Runs of format 1 stored only the first part, and those of format 2 the first two.
    """
    files = hashlib.sha256(b"".join(split.all_signatures["file"].tobytes() for split in splits)).hexdigest()
    return f"{digest}+{files}+{plan_digest(*(split.all_signatures[split.rows] for split in splits))}"
