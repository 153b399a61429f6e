"""A schedule laid over one run: finding the stage in which an epoch or a step falls."""

import warnings
from bisect import bisect_right
from collections.abc import Sequence
from copy import copy
from itertools import accumulate

from ..base.errors import NoseError
from .schedule import Stage, count_of

_STEP_MUST_NOT_RESTART = "with steps=N, `step` counts over the whole run, and does not restart each epoch"


def stage_lengths(shares: Sequence[float], total: int) -> list[int]:
    """Split a run of `total` epochs or steps among its stages, in proportion to their shares.

    Each stage gets at least 1. If `total` is too small for that, the last stages get 1 and the first get 0.
    """
    total_share = sum(shares)
    lengths = []
    start = 0
    for number, share_so_far in enumerate(accumulate(shares), start=1):
        stages_after = len(shares) - number
        end = round(total * share_so_far / total_share)
        end = max(end, start + 1)
        end = min(end, total - stages_after)
        end = max(end, 0)
        lengths.append(end - start)
        start = end
    return lengths


class Timeline:
    """A schedule laid over one run, so that the stage is a pure function of the epoch and the step.

    Time is counted in ticks. A tick is an epoch, unless the run is given in steps or has fewer epochs than
    stages. Then it is a step.

    Attributes:
        stages: The stages, in order.
        epochs: The length of the run, or None if it is given in steps.
        lengths: The length of each stage, in ticks.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        *,
        epochs: int | None = None,
        steps: int | None = None,
        steps_per_epoch: int | None = None,
    ) -> None:
        """Lay the augmentation stages over a run of `epochs` or of `steps`, in proportion to their shares.

        Their lengths are in ticks. A tick is an epoch, or a step if the run is given in steps or has fewer
        epochs than stages. Only that last case needs `steps_per_epoch`. A single stage needs no length.
        """
        self._is_endless = len(stages) == 1 and epochs is None and steps is None
        if self._is_endless:
            epochs = 1
        total = epochs if steps is None else steps
        both_given = epochs is not None and steps is not None
        if total is None or both_given:
            raise NoseError("give the length of training as either epochs=N or steps=N")
        if total < 1:
            raise NoseError(f"training must last at least 1 epoch or step, not {total}")
        self.stages = tuple(stages)
        self.epochs = epochs

        too_few_epochs = epochs is not None and epochs < len(stages)
        self._ticks_are_steps = epochs is None or too_few_epochs
        self._ticks_per_epoch = 1
        if too_few_epochs:
            if not steps_per_epoch:
                raise NoseError(
                    f"epochs={epochs} is too few to give each of {len(stages)} stages one; "
                    "pass steps_per_epoch=len(loader), and the stages will change on steps"
                )
            self._ticks_per_epoch = steps_per_epoch

        shares = [stage.share for stage in stages]
        self.lengths = stage_lengths(shares, total * self._ticks_per_epoch)
        self._ends = list(accumulate(self.lengths))

    def with_step_lengths(self, lengths: Sequence[int], steps_per_epoch: int) -> "Timeline":
        """Return a copy whose stages last these numbers of training steps, and so may end mid-epoch."""
        timeline = copy(self)
        timeline._ticks_are_steps = True
        timeline._ticks_per_epoch = steps_per_epoch
        timeline.lengths = list(lengths)
        timeline._ends = list(accumulate(lengths))
        return timeline

    def stage(self, epoch: int | None = None, step: int | None = None) -> Stage:
        """Return the stage at this point of training. Past the end, warn and return the last stage.

        Both numbers count from 0. `step` restarts with each epoch, unless the run is given in steps.
        """
        tick = self._tick(epoch, step)
        if len(self.stages) == 1:
            return self.stages[0]
        if tick >= self._ends[-1]:
            warnings.warn(
                "training has outlasted Augment's epochs or steps, so its last stage goes on", stacklevel=1
            )
            return self.stages[-1]
        return self.stages[bisect_right(self._ends, tick)]

    def _tick(self, epoch: int | None, step: int | None) -> int:
        """Return the time since the start of training in ticks, the unit of the stages' lengths.

        A tick is a step if `_ticks_are_steps`, and otherwise an epoch. `step` counts within its epoch, unless
        the run is given in steps (`epochs` is None).
        """
        if self.epochs is None:
            step = _require_counter("step", step)
            # Each epoch has at least one step, so a step below the epoch must have been restarted.
            if epoch is not None and step < epoch:
                raise NoseError(_STEP_MUST_NOT_RESTART)
            return step
        tick = _require_counter("epoch", epoch) * self._ticks_per_epoch
        if self._ticks_are_steps:
            tick += _require_counter("step", step)
        return tick

    def spans(self) -> list[tuple[Stage, float, float]]:
        """Return each stage with its start and end, in epochs, or in steps if the run is given in steps."""
        spans = []
        for stage, length, end in zip(self.stages, self.lengths, self._ends, strict=True):
            start = end - length
            spans.append((stage, start / self._ticks_per_epoch, end / self._ticks_per_epoch))
        return spans

    def __str__(self) -> str:
        """Describe each stage in turn, with its length in epochs or steps."""
        if self._is_endless:
            return f"{self.stages[0]} throughout"
        unit = "step" if self._ticks_are_steps else "epoch"
        return ", then ".join(
            f"{stage} for {count_of(length, unit)}"
            for stage, length in zip(self.stages, self.lengths, strict=True)
        )


class RestartCheck:
    """A check that, in a run given in steps, the caller's `step` does not restart with each epoch.

    Such a run would never leave its first stage. One early restart may follow a trial pass, so the first is
    an error only where an epoch must have ended.
    """

    def __init__(self, steps: int, steps_per_epoch: int | None) -> None:
        """Prepare to notice a step count that restarts each epoch, in a run of `steps` steps in all."""
        self.steps = steps
        # Half of the run counts as an epoch too, because a run of two epochs restarts only once.
        self._likely_epoch_lengths = (steps_per_epoch, steps / 2)
        self._last_step = -1
        self._has_restarted = False

    def record_step(self, step: int) -> None:
        """Record the caller's step, and raise a `NoseError` if its count seems to restart with each epoch.

        The count should run over the whole of training. Starting again after a complete run is allowed. So is
        one early restart, as after a trial pass, unless it comes just where an epoch would end.
        """
        last_step = self._last_step
        self._last_step = step
        # Callers may count from 0 or from 1.
        is_restart = step <= 1 and step < last_step
        if not is_restart:
            return
        run_was_complete = last_step >= self.steps - 1
        if run_was_complete:
            self._has_restarted = False
            return
        steps_before_restart = last_step + 1 - step
        if self._has_restarted or steps_before_restart in self._likely_epoch_lengths:
            raise NoseError(
                f"step went back from {last_step} to {step}, but {_STEP_MUST_NOT_RESTART}; "
                "to start again, make a new Augment"
            )
        self._has_restarted = True


def _require_counter(name: str, value: int | None) -> int:
    """Return `value`, an epoch or a step as `name` says, or raise a `NoseError` if None or negative."""
    if value is None or value < 0:
        raise NoseError(f"the stage depends on the {name}: pass {name}=N, counting from 0")
    return value
