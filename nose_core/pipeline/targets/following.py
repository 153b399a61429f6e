"""Making a batch's masks, boxes, keypoints and polygons follow its pixels, along their `Trace`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...base.errors import NoseError
from ...base.sample import Size
from ...primitives.mix import Mixing
from ...primitives.targets import MOST_CUT, MOST_ERASED
from ...primitives.trace import Outlines, Trace
from .masks import has_channels_last, paint, read_mask, type_and_fill
from .reading import OBJECTS, Kind, TargetRules, Targets, label, name_of
from .values import coordinates_like, in_its_format, mask_like, numbers, read_boxes, take

_CORNERS = [[0, 1], [2, 1], [2, 3], [0, 3]]


def follow(
    targets: Targets,
    trace: Trace,
    mixing: Mixing | None,
    size: Size,
    rules: TargetRules,
    as_tensors: bool = True,
) -> dict[Hashable, Any]:
    """The new columns, for results of this size. Without `as_tensors`, arrays and PIL images stay so."""
    pieces, sources = mixing.pieces(trace) if mixing else (trace, np.arange(len(targets.sizes)))
    follower = _Follower(targets, pieces, sources, size, rules, as_tensors)
    columns = {key: follower.semantic_masks(key) for key in targets.keys(Kind.MASK)}
    columns |= {key: follower.lone_keypoints(key) for key in targets.keys(Kind.POINTS)}
    return columns | follower.objects() if targets.keys(*OBJECTS) else columns


def object_quads(targets: Targets) -> list[np.ndarray]:
    """Each image's boxes as polygons, unless it has targets that an op could spoil within them."""
    if targets.spatial != targets.keys(Kind.BOXES):
        return []
    return [boxes[:, _CORNERS] for boxes in _boxes(targets)]


