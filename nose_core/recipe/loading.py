"""Finding a recipe by name or path, and reading it."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..base.entry_points import find_task, installed_tasks
from ..base.errors import NoseError, suggest, unknown
from .inferred import without_checksums
from .tables import Recipe

MAX_RECIPE_BYTES = 1 << 20


def built_in_recipes(task: Any = None) -> dict[str, Path]:
    """By name. Of namesakes, the given task's counts, or else the first: no package replaces one of ours."""
    recipes: dict[str, Path] = {}
    for each in ([task] if task else []) + [*installed_tasks().values()]:
        for path in each.recipes():
            recipes.setdefault(path.stem, path)
    return recipes


def load_recipe(
    source: str | Path, overrides: Mapping[str, Any] = {}, task: Any = None, seed: int = 0
) -> Recipe:
    """Read a recipe by name or path. Given a `Task`, it must be one of that task's. Its own seed wins."""
    table = {"seed": seed} | _with_its_base(_read_table(_locate(source, task)), source)
    if task and table.setdefault("task", task.name) != task.name:
        raise NoseError(f"{source} is a recipe for the task {table['task']!r}, not {task.name!r}")
    return recipe_from(table, str(source)).changed(overrides)


def recipe_from(table: Mapping[str, Any], source: str) -> Recipe:
    if not isinstance(table.get("task"), str):
        raise NoseError(f'{source}: add a first line `task = "NAME"`; {suggest("", installed_tasks())}')
    return find_task(table["task"]).recipe_type().checked(table, source)


def _with_its_base(table: dict[str, Any], source: str | Path) -> dict[str, Any]:
    if "extends" not in table:
        return table
    base, built_in = str(table.pop("extends")), built_in_recipes()
    if base not in built_in:
        raise NoseError(f"{source}: extends: {unknown('built-in recipe', base, built_in)}")
    return _merged(_with_its_base(_read_table(built_in[base]), base), table)


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}


def _locate(source: str | Path, task: Any) -> Path:
    path, built_in = Path(source), built_in_recipes(task)
    if str(source) in built_in:
        return built_in[str(source)]
    if path.is_file():
        return path
    if path.suffix.lower() == ".toml":
        raise NoseError(f"{path}: no such recipe file")
    raise unknown("recipe", str(source), built_in)


def _read_table(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_RECIPE_BYTES:
        raise NoseError(f"{path}: a recipe may be at most 1 MiB")
    try:
        return without_checksums(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise NoseError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise NoseError(f"{path}: not valid TOML: {error}") from None
