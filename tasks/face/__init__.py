"""Face recognition with MobileFaceNet and ArcFace."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from nose_core.base.errors import NoseError
from nose_core.task import Job, Task

if TYPE_CHECKING:
    from torch import Tensor
    from typer import Typer

    from nose_core.export import Exportable

    from .recipe import FaceRecipe


class FaceRecognition(Task):
    """The task `face`, which trains a recogniser on aligned faces and tests it on verification pairs."""

    def recipe_type(self) -> type[FaceRecipe]:
        from .recipe import FaceRecipe

        return FaceRecipe

    def default_recipe(self, *, has_data: bool) -> str:
        return "face"

    def open(self, recipe: FaceRecipe, data: Path | None, val: Sequence[Path]) -> Job:
        from .data.splits import open_splits
        from .job import FaceJob

        if data is None:
            raise NoseError(
                "pass --data: a folder of aligned faces for each person, or train.rec with train.idx"
            )
        recipe.require_trainable()
        splits = open_splits(recipe.data, data, val, self.start_record)
        return FaceJob(recipe, splits)

    def recipe_options(self) -> dict[str, tuple[str, object]]:
        from .commands import Far

        return {"far": ("data.far", Far)}

    def fine_tuning_recipe(self) -> str:
        return "face-fine-tune"

    def network_of(self, weights: Mapping[str, Tensor]) -> dict[str, object]:
        from .backbones import identify_backbone

        name = identify_backbone(weights)
        return {} if name is None else {"model.name": name}

    def predict(self, run: Path, inputs: Sequence[Path], out: Path, device: str, **options: object) -> None:
        from .predict import predict

        predict(run, inputs, out, device, **options)

    def exportable(self, run: Path) -> Exportable:
        from .recogniser import Recogniser

        return Recogniser.open(run, "cpu").exportable()

    def add_commands(self, nose: Typer, evaluate: Typer) -> None:
        from .commands import add_commands

        add_commands(nose, evaluate)
