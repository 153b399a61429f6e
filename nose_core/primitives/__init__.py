"""What the built-in ops reduce to. A back end implements these, not each op."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..base.sample import Size

if TYPE_CHECKING:
    from ..ops.table import Menu

Whole = Any  # a whole number, or an array with one for each image
Matrix = np.ndarray
PointMap = Callable[[np.ndarray], np.ndarray]
Resample = Literal["nearest", "bilinear"]
ALIASES_BELOW = 0.6  # the scale at which bilinear sampling starts to skip pixels


def matrix(a: float, b: float, c: float, d: float, e: float, f: float) -> Matrix:
    """The output point (x, y) reads the source at (ax + by + c, dx + ey + f)."""
    return np.array([[a, b, c], [d, e, f], [0, 0, 1]], np.float64)


@dataclass(frozen=True)
class Warp:
    """Move pixels and polygons by one map, from each output point to the source point that it shows."""

    source: Matrix | PointMap  # 3×3, or a function of N×2 points


@dataclass(frozen=True)
class Crop:
    """Scale a window of whole pixels to `size`. It is black where it leaves the image."""

    left: Whole
    top: Whole
    width: Whole
    height: Whole
    size: Size

    @classmethod
    def central(cls, source: Size, size: Size, share: float = 1) -> "Crop":
        """The largest central window with the shape of `size`, less all but `share` of each side."""
        scale = share * min(source.width / size.width, source.height / size.height)
        width, height = (max(1, round(scale * side)) for side in size)
        return cls((source.width - width) // 2, (source.height - height) // 2, width, height, size)


@dataclass(frozen=True)
class Tone:
    """Invert the values from a threshold up, drop their lowest bits, and add a tint to each channel."""

    invert_from: int = 256
    dropped_bits: int = 0
    tint: tuple[Whole, Whole, Whole] = (0, 0, 0)


@dataclass(frozen=True)
class Spread:
    """Spread each channel's values from black to white: in proportion, or else to flatten its histogram."""

    flatten: bool


@dataclass(frozen=True)
class Blend:
    """Move away from a degenerate image: factor 0 gives that image, and 1 the original."""

    degenerate: Literal["black", "mean", "grey", "smooth"]
    factor: float


@dataclass(frozen=True)
class Erase:
    """Fill a box of whole pixels, which lies within the image; `right` and `bottom` are exclusive."""

    left: Whole
    top: Whole
    right: Whole
    bottom: Whole
    colour: tuple[int, int, int]


@dataclass(frozen=True)
class Chains:
    """The weighted mean of an image and three copies of it, each put through up to three steps."""

    menu: "Menu"  # of fixed ops
    picks: np.ndarray  # N×3×3, for each copy; 0 is no step
    weights: np.ndarray  # N×4, the image's own first


Primitive = Warp | Crop | Tone | Spread | Blend | Erase | Chains
