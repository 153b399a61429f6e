"""A whole run: from a recipe and data to a finished run folder."""

import ctypes
import json
import os
import platform
from contextlib import ExitStack, closing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import torch
from torch import nn

from ..base.console import logger
from ..base.files import write_atomically
from ..data.left_out import summarise
from ..recipe import Recipe
from ..reporting.evaluation import write_left_out, write_results_table
from ..reporting.run import render_report
from ..run_folder.checkpoint import fall_back_if_damaged
from ..run_folder.folder import Manifest, RunFolder
from ..run_folder.formats import FORMAT_VERSION
from ..run_folder.results import WEIGHTS_DIGEST, repair, save_weights
from ..run_folder.start import Start
from ..task import Job
from ..task.review import as_review
from .deadline import Deadline, Speed
from .distributed import World
from .interrupts import Interrupted
from .loop import Trainer
from .rehearsal import rehearse
from .tensorboard import Board
from .transfer import transfer


@dataclass(frozen=True)
class Run:
    job: Job
    folder: RunFolder
    data: Path | None
    val: list[Path]
    plugin_ops: list[str]
    workers: int | None
    checkpoint_every: float
    start: Start | None = None
    tensorboard: bool = False

    @property
    def recipe(self) -> Recipe:
        """With stages in place of their name, so that a resumed run never depends on what the name means."""
        given = self.job.recipe
        recipe = given.changed({"augment.schedule": given.stages})
        return recipe.marking_inferred([*given.inferred, *given.open_keys()])

    def manifest(self, world: World) -> Manifest:
        return Manifest(
            recipe=self.recipe.table(),
            data=self.data.resolve() if self.data and self.data.exists() else self.data,  # or a public set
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

    def workers_among(self, world: World, runs: int = 1) -> int:
        """By default none on a CPU, where the network needs every core and takes far longer than loading."""
        if self.workers is not None or world.device.type == "cpu":
            return self.workers or 0
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return max(1, min(12, cores // runs // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 1))

    def rehearse(self, world: World, seconds: float) -> tuple[Speed, int]:
        """Its speed, measured for about this long, and the steps in an epoch."""
        if world.device.type == "cpu":
            keep_freed_memory()
        trainer = Trainer(self.recipe, self.job, self.job.build_model(fresh=False), self.folder, world)
        return rehearse(trainer, self.workers_among(world), seconds), trainer.epochs.steps_each

    def train(self, world: World, resume: bool, deadline: Deadline | None = None) -> None:
        folder = self.folder
        trainer = Trainer(self.recipe, self.job, self._first_model(world), folder, world)
        with ExitStack() as held:
            with world.failing_together():
                if world.is_first:
                    earlier = self.start.trained_on if self.start else None
                    manifest = self.manifest(world)
                    held.enter_context(
                        folder.claim(manifest, self.job.recipe, self.job.trained_on, earlier, resume=resume)
                    )
                    write_left_out(folder, self.job.left_out)
                    (repair if folder.finished else fall_back_if_damaged)(folder)
            if world.any(folder.finished):
                logger.info(f"{folder.path} has already finished; its metrics are in {folder.summary_file}.")
                return
            _announce(trainer)
            if world.device.type == "cpu":
                keep_freed_memory()
            if self.tensorboard and world.is_first:
                board = Board(folder.tensorboard_folder, [stage.name for stage in self.recipe.stages])
                trainer.board = held.enter_context(closing(board))
            try:
                trainer.fit(self.workers_among(world), self.checkpoint_every, deadline)
            except Interrupted:
                logger.info(f"Saved after step {trainer.progress.step}.")
                raise
            if world.is_first:
                _write_results(trainer)

    def _first_model(self, world: World) -> nn.Module:
        job, is_new = self.job, not (self.folder.has_checkpoint or self.folder.finished)
        torch.manual_seed(job.recipe.seed)
        model = job.build_model(fresh=is_new and not self.start)
        if is_new and self.start:
            new_classes = transfer(self.start, model, job)
            with torch.no_grad():
                job.introduce(model.to(world.device).eval(), new_classes)
        return model


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and the next step pays to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc, trim_threshold, most_mappings = ctypes.CDLL(None), -1, -4  # from malloc.h
        libc.mallopt(trim_threshold, -1)
        libc.mallopt(most_mappings, 0)


def _announce(trainer: Trainer) -> None:
    world, epochs = trainer.world, trainer.epochs
    where = f"{world.size} × {world.device.type}" if world.size > 1 else str(world.device)
    precision = str(trainer.optimizer.dtype).removeprefix("torch.")
    parameters = trainer.job.parameter_count(trainer.model)
    logger.info(f"Model: {trainer.recipe.model.name}, {parameters:,} parameters, on {where} in {precision}.")
    logger.info(f"Stages: {trainer.augment.timeline}.")
    logger.info(f"An epoch is {epochs.samples:,} samples in {epochs.steps_each} steps.")
    logger.info(f"Writing to {trainer.folder.path}.")


def _write_results(trainer: Trainer) -> None:
    folder, progress, recipe, job = trainer.folder, trainer.progress, trainer.recipe, trainer.job
    manifest, model = folder.manifest(), trainer.model.eval()
    with torch.no_grad():
        job.test_results = trainer.last_results or job.test_everything(model)
        review = as_review(job.illustrate(model))
    summary = {
        "format_version": FORMAT_VERSION,
        "task": recipe.task,
        "model": recipe.model.name,
        "parameters": job.parameter_count(model),
        "data": job.description,
        "left_out": summarise(job.left_out),
        "start": str(manifest.start or ""),
        "epochs": len(progress.history),
        "seconds": round(progress.seconds, 1),
        "device": trainer.world.device.type,
        "versions": {"nose": version("nose-augment"), "torch": torch.__version__},
        "metrics": progress.metrics,
        **review.figures,
        WEIGHTS_DIGEST: save_weights(folder.weights_file, model.state_dict()),
    }
    report = render_report(summary, progress.history, recipe, job, trainer.augment, review, manifest.findings)
    write_results_table(folder, review)
    write_atomically(folder.report_file, report)
    write_atomically(folder.summary_file, json.dumps(summary, indent=2) + "\n")
    folder.previous_checkpoint_file.unlink(missing_ok=True)
    figures = ", ".join(f"{name} {value:.4f}" for name, value in progress.metrics.items())
    logger.info(f"Finished: {figures}. Open {folder.report_file} for the report.")
