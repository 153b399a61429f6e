"""Scene text detection with EAST."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nose_core.base.errors import NoseError
from nose_core.task import Job, Task, at_most_one

if TYPE_CHECKING:
    from typer import Typer

    from nose_core.export import Exportable

    from .recipe import TextRecipe


class TextDetection(Task):
    """The `textdet` task. Its imports are inside its methods, since every command loads every task."""

    def recipe_type(self) -> type[TextRecipe]:
        from .recipe import TextRecipe

        return TextRecipe

    def default_recipe(self, *, has_data: bool) -> str:
        return "textdet" if has_data else "textdet-demo"

    def open(self, recipe: TextRecipe, data: Path | None, val: Sequence[Path]) -> Job:
        from .data.splits import open_splits
        from .job import TextJob

        for stage in recipe.stages:
            if "baseline" not in stage.categories:
                raise NoseError(
                    f"stage {stage.name!r} needs the category 'baseline', which crops images to one size"
                )
        splits = open_splits(recipe, data, at_most_one(val), self.start_record)
        return TextJob(recipe, splits)

    def recipe_options(self) -> dict[str, tuple[str, object]]:
        from .commands import Categories, LabelFormat, Upright

        return {
            "upright": ("data.upright", Upright),
            "category": ("data.categories", Categories),
            "format": ("data.format", LabelFormat),
        }

    def predict_options(self) -> dict[str, object]:
        from .commands import MinConfidence, ResultFormat, Scales, ScoreThreshold, TestSize, Upright

        return {
            "upright": Upright,
            "protocol": ResultFormat,
            "scales": Scales,
            "score_threshold": ScoreThreshold,
            "min_confidence": MinConfidence,
            "test_size": TestSize,
        }

    def predict(self, run: Path, inputs: Sequence[Path], out: Path, device: str, **options: Any) -> None:
        from .predict import predict

        predict(run, inputs, out, device, **options)

    def exportable(self, run: Path) -> Exportable:
        from .detector import Detector

        return Detector.open(run, "cpu").exportable()

    def add_commands(self, nose: Typer, evaluate: Typer) -> None:
        from .commands import icdar

        evaluate.command()(icdar)
