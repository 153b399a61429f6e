"""Mapping a model's predictions back from the images that `prepare` gave to the original ones."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..base.devices import from_numpy, upload
from ..base.errors import NoseError
from ..base.sample import Size, describe, size_of
from ..data.in_memory import as_tensor, is_one_image
from ..primitives.geometry import Crop
from ..targets import Kind, TargetRules, Value
from ..targets.borders import as_bits
from ..targets.boxes import read_boxes, write_boxes
from ..targets.columns import (
    Column,
    Path,
    are_dicts,
    columns_of,
    describe_key,
    length_of,
    name_of,
    shape_of,
    with_column,
)
from ..targets.keypoints import are_missing
from ..targets.kinds import ROLES, SPATIAL_NAMES, SPATIAL_TYPES, names_coordinates
from ..targets.values import coordinates_like, mask_like, to_floats
from .finish import NetworkInput, joined_sizes

_SCORES = (
    "scores",
    "logits",
    "probabilities",
)  # the last word of a key whose table of numbers passes through
_DENSE = (Kind.MASK, Kind.MASKS, Kind.MAP, Kind.IMAGE)


class Placement(NamedTuple):
    """Where an image lies in its prepared copy. The copy's point p shows the image's `p × scale + offset`."""

    original: Size
    prepared: Size
    scale: np.ndarray  # in x and y
    offset: np.ndarray
    depends_on_batch: bool = False  # as the prepared size does with the fit "patch"

    def points(self, points: np.ndarray) -> np.ndarray:
        """Map …×2 points (x, y) from the prepared image to the original."""
        return points * self.scale + self.offset


def restore_predictions(
    predictions: Value, originals: Value, network_input: NetworkInput, rules: TargetRules, usual: str
) -> Value:
    """Return predictions in the coordinates of the original images, in the structure that they came in.

    Args:
        predictions: A dict of batched values, a dict for each image, or one bare value of the `usual` kind.
        originals: The images that were prepared together, or their (height, width). For one image alone,
            `predictions` are that image's.
        network_input: What prepared them.
        rules: The format of boxes, the ignore index, and any declared roles.
        usual: The name of a prediction that comes with no key, such as "mask".
    """
    if _is_one_original(originals):
        return restore_predictions([predictions], [originals], network_input, rules, usual)[0]
    placements = _place(_sizes_of(originals), network_input)
    count = len(placements)
    if are_dicts(predictions) and len(predictions) != count:
        raise NoseError(f"pass a dict of predictions for each of the {count} images, not {len(predictions)}")
    is_bare = not isinstance(predictions, Mapping) and not are_dicts(predictions)
    columns = {(usual,): predictions} if is_bare else columns_of(predictions, count)

    for key, column in columns.items():
        kind = _kind_of(key, column, rules)
        if kind is None:
            continue
        if length_of(column) != count:
            raise NoseError(f"{describe_key(key)} must have a value for each of the {count} images")
        restored = [
            _restore_value(value, kind, placement, rules, describe_key(key, row))
            for row, (value, placement) in enumerate(zip(column, placements, strict=True))
        ]
        predictions = with_column(predictions, () if is_bare else key, _column_like(column, restored))
    return predictions


def _is_a_size(value: Value) -> bool:
    """Return whether this is a (height, width), and not an image or several."""
    return not isinstance(value, Image.Image) and shape_of(value) == (2,)


def _is_one_original(originals: Value) -> bool:
    """Return whether this is one image or one (height, width), and not a batch of them."""
    if _is_a_size(originals):
        return True
    is_table_of_sizes = not isinstance(originals, Image.Image) and shape_of(originals)[1:] == (2,)
    return is_one_image(originals) and not is_table_of_sizes


def _sizes_of(originals: Value) -> list[Size]:
    """Return the size of each of a batch's original images, given as images or as (height, width)."""
    if not length_of(originals):
        raise NoseError(f"pass the original images, or each one's (height, width), not {describe(originals)}")
    sizes = []
    for original in originals:
        if not _is_a_size(original):
            sizes.append(size_of(as_tensor(original)))
            continue
        height, width = to_floats(original, "a size").tolist()
        if min(height, width) < 1 or height % 1 or width % 1:
            raise NoseError(f"a size must be a height and a width in whole pixels, not {height:g}×{width:g}")
        sizes.append(Size(int(width), int(height)))
    return sizes


