"""Fitting a run into a length of time: a guess beforehand, and corrections as it goes."""

import time
from collections import deque
from typing import NamedTuple

_REPORT_SECONDS = 2.5
# As shares of the time allowed: between looks at the clock, and how far back the speed is measured.
_BETWEEN_LOOKS, _REMEMBERED = 0.02, 0.25
_TOLERATED = 0.02  # a smaller gap is not worth restarting the workers for


class TimeLimit(NamedTuple):
    seconds: float
    began: float  # by `time.monotonic`

    def left(self) -> float:
        return self.began + self.seconds - time.monotonic()


class Speed(NamedTuple):
    """In seconds."""

    step: float  # with its share of the tests along the way
    test: float  # of the whole validation set

    def steps_in(self, seconds: float) -> int:
        """Leaving time for the last test, the look at its mistakes, and the report."""
        return round((seconds - 2 * self.test - _REPORT_SECONDS) / self.step)


class Deadline:
    def __init__(self, limit: TimeLimit, speed: Speed) -> None:
        self.limit, self.speed = limit, speed
        self._looks: deque[tuple[float, int]] = deque(maxlen=round(_REMEMBERED / _BETWEEN_LOOKS))

    def spend(self, seconds: float) -> None:
        """Count the time before a resume."""
        self.limit = self.limit._replace(began=self.limit.began - seconds)

    def better_end(self, step: int, end: int) -> int | None:
        """The step at which the time runs out, if that is far from `end`."""
        now, looks = time.monotonic(), self._looks
        if looks and now - looks[-1][0] < _BETWEEN_LOOKS * self.limit.seconds:
            return None
        if len(looks) > 1:  # not from the first look, after which comes the wait for the workers to start
            then, step_then = looks[1]
            self.speed = self.speed._replace(step=(now - then) / (step - step_then))
        looks.append((now, step))
        better = step + max(1, self.speed.steps_in(self.limit.left()))
        return better if abs(better - end) * self.speed.step > _TOLERATED * self.limit.seconds else None
