"""A scale jitter, and the ways of mixing images that objects can follow."""

import numpy as np
from pydantic import Field, PositiveFloat

from nose_core.base.sample import Size
from nose_core.ops.define import mix_op, seeded_op
from nose_core.ops.op import BASELINE, Params, Transform
from nose_core.primitives.geometry import Crop
from nose_core.primitives.mix import Mix
from nose_core.recipe.tables import Fit
from nose_core.settings import HeightWidth, Settings


class JitterOptions(Settings):
    from_recipe = ("size", "fit")
    size: HeightWidth | None = None  # or else the image's own
    fit: Fit | None = None
    scale: tuple[PositiveFloat, PositiveFloat] = (1, 1.4)  # against testing's, drawn log-uniformly
    aspect: float = Field(default=1.2, ge=1, le=4)  # the most that one side is stretched against the other
    shift: float = Field(default=0, ge=0, le=0.5)  # share of each side that may leave the image besides


class OccludeOptions(Settings):
    side: float = Field(default=0.25, gt=0, le=1)  # the largest share of each side


def resize(params: Params, source: Size, options: JitterOptions) -> Crop:
    """Bring the image to size as testing does."""
    window = _tested_window(source, options).round().astype(int)
    return _crop((source.column() - window) // 2, window, len(params.seeds), source, options)


@seeded_op(category=BASELINE, options=JitterOptions(), stand_in=resize)
def scale_jitter(params: Params, source: Size, options: JitterOptions) -> Crop:
    """Zoom in or out, stretch a little, and take a window anywhere."""
    zoom, stretch, *place = params.uniform(4)
    least, most = sorted(options.scale)
    scales = least * (most / least) ** zoom * options.aspect ** ((stretch - 0.5) * np.c_[[1, -1]])
    window = (_tested_window(source, options) / scales).round().clip(1)
    slack = source.column() - window
    corner = slack / 2 + (np.array(place) - 0.5) * (
        np.abs(slack) + 2 * options.shift * np.minimum(window, source.column())
    )
    return _crop(corner.round().astype(int), window.astype(int), len(zoom), source, options)


def _tested_window(source: Size, options: JitterOptions) -> np.ndarray:
    if options.fit != "crop" or not options.size:
        return source.column().astype(float)
    shape = Size(*reversed(options.size)).column()
    return (shape * (source.column() / shape).min(axis=0)).clip(1)


def _crop(corner: np.ndarray, window: np.ndarray, count: int, source: Size, options: JitterOptions) -> Crop:
    left, top, width, height = np.broadcast_to(np.vstack([corner, window]), (4, count))
    return Crop(left, top, width, height, Size(*reversed(options.size)) if options.size else source)


@mix_op(effect="tile")
def mosaic(transform: Transform, size: Size) -> list[Mix]:
    """Tile parts of four images of the batch, with their objects. An image's own part is the largest."""
    rng = transform.rng()
    x, y = (rng.uniform(0.3, 0.7, 2) * size).round().astype(int).tolist()
    boxes = [
        (left, top, right, bottom)
        for left, right in ((0, x), (x, size.width))
        for top, bottom in ((0, y), (y, size.height))
    ]
    tiles = [_from_anywhere(box, size, rng) for box in boxes]
    return sorted(tiles, key=lambda tile: -tile.share(size))


@mix_op(options=OccludeOptions(), effect="hide")
def occlude(transform: Transform, size: Size, options: OccludeOptions) -> Mix:
    """Hide a part of each image behind a patch of another, which brings no targets."""
    rng = transform.rng()
    sides = (rng.uniform(options.side / 2, options.side, 2) * size).round().astype(int)
    corner = rng.integers(size - sides + 1)
    left, top, right, bottom = np.r_[corner, corner + sides].tolist()
    return _from_anywhere((left, top, right, bottom), size, rng)


def _from_anywhere(box: tuple[int, int, int, int], size: Size, rng: np.random.Generator) -> Mix:
    left, top, right, bottom = box
    x, y = rng.integers([-left, -top], [size.width - right + 1, size.height - bottom + 1]).tolist()
    return Mix(1, box, (x, y))
