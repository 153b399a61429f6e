"""Which stage a transform in another library's pipeline is in, as all its copies and workers see it."""

import math
import warnings
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor

from ..base.errors import NoseError
from ..plan.schedule import Stage
from ..plan.timeline import RestartCheck, Timeline

_NOT_SET = -1


class SharedInteger:
    """An integer in shared memory, so that forked and spawned workers see every later change to it.

    A deep copy is the same integer, since trainers copy the transforms that they are given. A pickle that is
    not for a worker, as in a checkpoint, holds the present value, and loads as a new integer.
    """

    def __init__(self, value: int) -> None:
        self.__setstate__({"tensor": torch.tensor([value], device="cpu")})

    def get(self) -> int:
        """Return the value."""
        return self._view.item()

    def set(self, value: int) -> None:
        """Change the value, in every process."""
        self._view[0] = value

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Tensor]:
        """Return the tensor alone. PyTorch sends a worker its memory, whereas the view would be copied."""
        return {"tensor": self._tensor}

    def __setstate__(self, state: dict[str, Tensor]) -> None:
        """Keep the tensor in shared memory, with a NumPy view of it, which is far quicker to read."""
        self._tensor = state["tensor"].share_memory_()
        self._view = self._tensor.numpy()


class StageClock:
    """Turns the epoch or the step that a trainer sets into the number of a stage, from 0."""

    def __init__(
        self,
        stages: Sequence[Stage],
        *,
        epochs: int | None = None,
        steps: int | None = None,
        steps_per_epoch: int | None = None,
    ) -> None:
        """Prepare to follow these stages over a run of `epochs` or of `steps`. One stage needs no length."""
        if len(stages) > 1 and (epochs is None) == (steps is None):
            raise NoseError(
                "to follow the schedule, give Augment the length of training as either epochs=N or steps=N; "
                f"or name one stage, such as {stages[0].name!r}"
            )
        self._stages = tuple(stages)
        self._number = SharedInteger(_NOT_SET) if len(stages) > 1 else None
        self._warned = False
        # The length of the run in both units, where the one gives the other.
        self._epochs = epochs
        self._steps = steps
        if steps_per_epoch and steps:
            self._epochs = math.ceil(steps / steps_per_epoch)
        if steps_per_epoch and epochs:
            self._steps = epochs * steps_per_epoch
        self._restarts = RestartCheck(self._steps, steps_per_epoch) if self._steps else None

    def stage_number(self) -> int:
        """Return the number of the present stage. Until a time is set, warn, and return the first."""
        if self._number is None:
            return 0
        number = self._number.get()
        if number != _NOT_SET:
            return number
        # This is no error, because trainers read a few images before their first epoch begins.
        if not self._warned:
            self._warned = True
            call = "set_epoch(epoch) before each epoch" if self._epochs else "set_step(step) at each step"
            warnings.warn(
                f"this transform stays in its first stage, {self._stages[0].name!r}, until it is told how "
                f"far training has come: call its {call}, starting with 0",
                stacklevel=1,
            )
        return 0

    def set_epoch(self, epoch: int) -> None:
        """Move to the stage of this epoch, which counts from 0."""
        if self._number is None:
            return
        if self._epochs is None:
            raise NoseError(
                "training is given in steps, so call set_step(step); "
                "or pass steps_per_epoch=len(loader) to Augment, to call set_epoch"
            )
        stages = _stages_that_fit(self._stages, self._epochs)
        stage = Timeline(stages, epochs=self._epochs).stage(epoch)
        self._number.set(self._stages.index(stage))

    def set_step(self, step: int) -> None:
        """Move to the stage of this batch, which counts from 0 at the start of training."""
        if self._number is None:
            return
        if self._restarts is None:
            raise NoseError(
                "training is given in epochs, so call set_epoch(epoch); "
                "or pass steps_per_epoch=len(loader) to Augment, to call set_step"
            )
        self._restarts.record_step(step)
        stage = Timeline(self._stages, steps=self._steps).stage(step=step)
        self._number.set(self._stages.index(stage))


def _stages_that_fit(stages: Sequence[Stage], epochs: int) -> Sequence[Stage]:
    """Return the stages that get an epoch of their own, and warn if there are too few epochs for them all.

    The longest stage is kept first, then the last, on which training should end, and then the rest by length.
    """
    if epochs >= len(stages):
        return stages
    longest, *others = sorted(stages, key=lambda stage: stage.share, reverse=True)
    others.sort(key=lambda stage: stage is not stages[-1])
    kept = [longest, *others][:epochs]
    skipped = ", ".join(repr(stage.name) for stage in stages if stage not in kept)
    warnings.warn(
        f"there are fewer epochs than stages, so set_epoch skips {skipped}; to pass through them all, "
        "give Augment steps_per_epoch=len(loader), and call set_step(step)",
        stacklevel=1,
    )
    return [stage for stage in stages if stage in kept]
