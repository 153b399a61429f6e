"""Image classification."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nose_core.base.errors import NoseError
from nose_core.task import Job, Task, at_most_one

if TYPE_CHECKING:
    from typer import Typer

    from nose_core.export import Exportable

    from .recipe import ClassificationRecipe


class Classification(Task):
    """The classification task. Its methods import what they need, so that the command line starts quickly."""

    def recipe_type(self) -> type[ClassificationRecipe]:
        """Return the class that holds every setting of a classification run."""
        from .recipe import ClassificationRecipe

        return ClassificationRecipe

    def default_recipe(self, *, has_data: bool) -> str:
        """Name the recipe (a TOML file of settings) to use by default: a demo's, without `--data`."""
        return "classification" if has_data else "classification-demo"

    def open(self, recipe: ClassificationRecipe, data: Path | None, val: Sequence[Path]) -> Job:
        """Read and check the dataset, and return the job that trains a classifier on it.

        Args:
            recipe: The run's settings. Those left as "auto" are filled in to suit the dataset.
            data: The value of `--data`, or None for the public dataset that the recipe names.
            val: The values of `--val`: at most one path, of images to test on.
        """
        from .data.splits import open_splits
        from .defaults import with_defaults_from, with_shorter_side
        from .job import ClassificationJob

        if recipe.augment.fit == "patch":
            raise NoseError(
                'augment.fit = "patch" is only for Augment in your own loop, since a run tests, predicts and '
                'exports at one size; choose "whole", "crop" or "pad"'
            )
        recipe = with_shorter_side(recipe)
        splits = open_splits(recipe.data, data, at_most_one(val), self.start_record)
        recipe = with_defaults_from(splits, recipe)
        return ClassificationJob(recipe, splits)

    def recipe_options(self) -> dict[str, tuple[str, object]]:
        """Declare the task's own command-line options for training.

        Returns:
            By parameter name, the dotted key of the setting that the option sets, and the Typer option.
        """
        from nose_core.cli.options import Upright

        return {"upright": ("data.upright", Upright)}

    def predict_options(self) -> dict[str, object]:
        """Return the task's own Typer options for `nose predict`, by parameter name."""
        from nose_core.cli.options import Upright

        from .commands import Balanced, Tta

        return {"upright": Upright, "tta": Tta, "balanced": Balanced}

    def predict(self, run: Path, inputs: Sequence[Path], out: Path, device: str, **options: Any) -> None:
        """Classify the images in `inputs` with the model in the folder `run`, and write a CSV in `out`."""
        from .predict import predict

        predict(run, inputs, out, device, **options)

    def exportable(self, run: Path) -> Exportable:
        """Load the classifier in a finished run's folder, with what `nose export` needs to write ONNX."""
        from .classifier import Classifier

        return Classifier.open(run, "cpu").exportable()

    def add_commands(self, nose: Typer, evaluate: Typer) -> None:
        """Add the command `classification` to `evaluate`, which is the Typer app of `nose eval`."""
        from .commands import classification

        evaluate.command()(classification)
