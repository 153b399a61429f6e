"""Scene text detection with EAST."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.resources import files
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
        """Return the class that holds and validates the settings of a text detection run."""
        from .recipe import TextRecipe

        return TextRecipe

    def default_recipe(self, *, has_data: bool) -> str:
        """Name the built-in recipe for the user's dataset or, without one, for a demo on generated text."""
        return "textdet" if has_data else "textdet-demo"

    def shipped_models(self) -> dict[str, Path]:
        """Return the folders of the detectors for words in photographs, and for lines on pages."""
        weights = Path(str(files("nose_weights")))
        return {name: weights / name for name in ("scene-text", "document-text")}

    def recipe_to_continue(self, earlier: TextRecipe) -> str:
        """Return the fine-tuning recipe for a model that began as a shipped detector, else `textdet`."""
        return "textdet-fine-tune" if earlier.model.start == "detector" else "textdet"

    def default_start(self, recipe: TextRecipe, data: Path) -> str | None:
        """Return the shipped detector that suits the dataset, or None to start from the backbone."""
        from .starting import choose_detector

        return choose_detector(self.shipped_models(), recipe, data)

    def open(self, recipe: TextRecipe, data: Path | None, val: Sequence[Path]) -> Job:
        """Find and check the dataset, and return the job that trains EAST on it.

        Args:
            recipe: The run's settings. Every stage of its augmentation schedule must include the baseline
                crop.
            data: The dataset, or None for generated images.
            val: At most one dataset to test on, in place of the test split of `data`.
        """
        from .data.splits import open_splits
        from .job import TextJob

        for stage in recipe.stages:
            if stage.is_fixed and not stage.listed_ops:
                raise NoseError(f"stage {stage.name!r} needs an op that crops images to one size")
            if not stage.is_fixed and "baseline" not in stage.categories:
                raise NoseError(
                    f"stage {stage.name!r} needs the category 'baseline', which crops images to one size"
                )
        splits = open_splits(recipe, data, at_most_one(val), self.start_record)
        return TextJob(recipe, splits)

    def recipe_options(self) -> dict[str, tuple[str, object]]:
        """Map each of the task's training options to the recipe key that it sets, and its Typer type."""
        from .commands import Categories, LabelFormat, Upright

        return {
            "upright": ("data.upright", Upright),
            "category": ("data.categories", Categories),
            "format": ("data.format", LabelFormat),
        }

    def predict_options(self) -> dict[str, object]:
        """Return the task's options of `nose predict`, as Typer types by parameter name."""
        from .commands import (
            Crops,
            MinConfidence,
            PrintJson,
            ResultFormat,
            Scales,
            ScoreThreshold,
            TestSize,
            Upright,
        )

        return {
            "crops": Crops,
            "as_json": PrintJson,
            "upright": Upright,
            "protocol": ResultFormat,
            "scales": Scales,
            "score_threshold": ScoreThreshold,
            "min_confidence": MinConfidence,
            "test_size": TestSize,
        }

    def predict(self, run: Path, inputs: Sequence[Path], out: Path, device: str, **options: Any) -> None:
        """Detect words in `inputs` with the trained model `run`, and write the results to `out`."""
        from .predict import predict

        predict(run, inputs, out, device, **options)

    def exportable(self, run: Path) -> Exportable:
        """Load the network in a finished run's folder, with the metadata to export it as ONNX."""
        from .detector import Detector

        return Detector.open(run, "cpu").exportable()

    def add_commands(self, nose: Typer, evaluate: Typer) -> None:
        """Add `icdar` to `evaluate`, the app of `nose eval`. The top-level app, `nose`, gets nothing."""
        from .commands import icdar

        evaluate.command()(icdar)
