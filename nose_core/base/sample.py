"""`Sample`: an image with its polygons, such as bounding boxes; and `Size`."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from .errors import NoseError


class Size(NamedTuple):
    width: int
    height: int

    @classmethod
    def of(cls, image: np.ndarray) -> Self:
        return cls(image.shape[1], image.shape[0])

    def column(self) -> np.ndarray:
        """2×1, to go with the xs and ys of many points; or 2×N, if it holds N images' widths and heights."""
        return np.array(self, np.int64).reshape(2, -1)


@dataclass(frozen=True)
class Sample:
    """Ops never drop, reorder or clamp polygons, so whatever is kept beside them stays aligned.

    Coordinates are continuous: pixel (0, 0) covers the square from (0, 0) to (1, 1).
    """

    image: np.ndarray  # H×W×3 uint8 RGB
    polygons: np.ndarray  # N×P×2 float64, as (x, y)
    ignore: np.ndarray  # N bool: don't-care polygons, which are neither a positive nor a negative

    @classmethod
    def of(cls, image: Any, polygons: Any = None, ignore: Any = None) -> Self:
        """Check and convert what a user passed."""
        if not is_rgb(image):
            raise NoseError(f"the image must be an H×W×3 uint8 RGB NumPy array, not {describe(image)}")
        polygons = _checked_polygons(polygons)
        ignore = np.zeros(len(polygons), bool) if ignore is None else np.array(ignore, bool)
        if ignore.shape != (len(polygons),):
            raise NoseError(f"ignore must hold one flag for each of the {len(polygons)} polygons")
        return cls(np.ascontiguousarray(image), polygons, ignore)

    @property
    def size(self) -> Size:
        return Size.of(self.image)

    def copy(self) -> "Sample":
        return Sample(self.image.copy(), self.polygons.copy(), self.ignore.copy())


def size_of(images: Any) -> Size:
    """Of an array or a tensor whose last axes are H×W."""
    return Size(images.shape[-1], images.shape[-2])


def is_rgb(image: Any) -> bool:
    is_bytes = isinstance(image, np.ndarray) and image.dtype == np.uint8
    return is_bytes and image.shape[2:] == (3,) and image.size > 0


def describe(value: Any) -> str:
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"{type(value).__name__} of shape {tuple(value.shape)} and type {value.dtype}"
    return type(value).__name__


def _checked_polygons(polygons: Any) -> np.ndarray:
    wrong = NoseError("polygons must be N×P×2: N polygons, each of the same P ≥ 3 finite (x, y) points")
    try:
        points = np.array([] if polygons is None else polygons, np.float64, order="C")
    except (TypeError, ValueError):
        raise wrong from None
    if points.shape == (0,):
        return np.zeros((0, 4, 2))
    if points.shape[2:] != (2,) or points.shape[1] < 3 or not np.isfinite(points).all():
        raise wrong
    return points
