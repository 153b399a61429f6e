"""The networks behind the ops `age`, `expression` and `pose`, and the task that trains the first two."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from nose_core.base.errors import NoseError
from nose_core.task import Job, Task

if TYPE_CHECKING:
    from .recipe import AugmenterRecipe


class FaceAugmenter(Task):
    """The task `face-augmenter`, which trains the generator of `age` or `expression`."""

    def recipe_type(self) -> type[AugmenterRecipe]:
        """Return the class that holds every setting of a run that trains a face-editing generator."""
        from .recipe import AugmenterRecipe

        return AugmenterRecipe

    def default_recipe(self, *, has_data: bool) -> str:
        """Raise an error: no settings are the default, as the user must choose between age and expression."""
        raise NoseError("use `nose face train-augmenter age` or `expression`, or pass --recipe")

    def open(self, recipe: AugmenterRecipe, data: Path | None, val: Sequence[Path]) -> Job:
        """Read the labelled faces, and return the job that trains a generator to edit them.

        Args:
            recipe: The run's settings. `model.edits` is "age" or "expression", and `data.range`, the range of
                pixel values, is filled in here.
            data: The value of `--data`, which is required: a folder of aligned faces.
            val: The values of `--val`, which must be empty.
        """
        from .data import open_faces
        from .job import AugmenterJob

        if data is None or val:
            raise NoseError("pass --data, a folder of aligned faces, and no --val: some of them are held out")
        faces, settings = open_faces(data, recipe.model.edits, recipe.data)
        recipe = recipe.changed({"data.range": settings.range})
        return AugmenterJob(recipe, faces)
