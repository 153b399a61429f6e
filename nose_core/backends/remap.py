"""Warps that are not affine, which no primitive describes. OpenCV runs them on one image, on the host."""

import cv2
import numpy as np

from ..primitives.geometry import Matrix, matrix
from ..primitives.primitive import Resample
from ..primitives.trace import PointMap

_MOST_CHANNELS = 4  # that OpenCV warps in one call
# OpenCV puts whole numbers at pixel centres, and we put them at pixel corners.
_FROM_OPENCV = matrix(1, 0, 0.5, 0, 1, 0.5)
_TO_OPENCV = matrix(1, 0, -0.5, 0, 1, -0.5)


def remap(image: np.ndarray, source: Matrix | PointMap, resample: Resample) -> np.ndarray:
    """Warp an H×W×C image by any map from output points to source points."""
    cuts = range(_MOST_CHANNELS, image.shape[2], _MOST_CHANNELS)
    parts = np.split(image, cuts, axis=2)
    return np.dstack([_remap_channels(part, source, resample) for part in parts])


def _remap_channels(image: np.ndarray, source: Matrix | PointMap, resample: Resample) -> np.ndarray:
    """Warp an H×W×C image of at most four channels in one OpenCV call, keeping its size.

    `source` maps output points to source points: it is a 3×3 matrix, or a function of N×2 points. It has
    pixel centres at halves, whereas OpenCV has them at whole numbers.
    """
    height, width, _ = image.shape
    interpolation = cv2.INTER_NEAREST if resample == "nearest" else cv2.INTER_LINEAR
    if not callable(source):
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(image, _TO_OPENCV @ source @ _FROM_OPENCV, (width, height), flags=flags)
    grid = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)
    centres = grid.reshape(-1, 2) + 0.5
    points = (source(centres) - 0.5).reshape(height, width, 2).astype(np.float32)
    return cv2.remap(image, points[..., 0], points[..., 1], interpolation)
