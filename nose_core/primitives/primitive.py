"""`Primitive`: one pixel operation, with its parameters, its effect on coordinates and a PyTorch reference.

Every use of the op registry loads the primitives, so they import PyTorch only inside their functions.
"""

from __future__ import annotations

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from ..base.polygons import project
from ..base.sample import Size

if TYPE_CHECKING:
    from torch import Tensor
else:
    Tensor = Any

Integers = Any  # an integer, or an array with one for each image
Resample = Literal["nearest", "bilinear"]
Floats = Literal["none", "rgb", "any"]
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
    hides_pixels: ClassVar[bool]
    # Whether its reference also takes floats, with white at 1: only as RGB, or with any number of channels.
    floats: ClassVar[Floats] = "none"

    def __init_subclass__(cls) -> None:
        cls.opcode = zlib.crc32(f"{cls.__module__}.{cls.__qualname__}".encode()) >> 1  # alike in any process
        no_images = np.ones((TABLE - 1, 0), np.int64)
        cls.moves_pixels, cls.hides_pixels = (
            cls.sources(no_images) is not None,
            cls.erased(no_images) is not None,
        )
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

    @classmethod
    def takes_floats(cls, channels: int) -> bool:
        return cls.floats == "any" or (cls.floats == "rgb" and channels == 3)

    def output_size(self, size: Size) -> Size:
        return size

    @classmethod
    def sources(cls, arguments: np.ndarray) -> np.ndarray | None:
        """If it moves pixels: from 11×K arguments, K×3×3 matrices from output points to source points."""
        return None

    @classmethod
    def erased(cls, arguments: np.ndarray) -> np.ndarray | None:
        """If it hides pixels: from 11×K arguments, K×4 lefts, tops, rights and bottoms."""
        return None

    def as_column(self, size: Size) -> np.ndarray:
        """Its arguments for one image, as `sources` and `erased` take them."""
        return np.hstack([*self.arguments(size, "nearest"), [0]]).astype(np.int64)[:, None]

    def map_points(self, points: np.ndarray, size: Size) -> np.ndarray:
        """Where these …×2 points of one image end up."""
        sources = self.sources(self.as_column(size))
        return points if sources is None else project(np.linalg.inv(sources[0]), points)

    def for_targets(self) -> Self:
        """The primitive to apply instead to an image whose targets must follow."""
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


def shifted(values: Tensor, bits: int, rounded: bool = True) -> Tensor:
    """Divided by 2 to this power. Integers are rounded to the nearest, or else down."""
    if values.is_floating_point():
        return values / (1 << bits)
    return (values + (1 << bits - 1) if rounded else values) >> bits


def clipped(results: Tensor, images: Tensor) -> Tensor:
    """To black and white. Floats may stay as far beyond those as their images were."""
    if not images.is_floating_point():
        return results.clamp(0, 255)
    darkest, lightest = images.amin((1, 2, 3), keepdim=True), images.amax((1, 2, 3), keepdim=True)
    return results.clamp(darkest.clamp(max=0), lightest.clamp(min=1))
