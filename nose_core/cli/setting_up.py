"""From a training command's options to its recipe and its job: for a new run, an extension or a resume."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from ..base.console import say
from ..base.entry_points import find_task
from ..base.errors import NoseError
from ..recipe import Recipe, load_recipe
from ..run_folder.folder import RunFolder
from ..run_folder.start import Start
from ..task import Job, Task


def task_of(name: str | None, start: Start | None, resumed: Path | None = None) -> Task:
    if name:
        return find_task(name)
    if start and start.recipe:
        return find_task(start.recipe.task)
    if resumed and RunFolder(resumed).started:
        return find_task(RunFolder(resumed).recipe().task)
    raise NoseError("pass --task, such as classification, face or textdet")


@dataclass(frozen=True)
class Setup:
    task: Task
    recipe_name: str | None
    overrides: dict[str, Any]
    data: Path | None
    val: list[Path]
    start: Start | None
    plugin_ops: list[str]

    def new_recipe(self) -> Recipe:
        task, name, start = self.task, self.recipe_name, self.start
        if not start:
            return load_recipe(name or task.default_recipe(self.data is not None), self.overrides, task)
        if not (name or self.data):
            raise NoseError("--from needs --data. To train a run for longer on its own data, use --extend")
        network = {} if start.recipe or "model.name" in self.overrides else task.network_of(start.weights)
        return start.suited(load_recipe(name or task.fine_tuning_recipe(), network, task), self.overrides)

    def extending(self) -> tuple[Self, Recipe]:
        assert self.start
        earlier = RunFolder(self.start.path)
        own, recipe = self._with_data_of(earlier), earlier.recipe()
        # With the same seed, it would be shown the very same batches again.
        return own, self.start.suited(recipe.changed({"seed": (recipe.seed + 1) % 2**63}), self.overrides)

    def resuming(self, folder: RunFolder, timed: bool) -> tuple[Self, Recipe]:
        own, stored = self._with_data_of(folder), folder.recipe()
        overrides = self.overrides | ({"train.epochs": stored.train.epochs} if timed else {})
        own = replace(own, overrides=overrides, start=self.start or Start.of_resumed(folder))
        return own, own.new_recipe() if self.recipe_name else stored.changed(overrides)

    def open(self, recipe: Recipe) -> Job:
        if self.start:
            job = self.task.open_after(self.start.trained_on, recipe, self.data, self.val)
        else:
            job = self.task.open(recipe, self.data, self.val)
        say(job.description)
        if (
            self.start
            and self.start.path.is_dir()
            and job.train_keys is not None
            and not self.start.trained_on.size
        ):
            say(f"warning: {self.start.path} kept no record of its images, so the test may have some")
        return job

    def _with_data_of(self, folder: RunFolder) -> Self:
        manifest = folder.manifest()
        if manifest.recipe.get("task") != self.task.name:
            raise NoseError(
                f"{folder.path} is a {manifest.recipe.get('task')} run, not a {self.task.name} one"
            )
        # A run folder may come from anyone, so it never chooses code to run.
        if missing := [name for name in manifest.plugin_ops if name not in self.plugin_ops]:
            raise NoseError(
                f"{folder.path} uses {', '.join(missing)} from a plugin; pass its --plugin file again"
            )
        return replace(self, data=self.data or manifest.data, val=self.val or manifest.val)
