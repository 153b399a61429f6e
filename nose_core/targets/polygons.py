"""Polygons keep their corners, outside the image too, and are flagged `ignore` once cut or erased."""

from collections.abc import Sequence

import numpy as np

from ..base.errors import NoseError
from ..base.polygons import rectangle, share_inside
from ..base.sample import Sample, Size
from ..primitives.trace import MOST_CUT, Outlines, Trace
from ..primitives.trace_shapes import measure
from .columns import Path, Value, describe_key, split
from .kinds import Kind
from .reading import Targets
from .trimming import trim_to_visible
from .values import coordinates_like, require_pixels, to_floats

# A trimmed quad may have lost this share of its area, since a slanted cut also takes a corner.
_MOST_CUT_FROM_A_PART = 0.2


class Polygons:
    """A batch's objects as polygons, which can be read, and replaced, partway along its trace.

    An op with `form="sample"` returns polygons and no map. If it has moved them, its image's trace starts
    again from those, and what they had lost until then is kept here.

    Args:
        corners: Each image's N×P×2 polygons.
        ignore: Each image's don't-care flags, or None for objects that are dropped instead, as boxes are.
        trace: The batch's trace.
        are_the_only_targets: Whether nothing else follows the trace, so that it may start again.
        trims: Whether a quad that is cut short becomes the part of it that shows, and not don't-care.
    """

    def __init__(
        self,
        corners: Sequence[np.ndarray],
        ignore: Sequence[np.ndarray] | None,
        trace: Trace,
        *,
        are_the_only_targets: bool = True,
        trims: bool = False,
    ) -> None:
        """Hold each image's polygons and don't-care flags, with `trace`, the record of how it is moved."""
        self.corners = list(corners)
        self.are_the_only_targets = are_the_only_targets
        self.were_replaced = False
        self.ignore = None if ignore is None else list(ignore)
        self._trace = trace
        self._trims = trims
        counts = [len(own) for own in corners]
        self._numbers = split(np.arange(sum(counts)), counts)
        # What befell each object before an op replaced it: the factor by which its area changed, and the
        # shares of it that were not cut off and not hidden.
        self._growth = np.ones(sum(counts))
        self._uncut = np.ones(sum(counts))
        self._unhidden = np.ones(sum(counts))

    def current(self, rows: Sequence[int]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return (N×P×2 corners, N don't-care flags) for each of these batch rows, after the ops so far.

        A polygon that has been cut or erased too much is flagged too, if the objects have flags.
        """
        self.trim(rows)
        given = [self.corners[row] for row in rows]
        counts = [len(own) for own in given]
        if (self._trace.lengths[rows] == 1).all() and not self.were_replaced:  # nothing has touched them yet
            moved = join_polygons(given)
            spoilt = np.zeros(len(moved), bool)
        else:
            moved = move_corners(self._trace, join_polygons(given), np.repeat(rows, counts))
            spoilt = self._outlines(rows).are_spoilt()

        results = []
        for row, corners, flags in zip(rows, split(moved, counts), split(spoilt, counts), strict=True):
            corners = np.ascontiguousarray(corners[:, : self.corners[row].shape[1]])
            ignore = np.zeros_like(flags) if self.ignore is None else self.ignore[row] | flags
            results.append((corners, ignore))
        return results

    def trim(self, rows: Sequence[int]) -> None:
        """Replace each quad of these rows that has been cut short by the part that shows, if `trims`."""
        if not self._trims:
            return
        counts = [len(self.corners[row]) for row in rows]
        corners = join_polygons([self.corners[row] for row in rows])
        if corners.shape[1] < 4:
            return
        owners = np.repeat(rows, counts)
        numbers = np.concatenate([self._numbers[row] for row in rows])
        outlines = self._outlines(rows)
        # Beside longer polygons, a quad repeats its last corner.
        are_quads = (corners[:, 3:] == corners[:, 3:4]).all(axis=(1, 2))
        are_quads &= (corners[:, 2] != corners[:, 3]).any(axis=1)
        cut = np.flatnonzero(are_quads & outlines.are_spoilt() & (outlines.uncut > 0))
        if not len(cut):
            return

        parts, are_long_enough = trim_to_visible(self._trace, corners[cut, :4], owners[cut])
        left = self.with_earlier_losses(self._trace.outlines(parts, owners[cut]), numbers[cut])
        usable = are_long_enough & ~left.are_spoilt(most_cut=_MOST_CUT_FROM_A_PART)
        trimmed = cut[usable]
        self._growth[numbers[trimmed]] *= _areas(parts[usable]) / _areas(corners[trimmed])
        self._uncut[numbers[trimmed]] /= left.uncut[usable]  # From here on, the part counts as whole.
        corners[trimmed, :4] = parts[usable]
        corners[trimmed, 4:] = parts[usable, 3:]
        for row, own in zip(rows, split(corners, counts), strict=True):
            self.corners[row] = own[:, : self.corners[row].shape[1]]
        self.were_replaced = True

    def replace(self, row: int, before: Sample, after: Sample) -> None:
        """Take over the polygons and the don't-care flags that an op returned for one image.

        `before` and `after` are the op's input and output, and `row` is the image's row in the batch. If the
        op moved the polygons, the record of the image's moves (its trace) restarts from the new ones. Each
        polygon's change in area, and its shares that are still uncut and unhidden, are carried over.
        """
        own = self._numbers[row]
        erased = after.ignore & ~before.ignore
        restored = before.ignore & ~after.ignore
        if self.ignore is not None and restored.any():
            self.ignore[row] = self.ignore[row] & ~restored
            self.were_replaced = True
        if after.size != before.size or not np.array_equal(after.polygons, before.polygons):
            inside_before = _shares_inside(before.polygons, before.size)
            inside_after = _shares_inside(after.polygons, after.size)
            uncut = (inside_after / inside_before.clip(1e-9)).clip(max=1)
            if self.ignore is None:  # a box that is only cut may yet be kept
                erased &= uncut > 1 - MOST_CUT
            so_far = self._outlines([row])
            self._uncut[own] = so_far.uncut * uncut
            self._unhidden[own] = so_far.unhidden
            self._growth[own] *= _areas(after.polygons) / _areas(self.corners[row]).clip(1e-9)
            self.corners[row] = after.polygons
            self._trace.restart(row, after.size)
            self.were_replaced = True
        if erased.any():
            self._unhidden[own[erased]] = 0
            self.were_replaced = True

    def with_earlier_losses(self, outlines: Outlines, objects: np.ndarray) -> Outlines:
        """Combine measurements of moved polygons with what they had lost before an op replaced them.

        Args:
            outlines: Each polygon's box, and since it was replaced, its change in area and its shares that
                are neither cut off nor hidden.
            objects: Those polygons' numbers among all of the batch's.
        """
        return Outlines(
            outlines.boxes,
            outlines.growth * self._growth[objects],
            outlines.uncut * self._uncut[objects],
            outlines.unhidden * self._unhidden[objects],
        )

    def _outlines(self, rows: Sequence[int]) -> Outlines:
        """Measure the polygons of these batch rows after the ops so far: their boxes, and what is left."""
        given = [self.corners[row] for row in rows]
        owners = np.repeat(rows, [len(own) for own in given])
        objects = np.concatenate([self._numbers[row] for row in rows])
        return self.with_earlier_losses(self._trace.outlines(join_polygons(given), owners), objects)


def move_corners(trace: Trace, polygons: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Move M×P×2 polygons as their images were moved, which `trace` has recorded.

    `rows` has each polygon's image. A polygon with a corner that a warp loses keeps its shape, and is put
    beyond the image's top left corner.
    """
    moved, _ = trace.points(polygons.reshape(-1, 2), rows.repeat(polygons.shape[1]))
    moved = moved.reshape(polygons.shape)
    lost = np.isnan(moved).any(axis=(1, 2))
    if lost.any():
        moved[lost] = polygons[lost] - polygons[lost].max(axis=1, keepdims=True) - 1
    return moved


def join_polygons(each: Sequence[np.ndarray]) -> np.ndarray:
    """Join several images' N×P×2 polygons into one array, in which shorter ones repeat their last corner."""
    most = max(own.shape[1] for own in each)
    places = np.arange(most)
    return np.concatenate(
        [own if own.shape[1] == most else own[:, places.clip(max=own.shape[1] - 1)] for own in each]
    )


def read_polygons(targets: Targets, key: Path) -> np.ndarray:
    """Return all the images' polygons as M×P×2 corners. Shorter polygons repeat their last corner."""
    parts = []
    for row, own in enumerate(targets.columns[key]):
        name = describe_key(key, row)
        if _is_one_array(own):
            parts.append(to_floats(own, name))
        else:
            parts += [to_floats(points, name)[None] for points in own]
    parts = [part for part in parts if len(part)] or [np.zeros((0, 4, 2))]
    are_shaped = all(part.shape[2:] == (2,) and part.shape[1] >= 3 for part in parts)
    polygons = join_polygons(parts) if are_shaped else None
    if polygons is None or not np.isfinite(polygons).all():
        raise NoseError(f"each of {describe_key(key)} must be P×2: at least 3 finite (x, y) points")
    require_pixels(polygons, describe_key(key), targets.sizes[0])
    return polygons


def _is_one_array(polygons: Value) -> bool:
    """Return whether an image's polygons are one array with three axes, and so all have the same length."""
    return getattr(polygons, "ndim", 0) == 3


def _corner_counts(polygons: Value) -> list[int]:
    """Return the number of corners of each of one image's polygons."""
    if _is_one_array(polygons):
        count, corners, _ = polygons.shape
        return [corners] * count
    return [len(polygon) for polygon in polygons]


def polygons_like(
    targets: Targets,
    key: Path,
    moved: Sequence[np.ndarray],
    numbers: np.ndarray,
    size: Size,
    *,
    as_tensor: bool,
) -> list[Value]:
    """Return each image's new polygons in the form that the batch's came in.

    Args:
        targets: The batch's targets, as they were given.
        key: The key of its polygons.
        moved: Each new image's N×P×2 polygons, of which the shorter ones repeat their last corner.
        numbers: For each of those polygons in turn, its number among all the given ones.
        size: The size of the new images.
        as_tensor: Whether to return tensors, whatever the type that was given.

    Returns:
        For each image, an N×P×2 array or, if the given polygons differed in length, a list of P×2.
    """
    lengths = [count for own in targets.columns[key] for count in _corner_counts(own)]
    if len(set(lengths)) <= 1:
        none = np.zeros((0, max(lengths, default=4), 2))  # so that even an empty result has that many corners
        return [
            coordinates_like(
                original, join_polygons([own, none]) if len(own) else none, size, as_tensor=as_tensor
            )
            for original, own in zip(targets.originals(key), moved, strict=True)
        ]
    example = next(filter(len, targets.columns[key]))[0]
    every = [polygon for own in moved for polygon in own]
    polygons = [
        coordinates_like(example, _without_padding(polygon, lengths[number]), size, as_tensor=as_tensor)
        for polygon, number in zip(every, numbers, strict=True)
    ]
    return split(polygons, [len(own) for own in moved])


def _without_padding(polygon: np.ndarray, least: int) -> np.ndarray:
    """Drop the repeats of a polygon's last corner, but keep at least this many corners."""
    length = len(polygon)
    while length > least and (polygon[length - 1] == polygon[length - 2]).all():
        length -= 1
    return polygon[:length]


def with_ignore_flags(targets: Targets) -> Value:
    """Return a batch's targets with an `ignore` flag beside each polygon, so that cut words are not dropped.

    Polygons that came with no key are put in dicts, to go beside their flags.
    """
    key = targets.keys(Kind.POLYGONS)[0]
    flags = [np.zeros(count, bool) for count in targets.counts]
    if targets.bare:
        return [{"polygons": own, "ignore": none} for own, none in zip(targets.given, flags, strict=True)]
    return targets.with_columns({(*key[:-1], "ignore"): flags})


def _shares_inside(polygons: np.ndarray, size: Size) -> np.ndarray:
    """Return the share of each polygon's area that lies within an image of this size."""
    return share_inside(polygons, rectangle(0, 0, *size))


def _areas(polygons: np.ndarray) -> np.ndarray:
    """Return the area of each of N×P×2 polygons."""
    _, areas = measure(polygons)
    return areas
