"""Every `nose` command loads this file, so it imports nothing slow."""

from collections.abc import Sequence
from pathlib import Path

from nose_core.task import Job, Task


class Rotation(Task):
    """A task that predicts the angle of a bar in a generated image."""

    def recipes(self) -> list[Path]:
        """List the TOML files of the task's built-in settings."""
        return [Path(__file__).with_name("rotation.toml")]

    def default_recipe(self, *, has_data: bool) -> str:
        """Name the settings to use without `--recipe`: those of rotation.toml, whatever the data."""
        return "rotation"

    def open(self, recipe: object, data: Path | None, val: Sequence[Path]) -> Job:
        """Return the job that trains with these settings. It generates its images, so it reads no data."""
        from .job import RotationJob

        return RotationJob(recipe)
