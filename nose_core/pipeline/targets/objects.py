"""Objects: boxes are clipped, and those of which too little shows are dropped, with all of their fields."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...base.devices import upload
from ...base.errors import NoseError
from ...base.polygons import padded
from ...primitives.targets import MOST_CUT, MOST_ERASED
from ...primitives.trace import Outlines, Trace
from .boxes import read_all_boxes, write_boxes
from .columns import Path, label, name_of
from .instances import Extents, by_their_masks
from .keypoints import joined, move_keypoints, read_keypoints
from .kinds import OBJECTS, Kind
from .masks import paint_piece, read_masks
from .pieces import Pieces, split
from .reading import Targets
from .values import coordinates_like, mask_like, numbers, require_pixels, take

_CORNERS = [[0, 1], [2, 1], [2, 3], [0, 3]]
_ROUNDING = 1e-6


class Objects:
    """The objects that are left of a batch's. One that shows in two pieces of a mosaic is there twice.

    Attributes:
        owners: For each object, the piece that it is in.
        numbers: For each object, its number among those of all the images as they were given.
    """

    def __init__(self, pieces: Pieces) -> None:
        self.pieces = pieces
        self.targets = pieces.targets
        counts = np.array(self.targets.counts)
        in_pieces = counts[pieces.sources]
        self._firsts = counts.cumsum() - counts
        self.owners = np.arange(len(in_pieces)).repeat(in_pieces)
        offsets = self._firsts[pieces.sources] - (in_pieces.cumsum() - in_pieces)
        self.numbers = np.arange(len(self.owners)) + offsets[self.owners]
        self.masks: dict[Path, Tensor] = {}
        self.mask_areas = np.zeros(len(self.numbers))  # 0 unless measured

        mask_keys = self.targets.keys(Kind.MASKS)
        extents = _extents_of(self.targets) if mask_keys and pieces.rules.measure_masks else None
        polygons = _outlines_of(self.targets, extents)
        self.outlines = pieces.trace.outlines(polygons[self.numbers], self.owners)
        if mask_keys:
            self._drop_unless(self.outlines.uncut > 0)  # their masks need no painting
            self.masks = {key: self._painted(key) for key in mask_keys}
        if extents is not None:
            moved = Extents.of([self.masks[mask_keys[0]]])
            self.outlines = by_their_masks(self.outlines, extents.areas[self.numbers], moved)
            self.mask_areas = moved.areas
        self._drop_unless(self._show_enough())

    def columns(self) -> dict[Path, Any]:
        """Return the new value of each column that belongs to the objects."""
        pieces, targets = self.pieces, self.targets
        counts = np.bincount(self.owners // pieces.in_a_result, minlength=len(targets.sizes)).tolist()
        columns = {
            key: take(targets.columns[key], self.numbers, counts, pieces.as_tensors) for key in self._fields()
        }
        for key, masks in self.masks.items():
            pairs = zip(targets.originals(key), masks.split(counts), strict=True)
            columns[key] = [mask_like(original, result, pieces.as_tensors) for original, result in pairs]
        for key in targets.keys(Kind.KEYPOINTS):
            points = joined(read_keypoints(targets, key), key)[self.numbers]
            moved = move_keypoints(pieces, key, points, self.owners)
            columns[key] = pieces.like(key, split(moved, counts))
        for key in targets.keys(Kind.POLYGONS):
            columns[key] = self._polygons(key, counts)
        return columns | self._measured(columns, counts)

    def _fields(self, name: str | None = None) -> list[Path]:
        return [key for key in self.targets.keys(Kind.FIELD) if name in (None, name_of(key))]

    def _show_enough(self) -> np.ndarray:
        rules, outlines = self.pieces.rules, self.outlines
        shown = outlines.uncut * outlines.unhidden
        sides = (outlines.boxes[:, 2:] - outlines.boxes[:, :2]).min(axis=1)
        return (shown > max(rules.min_visibility - _ROUNDING, 1e-9)) & (sides > rules.min_side - _ROUNDING)

    def _drop_unless(self, kept: np.ndarray) -> None:
        if kept.all() or self._are_only_flagged():
            return
        self.owners = self.owners[kept]
        self.numbers = self.numbers[kept]
        self.mask_areas = self.mask_areas[kept]
        self.outlines = Outlines(*(part[kept] for part in self.outlines))
        self.masks = {key: masks[upload(kept, masks.device)] for key, masks in self.masks.items()}

    def _are_only_flagged(self) -> bool:
        """Return whether these are polygons with `ignore` flags, which keep their places, as words do."""
        are_polygons = self.targets.keys(Kind.POLYGONS) and not self.targets.keys(Kind.BOXES)
        return bool(are_polygons and self._fields("ignore")) and self.pieces.in_a_result == 1

    def _painted(self, key: Path) -> Tensor:
        masks = _read_instances(self.targets, key)
        example = next(filter(len, masks), masks[0])
        results = example.new_zeros((len(self.owners), *self.pieces.size[::-1]))
        done = 0
        for piece in np.unique(self.owners).tolist():
            source = self.pieces.sources[piece]
            own = (self.numbers[self.owners == piece] - self._firsts[source]).tolist()
            paint_piece(masks[source][own], self.pieces.trace, piece, 0, results[done : done + len(own)])
            done += len(own)
        return results

    def _polygons(self, key: Path, counts: list[int]) -> list[Any]:
        """They keep their corners, outside the image too."""
        pieces, every = self.pieces, _read_polygons(self.targets, key)
        lengths = [len(every[number]) for number in self.numbers]
        corners = np.concatenate([np.zeros((0, 2)), *(every[number] for number in self.numbers)])
        each = split(split(pieces.trace.points(corners, self.owners.repeat(lengths))[0], lengths), counts)
        if len(sides := set(map(len, every))) <= 1:
            return pieces.like(key, [np.reshape(own, (-1, max(sides, default=4), 2)) for own in each])
        example = next(filter(len, self.targets.columns[key]))[0]
        return [
            [coordinates_like(example, one, pieces.size, pieces.as_tensors) for one in own] for own in each
        ]

    def _measured(self, fields: dict[Path, Any], counts: list[int]) -> dict[Path, Any]:
        """Return the columns that the outlines give: boxes, areas, and flags."""
        outlines = self.outlines
        columns = {}
        boxes = split(outlines.boxes.clip(0, self.pieces.size * 2), counts)
        for key in self.targets.keys(Kind.BOXES):
            written = [
                write_boxes(corners, original, self.pieces.size, self.pieces.rules)
                for corners, original in zip(boxes, self.targets.originals(key), strict=True)
            ]
            columns[key] = self.pieces.like(key, written)
        for key in self._fields("area"):
            scaled = np.concatenate([numbers(areas, label(key)) for areas in fields[key]]) * outlines.growth
            areas = np.where(self.mask_areas > 0, self.mask_areas, scaled)
            columns[key] = self.pieces.like(key, split(areas, counts))
        for key in self._fields("ignore") if self.targets.keys(Kind.POLYGONS) else ():
            spoilt = (outlines.uncut < 1 - MOST_CUT) | (outlines.unhidden < 1 - MOST_ERASED)
            columns[key] = list(map(_flagged, fields[key], split(spoilt, counts)))
        return columns


def object_quads(targets: Targets) -> list[np.ndarray]:
    """Each image's boxes as polygons, unless it has targets that an op could spoil within them."""
    if targets.spatial != targets.keys(Kind.BOXES):
        return []
    return split(read_all_boxes(targets, targets.spatial[0])[:, _CORNERS], targets.counts)


