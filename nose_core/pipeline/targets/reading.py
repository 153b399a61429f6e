"""Telling what each of a batch's targets is."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Self

import torch
from pydantic import Field, NonNegativeInt, field_validator

from ...base.errors import NoseError
from ...base.sample import Size, describe
from ...data.in_memory import Images
from ...settings import Settings
from .columns import Path, are_dicts, columns_of, label, length_of, name_of, shape_of, with_column
from .lookalikes import is_a_picture, is_a_table_of_points, names_coordinates, seems_spatial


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
_OF_THE_IMAGE = re.compile(
    r"(image|img)_.*|((orig|original|ori|input|pad)_)?(size|shape)|index|idx|scale_factor"
)
_VISIBILITY = re.compile(r"(.*_)?vis(ible|ibility|ibilities)?")
_REMEDY = (
    'call it "mask", "masks", "boxes" (left, top, right, bottom), "keypoints" or "polygons", or make it a '
    "torchvision tv_tensor. If it does not depend on where pixels are, list it in pass_through"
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
    """`given` is a dict with a value for each image under each key, a list of dicts, or one bare column."""

    given: Any
    columns: dict[Path, Any]
    kinds: dict[Path, Kind]
    sizes: Sequence[Size]
    bare: bool = False

    @classmethod
    def of(cls, given: Any, sizes: Sequence[Size], rules: TargetRules, usual: str = "label") -> Self:
        """`usual` names a column that comes with no key."""
        if given is None:
            return cls(given, {}, {}, sizes)
        if usual == "label" and type(given) is torch.Tensor and given.ndim <= 2:  # quickly
            return cls(given, {(usual,): given}, {(usual,): Kind.LABEL}, sizes, bare=True)
        if are_dicts(given) and len(given) != len(sizes):
            raise NoseError(f"pass a dict of targets for each of the {len(sizes)} images, not {len(given)}")
        bare = not isinstance(given, Mapping) and not are_dicts(given)
        name = bare_name(given[0] if bare and length_of(given) else None, usual)
        columns: dict[Path, Any] = {(name,): given} if bare else columns_of(given, len(sizes))
        targets = cls(given, columns, {}, sizes, bare)
        for key in columns:
            if not any(name_of(part) in rules.pass_through for part in key):
                targets.kinds[key] = targets._declared(key)
        targets._find_objects()
        targets._settle_the_rest()
        return targets

    @classmethod
    def of_images(cls, given: Any, images: Images, rules: TargetRules, usual: str = "label") -> Self:
        """Read the targets as `of` does, but refuse any whose frame an EXIF rotation leaves in doubt."""
        targets = cls.of(given, images.sizes, rules, usual)
        if images.turned and targets.spatial:
            raise NoseError(
                "a PIL image has an EXIF rotation, so its masks, boxes or keypoints could refer to the "
                "upright picture or to the stored pixels. Pass ImageOps.exif_transpose(image) for the first, "
                "or np.asarray(image) for the second"
            )
        return targets

    def keys(self, *kinds: Kind) -> list[Path]:
        return [key for kind in kinds for key, own in self.kinds.items() if own is kind]

    @property
    def spatial(self) -> list[Path]:
        return [key for key, kind in self.kinds.items() if kind in SPATIAL]

    @property
    def counts(self) -> list[int]:
        """Of each image's objects."""
        return [length_of(value) or 0 for value in self.columns[self.keys(*OBJECTS)[0]]]

    def first(self, count: int) -> Any:
        """`given`, for only this many of the images."""
        if not isinstance(self.given, Mapping):
            return None if self.given is None else self.given[:count]
        each = {key: column for key, column in self.columns.items() if length_of(column) == len(self.sizes)}
        return self.with_columns({key: column[:count] for key, column in each.items()})

    def with_columns(self, changed: Mapping[Path, Any]) -> Any:
        """`given`, with these columns in place of its own."""
        given = self.given
        for key, column in changed.items():
            given = with_column(given, () if self.bare else key, column)
        return given

    def _example(self, key: Path) -> tuple[Any, Size]:
        """One image's value, which is not empty if any is not, and that image's size."""
        column = self.columns[key]
        pairs = zip(column, self.sizes, strict=True) if length_of(column) == len(self.sizes) else []
        filled = ((value, size) for value, size in pairs if value is not None and length_of(value) != 0)
        return next(filled, ([] if pairs else column, self.sizes[0]))

    def _declared(self, key: Path) -> Kind:
        """By its name or its type."""
        column, name, (example, size) = self.columns[key], name_of(key), self._example(key)
        kind, planes = SPATIAL_NAMES.get(name), len(shape_of(example)) > 2
        for tensor in filter(torch.is_tensor, (column, example)):
            kind = kind or SPATIAL_TYPES.get(type(tensor).__name__)
        if kind in (Kind.MASK, Kind.MASKS) and length_of(example) != 0:
            kind = Kind.MASKS if planes and name.endswith("masks") else Kind.MASK
        if not kind:
            return Kind.LABEL if len(key) == 1 and name in ("label", "labels") else Kind.OTHER
        if length_of(column) != len(self.sizes) or (kind is Kind.MASK and _has_gaps(column)):
            raise NoseError(f"{label(key)} must have a value for each of the {len(self.sizes)} images")
        if tuple(getattr(example, "canvas_size", size[::-1])) != size[::-1]:
            raise NoseError(
                f"{label(key)} has the canvas_size {example.canvas_size}, but its image is {size[::-1]}"
            )
        self._fill_gaps(key)
        return kind

    def _fill_gaps(self, key: Path) -> None:
        """An image that lacks a key has no objects, as torchvision's COCO has it."""
        if _has_gaps(self.columns[key]):
            self.columns[key] = [[] if value is None else value for value in self.columns[key]]

    def _find_objects(self) -> None:
        """Whatever is as long as its image's objects, in every image, belongs to them."""
        if len(boxes := self.keys(Kind.BOXES)) > 1:
            raise NoseError(
                f"{label(boxes[1])} is a second set of boxes; join them, and add a field to part them"
            )
        for key in self.keys(Kind.KEYPOINTS):
            if not self.keys(*OBJECTS) or len(shape_of(self._example(key)[0])) == 2:
                self.kinds[key] = Kind.POINTS
        counts = self.counts if self.keys(*OBJECTS) else []
        for key, kind in self.kinds.items():
            column, name = self.columns[key], name_of(key)
            if not counts or length_of(column) != len(counts) or _OF_THE_IMAGE.fullmatch(name):
                continue
            lengths = [0 if value is None else length_of(value) for value in column]
            if lengths != counts:
                self._refuse_if_of_objects(key, lengths, counts)
            elif kind in (Kind.LABEL, Kind.OTHER) and not all(value is None for value in column):
                self.kinds[key] = Kind.FIELD
                self._fill_gaps(key)
            elif kind is Kind.MASK and name.isdigit() and len(shape_of(self._example(key)[0])) == 3:
                self.kinds[key] = Kind.MASKS

    def _refuse_if_of_objects(self, key: Path, lengths: list[int | None], counts: list[int]) -> None:
        agree = [length == count for length, count in zip(lengths, counts, strict=True)]
        mostly = len({*lengths}) > 1 and None not in lengths and sum(agree) >= max(2, len(agree) * 3 / 4)
        if (
            self.kinds[key] in (*OBJECTS, Kind.KEYPOINTS)
            or (name_of(key) in _FIELDS and any(lengths))
            or mostly
        ):
            row = agree.index(False)
            raise NoseError(f"image {row} has {counts[row]} objects, but {lengths[row]} of {label(key)}")

    def _settle_the_rest(self) -> None:
        has_points, parents = self.keys(Kind.KEYPOINTS, Kind.POINTS), {key[:-1] for key in self.spatial}
        for key in self.keys(Kind.LABEL, Kind.OTHER, Kind.FIELD):
            kind, name, (example, size) = self.kinds[key], name_of(key), self._example(key)
            value = example[0] if kind is Kind.FIELD and len(example) else example  # of one object, or image
            if kind is Kind.LABEL and is_a_picture(shape_of(value), size):
                self.kinds[key] = Kind.MASK
            elif has_points and _VISIBILITY.fullmatch(name) and shape_of(value):
                raise NoseError(f"{label(key)} would not follow the keypoints; make it their third column")
            elif key[:-1] not in parents and names_coordinates(name_of(key[:-1])):
                raise NoseError(f"{label(key[:-1])} would not follow the image; {_REMEDY}")
            elif seems_spatial(name, value, size) or is_a_table_of_points(name, shape_of(example)):
                raise NoseError(f"{label(key)}, a {describe(example)}, would not follow the image; {_REMEDY}")


def _has_gaps(column: Any) -> bool:
    return isinstance(column, list | tuple) and any(value is None for value in column)


def bare_name(example: Any, usual: str) -> str:
    """Of a target with no key, from one image's. A single number is a label under any recipe."""
    return usual if shape_of(example) or length_of(example) == 0 else "label"
