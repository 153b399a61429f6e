"""A scale jitter, and the ways of mixing images that masks, boxes and keypoints can follow."""

from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from nose_core.base.compiled import compiled
from nose_core.base.sample import Size
from nose_core.ops.define import mix_op, seeded_op
from nose_core.ops.op import BASELINE, Params, Transform
from nose_core.plan.windows import PATCH_ZOOM, crop_windows, letterbox
from nose_core.primitives.geometry import Crop
from nose_core.primitives.mix import Mix
from nose_core.recipe.augment_table import Fit
from nose_core.settings import HeightWidth, Settings, Table

_MOSAIC_CENTRE_RANGE = (0.3, 0.7)  # where the four tiles meet, as a share of each side


class JitterOptions(Settings):
    """The options of `scale_jitter`.

    Attributes:
        size: The height and width of the result. Unless given, those of the image.
        fit: How testing brings an image to `size`.
        scale: The range of the zoom, relative to testing. It is drawn log-uniformly.
        aspect: The most that one side is stretched relative to the other.
        shift: How much further the window may move out of the image, as a share of each side.
    """

    from_recipe = ("size", "fit")
    defaults_by_fit: ClassVar[dict[Fit, Table]] = {"pad": {"aspect": 1}, "patch": {"scale": PATCH_ZOOM}}

    size: HeightWidth | None = None
    fit: Fit | None = None
    scale: tuple[PositiveFloat, PositiveFloat] = (1, 1.4)
    aspect: float = Field(default=1.2, ge=1, le=4)
    shift: float = Field(default=0, ge=0, le=0.5)


class OccludeOptions(Settings):
    """The options of `occlude`.

    Attributes:
        side: The largest share of each side that the patch covers.
    """

    side: float = Field(default=0.25, gt=0, le=1)


# The windows and corners of the crops are 2×N arrays, with x above y, or 2×1 if all images have the same.


def resize(params: Params, source: Size, options: JitterOptions) -> Crop:
    """Bring the image to size as testing does.

    This stands in for `scale_jitter` in a stage that leaves that out.

    Args:
        params: The random draws for N images. Only their number is used.
        source: The size of the input images.
        options: The options of `scale_jitter`, which give the output's size and how to fit it.

    Returns:
        Each image's central window, and the size to resize it to.
    """
    window = _test_time_window(source, options).round().astype(int)
    corner = (source.column() - window) // 2
    return crop_windows(corner, window, _output_size(source, options), count=len(params.seeds))


@seeded_op(category=BASELINE, options=JitterOptions(), stand_in=resize)
def scale_jitter(params: Params, source: Size, options: JitterOptions) -> Crop:
    """Zoom in or out, stretch a little, and take a window anywhere.

    Args:
        params: The random seeds of N images.
        source: The size of the input images.
        options: The output's size, and the ranges of the zoom, the stretch and the shift.

    Returns:
        Each image's window, which may reach outside it, and the size to resize that to.
    """
    min_zoom, max_zoom = sorted(options.scale)
    windows = _jittered_windows(
        params.uniform(4),
        source.column(),
        _test_time_window(source, options),
        (float(min_zoom), float(max_zoom)),
        float(options.aspect),
        float(options.shift),
    )
    return Crop.of(windows, _output_size(source, options))


@compiled
def _jittered_windows(  # noqa: PLR0917
    draws: np.ndarray,
    image_sides: np.ndarray,
    test_sides: np.ndarray,
    zoom_range: tuple[float, float],
    aspect: float,
    shift: float,
) -> np.ndarray:
    """Return the 4×N lefts, tops, widths and heights of zoomed, stretched and shifted windows.

    Args:
        draws: 4×N numbers in [0, 1), for the zoom, the stretch, x and y.
        image_sides: The images' widths and heights, as 2×N, or as 2×1 if all share them.
        test_sides: Those of the windows that testing takes, as 2×N or 2×1.
        zoom_range: The least and the most zoom, relative to those.
        aspect: The most that one side is stretched relative to the other.
        shift: How much further a window may move out of its image, as a share of each side.
    """
    min_zoom, max_zoom = zoom_range
    windows = np.empty((4, draws.shape[1]), np.int64)
    for image in range(draws.shape[1]):
        zoom = min_zoom * (max_zoom / min_zoom) ** draws[0, image]
        # The height shrinks by the factor by which the width grows.
        stretches = aspect ** (draws[1, image] - 0.5), aspect ** (0.5 - draws[1, image])
        for axis in range(2):
            image_side = image_sides[axis, image % image_sides.shape[1]]
            test_side = test_sides[axis, image % test_sides.shape[1]]
            side = max(round(test_side / (zoom * stretches[axis])), 1)
            slack = image_side - side  # which is negative when zooming out
            # The corner can lie anywhere in a range of this length, centred on the central position.
            travel = abs(slack) + 2 * shift * min(side, image_side)
            windows[axis, image] = round(slack / 2 + (draws[2 + axis, image] - 0.5) * travel)
            windows[2 + axis, image] = side
    return windows


