"""Images with their classes, held in memory or read from files when asked for."""

import hashlib
import math
from collections.abc import Iterable, Sequence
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


class ImageSource(Protocol):
    """Images that are fetched one at a time."""

    def __getitem__(self, row: int) -> np.ndarray:
        """Return an image as H×W×3 uint8."""

    def name(self, row: int) -> str:
        """Return what to call an image in messages."""


class ImagesOnDisk:
    """Images that are read from their files each time."""

    def __init__(self, files: Sequence[File], read: Reader) -> None:
        self.files = PackedList(files)
        self.read = read

    def __getitem__(self, row: int) -> np.ndarray:
        """Read and decode image number `row` from its file, as H×W×3 uint8."""
        return self.read(self.files[row])

    def name(self, row: int) -> str:
        """Return the path of image number `row`, for messages."""
        return str(self.files[row])


class ImagesInMemory:
    """Decoded images of mixed sizes, in one buffer that forked workers share."""

    def __init__(self, files: Sequence[File], checked: Checked) -> None:
        """Keep the decoded pixels, which `checked` holds end to end, and find where each image starts."""
        self.files = PackedList(files)
        self.pixels = checked.pixels
        self.shapes = checked.shapes
        byte_counts = 3 * checked.shapes.prod(axis=1)
        self.starts = np.cumsum([0, *byte_counts])

    def __getitem__(self, row: int) -> np.ndarray:
        """Return image number `row` as an H×W×3 uint8 view of the shared buffer."""
        height, width = self.shapes[row]
        return self.pixels[self.starts[row] : self.starts[row + 1]].reshape(height, width, 3)

    def name(self, row: int) -> str:
        """Return the path of the file that image number `row` was read from, for messages."""
        return str(self.files[row])


@dataclass(frozen=True)
class LabelledImages:
    """A split of images with a class each.

    Several splits may share one `images`. A row is a position in that, and an index is one in this split.
    """

    place: str  # what to call it in messages
    images: np.ndarray | ImageSource  # N×H×W×3 uint8, if an array
    rows: np.ndarray  # which of `images` belong to this split
    labels: np.ndarray  # for each of `rows`, a position in `classes`
    classes: tuple[str, ...]
    digest: str  # of the labels and of the images that were decoded
    all_signatures: np.ndarray  # for each of `images`
    files: PackedList[File] | None = None  # that the images were read from, if they are an array
    groups: tuple[GroupColumn, ...] = ()  # with a name for each of `images`
    units: np.ndarray | None = None  # for each of `images`; those that share a number stay together

    @classmethod
    def of_arrays(cls, place: str, images: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> Self:
        """Make a dataset's split from N×H×W×3 uint8 images and their class numbers.

        `place` is what messages call the split, and `classes` are the names that the numbers stand for.
        """
        images = np.ascontiguousarray(images)
        labels = labels.astype(np.int64)
        digest = hashlib.sha256(images.data)
        digest.update(labels.data)
        return cls(
            place=place,
            images=images,
            rows=np.arange(len(labels)),
            labels=labels,
            classes=tuple(classes),
            digest=digest.hexdigest(),
            all_signatures=signatures_of(images),
        )

    @classmethod
    def of_files(cls, place: str, by_class: dict[str, list[File]], read: Reader, problems: list[str]) -> Self:
        """Make a dataset's split from image files, decoding each once to check and hash it.

        Args:
            place: What messages call the split, such as its folder.
            by_class: The files of each class, by its name. The classes are numbered in this order.
            read: The reader that turns a file into pixels.
            problems: A list, to which a message is added for each file that cannot be read.
        """
        files = [file for class_files in by_class.values() for file in class_files]
        class_sizes = [len(class_files) for class_files in by_class.values()]
        labels = np.repeat(np.arange(len(by_class)), class_sizes)
        checked = check_images(files, read, problems, keep_pixels=True)
        if read.settings.legacy:
            checked = as_in_format_2(checked)
        images = _choose_storage(files, read, checked)
        return cls(
            place=place,
            images=images,
            rows=np.arange(len(files)),
            labels=labels,
            classes=tuple(by_class),
            digest=checked.digest + hashlib.sha256(labels.data).hexdigest(),
            all_signatures=checked.signatures,
            files=PackedList(files) if isinstance(images, np.ndarray) else None,
        )

    def __len__(self) -> int:
        return len(self.rows)

    def samples(self) -> Samples:
        """Return the hashes, names and groups of this split's images, for finding leaks into a test."""
        return Samples(
            place=self.place,
            signatures=self.all_signatures[self.rows],
            name=self.name,
            groups=tuple(column.only(self.rows) for column in self.groups),
            units=None if self.units is None else self.units[self.rows],
        )

    def image(self, index: int) -> np.ndarray:
        """Return one image as H×W×3 uint8."""
        return self.images[int(self.rows[index])]

    def name(self, index: int) -> str:
        """Return what to call an image in messages, which is its file if it has one."""
        row = int(self.rows[index])
        if not isinstance(self.images, np.ndarray):
            return self.images.name(row)
        if self.files:
            return str(self.files[row])
        return f"image {row} of {self.place}"

    def load(self, indices: Sequence[int]) -> Batch:
        """Return these images as an N×3×H×W uint8 tensor, or as a list if their sizes differ."""
        rows = self.rows[list(indices)]
        if isinstance(self.images, np.ndarray):
            return torch.from_numpy(self.images[rows]).permute(0, 3, 1, 2)
        images: Iterable[np.ndarray]
        if isinstance(self.images, ImagesInMemory):
            images = [self.images[row] for row in rows.tolist()]
        else:
            # The network is waiting for the images, so they are read on as many threads as it has.
            rows_per_thread = math.ceil(len(rows) / torch.get_num_threads())
            images = read_ahead(self.images.__getitem__, rows.tolist(), at_once=rows_per_thread)
        return stack_if_alike([torch.from_numpy(image).permute(2, 0, 1) for image in images])

    def only(self, chosen: np.ndarray) -> Self:
        """Return a split of just the images that these indices or flags choose. It shares their pixels."""
        return replace(self, rows=self.rows[chosen], labels=self.labels[chosen])


def _choose_storage(files: Sequence[File], read: Reader, checked: Checked) -> np.ndarray | ImageSource:
    """Return a split's images in a form that can be indexed: in memory if possible, or else read on demand.

    `checked` is the result of decoding all the files once, and holds their pixels if those fit in memory.
    Images in memory that all have one size become a single N×H×W×3 array.
    """
    if not checked.shapes.size:
        return ImagesOnDisk(files, read)
    if (checked.shapes == checked.shapes[0]).all():
        height, width = checked.shapes[0]
        return checked.pixels.reshape(-1, height, width, 3)
    return ImagesInMemory(files, checked)


def fingerprint(digest: str, *splits: LabelledImages) -> str:
    """Return a text that identifies a run's data, so that the run never resumes on other data.

    It is three hashes joined by "+": the caller's `digest` of the images and labels, one of every file behind
    the splits, and one of the images that each split uses. Older run folders stored less: format 1 only the
    first part, and format 2 the first two.
    """
    file_keys = b"".join(split.all_signatures["file"].tobytes() for split in splits)
    files_digest = hashlib.sha256(file_keys).hexdigest()
    used_signatures = [split.all_signatures[split.rows] for split in splits]
    return f"{digest}+{files_digest}+{plan_digest(*used_signatures)}"
