"""`Trace`: where a batch's pixels went and which were hidden, so that any target can follow them afterwards.

A mask is thus resampled once and a box is drawn round its corners once, however many ops moved the image.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ..base.polygons import project, signed_area
from ..base.sample import Size
from .geometry import Matrix
from .primitive import PRIMITIVES, TABLE_FIELD
from .program import Program
from .trace_kernels import FRAME, HIDDEN, SOURCE, measure, move_pixels, move_points, move_polygons

PointMap = Callable[[np.ndarray], np.ndarray]  # from N×2 points to N×2 others

# A polygon becomes don't-care once these shares of its area are cut off, or erased.
MOST_CUT = 0.05
MOST_ERASED = 0.5

_NO_STEP = np.array([*np.eye(3).flat, -1e7, -1e7, 1e7, 1e7, 0, 0, 0, 0])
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

    def are_spoilt(self) -> np.ndarray:
        """Return a mask of the polygons that augmenting has cut off or erased too much to be learned from."""
        return (self.uncut < 1 - MOST_CUT) | (self.unhidden < 1 - MOST_ERASED)


@dataclass
class Trace:
    """The steps that each image of a batch has taken. `trace_kernels.py` describes a step.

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
        steps = _idle_steps(len(sizes), 1)
        steps[:, 0, FRAME] = [(0, 0, *size) for size in sizes]
        return cls(steps, np.ones(len(sizes), int))

    def restart(self, row: int, size: Size) -> None:
        """Forget the recorded moves of image number `row`, and treat it as a new image of this size."""
        self.steps[row] = _NO_STEP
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
        kinds = [PRIMITIVES[opcode] for opcode in program.distinct_opcodes()]
        kinds = [kind for kind in kinds if kind.moves_pixels or kind.hides_pixels]
        if not kinds:
            return
        steps = _idle_steps(*program.opcodes.shape)
        used = np.zeros(len(program.sizes), bool)
        for kind in kinds:
            images, slots = np.nonzero(program.opcodes == kind.opcode)
            used[slots] = True
            arguments = program.instructions[images, slots, 1:TABLE_FIELD].T
            sources = kind.sources(arguments)
            if sources is not None:
                steps[images, slots, SOURCE] = sources.reshape(-1, 9)
            hidden = kind.erased(arguments)
            if hidden is not None:
                steps[images, slots, HIDDEN] = hidden
        steps[..., FRAME] = [(0, 0, *size) for size in program.sizes]
        self._add(rows, steps[:, used])

    def add_warp(self, row: int, source: Matrix | Bend, size: Size) -> None:
        """Record a warp of one image that ran outside the batched kernels, as a user's own op does.

        Args:
            row: The image's index in the batch.
            source: The map from output points to source points: a 3×3 matrix, or a `Bend` if no matrix fits.
            size: The image's size after the warp.
        """
        steps = _idle_steps(1, 1)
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
        steps = _idle_steps(len(rows), 1)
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
        mirrored = np.linalg.det(self._backward_matrices()[:, 0]) < 0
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
        right = size.width - 0.5
        bottom = size.height - 0.5
        corners = np.array([[0.5, right, right, 0.5], [0.5, 0.5, bottom, bottom], [1, 1, 1, 1]])
        # Frames are convex, so all the pixels lie within one if the four in the corners do.
        projected = self._backward_matrices() @ corners
        points = projected[..., :2, :]
        depths = projected[..., 2:, :]
        frames = self.steps[..., FRAME, None]
        inside = (points >= frames[..., :2, :] * depths) & (points < frames[..., 2:, :] * depths)
        uncovered = ~inside.all(axis=(1, 2, 3))
        uncovered[[row for row, _ in self.bends]] = True
        return uncovered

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
        for step, acting in enumerate(self._acting_steps().T):
            self._bend_points(polygons, rows, step)
            acting_rows = np.where(acting[rows], rows, -1)
            polygons = move_polygons(polygons, acting_rows, forward[:, step], self.steps[:, step], shares)
            if step == 0:  # labels may overhang the image, which is no reason to give them up
                uncut[:] = uncut > 0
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
        if any(bent_row == row for bent_row, _ in self.bends):
            self._bent_pixels(planes, row, fill, out)
        else:
            move_pixels(planes, self._backward_matrices()[row], self.steps[row], self.frame(row), fill, out)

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

    def _add(self, rows: np.ndarray, steps: np.ndarray) -> None:
        """Append steps to the recorded moves of the images numbered `rows`, growing the array if need be.

        `steps` is len(rows)×count×17: `count` new steps for each image, each a matrix and two boxes.
        """
        count = steps.shape[1]
        missing = self.lengths[rows].max() + count - self.steps.shape[1]
        if missing > 0:
            self.steps = np.concatenate([self.steps, _idle_steps(len(self.steps), missing)], axis=1)
        self.steps[rows[:, None], self.lengths[rows, None] + np.arange(count)] = steps
        self.lengths[rows] += count
        self._forward = self._backward = None

    def _sources(self) -> np.ndarray:
        """Return the matrix from output points to source points of each of N images' K steps, as N×K×3×3."""
        return self.steps[..., SOURCE].reshape(len(self.steps), -1, 3, 3)

    def _forward_matrices(self) -> np.ndarray:
        """Return the matrix from source points to output points of each of N images' K steps, as N×K×3×3."""
        if self._forward is None:
            matrices = self._sources().copy()
            moving = self._moving_steps()
            matrices[moving] = np.linalg.inv(matrices[moving])
            self._forward = matrices
        return self._forward

    def _backward_matrices(self) -> np.ndarray:
        """Return N×K×3×3 matrices, each from points of an image's final result to its points after step k."""
        if self._backward is None:
            sources = self._sources()
            matrices = np.empty_like(sources)
            matrices[:, -1] = np.eye(3)
            for step in range(matrices.shape[1] - 1, 0, -1):
                matrices[:, step - 1] = sources[:, step] @ matrices[:, step]
            self._backward = matrices
        return self._backward

    def _moving_steps(self) -> np.ndarray:
        """Return an N×K mask of each image's recorded steps whose matrix is not the identity."""
        return (self.steps[..., SOURCE] != _NO_STEP[SOURCE]).any(axis=-1)

    def _acting_steps(self) -> np.ndarray:
        """Return an N×K mask of each image's recorded steps that may move, cut off or hide something.

        A step may cut if its frame, the image's bounds, is tighter than the one before; the first always may.
        If any image has a bend, a warp that no matrix describes, every step counts.
        """
        if self.bends:
            return np.ones(self.steps.shape[:2], bool)
        acting = self._moving_steps() | self.steps[..., HIDDEN].any(axis=-1)
        inward_moves = np.diff(self.steps[..., FRAME], axis=1) * (1, 1, -1, -1)
        acting[:, 0] = True
        acting[:, 1:] |= (inward_moves > 0).any(axis=-1)
        return acting


def _idle_steps(image_count: int, count: int) -> np.ndarray:
    """Return `count` steps that do nothing for each of `image_count` images, as image_count×count×17.

    Each step's 17 numbers are an identity matrix, bounds too wide to cut anything, and an empty hidden box.
    """
    steps = np.empty((image_count, count, len(_NO_STEP)))
    steps[:] = _NO_STEP
    return steps


def _subdivide(polygons: np.ndarray) -> np.ndarray:
    """Split each edge of M×P×2 polygons into equal segments, so that a non-linear warp can curve it."""
    count, corners, _ = polygons.shape
    along = np.arange(_SEGMENTS_IN_AN_EDGE)[:, None] / _SEGMENTS_IN_AN_EDGE
    edges = np.roll(polygons, -1, axis=1) - polygons
    points = polygons[:, :, None] + along * edges[:, :, None]
    return points.reshape(count, corners * _SEGMENTS_IN_AN_EDGE, 2)
