"""The tasks and ops that installed packages offer through entry points.

Another package can neither replace one of ours nor, if it is broken, stop the rest from loading.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from .console import logger
from .errors import NoseError, summarise_exception, unknown_name_error

_OUR_DISTRIBUTION = "nose-augment"


@cache
def sorted_entry_points(group: str) -> tuple[EntryPoint, ...]:
    """Return a group's entry points, this package's first, so that those win when two claim one name."""
    return tuple(sorted(entry_points(group=group), key=lambda entry: not _is_ours(entry)))


@contextmanager
def skip_if_broken(entry: EntryPoint) -> Iterator[None]:
    """Catch an exception from loading a third party's entry point inside the block, and log a warning.

    If the entry point is this package's own, the exception is raised.
    """
    try:
        yield
    except Exception as error:
        if _is_ours(entry):
            raise
        package = entry.dist.name if entry.dist else entry.module
        cause = summarise_exception(error, file=None)
        logger.info(
            f"warning: passing over {entry.name!r} in {entry.group}, from the package {package}: {cause}"
        )


def _is_ours(entry: EntryPoint) -> bool:
    """Return whether this package itself, and not a third party's, declares the entry point."""
    return entry.dist is not None and entry.dist.name == _OUR_DISTRIBUTION


@cache
def installed_tasks() -> dict[str, Any]:
    """Load the task plugins, such as classification, from their entry points, and return them by name.

    Recipes need the tasks, and are in a layer below the class `Task`, so its type cannot be named here.
    """
    tasks: dict[str, object] = {}
    for entry in sorted_entry_points("nose.tasks"):
        with skip_if_broken(entry):
            if entry.name in tasks:
                raise NoseError("another task has that name")
            task_class = entry.load()
            task = task_class(entry.name)
            # Every command lists the recipes, so find out now if that fails.
            task.recipes()
            tasks[entry.name] = task
    return tasks


def find_task(name: str) -> Any:
    """Return the installed `Task` of this name, or raise a `NoseError` that suggests one."""
    tasks = installed_tasks()
    if name not in tasks:
        raise unknown_name_error("task", name, tasks)
    return tasks[name]
