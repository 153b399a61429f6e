"""Primitives that move pixels. What they uncover is black."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..base.compiled import compiled
from ..base.polygons import project
from ..base.sample import Size
from .primitive import ONE, Arguments, Integers, Primitive, Resample, Tensor, pixel_grid, shifted

Matrix = np.ndarray
ALIASES_BELOW = 0.6  # the scale at which bilinear sampling starts to skip pixels
BILINEAR_SHIFT = 128 - ONE // 2  # from pixel corners to centres, and rounding the weights to 256ths
FINE = 1 << 30  # the fixed point of a perspective's entries
NEAREST_DEPTH = FINE // 16
_FARTHEST = np.array([2e3, 2e3, 1e8])  # that a warp may step or start, so that it cannot overflow


def matrix(a: float, b: float, c: float, d: float, e: float, f: float) -> Matrix:
    """The output point (x, y) reads the source at (ax + by + c, dx + ey + f)."""
    return np.array([[a, b, c], [d, e, f], [0, 0, 1]], np.float64)


_TO_CENTRES, _FROM_CENTRES = matrix(1, 0, 0.5, 0, 1, 0.5), matrix(1, 0, -0.5, 0, 1, -0.5)


@dataclass(frozen=True)
class Affine(Primitive):
    """Warp by a `matrix`, or by N of them, which maps each output point to the source point that it shows."""

    source: Matrix

    floats = "any"

    def arguments(self, size: Size, resample: Resample) -> tuple[Integers, ...]:
        """a to f, and whether to interpolate. Fixed point, as in Pillow, settles reads between two pixels."""
        fixed = self.source[..., :2, :].copy()
        fixed[..., 2] += 0.5 * fixed[..., 0] + 0.5 * fixed[..., 1]  # sample at pixel centres
        fixed = np.floor(fixed.clip(-_FARTHEST, _FARTHEST) * ONE + 0.5).astype(np.int64)
        between_pixels = ((fixed - (0, 0, ONE // 2)) % ONE).any(axis=(-2, -1))
        bilinear = between_pixels & (resample == "bilinear")
        fixed[..., 2] += BILINEAR_SHIFT * bilinear[..., None]
        return *fixed.reshape(*bilinear.shape, 6).T, bilinear

    @classmethod
    def sources(cls, arguments: np.ndarray) -> np.ndarray:
        fixed = np.zeros((arguments.shape[1], 3, 3))
        fixed[:, :2], fixed[:, 2, 2] = arguments[:6].T.reshape(-1, 2, 3), ONE
        fixed[:, :2, 2] -= BILINEAR_SHIFT * arguments[6, :, None]
        return fixed / ONE @ _FROM_CENTRES

    def map_points(self, points: np.ndarray, size: Size) -> np.ndarray:
        """By the matrix itself, of which the arguments are a rounding."""
        return project(np.linalg.inv(self.source.reshape(3, 3)), points)

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        (columns, rows), (a, b, c, d, e, f, bilinear) = pixel_grid(images), arguments.values[:7]
        x, y = a * columns + (b * rows + c), d * columns + (e * rows + f)
        return _sample(images, x, y, bilinear if arguments.as_numpy[6].any() else None)


@dataclass(frozen=True)
class Perspective(Primitive):
    """Warp by 3×3 or N×3×3 matrices from output points to source points, whose horizon is far from the image.

    Dividing is slow, so only every eighth pixel of a row is placed exactly, and the others evenly between.
    """

    source: Matrix

    floats = "any"

    def arguments(self, size: Size, resample: Resample) -> tuple[Integers, ...]:
        """The nine entries, and whether to interpolate."""
        fixed = (self.source @ _TO_CENTRES * FINE).round().astype(np.int64)
        return *fixed.reshape(-1, 9).T, resample == "bilinear"

    @classmethod
    def sources(cls, arguments: np.ndarray) -> np.ndarray:
        return arguments[:9].T.reshape(-1, 3, 3) / FINE @ _FROM_CENTRES

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        (columns, rows), bilinear = pixel_grid(images), arguments.values[9]
        across, down, start = arguments.values[:9].unflatten(0, (3, 3)).unbind(1)

        def exactly(columns: Tensor) -> Tensor:
            point = across * columns + (down * rows + start)
            return (point[:2] * ONE).div(point[2].clamp(min=NEAREST_DEPTH), rounding_mode="trunc")

        first, last = exactly(columns & ~7), exactly((columns & ~7) + 8)
        x, y = first + (last - first >> 3) * (columns & 7) + BILINEAR_SHIFT * bilinear
        return _sample(images, x, y, bilinear)


def _sample(images: Tensor, x: Tensor, y: Tensor, bilinear: Tensor | None) -> Tensor:
    """Each image at its own K×1×H×W points, in 65,536ths."""
    from torch.nn.functional import pad

    _, channels, height, width = images.shape
    framed = pad(images, (1, 1, 1, 1)).flatten(2)  # in black, which all outside reads

    def read(right: int, down: int) -> Tensor:
        places = ((y >> 16) + (down + 1)).clamp(0, height + 1) * (width + 2)
        places += ((x >> 16) + (right + 1)).clamp(0, width + 1)
        return framed.gather(2, places.flatten(2).expand(-1, channels, -1)).view(images.shape)

    if bilinear is None:
        return read(0, 0)

    def between(first: Tensor, second: Tensor, position: Tensor) -> Tensor:
        return first + shifted((second - first) * (position >> 8 & 255 * bilinear).int(), 8)

    return between(between(read(0, 0), read(1, 0), x), between(read(0, 1), read(1, 1), x), y)


@dataclass(frozen=True)
class Crop(Primitive):
    """Resize a window of whole pixels, which may leave the image, to `size`."""

    left: Integers
    top: Integers
    width: Integers
    height: Integers
    size: Size

    floats = "any"

    @classmethod
    def central(cls, source: Size, size: Size, share: float = 1) -> Self:
        """The largest central window with the shape of `size`, less all but `share` of each side."""
        scale = share * min(source.width / size.width, source.height / size.height)
        width, height = (max(1, round(scale * side)) for side in size)
        return cls((source.width - width) // 2, (source.height - height) // 2, width, height, size)

    def arguments(self, size: Size, resample: Resample) -> np.ndarray:
        """The box of the image that the window covers, and that box's place in the result (each as left, top,
        width and height); the result's width and height; and whether to antialias."""
        windows = np.array([self.left, self.top, self.width, self.height], np.int64).reshape(4, -1)
        return _place_windows(windows, size.column(), self.size.column())

    def output_size(self, size: Size) -> Size:
        return self.size

    @classmethod
    def sources(cls, arguments: np.ndarray) -> np.ndarray:
        corner, extent, new_corner, new_extent = arguments[:8].reshape(4, 2, arguments.shape[1])
        scale, sources = extent / new_extent, np.zeros((arguments.shape[1], 3, 3))
        sources[:, 0, 0], sources[:, 1, 1], sources[:, 2, 2] = scale[0], scale[1], 1
        sources[:, :2, 2] = (corner - new_corner * scale).T
        return sources

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        return _resize_along(_resize_along(images, arguments, axis=1), arguments, axis=0)


