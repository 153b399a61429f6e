"""`Task`: what a package supplies to add a task to `nose`."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ..base.errors import NoseError
from .job import Job

if TYPE_CHECKING:
    from torch import Tensor
    from typer import Typer

    from ..data.record import TrainingRecord
    from ..export import Exportable
    from ..recipe import Recipe


class Task(ABC):
    """Registered under the entry-point group `nose.tasks`.

    Every command loads every task, so a task imports its heavy modules inside its methods.
    """

    _start_record: TrainingRecord | None = None

    def __init__(self, name: str) -> None:
        self.name = name

    def recipe_type(self) -> type[Recipe]:
        """A subclass, if the task has settings of its own."""
        from ..recipe import Recipe

        return Recipe

    def recipes(self) -> list[Path]:
        """TOML files whose first line is a comment that says what each is for. By default, those in the
        folder `recipes` beside the task's own file."""
        folder = Path(sys.modules[type(self).__module__].__file__ or "").with_name("recipes")
        return sorted(folder.glob("*.toml"), key=lambda path: path.stem)

    @abstractmethod
    def default_recipe(self, has_data: bool) -> str: ...

    @abstractmethod
    def open(self, recipe: Any, data: Path | None, val: Sequence[Path]) -> Job:
        """Find and check the data, so that every fault in it is reported before training starts."""

    def starting_from(self, record: TrainingRecord) -> Self:
        """Return a copy for `--from` weights that were trained on these images."""
        task = copy(self)
        task._start_record = record
        return task

    @property
    def start_record(self) -> TrainingRecord:
        """The images that the weights of `--from` were trained on. `open` must not test on any of them."""
        from ..data.record import NO_RECORD

        return NO_RECORD if self._start_record is None else self._start_record

    def fine_tuning_recipe(self) -> str:
        """The default with `--from`."""
        return self.default_recipe(has_data=True)

    def network_of(self, weights: Mapping[str, Tensor]) -> dict[str, Any]:
        """The settings, by dotted key, of the network that a file's weights are for, if that is plain."""
        return {}

    def recipe_options(self) -> dict[str, tuple[str, Any]]:
        """Its own options of `nose run`, `compare` and `preview`: by name, a recipe key and a Typer type."""
        return {}

    def predict_options(self) -> dict[str, Any]:
        """Its own options of `nose predict`: a Typer type for each name. `predict` gets those given."""
        return {}

    def predict(self, run: Path, inputs: Sequence[Path], out: Path, device: str, **options: Any) -> None:
        """For `nose predict`."""
        raise NoseError(f"the task {self.name!r} has no way to predict")

    def exportable(self, run: Path) -> Exportable:
        """For `nose export`."""
        raise NoseError(f"the task {self.name!r} cannot be exported")

    def add_commands(self, nose: Typer, evaluate: Typer) -> None:  # noqa: B027
        """Add to `nose` and to `nose eval`."""


def at_most_one(val: Sequence[Path]) -> Path | None:
    if len(val) > 1:
        raise NoseError("this task takes one validation set, so give --val only once")
    return val[0] if val else None
