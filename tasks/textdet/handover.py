"""Handing boxes over to a recogniser: putting them in reading order, and cutting them out upright."""

import cv2
import numpy as np

from nose_core.base.polygons import rectangle

from .boxes import Detections
from .east.rbox import as_complex, fit_rectangles

# A box that is this much taller than it is wide, and than the image's words are high, is turned on its side.
_VERTICAL_RATIO = 2


class FoundText(Detections):
    """The words or lines that a `Detector` found in one image, in reading order.

    Attributes:
        quads: The N×4×2 corners, as (x, y) in whole pixels. They run clockwise.
        confidences: The N confidences, from 0 to 1.
    """

    confidences: np.ndarray

    def __init__(self, results: Detections, image: np.ndarray, quads_in_image: np.ndarray) -> None:
        """Order the `results`, which are also at `quads_in_image` in the H×W×3 picture that was searched."""
        assert results.confidences is not None
        order = reading_order(quads_in_image)
        super().__init__(results.quads[order], results.confidences[order])
        self._image = image
        self._quads_in_image = quads_in_image[order]

    def __repr__(self) -> str:
        return f"<FoundText of {len(self.quads)} boxes>"

    def crops(self) -> list[np.ndarray]:
        """Cut out each box, and straighten it.

        Returns:
            An H×W×3 uint8 RGB array for each of `quads`, at the image's own resolution.
        """
        return upright_crops(self._image, self._quads_in_image)


def reading_order(quads: np.ndarray) -> np.ndarray:
    """Return the indices that sort N×4×2 quads into rows from the top down, and each row from the left."""
    if not len(quads):
        return np.zeros(0, int)
    centres, sizes, angles = fit_rectangles(quads)
    # Level the picture by the slant of its text, of which the long boxes tell the most.
    slant = np.median(angles.repeat(np.ceil(sizes[:, 0] / sizes[:, 1].clip(min=1)).astype(int).clip(min=1)))
    levelled = as_complex(centres) * np.exp(1j * slant)
    x, y = levelled.real, levelled.imag
    heights = sizes[:, 1]

    rows: list[list[int]] = []
    for box in np.argsort(x, kind="stable").tolist():
        ends = [row[-1] for row in rows]
        offsets = np.abs(y[ends] - y[box]) / np.minimum(heights[ends], heights[box]).clip(min=1)
        if len(ends) and offsets.min() < 0.5:
            rows[offsets.argmin()].append(box)
        else:
            rows.append([box])
    rows.sort(key=lambda row: y[row].mean())
    return np.concatenate(rows)


def upright_crops(image: np.ndarray, quads: np.ndarray) -> list[np.ndarray]:
    """Warp each of an image's clockwise N×4×2 quads to a rectangle, in which its text runs to the right."""
    if not len(quads):
        return []
    usual_height = np.median(fit_rectangles(quads).sizes.min(axis=1))
    return [_straighten(image, _from_top_left(quad, usual_height)) for quad in quads]


def _from_top_left(quad: np.ndarray, usual_height: float) -> np.ndarray:
    """Renumber a clockwise quad's corners, so that the first is the top left of its text."""
    edges = as_complex(np.roll(quad, -1, axis=0) - quad)
    lengths = np.abs(edges)
    rightwardness = edges.real / lengths.clip(min=1e-9)
    top = int(rightwardness.argmax())

    # Text that is steeper than 45° runs along the box's other side. A lone "1" is tall too, but no taller
    # than its neighbours.
    right = (top + 1) % 4
    left = (top - 1) % 4
    if lengths[right] > _VERTICAL_RATIO * max(lengths[top], usual_height):
        top = right if rightwardness[right] >= rightwardness[left] else left
    return np.roll(quad, -top, axis=0)


def _straighten(image: np.ndarray, quad: np.ndarray) -> np.ndarray:
    """Warp the part of an image within a quad, which starts from its top left, to a rectangle of its size."""
    top, right, bottom, left = np.linalg.norm(np.roll(quad, -1, axis=0) - quad, axis=1)
    width = max(1, round(max(top, bottom)))
    height = max(1, round(max(left, right)))
    # OpenCV's coordinates are those of the pixels' centres.
    corners = rectangle(0, 0, width, height) - 0.5
    matrix = cv2.getPerspectiveTransform(corners.astype(np.float32), (quad - 0.5).astype(np.float32))
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(image, matrix, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
