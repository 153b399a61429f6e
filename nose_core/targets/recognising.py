"""Giving each target its kind, from its declared role, its name or its type. Any other array is refused."""

from collections.abc import Mapping, Sequence
from typing import NoReturn

import torch

from ..base.errors import NoseError
from ..base.sample import Size, describe
from .columns import Column, Columns, Path, Value, describe_key, length_of, name_of, shape_of
from .kinds import (
    IMAGE_FACTS,
    LABEL_NAMES,
    OBJECT_FIELDS,
    OBJECTS,
    ROLES,
    SPATIAL,
    SPATIAL_NAMES,
    SPATIAL_TYPES,
    VISIBILITY,
    Kind,
    names_coordinates,
)
from .rules import TargetRules


def recognise(columns: Columns, sizes: Sequence[Size], rules: TargetRules, usual: str) -> dict[Path, Kind]:
    """Decide what kind of target each key holds, such as a label, a mask or boxes.

    A declared role counts first, and then the name or the type. An unknown target is passed through, or
    refused if it could depend on where pixels are.

    Args:
        columns: For each path of keys, all the images' values.
        sizes: The images' sizes.
        rules: The user's options for targets, with any declared roles.
        usual: The kind of target that the recipe is for, such as "label".
    """
    examples = {key: _example_of(column, sizes) for key, column in columns.items()}
    shapes = {key: shape_of(example) for key, (example, _) in examples.items()}
    kinds: dict[Path, Kind] = {}
    for key, (example, _) in examples.items():
        if role := rules.role_of(key):
            kinds[key] = ROLES[role]
        elif kind := _spatial_kind(key, columns[key], example):
            kinds[key] = kind

    has_objects = any(kind in OBJECTS for kind in kinds.values())
    for key, kind in kinds.items():
        kinds[key] = _refined_kind(key, kind, len(shapes[key]), rules, has_objects=has_objects)

    # Objects that have keypoints but no boxes, as people do in pose data: objects×points×2 or ×3.
    has_people = any(kind is Kind.POINTS and len(shapes[key]) == 3 for key, kind in kinds.items())
    for key, (example, size) in examples.items():
        if key in kinds:
            continue
        if has_people and name_of(key) in OBJECT_FIELDS and shapes[key]:
            kinds[key] = Kind.OTHER  # keypoints without boxes are never dropped, so neither are their fields
        elif kind := _named_kind(key, example, size, has_objects=has_objects):
            kinds[key] = kind

    spatial = [key for key, kind in kinds.items() if kind in SPATIAL]
    unknown = [key for key in columns if key not in kinds]
    # Boxes are named first, since declaring them gives their fields a role too.
    for key in sorted(unknown, key=lambda key: not names_coordinates(name_of(key))):
        _require_harmless(key, examples[key][0], spatial, only_labels=usual == "label" and not spatial)
        kinds[key] = Kind.OTHER
    return {key: kinds[key] for key in columns}


def _example_of(column: Column, sizes: Sequence[Size]) -> tuple[Value, Size]:
    """Pick a typical value from a target's values for each image, and return it with its image's size.

    It is the first that is not empty, if there is one.
    """
    if length_of(column) != len(sizes):  # it belongs to the whole batch
        return column, sizes[0]
    empty = None
    for value, size in zip(column, sizes, strict=True):
        if length_of(value) == 0:
            empty = value
        elif value is not None:
            return value, size
    return empty, sizes[0]


def _spatial_kind(key: Path, column: Column, example: Value) -> Kind | None:
    """Recognise masks, boxes, keypoints and polygons by their name or torchvision's type; or return None.

    `column` has the target's values for all the images, and `example` is one image's.
    """
    name = name_of(key)
    if name == "pixel_mask":  # which Hugging Face's processors add, to mark their padding
        return Kind.MAP
    kind = SPATIAL_NAMES.get(name)
    for tensor in filter(torch.is_tensor, (column, example)):
        kind = kind or SPATIAL_TYPES.get(type(tensor).__name__)
    if kind in (Kind.MASK, Kind.MASKS) and example is not None and length_of(example) != 0:
        has_planes = len(shape_of(example)) > 2
        return Kind.MASKS if has_planes and name.endswith("masks") else Kind.MASK
    return kind


