"""`Primitive`: one pixel operation, with its parameters, its effect on coordinates and a PyTorch reference.

Every use of the op registry loads the primitives, so they import PyTorch only inside their functions.
"""

from __future__ import annotations

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from ..base.sample import Size

if TYPE_CHECKING:
    from torch import Tensor
else:
    Tensor = Any

Integers = Any  # an integer, or an array with one for each image
Resample = Literal["nearest", "bilinear"]
ONE = 1 << 16  # fractions are fixed-point numbers, so that every back end rounds alike

# An instruction is a primitive for one image, as a row of integers: its opcode, up to 11 arguments, and
# where its table starts among the program's tables.
WIDTH, TABLE = 13, 12
NOTHING = 0  # the opcode that leaves an image as it is
PRIMITIVES: dict[int, type[Primitive]] = {}  # by opcode


class Primitive(ABC):
    """Subclass it as a frozen dataclass of its parameters. That is all the registering it needs."""

    opcode: ClassVar[int]
    moves_pixels: ClassVar[bool]

    def __init_subclass__(cls) -> None:
        cls.opcode = zlib.crc32(f"{cls.__module__}.{cls.__qualname__}".encode()) >> 1  # alike in any process
        cls.moves_pixels = cls.map_points is not Primitive.map_points
        PRIMITIVES[cls.opcode] = cls

    def arguments(self, size: Size, resample: Resample) -> Iterable[Integers]:
        """Its parameters as integers, for images of this size."""
        return ()

    def table(self) -> np.ndarray | None:
        """Any further integers that it needs, flat."""
        return None

    @classmethod
    @abstractmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        """From K×3×H×W int32 to integers from 0 to 255, on any device, without reading from the device."""

    def output_size(self, size: Size) -> Size:
        return size

    def map_points(self, points: np.ndarray, size: Size) -> np.ndarray:
        """Where these …×2 points of the image end up."""
        return points

    def erased_box(self) -> np.ndarray | None:
        """The left, top, right and bottom of what it hides."""
        return None

    def for_targets(self) -> Self:
        """The primitive to apply instead to an image that has polygons."""
        return self

    def nested_opcodes(self) -> set[int]:
        """Of the primitives that it runs in turn."""
        return set()


class Arguments(NamedTuple):
    """What a reference is told about its K images."""

    values: Tensor  # 11×K×1×1×1 int64, on their device
    as_numpy: np.ndarray  # the same, as 11×K
    tables: np.ndarray  # all of the program's
    table_starts: np.ndarray  # K

    def from_tables(self, start: Integers, length: int) -> np.ndarray:
        """K×length: a stretch of each image's own table."""
        return self.tables[(self.table_starts + start)[:, None] + np.arange(length)]


def pixel_grid(images: Tensor) -> tuple[Tensor, Tensor]:
    """The columns and the rows, shaped to broadcast over the images."""
    import torch

    height, width = images.shape[2:]
    return torch.arange(width, device=images.device), torch.arange(height, device=images.device)[:, None]


def as_channels(values: Tensor) -> Tensor:
    """K×3×1×1, from three arguments."""
    return values.squeeze(2).transpose(0, 1).int()
