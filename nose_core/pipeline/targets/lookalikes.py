"""Values that seem to depend on where pixels are, though we were not told how, and would go stale."""

import math
import re
from collections.abc import Mapping
from typing import Any

from ...base.sample import Size
from .columns import shape_of

_COORDINATES = re.compile(
    r"(bnd|[br])?box(es)?|obbs?|landmarks?|keypoints?|kpt?s?|joints|points|poly(gon)?s?|quads?|segment(ation)?s?"
)


def seems_spatial(name: str, value: Any, size: Size) -> bool:
    """Of one image's value, and all that it holds."""
    if isinstance(value, Mapping):
        return names_coordinates(name) or any(
            seems_spatial(str(key), inner, size) for key, inner in value.items()
        )
    shape = shape_of(value)
    if is_a_picture(shape, size) or (names_coordinates(name) and math.prod(shape) >= 4):
        return True
    inner = (
        [each for each in value if not isinstance(each, int | float | str)]
        if isinstance(value, list | tuple)
        else []
    )
    return any(seems_spatial(name, each, size) for each in inner)


def is_a_table_of_points(name: str, shape: tuple[int, ...]) -> bool:
    """Under such a name, or with only a place in a tuple."""
    return (name.isdigit() or names_coordinates(name)) and len(shape) > 1 and shape[-1] in (2, 3, 4)


def names_coordinates(name: str) -> bool:
    return any(map(_COORDINATES.fullmatch, re.split("[^a-z]+", name.lower())))


def is_a_picture(shape: tuple[int, ...], size: Size) -> bool:
    """Of the image's own shape, perhaps at another scale, as heat maps are."""
    return any(
        (width, height) == size
        or (min(width, height) >= 8 and abs(width * size.height / size.width - height) < 1)
        for height, width in ({shape[:2], shape[-2:]} if len(shape) > 1 else ())
    )
