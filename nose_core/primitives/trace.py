"""`Trace`: where a batch's pixels went and which were hidden, so that any target can follow them afterwards.

A mask is thus resampled once and a box is drawn round its corners once, however many ops moved the image.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..base.polygons import project, signed_area
from ..base.sample import Size
from .geometry import Matrix
from .primitive import PRIMITIVES, TABLE
from .program import Program
from .targets import PointMap
from .trace_kernels import FRAME, HIDDEN, SOURCE, measure, move_pixels, move_points, move_polygons

_NO_STEP = np.array([*np.eye(3).flat, -1e7, -1e7, 1e7, 1e7, 0, 0, 0, 0])
_PIECES_OF_AN_EDGE = 16  # that a bend is given to curve


class Bend(NamedTuple):
    """A move that no matrix describes. Each map gives NaN for a point that it loses."""

    source: PointMap
    forward: PointMap


class Move(NamedTuple):
    """What an op that is no primitive did to one image."""

    source: Matrix | Bend
    hidden: Sequence[Sequence[float]] = ()


class Outlines(NamedTuple):
    """What has become of M polygons."""

    boxes: np.ndarray  # M×4, round what is left
    growth: np.ndarray  # the area of what is left, over the area that it began with
    uncut: np.ndarray  # the share of each that is left, of the part that lay within the image
    unhidden: np.ndarray  # the share of that which shows


@dataclass
class Trace:
    steps: np.ndarray  # N×K×17. The first of each image only frames it
    lengths: np.ndarray  # how many of them each image has taken
    bends: dict[tuple[int, int], Bend] = field(default_factory=dict)  # by row and step, in place of matrices

    @classmethod
    def start(cls, sizes: Sequence[Size]) -> Self:
        steps = np.tile(_NO_STEP, (len(sizes), 1, 1))
        steps[:, 0, FRAME] = [(0, 0, *size) for size in sizes]
        return cls(steps, np.ones(len(sizes), int))

    def add_program(self, rows: np.ndarray, program: Program) -> None:
        steps, used = np.tile(_NO_STEP, (*program.opcodes.shape, 1)), np.zeros(len(program.sizes), bool)
        for opcode in program.distinct_opcodes():
            kind = PRIMITIVES[opcode]
            if kind.moves_pixels or kind.hides_pixels:
                own, slots = np.nonzero(program.opcodes == opcode)
                arguments, used[slots] = program.instructions[own, slots, 1:TABLE].T, True
                if (sources := kind.sources(arguments)) is not None:
                    steps[own, slots, SOURCE] = sources.reshape(-1, 9)
                if (hidden := kind.erased(arguments)) is not None:
                    steps[own, slots, HIDDEN] = hidden
        steps[..., FRAME] = [(0, 0, *size) for size in program.sizes]
        self._add(rows, steps[:, used])

    def add_move(self, row: int, move: Move, size: Size) -> None:
        steps = np.tile(_NO_STEP, (1, 1 + len(move.hidden), 1))
        steps[0, :, FRAME], steps[0, 1:, HIDDEN] = (0, 0, *size), np.reshape(move.hidden, (-1, 4))
        if isinstance(move.source, Bend):
            self.bends[row, int(self.lengths[row])] = move.source
        else:
            steps[0, 0, SOURCE] = move.source.ravel()
        self._add(np.array([row]), steps)

    def rearranged(
        self, rows: np.ndarray, shifts: np.ndarray, frames: np.ndarray, hidden: Sequence[int]
    ) -> "Trace":
        """A row for each of `rows`, in which that image is then shifted and cut to a frame."""
        bends = {
            (new, step): bend for (old, step), bend in self.bends.items() for new in np.where(rows == old)[0]
        }
        trace, steps = (
            Trace(self.steps[rows], self.lengths[rows], bends),
            np.tile(_NO_STEP, (len(rows), 1, 1)),
        )
        steps[:, 0, [2, 5]], steps[:, 0, FRAME], steps[:, 0, HIDDEN] = shifts, frames, hidden
        trace._add(np.arange(len(rows)), steps)
        return trace

    def _add(self, rows: np.ndarray, steps: np.ndarray) -> None:
        if (missing := self.lengths[rows].max() + steps.shape[1] - self.steps.shape[1]) > 0:
            self.steps = np.concatenate(
                [self.steps, np.tile(_NO_STEP, (len(self.steps), missing, 1))], axis=1
            )
        self.steps[rows[:, None], self.lengths[rows, None] + np.arange(steps.shape[1])] = steps
        self.lengths[rows] += steps.shape[1]
        for known in ("_forward", "_from_result"):
            vars(self).pop(known, None)

    @property
    def _sources(self) -> np.ndarray:
        return self.steps[..., SOURCE].reshape(len(self.steps), -1, 3, 3)

    @cached_property
    def _forward(self) -> np.ndarray:
        matrices, moving = self._sources.copy(), self._moving()
        matrices[moving] = np.linalg.inv(matrices[moving])
        return matrices

    def _moving(self) -> np.ndarray:
        return (self.steps[..., SOURCE] != _NO_STEP[SOURCE]).any(axis=-1)

    def _acting(self) -> np.ndarray:
        """N×K: the steps that may move, cut or hide something. Most images sit most of them out."""
        acting = self._moving() | self.steps[..., HIDDEN].any(axis=-1) | bool(self.bends)
        narrowing = np.diff(self.steps[..., FRAME], axis=1) * (1, 1, -1, -1) > 0
        acting[:, 0] = True
        acting[:, 1:] |= narrowing.any(axis=-1)
        return acting

    @cached_property
    def _from_result(self) -> np.ndarray:
        """For each step, the matrix from the final image to the one that the step left."""
        matrices = np.empty_like(self._sources)
        matrices[:, -1] = np.eye(3)
        for step in range(matrices.shape[1] - 1, 0, -1):
            matrices[:, step - 1] = self._sources[:, step] @ matrices[:, step]
        return matrices

    def mirrored(self) -> np.ndarray:
        mirrored = np.linalg.det(self._from_result[:, 0]) < 0
        for (row, step), bend in self.bends.items():
            small_square = self.steps[row, step, FRAME][2:] / 2 + [[0, 0], [4, 0], [4, 4], [0, 4]]
            mirrored[row] ^= signed_area(bend.source(small_square)) < 0
        return mirrored

    def points(self, points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where these P×2 points of these images end up, and which of them still show."""
        shown, points = np.ones(len(points), bool), points.copy()
        for step in range(1, self.steps.shape[1]):
            self._bend(points, rows, step)
            move_points(points, rows, self._forward[:, step], self.steps[:, step], shown)
        return points, shown

    def outlines(self, polygons: np.ndarray, rows: np.ndarray) -> Outlines:
        """What becomes of these M×P×2 polygons. A short one may repeat a corner."""
        if self.bends:
            along = np.arange(_PIECES_OF_AN_EDGE)[:, None] / _PIECES_OF_AN_EDGE
            edges = (np.roll(polygons, -1, axis=1) - polygons)[:, :, None]
            polygons = (polygons[:, :, None] + along * edges).reshape(
                len(rows), along.size * edges.shape[1], 2
            )
        polygons, shares = np.array(polygons, order="C"), np.ones((2, len(rows)))
        _, first_areas = measure(polygons)
        for step, acting in enumerate(self._acting().T):
            self._bend(polygons, rows, step)
            forward, steps = self._forward[:, step], self.steps[:, step]
            polygons = move_polygons(polygons, np.where(acting[rows], rows, -1), forward, steps, shares)
            if step == 0:  # labels may overhang the image, which is no reason to give them up
                shares[0] = shares[0] > 0
        boxes, areas = measure(polygons)
        return Outlines(boxes, areas / first_areas.clip(1e-9), *shares)

    def _bend(self, points: np.ndarray, rows: np.ndarray, step: int) -> None:
        for (row, its_step), bend in self.bends.items():
            if its_step == step and (own := points[rows == row]).size:
                points[rows == row] = bend.forward(own.reshape(-1, 2)).reshape(own.shape)

    def may_uncover(self, size: Size) -> np.ndarray:
        """Return, for each image, whether its result, of this size, may have a blank part."""
        right, bottom = size.width - 0.5, size.height - 0.5
        corners = np.array([[0.5, right, right, 0.5], [0.5, 0.5, bottom, bottom], [1, 1, 1, 1]])
        # Frames are convex, so all the pixels lie within one if the four in the corners do.
        projected = self._from_result @ corners
        points, depths = projected[..., :2, :], projected[..., 2:, :]
        frames = self.steps[..., FRAME, None]
        inside = (points >= frames[..., :2, :] * depths) & (points < frames[..., 2:, :] * depths)
        uncovered = ~inside.all(axis=(1, 2, 3))
        uncovered[[row for row, _ in self.bends]] = True
        return uncovered

    def frame(self, row: int) -> np.ndarray:
        """The part of the result that this row fills."""
        return self.steps[row, self.lengths[row] - 1, FRAME]

    def pixels(self, planes: np.ndarray, row: int, fill: int, out: np.ndarray) -> None:
        """Take an image's P×H×W planes into its frame of `out`, by the nearest pixel."""
        if not any(bent == row for bent, _ in self.bends):
            return move_pixels(planes, self._from_result[row], self.steps[row], self.frame(row), fill, out)
        frames = self.steps[row, : self.lengths[row], FRAME]
        left, top, right, bottom = self.frame(row).astype(int)
        points = np.mgrid[left:right, top:bottom].T.reshape(-1, 2) + 0.5
        shown = np.ones(len(points), bool)
        for step in reversed(range(len(frames))):
            shown &= ((points >= frames[step, :2]) & (points < frames[step, 2:])).all(axis=1)
            bend = self.bends.get((row, step))
            points = bend.source(points) if bend else project(self._sources[row, step], points)
        x, y = np.where(shown, points.T, 0).astype(int)
        window = out[:, top:bottom, left:right]
        window[:] = np.where(shown, planes[:, y, x], np.array(fill).astype(out.dtype)).reshape(window.shape)
        return None
