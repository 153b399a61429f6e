"""Primitives that move pixels. What they uncover is black."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..base.compiled import compiled
from ..base.sample import Size
from .primitive import HALF, ONE, Arguments, Integers, Primitive, Resample, Tensor, pixel_grid, shift_right

Matrix = np.ndarray  # 3×3, or N×3×3, from output points to source points
ALIASES_BELOW = 0.6  # the scale at which bilinear sampling starts to skip pixels
BILINEAR_SHIFT = 128 - HALF  # from pixel corners to centres, and rounding the weights to 256ths
_PERSPECTIVE_ONE = 1 << 30  # the finer fixed point of a perspective's entries
NEAREST_DEPTH = _PERSPECTIVE_ONE // 16  # the least that a perspective divides by
STRETCH = 8  # pixels from one that a perspective places exactly to the next
_AFFINE_LIMITS = np.array([2e3, 2e3, 1e8])  # on a warp's steps and its start, so that it cannot overflow


def matrix(a: float, b: float, c: float, d: float, e: float, f: float) -> Matrix:  # noqa: PLR0917
    """Return the matrix by which the output point (x, y) reads the source at (ax + by + c, dx + ey + f)."""
    return np.array([[a, b, c], [d, e, f], [0, 0, 1]], np.float64)


# Between a pixel's index and the continuous coordinates of its centre.
_TO_CENTRES = matrix(1, 0, 0.5, 0, 1, 0.5)
_FROM_CENTRES = matrix(1, 0, -0.5, 0, 1, -0.5)


@dataclass(frozen=True)
class Affine(Primitive):
    """A warp by a `matrix`, or N of them, which maps each output point to the source point that it shows."""

    source: Matrix

    floats = "any"

    def arguments(self, size: Size, resample: Resample) -> tuple[Integers, ...]:
        """Return the warp as integers: the matrix's entries a to f in 65,536ths, and whether to interpolate.

        The output pixel (column, row) reads the source at (a × column + b × row + c, d × column + e × row +
        f). Fixed point, as in Pillow, settles which pixel is read at a point between two.
        """
        entries = self.source[..., :2, :].copy()
        entries[..., 2] += 0.5 * entries[..., 0] + 0.5 * entries[..., 1]  # Sample at pixel centres.
        entries = entries.clip(-_AFFINE_LIMITS, _AFFINE_LIMITS)
        fixed_point = np.floor(entries * ONE + 0.5).astype(np.int64)
        # A warp that reads only the centres of pixels, as a flip does, has nothing to interpolate.
        fractions = (fixed_point - (0, 0, HALF)) % ONE
        bilinear = fractions.any(axis=(-2, -1)) & (resample == "bilinear")
        fixed_point[..., 2] += np.where(bilinear, BILINEAR_SHIFT, 0)[..., None]
        a, b, c, d, e, f = fixed_point.reshape(*bilinear.shape, 6).T
        return a, b, c, d, e, f, bilinear

    @classmethod
    def sources(cls, arguments: np.ndarray) -> np.ndarray:
        """Return K×3×3 float matrices from output points to source points, from their integer form.

        `arguments` has a column for each image: the top two rows of its matrix in 65,536ths, and then whether
        to interpolate. Those take pixel indices, whereas the results take continuous coordinates.
        """
        return _affine_sources(arguments)

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        """Warp each of K×C×H×W images by its own affine matrix, with black where it reads outside the image.

        Each image's arguments are the entries a to f of the matrix from output pixels to source points, in
        65,536ths, and then 1 for bilinear interpolation or 0 for the nearest pixel.
        """
        a, b, c, d, e, f, bilinear = arguments.values[:7]
        columns, rows = pixel_grid(images)
        x = a * columns + (b * rows + c)
        y = d * columns + (e * rows + f)
        any_bilinear = arguments.as_numpy[6].any()
        return _sample(images, x, y, bilinear if any_bilinear else None)


@compiled
def _affine_sources(arguments: np.ndarray) -> np.ndarray:
    """Turn affine warps' 11×K integer arguments into K×3×3 matrices, as `Affine.sources` describes."""
    sources = np.zeros((arguments.shape[1], 3, 3))
    for image in range(len(sources)):
        bilinear = arguments[6, image]  # 0 or 1
        for axis in range(2):
            per_column, per_row, start = arguments[3 * axis : 3 * axis + 3, image]
            at_first_centre = start - BILINEAR_SHIFT * bilinear
            sources[image, axis, 0] = per_column / ONE
            sources[image, axis, 1] = per_row / ONE
            sources[image, axis, 2] = (at_first_centre - per_column / 2 - per_row / 2) / ONE
        sources[image, 2, 2] = 1
    return sources