@dataclass
class _Follower:
    """A result is made of pieces: its own image and, if it was mixed, those of its partners."""

    targets: Targets
    trace: Trace  # of each piece, result after result
    sources: np.ndarray  # the image that each piece shows
    size: Size
    rules: TargetRules
    as_tensors: bool

    @property
    def pieces_each(self) -> int:
        return len(self.sources) // len(self.targets.sizes)

    def semantic_masks(self, key: Hashable) -> Any:
        given, masks = self.targets.columns[key], self._masks(key)
        if len({mask.shape[:-2] for mask in masks}) > 1:
            raise NoseError(
                f'each image\'s {label(key)} must have as many planes; those of objects are "masks"'
            )
        widened = self.as_tensors and not torch.is_tensor(given[0])  # to what losses take
        dtype, fill = type_and_fill(masks[0], self.rules.ignore_index, widened)
        results = masks[0].new_empty((len(masks), *masks[0].shape[:-2], *self.size[::-1]), dtype=dtype)
        for piece, source in enumerate(self.sources.tolist()):
            paint(masks[source], self.trace.origins(piece), fill, results[piece // self.pieces_each])
        if has_channels_last(given[0], self.targets.sizes[0]):
            results = results.permute(0, 2, 3, 1)
        if self.as_tensors:
            return mask_like(given if torch.is_tensor(given) else given[0], results, True)
        return [mask_like(original, result, False) for original, result in zip(given, results, strict=True)]

    def lone_keypoints(self, key: Hashable) -> Any:
        """With no boxes, no object is dropped, so that the keypoints keep their shape."""
        given, each = self.targets.columns[key], _keypoints(self.targets, key)
        objects = [points.reshape(-1, *points.shape[-2:]) for points in each]
        pieces = np.repeat(np.arange(len(each)), list(map(len, objects)))
        moved = np.split(
            self._move_keypoints(key, _joined(objects, key), pieces), np.cumsum(list(map(len, objects)))[:-1]
        )
        moved = [points.reshape(old.shape) for points, old in zip(moved, each, strict=True)]
        if isinstance(given, list | tuple):
            return self._like(key, moved)
        return coordinates_like(given, np.stack(moved), self.size, self.as_tensors)

    def objects(self) -> dict[Hashable, Any]:
        targets, (numbers, pieces) = self.targets, self._objects_of_pieces
        flags = [key for key in targets.keys(Kind.FIELD) if name_of(key) == "ignore"]
        outlines, kept = self._outlines(), np.ones(len(numbers), bool)
        flagged_only = flags and not targets.keys(Kind.BOXES) and self.pieces_each == 1
        if outlines and not flagged_only:
            shown = outlines[0].uncut * outlines[0].unhidden
            sides = (outlines[0].boxes[:, 2:] - outlines[0].boxes[:, :2]).min(axis=1)
            kept = (
                (shown > 1e-9)
                & (shown >= self.rules.min_visibility - 1e-6)
                & (sides >= self.rules.min_side - 1e-6)
            )
        masks = {key: self._instance_masks(key, kept) for key in targets.keys(Kind.MASKS)}
        if masks and not outlines:  # nothing else says which objects are left
            left = next(iter(masks.values())).flatten(1).any(dim=1)
            kept, masks = left.cpu().numpy(), {key: each[left] for key, each in masks.items()}

        chosen, pieces = numbers[kept], pieces[kept]
        counts = np.bincount(pieces // self.pieces_each, minlength=len(targets.sizes)).tolist()
        ends = np.cumsum(counts)[:-1]
        columns = {
            key: take(targets.columns[key], chosen, counts, self.as_tensors)
            for key in targets.keys(Kind.FIELD)
        }
        for key, each in masks.items():
            pairs = zip(targets.columns[key], each.split(counts), strict=True)
            columns[key] = [mask_like(original, result, self.as_tensors) for original, result in pairs]
        for key in targets.keys(Kind.KEYPOINTS):
            points = self._move_keypoints(
                key, _joined(_keypoints(targets, key, of_objects=True), key)[chosen], pieces
            )
            columns[key] = self._like(key, np.split(points, ends))
        for key in targets.keys(Kind.POLYGONS):
            columns[key] = self._polygons(key, chosen, pieces, ends)
        if outlines:
            after, areas_before = outlines
            for key in targets.keys(Kind.BOXES):
                parts = zip(
                    np.split(after.boxes[kept].clip(0, self.size * 2), ends),
                    targets.columns[key],
                    strict=True,
                )
                columns[key] = self._like(key, [in_its_format(*pair) for pair in parts])
            for key in targets.keys(Kind.FIELD):
                if name_of(key) == "area":
                    growth = np.split(after.areas[kept] / areas_before[kept].clip(1e-9), ends)
                    columns[key] = self._like(
                        key, [_numbers(a, key) * b for a, b in zip(columns[key], growth, strict=True)]
                    )
                elif key in flags and targets.keys(Kind.POLYGONS):
                    spoilt = np.split(
                        ((after.uncut < 1 - MOST_CUT) | (after.unhidden < 1 - MOST_ERASED))[kept], ends
                    )
                    columns[key] = [_flagged(*pair) for pair in zip(columns[key], spoilt, strict=True)]
        return columns

    @cached_property
    def _objects_of_pieces(self) -> tuple[np.ndarray, np.ndarray]:
        """For each object in each piece: its number among all the images' objects, and that piece."""
        counts = np.array(self.targets.counts)
        pieces = np.repeat(np.arange(len(self.sources)), counts[self.sources])
        firsts, places = counts.cumsum() - counts, counts[self.sources].cumsum() - counts[self.sources]
        return np.arange(len(pieces)) + (firsts[self.sources] - places)[pieces], pieces

    def _outlines(self) -> tuple[Outlines, np.ndarray] | None:
        """What becomes of the boxes, or else of the polygons; and their areas before."""
        if self.targets.keys(Kind.BOXES):
            polygons = np.concatenate(_boxes(self.targets))[:, _CORNERS]
        elif keys := self.targets.keys(Kind.POLYGONS):
            each = _polygons(self.targets, keys[0])
            most = max(map(len, each), default=3)
            polygons = np.reshape(
                [points[np.arange(most).clip(max=len(points) - 1)] for points in each], (-1, most, 2)
            )
        else:
            return None
        numbers, pieces = self._objects_of_pieces
        (x, y), (next_x, next_y) = polygons.T, np.roll(polygons, 1, axis=1).T
        return self.trace.outlines(polygons[numbers], pieces), np.abs((x * next_y - next_x * y).sum(axis=0))[
            numbers
        ] / 2

    def _masks(self, key: Hashable) -> list[Tensor]:
        pairs = zip(self.targets.columns[key], self.targets.sizes, strict=True)
        return [read_mask(mask, size, _of_image(key, row)) for row, (mask, size) in enumerate(pairs)]

    def _instance_masks(self, key: Hashable, kept: np.ndarray) -> Tensor:
        masks, (numbers, pieces), done = self._masks(key), self._objects_of_pieces, 0
        example = next((mask for mask in masks if len(mask)), masks[0])
        results, firsts = (
            example.new_zeros((kept.sum(), *self.size[::-1])),
            np.cumsum([0, *self.targets.counts]),
        )
        for piece in np.unique(pieces[kept]).tolist():
            source = self.sources[piece]
            own = (numbers[kept & (pieces == piece)] - firsts[source]).tolist()
            paint(masks[source][own], self.trace.origins(piece), 0, results[done : done + len(own)])
            done += len(own)
        return results

    def _move_keypoints(self, key: Hashable, points: np.ndarray, pieces: np.ndarray) -> np.ndarray:
        """Of M×K×2, or of M×K×3 with their visibility."""
        order, pairs = (
            np.arange(points.shape[1]),
            np.reshape(self.rules.mirror_pairs or (), (-1, 2)).astype(int),
        )
        if len(points) and pairs.size and pairs.max() >= len(order):
            raise NoseError(
                f"mirror_pairs names point {pairs.max()}, but {label(key)} has {len(order)}, counting from 0"
            )
        if not points.size:
            return points
        moved, shown = self.trace.points(points[..., :2].reshape(-1, 2), pieces.repeat(len(order)))
        points[..., :2] = moved.reshape(len(points), -1, 2)
        points[..., 2:] *= shown.reshape(len(points), -1, 1)
        mirrored = self.trace.mirrored()[pieces]
        if mirrored.any() and self.rules.mirror_pairs is None:
            raise NoseError(
                f"an op mirrors the image, so {label(key)} must swap left for right; "
                "pass mirror_pairs=[(left, right), ...], or [] if no point has a partner"
            )
        order[pairs] = pairs[:, ::-1]
        points[mirrored] = points[mirrored][:, order]
        return points

    def _polygons(self, key: Hashable, chosen: np.ndarray, pieces: np.ndarray, ends: np.ndarray) -> list[Any]:
        """They keep their corners, outside the image too."""
        every, given = _polygons(self.targets, key), self.targets.columns[key]
        lengths = [len(every[number]) for number in chosen]
        corners = np.concatenate([np.zeros((0, 2)), *(every[number] for number in chosen)])
        moved = np.split(self.trace.points(corners, pieces.repeat(lengths))[0], np.cumsum(lengths)[:-1])
        each = [[moved[n] for n in part] for part in np.split(np.arange(len(chosen)), ends)]
        if len(sides := set(map(len, every))) <= 1:
            return self._like(key, [np.reshape(own, (-1, max(sides, default=4), 2)) for own in each])
        example = next(polygons[0] for polygons in given if len(polygons))
        return [
            [coordinates_like(example, points, self.size, self.as_tensors) for points in own] for own in each
        ]

    def _like(self, key: Hashable, values: Sequence[np.ndarray]) -> list[Any]:
        pairs = zip(self.targets.columns[key], values, strict=True)
        return [coordinates_like(original, value, self.size, self.as_tensors) for original, value in pairs]


def _of_image(key: Hashable, row: int) -> str:
    return f"{label(key)} of image {row}"


def _numbers(value: Any, key: Hashable) -> np.ndarray:
    return numbers(value, label(key))


def _flagged(flags: Any, more: np.ndarray) -> Any:
    if torch.is_tensor(flags):
        return flags.masked_fill(torch.from_numpy(more).to(flags.device), 1)
    return np.asarray(flags, bool) | more


def _boxes(targets: Targets) -> list[np.ndarray]:
    [key] = targets.keys(Kind.BOXES)
    each = [read_boxes(boxes, _of_image(key, row)) for row, boxes in enumerate(targets.columns[key])]
    joined = np.concatenate(each)
    if not (np.isfinite(joined).all() and (joined[:, 2:] >= joined[:, :2]).all()):
        row, box = next(
            (row, box)
            for row, own in enumerate(each)
            for box in own
            if not (np.isfinite(box).all() and (box[2:] >= box[:2]).all())
        )
        raise NoseError(
            f"{_of_image(key, row)} has {box.tolist()}, which is not left, top, right and bottom; "
            'convert with torchvision.ops.box_convert(boxes, "xywh", "xyxy")'
        )
    _require_pixels(joined, key, targets)
    return each


def _keypoints(targets: Targets, key: Hashable, of_objects: bool = False) -> list[np.ndarray]:
    each = [numbers(points, _of_image(key, row)) for row, points in enumerate(targets.columns[key])]
    shape = next((points.shape for points in each if points.size), (0, 0, 3))
    for row, points in enumerate(each):
        if not points.size and points.ndim < 2:
            each[row] = np.zeros((0, *shape[1:]))
        elif points.ndim not in (2 + of_objects, 3) or points.shape[-1] not in (2, 3):
            form = "objects×points×3" if of_objects else "points×3, or objects×points×3"
            raise NoseError(
                f"{_of_image(key, row)} must be {form}: x, y and perhaps visible; not {points.shape}"
            )
    _require_pixels(np.concatenate([points[..., :2].ravel() for points in each]), key, targets)
    return each


def _joined(each: Sequence[np.ndarray], key: Hashable) -> np.ndarray:
    filled = [points for points in each if points.size] or each[:1]
    if len({points.shape[1:] for points in filled}) > 1:
        raise NoseError(
            f"every object must have as many {label(key)}; give loose points as objects of one: P×1×2"
        )
    return np.concatenate(filled)


def _polygons(targets: Targets, key: Hashable) -> list[np.ndarray]:
    """Of all the images."""
    every = [
        numbers(points, _of_image(key, row)) for row, own in enumerate(targets.columns[key]) for points in own
    ]
    if not all(
        points.shape[1:] == (2,) and len(points) >= 3 and np.isfinite(points).all() for points in every
    ):
        raise NoseError(f"each of {label(key)} must be P×2: at least 3 finite (x, y) points")
    _require_pixels(np.concatenate([np.zeros((0, 2)), *every]), key, targets)
    return every


def _require_pixels(coordinates: np.ndarray, key: Hashable, targets: Targets) -> None:
    sizes = np.abs(coordinates)
    if not (sizes > 1.01).any() and ((sizes > 0) & (sizes < 1)).any() and min(targets.sizes[0]) > 8:
        raise NoseError(
            f"{label(key)} must be in pixels, but all lie from 0 to 1; multiply by the image's size"
        )
