"""Moving a run's end while it trains, for its deadline or for `nose finish`."""

from ..base.console import logger
from ..plan.adjustable import AdjustableSchedule, EndChange
from ..run_folder.folder import RunFolder
from .deadline import Deadline
from .distributed import World

# An early finish lasts this share of the steps so far, but at least long enough for batch norm to settle.
_FINISH_SHARE = 0.2
_MIN_FINISH_STEPS = 60


class EndController:
    """The controller that decides when to move a run's end.

    Each change is written to the run folder before it takes effect, so a resume repeats it.
    """

    def __init__(
        self, schedule: AdjustableSchedule, folder: RunFolder, world: World, deadline: Deadline | None
    ) -> None:
        """Keep the schedule whose length may change, the run's folder, its processes and any time limit."""
        self._schedule = schedule
        self._folder = folder
        self._world = world
        self._deadline = deadline

    def move_end(self, proposed_change: EndChange | None) -> None:
        """Change the run's length as the first process proposed. Every process must call this together."""
        world = self._world
        change = world.from_first(proposed_change)
        assert change is not None
        self._schedule.move_end(change)
        with world.failing_together():
            if world.is_first:
                self._folder.write_turns(self._schedule.end_changes)
        if change.cause == "request":
            steps_left = change.end - change.step
            logger.info(f"Finishing early, as asked: the stages that are left take {steps_left} more steps.")

    def propose_change(self, step: int) -> EndChange | None:
        """Return the change to the run's last step that `nose finish` or the time limit calls for, or None.

        `step` is the number of training steps taken so far. Only the first process proposes any change.
        """
        schedule = self._schedule
        if not self._world.is_first or schedule.finishing_early:
            return None
        if schedule.end_changes and step < schedule.end_changes[-1].step:
            # The run resumed from before its last stored change, and must first reach that again.
            return None

        early_end = step + max(round(_FINISH_SHARE * step), _MIN_FINISH_STEPS)
        if early_end < schedule.steps and self._folder.finish_request_file.exists():
            return EndChange(step, early_end, "request")

        if self._deadline is None:
            return None
        corrected_end = self._deadline.corrected_end(step, planned_end=schedule.steps)
        if corrected_end is None:
            return None
        return EndChange(step, corrected_end, "time")
