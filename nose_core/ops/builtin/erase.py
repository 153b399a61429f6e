"""Ops that hide part of the image."""

import numpy as np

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
    side = (params.amounts * size.width).round().astype(int)
    centre = params.points(size)
    top_left = np.maximum(centre - side // 2, 0)
    left, top = top_left
    right, bottom = np.minimum(top_left + side, size.column())
    return Erase(left, top, right, bottom, _IMAGENET_GREY)
