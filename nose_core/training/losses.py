"""Adding up the losses. Reading one off a GPU waits for it, so there several steps' are read at once."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from ..base import devices
from ..base.errors import NoseError
from ..run_folder.checkpoint import Progress
from .distributed import World

_STEPS_UNREAD = 25


class Losses:
    """All processes must call its methods together."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.latest = math.nan  # the last total that was read
        self._unread: list[tuple[list[str], Tensor]] = []

    def add(self, names: list[str], terms: Tensor, progress: Progress) -> None:
        """Count one step."""
        self._unread.append((names, terms.detach()))
        progress.step += 1
        if devices.on_host(terms) or len(self._unread) >= _STEPS_UNREAD or math.isnan(self.latest):
            self.read(progress)

    def read(self, progress: Progress) -> None:
        """Bring its sums up to its step."""
        unread, self._unread = self._unread, []
        values = iter(self.world.mean(torch.cat([terms for _, terms in unread]).tolist()) if unread else ())
        for step, (names, _) in enumerate(unread, start=progress.step - len(unread)):
            terms = {name: next(values) for name in names}
            require_finite("the loss", terms.values(), step)
            for name, value in terms.items():
                progress.loss_sums[name] = progress.loss_sums.get(name, 0) + value
            self.latest = sum(terms.values())


def require_finite(what: str, values: Iterable[float], step: int) -> None:
    if not all(map(math.isfinite, values)):
        raise NoseError(
            f"training diverged: {what} is not finite after {step} steps, so nothing more was saved. "
            "Start a new run with a lower --lr"
        )
