"""A schedule whose end can move during training, to meet a deadline or to finish early."""

from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from .schedule import Timeline, stage_lengths


class Turn(NamedTuple):
    """A change of the run's end: the decision, taken after `step` steps, to stop after `end` steps."""

    step: int
    end: int
    cause: Literal["time", "request"]  # the deadline of `--time`, or `nose finish`


class Course:
    """A run's timeline, whose remaining part is stretched or squeezed each time that the end moves.

    A `Turn` changes nothing before its step, so a run resumes exactly from any checkpoint, given its turns.

    Attributes:
        timeline: The stages, as they are laid out after the latest turn.
        steps_per_epoch: The number of steps in an epoch.
        planned_steps: The length of the run before any turn.
        turns: The changes of the end so far.
    """

    def __init__(self, planned: Timeline, steps_per_epoch: int) -> None:
        self.timeline = planned
        self.steps_per_epoch = steps_per_epoch
        self._stage_ends = [round(end_epoch * steps_per_epoch) for _, _, end_epoch in planned.spans()]
        self.planned_steps = self._stage_ends[-1]
        self.turns: list[Turn] = []
        self._turn_positions: list[float] = []  # the `position` at which each turn was taken

    @property
    def steps(self) -> int:
        """The current length of the run."""
        return self._stage_ends[-1]

    @property
    def finishing_early(self) -> bool:
        """True if the user has asked the run to finish."""
        return any(turn.cause == "request" for turn in self.turns)

    def position(self, step: int) -> float:
        """Return the step of the planned run that corresponds to this step of the actual run."""
        for turn, start in zip(reversed(self.turns), reversed(self._turn_positions), strict=True):
            if turn.step <= step:
                # From the latest turn on, the rest of the plan is spread evenly over the rest of the run.
                planned_remaining = self.planned_steps - start
                actual_remaining = turn.end - turn.step
                return start + planned_remaining * (step - turn.step) / actual_remaining
        return step

    def take(self, turn: Turn) -> None:
        """Move the end of the run, and fit the unfinished stages into the steps that remain."""
        self._turn_positions.append(self.position(turn.step))
        finished_ends = [end for end in self._stage_ends if end <= turn.step]
        unfinished_ends = [end for end in self._stage_ends if end > turn.step]

        if turn.cause == "request":
            # Equal shares, or else the last stage would be over in a moment.
            shares = [1] * len(unfinished_ends)
        else:
            shares = _lengths_from_ends(unfinished_ends, start=turn.step)
        new_lengths = stage_lengths(shares, total=turn.end - turn.step)
        new_ends = [turn.step + offset for offset in accumulate(new_lengths)]

        self._stage_ends = finished_ends + new_ends
        all_lengths = _lengths_from_ends(self._stage_ends, start=0)
        self.timeline = self.timeline.with_step_lengths(all_lengths, self.steps_per_epoch)
        self.turns.append(turn)


def _lengths_from_ends(ends: list[int], start: int) -> list[int]:
    """Return the lengths of consecutive stages, the first of which begins at `start`."""
    return [end - previous for previous, end in pairwise([start, *ends])]
