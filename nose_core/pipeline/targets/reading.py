"""Telling what each of a batch's targets is, and handing them back in the structure that they came in."""

import math
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Self

import torch
from PIL import Image
from pydantic import Field, NonNegativeInt, field_validator

from ...base.errors import NoseError
from ...base.sample import Size, describe
from ...settings import Settings


class Kind(Enum):
    LABEL = auto()  # of the whole image
    MASK = auto()  # semantic
    MASKS = auto()  # one for each object
    BOXES = auto()
    KEYPOINTS = auto()  # of the objects
    POINTS = auto()  # keypoints that belong to no box, and so keep their number
    POLYGONS = auto()
    FIELD = auto()  # any other value for each object, such as its class
    OTHER = auto()  # passed through


OBJECTS = (Kind.BOXES, Kind.POLYGONS, Kind.MASKS)  # the first that a batch has says which objects are left
SPATIAL = (*OBJECTS, Kind.MASK, Kind.KEYPOINTS, Kind.POINTS)
SPATIAL_NAMES: dict[str, Kind] = {kind.name.lower(): kind for kind in SPATIAL if kind is not Kind.POINTS}
SPATIAL_TYPES = {"BoundingBoxes": Kind.BOXES, "KeyPoints": Kind.KEYPOINTS, "Mask": Kind.MASK}  # torchvision's
_FIELDS = ("labels", "area", "iscrowd", "ignore")
_OF_THE_IMAGE = re.compile(r"(image|img)_.*|.*(size|shape|path|index|idx)")
_COORDINATES = re.compile(
    r"(gt_|target_)?(b?box(es)?|landmarks?|key_?points?|kpts?|joints|points|polygons?|segmentations?|masks?)",
    re.I,
)
_NAMES = (
    'name it "mask", "masks", "boxes", "keypoints" or "polygons", or make it a torchvision tv_tensor. '
    "If it does not depend on where pixels are, list it in pass_through"
)


class TargetRules(Settings):
    ignore_index: int = 255  # what a semantic mask holds where nothing of the image is
    mirror_pairs: tuple[tuple[NonNegativeInt, NonNegativeInt], ...] | None = None  # of keypoints' numbers
    min_visibility: float = Field(default=0.25, ge=0, le=1)  # the share of an object that must still show
    min_side: float = Field(default=1, ge=0)  # of a box, in pixels
    pass_through: tuple[str, ...] = ()  # keys to leave alone, whatever they look like

    @field_validator("mirror_pairs")
    @classmethod
    def _pair_each_once(cls, pairs: Any) -> Any:
        partners: dict[int, int] = {}
        for left, right in pairs or ():
            if (partners.setdefault(left, right), partners.setdefault(right, left)) != (right, left):
                raise ValueError(f"point {left} or {right} has two partners")
        return pairs


@dataclass(frozen=True)
class Targets:
    """As columns: for each key, a value for each image. `given` is a dict of those, a list with a dict for
    each image, or one bare column. A key may be a path, whose last part is its name."""

    given: Any
    columns: dict[Hashable, Any]
    kinds: dict[Hashable, Kind]
    sizes: Sequence[Size]

    @classmethod
    def of(cls, given: Any, sizes: Sequence[Size], rules: TargetRules, bare: str = "label") -> Self:
        """`bare` names a column that comes with no key."""
        if given is None:
            return cls(given, {}, {}, sizes)
        if bare == "label" and type(given) is torch.Tensor and given.ndim <= 2:  # the usual case, quickly
            return cls(given, {bare: given}, {bare: Kind.LABEL}, sizes)
        columns = _columns(given, len(sizes), bare)
        asked = {key: values for key, values in columns.items() if name_of(key) not in rules.pass_through}
        kinds = {key: _kind(key, values, sizes) for key, values in asked.items()}
        if not _has_keys(given) and kinds[bare] is Kind.OTHER:
            kinds[bare] = Kind.LABEL
        targets = cls(given, columns, kinds, sizes)
        targets._find_fields()
        return targets

    def keys(self, *kinds: Kind) -> list[Hashable]:
        return [key for kind in kinds for key, own in self.kinds.items() if own is kind]

    @property
    def spatial(self) -> list[Hashable]:
        return self.keys(*SPATIAL) if len(self.kinds) > 1 or Kind.LABEL not in self.kinds.values() else []

    @property
    def counts(self) -> list[int]:
        """Of each image's objects."""
        return [length_of(value) or 0 for value in self.columns[self.keys(*OBJECTS)[0]]]

    def first(self, count: int) -> Any:
        """`given`, for only this many of the images."""
        if not isinstance(self.given, Mapping):
            return None if self.given is None else self.given[:count]
        return {
            key: each[:count] if length_of(each) == len(self.sizes) else each
            for key, each in self.given.items()
        }

    def with_columns(self, changed: Mapping[Hashable, Any]) -> Any:
        """`given`, with these columns in place of its own."""
        if not changed:
            return self.given
        if isinstance(self.given, Mapping):
            return {**self.given, **changed}
        if not _has_keys(self.given):
            return next(iter(changed.values()))
        rows = zip(*changed.values(), strict=True)
        return [
            {**own, **dict(zip(changed, row, strict=True))} for own, row in zip(self.given, rows, strict=True)
        ]

    def _find_fields(self) -> None:
        """Whatever else is as long as its image's objects, in every image, belongs to them."""
        if len(boxes := self.keys(Kind.BOXES)) > 1:
            raise NoseError(
                f"{label(boxes[1])} is a second set of boxes; join them, with a field that tells them apart"
            )
        for key in self.keys(Kind.KEYPOINTS):
            if not self.keys(*OBJECTS) or any(len(shape_of(points)) == 2 for points in self.columns[key]):
                self.kinds[key] = Kind.POINTS
        if not self.keys(*OBJECTS):
            return
        counts = self.counts
        for key, kind in self.kinds.items():
            values, name = self.columns[key], name_of(key)
            lengths = (
                list(map(length_of, values)) if length_of(values) == len(counts) else [None] * len(counts)
            )
            if lengths == counts and kind in (Kind.LABEL, Kind.OTHER) and not _OF_THE_IMAGE.fullmatch(name):
                self.kinds[key] = Kind.FIELD
            elif lengths == counts and kind is Kind.MASK and name != "mask" and len(shape_of(values[0])) == 3:
                self.kinds[key] = Kind.MASKS
            elif lengths != counts and (
                kind in (*OBJECTS, Kind.KEYPOINTS) or (name in _FIELDS and any(lengths))
            ):
                row = next(row for row, count in enumerate(counts) if lengths[row] != count)
                raise NoseError(
                    f"image {row} has {counts[row]} objects, but its {label(key)} is {describe(values[row])}"
                )