def _place(sizes: Sequence[Size], network_input: NetworkInput) -> list[Placement]:
    """Work out where images of these sizes lie after `prepare`, from the very crop that it applies."""
    if network_input.size is None:
        return [Placement(size, size, scale=np.ones(2), offset=np.zeros(2)) for size in sizes]
    crop = network_input.test_crop(sizes)
    matrices = Crop.sources(crop.arguments(joined_sizes(sizes), "bilinear"))
    depends_on_batch = network_input.settings.fit == "patch"
    return [
        Placement(size, crop.size, matrix.diagonal()[:2], matrix[:2, 2], depends_on_batch)
        for size, matrix in zip(sizes, matrices, strict=True)
    ]


def _kind_of(key: Path, column: Column, rules: TargetRules) -> Kind | None:
    """Recognise a prediction by its declared role, its name or its type. Return None if it passes through.

    `column` has its value for each image. An unknown one is refused if it may depend on where pixels are.
    """
    name = name_of(key)
    example = next((value for value in column if length_of(value)), None) if length_of(column) else None
    dimensions = len(shape_of(example))
    role = rules.role_of(key)
    if name == "area" and role in (None, "per_object"):
        return Kind.FIELD  # the only field that changes
    if role:
        return None if role in ("keep", "per_object", "label") else ROLES[role]
    tensor = column if torch.is_tensor(column) else example
    kind = SPATIAL_NAMES.get(name) or SPATIAL_TYPES.get(type(tensor).__name__)
    if kind:
        return kind
    if name == "logits" and dimensions == 3:  # a plane for each class
        return Kind.MASK
    are_scores = name.rpartition("_")[2] in _SCORES and dimensions <= 2
    if are_scores or example is None or (dimensions <= 1 and not names_coordinates(name)):
        return None
    raise NoseError(
        f"{describe_key(key)}, a {describe(example)}, has no known role, so cannot be mapped back. Pass "
        f'roles={{"{name}": ...}} with "boxes", "keypoints", "polygons", "mask" (for logits too), '
        '"map" or "keep"'
    )


def _restore_value(value: Value, kind: Kind, placement: Placement, rules: TargetRules, name: str) -> Value:
    """Map one image's prediction of this kind back to the original. `name` is what an error calls it."""
    if value is None:
        return None
    if kind in _DENSE:
        return _restore_dense(value, kind, placement, rules, name)
    is_ragged = isinstance(value, list | tuple) and len(set(map(shape_of, value))) > 1
    if kind is Kind.POLYGONS and is_ragged:
        return [_restore_value(polygon, kind, placement, rules, name) for polygon in value]
    if torch.is_tensor(value) and value.dtype == torch.bfloat16:  # which NumPy lacks
        value = value.float()

    if kind is Kind.FIELD:
        restored = to_floats(value, name) * placement.scale.prod()
    elif kind is Kind.BOXES:
        corners = read_boxes(value, placement.prepared, rules, name).reshape(-1, 2, 2)
        clipped = placement.points(corners).clip(0, placement.original)
        restored = write_boxes(clipped.reshape(-1, 4), value, placement.original, rules)
    else:
        restored = _restore_points(to_floats(value, name), kind, placement, name)
    return coordinates_like(value, np.asarray(restored), placement.original, as_tensor=False)


def _restore_points(points: np.ndarray, kind: Kind, placement: Placement, name: str) -> np.ndarray:
    """Map keypoints or polygons' corners back, in place. A third column, such as a score, stays as it is."""
    if not points.size:
        return points
    if points.ndim < 2 or points.shape[-1] not in (2, 3):
        raise NoseError(
            f"{name} must be points of x, y and perhaps a third value, not of shape {points.shape}"
        )
    is_present = ~are_missing(points) if kind is Kind.KEYPOINTS else np.ones(points.shape[:-1], bool)
    points[is_present, :2] = placement.points(points[is_present, :2])
    return points


