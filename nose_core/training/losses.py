"""Adding up the training losses, and noticing when they diverge."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from ..base import devices
from ..base.errors import NoseError
from ..run_folder.checkpoint import Progress
from .distributed import World

_MAX_UNREAD_STEPS = 25


class LossBuffer:
    """A buffer of recent steps' loss terms, which it adds to the run's `Progress`.

    Reading a value from a GPU waits for the GPU, so there the terms of several steps are read at once.
    All the processes must call its methods together.
    """

    def __init__(self, world: World) -> None:
        """Start an empty buffer of losses, which will be averaged over the processes in `world`."""
        self.latest = math.nan  # The total loss of the last step that was read.
        self._world = world
        self._unread_steps: list[tuple[list[str], Tensor]] = []  # Each step's names and terms.

    def add(self, losses: dict[str, Tensor], progress: Progress) -> None:
        """Record one step's loss terms, and advance `progress.step`.

        They are added to `progress.loss_sums` at once on a CPU. On a GPU, where reading waits for the device,
        that happens on the first step and then only every so many steps.
        """
        terms = torch.stack(list(losses.values()))
        self._unread_steps.append((list(losses), terms))
        progress.step += 1
        is_first_step = math.isnan(self.latest)
        if devices.on_host(terms) or is_first_step or len(self._unread_steps) >= _MAX_UNREAD_STEPS:
            self.read(progress)

    def read(self, progress: Progress) -> None:
        """Add the buffered steps' loss terms, averaged over the processes, to `progress.loss_sums`.

        This waits for the device, empties the buffer, and sets `latest` to the last step's total loss.

        Raises:
            NoseError: If a term is not finite.
        """
        unread_steps = self._unread_steps
        if not unread_steps:
            return
        self._unread_steps = []
        all_terms = torch.cat([terms for _, terms in unread_steps])
        values = iter(self._world.mean(all_terms.tolist()))
        first_step = progress.step - len(unread_steps)
        for step, (names, _) in enumerate(unread_steps, start=first_step):
            step_terms = {name: next(values) for name in names}
            require_finite("the loss", step_terms.values(), step)
            for name, value in step_terms.items():
                progress.loss_sums[name] = progress.loss_sums.get(name, 0) + value
            self.latest = sum(step_terms.values())


def require_finite(what: str, values: Iterable[float], step: int) -> None:
    """Raise an error that says training diverged if any value is NaN or infinite.

    Args:
        what: What the message calls the values, such as "the loss".
        values: The numbers to check.
        step: The number of steps taken, for the message.
    """
    if not all(math.isfinite(value) for value in values):
        raise NoseError(
            f"training diverged: {what} is not finite after {step} steps, so nothing more was saved. "
            "Start a new run with a lower --lr"
        )
