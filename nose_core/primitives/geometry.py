"""Primitives that move pixels. What they uncover is black."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..base.compiled import compiled
from ..base.sample import Size
from .primitive import ONE, Arguments, Integers, Primitive, Resample, Tensor, pixel_grid

Matrix = np.ndarray
ALIASES_BELOW = 0.6  # the scale at which bilinear sampling starts to skip pixels
_FARTHEST = np.array([2e3, 2e3, 1e8])  # that a warp may step or start, so that it cannot overflow


def matrix(a: float, b: float, c: float, d: float, e: float, f: float) -> Matrix:
    """The output point (x, y) reads the source at (ax + by + c, dx + ey + f)."""
    return np.array([[a, b, c], [d, e, f], [0, 0, 1]], np.float64)


@dataclass(frozen=True)
class Affine(Primitive):
    """Warp by a `matrix`, which maps each output point to the source point that it shows."""

    source: Matrix

    def arguments(self, size: Size, resample: Resample) -> tuple[int, ...]:
        """a to f, and whether to interpolate. Fixed point, as in Pillow, settles reads between two pixels."""
        fixed = self.source[:2].copy()
        fixed[:, 2] += 0.5 * fixed[:, 0] + 0.5 * fixed[:, 1]  # sample at pixel centres
        fixed = np.floor(fixed.clip(-_FARTHEST, _FARTHEST) * ONE + 0.5).astype(np.int64)
        centred = fixed - (0, 0, ONE // 2)
        if resample == "nearest" or not (centred % ONE).any():
            return *fixed.flat, False
        centred[:, 2] += 128  # weights are rounded to 256ths
        return *centred.flat, True

    def map_points(self, points: np.ndarray, size: Size) -> np.ndarray:
        forward = np.linalg.inv(self.source)[:2]
        return points @ forward[:, :2].T + forward[:, 2]

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        from torch.nn.functional import pad

        (columns, rows), (height, width) = pixel_grid(images), images.shape[2:]
        a, b, c, d, e, f, bilinear = arguments.values[:7]
        x, y = a * columns + (b * rows + c), d * columns + (e * rows + f)
        framed = pad(images, (1, 1, 1, 1)).flatten(2)  # in black, which all outside reads

        def read(right: int, down: int) -> Tensor:
            places = ((y >> 16) + (down + 1)).clamp(0, height + 1) * (width + 2)
            places += ((x >> 16) + (right + 1)).clamp(0, width + 1)
            return framed.gather(2, places.flatten(2).expand(-1, 3, -1)).view_as(images)

        def between(first: Tensor, second: Tensor, position: Tensor) -> Tensor:
            return first + ((second - first) * (position >> 8 & 255 * bilinear).int() + 128 >> 8)

        if not arguments.as_numpy[6].any():
            return read(0, 0)
        return between(between(read(0, 0), read(1, 0), x), between(read(0, 1), read(1, 1), x), y)


@dataclass(frozen=True)
class Crop(Primitive):
    """Resize a window of whole pixels, which may leave the image, to `size`."""

    left: Integers
    top: Integers
    width: Integers
    height: Integers
    size: Size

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

    def map_points(self, points: np.ndarray, size: Size) -> np.ndarray:
        corner, extent, new_corner, new_extent = self.arguments(size, "bilinear")[:8].reshape(4, 2)
        return (points - corner) * (new_extent / extent) + new_corner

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
    total, before = images.new_full(shape, 128), torch.zeros_like(start)
    for tap in range(int(taps.max())):
        covered = torch.minimum((first + (tap + 1)) * 2 * new_side - start, 2 * reach)
        share = (256 * covered + reach) // (2 * reach)
        old = corner + torch.minimum((first + tap).clamp(min=0), side - 1)
        total += images.gather(3 - axis, old.expand(shape)) * ((share - before) * inside).int()
        before = share
    return total >> 8
