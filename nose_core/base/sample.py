"""`Sample`: an image with its polygons, such as bounding boxes; and `Size`."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from .errors import NoseError


class Size(NamedTuple):
    """An image's width and height, in pixels."""

    width: int
    height: int

    @classmethod
    def of(cls, image: np.ndarray) -> Self:
        """Return the size of an H×W or H×W×C array."""
        return cls(image.shape[1], image.shape[0])

    def column(self) -> np.ndarray:
        """Return [[width], [height]], which broadcasts against 2×N points whose rows are the xs and the ys.

        If `width` and `height` are arrays of N sizes, the result is 2×N. It must not be changed.
        """
        if type(self.width) is int:
            return _column(self.width, self.height)
        return np.array((self.width, self.height), np.int64).reshape(2, -1)


@lru_cache(maxsize=256)
def _column(width: int, height: int) -> np.ndarray:
    """Return [[width], [height]], as an array that all callers share."""
    return np.array([[width], [height]], np.int64)


@dataclass(frozen=True)
class Sample:
    """An image with its polygons. Make one with `Sample.of`.

    Ops never drop, reorder or clamp polygons, so whatever is kept beside them stays aligned.
    Coordinates are continuous: pixel (0, 0) covers the square from (0, 0) to (1, 1).

    Attributes:
        image: An H×W×3 uint8 RGB array.
        polygons: N×P×2 float64 corners, as (x, y).
        ignore: N flags for the don't-care polygons, which are neither a positive nor a negative.

    Examples:
        >>> sample = Sample.of(np.zeros((40, 80, 3), np.uint8), [[(5, 5), (60, 5), (60, 20), (5, 20)]])
        >>> sample.polygons.shape, sample.ignore.tolist()
        ((1, 4, 2), [False])
    """

    image: np.ndarray
    polygons: np.ndarray
    ignore: np.ndarray

    @classmethod
    def of(
        cls, image: np.ndarray, polygons: ArrayLike | None = None, ignore: ArrayLike | None = None
    ) -> Self:
        """Check and convert an image and its labels.

        Args:
            image: An H×W×3 uint8 RGB array.
            polygons: N×P×2 corners. By default, none.
            ignore: A flag for each polygon that does not count. By default, all count.

        Returns:
            The sample, with its own copy of the polygons and the flags.

        Raises:
            NoseError: If any of them has another shape or type.
        """
        if not is_rgb(image):
            raise NoseError(f"the image must be an H×W×3 uint8 RGB NumPy array, not {describe(image)}")
        corners = _checked_polygons(polygons)
        flags = np.zeros(len(corners), bool) if ignore is None else np.array(ignore, bool)
        if flags.shape != (len(corners),):
            raise NoseError(f"ignore must hold one flag for each of the {len(corners)} polygons")
        return cls(np.ascontiguousarray(image), corners, flags)

    @property
    def size(self) -> Size:
        """The image's width and height."""
        return Size.of(self.image)

    def copy(self) -> "Sample":
        """Return a sample that shares no array with this one."""
        return Sample(self.image.copy(), self.polygons.copy(), self.ignore.copy())


class Shaped(Protocol):
    """An array or a tensor."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""


def size_of(images: Shaped) -> Size:
    """Return the size of an array or a tensor whose last axes are H×W."""
    shape = images.shape
    return Size(shape[-1], shape[-2])


def is_rgb(image: object) -> bool:
    """Return whether this is an H×W×3 uint8 array that is not empty."""
    if not isinstance(image, np.ndarray):
        return False
    return image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size > 0


def describe(value: object) -> str:
    """Return a value's type, with its shape and its dtype if it has those, for a message."""
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"{type(value).__name__} of shape {tuple(value.shape)} and type {value.dtype}"
    return type(value).__name__


def _checked_polygons(polygons: ArrayLike | None) -> np.ndarray:
    """Return the polygons as a new N×P×2 float64 array, empty for None. Refuse other shapes, or NaN."""
    error = NoseError("polygons must be N×P×2: N polygons, each of the same P ≥ 3 finite (x, y) points")
    try:
        points = np.array([] if polygons is None else polygons, np.float64, order="C")
    except (TypeError, ValueError):
        raise error from None
    if points.shape == (0,):
        return np.zeros((0, 4, 2))
    if points.shape[2:] != (2,) or points.shape[1] < 3 or not np.isfinite(points).all():
        raise error
    return points
