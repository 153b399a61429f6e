"""`nose run`, which trains one model, and `nose finish`, which asks a run to end early."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..base.console import logger
from ..base.errors import NoseError
from ..training.deadline import Deadline, Speed, TimeLimit
from . import options

if TYPE_CHECKING:
    from ..recipe import Recipe
    from ..run_folder.folder import RunFolder
    from ..training.distributed import World
    from ..training.run import Run
    from .run_setup import RunSetup

# With --time, the speed is first measured for this share of the time, but for no more than these seconds.
_SPEED_TEST_SHARE = 0.01
_SPEED_TEST_MAX_SECONDS = 30


def run(
    task_name: options.OptionalTask = None,
    data: options.Data = None,
    *,
    val: options.Val = None,
    recipe_name: options.RecipeName = None,
    assignments: options.Assignments = None,
    source: options.From = None,
    extend: Annotated[
        Path | None, Option(metavar="RUN", help="Train a finished run for longer, into a new folder.")
    ] = None,
    duration: Annotated[
        str | None,
        Option(
            "--time", metavar="40s|30m|8h", help="Fit the whole run into this time, in place of --epochs."
        ),
    ] = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
    plugins: options.Plugins = None,
    add_ops: options.AddOps = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder. By default, a new one in runs/.")
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue the run in --out, or else the newest in runs/.")
    ] = False,
    checkpoint_every: options.CheckpointEvery = 60,
    tensorboard: options.TensorBoard = False,
    **option_values: object,
) -> None:
    """Train a model with staged augmentation, and write a run folder."""
    time_limit = None
    if duration is not None:  # The clock starts before the imports, which take seconds.
        time_limit = TimeLimit(options.parse_duration(duration), started_at=time.monotonic())

    from ..ops.plugins import load_plugins
    from ..run_folder.folder import RunFolder
    from ..run_folder.start import InitialWeights
    from ..training.tensorboard import require_tensorboard
    from .run_setup import RunSetup, choose_task

    if extend and (source or recipe_name):
        raise NoseError("--extend takes its weights and recipe from that run; leave out --from and --recipe")
    plugin_ops = load_plugins(plugins or [])
    start_path = extend or source
    start = InitialWeights.open(start_path) if start_path else None
    task = choose_task(task_name, start, resumed_path=out if resume else None)
    # `option_values` holds the options that set a recipe's keys, such as --epochs. `build_app` adds them.
    overrides = options.recipe_overrides(task, option_values, assignments)
    if time_limit and "train.epochs" in overrides:
        raise NoseError("--time sets the number of epochs, so leave out --epochs")
    setup = RunSetup(
        task,
        recipe_name=recipe_name,
        overrides=overrides,
        data=data,
        val=val or [],
        start=start,
        plugin_ops=plugin_ops,
    )

    folder = RunFolder(out) if out else RunFolder.default(task.name, resume=resume)
    is_resuming = resume and folder.started
    if is_resuming:
        setup, recipe = _prepare_resumed_run(setup, folder, add_ops, is_timed=time_limit is not None)
        tensorboard = tensorboard or folder.tensorboard_folder.exists()
    else:
        folder.refuse_overwriting()
        if resume:
            logger.info(f"{folder.path} holds no run to resume, so this one starts from the beginning.")
        setup, recipe = _prepare_new_run(setup, add_ops, is_extension=extend is not None)
    if tensorboard:
        require_tensorboard()

    # These imports are slow, so they wait until the options have been checked.
    from ..training.distributed import join_world
    from ..training.interrupts import Interrupted
    from ..training.run import Run

    with join_world(device) as world:
        folder = world.from_first(folder)  # Processes that started apart may have chosen different folders.
        job = setup.open_job(recipe)
        # The findings say which ops the data tolerates. Machines may round differently, so rank 0 decides.
        findings = world.from_first(job.look())
        planned_run = Run(
            job=job,
            folder=folder,
            data=setup.data,
            val=setup.val,
            plugin_ops=plugin_ops,
            workers=workers,
            checkpoint_every=checkpoint_every,
            start=setup.start,
            tensorboard=tensorboard,
        )
        deadline = None
        if time_limit and not folder.finished:
            planned_run, deadline = _fit_to_time(planned_run, world, time_limit, is_resuming=is_resuming)
        # `auto` chooses its stages only now, because their strength depends on the number of epochs.
        planned_run = replace(planned_run, job=planned_run.job.keeping_to(findings))
        try:
            planned_run.train(world, resume=resume, deadline=deadline)
        except Interrupted:
            logger.info(f"Stopped; {folder.how_to_resume()}.")
            raise KeyboardInterrupt from None


def finish(
    run: Annotated[Path, Argument(metavar="RUN", help="The folder of a run that has not finished.")],
) -> None:
    """Ask a run to finish early.

    It shortens its remaining stages, and writes its results as usual.
    """
    from ..base.files import write_atomically
    from ..run_folder.folder import RunFolder

    folder = RunFolder(run)
    how_to_resume = folder.how_to_resume()  # This also refuses a folder that holds no run.
    if folder.finished:
        logger.info(f"{run} has already finished.")
        return
    write_atomically(folder.finish_request_file, "")  # The training loop watches for this file.
    logger.info(f"Asked {run} to finish early. If it is not running, {how_to_resume}.")


def _prepare_new_run(
    setup: "RunSetup", add_ops: list[str] | None, *, is_extension: bool
) -> tuple["RunSetup", "Recipe"]:
    """Return the setup and the full recipe of a new run, refusing ops and flips that no stage would use.

    Args:
        setup: The command's options.
        add_ops: The names of the augmentations that --add-op asks for.
        is_extension: True for --extend, which trains a finished run further.
    """
    from ..recipe.pool import require_extra_ops_drawn, with_every_option, with_plugin_ops
    from .run_setup import require_flip_drawn

    if is_extension:
        setup, recipe = setup.for_extension()
    else:
        setup = setup.with_default_start()
        recipe = setup.load_recipe()
    recipe = with_every_option(with_plugin_ops(recipe, setup.plugin_ops, add_ops))
    require_extra_ops_drawn(recipe.stages, recipe.augment)
    require_flip_drawn(recipe, setup.overrides)
    return setup, recipe


def _prepare_resumed_run(
    setup: "RunSetup", folder: "RunFolder", add_ops: list[str] | None, *, is_timed: bool
) -> tuple["RunSetup", "Recipe"]:
    """Return the setup and the full recipe that continue a run.

    Args:
        setup: The command's options.
        folder: The folder of the run to continue.
        add_ops: The names of the augmentations that --add-op asks for.
        is_timed: True if --time was given.
    """
    from ..recipe.pool import with_every_option, with_plugin_ops

    setup, recipe = setup.for_resume(folder, is_timed=is_timed)
    recipe = with_plugin_ops(recipe, setup.plugin_ops, add_ops)
    return setup, with_every_option(folder.as_started(recipe))


def _fit_to_time(
    run: "Run", world: "World", limit: TimeLimit, *, is_resuming: bool
) -> tuple["Run", Deadline]:
    """Measure the speed, and return the run with as many epochs as fit into the time, and its deadline.

    A resumed run keeps its planned epochs; only the deadline moves its end.
    """
    test_seconds = min(_SPEED_TEST_SHARE * limit.seconds, _SPEED_TEST_MAX_SECONDS)
    speed, steps_per_epoch = run.measure_speed(world, test_seconds)
    if not is_resuming:
        epochs = _steps_that_fit(speed, limit, world) / steps_per_epoch
        job = run.job.changed({"train.epochs": max(1, round(epochs))})
        run = replace(run, job=job)
        logger.info(f"There seems to be time for {epochs:,.1f} epochs.")
    return run, Deadline(limit, speed)


def _steps_that_fit(speed: Speed, limit: TimeLimit, world: "World") -> int:
    """Return the number of training steps that there is time for, refusing a limit that allows none.

    Every process in `world` gets the first one's number, since their clocks differ.
    """
    steps = world.from_first(speed.steps_in(limit.seconds_left()))
    if steps < 1:
        missing_steps = 1 - steps
        needed = limit.seconds + missing_steps * speed.seconds_per_step
        raise NoseError(f"--time is too short: starting, testing and the report alone take {needed:.0f} s")
    return steps
