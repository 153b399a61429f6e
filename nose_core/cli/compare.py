"""The command that compares schedules."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from ..base.console import print_table, say
from ..base.entry_points import find_task
from ..base.errors import NoseError
from .options import (
    AddOps,
    BatchSize,
    Categories,
    CheckpointEvery,
    Data,
    Device,
    Epochs,
    Flip,
    ImageSize,
    Json,
    Model,
    Plugins,
    Pretrained,
    RecipeName,
    TaskName,
    Upright,
    Val,
    Workers,
    adding_ops,
    run_settings,
    with_every_option,
)


def compare(
    task_name: TaskName,
    given: Annotated[
        list[str],
        Option("--augment", metavar="A,B,...", help="Schedules by name; `recipe` is the recipe's own."),
    ],
    seeds: Annotated[int, Option(min=1, max=1000, metavar="N", help="Runs of each schedule.")] = 3,
    data: Data = None,
    val: Val = None,
    recipe_name: RecipeName = None,
    model: Model = None,
    pretrained: Pretrained = None,
    epochs: Epochs = None,
    batch_size: BatchSize = None,
    image_size: ImageSize = None,
    flip: Flip = None,
    upright: Upright = None,
    categories: Categories = None,
    seed: Annotated[int | None, Option(metavar="N", help="The first of the seeds.")] = None,
    workers: Workers = None,
    device: Device = "auto",
    jobs: Annotated[int, Option(min=1, metavar="N", help="Runs to train at once, on the one device.")] = 1,
    plugins: Plugins = None,
    add_ops: AddOps = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder; by default runs/compare-TASK.")
    ] = None,
    checkpoint_every: CheckpointEvery = 60,
    as_json: Json = False,
) -> None:
    """Train several schedules over several seeds, with all else equal. Run it again to resume or add more."""
    from ..ops.plugins import load_plugins
    from ..recipe import load_recipe
    from ..recipe.pool import require_extra_ops_drawn

    task, names = find_task(task_name), list(dict.fromkeys(" ".join(given).replace(",", " ").split()))
    if not names:
        raise NoseError("--augment: name the schedules to compare, such as baseline,nose")
    plugin_ops = load_plugins(plugins or [])
    overrides = run_settings(
        model, pretrained, epochs, batch_size, image_size, flip, upright, categories, seed
    )
    recipe = load_recipe(recipe_name or task.default_recipe(data is not None), overrides, task)
    schedules = {name: recipe.augment.schedule if name == "recipe" else name for name in names}
    recipe = adding_ops(recipe, plugin_ops, add_ops)
    # The job is opened with the stages of them all, so that it checks whatever any of them will use.
    each = [recipe.changed({"augment.schedule": schedule}).stages for schedule in schedules.values()]
    recipe = recipe.changed({"augment.schedule": sum(each, ())})

    from ..comparing.comparison import Comparison, first_run
    from ..comparing.figures import NOISE, table
    from ..runs.folder import RunFolder
    from ..training.interrupts import Interrupted
    from ..training.run import Run
    from ..training.world import join_world

    folder = RunFolder(out or Path("runs", f"compare-{task.name}"))
    earlier = first_run(folder.path)
    recipe = with_every_option(earlier.as_started(recipe) if earlier else recipe)
    if not earlier:
        require_extra_ops_drawn(recipe.stages, recipe.augment)
    with join_world(device) as world:
        if jobs > 1 and world.size > 1:
            raise NoseError("--jobs: under torchrun the runs take their turns, so leave it out")
        job = task.open(recipe, data, val or [])
        say(job.description)
        comparison = Comparison(
            Run(job, folder, data, val or [], plugin_ops, workers, checkpoint_every), schedules, seeds
        )
        try:
            comparison.train(world, jobs)
        except Interrupted:
            say("Stopped; the same command goes on from here.")
            raise KeyboardInterrupt from None
    if world.is_first:
        figures = comparison.write_results()
        if as_json:
            print(json.dumps(figures, indent=2))
        else:
            print_table(table(figures, next(iter(figures["schedules"][names[0]]["metrics"]))))
        say(f"{NOISE}\nOpen {comparison.report_file} for the curves and the other figures.")
