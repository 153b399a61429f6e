"""A run whose end moves while it trains, for a deadline or to finish early."""

from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from .schedule import Timeline, stage_lengths


class Turn(NamedTuple):
    """The decision, taken after `step` steps, to end after `end`."""

    step: int
    end: int
    cause: Literal["time", "request"]


class Course:
    """The run as planned, with what is left of it stretched or squeezed at each turn.

    A turn changes nothing before its step, so a run resumes exactly from any checkpoint, given its turns.
    """

    def __init__(self, planned: Timeline, steps_per_epoch: int) -> None:
        self.timeline, self.steps_per_epoch = planned, steps_per_epoch
        self.turns: list[Turn] = []
        self._stage_ends = [round(end * steps_per_epoch) for _, _, end in planned.spans()]
        self.planned_steps = self.steps
        self._positions: list[float] = []  # at each turn

    @property
    def steps(self) -> int:
        return self._stage_ends[-1]

    @property
    def finishing_early(self) -> bool:
        return any(turn.cause == "request" for turn in self.turns)

    def position(self, step: int) -> float:
        """The step of the planned run that this one stands for."""
        for turn, start in zip(reversed(self.turns), reversed(self._positions), strict=True):
            if turn.step <= step:
                return start + (self.planned_steps - start) * (step - turn.step) / (turn.end - turn.step)
        return step

    def take(self, turn: Turn) -> None:
        """On request, the stages that are left get equal shares, or the last would be over in a moment."""
        self._positions.append(self.position(turn.step))
        past = [end for end in self._stage_ends if end <= turn.step]
        left = _gaps([turn.step, *self._stage_ends[len(past) :]])
        lengths = stage_lengths([1] * len(left) if turn.cause == "request" else left, turn.end - turn.step)
        self._stage_ends = past + [turn.step + length for length in accumulate(lengths)]
        self.timeline = self.timeline.laid_on_steps(_gaps([0, *self._stage_ends]), self.steps_per_epoch)
        self.turns.append(turn)


def _gaps(ends: list[int]) -> list[int]:
    return [end - start for start, end in pairwise(ends)]
