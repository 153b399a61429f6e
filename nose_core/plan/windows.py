"""The windows of the fits "pad" and "patch", which training's crops and testing share.

A window's corner and its sides are each 2×N whole pixels, with x above y, or 2×1 if all images have the same.
"""

import numpy as np

from ..base.sample import Size
from ..primitives.geometry import Crop

PATCH_ZOOM = (3 / 4, 4 / 3)  # the usual range of a patch's scale, against the image's own


def letterbox(source: Size, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Return the corner and sides of the smallest window of the shape of `size` that holds each whole image.

    The image, whose size is `source`, lies in its centre.
    """
    image_sides = source.column()
    scale = (image_sides / size.column()).max(axis=0)
    sides = (size.column() * scale).round().astype(np.int64)
    return (image_sides - sides) // 2, sides


def random_corners(draws: np.ndarray, source: Size, sides: np.ndarray) -> np.ndarray:
    """Place windows of these sides anywhere in images of the size `source`, by 2×N numbers in [0, 1).

    Along a side on which the image is the shorter, the window holds all of it.
    """
    slack = source.column() - sides
    return np.minimum(slack, 0) + (draws * (np.abs(slack) + 1)).astype(np.int64)


def crop_windows(corner: np.ndarray, sides: np.ndarray, size: Size, count: int) -> Crop:
    """Return the crops of `count` images to windows with this corner and these sides, resized to `size`."""
    windows = np.empty((4, count), np.int64)
    windows[:2] = corner
    windows[2:] = sides
    return Crop.of(windows, size)
