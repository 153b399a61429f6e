"""Ops that hide part of the image."""

import numpy as np

from ...base.compiled import compiled
from ...base.sample import Size
from ...primitives.erase import Erase
from ..define import seeded_op
from ..op import Params

_IMAGENET_GREY = (125, 123, 114)


@seeded_op(limit=0.2)
def cutout(params: Params, size: Size) -> Erase:
    """Grey out a square at a random place; its side is this share of the width.

    `params` holds that share (`amounts`) and a seed for each of N images of this size.
    """
    boxes = _squares(params.uniform(2), params.amounts, size.width, size.height)
    return Erase.of(boxes, _IMAGENET_GREY)


@compiled
def _squares(draws: np.ndarray, shares: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return the 4×N lefts, tops, rights and bottoms of squares in images of this width and height.

    `draws` is 2×N numbers in [0, 1), which place the centres, and `shares` has each side's share of the
    width. A square is moved in from the left and top, and cut at the right and bottom.
    """
    boxes = np.empty((4, len(shares)), np.int64)
    for image in range(len(shares)):
        side = round(shares[image] * width)
        for axis, length in enumerate((width, height)):
            centre = int(draws[axis, image] * length)
            start = max(centre - side // 2, 0)
            boxes[axis, image] = start
            boxes[2 + axis, image] = min(start + side, length)
    return boxes
