"""The kinds of target, and the names and types by which each is known without a declaration."""

import re
from enum import IntEnum, auto


class Kind(IntEnum):
    """How a target follows its image."""

    LABEL = auto()  # of the whole image
    MASK = auto()  # semantic
    MAP = auto()  # dense values, such as depth, which no ignore index suits
    IMAGE = auto()  # a second image, aligned with the first
    MASKS = auto()  # one for each object
    BOXES = auto()
    KEYPOINTS = auto()  # of the objects
    POINTS = auto()  # keypoints that belong to no box, and so keep their number
    POLYGONS = auto()
    FIELD = auto()  # any other value for each object, such as its class
    OTHER = auto()  # passed through


OBJECTS = (Kind.BOXES, Kind.POLYGONS, Kind.MASKS)  # the first that a batch has counts its objects
DENSE = (Kind.MASK, Kind.MAP)
SPATIAL = (*OBJECTS, *DENSE, Kind.KEYPOINTS, Kind.POINTS)

SPATIAL_NAMES = {
    "mask": Kind.MASK,
    "masks": Kind.MASKS,
    "boxes": Kind.BOXES,
    "keypoints": Kind.KEYPOINTS,
    "polygons": Kind.POLYGONS,
}
SPATIAL_TYPES = {"BoundingBoxes": Kind.BOXES, "KeyPoints": Kind.KEYPOINTS, "Mask": Kind.MASK}  # torchvision's
ROLES = {
    **SPATIAL_NAMES,
    "keep": Kind.OTHER,
    "per_object": Kind.FIELD,
    "label": Kind.LABEL,
    "map": Kind.MAP,
    "image": Kind.IMAGE,
}

LABEL_NAMES = ("label", "labels")
OBJECT_FIELDS = (
    "labels",
    "class_labels",
    "category",
    "category_id",
    "area",
    "iscrowd",
    "difficult",
    "ignore",
    "num_keypoints",
    "texts",
)
IMAGE_FACTS = re.compile(
    r"(image|img)_(id|idx|index|size|shape)|((orig|original|ori|input|pad)_)?(size|shape)|index|idx|scale_factor"
)

# These only ever refuse a target that would otherwise pass through and go stale. They give it no role.
VISIBILITY = re.compile(r"(.*_)?vis(ible|ibility|ibilities)?")
_COORDINATES = re.compile(
    r"(bnd|[br])?box(es)?|obbs?|landmarks?|keypoints?|kpt?s?|joints|points|poly(gon)?s?|quads?"
    r"|segment(ation)?s?|xyxy|xywh|cxcywh"
)


def names_coordinates(name: str) -> bool:
    """Return whether a word of this key's name, such as `bbox` in `gt_bbox`, stands for coordinates."""
    return any(_COORDINATES.fullmatch(word) for word in re.split("[^a-z]+", name.lower()))
