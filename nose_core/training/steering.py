"""Moving a run's end, for its deadline or for `nose finish`. Each turn is stored before it counts."""

from ..base.console import logger
from ..plan.course import Course, Turn
from ..run_folder.folder import RunFolder
from .deadline import Deadline
from .distributed import World

# An early finish lasts this share of the steps so far, and long enough for batch norm to settle.
_FINISH_SHARE, _SHORTEST_FINISH = 0.2, 60


class Steering:
    def __init__(self, course: Course, folder: RunFolder, world: World, deadline: Deadline | None) -> None:
        self.course, self.folder, self.world, self.deadline = course, folder, world, deadline

    def turned(self, step: int) -> bool:
        """Between two steps. The first process decides for all."""
        course, world = self.course, self.world
        turn = self._decide(step) if world.is_first else None
        if not world.any(turn is not None):
            return False
        course.take(turn := world.gather(turn)[0])
        with world.failing_together():
            if world.is_first:
                self.folder.write_turns(course.turns)
        if turn.cause == "request":
            logger.info(
                f"Finishing early, as asked: the stages that are left take {turn.end - step} more steps."
            )
        return True

    def _decide(self, step: int) -> Turn | None:
        course = self.course
        if course.finishing_early or (course.turns and step < course.turns[-1].step):
            return None
        early_end = step + max(round(_FINISH_SHARE * step), _SHORTEST_FINISH)
        if early_end < course.steps and self.folder.finish_request_file.exists():
            return Turn(step, early_end, "request")
        better = self.deadline and self.deadline.better_end(step, course.steps)
        return Turn(step, better, "time") if better else None
