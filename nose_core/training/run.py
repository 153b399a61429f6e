"""A whole run: from a recipe and data to a finished run folder."""

import ctypes
import json
import os
import platform
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import torch

from ..console import say
from ..files import write_atomically
from ..recipe import Recipe
from ..report import render_report
from ..schedule import BASELINE
from ..task import find_task
from .checkpoint import save_weights
from .folder import FORMAT_VERSION, Manifest, RunFolder
from .interrupts import Interrupted
from .loop import Trainer
from .world import World


def run(
    recipe: Recipe,
    folder: RunFolder,
    world: World,
    *,
    data: Path | None,
    val: list[Path],
    plugin_ops: list[str],
    resume: bool,
    workers: int | None,
    checkpoint_every: float,
) -> None:
    job = find_task(recipe.task).open(recipe, data, val)
    say(job.description)
    # Stages in place of their name, so that a resumed run never depends on what the name means.
    recipe = job.recipe.changed({"augment.schedule": job.recipe.augment.stages})
    trainer = Trainer(recipe, job, folder, world)
    manifest = Manifest(
        recipe=recipe.table(),
        data=data.resolve() if data and data.exists() else data,  # or else it names a public set
        val=[path.resolve() for path in val],
        data_fingerprint=job.fingerprint,
        plugin_ops=plugin_ops,
        processes=world.size,
    )
    with ExitStack() as held:
        with world.failing_together():
            if world.is_first:
                held.enter_context(folder.claim(manifest, job.recipe, resume))
        if world.any(folder.finished):
            say(f"{folder.path} has already finished; its figures are in {folder.summary_file}.")
            return
        _announce(trainer)
        if world.device.type == "cpu":
            keep_freed_memory()
        try:
            trainer.fit(_default_workers(world) if workers is None else workers, checkpoint_every)
        except Interrupted:
            say(f"Saved after step {trainer.progress.step}; {folder.how_to_resume()}.")
            raise KeyboardInterrupt from None
        if world.is_first:
            _write_results(trainer)


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and the next step pays to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc, trim_threshold, most_mappings = ctypes.CDLL(None), -1, -4  # from malloc.h
        libc.mallopt(trim_threshold, -1)
        libc.mallopt(most_mappings, 0)


def _default_workers(world: World) -> int:
    """On a CPU the network needs every core, and takes far longer than loading does."""
    if world.device.type == "cpu":
        return 0
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(12, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 1))


def _parameters(trainer: Trainer) -> int:
    return trainer.job.parameter_count(trainer.model)


def _announce(trainer: Trainer) -> None:
    world, epochs = trainer.world, trainer.epochs
    where = f"{world.size} × {world.device.type}" if world.size > 1 else str(world.device)
    precision = str(trainer.optimizer.dtype).removeprefix("torch.")
    say(
        f"Model: {trainer.recipe.model.name}, {_parameters(trainer):,} parameters, on {where} in {precision}."
    )
    say(f"Stages: {trainer.augment.timeline}.")
    stages = [stage for stage in trainer.recipe.augment.stages if stage.policy == "random"]
    staged = {BASELINE, *(category for stage in stages for category in stage.categories)}
    for op in trainer.augment.ops:
        if op.name in trainer.recipe.augment.extra_ops and op.category not in staged:
            say(f"warning: {op.name} goes unused, as no stage draws freely from the category {op.category!r}")
    say(f"An epoch is {epochs.samples:,} samples in {epochs.steps_each} steps.")
    say(f"Writing to {trainer.folder.path}.")


def _write_results(trainer: Trainer) -> None:
    folder, progress, recipe = trainer.folder, trainer.progress, trainer.recipe
    summary = {
        "format_version": FORMAT_VERSION,
        "task": recipe.task,
        "model": recipe.model.name,
        "parameters": _parameters(trainer),
        "data": trainer.job.description,
        "epochs": recipe.train.epochs,
        "seconds": round(progress.seconds, 1),
        "device": trainer.world.device.type,
        "versions": {"nose": version("nose-augment"), "torch": torch.__version__},
        "metrics": progress.metrics,
    }
    save_weights(folder.weights_file, trainer.model)
    with torch.no_grad():
        picture = trainer.job.illustrate(trainer.model.eval())
    report = render_report(summary, progress.history, recipe, trainer.job, trainer.augment, picture)
    write_atomically(folder.report_file, report)
    write_atomically(folder.summary_file, json.dumps(summary, indent=2) + "\n")
    figures = ", ".join(f"{name} {value:.4f}" for name, value in progress.metrics.items())
    say(f"Finished: {figures}. Open {folder.report_file} for the report.")
