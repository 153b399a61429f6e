"""Fitting a run into a length of time: an estimate beforehand, and corrections as it goes."""

import time
from collections import deque
from typing import NamedTuple

_REPORT_SECONDS = 2.5

# These three are shares of the time limit.
_CHECK_INTERVAL = 0.02  # The time between two checks of the clock.
_SPEED_WINDOW = 0.25  # How far back the speed is measured.
_TOLERANCE = 0.02  # Missing the limit by less than this is not worth restarting the workers for.


class TimeLimit(NamedTuple):
    """The time that a run may take, and when that time began."""

    seconds: float
    started_at: float  # By `time.monotonic`.

    def seconds_left(self) -> float:
        """Return the seconds from now until the limit, which are negative once it has passed."""
        return self.started_at + self.seconds - time.monotonic()


class Speed(NamedTuple):
    """How long a run's training steps and tests take."""

    seconds_per_step: float  # This includes a step's share of the tests during training.
    seconds_per_test: float  # On the whole validation set.

    def steps_in(self, seconds: float) -> int:
        """Return the number of training steps that fit into this time, which may be 0 or negative.

        Time is left for the last test, for a second pass that reviews the mistakes, and for the report.
        """
        training_seconds = seconds - 2 * self.seconds_per_test - _REPORT_SECONDS
        return round(training_seconds / self.seconds_per_step)


class _ClockCheck(NamedTuple):
    """The time at which a run had reached a step."""

    time: float
    step: int


class Deadline:
    """A time limit, and an estimate of the run's speed that is corrected as it trains."""

    def __init__(self, limit: TimeLimit, speed: Speed) -> None:
        """Start from the speed measured before training. Recent (time, step) checks will correct that."""
        self._limit = limit
        self._speed = speed
        self._checks: deque[_ClockCheck] = deque(maxlen=round(_SPEED_WINDOW / _CHECK_INTERVAL))

    def count_earlier_seconds(self, seconds: float) -> None:
        """Count the seconds that the run trained before it was resumed against the limit."""
        self._limit = self._limit._replace(started_at=self._limit.started_at - seconds)

    def corrected_end(self, step: int, planned_end: int) -> int | None:
        """Update the estimate of the speed, and return the step at which to end so as to meet the time limit.

        Args:
            step: The number of training steps taken so far.
            planned_end: The step at which the run is now due to end.

        Returns:
            The new end. None if that is near `planned_end`, or if the clock was checked only a moment ago.
        """
        now = time.monotonic()
        if self._checks and now - self._checks[-1].time < _CHECK_INTERVAL * self._limit.seconds:
            return None
        if len(self._checks) > 1:
            # The first check is skipped, because the wait for the workers to start comes after it.
            earlier = self._checks[1]
            seconds_per_step = (now - earlier.time) / (step - earlier.step)
            self._speed = self._speed._replace(seconds_per_step=seconds_per_step)
        self._checks.append(_ClockCheck(now, step))

        steps_left = max(1, self._speed.steps_in(self._limit.seconds_left()))
        end = step + steps_left
        seconds_off = abs(end - planned_end) * self._speed.seconds_per_step
        return end if seconds_off > _TOLERANCE * self._limit.seconds else None
