"""Objects: boxes are clipped, and those of which too little shows are dropped, with all of their fields."""

import numpy as np
import torch
from torch import Tensor

from ..base.devices import upload
from ..base.errors import NoseError
from ..primitives.trace import Outlines, Trace
from .borders import as_bits
from .boxes import read_all_boxes, write_boxes
from .columns import Columns, Path, Value, describe_key, name_of, split
from .instances import Extents, measure_by_masks
from .keypoints import join_keypoints, move_keypoints, read_keypoints
from .kinds import OBJECTS, Kind
from .masks import paint_piece, read_masks
from .pieces import Pieces
from .polygons import Polygons, join_polygons, move_corners, polygons_like, read_polygons
from .reading import Targets
from .values import mask_like, take, to_floats

_CORNERS = [[0, 1], [2, 1], [2, 3], [0, 3]]  # of a box, by its left, top, right and bottom
_ROUNDING = 1e-6


class Objects:
    """The objects that are left of a batch's. One that shows in two pieces of a mosaic is there twice.

    Attributes:
        owners: For each object, the piece that it is in.
        numbers: For each object, its number among those of all the images as they were given.
    """

    def __init__(self, pieces: Pieces) -> None:
        """Move a batch's objects as their images were moved, and drop those of which too little shows.

        `pieces` has the targets, and the pieces of the augmented images: one for each, or several if it was
        mixed, as in a mosaic. Every piece starts with all the objects of the image that it shows.
        """
        self.pieces = pieces
        self.targets = pieces.targets
        counts = np.array(self.targets.counts)
        in_pieces = counts[pieces.sources]
        self._firsts = counts.cumsum() - counts  # the number of each image's first object
        self.owners = np.arange(len(in_pieces)).repeat(in_pieces)
        offsets = self._firsts[pieces.sources] - (in_pieces.cumsum() - in_pieces)
        self.numbers = np.arange(len(self.owners)) + offsets[self.owners]
        self.masks: dict[Path, Tensor] = {}
        self.mask_areas = np.zeros(len(self.numbers))  # 0 unless measured

        mask_keys = self.targets.keys(Kind.MASKS)
        extents = _extents_of(self.targets) if mask_keys and not pieces.for_testing else None
        self.outlines = self._move_outlines(extents)
        if mask_keys:
            self._drop_unless(self.outlines.uncut > 0)  # their masks need no painting
            self.masks = {key: self._paint_masks(key) for key in mask_keys}
        if extents is not None:
            moved = Extents.of([self.masks[mask_keys[0]]])
            self.outlines = measure_by_masks(self.outlines, extents.areas[self.numbers], moved)
            self.mask_areas = moved.areas
        self._drop_unless(self._show_enough())

    def columns(self) -> Columns:
        """Return, by key, each augmented image's boxes, instance masks, keypoints, polygons and fields.

        Fields are the other values that each object has, such as its class. Dropped objects are left out.
        """
        pieces = self.pieces
        targets = self.targets
        # The objects in each augmented image, which is made of `in_a_result` consecutive pieces.
        counts = np.bincount(self.owners // pieces.in_a_result, minlength=len(targets.sizes)).tolist()
        columns = {}
        for key in targets.keys(Kind.FIELD):
            columns[key] = take_field(targets, key, self.numbers, counts, as_tensor=pieces.as_tensors)
        for key, masks in self.masks.items():
            columns[key] = [
                mask_like(original, result, as_tensor=pieces.as_tensors)
                for original, result in zip(targets.originals(key), masks.split(counts), strict=True)
            ]
        for key in targets.keys(Kind.KEYPOINTS):
            points = join_keypoints(read_keypoints(targets, key), key)[self.numbers]
            moved = move_keypoints(pieces, key, points, self.owners)
            columns[key] = pieces.like(key, split(moved, counts))
        for key in targets.keys(Kind.POLYGONS):
            columns[key] = self._move_polygons(key, counts)
        return columns | self._measured_columns(columns, counts)

    def _move_outlines(self, extents: Extents | None) -> Outlines:
        """Move each object's outline as its image was moved, and return its new box and how much is left.

        `extents` has the boxes round the instance masks, if those are to serve as the outlines. If an op has
        replaced the objects' polygons, the replacements are moved instead.
        """
        trace = self.pieces.trace
        replaced = self.pieces.polygons
        if replaced is None:
            return trace.outlines(_outlines_of(self.targets, extents)[self.numbers], self.owners)
        outlines = trace.outlines(join_polygons(replaced.corners)[self.numbers], self.owners)
        return replaced.with_earlier_losses(outlines, self.numbers)

    def _show_enough(self) -> np.ndarray:
        """Return which objects are large and visible enough to keep."""
        rules = self.targets.rules
        min_visibility = 0 if self.pieces.for_testing else rules.min_visibility
        min_side = 0 if self.pieces.for_testing else rules.min_side
        boxes = self.outlines.boxes
        shown = self.outlines.uncut * self.outlines.unhidden
        sides = (boxes[:, 2:] - boxes[:, :2]).min(axis=1)
        return (shown > max(min_visibility - _ROUNDING, 1e-9)) & (sides > min_side - _ROUNDING)

    def _drop_unless(self, kept: np.ndarray) -> None:
        """Drop the objects whose flag in `kept` is False, unless they are to be marked `ignore` instead."""
        if kept.all() or self._are_only_flagged():
            return
        self.owners = self.owners[kept]
        self.numbers = self.numbers[kept]
        self.mask_areas = self.mask_areas[kept]
        self.outlines = Outlines(*(part[kept] for part in self.outlines))
        self.masks = {key: _take_masks(masks, np.flatnonzero(kept)) for key, masks in self.masks.items()}

    def _are_only_flagged(self) -> bool:
        """Return whether lost objects are marked `ignore` and not dropped, as words in text detection are.

        That holds for polygons with `ignore` flags and no boxes, unless images were combined, as in a mosaic.
        """
        are_polygons = self.targets.keys(Kind.POLYGONS) and not self.targets.keys(Kind.BOXES)
        return bool(are_polygons and self.targets.fields("ignore")) and self.pieces.in_a_result == 1

    def _paint_masks(self, key: Path) -> Tensor:
        """Warp the instance masks under `key` as their images were, and return them all as M×H×W."""
        masks = _read_instances(self.targets, key)
        example = next(filter(len, masks), masks[0])
        results = example.new_zeros((len(self.owners), *self.pieces.size[::-1]))
        done = 0
        for piece in np.unique(self.owners).tolist():  # an image, or its part in a mixed image
            source = self.pieces.sources[piece]
            # The piece's objects, by their indices within its source image.
            own = self.numbers[self.owners == piece] - self._firsts[source]
            paint_piece(
                _take_masks(masks[source], own), self.pieces.trace, piece, 0, results[done : done + len(own)]
            )
            done += len(own)
        return results

    def _move_polygons(self, key: Path, counts: list[int]) -> list[Value]:
        """Move the polygons under `key` as their images were. `counts` has each new image's objects.

        Returns:
            For each image, an M×P×2 array or, if polygons differ in their number of corners, a list of P×2.
        """
        pieces = self.pieces
        if pieces.polygons is None:
            given = read_polygons(self.targets, key)
        else:
            given = join_polygons(pieces.polygons.corners)
        moved = move_corners(pieces.trace, given[self.numbers], self.owners)
        each = split(moved, counts)
        return polygons_like(self.targets, key, each, self.numbers, pieces.size, as_tensor=pieces.as_tensors)

    def _measured_columns(self, fields: Columns, counts: list[int]) -> Columns:
        """Return, by key, each augmented image's new boxes, "area" values and `ignore` flags.

        Args:
            fields: By key, each image's values for the objects that it kept, with their old areas and flags.
            counts: The number of objects in each image.
        """
        targets = self.targets
        size = self.pieces.size
        columns = {}
        boxes = split(self.outlines.boxes.clip(0, (*size, *size)), counts)
        for key in targets.keys(Kind.BOXES):
            written = [
                write_boxes(corners, original, size, targets.rules)
                for corners, original in zip(boxes, targets.originals(key), strict=True)
            ]
            columns[key] = self.pieces.like(key, written)
        for key in targets.fields("area"):
            given = np.concatenate([to_floats(areas, describe_key(key)) for areas in fields[key]])
            areas = np.where(self.mask_areas > 0, self.mask_areas, given * self.outlines.growth)
            columns[key] = self.pieces.like(key, split(areas, counts))
        if targets.keys(Kind.POLYGONS):
            for key in targets.fields("ignore"):
                flags = split(self._given_flags(key)[self.numbers] | self.outlines.are_spoilt(), counts)
                columns[key] = [flags_like(*pair) for pair in zip(fields[key], flags, strict=True)]
        return columns

    def _given_flags(self, key: Path) -> np.ndarray:
        """Return the `ignore` flag of every given polygon, as the user set it or as an op then reset it."""
        replaced = self.pieces.polygons
        if replaced is not None and replaced.ignore is not None:
            return np.concatenate(replaced.ignore)
        return np.concatenate(_read_flags(self.targets, key))


def _take_masks(masks: Tensor, indices: np.ndarray) -> Tensor:
    """Return `masks[indices]` of M×H×W masks, by whole copies, which are many times as fast as indexing."""
    return as_bits(masks).index_select(0, upload(indices, masks.device)).view(masks.dtype)


def take_field(
    targets: Targets, key: Path, numbers: np.ndarray, counts: list[int], *, as_tensor: bool
) -> list[Value]:
    """Return each new image's values of a field, for the objects with these numbers in the batch."""
    are_texts = name_of(key) == "texts"  # which stay lists even in a batch that has none
    return take(targets.columns[key], numbers, counts, as_tensor=as_tensor and not are_texts)


def objects_as_polygons(targets: Targets, trace: Trace, *, trims: bool = False) -> Polygons | None:
    """Return the batch's polygons, or else its boxes as polygons, for ops that look at the objects.

    They follow `trace`, the record of how each image is moved. With neither kind of target, it is None. With
    `trims`, polygons that are cut short become the parts that show, but boxes do not.
    """
    keys = targets.keys(Kind.POLYGONS, Kind.BOXES)
    if not keys:
        return None
    is_alone = targets.spatial == keys[:1]
    if targets.kinds[keys[0]] is Kind.BOXES:
        quads = read_all_boxes(targets, keys[0])[:, _CORNERS]
        return Polygons(split(quads, targets.counts), None, trace, are_the_only_targets=is_alone)
    corners = split(read_polygons(targets, keys[0]), targets.counts)
    return Polygons(corners, read_ignore_flags(targets), trace, are_the_only_targets=is_alone, trims=trims)


def read_ignore_flags(targets: Targets) -> list[np.ndarray] | None:
    """Return each image's don't-care flags, if the targets have any."""
    keys = targets.fields("ignore")
    if not keys:
        return None
    return _read_flags(targets, keys[0])


def _read_flags(targets: Targets, key: Path) -> list[np.ndarray]:
    """Return each image's values under this key as an array of booleans."""
    return [to_floats(flags, describe_key(key)) != 0 for flags in targets.columns[key]]


def flags_like(original: Value, flags: np.ndarray) -> Value:
    """Return one image's new `ignore` flags as an array of booleans, or as a tensor like the original."""
    return torch.from_numpy(flags).to(original) if torch.is_tensor(original) else flags


def moved_boxes(targets: Targets, trace: Trace) -> list[np.ndarray]:
    """Return each image's M×4 boxes round its objects, after the moves that `trace` has recorded."""
    if not targets.keys(*OBJECTS):
        return [np.zeros((0, 4))] * len(targets.sizes)
    owners = np.arange(len(targets.sizes)).repeat(targets.counts)
    return split(trace.outlines(_outlines_of(targets), owners).boxes, targets.counts)


def _outlines_of(targets: Targets, extents: Extents | None = None) -> np.ndarray:
    """Return an outline for each object of the batch, as M×P×2 corners, before any op.

    It is the object's box, or else its polygon, or else the box round its instance mask. Given `extents`, the
    masks' measured boxes and areas, all outlines are boxes, and a mask that is not empty gives its own.
    """
    if keys := targets.keys(Kind.BOXES):
        polygons = read_all_boxes(targets, keys[0])[:, _CORNERS]
    elif keys := targets.keys(Kind.POLYGONS):
        polygons = read_polygons(targets, keys[0])
    else:
        return (extents or _extents_of(targets)).boxes[:, _CORNERS]
    if extents is None:
        return polygons
    boxes = np.c_[polygons.min(axis=1), polygons.max(axis=1)]
    return np.where(extents.areas[:, None] > 0, extents.boxes, boxes)[:, _CORNERS]


def _extents_of(targets: Targets) -> Extents:
    """Return the tight box and the area of every instance mask in the batch, before any op."""
    return Extents.of(_read_instances(targets, targets.keys(Kind.MASKS)[0]))


def _read_instances(targets: Targets, key: Path) -> list[Tensor]:
    """Return each image's M×H×W instance masks."""
    stacks = read_masks(targets, key)
    for row, masks in enumerate(stacks):
        if masks.ndim != 3:
            raise NoseError(
                f"{describe_key(key, row)} must be M×H×W, one for each object, not {tuple(masks.shape)}"
            )
    return stacks
