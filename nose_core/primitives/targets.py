"""Transform polygons with the image, and mark cropped or erased ones as ignored."""

from collections.abc import Callable

import numpy as np

from ..base.polygons import project, rectangle, share_inside
from ..base.sample import Sample, Size
from .geometry import Matrix
from .primitive import Primitive

PointMap = Callable[[np.ndarray], np.ndarray]
MOST_CUT = 0.05  # of its area, by the image's border, before a polygon becomes don't-care
MOST_ERASED = 0.5


def after_primitive(sample: Sample, image: np.ndarray, primitive: Primitive) -> Sample:
    """The sample with the image that this primitive made of it."""
    if primitive.moves_pixels:
        return after_move(sample, image, primitive.map_points(sample.polygons, sample.size))
    boxes, ignore = primitive.erased(primitive.as_column(sample.size)), sample.ignore
    if boxes is not None and (boxes[0, :2] < boxes[0, 2:]).all():
        ignore = ignore | (share_inside(sample.polygons, rectangle(*boxes[0])) > MOST_ERASED)
    return Sample(image, sample.polygons, ignore)


def after_move(sample: Sample, image: np.ndarray, polygons: np.ndarray) -> Sample:
    """The sample in a new image. A polygon that the border now cuts keeps its shape, as don't-care."""
    # Labels may overhang the original image, which is no reason to give them up.
    before = share_inside(sample.polygons, rectangle(0, 0, *sample.size))
    after = share_inside(polygons, rectangle(0, 0, *Size.of(image)))
    return Sample(image, polygons, sample.ignore | (after < before - MOST_CUT))


def after_warp(sample: Sample, image: np.ndarray, source: Matrix | PointMap) -> Sample:
    """For a map from output to source points that is not affine, and so may lose some."""
    if not len(sample.polygons):
        return Sample(image, sample.polygons, sample.ignore)
    points = sample.polygons.reshape(-1, 2)
    moved = solve(source, points) if callable(source) else project(np.linalg.inv(source), points)
    lost = np.isnan(moved).reshape(len(sample.polygons), -1).any(axis=1)
    polygons = np.where(lost[:, None, None], sample.polygons, moved.reshape(sample.polygons.shape))
    return after_move(Sample(sample.image, sample.polygons, sample.ignore | lost), image, polygons)


def solve(source: PointMap, points: np.ndarray) -> np.ndarray:
    """The output points that read from `points`, by Newton's method; NaN where it finds none."""
    guess, nudge = points.copy(), 0.01
    for _ in range(30):
        here = source(guess)
        found = np.abs(here - points).max(axis=1) < 1e-3
        if found.all():
            break
        slopes = np.stack([source(guess + nudge * axis) - here for axis in np.eye(2)], axis=-1) / nudge
        guess = guess - (np.linalg.pinv(np.nan_to_num(slopes)) @ (here - points)[..., None])[..., 0]
    return np.where(found[:, None], guess, np.nan)
