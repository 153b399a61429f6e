"""Turning a training command's options into a recipe and a job, for a new run, an extension or a resume."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Self

from ..base.console import logger
from ..base.entry_points import find_task
from ..base.errors import NoseError
from ..data.left_out import recording_left_out
from ..plan.findings import any_stage_flips
from ..recipe import Recipe, load_recipe
from ..run_folder.folder import RunFolder
from ..run_folder.formats import under_todays_rules
from ..run_folder.shipped import shipped_name
from ..run_folder.start import InitialWeights
from ..task import Job, Task

# The inferred settings that an extension keeps even for other data: those of its budget and its network.
_KEPT_BY_AN_EXTENSION = {
    "model.name",
    "model.pretrained",
    "train.epochs",
    "train.batch_size",
    "train.learning_rate",
    "augment.size",
    "augment.fit",
    "augment.mean",
    "augment.std",
}
_SEED_LIMIT = 2**63


def choose_task(name: str | None, start: InitialWeights | None, resumed_path: Path | None = None) -> Task:
    """Return the task that --task names, or else that of the run being started from or resumed.

    Args:
        name: The value of --task.
        start: The weights of --from or --extend. They have a recipe if they come from a run.
        resumed_path: The run folder that --resume continues.
    """
    if name:
        return find_task(name)
    if start and start.recipe:
        return find_task(start.recipe.task)
    if resumed_path and RunFolder(resumed_path).started:
        return find_task(RunFolder(resumed_path).recipe().task)
    raise NoseError("pass --task, such as classification, face or textdet")


def require_flip_drawn(recipe: Recipe, overrides: Mapping[str, object]) -> None:
    """Refuse --flip if no stage of the recipe would ever flip an image.

    `overrides` are the settings that the command line changed, by dotted key.
    """
    if overrides.get("augment.flip") is True and not any_stage_flips(recipe.stages):
        raise NoseError("--flip: it would never be drawn, as every stage leaves it out; add --augment auto")


@dataclass(frozen=True)
class RunSetup:
    """The options of a command that decide a run's recipe and data.

    Attributes:
        task: The task to train.
        recipe_name: The value of --recipe: a built-in recipe's name, or a path.
        overrides: The recipe's settings that options change, by dotted key.
        data: The value of --data.
        plugin_ops: The names of the ops that --plugin files registered.
        val: The values of --val.
        start: The weights of --from or --extend.
        is_extension: True if the run trains `start` for longer, as --extend does.
    """

    task: Task
    _: KW_ONLY
    recipe_name: str | None
    overrides: dict[str, object]
    data: Path | None
    plugin_ops: list[str]
    val: list[Path] = field(default_factory=list)
    start: InitialWeights | None = None
    is_extension: bool = False

    def with_default_start(self) -> Self:
        """Return the setup of a new run that starts from the task's choice of its shipped models, if any."""
        shipped = self.task.shipped_models()
        if self.start or not self.data or not shipped:
            return self
        any_of_them = RunFolder(next(iter(shipped.values())))
        recipe = self._read_recipe(self.recipe_name or self.task.recipe_to_continue(any_of_them.recipe()))
        name = self.task.default_start(recipe.changed(self.overrides).with_inferred_reset(), self.data)
        if name is None:
            return self
        return replace(self, start=InitialWeights.open(shipped[name]))

    def with_start_of(self, earlier: RunFolder) -> Self:
        """Return the setup that starts from the shipped model which an earlier run began with, if any."""
        path = earlier.manifest().start
        if self.start or path is None or not shipped_name(path):
            return self
        return replace(self, start=InitialWeights.open(path))

    def load_recipe(self, resumed: RunFolder | None = None) -> Recipe:
        """Load the recipe that the options name or imply, and apply the command line's overrides.

        Args:
            resumed: The folder of the run being resumed, if any. Settings that are inferred from the data
                then keep that run's values. Otherwise they go back to "auto", to be inferred again.
        """
        if self.start:
            recipe = self._read_fine_tuning_recipe(self.start)
        else:
            name = self.recipe_name or self.task.default_recipe(has_data=self.data is not None)
            recipe = self._read_recipe(name).changed(self.overrides)
        recipe = resumed.as_started(recipe) if resumed else recipe.with_inferred_reset()
        if self.start:
            recipe = self.start.adapt_recipe(recipe, self.overrides)
        return recipe

    def for_extension(self) -> tuple[Self, Recipe]:
        """Return the setup and the recipe for --extend, which trains the finished run `self.start` further.

        The new run has the earlier one's settings, with the next seed, and by default its data. Settings that
        were inferred from the data go back to "auto", except for those of the network and its training.
        """
        assert self.start
        if name := self.start.shipped_name:
            raise NoseError(f"{name} comes without its data; pass --from {name} and your own --data")
        earlier = RunFolder(self.start.path)
        setup = replace(self._with_data_of(earlier), is_extension=True)
        recipe = under_todays_rules(earlier.recipe(), earlier.manifest().format_version)
        # With the same seed, the model would see the very same batches again.
        recipe = recipe.changed({"seed": (recipe.seed + 1) % _SEED_LIMIT})
        recipe = recipe.with_inferred_keys(earlier.inferred_keys())
        keys_to_infer_again = set(recipe.inferred) - _KEPT_BY_AN_EXTENSION
        recipe = recipe.with_inferred_reset(among=keys_to_infer_again)
        return setup, self.start.adapt_recipe(recipe, self.overrides)

    def for_resume(self, folder: RunFolder, *, is_timed: bool) -> tuple[Self, Recipe]:
        """Return the setup and the recipe that continue the run in this folder.

        Args:
            folder: The folder of a run that has started.
            is_timed: True if --time was given.
        """
        setup = self._with_data_of(folder)
        stored_recipe = folder.recipe()
        overrides = dict(self.overrides)
        if is_timed:  # --time chose the epochs when the run began, whatever --recipe says.
            overrides["train.epochs"] = stored_recipe.train.epochs
        setup = replace(setup, overrides=overrides, start=self.start or InitialWeights.of_resumed(folder))
        if self.recipe_name:
            return setup, setup.load_recipe(resumed=folder)
        return setup, stored_recipe.changed(overrides)

    def open_job(self, recipe: Recipe) -> Job:
        """Have the task open the data, and return the job: the task on that data, ready to train.

        The job also records which files were left out, and which settings were inferred from the data.
        """
        with recording_left_out() as left_out:
            task = self.task.starting_from(self.start.trained_on) if self.start else self.task
            job = task.open(recipe, self.data, self.val)
        logger.info(job.description)
        job.left_out = left_out
        if self.is_extension:
            job = self._with_earlier_stages(job)
        job.recipe = job.recipe.with_inferred_keys([*recipe.inferred, *recipe.auto_keys()])
        return job

    def _read_recipe(self, name: str) -> Recipe:
        """Read a recipe by name or path, without the overrides."""
        recipe = load_recipe(name, task=self.task)
        folder = RunFolder(Path(name).parent)
        is_in_run_folder = Path(name) == folder.recipe_file and folder.started
        if is_in_run_folder and folder.manifest().format_version <= 2:
            # In these formats, recipe.toml does not mark the settings that the run inferred.
            recipe = recipe.with_inferred_keys(folder.inferred_keys())
        return recipe

    def _read_fine_tuning_recipe(self, start: InitialWeights) -> Recipe:
        """Read the recipe for fine-tuning the weights of --from.

        Unless --model or the weights' own run names the network, the task recognises it from the tensors.
        """
        if not (self.recipe_name or self.data):
            raise NoseError("--from needs --data. To train a run for longer on its own data, use --extend")
        network_is_named = start.recipe is not None or "model.name" in self.overrides
        network_settings = {} if network_is_named else self.task.network_of(start.weights)
        if start.recipe is not None and start.recipe.task == self.task.name:
            default = self.task.recipe_to_continue(start.recipe)
        else:
            default = self.task.fine_tuning_recipe()
        return self._read_recipe(self.recipe_name or default).changed(network_settings)

    def _with_earlier_stages(self, job: Job) -> Job:
        """Return the job of an --extend run with the augmentation stages that the earlier run had.

        The job comes back unchanged if the data differs, or if the user has changed the augmentation.
        """
        assert self.start and self.start.recipe
        manifest = RunFolder(self.start.path).manifest()
        user_changed_augmentation = any(key.startswith("augment.") for key in self.overrides)
        if user_changed_augmentation or not manifest.has_fingerprint(job.fingerprint):
            return job
        job = job.changed({"augment.schedule": self.start.recipe.augment.schedule})
        job.findings = manifest.findings
        return job

    def _with_data_of(self, folder: RunFolder) -> Self:
        """Return a copy whose --data and --val default to those of the run in this folder.

        Refuse a run of another task, and one whose plugins have not been passed again.
        """
        manifest = folder.manifest()
        stored_task = manifest.recipe.get("task")
        if stored_task != self.task.name:
            raise NoseError(f"{folder.path} is a {stored_task} run, not a {self.task.name} one")
        # A run folder may come from anyone, so it never chooses code to run.
        missing_ops = [name for name in manifest.plugin_ops if name not in self.plugin_ops]
        if missing_ops:
            raise NoseError(
                f"{folder.path} uses {', '.join(missing_ops)} from a plugin; pass its --plugin file again"
            )
        return replace(self, data=self.data or manifest.data, val=self.val or manifest.val)
