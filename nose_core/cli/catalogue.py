"""`nose preview`, `nose ops` and `nose recipes`: the ops, the recipes, and their effect on images."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..base.console import logger, print_table
from ..base.entry_points import find_task, installed_tasks
from ..base.errors import NoseError, raise_problems
from . import options

if TYPE_CHECKING:
    from ..ops.op import Op


def preview(
    *,
    task_name: options.TaskName,
    out: Annotated[Path, Option(metavar="FILE.png", help="The picture to write.")],
    data: options.Data = None,
    op_name: Annotated[
        str | None, Option("--op", metavar="NAME", help="Show this one op at rising magnitudes.")
    ] = None,
    recipe_name: options.RecipeName = None,
    assignments: options.Assignments = None,
    plugins: options.Plugins = None,
    add_ops: options.AddOps = None,
    **option_values: object,
) -> None:
    """Draw what each stage does to your data."""
    from ..augment import Augment
    from ..base.files import write_atomically
    from ..data.images import encode_image
    from ..ops.plugins import load_plugins
    from ..ops.registry import find_op
    from ..recipe.pool import with_every_option, with_plugin_ops
    from ..reporting.preview import op_sheet, stage_sheet
    from .run_setup import RunSetup

    if out.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise NoseError(f"--out {out}: name a .png or .jpg file")
    if data and out.exists() and out.resolve().is_relative_to(data.resolve()):
        raise NoseError(f"--out {out} would overwrite a file of the data; choose another")
    task = find_task(task_name)
    # `option_values` holds the options that set a recipe's keys, such as --epochs. `build_app` adds them.
    overrides = options.recipe_overrides(task, option_values, assignments)
    plugin_ops = load_plugins(plugins or [])
    setup = RunSetup(task, recipe_name=recipe_name, overrides=overrides, data=data, plugin_ops=plugin_ops)
    recipe = with_every_option(with_plugin_ops(setup.load_recipe(), plugin_ops, add_ops))

    if op_name:
        registered_op = find_op(op_name)  # An unknown name is refused before the data is read.
        job = setup.open_job(recipe)
        augment = Augment(job.recipe, steps_per_epoch=job.train_size)
        # If the op is in the recipe's pool, show that copy, which has the recipe's options.
        shown_op = next((op for op in augment.ops if op.name == op_name), registered_op)
        picture = op_sheet(job, augment, shown_op)
    else:
        job = setup.open_job(recipe)
        job = job.keeping_to(job.look())  # `auto` analyses the data, and chooses stages that suit it.
        augment = Augment(job.recipe, steps_per_epoch=job.train_size)
        picture = stage_sheet(job, augment)
    write_atomically(out, encode_image(picture, out.suffix.lower()))
    logger.info(f"Wrote {out}.")


def ops(
    *,
    task_name: Annotated[
        str | None, Option("--task", metavar="NAME", help="List only the ops of this task's recipe.")
    ] = None,
    plugins: options.Plugins = None,
    check: Annotated[bool, Option("--check", help="Test that each op keeps the rules for ops.")] = False,
) -> None:
    """List the augmentation ops, or check them."""
    from ..ops.plugins import load_plugins
    from ..ops.registry import all_ops
    from ..pipeline.contract import check_op
    from ..recipe import load_recipe
    from ..recipe.pool import build_pool, with_plugin_ops

    plugin_ops = load_plugins(plugins or [])
    listed_ops = tuple(sorted(all_ops().values(), key=lambda op: (op.category, op.name)))
    if task_name:
        recipe = load_recipe(find_task(task_name).default_recipe(has_data=True))
        listed_ops = build_pool(with_plugin_ops(recipe, plugin_ops).augment)

    rows = [["op", "category", "form", "range", "check" if check else "what it does"]]
    problems: list[str] = []
    for op in listed_ops:
        if check:
            faults = check_op(op)  # This tries the op, and lists the rules for ops that it breaks.
            problems.extend(f"op {op.name!r}: {fault}" for fault in faults)
            last_column = "FAILED" if faults else "ok"
        else:
            last_column = op.summary
        rows.append([op.name, op.category, op.form, _describe_range(op), last_column])
    print_table(rows)
    raise_problems(problems)
    if check:
        logger.info(f"All {len(listed_ops)} ops keep the rules.")


def _describe_range(op: "Op") -> str:
    """Return the range of an op's amount, which is in its own units such as degrees, as in "-30 to 30"."""
    if op.limit is None:
        return "none"
    lowest = -op.limit if op.signed else 0
    return f"{lowest:.3g} to {op.limit:.3g}"


def recipes(
    name: Annotated[
        str | None, Argument(metavar="NAME", help="Print this recipe in full, ready to edit.")
    ] = None,
) -> None:
    """List the built-in recipes, or print one."""
    from ..recipe import load_recipe
    from ..recipe.loading import built_in_recipes
    from ..recipe.pool import with_every_option

    if name:
        print(with_every_option(load_recipe(name)).toml(), end="")
        return
    rows = [["recipe", "task", "what it is for"]]
    task_names = {path: task.name for task in installed_tasks().values() for path in task.recipes()}
    for recipe_name, path in built_in_recipes().items():
        first_line = path.read_text(encoding="utf-8").split("\n")[0]
        rows.append([recipe_name, task_names[path], first_line.removeprefix("# ")])
    print_table(rows)