@compiled
def _place_windows(windows: np.ndarray, sides: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    placed = np.empty((11, windows.shape[1]), np.int64)
    for row in range(windows.shape[1]):
        for axis in range(2):
            corner, window, output = windows[axis, row], windows[2 + axis, row], outputs[axis, 0]
            side = sides[axis, row % sides.shape[1]]
            start = min(max(corner, 0), side - 1)
            extent = min(max(corner + window, start + 1), side) - start
            offset = min(max((start - corner) * output // window, 0), output - 1)
            placed[axis, row], placed[2 + axis, row], placed[4 + axis, row] = start, extent, offset
            placed[6 + axis, row] = min(max(round(extent * output / window), 1), output - offset)
            placed[8 + axis, row] = output
        placed[10, row] = placed[6, row] < ALIASES_BELOW * placed[2, row]
    return placed


def _resize_along(images: Tensor, arguments: Arguments, axis: int) -> Tensor:
    """Along x (axis 0) or y. Each new pixel is the mean of a box about it, with weights in 256ths.

    A box one old pixel wide gives bilinear sampling. Lengths count 2 × `new_side` to an old pixel.
    """
    import torch

    corner, side, offset, new_side = arguments.values[axis:8:2]
    _, sides, _, new_sides, outputs = arguments.as_numpy[axis:10:2]
    places = torch.arange(outputs[0], device=images.device).view(-1, *[1] * axis) - offset
    inside, reach = (places >= 0) & (places < new_side), torch.maximum(side * arguments.values[10], new_side)
    start = (2 * places + 1) * side - reach
    first, shape = start // (2 * new_side), [*images.shape]
    shape[3 - axis] = outputs[0]
    taps = (sides != new_sides) + np.ceil(np.maximum(sides * arguments.as_numpy[10] / new_sides, 1))
    total, before = images.new_zeros(shape), torch.zeros_like(start)
    for tap in range(int(taps.max())):
        covered = torch.minimum((first + (tap + 1)) * 2 * new_side - start, 2 * reach)
        share = (256 * covered + reach) // (2 * reach)
        old = corner + torch.minimum((first + tap).clamp(min=0), side - 1)
        total += images.gather(3 - axis, old.expand(shape)) * ((share - before) * inside).int()
        before = share
    return shifted(total, 8)