def _refined_kind(key: Path, kind: Kind, dimensions: int, rules: TargetRules, *, has_objects: bool) -> Kind:
    """Adjust a target's kind to whether the batch has objects (boxes, polygons or instance masks).

    Keypoints that belong to no object become loose points. A stack of masks with neither a name nor a role
    becomes the objects' instance masks. A per-object field with no objects is passed through. `dimensions`
    counts those of one image's value.
    """
    if kind is Kind.KEYPOINTS and (not has_objects or dimensions == 2):
        return Kind.POINTS
    is_unnamed = name_of(key).isdigit() and rules.role_of(key) is None
    if kind is Kind.MASK and has_objects and dimensions == 3 and is_unnamed:
        return Kind.MASKS
    if kind is Kind.FIELD and not has_objects:  # no image of this batch has an object to drop
        return Kind.OTHER
    return kind


def _named_kind(key: Path, example: Value, size: Size, *, has_objects: bool) -> Kind | None:
    """Recognise labels, the usual fields of objects, and facts about the image, by name; or return None.

    `example` is one image's value, and `size` is that image's. `has_objects` says whether the batch has
    boxes, polygons or instance masks.
    """
    name = name_of(key)
    shape = shape_of(example)
    if has_objects and name in OBJECT_FIELDS and shape:
        return Kind.FIELD
    if len(key) == 1 and name in LABEL_NAMES:
        if _is_a_picture(shape, size):
            return Kind.MASK
        # Beside objects, a list called "label" could be theirs or the image's.
        return None if has_objects and shape else Kind.LABEL
    if IMAGE_FACTS.fullmatch(name) and len(shape) < 2:
        return Kind.OTHER
    if name in OBJECT_FIELDS and length_of(example) == 0:
        return Kind.OTHER
    return None


def _is_a_picture(shape: tuple[int, ...], size: Size) -> bool:
    """Return whether an array has the image's shape, perhaps at another scale, as heat maps have."""
    if len(shape) < 2:
        return False
    for height, width in (shape[:2], shape[-2:]):
        is_scaled = min(width, height) >= 8 and abs(width * size.height / size.width - height) < 1
        if (width, height) == size or is_scaled:
            return True
    return False


def _require_harmless(key: Path, example: Value, spatial: Sequence[Path], *, only_labels: bool) -> None:
    """Refuse a target of no known role, unless it cannot depend on where pixels are.

    Args:
        key: The target's path of keys.
        example: One image's value of it.
        spatial: The keys of the batch's known masks, boxes, keypoints and polygons.
        only_labels: Whether the task has only whole-image labels, so that a flat list is harmless too.
    """
    name = name_of(key)
    parent = key[:-1]
    if names_coordinates(name_of(parent)) and all(parent != other[:-1] for other in spatial):
        _refuse(parent, "a dict")  # such as Pascal VOC's {"bndbox": {"xmin": ...}}
    if _is_scalar(example):
        return
    is_flat = len(shape_of(example)) == 1 and (torch.is_tensor(example) or all(map(_is_scalar, example)))
    if only_labels and is_flat and not names_coordinates(name):
        return  # such as a caption's tokens
    if VISIBILITY.fullmatch(name) and any(name_of(other) == "keypoints" for other in spatial):
        raise NoseError(f"{describe_key(key)} would not follow the keypoints; make it their third column")
    _refuse(key, f"a {describe(example)}")


def _is_scalar(value: Value) -> bool:
    """Return whether this is a single value, such as a number or a string, and no array, list or dict."""
    return not shape_of(value) and not isinstance(value, Mapping)


def _refuse(key: Path, what: str) -> NoReturn:
    """Raise the error that says how to give an unknown target a role. `what` describes its value."""
    name = name_of(key)
    written = name if name.isdigit() else f'"{name}"'
    others = ", ".join(f'"{role}"' for role in ROLES if role not in ("keep", "per_object"))
    raise NoseError(
        f"{describe_key(key)}, {what}, has no known role, and would not follow the image. "
        f'If it does not depend on where pixels are, pass targets={{{written}: "keep"}} to Augment '
        '(roles= to apply_op). Otherwise give it the role "per_object", for a value of each box, '
        f"or one of {others}"
    )
