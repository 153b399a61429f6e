"""The commands that train one model, and that ask it to finish."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..base.console import logger
from ..base.errors import NoseError
from . import options

if TYPE_CHECKING:
    from ..training.deadline import Deadline, TimeLimit
    from ..training.distributed import World
    from ..training.run import Run

_REHEARSED, _LONGEST_REHEARSAL = 0.01, 30  # as a share of the time, and in seconds


def run(
    task_name: options.OptionalTask = None,
    data: options.Data = None,
    val: options.Val = None,
    recipe_name: options.RecipeName = None,
    assignments: options.Assignments = None,
    source: options.From = None,
    extend: Annotated[
        Path | None, Option(metavar="RUN", help="Train a finished run for longer, in a new folder.")
    ] = None,
    duration: Annotated[
        str | None, Option("--time", metavar="40s|30m|8h", help="Fit the whole run into this time.")
    ] = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
    plugins: options.Plugins = None,
    add_ops: options.AddOps = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run folder, or a new one in runs/.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue --out, or the newest run in runs/.")] = False,
    checkpoint_every: options.CheckpointEvery = 60,
    tensorboard: options.TensorBoard = False,
    **given: Any,
) -> None:
    """Train a model with staged augmentation, and write a run folder."""
    began, seconds = time.monotonic(), options.seconds_in(duration) if duration is not None else None

    from ..ops.plugins import load_plugins
    from ..recipe.pool import adding_ops, require_extra_ops_drawn, with_every_option
    from ..run_folder.folder import RunFolder
    from ..run_folder.start import Start
    from ..training.tensorboard import require_tensorboard
    from .setting_up import Setup, require_flip_drawn, task_of

    if extend and (source or recipe_name):
        raise NoseError("--extend takes its weights and recipe from that run; leave out --from and --recipe")
    plugin_ops = load_plugins(plugins or [])
    start = Start.open(path) if (path := extend or source) else None
    task = task_of(task_name, start, out if resume else None)
    overrides = options.overrides(task, given, assignments)
    setup = Setup(task, recipe_name, overrides, data, val or [], start, plugin_ops)
    if seconds and "train.epochs" in overrides:
        raise NoseError("--time sets the number of epochs, so leave out --epochs")

    folder = RunFolder(out) if out else RunFolder.default(task.name, resume)
    if resuming := resume and folder.started:
        setup, recipe = setup.resuming(folder, timed=bool(seconds))
        recipe = with_every_option(folder.as_started(adding_ops(recipe, plugin_ops, add_ops)))
        tensorboard = tensorboard or folder.tensorboard_folder.exists()
    else:
        folder.refuse_overwriting()
        if resume:
            logger.info(f"{folder.path} holds no run to resume, so this one starts from the beginning.")
        setup, recipe = setup.extending() if extend else (setup, setup.new_recipe())
        recipe = with_every_option(adding_ops(recipe, plugin_ops, add_ops))
        require_extra_ops_drawn(recipe.stages, recipe.augment)
        require_flip_drawn(recipe, overrides)
    if tensorboard:
        require_tensorboard()

    from ..training.deadline import TimeLimit
    from ..training.distributed import join_world
    from ..training.interrupts import Interrupted
    from ..training.run import Run

    with join_world(device) as world:
        folder = world.gather(folder)[0]  # processes that started apart may have chosen different ones
        job = setup.open(recipe)
        findings = world.gather(job.look())[0]  # the first's, lest machines round differently
        data, val, start = setup.data, setup.val, setup.start
        planned = Run(job, folder, data, val, plugin_ops, workers, checkpoint_every, start, tensorboard)
        deadline = None
        if seconds and not folder.finished:
            planned, deadline = _fitted(planned, world, TimeLimit(seconds, began), resuming)
        try:
            replace(planned, job=planned.job.keeping_to(findings)).train(world, resume, deadline)
        except Interrupted:
            logger.info(f"Stopped; {folder.how_to_resume()}.")
            raise KeyboardInterrupt from None


def finish(run: Annotated[Path, Argument(help="The folder of a run that has not finished.")]) -> None:
    """Ask a run to finish early: it goes through its remaining stages in short, and writes its results."""
    from ..base.files import write_atomically
    from ..run_folder.folder import RunFolder

    folder = RunFolder(run)
    how = folder.how_to_resume()
    if folder.finished:
        logger.info(f"{run} has already finished.")
        return
    write_atomically(folder.finish_request_file, "")
    logger.info(f"Asked {run} to finish early. If it is not running, {how}.")


def _fitted(run: "Run", world: "World", limit: "TimeLimit", resuming: bool) -> tuple["Run", "Deadline"]:
    """With as many epochs as there seems to be time for, since `auto` suits its strength to them."""
    from ..training.deadline import Deadline

    speed, steps_each = run.rehearse(world, min(_REHEARSED * limit.seconds, _LONGEST_REHEARSAL))
    if not resuming:
        if (steps := world.gather(speed.steps_in(limit.left()))[0]) < 1:
            needed = limit.seconds + (1 - steps) * speed.step
            raise NoseError(
                f"--time is too short: starting, testing and the report alone take {needed:.0f} s"
            )
        run = replace(run, job=run.job.changed({"train.epochs": max(1, round(steps / steps_each))}))
        logger.info(f"There seems to be time for {steps / steps_each:,.1f} epochs.")
    return run, Deadline(limit, speed)
