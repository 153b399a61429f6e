"""`Primitive`: one pixel operation, with its parameters, its effect on coordinates and a PyTorch reference.

Every use of the op registry loads the primitives, so they import PyTorch only inside their functions.
"""

from __future__ import annotations

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from inspect import getattr_static
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from ..base.sample import Size

if TYPE_CHECKING:
    from torch import Tensor
else:
    Tensor = Any

Integers = int | np.ndarray  # one integer for all images, or an array with one for each
Resample = Literal["nearest", "bilinear"]
Floats = Literal["none", "rgb", "any"]

# Fractions are fixed-point numbers, in 65,536ths, so that every back end rounds alike.
ONE = 1 << 16
HALF = ONE // 2

# An instruction is a primitive for one image, as a row of integers: its opcode, up to 11 arguments, and
# where its table starts among the program's tables.
MAX_ARGUMENTS = 11
TABLE_FIELD = 1 + MAX_ARGUMENTS  # the index of that last field
INSTRUCTION_LENGTH = TABLE_FIELD + 1  # the length of an instruction
NOTHING = 0  # the opcode that leaves an image as it is
PRIMITIVES: dict[int, type[Primitive]] = {}  # by opcode


class Primitive(ABC):
    """The base class of pixel operations.

    Subclass it as a frozen dataclass of its parameters, which also registers it. A parameter is one value for
    all images, or an array with one for each. Only `reference` must be implemented.

    Attributes:
        opcode: The number that names the primitive in a program. It is set automatically.
        moves_pixels: Whether it implements `sources`. It is set automatically.
        hides_pixels: Whether it implements `erased`. It is set automatically.
        floats: Which float images, with white at 1, its reference also takes: "none", only "rgb", or those
            with "any" number of channels.
    """

    opcode: ClassVar[int]
    moves_pixels: ClassVar[bool]
    hides_pixels: ClassVar[bool]
    floats: ClassVar[Floats] = "none"

    def __init_subclass__(cls) -> None:
        """Register a new pixel operation under an integer opcode, and note if it moves or hides pixels."""
        # A hash of the name is the same in every process. It is cut to 31 bits, to fit an int32.
        full_name = f"{cls.__module__}.{cls.__qualname__}"
        cls.opcode = zlib.crc32(full_name.encode()) >> 1
        cls.moves_pixels = getattr_static(cls, "sources") is not getattr_static(Primitive, "sources")
        cls.hides_pixels = getattr_static(cls, "erased") is not getattr_static(Primitive, "erased")
        PRIMITIVES[cls.opcode] = cls

    def arguments(self, size: Size, resample: Resample) -> Iterable[Integers]:
        """Return this pixel operation's parameters as the integers that its kernels and `reference` get.

        Args:
            size: The size of the input images.
            resample: How a warp is to read between pixels.

        Returns:
            Up to 11 values, each an integer or an array with one for each image.
        """
        return ()

    def table(self) -> np.ndarray | None:
        """Return, as a flat array, any data too long for the 11 arguments, such as a filter's weights.

        Most pixel operations have none, and return None.
        """
        return None

    @classmethod
    @abstractmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        """Apply this pixel operation in plain PyTorch, which defines the result that kernels must match.

        It runs on any device, and must not read anything back from that device.

        Args:
            images: K×3×H×W int32, or floats if the class's `floats` allows them.
            arguments: What the methods `arguments` and `table` gave for those K images.

        Returns:
            The new images: integers from 0 to 255, or floats if floats were given.
        """

    @classmethod
    def takes_floats(cls, channels: int) -> bool:
        """Return whether `reference`, the PyTorch version, takes float images with this many channels."""
        return cls.floats == "any" or (cls.floats == "rgb" and channels == 3)

    def output_size(self, size: Size) -> Size:
        """Return the size of the output images for inputs of `size`: the same, unless a subclass resizes."""
        return size

    @classmethod
    def sources(cls, arguments: np.ndarray) -> np.ndarray | None:
        """Return where the output pixels come from, if this pixel operation moves pixels.

        Args:
            arguments: 11×K: for each of K images, the integers that the method `arguments` gave.

        Returns:
            K×3×3 matrices from output points to source points, or None if no pixel moves.
        """
        return None

    @classmethod
    def erased(cls, arguments: np.ndarray) -> np.ndarray | None:
        """Return the boxes that this pixel operation hides, if it hides any.

        Args:
            arguments: 11×K: for each of K images, the integers that the method `arguments` gave.

        Returns:
            K×4 boxes as left, top, right and bottom, or None if no pixel is hidden.
        """
        return None

    def for_targets(self) -> Self:
        """Return the variant of this operation for images whose masks, boxes or keypoints must follow them.

        That is the operation itself, unless a subclass moves pixels in a way that they cannot follow.
        """
        return self

    def nested_opcodes(self) -> set[int]:
        """Return the opcodes (integer ids) of other pixel operations that this one runs; by default, none."""
        return set()


class Arguments(NamedTuple):
    """What a reference is told about its K images."""

    values: Tensor  # 11×K×1×1×1 int64, on their device
    as_numpy: np.ndarray  # the same, as 11×K
    tables: np.ndarray  # all of the program's tables, end to end
    table_starts: np.ndarray  # K: where each image's table starts in those

    def from_tables(self, start: Integers, length: int) -> np.ndarray:
        """Return `table[start : start + length]` of each of the K images' own table, as K×length.

        A table is a pixel operation's extra data, such as tone curves. `tables` holds them all end to end,
        and `table_starts` says where each image's begins. `start` is one offset, or one for each image.
        """
        starts = self.table_starts + start
        return self.tables[starts[:, None] + np.arange(length)]


def pixel_grid(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the coordinates of the pixels, shaped to broadcast over the images.

    Args:
        images: K×C×H×W.

    Returns:
        The column numbers, of shape W, and the row numbers, of shape H×1, on the images' device.
    """
    import torch

    height, width = images.shape[2:]
    columns = torch.arange(width, device=images.device)
    rows = torch.arange(height, device=images.device)
    return columns, rows[:, None]


def as_channels(values: Tensor) -> Tensor:
    """Turn K images' red, green and blue values, 3×K×1×1×1, into K×3×1×1 int32, to broadcast on images."""
    return values.squeeze(2).transpose(0, 1).int()


def shift_right(values: Tensor, bits: int, *, to_nearest: bool = True) -> Tensor:
    """Divide by 2 ** `bits`. Integers are rounded to the nearest, or else down; floats are not rounded."""
    if values.is_floating_point():
        return values / (1 << bits)
    if to_nearest:
        values = values + (1 << (bits - 1))
    return values >> bits


def clamp_to_range(results: Tensor, images: Tensor) -> Tensor:
    """Clamp `results`, which were computed from the K×C×H×W `images`, to between black and white.

    That is 0..255 for integers. For floats it is 0..1, widened to take in each original image's own values.
    """
    if not images.is_floating_point():
        return results.clamp(0, 255)
    darkest = images.amin((1, 2, 3), keepdim=True)
    lightest = images.amax((1, 2, 3), keepdim=True)
    return results.clamp(darkest.clamp(max=0), lightest.clamp(min=1))