@dataclass(frozen=True)
class Perspective(Primitive):
    """A warp by 3×3 or N×3×3 matrices from output points to source points, with a horizon far from the image.

    Dividing is slow, so only every eighth pixel of a row is placed exactly, and the others evenly between.
    """

    source: Matrix

    floats = "any"

    def arguments(self, size: Size, resample: Resample) -> tuple[Integers, ...]:
        """Return the warp as integers: its matrix's nine entries, row by row, and whether to interpolate.

        The entries are in fixed point, and map an output pixel's column and row to its source point.
        """
        fixed_point = ((self.source @ _TO_CENTRES) * _PERSPECTIVE_ONE).round().astype(np.int64)
        return *fixed_point.reshape(-1, 9).T, resample == "bilinear"

    @classmethod
    def sources(cls, arguments: np.ndarray) -> np.ndarray:
        """Return K×3×3 float matrices from output points to source points, from their integer form.

        `arguments` has a column for each image, which starts with its matrix's nine entries in fixed point.
        Those take pixel indices, whereas the results take continuous coordinates.
        """
        fixed_point = arguments[:9].T.reshape(-1, 3, 3)
        return (fixed_point / _PERSPECTIVE_ONE) @ _FROM_CENTRES

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        """Warp each of K×C×H×W images by its own homography, with black where it reads outside the image.

        Each image's arguments are the nine fixed-point entries of the matrix from output pixels to source
        points, and then 1 for bilinear interpolation or 0 for the nearest pixel. Dividing is slow, so only
        every eighth (`STRETCH`) pixel of a row is projected exactly, and the others are spaced evenly
        between.
        """
        per_column, per_row, offset = arguments.values[:9].unflatten(0, (3, 3)).unbind(1)
        bilinear = arguments.values[9]  # 0 or 1
        columns, rows = pixel_grid(images)

        def exact_points(at_columns: Tensor) -> Tensor:
            """Project these output columns of every row by each image's homography, into the source image.

            Returns:
                The source x and y in 65,536ths of a pixel, stacked along the first axis.
            """
            homogeneous = per_column * at_columns + (per_row * rows + offset)
            depth = homogeneous[2].clamp(min=NEAREST_DEPTH)
            return (homogeneous[:2] * ONE).div(depth, rounding_mode="trunc")

        steps = columns & (STRETCH - 1)
        stretch_starts = columns - steps
        first = exact_points(stretch_starts)
        last = exact_points(stretch_starts + STRETCH)
        step = (last - first) >> 3  # divided by `STRETCH`
        x, y = first + step * steps + BILINEAR_SHIFT * bilinear
        return _sample(images, x, y, bilinear)


def _sample(images: Tensor, x: Tensor, y: Tensor, bilinear: Tensor | None) -> Tensor:
    """Read each image at its own K×1×H×W points (x, y), in 65,536ths of a pixel, with black outside it.

    `bilinear` is 1 for each image to interpolate and 0 for the others, or None if no image is interpolated.
    """
    from torch.nn.functional import pad

    _, channels, height, width = images.shape
    padded = pad(images, (1, 1, 1, 1)).flatten(2)  # Every point outside the image reads this black frame.

    def read(dx: int, dy: int) -> Tensor:
        """Return the pixels `dx` to the right of and `dy` below those that the points (x, y) fall in.

        The points are in 65,536ths, so `>> 16` gives the whole pixel. Adding 1 skips the black border of
        `padded`, which holds the flattened images.
        """
        rows = ((y >> 16) + (dy + 1)).clamp(0, height + 1)
        columns = ((x >> 16) + (dx + 1)).clamp(0, width + 1)
        indices = rows * (width + 2) + columns
        return padded.gather(2, indices.flatten(2).expand(-1, channels, -1)).view(images.shape)

    if bilinear is None:
        return read(0, 0)

    def lerp(first: Tensor, second: Tensor, coordinate: Tensor) -> Tensor:
        """Interpolate between neighbouring pixels by the fractional part of a coordinate in 65,536ths.

        An image whose flag in `bilinear` is 0 gets `first` unchanged.
        """
        weight = (coordinate >> 8) & (255 * bilinear)  # the fraction in 256ths, or 0 for the nearest pixel
        return first + shift_right((second - first) * weight.int(), 8)

    upper = lerp(read(0, 0), read(1, 0), x)
    lower = lerp(read(0, 1), read(1, 1), x)
    return lerp(upper, lower, y)