def _output_size(source: Size, options: JitterOptions) -> Size:
    """Return the size that the options ask for, or else `source`, the size of the input image."""
    if options.size is None:
        return source
    height, width = options.size
    return Size(width, height)


def _test_time_window(source: Size, options: JitterOptions) -> np.ndarray:
    """Return the width and height of the part of the image that a model sees at test time.

    With the fit "whole" that is all of it. With "crop" it is the largest window of the output's shape, and
    with "pad" the smallest that holds the image. With "patch" it is a window of the output's size.
    The result is 2×1 floats, or 2×N if `source` holds the sizes of N images.
    """
    image_sides = source.column()
    if options.fit in (None, "whole") or options.size is None:
        return image_sides.astype(float)
    output_size = _output_size(source, options)
    if options.fit == "pad":
        _, sides = letterbox(source, output_size)
        return sides.astype(float)
    output_sides = output_size.column()
    if options.fit == "patch":
        return output_sides.astype(float)
    scale = (image_sides / output_sides).min(axis=0)
    return (output_sides * scale).clip(min=1)


@mix_op(effect="tile")
def mosaic(transform: Transform, size: Size) -> list[Mix]:
    """Tile parts of four images of the batch, with their objects. An image's own part is the largest.

    Args:
        transform: This use of the op, whose seed settles where the tiles meet and what they show.
        size: The size of the images.

    Returns:
        The four tiles, largest first. Each is a box in the result, and the part of an image that fills it.
    """
    rng = transform.rng()
    centre = rng.uniform(*_MOSAIC_CENTRE_RANGE, size=2) * size
    x, y = centre.round().astype(int).tolist()
    boxes = [
        (0, 0, x, y),
        (0, y, x, size.height),
        (x, 0, size.width, y),
        (x, y, size.width, size.height),
    ]
    tiles = [_paste_random_part(box, size, rng) for box in boxes]
    # The first tile shows the image itself, and the rest show other images of the batch.
    return sorted(tiles, key=lambda tile: tile.share(size), reverse=True)


@mix_op(options=OccludeOptions(), effect="hide")
def occlude(transform: Transform, size: Size, options: OccludeOptions) -> Mix:
    """Hide a part of each image behind a patch of another, which brings no targets.

    Args:
        transform: This use of the op, whose seed settles the patch's size and position.
        size: The size of the images.
        options: The largest share of each side that the patch covers.

    Returns:
        The box to cover, and the part of the other image that fills it.
    """
    rng = transform.rng()
    shares = rng.uniform(options.side / 2, options.side, size=2)
    width, height = (shares * size).round().astype(int).tolist()
    left, top = rng.integers([size.width - width + 1, size.height - height + 1]).tolist()
    return _paste_random_part((left, top, left + width, top + height), size, rng)


def _paste_random_part(box: tuple[int, int, int, int], size: Size, rng: np.random.Generator) -> Mix:
    """Return a `Mix` that fills the box with a part of the same size, from anywhere in another image.

    The box is left, top, right and bottom, in pixels, and `size` is that of both images. The result's `shift`
    is the offset from the box to that part.
    """
    left, top, right, bottom = box
    lowest_shift = [-left, -top]
    highest_shift = [size.width - right, size.height - bottom]
    shift_x, shift_y = rng.integers(lowest_shift, highest_shift, endpoint=True).tolist()
    return Mix(opacity=1, box=box, shift=(shift_x, shift_y))
