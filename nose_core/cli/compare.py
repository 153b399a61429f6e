"""The command that compares schedules."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ..base.console import logger, print_table
from ..base.errors import NoseError
from . import options

_USUAL = ("none", "baseline", "trivial-wide", "auto")  # of which a task may lack some


def compare(
    task_name: options.OptionalTask = None,
    schedule: Annotated[
        list[str] | None,
        Option(
            "--augment",
            metavar="A,B,...",
            help=f"Schedules; `recipe` is the recipe's own. By default {','.join(_USUAL)}.",
        ),
    ] = None,
    seeds: Annotated[int, Option(min=1, max=1000, metavar="N", help="Runs of each, from --seed on.")] = 3,
    data: options.Data = None,
    val: options.Val = None,
    recipe_name: options.RecipeName = None,
    assignments: options.Assignments = None,
    source: options.From = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
    jobs: Annotated[int, Option(min=1, metavar="N", help="Runs to train at once, on the one device.")] = 1,
    plugins: options.Plugins = None,
    add_ops: options.AddOps = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default runs/compare-TASK.")] = None,
    checkpoint_every: options.CheckpointEvery = 60,
    tensorboard: options.TensorBoard = False,
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """Train several schedules over several seeds, with all else equal. Run it again to resume or add more."""
    from ..ops.plugins import load_plugins
    from ..recipe.pool import adding_ops, require_extra_ops_drawn, with_every_option
    from ..run_folder.folder import RunFolder
    from ..run_folder.start import Start
    from ..training.tensorboard import require_tensorboard
    from .setting_up import Setup, require_flip_drawn, task_of

    names = list(dict.fromkeys(" ".join(schedule or ()).replace(",", " ").split()))
    if schedule and not names:
        raise NoseError("--augment: name the schedules to compare, such as baseline,nose")
    plugin_ops = load_plugins(plugins or [])
    if tensorboard:
        require_tensorboard()
    start = Start.open(source) if source else None
    task = task_of(task_name, start)
    overrides = options.overrides(task, given, assignments)
    setup = Setup(task, recipe_name, overrides, data, val or [], start, plugin_ops)
    folder = RunFolder(out or Path("runs", f"compare-{task.name}"))
    recipe = setup.new_recipe()
    names = names or [name for name in _USUAL if name in ("auto", *recipe.augment.named_schedules())]
    schedules = {name: recipe.augment.schedule if name == "recipe" else name for name in names}
    recipe = adding_ops(recipe, plugin_ops, add_ops)
    # The job is opened with the stages of them all, so that it checks whatever any of them will use.
    each = {name: recipe.changed({"augment.schedule": stages}) for name, stages in schedules.items()}
    for name in each.keys() - {"none"}:
        require_flip_drawn(each[name], overrides)
    recipe = recipe.changed({"augment.schedule": [stage for own in each.values() for stage in own.stages]})

    from ..comparing.comparison import Comparison, first_run
    from ..comparing.metrics import NOISE, table
    from ..training.distributed import join_world
    from ..training.interrupts import Interrupted
    from ..training.run import Run

    earlier = first_run(folder.path)
    recipe = with_every_option(earlier.as_started(recipe) if earlier else recipe)
    if not earlier:
        require_extra_ops_drawn(recipe.stages, recipe.augment)
    with join_world(device) as world:
        if jobs > 1 and world.size > 1:
            raise NoseError("--jobs: under torchrun the runs take their turns, so leave it out")
        job = setup.open(recipe)
        like = Run(job, folder, data, val or [], plugin_ops, workers, checkpoint_every, start, tensorboard)
        comparison = Comparison(like, schedules, seeds, world)
        try:
            comparison.train(world, jobs)
        except Interrupted:
            logger.info("Stopped; the same command goes on from here.")
            raise KeyboardInterrupt from None
    if world.is_first:
        figures = comparison.write_results()
        if as_json:
            print(json.dumps(figures, indent=2))
        else:
            print_table(table(figures, next(iter(figures["schedules"][names[0]]["metrics"]))))
        logger.info(f"{NOISE}\nOpen {comparison.report_file} for the curves and the other metrics.")