# Where each part of a crop's arguments starts. Each part but the last is an x and then a y.
_WINDOW_CORNER = 0  # of the part of the window that lies within the image
_WINDOW_SIZE = 2
_BOX_CORNER = 4  # of the box that this part fills in the result
_BOX_SIZE = 6
_OUTPUT_SIZE = 8
_ANTIALIAS = 10


@dataclass(frozen=True)
class Crop(Primitive):
    """A window of whole pixels, which may reach outside the image, resized to `size`."""

    left: Integers
    top: Integers
    width: Integers
    height: Integers
    size: Size

    floats = "any"

    @classmethod
    def of(cls, windows: np.ndarray, size: Size) -> Self:
        """Return the crops to 4×N windows (lefts, tops, widths and heights), each resized to `size`."""
        return cls(windows[0], windows[1], windows[2], windows[3], size)

    @classmethod
    def central(cls, source: Size, size: Size, share: float = 1) -> Self:
        """Return a crop of the centre of an image of size `source`, resized to `size`.

        Its window is the largest with the aspect ratio of `size`, with each side then multiplied by `share`.
        """
        scale = share * min(source.width / size.width, source.height / size.height)
        width = max(1, round(scale * size.width))
        height = max(1, round(scale * size.height))
        left = (source.width - width) // 2
        top = (source.height - height) // 2
        return cls(left, top, width, height, size)

    def arguments(self, size: Size, resample: Resample) -> np.ndarray:
        """Return the crop as 11 integers for each of N images of this size, as 11×N.

        They are the left, top, width and height of the part of the crop's window that lies within the image;
        the same for the box that this part fills in the result; the result's width and height; and whether to
        antialias.
        """
        windows = np.array([self.left, self.top, self.width, self.height], np.int64).reshape(4, -1)
        return _place_windows(windows, size.column(), self.size.column())

    def filled_size(self, size: Size) -> Size:
        """Return the size of the box that an input image of `size` fills in the cropped and resized result.

        The box is smaller than the result where the crop's window reaches outside the image.
        """
        width, height = self.arguments(size, "bilinear")[_BOX_SIZE : _BOX_SIZE + 2, 0].tolist()
        return Size(width, height)

    def output_size(self, size: Size) -> Size:
        """Return the size that the crop resizes to, whatever the `size` of its input."""
        return self.size

    @classmethod
    def sources(cls, arguments: np.ndarray) -> np.ndarray:
        """Return the K×3×3 matrices from points of the cropped and resized results to source points.

        `arguments` has a column for each image. It starts with four (x, y) pairs: the corner and size of the
        window in the source, and the corner and size of the box that this window fills in the result.
        """
        return _crop_sources(arguments)

    @classmethod
    def reference(cls, images: Tensor, arguments: Arguments) -> Tensor:
        """Crop each of K×C×H×W images to the window that its arguments give, and resize it."""
        resized_vertically = _resize_along(images, arguments, axis=1)
        return _resize_along(resized_vertically, arguments, axis=0)


@compiled
def _crop_sources(arguments: np.ndarray) -> np.ndarray:
    """Turn crops' 11×K integer arguments into K×3×3 matrices, as `Crop.sources` describes."""
    sources = np.zeros((arguments.shape[1], 3, 3))
    for image in range(len(sources)):
        for axis in range(2):
            scale = arguments[_WINDOW_SIZE + axis, image] / arguments[_BOX_SIZE + axis, image]
            box_corner = arguments[_BOX_CORNER + axis, image]
            sources[image, axis, axis] = scale
            sources[image, axis, 2] = arguments[_WINDOW_CORNER + axis, image] - box_corner * scale
        sources[image, 2, 2] = 1
    return sources


