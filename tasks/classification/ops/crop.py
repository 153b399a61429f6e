"""The random crops that are usual for CIFAR and ImageNet.

The kernels take sizes as 2×N arrays of widths and heights, or as 2×1 if all the images share one. They
return windows as a 4×N array of lefts, tops, widths and heights.
"""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from nose_core.base.compiled import compiled
from nose_core.base.sample import Size
from nose_core.ops.define import seeded_op
from nose_core.ops.op import BASELINE, Params
from nose_core.plan.windows import PATCH_ZOOM, crop_windows, letterbox, random_corners
from nose_core.primitives.geometry import Crop
from nose_core.recipe.augment_table import Fit
from nose_core.settings import HeightWidth, Settings, Table

from ..recipe import SMALL_IMAGE_SIDE, nominal_side

_ZOOM_ATTEMPTS = 10
_ZOOM_DRAWS = 2 + 2 * _ZOOM_ATTEMPTS  # x and y, and then an area and an aspect ratio for each attempt

_AreaShare = Annotated[float, Field(gt=0, le=1)]


class CropOptions(Settings):
    """The options of `crop`.

    Attributes:
        size: The height and width of the result. Unless given, those of the image.
        fit: How testing brings an image to `size`.
        shift_up_to: The side up to which the crop shifts an image. It zooms into larger ones.
        shift: The largest shift, as a share of each side.
        area: The least and the most of the image that a zoom shows.
        aspect: The most that a zoom stretches one side relative to the other. With the fit "pad", it defaults
            to 1.
    """

    from_recipe = ("size", "fit")
    defaults_by_fit: ClassVar[dict[Fit, Table]] = {"pad": {"aspect": 1}}

    size: HeightWidth | None = None
    fit: Fit | None = None
    shift_up_to: int = Field(default=SMALL_IMAGE_SIDE, ge=0)
    shift: float = Field(default=1 / 8, ge=0, le=0.5)
    area: tuple[_AreaShare, _AreaShare] = (0.35, 1)
    aspect: float = Field(default=4 / 3, ge=1, le=4)

    @property
    def closest_zoom(self) -> float:
        """The largest factor by which a zoom magnifies a side."""
        return math.sqrt(self.aspect / min(self.area))

    def zooms(self, size: Sequence[int]) -> bool:
        """Return whether a crop to this size zooms into the image. A smaller one shifts it."""
        return nominal_side(size, self.fit) > self.shift_up_to


def resize(params: Params, source: Size, options: CropOptions) -> Crop:
    """Bring the image to size all the same, or the other ops would work on a whole photograph.

    This replaces the random crop in a stage of training that excludes it. It takes the largest central
    window, or letterboxes the image, with no random shift or zoom.

    Args:
        params: The seeds of N images, of which only the count is used.
        source: The images' width and height.
        options: The output size, and how to fit the image to it.
    """
    size = _output_size(source, options)
    count = len(params.seeds)
    if options.fit == "pad":
        return crop_windows(*letterbox(source, size), size, count)
    shapes = _window_shapes(size, source, options)
    no_draws = np.zeros((2, count))
    no_shifts = np.zeros(count)
    return Crop.of(_shifted_windows(no_draws, source.column(), shapes, no_shifts), size)


# A stage that excludes the crop gets `resize` in its place.
@seeded_op(category=BASELINE, options=CropOptions(), stand_in=resize)
def crop(params: Params, source: Size, options: CropOptions) -> Crop:
    """Shift a small image, as for CIFAR; zoom into a large one, as for ImageNet.

    Args:
        params: For each of N images, a random seed, and an amount: the share of the usual shift or zoom.
        source: The images' width and height.
        options: The output size, and the ranges of the shift and the zoom.

    Returns:
        Each image's window, and the size to resize it to.
    """
    size = _output_size(source, options)
    if options.fit == "patch":
        return _zoomed_patches(params, source, size)
    if options.fit == "pad":
        # The windows are chosen in the padded image, and then moved to the coordinates of the image itself.
        corner, (padded_width, padded_height) = letterbox(source, size)
        windows = _random_windows(params, Size(padded_width, padded_height), size, options)
        windows[:2] += corner
    else:
        windows = _random_windows(params, source, size, options)
    return Crop.of(windows, size)


def _zoomed_patches(params: Params, source: Size, size: Size) -> Crop:
    """Return a patch of `size` from anywhere in each image of the size `source`, at about its own scale.

    `params` holds each image's seed, and its amount: the share of the usual range of scales.
    """
    draws = params.uniform(3)
    min_zoom, max_zoom = PATCH_ZOOM
    zooms = (min_zoom * (max_zoom / min_zoom) ** draws[2]) ** params.amounts
    sides = (size.column() / zooms).round().clip(min=1).astype(np.int64)
    return crop_windows(random_corners(draws[:2], source, sides), sides, size, count=len(params.seeds))


