"""Finding a recipe by name or path, and reading it."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from ..base.entry_points import find_task, installed_tasks
from ..base.errors import NoseError, suggest, unknown_name_error
from ..settings import Table
from .inferred import without_checksums
from .tables import Recipe

_MAX_RECIPE_BYTES = 1 << 20


class _TaskWithRecipes(Protocol):
    """What this module needs of a `Task`, whose class is in a higher layer."""

    name: str

    def recipes(self) -> Sequence[Path]:
        """Return the paths of the TOML files of training settings that ship with the task."""


def load_recipe(
    source: str | Path,
    overrides: Mapping[str, object] | None = None,
    task: _TaskWithRecipes | None = None,
    seed: int = 0,
) -> Recipe:
    """Read and validate a recipe: every setting of a training run, from a TOML file.

    Args:
        source: The name of a built-in recipe, or the path of a TOML file.
        overrides: Values to change, by dotted key, such as `{"train.epochs": 9}`.
        task: The `Task` that the recipe must be for, if any. The file then need not name it, and any
            `[library]` table in it is ignored.
        seed: The seed, unless the recipe has its own.

    Returns:
        The recipe, as its task's subclass of `Recipe`.

    Raises:
        NoseError: If the recipe cannot be found or read, is for another task, or has a wrong key or value.
    """
    path = _find_recipe(source, task)
    table = _resolve_extends(_read_table(path), source)
    table.setdefault("seed", seed)
    if task is not None:
        table.pop("library", None)  # a run has its own length and targets, and looks at its own data
        table.setdefault("task", task.name)
        if table["task"] != task.name:
            raise NoseError(f"{source} is a recipe for the task {table['task']!r}, not {task.name!r}")
    return recipe_from(table, str(source)).changed(overrides or {})


def recipe_from(table: Mapping[str, object], source: str) -> Recipe:
    """Validate a parsed TOML table as a recipe, the settings of a run, for the task that its "task" names.

    Error messages start with `source`, such as the file's name.
    """
    task_name = table.get("task")
    if not isinstance(task_name, str):
        raise NoseError(f'{source}: add a first line `task = "NAME"`; {suggest("", installed_tasks())}')
    recipe_type = find_task(task_name).recipe_type()
    return recipe_type.checked(table, source)


def built_in_recipes(task: _TaskWithRecipes | None = None) -> dict[str, Path]:
    """Return the recipes, TOML files of training settings, that ship with the installed tasks, by name.

    If several have one name, that of the given task wins, or else this package's own: no plugin can replace
    it.
    """
    owners = list(installed_tasks().values())
    if task is not None:
        owners.insert(0, task)
    recipes: dict[str, Path] = {}
    for owner in owners:
        for path in owner.recipes():
            recipes.setdefault(path.stem, path)
    return recipes


def _find_recipe(source: str | Path, task: _TaskWithRecipes | None) -> Path:
    """Return the TOML file of settings that `source` means: a built-in recipe's name, or else a path.

    If several tasks have a built-in recipe of that name, that of `task` wins.
    """
    built_in = built_in_recipes(task)
    if str(source) in built_in:
        return built_in[str(source)]
    path = Path(source)
    if path.is_file():
        return path
    if path.suffix.lower() == ".toml":
        raise NoseError(f"{path}: no such recipe file")
    raise unknown_name_error("recipe", str(source), built_in)


def _read_table(path: Path) -> Table:
    """Parse a recipe's TOML file into a dict, or raise a `NoseError` if it is too large or malformed."""
    if path.stat().st_size > _MAX_RECIPE_BYTES:
        raise NoseError(f"{path}: a recipe may be at most 1 MiB")
    try:
        text = path.read_text(encoding="utf-8-sig")
        return without_checksums(tomllib.loads(text))
    except UnicodeDecodeError:
        raise NoseError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise NoseError(f"{path}: not valid TOML: {error}") from None


def _resolve_extends(table: Table, source: str | Path) -> Table:
    """Return a recipe's settings merged over the built-in recipe that its key `extends` names, if any.

    That key is removed from `table`. `source` names the recipe in an error.
    """
    if "extends" not in table:
        return table
    base_name = str(table.pop("extends"))
    built_in = built_in_recipes()
    if base_name not in built_in:
        raise NoseError(f"{source}: extends: {unknown_name_error('built-in recipe', base_name, built_in)}")
    base = _resolve_extends(_read_table(built_in[base_name]), base_name)
    return _merge(base, table)


def _merge(base: Table, changes: Table) -> Table:
    """Return `base` updated with `changes`. Nested tables are merged, and other values are replaced."""
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merge(base[key], value)
        else:
            merged[key] = value
    return merged