@compiled
def _place_windows(windows: np.ndarray, image_sizes: np.ndarray, output_size: np.ndarray) -> np.ndarray:
    """Clip each of N crop windows to its image, and find the box that the clipped part fills in the result.

    Args:
        windows: 4×N lefts, tops, widths and heights, which may reach outside the images.
        image_sizes: The images' width and height: 2×1 for all images, or 2×N.
        output_size: The 2×1 width and height that each whole window is resized to.

    Returns:
        11×N: the left, top, width and height of the clipped window; the same for its box; the result's width
        and height; and whether it shrinks enough to need antialiasing.
    """
    count = windows.shape[1]
    arguments = np.empty((_ANTIALIAS + 1, count), np.int64)
    for row in range(count):
        for axis in range(2):
            corner = windows[axis, row]
            window_side = windows[2 + axis, row]
            image_side = image_sizes[axis, row % image_sizes.shape[1]]
            output_side = output_size[axis, 0]
            # At least one pixel is kept, in the image and in the result.
            start = min(max(corner, 0), image_side - 1)
            end = min(max(corner + window_side, start + 1), image_side)
            box_start = min(max((start - corner) * output_side // window_side, 0), output_side - 1)
            box_side = min(max(round((end - start) * output_side / window_side), 1), output_side - box_start)
            arguments[_WINDOW_CORNER + axis, row] = start
            arguments[_WINDOW_SIZE + axis, row] = end - start
            arguments[_BOX_CORNER + axis, row] = box_start
            arguments[_BOX_SIZE + axis, row] = box_side
            arguments[_OUTPUT_SIZE + axis, row] = output_side
        arguments[_ANTIALIAS, row] = arguments[_BOX_SIZE, row] < ALIASES_BELOW * arguments[_WINDOW_SIZE, row]
    return arguments


def _resize_along(images: Tensor, arguments: Arguments, axis: int) -> Tensor:
    """Crop and resize K×C×H×W images along x (axis 0) or y (axis 1).

    By its `arguments`, the `side` old pixels of each image from `corner` on become `new_side` new pixels from
    `offset` on. The rest of the result is black.

    Each new pixel is the mean of a box about its centre. The box is one old pixel long, which gives bilinear
    sampling, or one new pixel long when antialiasing. Each old pixel in it, or tap, is weighted by the 256ths
    of the box that it covers. To keep lengths whole, an old pixel is 2 × `new_side` units long, and so a new
    pixel is 2 × `side`.
    """
    import torch

    corner = arguments.values[_WINDOW_CORNER + axis]
    side = arguments.values[_WINDOW_SIZE + axis]
    offset = arguments.values[_BOX_CORNER + axis]
    new_side = arguments.values[_BOX_SIZE + axis]
    antialias = arguments.values[_ANTIALIAS]  # 0 or 1

    dim = 3 - axis
    shape = list(images.shape)
    shape[dim] = arguments.as_numpy[_OUTPUT_SIZE + axis, 0]
    positions = torch.arange(shape[dim], device=images.device)
    if axis == 1:
        positions = positions[:, None]
    new_pixels = positions - offset
    inside = (new_pixels >= 0) & (new_pixels < new_side)

    radius = torch.maximum(side * antialias, new_side)
    box_start = (2 * new_pixels + 1) * side - radius
    first_tap = box_start // (2 * new_side)
    total = images.new_zeros(shape)
    weight_so_far = torch.zeros_like(box_start)
    for tap in range(_count_taps(arguments, axis)):
        covered = torch.minimum((first_tap + (tap + 1)) * 2 * new_side - box_start, 2 * radius)
        cumulative_weight = (256 * covered + radius) // (2 * radius)
        weight = ((cumulative_weight - weight_so_far) * inside).int()
        old_pixels = corner + torch.minimum((first_tap + tap).clamp(min=0), side - 1)
        total += images.gather(dim, old_pixels.expand(shape)) * weight
        weight_so_far = cumulative_weight
    return shift_right(total, 8)


def _count_taps(arguments: Arguments, axis: int) -> int:
    """Return the most old pixels that any new pixel averages, when a batch's crops are resized along an axis.

    `arguments` holds each image's crop. `axis` is 0 for x and 1 for y.
    """
    sides = arguments.as_numpy[_WINDOW_SIZE + axis]
    new_sides = arguments.as_numpy[_BOX_SIZE + axis]
    box_lengths = np.where(arguments.as_numpy[_ANTIALIAS], sides / new_sides, 1).clip(min=1)  # in old pixels
    # A box may straddle one more pixel than it is long, unless nothing is resized.
    taps = np.where(sides == new_sides, 1, np.ceil(box_lengths) + 1)
    return int(taps.max())
