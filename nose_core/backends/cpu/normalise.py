"""The kernel that finishes a batch: from augmented bytes to the floats that a network takes."""

import numpy as np
from numba import uint64

from ...base.compiled import compiled


@compiled
def mix_and_scale(
    images: np.ndarray,
    own: np.ndarray,
    partners: np.ndarray,
    colours: np.ndarray,
    box: np.ndarray,
    opacity: float,
    out: np.ndarray,
) -> None:
    """Mix the rows `own` of N×C×H×W images with their partners inside a box, and scale and shift them."""
    _, channels, height, width = images.shape
    (left, top, right, bottom), values, floats = box, images.ravel(), out.ravel()
    area = height * width
    whole = (right - left) * (bottom - top) == area
    for row in range(len(own)):
        for channel in range(channels):
            mine, theirs = (own[row] * channels + channel) * area, (partners[row] * channels + channel) * area
            plane, scale, shift = (row * channels + channel) * area, colours[0, channel], colours[1, channel]
            their_scale = np.float32(opacity * scale)
            for i in range(0 if whole else area):
                floats[uint64(plane + i)] = np.float32(values[uint64(mine + i)]) * scale + shift
            for start in range(top * width + left, 1 if whole else bottom * width, width):
                for i in range(start, area if whole else start + right - left):
                    a, b = np.float32(values[uint64(mine + i)]), np.float32(values[uint64(theirs + i)])
                    floats[uint64(plane + i)] = a * (scale - their_scale) + b * their_scale + shift