def name_of(key: Hashable) -> str:
    return str(key[-1] if isinstance(key, tuple) else key)


def label(key: Hashable, row: int | None = None) -> str:
    """For messages."""
    by_place = isinstance(key, tuple) and isinstance(key[-1], int)
    name = f"the target at position {name_of(key)}" if by_place else repr(name_of(key))
    return name if row is None else f"{name} of image {row}"


def length_of(value: Any) -> int | None:
    return len(value) if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0 else None


def shape_of(value: Any) -> tuple[int, ...]:
    if isinstance(value, Image.Image):
        return value.size[::-1]
    if isinstance(value, list | tuple):
        return (len(value), *(shape_of(value[0]) if value else ()))
    return tuple(getattr(value, "shape", ()))


def _has_keys(given: Any) -> bool:
    is_list = isinstance(given, list | tuple) and bool(given)
    return isinstance(given, Mapping) or (is_list and all(isinstance(each, Mapping) for each in given))


def _columns(given: Any, count: int, bare: str) -> dict[Hashable, Any]:
    if not _has_keys(given):
        return {bare: given}
    if isinstance(given, Mapping):
        return dict(given)
    if len(given) != count:
        raise NoseError(f"pass a dict of targets for each of the {count} images, not {len(given)}")
    keys = dict.fromkeys(key for each in given for key in each)
    return {key: [each.get(key) for each in given] for key in keys}


def _kind(key: Hashable, values: Any, sizes: Sequence[Size]) -> Kind:
    name, per_image = name_of(key), length_of(values) == len(sizes)
    rows = values if per_image and isinstance(values, list | tuple) else values[:1] if per_image else [values]
    row, first = next(((row, value) for row, value in enumerate(rows) if length_of(value) != 0), (0, rows[0]))
    shape, kind = shape_of(first), SPATIAL_NAMES.get(name)
    for tensor in filter(torch.is_tensor, (values, first)):
        kind = kind or SPATIAL_TYPES.get(type(tensor).__name__)
    if kind is Kind.MASKS and len(shape) == 2:
        kind = Kind.MASK
    if not kind and _is_a_picture(shape, sizes[row]) and name in ("label", "labels"):
        kind = Kind.MASK
    if kind and (not per_image or any(value is None for value in rows)):
        raise NoseError(
            f"{label(key)} must have a value for each of the {len(sizes)} images, if only an empty one"
        )
    nameless_table = name.isdigit() and len(shape) > 1 and shape[-1] in (2, 3, 4)
    if not kind and (_is_a_picture(shape, sizes[row]) or _holds_coordinates(name, first) or nameless_table):
        raise NoseError(f"{label(key)} would not follow the image; {_NAMES}")
    return kind or (Kind.LABEL if name in ("label", "labels") else Kind.OTHER)


def _is_a_picture(shape: tuple[int, ...], size: Size) -> bool:
    """Of the image's own shape, perhaps at another scale, as heat maps are."""
    return any(
        (width, height) == size
        or (min(width, height) >= 8 and abs(width * size.height / size.width - height) < 1)
        for height, width in ({shape[:2], shape[-2:]} if len(shape) > 1 else ())
    )


def _holds_coordinates(name: str, value: Any) -> bool:
    if isinstance(value, list | tuple) and value and isinstance(value[0], Mapping):
        value = value[0]
    if isinstance(value, Mapping):
        return any(_holds_coordinates(str(key), inner) for key, inner in value.items())
    return bool(_COORDINATES.fullmatch(name)) and math.prod(shape_of(value)) > 1
