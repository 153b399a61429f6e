"""Segmentation, detection and keypoints: recipes for `Augment` in your own loop, with no trainer."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from nose_core.base.errors import NoseError
from nose_core.task import Job, Task

if TYPE_CHECKING:
    from nose_core.recipe import Recipe


class LibraryTask(Task):
    """A task that has one recipe, of its own name, and cannot be trained by `nose run`.

    Segmentation, detection and keypoints are three instances of it.
    """

    def recipe_type(self) -> type[Recipe]:
        """Return the class of this task's settings: that of segmentation, detection or keypoints."""
        from .recipe import RECIPES

        return RECIPES[self.name]

    def recipes(self) -> list[Path]:
        """Return this task's file from the folder of recipes that the three tasks share."""
        return [path for path in super().recipes() if path.stem == self.name]

    def default_recipe(self, *, has_data: bool) -> str:
        """Return the name of the task's only recipe, which is the task's own name."""
        return self.name

    def open(self, recipe: Recipe, data: Path | None, val: Sequence[Path]) -> Job:
        """Refuse to open data for training: this task is only for augmenting in the user's own loop."""
        raise NoseError(f'nose has no trainer for {self.name}; use Augment("{self.name}") in your own loop')
