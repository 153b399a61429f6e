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

    scoring_options = ("far",)

    def recipe_type(self) -> type[FaceRecipe]:
        """Return the class that holds every setting of a face recognition run."""
        from .recipe import FaceRecipe

        return FaceRecipe

    def default_recipe(self, *, has_data: bool) -> str:
        """Name the recipe (a TOML file of settings) to use without `--recipe`, whatever the data."""
        return "face"

    def open(self, recipe: FaceRecipe, data: Path | None, val: Sequence[Path]) -> Job:
        """Read and check the faces, and return the job that trains a recogniser on them.

        Args:
            recipe: The run's settings.
            data: The value of `--data`, which is required: the faces to train on.
            val: The values of `--val`: datasets of face pairs to test on.
        """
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
        """Declare the task's own command-line option for training: `--far`, the false accept rate.

        Returns:
            By parameter name, the dotted key of the setting that the option sets, and the Typer option.
        """
        from .commands import Far

        return {"far": ("data.far", Far)}

    def fine_tuning_recipe(self) -> str:
        """Name the recipe (a TOML file of settings) that is the default for fine-tuning with `--from`."""
        return "face-fine-tune"

    def network_of(self, weights: Mapping[str, Tensor]) -> dict[str, object]:
        """Recognise which backbone a state dict is for, so that `--from FILE` needs no `--model`.

        Returns:
            The setting that selects that backbone, by its dotted key, or an empty dict if none fits.
        """
        from .backbones import identify_backbone

        name = identify_backbone(weights)
        return {} if name is None else {"model.name": name}

    def predict(self, run: Path, inputs: Sequence[Path], out: Path, device: str, **options: object) -> None:
        """Embed the faces in `inputs` with the model in the folder `run`, and write an .npz in `out`."""
        from .predict import predict

        predict(run, inputs, out, device, **options)

    def exportable(self, run: Path) -> Exportable:
        """Load the recogniser in a finished run's folder, with what `nose export` needs to write ONNX."""
        from .recogniser import Recogniser

        return Recogniser.open(run, "cpu").exportable()

    def add_commands(self, nose: Typer, evaluate: Typer) -> None:
        """Add the face commands to the Typer apps of `nose` and of `nose eval`."""
        from .commands import add_commands

        add_commands(nose, evaluate)
