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
        """Make a bend from a smooth map, which is inverted numerically."""
        return cls(source, partial(_invert, source))


def _invert(source: PointMap, points: np.ndarray) -> np.ndarray:
    """Find the output points that read from `points`, by Newton's method; NaN where it finds none."""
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
        """Return which polygons have lost too much to be learned from."""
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
        """Start the trace of images of these sizes."""
        steps = _idle_steps(len(sizes), 1)
        steps[:, 0, FRAME] = [(0, 0, *size) for size in sizes]
        return cls(steps, np.ones(len(sizes), int))

    def restart(self, row: int, size: Size) -> None:
        """Forget one image's steps, and start it again at this size."""
        self.steps[row] = _NO_STEP
        self.steps[row, 0, FRAME] = (0, 0, *size)
        self.lengths[row] = 1
        self.bends = {place: bend for place, bend in self.bends.items() if place[0] != row}
        self._forward = self._backward = None

    def add_program(self, rows: np.ndarray, program: Program) -> None:
        """Record a program that ran on these rows. Only slots that move or hide pixels become steps."""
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
        """Record a warp of one image by an op that is no primitive, which left it at this size."""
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
        """Return a trace with a row for each of `rows`, in which that image is then shifted and framed."""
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
        """Return the left, top, right and bottom of the part of the result that this row fills."""
        return self.steps[row, self.lengths[row] - 1, FRAME]

    def mirrored(self) -> np.ndarray:
        """Return which images have been mirrored, an odd number of times."""
        mirrored = np.linalg.det(self._backward_matrices()[:, 0]) < 0
        for (row, step), bend in self.bends.items():
            centre = self.steps[row, step, FRAME][2:] / 2
            small_square = centre + np.array([[0, 0], [4, 0], [4, 4], [0, 4]])
            mirrored[row] ^= signed_area(bend.source(small_square)) < 0
        return mirrored

    def may_uncover(self, size: Size) -> np.ndarray:
        """Return, for each image, whether its result, of this size, may have a blank part."""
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
        """Return where P×2 points, each in the image of its row, end up, and which of them still show."""
        points = points.copy()
        shown = np.ones(len(points), bool)
        forward = self._forward_matrices()
        for step in range(1, self.steps.shape[1]):
            self._bend_points(points, rows, step)
            move_points(points, rows, forward[:, step], self.steps[:, step], shown)
        return points, shown

    def outlines(self, polygons: np.ndarray, rows: np.ndarray) -> Outlines:
        """Return what becomes of M×P×2 polygons, each in the image of its row. They may repeat corners."""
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
        """Warp an image's P×H×W planes into its frame of `out`, by the nearest pixel."""
        if any(bent_row == row for bent_row, _ in self.bends):
            self._bent_pixels(planes, row, fill, out)
        else:
            move_pixels(planes, self._backward_matrices()[row], self.steps[row], self.frame(row), fill, out)

    def _bent_pixels(self, planes: np.ndarray, row: int, fill: int, out: np.ndarray) -> None:
        """Take each pixel of the result back through the steps, one at a time, and read the planes there."""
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
        """Move, in place, the points of the images that have a bend at this step."""
        for (row, bend_step), bend in self.bends.items():
            if bend_step != step:
                continue
            own = points[rows == row]
            if own.size:
                points[rows == row] = bend.forward(own.reshape(-1, 2)).reshape(own.shape)

    def _add(self, rows: np.ndarray, steps: np.ndarray) -> None:
        """Append as many steps to each of these rows."""
        count = steps.shape[1]
        missing = self.lengths[rows].max() + count - self.steps.shape[1]
        if missing > 0:
            self.steps = np.concatenate([self.steps, _idle_steps(len(self.steps), missing)], axis=1)
        self.steps[rows[:, None], self.lengths[rows, None] + np.arange(count)] = steps
        self.lengths[rows] += count
        self._forward = self._backward = None

    def _sources(self) -> np.ndarray:
        """Return each step's matrix from output points to source points, as N×K×3×3."""
        return self.steps[..., SOURCE].reshape(len(self.steps), -1, 3, 3)

    def _forward_matrices(self) -> np.ndarray:
        """Return each step's matrix from source points to output points."""
        if self._forward is None:
            matrices = self._sources().copy()
            moving = self._moving_steps()
            matrices[moving] = np.linalg.inv(matrices[moving])
            self._forward = matrices
        return self._forward

    def _backward_matrices(self) -> np.ndarray:
        """Return, for each step, the matrix from the final image to the one that the step left."""
        if self._backward is None:
            sources = self._sources()
            matrices = np.empty_like(sources)
            matrices[:, -1] = np.eye(3)
            for step in range(matrices.shape[1] - 1, 0, -1):
                matrices[:, step - 1] = sources[:, step] @ matrices[:, step]
            self._backward = matrices
        return self._backward

    def _moving_steps(self) -> np.ndarray:
        return (self.steps[..., SOURCE] != _NO_STEP[SOURCE]).any(axis=-1)

    def _acting_steps(self) -> np.ndarray:
        """Return which of the N×K steps may move, cut or hide something. Most images skip most of them."""
        if self.bends:
            return np.ones(self.steps.shape[:2], bool)
        acting = self._moving_steps() | self.steps[..., HIDDEN].any(axis=-1)
        inward_moves = np.diff(self.steps[..., FRAME], axis=1) * (1, 1, -1, -1)
        acting[:, 0] = True
        acting[:, 1:] |= (inward_moves > 0).any(axis=-1)
        return acting


def _idle_steps(rows: int, count: int) -> np.ndarray:
    """Return rows×count steps that do nothing."""
    steps = np.empty((rows, count, len(_NO_STEP)))
    steps[:] = _NO_STEP
    return steps


def _subdivide(polygons: np.ndarray) -> np.ndarray:
    """Add corners along the edges of M×P×2 polygons."""
    count, corners, _ = polygons.shape
    along = np.arange(_SEGMENTS_IN_AN_EDGE)[:, None] / _SEGMENTS_IN_AN_EDGE
    edges = np.roll(polygons, -1, axis=1) - polygons
    points = polygons[:, :, None] + along * edges[:, :, None]
    return points.reshape(count, corners * _SEGMENTS_IN_AN_EDGE, 2)
