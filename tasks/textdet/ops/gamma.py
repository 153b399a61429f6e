"""LocalGamma, which the paper names but does not define."""

import cv2
import numpy as np

from nose_core import register_op


@register_op("local_gamma", limit=1.5, signed=True)
def local_gamma(image: np.ndarray, stops: float, rng: np.random.Generator) -> np.ndarray:
    """Darken or lighten a soft-edged ellipse, by a gamma of 2 to this power."""
    height, width, _ = image.shape
    (x, y), (reach_x, reach_y) = rng.uniform(0.1, 0.9, 2), rng.uniform(0.25, 0.6, 2)
    across = (np.linspace(0, 1, width, dtype=np.float32) - float(x)) / float(reach_x)
    down = (np.linspace(0, 1, height, dtype=np.float32) - float(y)) / float(reach_y)
    table = np.round(255 * np.linspace(0, 1, 256) ** 2**stops).astype(np.uint8)
    rows, columns = (slice(*np.searchsorted(axis, (-1, 1))) for axis in (down, across))  # around the ellipse
    weight = (2 * (1 - across[columns] ** 2 - down[rows, None] ** 2)).clip(0, 1)
    image = image.copy()
    if (part := image[rows, columns]).size:
        part[:] = cv2.blendLinear(cv2.LUT(part, table), part, weight, 1 - weight)
    return image