def moved_boxes(targets: Targets, trace: Trace) -> list[np.ndarray]:
    """Return the M×4 boxes round each image's objects, where the trace has moved them."""
    if not targets.keys(*OBJECTS):
        return [np.zeros((0, 4))] * len(targets.sizes)
    owners = np.arange(len(targets.sizes)).repeat(targets.counts)
    return split(trace.outlines(_outlines_of(targets), owners).boxes, targets.counts)


def _outlines_of(targets: Targets, extents: Extents | None = None) -> np.ndarray:
    """Return M×P×2 corners for all the images: their boxes, or else their polygons or their masks' boxes.

    Given the `extents` of their masks, each object with a mask has the box round that.
    """
    if keys := targets.keys(Kind.BOXES):
        polygons = read_all_boxes(targets, keys[0])[:, _CORNERS]
    elif keys := targets.keys(Kind.POLYGONS):
        polygons = padded(_read_polygons(targets, keys[0]))
    else:
        return (extents or _extents_of(targets)).boxes[:, _CORNERS]
    if extents is None:
        return polygons
    boxes = np.c_[polygons.min(axis=1), polygons.max(axis=1)]
    return np.where(extents.areas[:, None] > 0, extents.boxes, boxes)[:, _CORNERS]


def _extents_of(targets: Targets) -> Extents:
    return Extents.of(_read_instances(targets, targets.keys(Kind.MASKS)[0]))


def _read_instances(targets: Targets, key: Path) -> list[Tensor]:
    stacks = read_masks(targets, key)
    for row, masks in enumerate(stacks):
        if masks.ndim != 3:
            raise NoseError(f"{label(key, row)} must be M×H×W, one for each object, not {tuple(masks.shape)}")
    return stacks


def _read_polygons(targets: Targets, key: Path) -> list[np.ndarray]:
    every = [
        numbers(points, label(key, row)) for row, own in enumerate(targets.columns[key]) for points in own
    ]
    if not all(one.shape[1:] == (2,) and len(one) >= 3 and np.isfinite(one).all() for one in every):
        raise NoseError(f"each of {label(key)} must be P×2: at least 3 finite (x, y) points")
    require_pixels(np.concatenate([np.zeros((0, 2)), *every]), label(key), targets.sizes[0])
    return every


def _flagged(flags: Any, more: np.ndarray) -> Any:
    if torch.is_tensor(flags):
        return flags.masked_fill(torch.from_numpy(more).to(flags.device), 1)
    return np.asarray(flags, bool) | more
