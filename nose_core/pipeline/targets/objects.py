"""Objects: boxes are clipped, and those of which too little shows are dropped, with all of their fields."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...base.errors import NoseError
from ...base.polygons import padded
from ...primitives.targets import MOST_CUT, MOST_ERASED
from ...primitives.trace import Outlines, Trace
from .boxes import read_all_boxes, write_boxes
from .columns import Path, label, name_of
from .keypoints import joined, move_keypoints, read_keypoints
from .kinds import Kind
from .masks import paint_piece, read_masks
from .pieces import Pieces, split
from .reading import Targets
from .values import coordinates_like, mask_like, numbers, require_pixels, take

_CORNERS = [[0, 1], [2, 1], [2, 3], [0, 3]]
_ROUNDING = 1e-6


class Objects:
    """Those that are left of a batch's. One that shows in two pieces of a mosaic is there twice."""

    def __init__(self, pieces: Pieces) -> None:
        self.pieces, self.targets = pieces, pieces.targets
        counts = np.array(self.targets.counts)
        self._firsts, in_pieces = counts.cumsum() - counts, counts[pieces.sources]
        # For each: the piece that it is in, and its number among the objects of all the images.
        self.owners = np.arange(len(in_pieces)).repeat(in_pieces)
        offsets = self._firsts[pieces.sources] - (in_pieces.cumsum() - in_pieces)
        self.numbers = np.arange(len(self.owners)) + offsets[self.owners]
        self.outlines: Outlines | None = None
        if (polygons := _outlines_of(self.targets)) is not None:
            self.outlines = pieces.trace.outlines(polygons[self.numbers], self.owners)
            # Polygons with flags keep their places, as in text detection.
            if self.targets.keys(Kind.BOXES) or not self._fields("ignore") or pieces.in_a_result > 1:
                self._keep(self._show_enough(self.outlines))

    def columns(self) -> dict[Path, Any]:
        targets, as_tensors = self.targets, self.pieces.as_tensors
        masks = {key: self._masks(key) for key in targets.keys(Kind.MASKS)}
        if not self.outlines:  # so only the masks can say which objects are left
            left = next(iter(masks.values())).flatten(1).bool().any(dim=1)
            masks = {key: each[left] for key, each in masks.items()}
            self._keep(left.cpu().numpy())
        counts = np.bincount(self.owners // self.pieces.in_a_result, minlength=len(targets.sizes)).tolist()
        columns = {
            key: take(targets.columns[key], self.numbers, counts, as_tensors) for key in self._fields()
        }
        for key, each in masks.items():
            pairs = zip(targets.columns[key], each.split(counts), strict=True)
            columns[key] = [mask_like(original, result, as_tensors) for original, result in pairs]
        for key in targets.keys(Kind.KEYPOINTS):
            points = joined(read_keypoints(targets, key), key)[self.numbers]
            columns[key] = self.pieces.like(
                key, split(move_keypoints(self.pieces, key, points, self.owners), counts)
            )
        columns |= {key: self._polygons(key, counts) for key in targets.keys(Kind.POLYGONS)}
        return columns | self._measured(self.outlines, columns, counts) if self.outlines else columns

    def _fields(self, name: str | None = None) -> list[Path]:
        return [key for key in self.targets.keys(Kind.FIELD) if name in (None, name_of(key))]

    def _show_enough(self, outlines: Outlines) -> np.ndarray:
        rules, shown = self.pieces.rules, outlines.uncut * outlines.unhidden
        sides = (outlines.boxes[:, 2:] - outlines.boxes[:, :2]).min(axis=1)
        return (shown > max(rules.min_visibility - _ROUNDING, 1e-9)) & (sides > rules.min_side - _ROUNDING)

    def _keep(self, kept: np.ndarray) -> None:
        self.owners, self.numbers = self.owners[kept], self.numbers[kept]
        self.outlines = self.outlines and Outlines(*(part[kept] for part in self.outlines))

    def _masks(self, key: Path) -> Tensor:
        masks, done = read_masks(self.targets, key), 0
        example = next(filter(len, masks), masks[0])
        results = example.new_zeros((len(self.owners), *self.pieces.size[::-1]))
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

    def _measured(self, outlines: Outlines, fields: dict[Path, Any], counts: list[int]) -> dict[Path, Any]:
        """The columns that the outlines give: boxes, areas, and flags."""
        columns, boxes = {}, split(outlines.boxes.clip(0, self.pieces.size * 2), counts)
        for key in self.targets.keys(Kind.BOXES):
            written = [
                write_boxes(corners, original, self.pieces.size, self.pieces.rules)
                for corners, original in zip(boxes, self.targets.columns[key], strict=True)
            ]
            columns[key] = self.pieces.like(key, written)
        for key in self._fields("area"):
            pairs = zip(fields[key], split(outlines.growth, counts), strict=True)
            columns[key] = self.pieces.like(
                key, [numbers(areas, label(key)) * growth for areas, growth in pairs]
            )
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
    polygons = _outlines_of(targets)
    if polygons is None:
        return [np.zeros((0, 4))] * len(targets.sizes)
    owners = np.arange(len(targets.sizes)).repeat(targets.counts)
    return split(trace.outlines(polygons, owners).boxes, targets.counts)


def _outlines_of(targets: Targets) -> np.ndarray | None:
    """M×P×2, for all the images: their boxes, or else their polygons."""
    for key in targets.keys(Kind.BOXES):
        return read_all_boxes(targets, key)[:, _CORNERS]
    for key in targets.keys(Kind.POLYGONS):
        return padded(_read_polygons(targets, key))
    return None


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
