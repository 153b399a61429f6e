"""Commands that show what there is: ops, recipes, and their effect on images."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..base.console import logger, print_table
from ..base.entry_points import find_task, installed_tasks
from ..base.errors import NoseError, raise_problems
from . import options


def preview(
    task_name: options.TaskName,
    out: Annotated[Path, Option(metavar="FILE.png", help="The picture to write.")],
    data: options.Data = None,
    op: Annotated[str | None, Option(metavar="NAME", help="Show this one op at rising magnitudes.")] = None,
    recipe_name: options.RecipeName = None,
    assignments: options.Assignments = None,
    plugins: options.Plugins = None,
    add_ops: options.AddOps = None,
    **given: Any,
) -> None:
    """Draw what each stage does to your data."""
    from ..augment import Augment
    from ..base.files import write_atomically
    from ..data.images import encode_image
    from ..ops.plugins import load_plugins
    from ..ops.registry import find_op
    from ..recipe.pool import adding_ops, with_every_option
    from ..reporting.preview import op_sheet, stage_sheet
    from .setting_up import Setup

    if out.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise NoseError(f"--out {out}: name a .png or .jpg file")
    if data and out.exists() and out.resolve().is_relative_to(data.resolve()):
        raise NoseError(f"--out {out} would overwrite a file of the data; choose another")
    task = find_task(task_name)
    overrides = options.overrides(task, given, assignments)
    plugin_ops = load_plugins(plugins or [])
    setup = Setup(task, recipe_name, overrides, data, [], None, plugin_ops)
    recipe = with_every_option(adding_ops(setup.new_recipe(), plugin_ops, add_ops))
    shown = op and find_op(op)
    job = setup.open(recipe)
    job = job if op else job.keeping_to(job.look())
    augment = Augment(job.recipe, steps_per_epoch=job.train_size)
    shown = next((own for own in augment.ops if own.name == op), shown)  # with the recipe's options
    picture = op_sheet(job, augment, shown) if shown else stage_sheet(job, augment)
    write_atomically(out, encode_image(picture, out.suffix.lower()))
    logger.info(f"Wrote {out}.")


def ops(
    task_name: Annotated[str | None, Option("--task", metavar="NAME", help="Only this task's pool.")] = None,
    plugins: options.Plugins = None,
    check: Annotated[bool, Option("--check", help="Run the op contract on each.")] = False,
) -> None:
    """List the ops, yours included, and check them."""
    from ..ops.plugins import load_plugins
    from ..ops.registry import all_ops
    from ..pipeline.contract import check_op
    from ..recipe import load_recipe
    from ..recipe.pool import adding_ops, build_pool

    plugin_ops = load_plugins(plugins or [])
    listed = tuple(sorted(all_ops().values(), key=lambda op: (op.category, op.name)))
    if task_name:
        recipe = load_recipe(find_task(task_name).default_recipe(has_data=True))
        listed = build_pool(adding_ops(recipe, plugin_ops).augment)
    faults = {op.name: check_op(op) for op in listed if check}

    rows = [["op", "category", "form", "range", "check" if check else "what it does"]]
    for op in listed:
        span = "none" if op.limit is None else f"{-op.limit if op.signed else 0:.3g} to {op.limit:.3g}"
        last = ("FAILED" if faults[op.name] else "ok") if check else op.summary
        rows.append([op.name, op.category, op.form, span, last])
    print_table(rows)
    raise_problems([f"op {name!r}: {fault}" for name, found in faults.items() for fault in found])


def recipes(
    name: Annotated[str | None, Argument(help="Print this one in full, ready to edit.")] = None,
) -> None:
    """List the built-in recipes, or print one."""
    from ..recipe import load_recipe
    from ..recipe.loading import built_in_recipes
    from ..recipe.pool import with_every_option

    if name:
        print(with_every_option(load_recipe(name)).toml(), end="")
        return
    rows = [["recipe", "task", "what it is for"]]
    owners = {path: task.name for task in installed_tasks().values() for path in task.recipes()}
    for known, path in built_in_recipes().items():
        first_line = path.read_text(encoding="utf-8").split("\n")[0]
        rows.append([known, owners[path], first_line.removeprefix("# ")])
    print_table(rows)