def _restore_dense(value: Value, kind: Kind, placement: Placement, rules: TargetRules, name: str) -> Value:
    """Resample …×h×w masks, logits or maps, which cover the prepared image, onto the original's pixels.

    Floats are interpolated, unless they are a map. What the prepared image did not show becomes 0, or the
    ignore index in a mask of integers.
    """
    if length_of(value) == 0 and len(shape_of(value)) < 3:
        return value
    planes = value.as_subclass(Tensor) if torch.is_tensor(value) else from_numpy(np.asarray(value))
    _require_shape_of_input(planes, placement, name)
    interpolate = planes.is_floating_point() and kind is not Kind.MAP
    planes, rows_shown = _resample_along(planes, placement, axis=1, interpolate=interpolate)
    planes, columns_shown = _resample_along(planes, placement, axis=0, interpolate=interpolate)

    is_unseen = ~np.outer(rows_shown, columns_shown)
    if is_unseen.any():
        has_classes = kind is Kind.MASK and not planes.is_floating_point() and planes.dtype != torch.bool
        fill = rules.ignore_index if has_classes and rules.ignore_index else 0
        if fill and not torch.iinfo(planes.dtype).min <= fill <= torch.iinfo(planes.dtype).max:
            planes = planes.long()
        planes = torch.where(upload(is_unseen, planes.device), planes.new_tensor(fill), planes)
    return mask_like(value, planes, as_tensor=False)


def _require_shape_of_input(planes: Tensor, placement: Placement, name: str) -> None:
    """Refuse …×h×w values that cannot cover the prepared image at any stride, as their shape is another."""
    prepared = placement.prepared
    if planes.ndim >= 2:
        width, height = size_of(planes)
        aspect = prepared.height / prepared.width
        # A network rounds each side of its output by less than one cell.
        has_its_shape = abs(height - width * aspect) <= max(1, aspect)
        is_of_another_batch = placement.depends_on_batch and (
            width > prepared.width or height > prepared.height
        )
        if has_its_shape and not is_of_another_batch:
            return
    raise NoseError(
        f"{name} is {describe(planes)}, but must end in the prepared images' height and width, "
        f"{prepared.height}×{prepared.width}, or in those over a stride. "
        "Pass all the images that were prepared together"
    )


def _resample_along(
    planes: Tensor, placement: Placement, axis: int, *, interpolate: bool
) -> tuple[Tensor, np.ndarray]:
    """Resample …×h×w values along x (axis 0) or y (axis 1), at the centres of the original image's pixels.

    Returns:
        The new values, and for each pixel along that axis, whether the prepared image showed it.
    """
    dim = -1 - axis
    cells = planes.shape[dim]
    side = placement.original[axis]
    cells_per_pixel = cells / placement.prepared[axis] / placement.scale[axis]
    places = (np.arange(side) + 0.5 - placement.offset[axis]) * cells_per_pixel
    is_shown = (places >= 0) & (places < cells)

    # Only cells that overlap the image are read, so that nothing predicted for the padding leaks into it.
    first, last = np.floor(places[[0, -1]]).clip(0, cells - 1)
    if not interpolate:
        nearest = upload(places.clip(first, last).astype(np.int64), planes.device)
        return as_bits(planes.detach()).index_select(dim, nearest).view(planes.dtype), is_shown
    centres = (places - 0.5).clip(first, last)
    before = planes.index_select(dim, upload(np.floor(centres).astype(np.int64), planes.device))
    after = planes.index_select(dim, upload(np.ceil(centres).astype(np.int64), planes.device))
    weights = torch.from_numpy(centres % 1).to(planes.dtype)
    weights = upload(weights[:, None] if axis == 1 else weights, planes.device)
    return torch.lerp(before, after, weights), is_shown


def _column_like(column: Column, values: list[Value]) -> Column:
    """Stack each image's new value if the old ones were stacked and the new are alike, or else list them."""
    if isinstance(column, list | tuple) or len({value.shape for value in values}) > 1:
        return values
    return torch.stack(values) if torch.is_tensor(column) else np.stack(values)
