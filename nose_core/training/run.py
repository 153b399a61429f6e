"""A whole run: from a recipe and data to a finished run folder."""

import ctypes
import json
import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from .. import __version__
from ..base.console import format_table, logger
from ..base.files import write_atomically
from ..data.left_out import summarise
from ..plan.schedule import count_of
from ..plan.stage_table import HEADER
from ..recipe import Recipe
from ..reporting.evaluation import write_left_out, write_results_table
from ..reporting.run import render_report
from ..run_folder.checkpoint import fall_back_if_damaged
from ..run_folder.folder import Manifest, RunFolder
from ..run_folder.formats import FORMAT_VERSION
from ..run_folder.results import WEIGHTS_DIGEST, repair, save_weights
from ..run_folder.shipped import shipped_name
from ..run_folder.start import InitialWeights
from ..task import Job
from ..task.review import Review, as_review
from .deadline import Deadline, Speed
from .distributed import World
from .interrupts import Interrupted
from .loop import Trainer
from .speed import measure_speed
from .tensorboard import TensorBoardLog
from .transfer import transfer_weights

_MAX_DEFAULT_WORKERS = 12

# Parameters of glibc's `mallopt`, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4


@dataclass(frozen=True, kw_only=True)
class Run:
    """Everything that is needed to train one model into one run folder.

    Attributes:
        job: The task on its dataset, with its recipe.
        folder: The run folder to write.
        data: The value of --data, for the manifest.
        val: The values of --val, for the manifest.
        plugin_ops: The names of the ops that --plugin files registered.
        workers: The number of loader workers, or None to choose them.
        checkpoint_every: The seconds between checkpoints within an epoch.
        start: The weights to start from, if any.
        tensorboard: True to write the curves for TensorBoard too.
        concurrent_runs: The number of runs that share this machine's cores.
    """

    job: Job
    folder: RunFolder
    data: Path | None
    val: list[Path]
    plugin_ops: list[str]
    workers: int | None
    checkpoint_every: float
    start: InitialWeights | None = None
    tensorboard: bool = False
    concurrent_runs: int = 1

    @property
    def recipe(self) -> Recipe:
        """The run's settings, with the augmentation schedule's name replaced by its list of stages.

        A resumed run then keeps its stages, even if the name has come to mean others.
        """
        given = self.job.recipe
        recipe = given.changed({"augment.schedule": given.stages})
        return recipe.with_inferred_keys([*given.inferred, *given.auto_keys()])

    def manifest(self, world: World) -> Manifest:
        """Return the content of run.json: everything that decides the run's result."""
        data = self.data
        if data and data.exists():  # Otherwise it is the name of a public dataset.
            data = data.resolve()
        return Manifest(
            recipe=self.recipe.table(),
            data=data,
            val=[path.resolve() for path in self.val],
            data_fingerprint=self.job.fingerprint,
            plugin_ops=self.plugin_ops,
            processes=world.size,
            findings=list(self.job.findings),
            classes=list(self.job.classes),
            start=self.start.path.resolve() if self.start else None,
            start_digest=self.start.digest if self.start else "",
            has_record=self.job.trained_on is not None,
        )

    @contextmanager
    def _loading(self, world: World) -> Iterator[int]:
        """Yield the number of loader workers, which is 0 if the images stay on the device for the block."""
        if self.workers or not self.job.keep_on(world.device):
            yield self._worker_count(world)
            return
        logger.info(f"The training images stay on {world.device}, and are augmented there.")
        try:
            yield 0
        finally:
            self.job.release_device()

    def _worker_count(self, world: World) -> int:
        """Return the number of loader workers for this process: --workers, or else its share of the cores."""
        if self.workers is not None:
            return self.workers
        if world.device.type == "cpu":  # The network needs every core, and takes far longer than loading.
            return 0
        local_processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        cores = _available_cores() // self.concurrent_runs // local_processes
        spare_cores = cores - 1  # One is for the training process itself.
        return max(1, min(_MAX_DEFAULT_WORKERS, spare_cores))

    def measure_speed(self, world: World, seconds: float) -> tuple[Speed, int]:
        """Train a throwaway network for about this long, and return its speed and the steps in an epoch."""
        if world.device.type == "cpu":
            keep_freed_memory()
        trainer = Trainer(self.recipe, self.job, self.job.build_model(fresh=False), self.folder, world)
        with self._loading(world) as workers:
            speed = measure_speed(trainer, workers, seconds)
        return speed, trainer.epochs.steps_each

    def train(self, world: World, *, resume: bool, deadline: Deadline | None = None) -> None:
        """Train to the end, and write the results. A run that has already finished is only repaired.

        Args:
            world: The processes that train.
            resume: True to continue the run that the folder holds, if it holds one.
            deadline: The time limit that moves the run's end, if it has one.

        Raises:
            Interrupted: If the user asked the run to stop. It has saved a checkpoint.
        """
        folder = self.folder
        trainer = Trainer(self.recipe, self.job, self._initial_model(world), folder, world)
        with ExitStack() as resources:
            with world.failing_together():
                if world.is_first:
                    self._claim_folder(world, resources, resume=resume)
            if world.any(folder.finished):
                logger.info(f"{folder.path} has already finished; its metrics are in {folder.summary_file}.")
                return
            _log_plan(trainer)
            if world.device.type == "cpu":
                keep_freed_memory()
            if self.tensorboard and world.is_first:
                board = TensorBoardLog(
                    folder.tensorboard_folder, [stage.name for stage in self.recipe.stages]
                )
                trainer.board = resources.enter_context(closing(board))
            try:
                with self._loading(world) as workers:
                    trainer.fit(workers, self.checkpoint_every, deadline)
            except Interrupted:
                logger.info(f"Saved after step {trainer.progress.step}.")
                raise
            if world.is_first:
                _write_results(trainer)

    def _initial_model(self, world: World) -> nn.Module:
        """Build the model, and load the weights of --from if the run is new and has any.

        A resumed run loads its checkpoint later.
        """
        is_new_run = not (self.folder.has_checkpoint or self.folder.finished)
        torch.manual_seed(self.job.recipe.seed)
        model = self.job.build_model(fresh=is_new_run and not self.start)
        if is_new_run and self.start:
            new_classes = transfer_weights(self.start, model, self.job)
            with torch.no_grad():
                self.job.introduce(model.to(world.device).eval(), new_classes)
        return model

    def _claim_folder(self, world: World, resources: ExitStack, *, resume: bool) -> None:
        """Lock the run folder until `resources` closes, write its first files, and repair damaged ones."""
        folder = self.folder
        job = self.job
        earlier_record = self.start.trained_on if self.start else None
        claim = folder.claim(self.manifest(world), job.recipe, job.trained_on, earlier_record, resume=resume)
        resources.enter_context(claim)
        write_left_out(folder, job.left_out)
        if folder.finished:
            repair(folder)
        else:
            fall_back_if_damaged(folder)


