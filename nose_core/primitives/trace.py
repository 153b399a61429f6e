"""`Trace`: where a batch's pixels went and which were hidden, so that any target can follow them afterwards.

A mask is thus resampled once and a box is drawn round its corners once, however many ops moved the image.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple, Self

import numpy as np

from ..base.polygons import project, signed_area
from ..base.sample import Size
from .geometry import Matrix
from .primitive import PRIMITIVES
from .program import Program
from .trace_masks import mark_covered, may_uncover, move_pixels
from .trace_shapes import measure, move_points, move_polygons
from .trace_steps import (
    FRAME,
    HIDDEN,
    NO_STEP,
    SOURCE,
    acting_steps,
    append_steps,
    backward_matrices,
    determinants,
    forward_matrices,
    framing_steps,
    idle_steps,
)

PointMap = Callable[[np.ndarray], np.ndarray]  # from N×2 points to N×2 others

# A polygon becomes don't-care once these shares of its area are cut off, or erased.
MOST_CUT = 0.05
MOST_ERASED = 0.5

_SHIFT = [2, 5]  # the entries of a step's matrix that shift x and y
_SEGMENTS_IN_AN_EDGE = 16  # so that a bend can curve it
_NEWTON_STEPS = 30


class Bend(NamedTuple):
    """A warp that no matrix describes. Each map gives NaN for a point that it loses."""

    source: PointMap  # from output points to source points
    forward: PointMap

    @classmethod
    def of(cls, source: PointMap) -> Self:
        """Pair a smooth map from output points to source points with its numerical inverse."""
        return cls(source, partial(_invert, source))


def _invert(source: PointMap, points: np.ndarray) -> np.ndarray:
    """Find the N×2 points that the map `source` takes to `points`, by Newton's method; NaN where it fails."""
    nudge = 0.01
    guess = points.copy()
    for _ in range(_NEWTON_STEPS):
        here = source(guess)
        found = np.abs(here - points).max(axis=1) < 1e-3
        if found.all():
            break
        slopes = np.stack([source(guess + nudge * axis) - here for axis in np.eye(2)], axis=-1) / nudge
        correction = np.linalg.pinv(np.nan_to_num(slopes)) @ (here - points)[..., None]
        guess = guess - correction[..., 0]
    return np.where(found[:, None], guess, np.nan)


class Outlines(NamedTuple):
    """What has become of M polygons."""

    boxes: np.ndarray  # M×4, round what is left
    growth: np.ndarray  # the area of what is left, over the area that it began with
    uncut: np.ndarray  # the share of each that is left, of the part that lay within the image
    unhidden: np.ndarray  # the share of that which shows

    def are_spoilt(self, most_cut: float = MOST_CUT) -> np.ndarray:
        """Return a mask of the polygons that augmenting has cut off or erased too much to be learned from."""
        return (self.uncut < 1 - most_cut) | (self.unhidden < 1 - MOST_ERASED)


