"""Every `nose` command loads this file, so it imports nothing slow."""

from collections.abc import Sequence
from pathlib import Path

from nose_core.task import Job, Task


class Rotation(Task):
    def recipes(self) -> list[Path]:
        return [Path(__file__).with_name("rotation.toml")]

    def default_recipe(self, *, has_data: bool) -> str:
        return "rotation"

    def open(self, recipe: object, data: Path | None, val: Sequence[Path]) -> Job:
        from .job import RotationJob

        return RotationJob(recipe)
