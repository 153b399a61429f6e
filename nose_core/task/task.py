"""`Task`: what a package supplies to add a task to `nose`."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from ..base.errors import NoseError
from .job import Job

if TYPE_CHECKING:
    from torch import Tensor
    from typer import Typer

    from ..data.record import TrainingRecord
    from ..export import Exportable
    from ..recipe import Recipe

# A command-line option as Typer takes it, such as `Annotated[int | None, typer.Option(help="...")]`.
OptionType: TypeAlias = object


class Task(ABC):
    """A kind of problem that `nose` can train, such as classification or text detection.

    Register a subclass under the entry-point group `nose.tasks`. It must implement `default_recipe` and
    `open`, and may override the other methods. Every command loads every task, so import PyTorch and other
    heavy modules inside the methods.

    Args:
        name: The name of the task's entry point, which users pass as `--task`.

    Attributes:
        scoring_options: The names of those `recipe_options` that change only the metrics. The help of
            `nose preview` leaves them out.

    Examples:
        A task whose recipe is `recipes/rotation.toml`, beside this file:

            class Rotation(Task):
                def default_recipe(self, *, has_data):
                    return "rotation"

                def open(self, recipe, data, val):
                    from .job import RotationJob

                    return RotationJob(recipe)
    """

    scoring_options: tuple[str, ...] = ()
    _start_record: TrainingRecord | None = None

    def __init__(self, name: str) -> None:
        self.name = name

    def recipe_type(self) -> type[Recipe]:
        """Return the class that the task's recipes are loaded as.

        Returns:
            By default `Recipe`. A task with settings of its own returns a subclass.
        """
        from ..recipe import Recipe

        return Recipe

    def recipes(self) -> list[Path]:
        """List the task's built-in recipes.

        A recipe goes by its file's name without `.toml`. Its first line is a comment that says what it is
        for, which `nose recipes` shows.

        Returns:
            The TOML files. By default, those in the folder `recipes` beside the file that defines the task.
        """
        module = sys.modules[type(self).__module__]
        folder = Path(module.__file__ or "").with_name("recipes")
        return sorted(folder.glob("*.toml"), key=lambda path: path.stem)

    @abstractmethod
    def default_recipe(self, *, has_data: bool) -> str:
        """Choose the recipe to use when the user gives no `--recipe`.

        Args:
            has_data: True if the user gave `--data`. Without it, a task usually runs a small demo.

        Returns:
            The name of one of the task's `recipes`.
        """

    @abstractmethod
    def open(self, recipe: Any, data: Path | None, val: Sequence[Path]) -> Job:
        """Find and check the data, so that every fault in it is reported before training starts.

        Args:
            recipe: The run's settings. Its class is `recipe_type()`, which an override may annotate it with.
            data: The value of `--data`, or None if it was not given.
            val: The values of `--val`. A task that takes only one can pass them to `at_most_one`.

        Returns:
            The job that trains on this data. Its recipe has the settings that depend on the data filled in.

        Raises:
            NoseError: If the data cannot be used. The message should name the file and the fix.
        """

    def starting_from(self, record: TrainingRecord) -> Self:
        """Return a copy of the task whose `start_record` is set. `nose` calls this for `--from`.

        Args:
            record: The images that the starting weights were trained on.
        """
        task = copy(self)
        task._start_record = record
        return task

    @property
    def start_record(self) -> TrainingRecord:
        """The images that the weights of `--from` were trained on; empty without it.

        `open` must keep them out of the validation set.
        """
        from ..data.record import NO_RECORD

        return NO_RECORD if self._start_record is None else self._start_record

    def fine_tuning_recipe(self) -> str:
        """Choose the recipe to use with `--from` when the user gives no `--recipe`.

        Returns:
            The name of one of the task's `recipes`. By default, its `default_recipe` for a user's own data.
        """
        return self.default_recipe(has_data=True)

    def shipped_models(self) -> Mapping[str, Path]:
        """List the trained models that come with the task. Their names stand wherever a run folder does.

        Returns:
            By name, a run folder. It needs only run.json, summary.json, the weights and the record of what
            it was trained on. By default there are none.
        """
        return {}

    def recipe_to_continue(self, earlier: Any) -> str:
        """Choose the recipe for `--from` a run or a shipped model, when the user gives no `--recipe`.

        Args:
            earlier: The recipe of that run or model.

        Returns:
            The name of one of the task's `recipes`. By default, its `fine_tuning_recipe`.
        """
        return self.fine_tuning_recipe()

    def default_start(self, recipe: Any, data: Path) -> str | None:
        """Choose one of the `shipped_models` for a new run to start from, when the user gives no `--from`.

        Args:
            recipe: The settings that the run would then have.
            data: The value of `--data`. Any fault in it is left for `open` to report.

        Returns:
            The model's name, or None to start as the recipe says, which is the default.
        """
        return None

    def network_of(self, weights: Mapping[str, Tensor]) -> Mapping[str, object]:
        """Recognise the network that a state dict is for, when `--from` names a file and `--model` is absent.

        Args:
            weights: The file's tensors, by name.

        Returns:
            The recipe's settings for that network by dotted key, such as `{"model.name": "resnet-50"}`.
            It is empty if the network is not recognised, as it is by default.
        """
        return {}

    def recipe_options(self) -> Mapping[str, tuple[str, OptionType]]:
        """Declare the task's own options of `nose run`, `nose compare` and `nose preview`.

        An option is None unless the user gives it. Tasks may share an identical option; one that takes the
        name or the flag of a different option is passed over with a warning.

        Returns:
            By parameter name, the dotted recipe key that the option sets, and the option as Typer takes it.

        Examples:
            An option `--clip` that sets `train.clip_norm`:

                def recipe_options(self):
                    clip = Annotated[float | None, typer.Option(help="The largest gradient norm.")]
                    return {"clip": ("train.clip_norm", clip)}
        """
        return {}

    def predict_options(self) -> Mapping[str, OptionType]:
        """Declare the task's own options of `nose predict`, under the same rules as `recipe_options`.

        Returns:
            By parameter name, the option as Typer takes it. `predict` receives those that the user gives.
        """
        return {}

    def predict(self, run: Path, inputs: Sequence[Path], out: Path, device: str, **options: Any) -> None:
        """Apply a trained run to images and write the predictions, for `nose predict`.

        Args:
            run: A finished run's folder, a shipped model's name or an exported file, for `open_trained`.
            inputs: The images, folders or zip files to predict on.
            out: The folder to write to.
            device: The value of `--device`, such as "auto", "cpu" or "cuda:1".
            **options: The options of `predict_options` that the user gave.

        Raises:
            NoseError: Unless the task overrides this method.
        """
        raise NoseError(f"the task {self.name!r} has no way to predict")

    def exportable(self, run: Path) -> Exportable:
        """Load a trained run's network, for `nose export` to write as ONNX.

        Args:
            run: The folder of a finished run of this task.

        Returns:
            The network, with a description of its input and outputs.

        Raises:
            NoseError: Unless the task overrides this method.
        """
        raise NoseError(f"the task {self.name!r} cannot be exported")

    def add_commands(self, nose: Typer, evaluate: Typer) -> None:  # noqa: B027
        """Add the task's own commands. By default it has none.

        Args:
            nose: The app of the `nose` command.
            evaluate: The app of `nose eval`.
        """


def at_most_one(val: Sequence[Path]) -> Path | None:
    """Return the validation set of a task that takes only one.

    Args:
        val: The values of `--val`, as `Task.open` receives them.

    Returns:
        The only path, or None if `--val` was not given.

    Raises:
        NoseError: If `--val` was given more than once.
    """
    if len(val) > 1:
        raise NoseError("this task takes one validation set, so give --val only once")
    return val[0] if val else None