@dataclass
class Trace:
    """The steps that each image of a batch has taken. `trace_steps.py` describes a step.

    Attributes:
        steps: N×K×17 numbers. An image's first step only frames it.
        lengths: How many of the K steps each image has taken.
        bends: By row and step, the warps that take the place of a step's matrix.
    """

    steps: np.ndarray
    lengths: np.ndarray
    bends: dict[tuple[int, int], Bend] = field(default_factory=dict)
    # Worked out on first use, and forgotten when the steps change.
    _forward: np.ndarray | None = None
    _backward: np.ndarray | None = None

    @classmethod
    def start(cls, sizes: Sequence[Size]) -> Self:
        """Start a record of where the pixels of images of these sizes go, before any has been moved.

        Each image gets one step, which only notes its frame: the box from (0, 0) to its width and height.
        """
        return cls(framing_steps(1, _as_array(sizes)).reshape(len(sizes), 1, -1), np.ones(len(sizes), int))

    def restart(self, row: int, size: Size) -> None:
        """Forget the recorded moves of image number `row`, and treat it as a new image of this size."""
        self.steps[row] = NO_STEP
        self.steps[row, 0, FRAME] = (0, 0, *size)
        self.lengths[row] = 1
        self.bends = {key: bend for key, bend in self.bends.items() if key[0] != row}  # by (row, step)
        self._forward = self._backward = None

    def add_program(self, rows: np.ndarray, program: Program) -> None:
        """Record how a program of pixel operations moved or hid the pixels of the images numbered `rows`.

        The program has a row of operations for each of those images, one in each slot. Each slot that moves
        or hides any image's pixels adds a step to all of them: a matrix from output points to source points,
        the frame (the image's bounds afterwards), and a hidden box.
        """
        steps = framing_steps(len(rows), _as_array(program.sizes))
        by_instruction = steps.reshape(-1, len(NO_STEP))
        is_acting = np.zeros(len(by_instruction), bool)
        for opcode in program.distinct_opcodes():
            kind = PRIMITIVES[opcode]
            if not (kind.moves_pixels or kind.hides_pixels):
                continue
            places, arguments = program.arguments_of(opcode)
            is_acting[places] = True
            if (sources := kind.sources(arguments)) is not None:
                by_instruction[places, SOURCE] = sources.reshape(-1, 9)
            if (hidden := kind.erased(arguments)) is not None:
                by_instruction[places, HIDDEN] = hidden
        self._add(rows, steps, is_acting.reshape(len(rows), -1))

    def add_warp(self, row: int, source: Matrix | Bend, size: Size) -> None:
        """Record a warp of one image that ran outside the batched kernels, as a user's own op does.

        Args:
            row: The image's index in the batch.
            source: The map from output points to source points: a 3×3 matrix, or a `Bend` if no matrix fits.
            size: The image's size after the warp.
        """
        steps = idle_steps(1, 1)
        steps[0, 0, FRAME] = (0, 0, *size)
        if isinstance(source, Bend):
            self.bends[row, int(self.lengths[row])] = source
        else:
            steps[0, 0, SOURCE] = source.ravel()
        self._add(np.array([row]), steps)

    def rearranged(
        self, rows: np.ndarray, shifts: np.ndarray, frames: np.ndarray, hidden: Sequence[int]
    ) -> "Trace":
        """Return the record of moves for parts of these images that are pasted into mixed images.

        Each of the R parts gets a copy of its image's steps, and one more step that pastes it.

        Args:
            rows: The index of the image that each part comes from. An image may give several.
            shifts: R×2 offsets, from a point of the mixed image to the point of the part's image that it
                shows.
            frames: R×4 boxes that the parts fill in the mixed images: left, top, right and bottom.
            hidden: One box that is then hidden in every part. It may be empty.
        """
        bends = {}
        for (old_row, step), bend in self.bends.items():
            for new_row in np.flatnonzero(rows == old_row).tolist():
                bends[new_row, step] = bend
        steps = idle_steps(len(rows), 1)
        steps[:, 0, _SHIFT] = shifts
        steps[:, 0, FRAME] = frames
        steps[:, 0, HIDDEN] = hidden
        trace = Trace(self.steps[rows], self.lengths[rows], bends)
        trace._add(np.arange(len(rows)), steps)
        return trace

    def frame(self, row: int) -> np.ndarray:
        """Return the left, top, right and bottom of the box that image number `row` finally fills.

        That is the whole result, unless the image has been pasted into part of a mixed one.
        """
        return self.steps[row, self.lengths[row] - 1, FRAME]

    def mirrored(self) -> np.ndarray:
        """Return a mask of the images that their recorded warps have mirrored an odd number of times.

        A matrix mirrors if its determinant is negative. A bend, or warp that no matrix describes, does if it
        reverses the winding of a small square at the image's centre.
        """
        mirrored = determinants(self._backward_matrices()[:, 0].copy()) < 0
        for (row, step), bend in self.bends.items():
            centre = self.steps[row, step, FRAME][2:] / 2
            small_square = centre + np.array([[0, 0], [4, 0], [4, 4], [0, 4]])
            mirrored[row] ^= signed_area(bend.source(small_square)) < 0
        return mirrored

    def may_uncover(self, size: Size) -> np.ndarray:
        """Return, for each image, whether its warps may have left blank pixels in its result of this size.

        The result's corner pixels are mapped back to each earlier step, and must lie within its frame: the
        image's bounds at that step. An image with a bend, a warp that no matrix describes, always counts.
        """
        uncovered = may_uncover(self._backward_matrices(), self.steps, size.width, size.height)
        for row, _ in self.bends:
            uncovered[row] = True
        return uncovered

    def covered(self, row: int, original: Size, size: Size) -> np.ndarray:
        """Return H×W uint8 flags of the pixels that show anything of image number `row`, in its result.

        `original` is the image's size before it was moved, and `size` that of the result.
        """
        covered = np.empty((size.height, size.width), np.uint8)
        if self._is_bent(row):
            self._bent_pixels(np.ones((1, original.height, original.width), np.uint8), row, 0, covered[None])
        else:
            mark_covered(self._backward_matrices()[row], self.steps[row], self.frame(row), covered)
        return covered

    def points(self, points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Move points through all the recorded warps of their images.

        Args:
            points: P×2 points in the original images.
            rows: The index of each point's image.

        Returns:
            The P×2 points in the results, and a mask of those that were neither cut off nor erased.
        """
        points = points.copy()
        shown = np.ones(len(points), bool)
        forward = self._forward_matrices()
        for step in range(1, self.steps.shape[1]):
            self._bend_points(points, rows, step)
            move_points(points, rows, forward[:, step], self.steps[:, step], shown)
        return points, shown

    def outlines(self, polygons: np.ndarray, rows: np.ndarray) -> Outlines:
        """Move polygons through all the recorded warps of their images, and measure what is left of them.

        Args:
            polygons: M×P×2 corners in the original images. A polygon may repeat corners.
            rows: The index of each polygon's image.

        Returns:
            Each polygon's final bounding box, its final area over its first, the share of it that was not cut
            off, and the share of that which was not erased.
        """
        if self.bends:
            polygons = _subdivide(polygons)
        polygons = np.array(polygons, order="C")
        _, first_areas = measure(polygons)
        shares = np.ones((2, len(rows)))
        uncut, unhidden = shares
        forward = self._forward_matrices()
        acting = self._acting_steps()
        # The kernel takes a run of steps at once, and each bend starts a new run.
        starts = sorted({0, *(step for _, step in self.bends)})
        for start, end in pairwise([*starts, self.steps.shape[1]]):
            self._bend_points(polygons, rows, start)
            polygons = move_polygons(polygons, rows, forward, self.steps, acting, start, end, shares)
        boxes, areas = measure(polygons)
        return Outlines(boxes, areas / first_areas.clip(1e-9), uncut, unhidden)

    def pixels(self, planes: np.ndarray, row: int, fill: int, out: np.ndarray) -> None:
        """Warp a mask as its image was warped, by the nearest pixel.

        Args:
            planes: The mask, as P×H×W, at the image's original size.
            row: The image's index in the batch.
            fill: The value for pixels that show nothing of the original.
            out: The P planes of the result. Only the box that this image fills is written.
        """
        if self._is_bent(row):
            self._bent_pixels(planes, row, fill, out)
        else:
            move_pixels(planes, self._backward_matrices()[row], self.steps[row], self.frame(row), fill, out)

    def _is_bent(self, row: int) -> bool:
        """Return whether image number `row` has taken a warp that no matrix describes."""
        return bool(self.bends) and any(bent_row == row for bent_row, _ in self.bends)

    def _bent_pixels(self, planes: np.ndarray, row: int, fill: int, out: np.ndarray) -> None:
        """Warp the P×H×W mask of image number `row` into `out`, through bends: warps that are no matrix.

        Each pixel of the result is taken back through the image's steps, one at a time, and the mask is read
        there. A pixel that falls outside the frame (the image's bounds) of any step gets `fill`.
        """
        left, top, right, bottom = self.frame(row).astype(int)
        points = np.mgrid[left:right, top:bottom].T.reshape(-1, 2) + 0.5
        shown = np.ones(len(points), bool)
        for step in reversed(range(self.lengths[row])):
            frame = self.steps[row, step, FRAME]
            shown &= ((points >= frame[:2]) & (points < frame[2:])).all(axis=1)
            bend = self.bends.get((row, step))
            points = bend.source(points) if bend else project(self._sources()[row, step], points)
        x, y = np.where(shown, points.T, 0).astype(int)
        values = np.where(shown, planes[:, y, x], np.array(fill).astype(out.dtype))
        window = out[:, top:bottom, left:right]
        window[:] = values.reshape(window.shape)

    def _bend_points(self, points: np.ndarray, rows: np.ndarray, step: int) -> None:
        """Move points, in place, by the bends (warps that no matrix describes) recorded at this step.

        `points` is M×2 or M×P×2, and `rows` gives the index of the image for each of the M. The points of an
        image that has no bend at this step stay as they are.
        """
        for (row, bend_step), bend in self.bends.items():
            if bend_step != step:
                continue
            own = points[rows == row]
            if own.size:
                points[rows == row] = bend.forward(own.reshape(-1, 2)).reshape(own.shape)

    def _add(self, rows: np.ndarray, steps: np.ndarray, is_acting: np.ndarray | None = None) -> None:
        """Append steps to the recorded moves of the images numbered `rows`.

        `steps` is len(rows)×count×17: `count` new steps for each image, each a matrix and two boxes. Given
        the len(rows)×count flags `is_acting`, a step that acts on no image is left out.
        """
        if is_acting is None:
            is_acting = np.ones(steps.shape[:2], bool)
        self.steps = append_steps(self.steps, self.lengths, rows, steps, is_acting)
        self._forward = self._backward = None

    def _sources(self) -> np.ndarray:
        """Return the matrix from output points to source points of each of N images' K steps, as N×K×3×3."""
        return self.steps[..., SOURCE].reshape(len(self.steps), -1, 3, 3)

    def _forward_matrices(self) -> np.ndarray:
        """Return the matrix from source points to output points of each of N images' K steps, as N×K×3×3."""
        if self._forward is None:
            self._forward = forward_matrices(self.steps)
        return self._forward

    def _backward_matrices(self) -> np.ndarray:
        """Return N×K×3×3 matrices, each from points of an image's final result to its points after step k."""
        if self._backward is None:
            self._backward = backward_matrices(self.steps)
        return self._backward

    def _acting_steps(self) -> np.ndarray:
        """Return an N×K mask of each image's recorded steps that may move, cut off or hide something.

        A step may cut if its frame, the image's bounds, is tighter than the one before; the first always may.
        If any image has a bend, a warp that no matrix describes, every step counts.
        """
        if self.bends:
            return np.ones(self.steps.shape[:2], bool)
        return acting_steps(self.steps)


def _as_array(sizes: Sequence[Size]) -> np.ndarray:
    """Return the sizes as a flat array of widths and heights by turns."""
    return np.fromiter(chain.from_iterable(sizes), np.float64)


def _subdivide(polygons: np.ndarray) -> np.ndarray:
    """Split each edge of M×P×2 polygons into equal segments, so that a non-linear warp can curve it."""
    count, corners, _ = polygons.shape
    along = np.arange(_SEGMENTS_IN_AN_EDGE)[:, None] / _SEGMENTS_IN_AN_EDGE
    edges = np.roll(polygons, -1, axis=1) - polygons
    points = polygons[:, :, None] + along * edges[:, :, None]
    return points.reshape(count, corners * _SEGMENTS_IN_AN_EDGE, 2)
