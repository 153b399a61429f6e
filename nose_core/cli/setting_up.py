"""From a training command's options to its recipe and its job."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..base.console import say
from ..base.errors import NoseError
from ..recipe import Recipe, load_recipe
from ..run_folder.start import Start
from ..task import Job, Task


def new_recipe(
    task: Task, name: str | None, data: Path | None, start: Start | None, overrides: Mapping[str, Any]
) -> Recipe:
    if not start:
        return load_recipe(name or task.default_recipe(data is not None), overrides, task)
    if not (name or data):
        raise NoseError("--from needs --data. To train a run for longer on its own data, use --extend")
    network = {} if start.recipe or "model.name" in overrides else task.network_of(start.weights)
    return start.suited(load_recipe(name or task.fine_tuning_recipe(), network, task), overrides)


def open_job(task: Task, recipe: Recipe, data: Path | None, val: Sequence[Path], start: Start | None) -> Job:
    job = task.open_after(start.trained_on, recipe, data, val) if start else task.open(recipe, data, val)
    say(job.description)
    return job
