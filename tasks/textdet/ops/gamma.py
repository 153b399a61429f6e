"""LocalGamma, which the paper names but does not define."""

import cv2
import numpy as np

from nose_core import register_op

# Both are shares of the image's width and height.
_CENTRE_RANGE = (0.1, 0.9)
_RADIUS_RANGE = (0.25, 0.6)


@register_op("local_gamma", limit=1.5, signed=True)
def local_gamma(image: np.ndarray, stops: float, rng: np.random.Generator) -> np.ndarray:
    """Darken or lighten a soft-edged ellipse, by a gamma of 2 to this power.

    The power is `stops`: a positive one darkens. The ellipse lies at random in the H×W×C uint8 image.
    """
    height, width, _ = image.shape
    centre_x, centre_y = rng.uniform(*_CENTRE_RANGE, size=2).tolist()
    radius_x, radius_y = rng.uniform(*_RADIUS_RANGE, size=2).tolist()

    # In these coordinates the ellipse is the unit circle, so only the patch from −1 to 1 changes.
    x = (np.linspace(0, 1, width, dtype=np.float32) - centre_x) / radius_x
    y = (np.linspace(0, 1, height, dtype=np.float32) - centre_y) / radius_y
    left, right = np.searchsorted(x, (-1, 1))
    top, bottom = np.searchsorted(y, (-1, 1))
    result = image.copy()
    patch = result[top:bottom, left:right]
    if patch.size == 0:
        return result

    # The opacity is 1 over the inner half of the ellipse's area, and falls to 0 at its edge.
    opacity = (2 * (1 - x[left:right] ** 2 - y[top:bottom, None] ** 2)).clip(0, 1)
    gamma = 2**stops
    table = np.round(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)
    patch[:] = cv2.blendLinear(cv2.LUT(patch, table), patch, opacity, 1 - opacity)
    return result
