"""Commands that train models and use them."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..base.console import say
from ..base.entry_points import find_task
from ..base.errors import NoseError
from . import options


def run(
    task_name: options.TaskName,
    data: options.Data = None,
    val: options.Val = None,
    recipe_name: options.RecipeName = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
    plugins: options.Plugins = None,
    add_ops: options.AddOps = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run folder, or a new one in runs/.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue --out, or the newest run in runs/.")] = False,
    checkpoint_every: options.CheckpointEvery = 60,
    **given: Any,
) -> None:
    """Train a model with staged augmentation, and write a run folder."""
    from ..ops.plugins import load_plugins
    from ..plan.findings import ever_mirror
    from ..recipe import load_recipe
    from ..recipe.pool import adding_ops, require_extra_ops_drawn, with_every_option
    from ..run_folder.folder import RunFolder

    task = find_task(task_name)
    folder = RunFolder(out) if out else RunFolder.default(task.name, resume)
    plugin_ops = load_plugins(plugins or [])
    overrides = options.overrides(task, given)
    resuming = resume and folder.started
    if resuming:
        manifest = folder.manifest()
        data, val = data or manifest.data, val or manifest.val
        # A run folder may come from anyone, so it never chooses code to run.
        if missing := [name for name in manifest.plugin_ops if name not in plugin_ops]:
            raise NoseError(
                f"{folder.path} uses {', '.join(missing)} from a plugin; pass its --plugin file again"
            )
    else:
        folder.refuse_overwriting()
        if resume:
            say(f"{folder.path} holds no run to resume, so this one starts from the beginning.")
    if resuming and not recipe_name:
        recipe = folder.recipe().changed(overrides)
    else:
        recipe = load_recipe(recipe_name or task.default_recipe(data is not None), overrides, task)
    recipe = adding_ops(recipe, plugin_ops, add_ops)
    recipe = with_every_option(folder.as_started(recipe) if resuming else recipe)
    if not resuming:
        require_extra_ops_drawn(recipe.stages, recipe.augment)
        if given.get("flip") and not ever_mirror(recipe.stages):
            raise NoseError(
                "--flip: it would never be drawn, as every stage leaves it out; add --augment auto"
            )

    from ..training.distributed import join_world
    from ..training.interrupts import Interrupted
    from ..training.run import Run

    with join_world(device) as world:
        folder = world.gather(folder)[0]  # processes that started apart may have chosen different ones
        job = task.open(recipe, data, val or [])
        say(job.description)
        job = job.keeping_to(world.gather(job.look())[0])  # the first's, lest machines round differently
        try:
            Run(job, folder, data, val or [], plugin_ops, workers, checkpoint_every).train(world, resume)
        except Interrupted:
            say(f"Stopped; {folder.how_to_resume()}.")
            raise KeyboardInterrupt from None


def predict(
    run: Annotated[Path, Argument(help="A finished run folder.")],
    inputs: Annotated[list[Path], Argument(metavar="IMAGE_OR_DIR...", help="Images, folders or zips.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write.")] = Path("predictions"),
    device: options.Device = "auto",
    **given: Any,
) -> None:
    """Apply a trained run to images."""
    from ..run_folder.folder import RunFolder

    task = find_task(RunFolder(run).recipe().task)
    task.predict(run, inputs, out, device, **options.own_options(task, task.predict_options(), given))


def export(
    run: Annotated[Path, Argument(help="A finished run folder.")],
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
) -> None:
    """Write a run's network as ONNX, checked against PyTorch."""
    from ..base.files import refuse_overwriting, write_atomically
    from ..export import to_onnx
    from ..run_folder.folder import RunFolder

    if out.suffix.lower() != ".onnx":
        raise NoseError(f"--out {out}: name an .onnx file")
    refuse_overwriting(out)
    content, gap = to_onnx(find_task(RunFolder(run).recipe().task).exportable(run))
    write_atomically(out, content)
    say(f"Wrote {out}. ONNX Runtime agrees with PyTorch to {gap:.1e}.")
