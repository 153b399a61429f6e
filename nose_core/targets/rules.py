"""What a user says about their targets: the role of each key, and how masks, boxes and keypoints behave."""

from collections.abc import Hashable
from typing import Literal

from pydantic import Field, NonNegativeInt, field_validator

from ..settings import Settings
from .columns import Path

Role = Literal[
    "keep", "per_object", "label", "image", "map", "mask", "masks", "boxes", "keypoints", "polygons"
]
BoxFormat = Literal["xyxy", "xywh", "cxcywh"]
MirrorPairs = tuple[tuple[NonNegativeInt, NonNegativeInt], ...]


class TargetRules(Settings):
    """The arguments of `Augment` that concern targets."""

    roles: dict[str | int, Role] = Field(default_factory=dict)  # by key, or by position in a tuple
    pass_through: tuple[str, ...] = ()  # keys with the role "keep"
    box_format: BoxFormat = "xyxy"
    normalized_boxes: bool = False  # as shares of the image's width and height
    ignore_index: int | None = None  # what a mask of integers holds where nothing of the image is
    mirror_pairs: MirrorPairs | None = None  # of keypoints' numbers
    min_visibility: float = Field(default=0.25, ge=0, le=1)  # the share of an object that must still show
    min_side: float = Field(default=1, ge=0)  # of a box, in pixels

    def role_of(self, key: Path) -> Role | None:
        """Return the role that the user declared for the target at this path of keys, or None.

        The role "keep" (pass it through unchanged) on a dict holds for everything in that dict.
        """
        if len(key) > 1:
            dotted = ".".join(map(str, key))  # such as "objects.id"
            if dotted in self.roles:
                return self.roles[dotted]
        roles = [self._declared(part) for part in key]
        return "keep" if "keep" in roles else roles[-1]

    def _declared(self, part: Hashable) -> Role | None:
        """Return the role, such as "mask", that the user declared for one key of a path, or None."""
        if isinstance(part, tuple):  # a path into the arguments of a `Compose`
            return self.role_of(part)
        if str(part) in self.pass_through:
            return "keep"
        return self.roles.get(part) if isinstance(part, str | int) else None

    @field_validator("mirror_pairs")
    @classmethod
    def _pair_each_once(cls, pairs: MirrorPairs | None) -> MirrorPairs | None:
        """Refuse left-right pairs of keypoints in which a point has two different partners."""
        partners: dict[int, int] = {}
        for left, right in pairs or ():
            if partners.setdefault(left, right) != right or partners.setdefault(right, left) != left:
                raise ValueError(f"point {left} or {right} has two partners")
        return pairs
