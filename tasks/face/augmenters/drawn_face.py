"""A face to check the op contract on, since the face ops leave a picture of anything else alone."""

import cv2
import numpy as np

from ..align import TEMPLATE
from ..recipe import FACE_SIZE

_BACKGROUND = (70, 90, 120)
_SKIN = (215, 170, 145)
_BROW = (90, 65, 50)
_EYE = (60, 45, 40)
_NOSE = (150, 105, 90)
_LIPS = (150, 75, 75)


def draw_face() -> np.ndarray:
    """Return a cartoon of an aligned face, as a 112×112×3 uint8 RGB array."""
    face = np.full((FACE_SIZE, FACE_SIZE, 3), _BACKGROUND, np.uint8)

    def draw_ellipse(x: float, y: float, radii: tuple[int, int], colour: tuple[int, int, int]) -> None:
        """Draw a filled ellipse on the face, centred at (x, y), with these x and y radii in pixels."""
        cv2.ellipse(face, (round(x), round(y)), radii, 0, 0, 360, colour, cv2.FILLED)

    centre_x = FACE_SIZE // 2
    # The template holds the (x, y) of two eyes, the nose and the mouth's two corners, in that order.
    eyes = TEMPLATE[:2]
    nose_y = TEMPLATE[2, 1]
    mouth_y = TEMPLATE[3, 1]
    draw_ellipse(centre_x, 60, (42, 54), _SKIN)
    for eye_x, eye_y in eyes:
        draw_ellipse(eye_x, eye_y - 10, (10, 2), _BROW)
        draw_ellipse(eye_x, eye_y, (8, 4), _EYE)
    draw_ellipse(centre_x, nose_y + 4, (8, 3), _NOSE)
    draw_ellipse(centre_x, mouth_y, (15, 4), _LIPS)
    return cv2.GaussianBlur(face, (0, 0), sigmaX=1.5)