def keep_freed_memory() -> None:
    """Make glibc keep freed memory for reuse.

    By default it hands each large tensor back to the system, and the next step pays to fault it in again.
    """
    libc_name, _ = platform.libc_ver()
    if libc_name == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)  # Never shrink the heap.
        libc.mallopt(_M_MMAP_MAX, 0)  # Take large blocks from the heap too, and not from `mmap`.


def _available_cores() -> int:
    """Return the number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _log_plan(trainer: Trainer) -> None:
    """Log the model, the stages, the size of an epoch and the run folder, before training starts."""
    world = trainer.world
    epochs = trainer.epochs
    where = f"{world.size} × {world.device.type}" if world.size > 1 else str(world.device)
    precision = str(trainer.optimizer.dtype).removeprefix("torch.")
    parameters = trainer.job.parameter_count(trainer.model)
    logger.info(f"Model: {trainer.recipe.model.name}, {parameters:,} parameters, on {where} in {precision}.")
    logger.info(format_table([HEADER, *trainer.augment._stage_table()]))
    steps = count_of(epochs.steps_each, "step")
    logger.info(f"An epoch is {epochs.samples:,} samples in {steps}.")
    logger.info(f"Writing to {trainer.folder.path}.")


def _write_results(trainer: Trainer) -> None:
    """Write the final weights, results.csv, the report and, last, summary.json, which marks the run done."""
    folder = trainer.folder
    job = trainer.job
    manifest = folder.manifest()
    model = trainer.model.eval()
    with torch.no_grad():
        # A run that resumed after its last epoch has not tested in this process.
        job.test_results = trainer.last_results or job.test_everything(model)
        review = as_review(job.illustrate(model))
    summary = _summarise_run(trainer, manifest, review)
    summary[WEIGHTS_DIGEST] = save_weights(folder.weights_file, model.state_dict())
    recipe = trainer.recipe
    if folder.turns():  # --time or `nose finish` moved the end, so the planned epochs are not those that ran.
        epochs_run = {"train.epochs": summary["epochs"]}
        recipe = recipe.changed(epochs_run)
        write_atomically(folder.recipe_file, job.recipe.changed(epochs_run).toml())
    report = render_report(
        summary=summary,
        history=trainer.progress.history,
        recipe=recipe,
        job=job,
        augment=trainer.augment,
        review=review,
        findings=manifest.findings,
    )
    write_results_table(folder, review)
    write_atomically(folder.report_file, report)
    write_atomically(folder.summary_file, json.dumps(summary, indent=2) + "\n")
    with suppress(OSError):  # It may be missing or, on Windows, open in another program.
        folder.previous_checkpoint_file.unlink()
    metrics = ", ".join(f"{name} {value:.4f}" for name, value in trainer.progress.metrics.items())
    logger.info(f"Finished: {metrics}. Open {folder.report_file} for the report.")


def _summarise_run(trainer: Trainer, manifest: Manifest, review: Review) -> dict[str, object]:
    """Return the content of summary.json, except for the digest of the weights.

    Args:
        trainer: The trainer, once it has finished.
        manifest: The run's run.json, which has the path of any initial weights.
        review: The task's account of the model's results, whose `figures` are more entries for the summary.
    """
    job = trainer.job
    progress = trainer.progress
    return {
        "format_version": FORMAT_VERSION,
        "task": trainer.recipe.task,
        "model": trainer.recipe.model.name,
        "parameters": job.parameter_count(trainer.model),
        "data": job.description,
        "left_out": summarise(job.left_out),
        "start": str(shipped_name(manifest.start) or manifest.start) if manifest.start else "",
        "epochs": len(progress.history),
        "seconds": round(progress.seconds, 1),
        "device": trainer.world.device.type,
        "versions": {"nose": __version__, "torch": torch.__version__},
        "metrics": progress.metrics,
        **review.figures,
    }
