"""`nose compare`, which trains several schedules and compares their metrics."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ..base.console import logger, print_table
from ..base.errors import NoseError
from . import options

if TYPE_CHECKING:
    from ..comparing.comparison import Comparison, Schedule
    from ..recipe import Recipe

_DEFAULT_SCHEDULES = ("none", "baseline", "trivial-wide", "auto")  # A task may lack some of these.


def compare(
    *,
    task_name: options.OptionalTask = None,
    schedule: Annotated[
        list[str] | None,
        Option(
            "--augment",
            metavar="A,B,...",
            help=f"The schedules; `recipe` is that of --recipe. By default {', '.join(_DEFAULT_SCHEDULES)}.",
        ),
    ] = None,
    seeds: Annotated[
        int,
        Option(
            min=1, max=1000, metavar="N", help="The runs of each schedule. Their seeds count up from --seed."
        ),
    ] = 3,
    data: options.Data = None,
    val: options.Val = None,
    recipe_name: options.RecipeName = None,
    assignments: options.Assignments = None,
    source: options.From = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
    jobs: Annotated[
        int, Option(min=1, metavar="N", help="The runs to train at once, on the same device.")
    ] = 1,
    plugins: options.Plugins = None,
    add_ops: options.AddOps = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder for the runs. By default, runs/compare-TASK.")
    ] = None,
    checkpoint_every: options.CheckpointEvery = 60,
    tensorboard: options.TensorBoard = False,
    as_json: options.Json = False,
    **option_values: object,
) -> None:
    """Compare augmentation schedules on your data.

    It trains each schedule with several seeds, and all else equal. Run it again to resume, or to add more.
    """
    from ..comparing.started import find_started_run
    from ..ops.plugins import load_plugins
    from ..recipe.pool import require_extra_ops_drawn, with_every_option, with_plugin_ops
    from ..run_folder.folder import RunFolder
    from ..run_folder.start import InitialWeights
    from ..training.tensorboard import require_tensorboard
    from .run_setup import RunSetup, choose_task

    schedule_names = _parse_schedule_names(schedule)
    plugin_ops = load_plugins(plugins or [])
    if tensorboard:
        require_tensorboard()
    start = InitialWeights.open(source) if source else None
    task = choose_task(task_name, start)
    # `option_values` holds the options that set a recipe's keys, such as --epochs. `build_app` adds them.
    overrides = options.recipe_overrides(task, option_values, assignments)
    setup = RunSetup(
        task,
        recipe_name=recipe_name,
        overrides=overrides,
        data=data,
        val=val or [],
        start=start,
        plugin_ops=plugin_ops,
    )
    folder = RunFolder(out or Path("runs", f"compare-{task.name}"))
    earlier_run = find_started_run(folder.path)
    # A comparison that is being resumed goes on from whatever it began with.
    setup = setup.with_start_of(earlier_run) if earlier_run else setup.with_default_start()
    recipe = setup.load_recipe()
    schedules = _choose_schedules(schedule_names, recipe)
    recipe = with_plugin_ops(recipe, plugin_ops, add_ops)
    recipe = _with_stages_of_all(recipe, schedules, overrides)

    # These imports are slow, so they wait until the options have been checked.
    from ..comparing.comparison import Comparison
    from ..training.distributed import join_world
    from ..training.interrupts import Interrupted
    from ..training.run import Run

    if earlier_run:  # The comparison is being resumed, so keep the settings that it inferred from the data.
        recipe = with_every_option(earlier_run.as_started(recipe))
    else:
        recipe = with_every_option(recipe)
        require_extra_ops_drawn(recipe.stages, recipe.augment)

    with join_world(device) as world:
        if jobs > 1 and world.size > 1:
            raise NoseError("--jobs: under torchrun the runs take their turns, so leave it out")
        template = Run(
            job=setup.open_job(recipe),
            folder=folder,
            data=setup.data,
            val=setup.val,
            plugin_ops=plugin_ops,
            workers=workers,
            checkpoint_every=checkpoint_every,
            start=setup.start,
            tensorboard=tensorboard,
        )
        comparison = Comparison(template, schedules, seeds, world)
        try:
            comparison.train(world, processes=jobs)
        except Interrupted:
            logger.info("Stopped; the same command goes on from here.")
            raise KeyboardInterrupt from None
    if world.is_first:
        _write_and_print_results(comparison, as_json=as_json)


def _parse_schedule_names(values: list[str] | None) -> list[str]:
    """Return the distinct names in the values of --augment, which commas or spaces separate."""
    if not values:
        return []
    names = " ".join(values).replace(",", " ").split()
    if not names:
        raise NoseError("--augment: name the schedules to compare, such as baseline,nose")
    return list(dict.fromkeys(names))


def _choose_schedules(names: list[str], recipe: "Recipe") -> dict[str, "Schedule"]:
    """Return the augmentation schedules to compare, by name.

    Args:
        names: The names given to --augment. If empty, the default ones that the task has are used.
        recipe: The settings that the runs share. The name "recipe" stands for the schedule that it sets.
    """
    if not names:
        available = {"auto", *recipe.augment.named_schedules()}
        names = [name for name in _DEFAULT_SCHEDULES if name in available]
    return {name: recipe.augment.schedule if name == "recipe" else name for name in names}


def _with_stages_of_all(
    recipe: "Recipe", schedules: Mapping[str, "Schedule"], overrides: Mapping[str, object]
) -> "Recipe":
    """Return the recipe with the augmentation stages of every schedule, one after another.

    Nothing trains with it. The data is opened once with it, and so is checked for all that any run will use.

    Args:
        recipe: The settings that the runs share.
        schedules: The schedules to compare, by name.
        overrides: The settings that the user changed, by dotted key. If they ask for flips, every schedule
            but "none" must be able to flip.
    """
    from .run_setup import require_flip_drawn

    recipes = {name: recipe.changed({"augment.schedule": schedule}) for name, schedule in schedules.items()}
    all_stages = []
    for name, schedule_recipe in recipes.items():
        if name != "none":
            require_flip_drawn(schedule_recipe, overrides)
        all_stages += list(schedule_recipe.stages)
    return recipe.changed({"augment.schedule": all_stages})


def _write_and_print_results(comparison: "Comparison", *, as_json: bool) -> None:
    """Write the comparison's files, and print all its results as JSON or its main metric as a table."""
    from ..comparing.metrics import NOISE_NOTE, metric_names, metric_table

    results = comparison.write_results()
    if as_json:
        print(json.dumps(results, indent=2))
    else:
        main_metric = metric_names(results)[0]
        print_table(metric_table(results, main_metric))
    logger.info(f"{NOISE_NOTE}\nOpen {comparison.report_file} for the curves and the other metrics.")
