"""From a training command's options to its recipe and its job: for a new run, an extension or a resume."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from ..base.console import logger
from ..base.entry_points import find_task
from ..base.errors import NoseError
from ..data.left_out import recording_left_out
from ..plan.findings import ever_mirror
from ..recipe import Recipe, load_recipe
from ..run_folder.folder import RunFolder
from ..run_folder.formats import under_todays_rules
from ..run_folder.start import Start
from ..task import Job, Task

# The inferred settings that an extension keeps even for other data: its budget, and its network's.
_KEPT_BY_AN_EXTENSION = (
    *("model.name", "model.pretrained", "train.epochs", "train.batch_size", "train.learning_rate"),
    *("augment.size", "augment.fit", "augment.mean", "augment.std"),
)


def task_of(name: str | None, start: Start | None, resumed: Path | None = None) -> Task:
    if name:
        return find_task(name)
    if start and start.recipe:
        return find_task(start.recipe.task)
    if resumed and RunFolder(resumed).started:
        return find_task(RunFolder(resumed).recipe().task)
    raise NoseError("pass --task, such as classification, face or textdet")


def require_flip_drawn(recipe: Recipe, overrides: dict[str, Any]) -> None:
    if overrides.get("augment.flip") is True and not ever_mirror(recipe.stages):
        raise NoseError("--flip: it would never be drawn, as every stage leaves it out; add --augment auto")


@dataclass(frozen=True)
class Setup:
    task: Task
    recipe_name: str | None
    overrides: dict[str, Any]
    data: Path | None
    val: list[Path]
    start: Start | None
    plugin_ops: list[str]
    extends: bool = False

    def new_recipe(self, resumed: RunFolder | None = None) -> Recipe:
        """Load the recipe. What a run inferred is inferred again, unless `resumed` has settled it."""
        task, name, start = self.task, self.recipe_name, self.start
        if not start:
            recipe = self._load(name or task.default_recipe(self.data is not None), self.overrides)
            return resumed.as_started(recipe) if resumed else recipe.reopened()
        if not (name or self.data):
            raise NoseError("--from needs --data. To train a run for longer on its own data, use --extend")
        network = {} if start.recipe or "model.name" in self.overrides else task.network_of(start.weights)
        recipe = self._load(name or task.fine_tuning_recipe(), network)
        return start.suited(resumed.as_started(recipe) if resumed else recipe.reopened(), self.overrides)

    def extending(self) -> tuple[Self, Recipe]:
        assert self.start
        earlier = RunFolder(self.start.path)
        own = replace(self._with_data_of(earlier), extends=True)
        recipe = under_todays_rules(earlier.recipe(), earlier.manifest().format_version)
        # With the same seed, it would be shown the very same batches again.
        recipe = recipe.changed({"seed": (recipe.seed + 1) % 2**63})
        recipe = recipe.marking_inferred(earlier.inferred_keys())
        recipe = recipe.reopened(among=set(recipe.inferred) - set(_KEPT_BY_AN_EXTENSION))
        return own, self.start.suited(recipe, self.overrides)

    def resuming(self, folder: RunFolder, timed: bool) -> tuple[Self, Recipe]:
        own, stored = self._with_data_of(folder), folder.recipe()
        overrides = self.overrides | ({"train.epochs": stored.train.epochs} if timed else {})
        own = replace(own, overrides=overrides, start=self.start or Start.of_resumed(folder))
        return own, own.new_recipe(folder) if self.recipe_name else stored.changed(overrides)

    def open(self, recipe: Recipe) -> Job:
        with recording_left_out() as left_out:
            if self.start:
                job = self.task.starting_from(self.start.trained_on).open(recipe, self.data, self.val)
            else:
                job = self.task.open(recipe, self.data, self.val)
        logger.info(job.description)
        job.left_out = left_out
        if self.extends:
            job = self._with_earlier_stages(job)
        job.recipe = job.recipe.marking_inferred([*recipe.inferred, *recipe.open_keys()])
        return job

    def _load(self, name: str, overrides: dict[str, Any]) -> Recipe:
        """Load a recipe, which may lie in a run folder of a format that did not mark what it inferred."""
        recipe = load_recipe(name, task=self.task)
        folder = RunFolder(Path(name).parent)
        if Path(name) == folder.recipe_file and folder.started and folder.manifest().format_version <= 2:
            recipe = recipe.marking_inferred(folder.inferred_keys())
        return recipe.changed(overrides)

    def _with_earlier_stages(self, job: Job) -> Job:
        """Give an extension the stages that `auto` chose for the earlier run, if the data is the same."""
        assert self.start and self.start.recipe
        manifest = RunFolder(self.start.path).manifest()
        is_users_choice = any(key.startswith("augment.") for key in self.overrides)
        if is_users_choice or not manifest.is_of(job.fingerprint):
            return job
        job = job.changed({"augment.schedule": self.start.recipe.augment.schedule})
        job.findings = manifest.findings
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
