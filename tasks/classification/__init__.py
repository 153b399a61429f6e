"""Image classification."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nose_core.task import Job, Task, at_most_one

if TYPE_CHECKING:
    from typer import Typer

    from nose_core.export import Exportable

    from .recipe import ClassificationRecipe


class Classification(Task):
    """The classification task. Its methods import what they need, so that the command line starts quickly."""

    def recipe_type(self) -> type[ClassificationRecipe]:
        from .recipe import ClassificationRecipe

        return ClassificationRecipe

    def default_recipe(self, *, has_data: bool) -> str:
        return "classification" if has_data else "classification-demo"

    def open(self, recipe: ClassificationRecipe, data: Path | None, val: Sequence[Path]) -> Job:
        """Read and check the dataset, and fill in the settings that the recipe leaves to it."""
        from .data.splits import open_splits
        from .defaults import with_defaults_from, with_shorter_side
        from .job import ClassificationJob

        recipe = with_shorter_side(recipe)
        splits = open_splits(recipe.data, data, at_most_one(val), self.start_record)
        recipe = with_defaults_from(splits, recipe)
        return ClassificationJob(recipe, splits)

    def recipe_options(self) -> dict[str, tuple[str, object]]:
        from nose_core.cli.options import Upright

        return {"upright": ("data.upright", Upright)}

    def predict_options(self) -> dict[str, object]:
        from nose_core.cli.options import Upright

        return {"upright": Upright}

    def predict(self, run: Path, inputs: Sequence[Path], out: Path, device: str, **options: Any) -> None:
        from .predict import predict

        predict(run, inputs, out, device, **options)

    def exportable(self, run: Path) -> Exportable:
        from .classifier import Classifier

        return Classifier.open(run, "cpu").exportable()

    def add_commands(self, nose: Typer, evaluate: Typer) -> None:
        from .commands import classification

        evaluate.command()(classification)