def _random_windows(params: Params, source: Size, size: Size, options: CropOptions) -> np.ndarray:
    """Return the 4×N lefts, tops, widths and heights of shifted or zoomed windows in N images.

    The images have the size `source`, and the windows will be resized to `size`. `params` holds each image's
    seed and amount, and `options` the ranges of the shift and the zoom.
    """
    sources = source.column()
    shapes = _window_shapes(size, source, options)
    if not options.zooms(size):
        max_shifts = options.shift * params.amounts
        return _shifted_windows(params.uniform(2), sources, shapes, max_shifts)
    # A lower magnitude narrows the range of areas, and stretches less.
    min_area, max_area = options.area
    min_areas = min_area + (max_area - min_area) * (1 - params.amounts)
    max_stretches = options.aspect**params.amounts
    draws = params.uniform(_ZOOM_DRAWS)
    return _zoomed_windows(draws, sources, shapes, min_areas, max_area, max_stretches)


def _output_size(source: Size, options: CropOptions) -> Size:
    """Return the size that the options ask for, or else the source image's own."""
    if options.size is None:
        return source
    height, width = options.size
    return Size(width, height)


def _window_shapes(size: Size, source: Size, options: CropOptions) -> np.ndarray:
    """Return a width and height, as a column, whose aspect ratio a crop window has before any stretch.

    It is the output `size` if images are cropped to fit, and the `source` image's if they are resized whole.
    """
    shape = size if options.fit == "crop" else source
    return shape.column()


@compiled
def _size_at(sizes: np.ndarray, image: int) -> tuple[int, int]:
    """Return the width and height of the image with this index, from 2×N sizes or a 2×1 that all share."""
    column = image % sizes.shape[1]
    return sizes[0, column], sizes[1, column]


@compiled
def _largest_window(source: tuple[int, int], shape: tuple[int, int]) -> tuple[int, int]:
    """Return the width and height of the largest window of this shape that fits in the source."""
    source_width, source_height = source
    shape_width, shape_height = shape
    scale = min(source_width / shape_width, source_height / shape_height)
    return max(1, round(scale * shape_width)), max(1, round(scale * shape_height))


@compiled
def _shifted_windows(
    draws: np.ndarray, sources: np.ndarray, shapes: np.ndarray, max_shifts: np.ndarray
) -> np.ndarray:
    """Return each image's largest crop window, moved off centre at random. It may reach outside the image.

    Args:
        draws: 2×N uniform numbers in [0, 1), for the shifts in x and y.
        sources: The images' widths and heights, as 2×N, or as 2×1 if all share them.
        shapes: Widths and heights, laid out alike, that give the windows' aspect ratios.
        max_shifts: Each image's largest shift, as a share of its window's side.

    Returns:
        A 4×N array of the windows' lefts, tops, widths and heights, in pixels.
    """
    count = draws.shape[1]
    windows = np.empty((4, count), np.int64)
    for image in range(count):
        source = _size_at(sources, image)
        window = _largest_window(source, _size_at(shapes, image))
        for axis in range(2):
            centred = (source[axis] - window[axis]) // 2
            reach = round(max_shifts[image] * window[axis])
            shift = int(draws[axis, image] * (2 * reach + 1)) - reach
            windows[axis, image] = centred + shift
            windows[2 + axis, image] = window[axis]
    return windows


@compiled
def _zoomed_windows(  # noqa: PLR0917
    draws: np.ndarray,
    sources: np.ndarray,
    shapes: np.ndarray,
    min_areas: np.ndarray,
    max_area: float,
    max_stretches: np.ndarray,
) -> np.ndarray:
    """Return a window of random area, aspect ratio and position in each image, as RandomResizedCrop does.

    If no attempt fits in the image, the largest window is used.

    Args:
        draws: Uniform numbers in [0, 1), with a column for each image. Rows 0 and 1 place the window in x and
            y, and each later pair of rows gives one attempt's area and aspect ratio.
        sources: The images' widths and heights, as 2×N, or as 2×1 if all share them.
        shapes: Widths and heights, laid out alike, that give the windows' aspect ratios before stretching.
        min_areas: For each image, the least share of its area that the window covers.
        max_area: The largest such share.
        max_stretches: For each image, the largest factor by which the aspect ratio changes either way.

    Returns:
        A 4×N array of the windows' lefts, tops, widths and heights, in pixels.
    """
    count = draws.shape[1]
    windows = np.empty((4, count), np.int64)
    for image in range(count):
        source_width, source_height = _size_at(sources, image)
        shape_width, shape_height = _size_at(shapes, image)
        width, height = _largest_window((source_width, source_height), (shape_width, shape_height))
        for attempt in range(_ZOOM_ATTEMPTS):
            area_draw = draws[2 + 2 * attempt, image]
            aspect_draw = draws[3 + 2 * attempt, image]
            area_share = min_areas[image] + area_draw * (max_area - min_areas[image])
            area = source_width * source_height * area_share
            stretch = max_stretches[image] ** (2 * aspect_draw - 1)
            aspect = shape_width / shape_height * stretch
            tried_width = round(math.sqrt(area * aspect))
            tried_height = round(math.sqrt(area / aspect))
            if 0 < tried_width <= source_width and 0 < tried_height <= source_height:
                width = tried_width
                height = tried_height
                break
        windows[0, image] = int(draws[0, image] * (source_width - width + 1))
        windows[1, image] = int(draws[1, image] * (source_height - height + 1))
        windows[2, image] = width
        windows[3, image] = height
    return windows
