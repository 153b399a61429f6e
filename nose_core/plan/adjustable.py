"""A schedule whose end can move during training, to meet a deadline or to finish early."""

from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from .timeline import Timeline, stage_lengths


class EndChange(NamedTuple):
    """A change of the run's end: the decision, taken after `step` steps, to stop after `end` steps."""

    step: int
    end: int
    cause: Literal["time", "request"]  # the deadline of `--time`, or `nose finish`


class AdjustableSchedule:
    """A run's timeline, whose remaining part is stretched or squeezed each time that the end moves.

    A change alters nothing before its step, so a run resumes exactly from any checkpoint, given its changes.

    Attributes:
        timeline: The stages, as they are laid out after the latest change.
        steps_per_epoch: The number of steps in an epoch.
        planned_steps: The length of the run before any change.
        end_changes: The changes of the end so far.
    """

    def __init__(self, planned: Timeline, steps_per_epoch: int) -> None:
        """Start from the augmentation stages as `planned`, and find the training step that ends each."""
        self.timeline = planned
        self.steps_per_epoch = steps_per_epoch
        self._stage_ends = [round(end_epoch * steps_per_epoch) for _, _, end_epoch in planned.spans()]
        self.planned_steps = self._stage_ends[-1]
        self.end_changes: list[EndChange] = []
        self._planned_steps_at_changes: list[float] = []

    @property
    def steps(self) -> int:
        """The run's total number of training steps, after any changes of its end."""
        return self._stage_ends[-1]

    @property
    def finishing_early(self) -> bool:
        """Whether the user has asked the run to finish early, with `nose finish`."""
        return any(change.cause == "request" for change in self.end_changes)

    def planned_step(self, step: int) -> float:
        """Map a training step of a run whose end has moved to the same point of the run as first planned.

        The learning rate's schedule reads this, and so stretches or shrinks to fit the new end.
        """
        for change, start in zip(
            reversed(self.end_changes), reversed(self._planned_steps_at_changes), strict=True
        ):
            if change.step <= step:
                # From the latest change on, the rest of the plan is spread evenly over the rest of the run.
                planned_remaining = self.planned_steps - start
                actual_remaining = change.end - change.step
                return start + planned_remaining * (step - change.step) / actual_remaining
        return step

    def move_end(self, change: EndChange) -> None:
        """Move the end of the run, and fit the unfinished augmentation stages into the steps that remain.

        `change` says at which step it was decided, the run's new length in steps, and why. For a deadline
        the stages keep their proportions; at a user's request to finish, they get equal lengths.
        """
        self._planned_steps_at_changes.append(self.planned_step(change.step))
        finished_ends = [end for end in self._stage_ends if end <= change.step]
        unfinished_ends = [end for end in self._stage_ends if end > change.step]

        if change.cause == "request":
            # Equal shares, or else the last stage would be over in a moment.
            shares = [1] * len(unfinished_ends)
        else:
            shares = _lengths_from_ends(unfinished_ends, start=change.step)
        new_lengths = stage_lengths(shares, total=change.end - change.step)
        new_ends = [change.step + offset for offset in accumulate(new_lengths)]

        self._stage_ends = finished_ends + new_ends
        all_lengths = _lengths_from_ends(self._stage_ends, start=0)
        self.timeline = self.timeline.with_step_lengths(all_lengths, self.steps_per_epoch)
        self.end_changes.append(change)


def _lengths_from_ends(ends: list[int], start: int) -> list[int]:
    """Return the lengths of consecutive stages, the first of which begins at `start`."""
    return [end - previous for previous, end in pairwise([start, *ends])]
